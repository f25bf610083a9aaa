"""Doom's status bar: where it lies, and the digits that it shows."""

import math

import torch
from torch import Tensor

from neural_doom_env.scenario import AMMO, HEALTH

SHOWN = (AMMO, HEALTH)  # from the left
PLACES = 3
BLANK = 10  # Doom writes no leading zero

# On Doom's own screen of 320 by 200.
_BAR_TOP, _DIGIT_TOP, _DIGIT_BOTTOM = 168 / 200, 171 / 200, 187 / 200
_DIGIT_WIDTH, _RIGHT_EDGES = 14 / 320, (44 / 320, 90 / 320)


def bar_top(height: int) -> int:
    return math.floor(_BAR_TOP * height)


def digit_boxes(height: int, width: int) -> list[tuple[slice, slice]]:
    """The rows and columns of each digit, in the order of `digits`."""
    rows = slice(math.floor(_DIGIT_TOP * height), math.ceil(_DIGIT_BOTTOM * height))
    lefts = (edge - place * _DIGIT_WIDTH for edge in _RIGHT_EDGES for place in range(PLACES, 0, -1))
    return [(rows, slice(round(x * width), round((x + _DIGIT_WIDTH) * width))) for x in lefts]


def digits(counters: Tensor) -> Tensor:
    """Counters [B, 3] -> the six digits of ammo and health [B, 6]."""
    values = torch.stack([counters[:, index] for index in SHOWN], 1).clamp(min=0)[..., None]
    powers = 10 ** torch.arange(PLACES - 1, -1, -1, device=counters.device)
    return (values // powers % 10).masked_fill((values < powers) & (powers > 1), BLANK).flatten(1)
