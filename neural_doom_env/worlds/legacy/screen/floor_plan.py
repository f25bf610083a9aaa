"""Learned numbers laid over a level's floor, and the geometry of moving about on it.

A place is a row: where the player stands and the last step's stride, both (x, y) in map units, and
the episode's steps so far.
"""

import math

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from neural_doom_env.worlds.legacy.screen.bearings import FULL_TURN

CELL = 16  # map units
PLACE_FIELDS = 5
POSITION, STRIDE, CLOCK = slice(0, 2), slice(2, 4), slice(4, 5)


class FloorPlan(nn.Module):
    def __init__(self, corner: list[int], cells: list[int], channels: int) -> None:
        super().__init__()
        self.corner, self.cells = corner, cells  # both (x, y)
        self.values = nn.Parameter(0.02 * torch.randn(1, channels, cells[1], cells[0]))

    def forward(self, points: Tensor) -> Tensor:
        """Points [A, B, 2] -> [A, B, channels], blended between cells, and fp32 in any dtype."""
        axes = zip(points.unbind(2), self.corner, self.cells, strict=True)
        grid = torch.stack([(x - low) * (2 / CELL / count) - 1 for x, low, count in axes], 2)
        found = F.grid_sample(self.values.float(), grid[None], "bilinear", "border", False)
        return found[0].permute(1, 2, 0)

    def cell_of(self, points: Tensor) -> Tensor:
        """Points [..., 2] -> the number of the nearest cell [...], counted row by row."""
        axes = zip(points.unbind(-1), self.corner, self.cells, strict=True)
        x, y = (((x - low) / CELL).long().clamp(0, count - 1) for x, low, count in axes)
        return y * self.cells[0] + x


def places_along(positions: np.ndarray) -> np.ndarray:
    """Positions in a row [T, 2] -> places [T, PLACE_FIELDS]."""
    strides = np.diff(positions, axis=0, prepend=positions[:1])
    return np.column_stack([positions, strides, np.arange(len(positions))]).astype(np.float32)


def rotate(vectors: Tensor, heading: Tensor) -> Tensor:
    """(Ahead, left) [B, ..., 2] at `heading` [B] -> (x, y). At `-heading`, the reverse."""
    angle = heading.view(-1, *[1] * (vectors.ndim - 2)) * (math.tau / FULL_TURN)
    (ahead, left), cos, sin = vectors.unbind(-1), angle.cos(), angle.sin()
    return torch.stack([ahead * cos - left * sin, ahead * sin + left * cos], -1)


def own_stride(place: Tensor, heading: Tensor) -> Tensor:
    """The stride that led to `place`, in cells ahead and to the left of `heading` [B, 2]."""
    return rotate(place[:, STRIDE], -heading) / CELL


def place_waves(place: Tensor, octaves: int) -> Tensor:
    """[B, PLACE_FIELDS] -> [B, 4 * octaves + 2]: waves from 128 units long up, and the stride."""
    rates = math.tau / 128 / 2 ** torch.arange(octaves, device=place.device)
    angles = (place[:, POSITION, None] * rates).flatten(1)
    return torch.cat([angles.sin(), angles.cos(), place[:, STRIDE] / CELL], 1)
