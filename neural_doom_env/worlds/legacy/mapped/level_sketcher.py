"""A level's sketcher. Heights are counted from the floor, and an object has its sector's light."""

import torch
from diffusers.configuration_utils import register_to_config
from torch import Tensor, nn

from neural_doom_env.objects import direction, look_up, seen_along
from neural_doom_env.worlds.legacy.mapped import sketch as kernel
from neural_doom_env.worlds.legacy.mapped.focus import narrow
from neural_doom_env.worlds.legacy.mapped.games import HOME, KIND, PLACE, Games
from neural_doom_env.worlds.legacy.mapped.level_sketch import LevelArt, LevelScene, borders_of
from neural_doom_env.worlds.legacy.mapped.sketcher import Count, Poser
from neural_doom_env.worlds.legacy.mapped.terrain import Terrain

_MOST_DRAWN = 64  # objects: the nearest of those in front
_MARGIN = 64  # by which an object's middle may lie beside the view


class LevelSketcher(Poser):
    own_light: Tensor  # [kinds] int64: the row of one that shines, and otherwise 0
    cameras: Tensor  # [N, 3]: recorded poses, among which that of a real frame is sought

    @register_to_config
    def __init__(
        self, num_kinds: Count, ground: dict[str, int], sizes: dict[str, Count], width: Count
    ) -> None:
        super().__init__(num_kinds, width)
        self.terrain = Terrain(ground)
        for name, shape, dtype in (
            ("borders", (2 * ground["lines"],), torch.int64),
            ("firsts", (ground["sectors"] + 1,), torch.int64),
            ("view", (1,), torch.float32),
            ("tiles", (sizes["tiles"], kernel.TILE_SIZE), torch.int64),
            ("texels", (sizes["pages"] * kernel.PAGE,), torch.uint8),
            ("palette", (256, 4), torch.uint8),
            ("light", (sizes["lights"], kernel.SHADES, 3), torch.float32),
            ("cameras", (sizes["cameras"], 3), torch.float32),
            ("own_light", (num_kinds,), torch.int64),
        ):
            self.register_buffer(name, torch.zeros(shape, dtype=dtype))
        self.sway = nn.Sequential(nn.Linear(6, width), nn.ReLU(), nn.Linear(width, 1))
        self.slopes = nn.Embedding(num_kinds, 1)
        nn.init.zeros_(self.slopes.weight)

    @property
    def art(self) -> LevelArt:
        return LevelArt(*self.terrain.plan, *map(self.get_buffer, LevelArt._fields[2:]))

    def forward(self, games: Games) -> tuple[Tensor, Tensor, Tensor]:
        """A kind may learn to fly from its home's height to the player's, as a missile does."""
        eye, z, logits = super().forward(games)
        heights, feet = self.terrain.heights(games.movers[..., 0]), games.height[:, :1]
        place, home = games.objects[..., PLACE], games.objects[..., HOME]
        gone, left = (place - home).norm(dim=-1), (place - games.place[:, None]).norm(dim=-1)
        flight = self.terrain.floor(heights, home).lerp(feet, gone / (gone + left + 1))
        slope = self.slopes(games.objects[..., KIND].long())[..., 0]
        rises = (games.height[:, 1:, None] / (4 * self.beats[:3].square())).tanh().flatten(1)
        eye = eye + feet[:, 0] + 8 * self.sway(rises)[:, 0]
        return eye, z + self.terrain.floor(heights, place).lerp(flight, slope), logits

    def scene(self, games: Games) -> LevelScene:
        places = games.objects[..., PLACE] - games.place[:, None]
        ahead, left = seen_along(places, direction(games.angle)[:, None]).unbind(-1)
        shows = (games.objects[..., KIND] > 0) & (
            2 * kernel.FOCAL_X * (left.abs() - _MARGIN) < ahead
        )
        count = min(_MOST_DRAWN, ahead.shape[1])
        slots = ahead.where(shows & (ahead > 0), torch.inf).topk(count, largest=False).indices
        return super().scene(narrow(games, slots))

    def scene_of(self, games: Games, eye: Tensor, z: Tensor, tiles: Tensor) -> LevelScene:
        camera, objects = super().scene_of(games, eye, z, tiles)
        own = look_up(self.own_light, games.objects[..., KIND].long())
        light = own.where(own > 0, self.terrain.sector(games.objects[..., PLACE]))
        objects = torch.cat([objects, light[..., None].float()], -1)
        return LevelScene(camera, objects, self.terrain.heights(games.movers[..., 0]))

    def check(self) -> None:
        self.terrain.check()
        art, sectors = self.art, len(self.terrain.rest)
        self._check_tiles(art.sky + 2)
        bar = art.tiles[art.sky + 1]
        if not (
            all(map(torch.equal, borders_of(art.sides, sectors), (art.borders, art.firsts)))
            and ((self.own_light >= 0) & (self.own_light < len(art.light))).all()
            and sectors <= len(art.light)
            and 0 < art.view <= 1
            and art.palette.dtype == torch.uint8
            and not bar[kernel.LEFT : kernel.LIGHT].any()
        ):
            raise ValueError("the sketcher's map lies outside its tables")
