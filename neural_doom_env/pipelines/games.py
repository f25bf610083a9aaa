"""A world and its real twin, open side by side for scoring."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

import gymnasium as gym
from gymnasium.vector import VectorEnv

IDS = {"neural": "NeuralDoom-v0", "real": "RealDoom-v0"}

_MOST_GAMES = {"neural": 50, "real": 10}


@contextmanager
def scoring_envs(game: str, episodes: int, **arguments: Any) -> Iterator[VectorEnv]:
    with closing(gym.make_vec(IDS[game], min(episodes, _MOST_GAMES[game]), **arguments)) as envs:
        yield envs
