"""Directions around the player. A heading counts 65,536ths of a turn to the left, as Doom does.

Headings are whole numbers, so that adding up an episode's turns loses nothing in any dtype.
"""

import math

import numpy as np
import torch
from torch import Tensor

FULL_TURN = 2**16


def from_degrees(angles: np.ndarray) -> np.ndarray:
    return np.round(angles / 360 * FULL_TURN).astype(np.int64) % FULL_TURN


def screen_offsets(count: int) -> Tensor:
    """[count]: the middles of equal strips across the screen, from -1 on the left to 1."""
    return (2 * torch.arange(count, device="cpu") + 1) / count - 1


def screen_bearings(count: int) -> Tensor:
    """[count]: how far left of the heading each strip looks. The view is 90 degrees wide."""
    return (-screen_offsets(count).atan() * FULL_TURN / math.tau).round().long()


def compass_waves(bearings: Tensor, octaves: int) -> Tensor:
    """[...] -> [..., 2 * octaves]: the sines and cosines of a direction, doubled each time."""
    rates = 2 ** torch.arange(octaves, device=bearings.device) * (math.tau / FULL_TURN)
    angles = bearings[..., None] * rates
    return torch.cat([angles.sin(), angles.cos()], -1)
