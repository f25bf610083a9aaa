"""Whether a mapped world's `chances` come true in real Doom, and its `surprise` warns of error."""

from typing import Any

import numpy as np

EVENTS = ("kill", "damage", "ending")

_CHANCE_EDGES = np.linspace(0.1, 0.9, 9)
_SURPRISE_SHARES = (0.25, 0.5, 0.75, 0.95)


def score_forecasts(expected: np.ndarray, happened: np.ndarray) -> dict[str, Any]:
    """For each real step: its chances and its surprise [N, 4], and which EVENTS `happened`."""
    chances, surprise = expected[:, :3], expected[:, 3]
    return {
        "chances": dict(zip(EVENTS, map(calibration, chances.T, happened.T), strict=True)),
        "surprise": _by_surprise(surprise, np.square(chances - happened).sum(1)),
    }


def calibration(chances: np.ndarray, happened: np.ndarray) -> dict[str, float]:
    """Counts of events. `misplaced` sums the gaps between the two in ten bins of chance."""
    gaps = np.bincount(np.digitize(chances, _CHANCE_EDGES), chances - happened)
    return {
        "expected": float(chances.sum()),
        "happened": int(happened.sum()),
        "misplaced": float(np.abs(gaps).sum()),
    }


def _by_surprise(surprise: np.ndarray, error: np.ndarray) -> dict[str, dict[str, float]]:
    edges = (0, *_SURPRISE_SHARES, 1)
    groups = np.split(surprise.argsort(), [round(x * len(error)) for x in _SURPRISE_SHARES])
    return {
        f"{low:.0%} to {high:.0%}": {
            "surprise": float(surprise[rows].mean()),
            "squared_error_per_100_steps": 100 * float(error[rows].mean()),
        }
        for low, high, rows in zip(edges, edges[1:], groups, strict=False)
        if len(rows)
    }
