"""From a state to its sketch: the learned art, and a small network that poses each object."""

from typing import Annotated, Any

import msgspec
import torch
import torch.nn.functional as F
from diffusers import ConfigMixin, ModelMixin
from diffusers.configuration_utils import register_to_config
from torch import Tensor, nn

from neural_doom_env.objects import look_up, pick, seen_along
from neural_doom_env.worlds.legacy.mapped import level_sketch
from neural_doom_env.worlds.legacy.mapped import sketch as kernel
from neural_doom_env.worlds.legacy.mapped.games import CLOCKS, FACING, KIND, MOVES, PLACE, Games
from neural_doom_env.worlds.legacy.mapped.sketch import SHADES, Art, Scene, Screen

VIEWS, POSES = 8, 6  # a kind has a look for each side that it is seen from, and each pose

_NUM_CLOCKS = CLOCKS.stop - CLOCKS.start
_FRESH, _CYCLE = 8, 24  # a clock counts to _FRESH, and then round and round: most gaits divide 24
_BEATS = (2, 3, 4, 5, 10, 20)  # in steps, for the camera's bob
_HEIGHT_UNIT, _STRIDE_UNIT, _REACH = 16, 16, 64

Count = Annotated[int, msgspec.Meta(ge=1)]


def views_of(games: Games) -> Tensor:
    """[B, slots]: the side of each object that the player sees. 0 is its front."""
    ahead, left = seen_along(
        games.place[:, None] - games.objects[..., PLACE], games.objects[..., FACING]
    ).unbind(-1)
    return (torch.atan2(left, ahead) * (VIEWS / (2 * torch.pi))).round().long() % VIEWS


