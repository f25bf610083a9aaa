"""Fit each kind's looks to the pixels that the engine labelled as its own.

A recording says which way an object faces, but not its pose. So the sightings of each side are
clustered, as in k-means: each goes to the look that explains it best, and each look is the mean of
its sightings.
"""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from neural_doom_env.data.album import Album
from neural_doom_env.kernels.sketch import NEAREST, OBJECT_X, OBJECT_Y, Screen, shade_at
from neural_doom_env.model.picture.sketcher import POSES, VIEWS, views_of
from neural_doom_env.model.state.games import KIND, PLACE
from neural_doom_env.objects import direction, seen_along
from neural_doom_env.training.texels import Tile, filled, fit_light, sums

_SIDE, _LEFT, _BOTTOM = 128, -64, -32  # the canvas, in map units from an object's feet
_FITTED, _PIXELS = 700, 1200  # sightings of a side that make its looks, and pixels of each
_JUDGED_PIXELS = 150  # enough to tell a sighting's pose
_SIGHTINGS_A_POSE = 25
_CELLS = (4,) * 8 + (2,) * 5  # units to a texel in each round: coarse looks cannot memorise
_FAR, _FAR_EVERY = 3, 5  # every fifth pixel is drawn from a box three times as wide
_LEAST_GAIN = 0.5  # a deeper tint cannot be undone


class Sightings(NamedTuple):
    row: Tensor
    slot: Tensor
    ahead: Tensor
    beside: Tensor

    def at(self, index: Tensor) -> "Sightings":
        return Sightings(*(x[index] for x in self))


class Samples(NamedTuple):
    owner: Tensor  # which sighting
    u: Tensor  # on the canvas
    v: Tensor
    shade: Tensor
    colour: Tensor  # [N, 4]: the last is 1 on the object, and all are 0 beside it


class Looks(NamedTuple):
    tiles: dict[tuple[int, int, int], Tile]  # by kind, view and pose
    light: list[Tensor]  # by kind, from 1
    poses: Tensor  # [N, slots]: each object's in the album, or -1 where it is not seen


