"""Counter-based random numbers: a hash of (seed, draw, position), so there is no generator state.

One call gives a thousand games independent, reproducible noise, and cloning a game's future is
copying two integers. The hash is SplitMix64's.
"""

import torch
from torch import Tensor

_UNIT = 2.0**-23


def as_int64(value: int) -> int:
    """The same 64 bits, signed, since torch has no arithmetic on uint64."""
    return (value + 2**63) % 2**64 - 2**63


_GOLDEN = as_int64(0x9E3779B97F4A7C15)


def draw(seeds: Tensor, draws: Tensor, uniforms: int, normals: int) -> tuple[Tensor, Tensor]:
    """Seeds and draw counts [B] -> uniform numbers [B, uniforms] and normal ones [B, normals]."""
    key = _mix(_mix(seeds + _GOLDEN) + draws * _GOLDEN)
    positions = torch.arange(1, uniforms + normals + 1, device=seeds.device)
    bits = _mix(key[:, None] + positions * _GOLDEN)
    first = ((bits & 0x7FFFFF).float() + 0.5) * _UNIT  # never 0 or 1
    second = _shift(bits[:, uniforms:], 41).float() * _UNIT
    normal = (-2 * first[:, uniforms:].log()).sqrt() * (2 * torch.pi * second).cos()
    return first[:, :uniforms], normal


def _mix(x: Tensor) -> Tensor:
    x = _shift(x, 30).bitwise_xor_(x).mul_(as_int64(0xBF58476D1CE4E5B9))
    x = _shift(x, 27).bitwise_xor_(x).mul_(as_int64(0x94D049BB133111EB))
    return _shift(x, 31).bitwise_xor_(x)


def _shift(x: Tensor, bits: int) -> Tensor:
    """A right shift that brings in zeros."""
    return (x >> bits).bitwise_and_((1 << 64 - bits) - 1)
