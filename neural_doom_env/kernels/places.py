"""How a script is told a place on its map. The base itself is told of none."""

import math
from typing import Any

from neural_doom_env.kernels.cache import inner

WAVES, RAMPS = (0.5, 1.0, 2.0), (1.0, 4.0, 16.0)
PLACE_FEATURES = 4 * len(WAVES) + len(RAMPS)
AGE_UNIT = 32  # steps
_WAVES = len(WAVES)


@inner
def describe_place(x: float, y: float, count: float, box: Any, features: Any) -> None:
    """Fill `features` [PLACE_FEATURES]. `box` [4] is the map's middle and half its size."""
    for axis in range(2):
        angle = math.pi * WAVES[0] * ((y if axis else x) - box[axis]) / box[2 + axis]
        sin, cos = math.sin(angle), math.cos(angle)
        for wave in range(axis * _WAVES, (axis + 1) * _WAVES):  # each is twice the last
            features[wave], features[2 * _WAVES + wave] = sin, cos
            sin, cos = 2 * sin * cos, cos * cos - sin * sin
    for ramp in range(len(RAMPS)):
        features[4 * _WAVES + ramp] = count / (count + RAMPS[ramp])