class LooksFitter:
    def __init__(
        self,
        album: Album,
        gain: Tensor,
        glow: Tensor,
        view: float = 1.0,
        turns: Tensor | None = None,
    ) -> None:
        """`gain` and `glow` are the tints of the album's frames, and `view` is as in `LevelArt`.

        If `turns` [kinds] is given, the others look the same from all sides.
        """
        self.album, self.gain, self.glow, self.view, self.turns = album, gain, glow, view, turns
        self.rng = torch.Generator().manual_seed(0)
        games = album.games
        self.kinds, self.views = games.objects[..., KIND].long(), views_of(games)
        places = games.objects[..., PLACE] - games.place[:, None]
        self.ahead, self.beside = seen_along(places, direction(games.angle)[:, None]).unbind(-1)
        self.is_seen = (album.boxes[..., 3] > 0) & (self.ahead > NEAREST)
        self.is_whole = torch.ones_like(self.is_seen)  # no wall hides a part of it

    def fit(self, num_kinds: int, first_light: int) -> Looks:
        looks = Looks({}, [], torch.full_like(self.kinds, -1))
        visible = self._sightings()
        for kind in range(1, num_kinds):
            own = visible.at(self.kinds[visible.row, visible.slot] == kind)
            light = self._light(own.at(own.row < self.album.first_validation), kind)
            looks.light.append(light)
            has_sides = self.turns is None or self.turns[kind]
            for view in range(VIEWS if has_sides else 1):
                seen = own.at(self.views[own.row, own.slot] == view) if has_sides else own
                if not (seen.row < self.album.first_validation).any():
                    continue
                canvases, looks.poses[seen.row, seen.slot] = self._cluster(seen, light)
                for pose, canvas in enumerate(canvases):
                    if tile := _cropped(canvas, first_light + kind - 1):
                        for side in [view] if has_sides else range(VIEWS):
                            looks.tiles[kind, side, pose] = tile
            _borrow_views(looks.tiles, kind)
        return looks

    def _sightings(self) -> Sightings:
        row, slot = self.is_seen.nonzero().unbind(1)
        return Sightings(row, slot, self.ahead[row, slot], self.beside[row, slot])

    def _some(self, seen: Sightings) -> Sightings:
        return seen.at(torch.randperm(len(seen.row), generator=self.rng)[: 8 * _FITTED])

    def _ambient(self, row: Tensor, slot: Tensor, shade: Tensor) -> Tensor | float:
        """The light on pixels [N, 1], apart from their kind's own."""
        return 1.0

    def _best(self, seen: Sightings) -> Sightings:
        """Mostly near ones, which show more."""
        seen = seen.at(seen.row < self.album.first_validation)
        luck = -torch.rand(len(seen.row), generator=self.rng).log()
        tinted = (self.gain[seen.row] < _LEAST_GAIN) | ~self.is_whole[seen.row, seen.slot]
        cost = luck * seen.ahead.clamp(min=100) ** 2 * (1 + 1000 * tinted)
        return seen.at(cost.argsort()[:_FITTED])

    def _samples(self, seen: Sightings, most: int) -> Samples:
        """Pixels in and around each box, but for those that another object may hide."""
        album, (height, width) = self.album, self.album.frames.shape[1:3]
        label, x, y, wide, high = album.boxes[seen.row, seen.slot].long().unbind(1)
        rim = 2 + high // 6
        x, y, wide, high = x - rim, y - rim, wide + 2 * rim, high + 2 * rim
        owner = torch.repeat_interleave((wide * high).clamp(max=most))
        luck = torch.rand(2, len(owner), generator=self.rng)
        # Some lie far out. Otherwise the edge of a large look, seen alone at the screen's side,
        # could join a small one, where nothing would contradict it.
        luck[:, ::_FAR_EVERY] = 0.5 + _FAR * (luck[:, ::_FAR_EVERY] - 0.5)
        x, y = x[owner] + (luck[0] * wide[owner]).long(), y[owner] + (luck[1] * high[owner]).long()
        inside = (x >= 0) & (x < width) & (y >= 0) & (y < round(self.view * height))
        owner, x, y = owner[inside], x[inside], y[inside]

        row, slot, ahead, beside = seen.at(owner)
        left, up = Screen(height, width).slopes(OBJECT_X, OBJECT_Y, row.device, self.view)
        u = (beside - left[x] * ahead).floor().long() - _LEFT
        v = (album.eye[row] - album.z[row, slot] + up[y] * ahead).floor().long() - _BOTTOM
        shown = album.labels[row, y, x]
        own, gain = shown == label[owner], self.gain[row, None].clamp(min=_LEAST_GAIN)
        colour = (album.frames[row, y, x] / 255 - self.glow[row]) / gain
        colour = colour / self._ambient(row, slot, shade_at(ahead))
        colour = F.pad(colour, (0, 1), value=1) * own[:, None]
        known = own | ((shown <= 1) & self.is_whole[row, slot])
        known &= (u >= 0) & (u < _SIDE) & (v >= 0) & (v < _SIDE)
        return Samples(*(each[known] for each in (owner, u, v, shade_at(ahead), colour)))

    def _light(self, seen: Sightings, kind: int) -> Tensor:
        """From how a kind's mean brightness goes with its distance."""
        samples = self._samples(self._some(seen), _JUDGED_PIXELS)
        own = samples.colour[:, 3] > 0
        grey = samples.colour[own, :3].mean(1, keepdim=True).expand(-1, 3)
        light = fit_light(samples.shade[own], torch.ones_like(grey), grey).clamp(min=1e-3)
        return light / light.max()

    def _cluster(self, seen: Sightings, light: Tensor) -> tuple[Tensor, Tensor]:
        """-> looks [poses, 4, _SIDE, _SIDE], and each sighting's pose."""

        def unlit(samples: Samples) -> Samples:
            gains = F.pad(light[samples.shade], (0, 1), value=1)
            return samples._replace(colour=samples.colour / gains)

        best = self._best(seen)
        count = min(1 + len(best.row) // _SIGHTINGS_A_POSE, POSES)
        samples = unlit(self._samples(best, _PIXELS // 3))
        # They start apart by size, or several looks would settle on the commonest pose.
        size = self.album.boxes[best.row, best.slot, 3] * best.ahead
        spread = size.argsort().argsort() / len(size) + 2 * (size / size.quantile(0.98)).clamp(
            max=1
        )
        pose = ((spread - spread.min()) * count / (spread.max() - spread.min() + 1e-3)).long()
        for cell in _CELLS:
            looks = _means(samples, pose, count, cell)
            pose = _nearest(samples, looks, len(best.row))
        poses = _nearest(unlit(self._samples(seen, _JUDGED_PIXELS)), looks, len(seen.row))
        return _means(unlit(self._samples(best, _PIXELS)), pose, count, 1), poses


def _means(samples: Samples, pose: Tensor, count: int, cell: int) -> Tensor:
    side = _SIDE // cell
    index = (pose[samples.owner] * side + samples.v // cell) * side + samples.u // cell
    weight = 1 + samples.shade[:, None] / 4  # a near pixel is surer of its texel
    totals = sums(index, F.pad(samples.colour, (0, 1), value=1) * weight, count * side**2)
    colour, there, weights = (
        totals.view(count, side, side, 5).permute(0, 3, 1, 2).split([3, 1, 1], 1)
    )
    alpha = filled(there, weights + 0.02, 0.5)  # what was never seen is not there
    return torch.cat([filled(colour, there, 0.5), alpha], 1)


def _nearest(samples: Samples, looks: Tensor, sightings: int) -> Tensor:
    side, cell = looks.shape[2], _SIDE // looks.shape[2]
    shown = torch.cat([looks[:, :3] * looks[:, 3:], looks[:, 3:]], 1).flatten(2).permute(2, 0, 1)
    guess = shown.contiguous()[samples.v // cell * side + samples.u // cell]
    errors = (guess - samples.colour[:, None]).square() @ torch.tensor([2, 2, 2, 1.0])
    return sums(samples.owner, errors, sightings).argmin(1)


def _cropped(canvas: Tensor, light: int) -> Tile | None:
    there = canvas[3] > 0.5
    if not there.any():
        return None
    spots = there.nonzero()
    (bottom, left), (top, right) = spots.amin(0).tolist(), (spots.amax(0) + 1).tolist()
    texels = F.pad(canvas[:3].permute(1, 2, 0), (0, 1), value=1) * there[..., None]
    return Tile(texels[bottom:top, left:right], left + _LEFT, bottom + _BOTTOM, light)


def _borrow_views(tiles: dict[tuple[int, int, int], Tile], kind: int) -> None:
    """A side that was never seen looks like the nearest that was."""
    known = {view: tile for (own, view, _), tile in reversed(tiles.items()) if own == kind}
    for view in set(range(VIEWS)) - set(known) if known else ():
        nearest = min(known, key=lambda x: min((x - view) % VIEWS, (view - x) % VIEWS))
        tiles[kind, view, 0] = known[nearest]
