"""Whether a mapped world's `chances` come true in real Doom, and its `surprise` warns of error."""

from typing import Any

import numpy as np
import torch

from neural_doom_env.data.episode import Episode
from neural_doom_env.evaluation.clips import recorded_steps
from neural_doom_env.model.mapped import MappedWorld
from neural_doom_env.model.state.forecast import Watched, forecast
from neural_doom_env.model.state.games import Games

EVENTS = ("kill", "damage", "ending")

_CHANCE_EDGES = np.linspace(0.1, 0.9, 9)
_SURPRISE_SHARES = (0.25, 0.5, 0.75, 0.95)
_BATCH = 1024


@torch.no_grad()
def measure_forecasts(world: MappedWorld, episodes: list[Episode], seed: int) -> dict[str, Any]:
    """Each real step is dreamed once from its true state, as the env would."""
    dynamics, steps = world.dynamics, recorded_steps(world, episodes)
    generator, parts = torch.Generator().manual_seed(seed), []
    for rows in torch.arange(len(steps.actions)).split(_BATCH):
        games = Games(*(x[rows].to(dynamics.device) for x in steps.games))
        uniform = torch.rand(len(rows), dynamics.random_numbers, generator=generator)
        watched = Watched(uniform.to(dynamics.device), 1.0)
        dynamics.step(games, steps.actions[rows].to(dynamics.device), watched)
        parts.append(forecast(dynamics, games, watched).cpu().numpy())
    events, expected = steps.events, np.concatenate(parts)
    happened = np.stack([events.kills > 0, events.harm < 0, events.last_tics > 0], 1)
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
