"""Sampling. A random number is a hash of (seed, draw, place), so there is no generator to keep."""

from typing import Any

import numpy as np
from numba import uint64

from neural_doom_env.kernels.cache import inlined, inner, unordered
from neural_doom_env.kernels.fields import OBJECT_EVENT

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)  # these three are SplitMix64's
_FIRST, _SECOND = np.uint64(0xBF58476D1CE4E5B9), np.uint64(0x94D049BB133111EB)
_COLDEST, _HOPELESS = 1e-6, np.float32(-20)
_ZERO, _ONE, _SMALL = np.float32(0), np.float32(1), np.float32(1 / 32)
_SERIES = tuple(np.float32(1 / n) for n in range(6, 0, -1))
_PLACES = len(OBJECT_EVENT)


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


@inlined
def fast_exp(x: Any) -> Any:
    """Of a float32 from -20 to 4. Unlike the library's, it fills a CPU's vectors."""
    x, y = x * _SMALL, _ONE
    for term in _SERIES:
        y = _ONE + x * term * y
    for _ in range(5):
        y *= y
    return y


@unordered
def sample(logits: Any, temperature: float, uniform: float) -> int:
    """It leaves each option's chance in `logits`."""
    most, total, scale = logits[0], _ZERO, np.float32(1 / max(temperature, _COLDEST))
    for option in range(len(logits)):
        most = logits[option] if logits[option] > most else most
    for option in range(len(logits)):
        power = (logits[option] - most) * scale
        logits[option] = fast_exp(power) if power > _HOPELESS else _ZERO
        total += logits[option]
    for option in range(len(logits)):
        logits[option] *= _ONE / total
    last = 0
    for option in range(len(logits)):
        uniform, last = uniform - logits[option], option if logits[option] else last
        if uniform < 0:
            break
    return last


@inlined
def choose(logits: Any, dice: Any, game: int, token: int, column: int) -> int:
    """Each choice, by its first column in an event, has its own luck for each token of a game."""
    uniform = luck(dice.seeds[game], dice.draws[game], token * _PLACES + column)
    return sample(logits, dice.temperatures[game], uniform)
