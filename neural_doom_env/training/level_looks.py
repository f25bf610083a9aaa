"""Objects' looks in a level, where walls hide them and each sector lights them in its own way."""

import torch
import torch.nn.functional as F
from torch import Tensor

from neural_doom_env.data.album import Album
from neural_doom_env.kernels.level import LevelArt, LevelScene
from neural_doom_env.kernels.sketch import SHADES, Screen
from neural_doom_env.kernels.sketch_op import fast_sketch
from neural_doom_env.model.state.games import PLACE
from neural_doom_env.model.state.terrain import Terrain
from neural_doom_env.training.level_fit import Scenery
from neural_doom_env.training.looks_fit import Looks, LooksFitter, Sightings
from neural_doom_env.training.room_fit import cameras, tint
from neural_doom_env.training.texels import pack_level

_AT_ONCE = 1024
_CORNERS = ((-14, 6), (14, 6), (-14, 44), (14, 44))  # beside and above its feet
_LIKELY_LIT = 0.8


class LevelLooksFitter(LooksFitter):
    def __init__(self, album: Album, terrain: Terrain, scenery: Scenery, turns: Tensor) -> None:
        games, self.scenery = album.games, scenery
        self.heights = terrain.heights(games.movers[..., 0])
        super().__init__(album, *self._tints(album), float(scenery.art.view), turns)
        self.sectors = terrain.sector(games.objects[..., PLACE])
        self.curves = torch.stack(scenery.light[: len(terrain.rest)])[..., 0]
        self.shines = torch.zeros_like(turns)

        row, slot = self.is_seen.nonzero().unbind(1)
        for rows, slots in zip(row.split(_AT_ONCE), slot.split(_AT_ONCE), strict=True):
            beside, above = torch.tensor(_CORNERS).T
            way = games.objects[rows, slots][:, None, PLACE] - games.place[rows, None]
            way = way + beside[:, None] * F.normalize(way.flip(-1) * torch.tensor([-1, 1]), dim=-1)
            eye, z = album.eye[rows, None], album.z[rows, slots, None] + above
            rays = games.place[rows, None], way, eye, eye, z - eye, 0.0
            self.is_whole[rows, slots] = (terrain.cast(self.heights[rows], *rays)[1] < 0).all(1)

    def _tints(self, album: Album) -> tuple[Tensor, Tensor]:
        art, screen = self.scenery.art, Screen(*album.frames.shape[1:3])._replace(stride=4)
        shown, tints = round(float(art.view) * screen.height) // 4, []
        for rows in torch.arange(len(album.frames)).split(_AT_ONCE):
            scene = LevelScene(
                cameras(album, rows), torch.zeros(len(rows), 0, 5), self.heights[rows]
            )
            tints.append(tint(album, rows, fast_sketch(art, scene, screen)[:, :shown]))
        gains, glows = zip(*tints, strict=True)
        return torch.cat(gains), torch.cat(glows)

    def _ambient(self, row: Tensor, slot: Tensor, shade: Tensor) -> Tensor:
        lit = self.curves[self.sectors[row, slot], shade]
        return lit.where(~self.shines[self.kinds[row, slot]], 1)[:, None]

    def _light(self, seen: Sightings, kind: int) -> Tensor:
        """A kind shines if its sector's light does not explain how its brightness varies."""
        spreads = []
        for self.shines[kind] in (False, True):
            samples = self._samples(self._some(seen), 150)
            own = samples.colour[:, 3] > 0
            sums = torch.bincount(samples.owner[own], samples.colour[own, :3].mean(1))
            counts = torch.bincount(samples.owner[own])
            logs = (sums / counts)[counts > 3].clamp(min=1e-2).log()
            spreads.append((logs - logs.mean()).square().mean().sqrt())
        self.shines[kind] = spreads[1] < _LIKELY_LIT * spreads[0]
        return torch.ones(SHADES, 3)


def fit_looks(
    album: Album, terrain: Terrain, scenery: Scenery, turns: Tensor
) -> tuple[LevelArt, Looks, Tensor]:
    """All the art, and `LevelSketcher.own_light`. Only kinds that `turn` have several sides."""
    fitter, bright = LevelLooksFitter(album, terrain, scenery, turns), len(scenery.light)
    looks = fitter.fit(len(turns), 0)
    tiles = [*scenery.tiles, *(tile._replace(light=0) for tile in looks.tiles.values())]
    art = pack_level(scenery.art, tiles, [*scenery.light, torch.ones(SHADES, 3)])
    return art, looks, bright * fitter.shines
