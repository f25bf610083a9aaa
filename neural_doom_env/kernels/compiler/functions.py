"""torch's pointwise operations on vectors, by their names. The series are good to about 1e-6."""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

from neural_doom_env.kernels.compiler.code import Value

_LARGEST = 3.4028234663852886e38

# Abramowitz and Stegun, 7.1.26 and 4.4.49.
_ERFC = (0, 0.254829592, -0.284496736, 1.421413741, -1.453152027, 1.061405429)
_ATAN = (1, -0.3333314528, 0.1999355085, -0.1420889944, 0.1065626393, -0.0752896400)
_ATAN += (0.0429096138, -0.0161657367, 0.0028662257)  # type: ignore[assignment]


def _series(x: Value, terms: Sequence[float]) -> Value:
    total = x.like(terms[-1])
    for term in terms[-2::-1]:
        total = total.call("fmuladd", x, term)
    return total


def _less(x: Value, count: Value, period: float) -> Value:
    """x - count * period. The period's first bits multiply exactly."""
    coarse = round(period * 256) / 256
    return x - count * coarse - count * (period - coarse)


def _abs(x: Value) -> Value:
    return x.call("fabs") if x.kind == "float" else x.at_least(0 - x)


def exp(x: Value) -> Value:
    inside = x.at_least(-80).at_most(88)
    power = (inside * math.log2(math.e)).call("roundeven")
    rest = _series(_less(inside, power, math.log(2)), [1 / math.factorial(n) for n in range(7)])
    return x.like(0).where(x < -80, rest * (power.to("i32") + 127 << 23).bits_as("float"))


def _log(x: Value) -> Value:
    """Of positive numbers."""
    power = x.bits_as("i32") - 0x3F3504F3 >> 23  # the rest lies within a factor of √2 of 1
    rest = (x.bits_as("i32") - (power << 23)).bits_as("float")
    ratio = (rest - 1) / (rest + 1)
    series = _series(ratio * ratio, [2 / n for n in (1, 3, 5, 7, 9)])
    return (ratio * series + power.to("float") * math.log(2)).where(x < math.inf, x)


def _sine(x: Value, shift: float) -> Value:
    """sin(x + shift * pi)"""
    turns = (x * (1 / math.pi) + shift).call("roundeven")
    rest = _less(x, turns - shift, math.pi)
    sine = rest * _series(rest * rest, [(-1) ** n / math.factorial(2 * n + 1) for n in range(7)])
    return (sine.bits_as("i32") ^ turns.to("i32") << 31).bits_as("float")


def _atan2(y: Value, x: Value) -> Value:
    across, up = _abs(x), _abs(y)
    ratio = across.at_most(up) / across.at_least(up).at_least(1e-30)
    angle = ratio * _series(ratio * ratio, _ATAN)
    angle = (math.pi / 2 - angle).where(up > across, angle)
    return (math.pi - angle).where(x.bits_as("i32") < 0, angle).call("copysign", y)


def _gelu(x: Value) -> Value:
    tail = _series(1 / (1 + _abs(x) * (0.3275911 / math.sqrt(2))), _ERFC) * exp(x * x * -0.5)
    return x.at_least(0) - 0.5 * _abs(x) * tail


def _floor_divide(a: Value, b: Value) -> Value:
    if a.kind == "float":
        return (a / b).call("floor")
    quotient = a / b.where(b > 0, 1)  # a step only divides by positive numbers, and 0 would trap
    return quotient - (quotient * b > a).to(a.kind)


def _clamp(x: Value, least: Value | None = None, most: Value | None = None) -> Value:
    x = x.at_least(least) if least else x
    return x.at_most(most) if most else x


def same(x: Value) -> Value:
    return x


COMPARISONS: dict[str, Any] = {name: getattr(operator, name) for name in ("lt", "le", "gt", "ge")}
COMPARISONS |= {"eq": Value.equals, "ne": Value.differs}

MASKS = {"where": 0, "masked_fill": 1}  # the argument that stays a bool

POINTWISE: dict[str, Callable[..., Value]] = COMPARISONS | {
    **{name: getattr(operator, name) for name in ("add", "sub", "mul", "rshift")},
    "div": operator.truediv,
    "bitwise_and": operator.and_,
    "bitwise_or": operator.or_,
    "bitwise_xor": operator.xor,
    "bitwise_not": lambda x: x ^ -1,
    "clone": same,
    "to_copy": same,
    "abs": _abs,
    "neg": lambda x: x * -1,
    "rsub": lambda a, b: b - a,
    "reciprocal": lambda x: 1 / x,
    "sign": lambda x: (x > 0).to(x.kind) - (x < 0).to(x.kind),
    "round": lambda x: x.call("roundeven"),
    "floor_divide": _floor_divide,
    "remainder": lambda a, b: (a - _floor_divide(a, b) * b).at_least(0),
    "maximum": Value.at_least,
    "minimum": Value.at_most,
    "clamp": _clamp,
    "clamp_min": _clamp,
    "relu": lambda x: x.at_least(0),
    "where": lambda mask, a, b: a.where(mask, b),
    "masked_fill": lambda x, mask, fill: fill.where(mask, x),
    "nan_to_num": lambda x: x.where(x.equals(x), 0).at_least(-_LARGEST).at_most(_LARGEST),
    "lerp": lambda a, b, share: a + share * (b - a),
    "addcmul": lambda x, a, b: x + a * b,
    "deg2rad": lambda x: x * (math.pi / 180),
    "rad2deg": lambda x: x * (180 / math.pi),
    "sqrt": lambda x: x.call("sqrt"),
    "exp": exp,
    "log": _log,
    "sin": lambda x: _sine(x, 0),
    "cos": lambda x: _sine(x, 0.5),
    "atan2": _atan2,
    "sigmoid": lambda x: 1 / (1 + exp((0 - x).at_most(80))),
    "tanh": lambda x: (2 / (1 + exp(-2 * _abs(x))) - 1).call("copysign", x),
    "asinh": lambda x: _log(_abs(x) + (x * x + 1).call("sqrt")).call("copysign", x),
    "gelu": _gelu,
}
