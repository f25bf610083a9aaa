"""A level's plan from the engine's list, which names a line's sectors but not on which side."""

import numpy as np
import torch
from torch import Tensor

from neural_doom_env.kernels.rays import NO_DROP, RAY_SIZE, Plan, cast
from neural_doom_env.objects import direction

_VOTES = 7  # a fence inside a sector misleads some directions


def plan_of(listed: np.ndarray) -> Plan:
    """From `Recording.lines`."""
    listed = listed[(listed[:, :2] != listed[:, 2:4]).any(1)]
    lines, index, counts = np.unique(listed[:, :4], axis=0, return_inverse=True, return_counts=True)
    sides = np.full((len(lines), 3), -1)
    sides[index, 2] = listed[:, 4]
    is_inner = (counts[index] == 1) & (listed[:, 4] == 0)  # with one sector on both sides
    along = lines[:, 2:] - lines[:, :2]
    right = 0.2 * along[:, ::-1] * [1, -1] / np.linalg.norm(along, axis=1, keepdims=True)
    beside = (lines[:, :2] + 0.47 * along)[:, None] + np.stack([right, -right], 1)
    for sector in np.unique(listed[:, 5]):
        own = listed[:, 5] == sector
        inside = _inside(beside[index[own]], listed[own & ~is_inner, :4])
        sides[index[own], :2] = np.where(inside, sector, sides[index[own], :2])
    return Plan(torch.from_numpy(lines), torch.from_numpy(sides))


def _inside(points: np.ndarray, border: np.ndarray) -> np.ndarray:
    """Whether most rays from `points` [..., 2] cross the `border` an odd number of times."""
    angles = 0.1 + np.arange(_VOTES)[:, None] * (2 * np.pi / _VOTES)
    dx, dy, (along_x, along_y) = np.cos(angles), np.sin(angles), (border[:, 2:] - border[:, :2]).T
    to_x, to_y = (border[:, axis] - points[..., axis, None, None] for axis in (0, 1))
    slant = dx * along_y - dy * along_x
    far, part = (to_x * along_y - to_y * along_x) / slant, (to_x * dy - to_y * dx) / slant
    return (((far > 0) & (part >= 0) & (part < 1)).sum(-1) % 2).sum(-1) > _VOTES / 2


def sectors_at(plan: Plan, places: Tensor) -> Tensor:
    """[N, 2] -> [N], with -1 outside the level: the first face that a ray meets tells."""
    rays = places.new_zeros(1, len(places), RAY_SIZE)
    rays[0, :, :2], rays[0, :, 2:4] = places, NO_DROP * direction(torch.tensor(0.3))
    shut = places.new_zeros(1, int(plan.sides.max()) + 1, 2)
    face = cast(plan, shut, rays)[1][0]
    return plan.sides[:, :2].flatten()[face].where(face >= 0, -1)


def cell_middles(plan: Plan, side: int) -> tuple[Tensor, Tensor]:
    """The map's corner [2], and the middles of a grid from there [X, Y, 2]."""
    corner, end = plan.lines.view(-1, 2).aminmax(dim=0)
    axes = (torch.arange(a + side / 2, b + side, side) for a, b in zip(corner, end, strict=True))
    return corner, torch.stack(torch.meshgrid(*axes, indexing="ij"), -1)
