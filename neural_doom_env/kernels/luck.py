"""Sampling. A random number is a hash of (seed, draw, place), so there is no generator to keep."""

import math
from typing import Any

import numpy as np
from numba import uint64

from neural_doom_env.kernels.cache import inner

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)  # these three are SplitMix64's
_FIRST, _SECOND = np.uint64(0xBF58476D1CE4E5B9), np.uint64(0x94D049BB133111EB)
_COLDEST, _HOPELESS = 1e-6, -20.0


@inner
def _mix(x: Any, added: int) -> Any:
    x += uint64(added + 1) * _GOLDEN
    x = (x ^ (x >> uint64(30))) * _FIRST
    x = (x ^ (x >> uint64(27))) * _SECOND
    return x ^ (x >> uint64(31))


@inner
def luck(seed: int, draw: int, place: int) -> float:
    """Uniform, from 0 up to 1."""
    return (_mix(_mix(_mix(uint64(seed), 0), draw), place) >> uint64(11)) * 2.0**-53


@inner
def sample(logits: Any, temperature: float, uniform: float) -> int:
    """It leaves each option's chance in `logits`."""
    best, total, scale = 0, 0.0, np.float32(1 / max(temperature, _COLDEST))
    for option in range(len(logits)):
        best = option if logits[option] > logits[best] else best
    most = logits[best]
    for option in range(len(logits)):
        power = (logits[option] - most) * scale
        logits[option] = math.exp(power) if power > _HOPELESS else 0
        total += logits[option]
    for option in range(len(logits)):
        logits[option] *= np.float32(1 / total)
    for option in range(len(logits)):
        uniform -= logits[option]
        if uniform < 0:
            return option
    return best
