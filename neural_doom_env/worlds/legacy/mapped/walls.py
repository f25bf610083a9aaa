"""Nothing crosses a line that blocked in the recording. A network does not learn a wall.

Lines are [L, 4]: x1, y1, x2, y2.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

_CORNER_WALLS = 3  # a stride is cut by this many walls at most


def _cross(a: Tensor, b: Tensor) -> Tensor:
    return a[..., 0] * b[..., 1] - a[..., 1] * b[..., 0]


def first_hit(lines: Tensor, origin: Tensor, ray: Tensor) -> Tensor:
    """[..., 2] each -> how many lengths of `ray` lie before the first line [...], or infinity."""
    along, to_line = lines[:, 2:] - lines[:, :2], lines[:, :2] - origin[..., None, :]
    slant = _cross(ray[..., None, :], along)
    distance, share = _cross(to_line, along) / slant, _cross(to_line, ray[..., None, :]) / slant
    hits = (distance >= 0) & ((share - 0.5).abs() <= 0.5001)  # no gap where two lines meet
    return distance.where(hits, torch.inf).amin(-1)


def clearance(lines: Tensor, place: Tensor) -> Tensor:
    """[..., 2] -> the distance to the nearest line [...]."""
    along, offset = lines[:, 2:] - lines[:, :2], place[..., None, :] - lines[:, :2]
    share = ((offset * along).sum(-1) / along.square().sum(-1)).clamp(0, 1)
    return (offset - share[..., None] * along).norm(dim=-1).amin(-1)


def stop(lines: Tensor, place: Tensor, move: Tensor) -> Tensor:
    """[...] bool: whether a move would end on a line, or beyond it."""
    return first_hit(lines, place, move) <= 1.01


def slide(lines: Tensor, radius: Tensor, place: Tensor, stride: Tensor) -> Tensor:
    """What is left of a player's `stride` [B, 2], who keeps `radius` from every wall."""
    length = (lines[:, 2:] - lines[:, :2]).norm(dim=-1)
    along = F.normalize(lines[:, 2:] - lines[:, :2], dim=-1)
    offset, normal = place[:, None] - lines[:, :2], torch.stack([-along[:, 1], along[:, 0]], -1)
    normal = normal * (offset * normal).sum(-1, keepdim=True).sign()  # towards the player
    for _ in range(_CORNER_WALLS):
        ends = offset + stride[:, None]
        beside = ((ends * along).sum(-1) - length / 2).abs() < (length + radius) / 2
        depth, wall = ((radius - (ends * normal).sum(-1)) * beside).clamp(min=0).max(1)
        stride = (
            stride + depth[:, None] * normal.gather(1, wall[:, None, None].expand(-1, 1, 2))[:, 0]
        )
    return stride * ~stop(lines, place, stride.detach())[:, None]
