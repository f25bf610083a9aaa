"""Tests of equivalence: is the world's mean surely near the real one, or surely far from it?"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import stats

# Above the usual 95%, because a test is looked at again each time that its episodes double.
CONFIDENCE = 0.98


class Mean(NamedTuple):
    value: float
    variance: float = 0.0  # of the value
    freedom: float = math.inf


def mean_of(groups: Sequence[np.ndarray], extremes: np.ndarray) -> Mean:
    """Of groups of samples, each group counted alike.

    A few samples can all agree and still miss a rare event. So the variance allows for one more
    sample, at the farthest of the `extremes`.
    """
    value = float(np.mean([x.mean() for x in groups]))
    if min(map(len, groups)) < 2:
        return Mean(value, math.inf)
    count = len(groups) ** 2 / sum(1 / len(x) for x in groups)
    seen = sum(x.var(ddof=1) / len(x) for x in groups) / len(groups) ** 2
    unseen = (np.abs(extremes - value).max() / count) ** 2
    return Mean(value, float(seen + unseen), count - len(groups))


def margin(first: Mean, second: Mean) -> float:
    """Half of the confidence interval of their difference."""
    spread = stats.t.ppf((1 + CONFIDENCE) / 2, min(first.freedom, second.freedom))
    return float(spread * math.sqrt(first.variance + second.variance))


def is_within(error: float, margin: float, tolerance: float) -> bool | None:
    """None if the interval is neither wholly inside the tolerance nor wholly outside."""
    if abs(error) + margin <= tolerance:
        return True
    return False if abs(error) - margin > tolerance else None
