"""A level's ground: its lines and heights, what moves, and how a body gets over it.

The geometry is hand-written. Every number in it is measured on the recording.
"""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from neural_doom_env.objects import look_up, pick
from neural_doom_env.worlds.legacy.mapped.games import Games
from neural_doom_env.worlds.legacy.mapped.rays import NO_DROP, Plan, cast

CELL = 8  # of the raster, in map units. It must be under a body's radius

_NEAR_LINES = 16
_TOUCH = 0.01  # a body that rests against a line does not stand on it


class Walk(NamedTuple):
    stride: Tensor  # [B, 2]
    footing: Tensor  # [B, N] int64: the sectors that it ends on, some of them twice
    lines: Tensor  # [B, _NEAR_LINES] int64, and
    crossed: Tensor  # which of them its middle has passed


class Terrain(nn.Module):
    lines: Tensor
    sides: Tensor
    rest: Tensor  # [sectors, 2]: floors and ceilings at the start
    moving: Tensor  # [M] int64: the heights that move, as places in `rest`, flattened
    corner: Tensor  # [2]
    raster: Tensor  # [X, Y] int16: the sector in each cell, or the nearest one

    def __init__(self, sizes: dict[str, int]) -> None:
        super().__init__()
        for name, shape, dtype in (
            ("lines", (sizes["lines"], 4), torch.float32),
            ("sides", (sizes["lines"], 3), torch.int64),
            ("rest", (sizes["sectors"], 2), torch.float32),
            ("moving", (sizes["movers"],), torch.int64),
            ("corner", (2,), torch.float32),
            ("raster", (sizes["columns"], sizes["rows"]), torch.int16),
        ):
            self.register_buffer(name, torch.zeros(shape, dtype=dtype))

    @property
    def sizes(self) -> dict[str, int]:
        counts = (len(self.lines), len(self.rest), len(self.moving), *self.raster.shape)
        return dict(zip(("lines", "sectors", "movers", "columns", "rows"), counts, strict=True))

    @property
    def plan(self) -> Plan:
        return Plan(self.lines, self.sides)

    def check(self) -> None:
        """Raise ValueError for an index that is out of range. Compiled code relies on it."""
        sectors = len(self.rest)
        ranges = ((self.sides, -1, max(sectors, 2)), (self.sides[:, :2], -1, sectors))
        ranges += ((self.moving, 0, 2 * sectors), (self.raster, 0, sectors))  # type: ignore[assignment]
        if not all(
            not table.is_floating_point() and ((table >= least) & (table < most)).all()
            for table, least, most in ranges
        ) or not (self.raster.numel() and len(self.lines)):
            raise ValueError("the map names sectors that it does not have")

    def heights(self, movers: Tensor) -> Tensor:
        """From the heights that move [B, M] -> all [B, sectors, 2]."""
        rest = self.rest.view(1, -1).expand(len(movers), -1)
        return rest.scatter(1, self.moving.expand_as(movers), movers).unflatten(1, (-1, 2))

    def sector(self, places: Tensor) -> Tensor:
        """[..., 2] -> [...], which can be wrong within CELL of a line."""
        (x, y), (columns, rows) = (
            ((places - self.corner) / CELL).long().unbind(-1),
            self.raster.shape,
        )
        cell = x.clamp(0, columns - 1) * rows + y.clamp(0, rows - 1)
        return look_up(self.raster.flatten(), cell).long()

    def floor(self, heights: Tensor, places: Tensor) -> Tensor:
        """Under places [B, N, 2] -> [B, N]."""
        return heights[..., 0].gather(1, self.sector(places))

    def cast(
        self, heights: Tensor, origins: Tensor, ways: Tensor, *rest: Tensor | float
    ) -> tuple[Tensor, Tensor]:
        """`rays.cast` of rays [B, ..., 2]. The `rest` of their numbers broadcast to [B, ...]."""
        zeros = torch.zeros_like(ways[..., 0])
        numbers = [x + zeros for x in (*origins.unbind(-1), *ways.unbind(-1), *rest)]
        share, face = cast(self.plan, heights, torch.stack(numbers, -1).flatten(1, -2))
        return share.view_as(zeros), face.view_as(zeros)

    def walk(
        self,
        games: Games,
        heights: Tensor,
        wish: Tensor,
        body: Tensor,
        obstacles: Tensor,
        tics: int,
    ) -> Walk:
        """What is left of a `wish` [B, 2] for a square body, which slides along all that blocks it.

        `body` is its radius, the highest step that it climbs, and the headroom that it needs.
        `obstacles` [B, N, 3] are places, each with how near the body's middle can come.
        """
        radius, step, headroom = body.unbind()
        middles, halves = (
            (self.lines[:, 2:] + self.lines[:, :2]) / 2,
            (self.lines[:, 2:] - self.lines[:, :2]) / 2,
        )
        normals = F.normalize(torch.stack([halves[:, 1], -halves[:, 0]], 1), dim=1)
        x, y = games.place[:, :1] - middles[:, 0], games.place[:, 1:] - middles[:, 1]
        far = (x.abs() - halves[:, 0].abs()).maximum(y.abs() - halves[:, 1].abs())
        far = far.maximum((x * normals[:, 0] + y * normals[:, 1]).abs())
        near = far.topk(min(_NEAR_LINES, len(middles)), largest=False).indices
        middle, half, normal, sides = (
            torch.embedding(x, near) for x in (middles, halves, normals, self.sides)
        )
        sectors = sides[..., :2].clamp(min=0)
        floors, ceilings = pick(heights, sectors.flatten(1)).unflatten(1, (-1, 2)).unbind(-1)
        sill, lintel = floors.amax(-1), ceilings.amin(-1)
        is_wall = (sides[..., :2] < 0).any(-1) | (sides[..., 2] > 0) | (lintel - sill < headroom)

        # A square and a line are apart if one of three axes says so. An obstacle is a wide point.
        count = near.shape[1]
        axes = torch.eye(2, device=wish.device).expand(*near.shape, 2, 2)
        upright = torch.cat([axes[:, :1], axes[:, :1, 1:]], 2)
        axes = torch.cat([axes, normal[:, :, None]], 2)
        reach = torch.cat([half.abs(), 0 * half[..., :1]], -1) + radius * axes.abs().sum(-1)
        axes = torch.cat([axes, upright.expand(-1, obstacles.shape[1], -1, -1)], 1)
        reach = torch.cat([reach, obstacles[..., 2:].expand(-1, -1, 3)], 1)
        offsets = games.place[:, None] - torch.cat([middle, obstacles[..., :2]], 1)
        begins, axes = (axes * offsets[:, :, None]).sum(-1).flatten(1), axes.flatten(1, 2)
        # Whatever it already overlaps, it may not enter farther, and need not leave at once.
        reach = reach.flatten(1)
        overlap = (reach - begins.abs()).unflatten(1, (-1, 3)).amin(-1)

        def depths(stride: Tensor) -> tuple[Tensor, Tensor, Tensor]:
            along = begins + (axes @ stride[..., None])[..., 0]
            depth, axis = (reach - along.abs()).unflatten(1, (-1, 3)).min(-1)
            return depth, axis, along

        stride, z = torch.zeros_like(wish), games.height[:, :1]
        for _ in range(tics):
            stride = stride + wish / tics
            blocks = is_wall | (sill > z + step) | (lintel < z + headroom)
            blocks = F.pad(blocks.float(), (0, obstacles.shape[1]), value=1.0)
            for _ in range(2):  # in a corner there are two
                depth, axis, along = depths(stride)
                deepest, which = ((depth - overlap.clamp(min=0)) * blocks).max(1, keepdim=True)
                which = 3 * which + axis.gather(1, which)
                stride = (
                    stride
                    + deepest.relu() * along.gather(1, which).sign() * pick(axes, which)[:, 0]
                )
            stands = (depth[:, :count] > _TOUCH) & (blocks[:, :count] == 0)
            z = z.maximum(sill.where(stands, z).amax(1, keepdim=True))

        # However it was pushed, its middle never passes what stops it.
        is_free = (
            self.cast(heights, games.place[:, None], stride[:, None], z + step, z, 0.0, NO_DROP)[1]
            < 0
        )
        stride = stride * is_free
        depth, _, along = depths(stride.detach())
        touches = (depth[:, :count] > _TOUCH) & ~is_wall & (sill <= z + step)
        own = self.sector(games.place + stride.detach())[:, None]
        footing = torch.cat([own, sectors.where(touches[..., None], own[..., None]).flatten(1)], 1)
        return Walk(stride, footing, near, crossings(middle, half, games.place, stride.detach()))


def crossings(middles: Tensor, halves: Tensor, place: Tensor, stride: Tensor) -> Tensor:
    """Lines [..., N, 2], and a stride [B, 2] from its place -> which of them it passes [B, N]."""
    (x, y), (dx, dy) = (middles - place[:, None]).unbind(-1), stride[:, None].unbind(-1)
    slant = dx * halves[..., 1] - dy * halves[..., 0]
    share, part = (x * halves[..., 1] - y * halves[..., 0]) / slant, (x * dy - y * dx) / slant
    return (share > 0) & (share <= 1) & (part.abs() <= 1)
