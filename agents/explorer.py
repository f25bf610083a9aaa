"""The scripted collector of a level: the explorer, with the collector's bad habits."""

from typing import Any

import gymnasium as gym
import numpy as np

from neural_doom_env.agents.collector import Habits
from neural_doom_env.data.paths import Paths
from neural_doom_env.data.telemetry import look
from neural_doom_env.evaluation.explorer import Explorer
from neural_doom_env.worlds.mapped.layout import Layout

# The share of an episode's steps that are random. With much, it would never get far.
_RANDOMNESS = (0.0,) * 6 + (0.03,) * 5 + (0.1, 0.1, 0.1, 0.25, 0.5, 1.0)
_PEACEFUL_SHARE, _CURIOUS_SHARE = 0.08, 0.4


class Exploring(gym.Wrapper):
    """It plays by itself, whatever action it is given. Its env must have `labels`."""

    def __init__(self, env: Habits, layout: Layout, seed: tuple[int, ...]) -> None:
        super().__init__(env)
        env.randomness, env.peaceful_share = _RANDOMNESS, _PEACEFUL_SHARE
        self._layout, self._paths = layout, Paths(layout)
        self._game: Any = env.unwrapped
        self._rng = np.random.default_rng([*seed, 1])

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        curious = self._rng.random() < _CURIOUS_SHARE
        self._player = Explorer(self._game.scenario, self._layout, True, curious, self._paths)
        return self.env.reset(seed=seed, options=options)

    def step(self, action: Any) -> Any:
        return self.env.step(self._player(look(self._game.engine)[0]))