class Poser(ModelMixin, ConfigMixin):
    """What an arena's sketcher and a level's share."""

    config_name = "config.json"
    looks: Tensor  # [kinds, VIEWS, POSES]: a tile, or 0
    heights: Tensor  # [kinds]: each one's usual z, but for kind 0, which has the camera's

    def __init__(self, num_kinds: int, width: int) -> None:
        super().__init__()
        self.register_buffer("looks", torch.zeros(num_kinds, VIEWS, POSES, dtype=torch.int64))
        self.register_buffer("heights", torch.zeros(num_kinds))
        self.register_buffer("beats", 2 * torch.pi / torch.tensor(_BEATS))

        self.clocks_in = nn.Embedding(num_kinds * _NUM_CLOCKS * (_FRESH + _CYCLE), width)
        nn.init.normal_(self.clocks_in.weight, std=0.1)
        self.object_in = nn.Linear(5, width)
        self.object_out = nn.Sequential(
            nn.ReLU(), nn.Linear(width, width), nn.ReLU(), nn.Linear(width, VIEWS * POSES + 1)
        )
        self.eye = nn.Sequential(
            nn.Linear(2 + 4 * len(_BEATS), width), nn.ReLU(), nn.Linear(width, 1)
        )

    @property
    def art(self) -> Any:
        raise NotImplementedError

    def forward(self, games: Games) -> tuple[Tensor, Tensor, Tensor]:
        """The camera's z [B], each object's z [B, slots], and logits [B, slots, POSES]."""
        speeds = games.strides.norm(dim=-1) / _STRIDE_UNIT
        phases = games.age[:, None] * self.beats
        waves = torch.cat([phases.cos(), phases.sin()], 1)
        swings = (speeds[..., None] * waves[:, None]).flatten(1)
        eye = self.heights[0] + self.eye(torch.cat([speeds, swings], 1))[:, 0]

        objects, kind = games.objects, games.objects[..., KIND].long()
        clocks = objects[..., CLOCKS].long()
        clocks = clocks.where(clocks < _FRESH, _FRESH + clocks % _CYCLE)
        which = kind[..., None] * _NUM_CLOCKS + torch.arange(_NUM_CLOCKS, device=kind.device)
        rows = (which * (_FRESH + _CYCLE) + clocks).flatten(0, 1)
        told = F.embedding_bag(rows, self.clocks_in.weight, mode="sum").unflatten(0, kind.shape)
        distance = (objects[..., PLACE] - games.place[:, None]).norm(dim=-1, keepdim=True)
        paces = objects[..., MOVES].unflatten(-1, (-1, 2)).norm(dim=-1) / _STRIDE_UNIT
        hurt = (games.past[:, None, :1, 2] < 0).expand_as(distance)
        senses = torch.cat([(-distance / _REACH).exp() * 4, paces, hurt], -1)
        out = self.object_out(told + self.object_in(senses))
        views = out[..., 1:].unflatten(-1, (VIEWS, POSES)).flatten(0, 1)
        logits = pick(views, views_of(games).view(-1, 1)).view(*kind.shape, POSES)
        return eye, look_up(self.heights, kind) + _HEIGHT_UNIT * out[..., 0], logits

    def tiles_of(self, games: Games) -> Tensor:
        """[B, slots, POSES]"""
        rows = games.objects[..., KIND].long() * VIEWS + views_of(games)
        return torch.embedding(self.looks.flatten(0, 1), rows)

    def scene(self, games: Games) -> Any:
        (eye, z, logits), tiles = self(games), self.tiles_of(games)
        pose = logits.where(tiles > 0, -torch.inf).argmax(-1, keepdim=True)
        return self.scene_of(games, eye, z, tiles.gather(2, pose)[..., 0])

    def scene_of(self, games: Games, eye: Tensor, z: Tensor, tiles: Tensor) -> Any:
        camera = torch.stack([*games.place.unbind(1), eye, games.angle], 1)
        places = games.objects[..., PLACE].unbind(-1)
        return Scene(camera, torch.stack([*places, z, tiles.float()], -1))

    def draw(self, scene: Any, screen: Screen) -> Tensor:
        """-> [B, H, W, 3]"""
        caster: Any = kernel if isinstance(self.art, Art) else level_sketch
        return caster.sketch(self.art, scene, screen)

    def check(self) -> None:
        """Raise ValueError if a tile lies outside the tables. The compiled sketch relies on it."""
        raise NotImplementedError

    def _check_tiles(self, surfaces: int) -> None:
        art = self.art
        tiles = art.tiles.double()  # a stranger's numbers could overflow
        sides = tiles[:, [kernel.WIDTH, kernel.HEIGHT]]
        fits = [
            (sides >= 1).all() & (tiles.abs() < 2**30).all(),
            (tiles[:, [kernel.START, kernel.LIGHT]] >= 0).all(),
            (tiles[:, kernel.START] + sides.prod(1) <= len(art.texels)).all(),
            (tiles[:, kernel.LIGHT] < len(art.light)).all(),
            ((self.looks >= 0) & (self.looks < len(tiles))).all(),
            len(tiles) >= surfaces,
            [art.tiles.dtype, self.looks.dtype, art.texels.dtype]
            == [torch.int64] * 2 + [torch.uint8],
        ]
        if not all(fits):
            raise ValueError("the sketcher's tiles lie outside its tables")


class Sketcher(Poser):
    @register_to_config
    def __init__(
        self, num_kinds: Count, walls: Count, sizes: dict[str, Count], width: Count
    ) -> None:
        super().__init__(num_kinds, width)
        art = Art(
            torch.zeros(walls, 4),
            torch.zeros(3),
            torch.zeros(sizes["tiles"], kernel.TILE_SIZE, dtype=torch.int64),
            torch.zeros(sizes["pages"] * kernel.PAGE, 4, dtype=torch.uint8),
            torch.zeros(sizes["lights"], SHADES, 3),
        )
        for name, table in art._asdict().items():
            self.register_buffer(name, table)

    @property
    def art(self) -> Art:
        return Art(*map(self.get_buffer, Art._fields))

    def check(self) -> None:
        self._check_tiles(len(self.art.lines) + 2)
