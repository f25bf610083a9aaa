"""ViZDoom at its fastest on these cores, for the benchmark to race against."""

import contextlib
import functools
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AsyncVectorEnv

from neural_doom_env.buttons import presses
from neural_doom_env.evaluation.speed import steps_per_second
from neural_doom_env.scenario import Scenario

# Runs for so many seconds -> steps a second.
Turn = Callable[[float], float]


class _Bare(gym.Wrapper):
    """ViZDoom's own env, whose DoomGame can also run alone."""

    def __init__(self, scenario: Scenario) -> None:
        from neural_doom_env.game.engine import stock_env

        super().__init__(stock_env(scenario))
        self.scenario = scenario

    def run_alone(self, seconds: float) -> float:
        """Random steps a second. It fetches each frame, but sends it nowhere, and never waits."""
        game, rng = self.get_wrapper_attr("game"), np.random.default_rng()
        buttons = [button.name for button in game.get_available_buttons()]
        actions = presses(buttons, self.scenario.actions)
        steps, start = 0, time.perf_counter()
        while steps == 0 or time.perf_counter() - start < seconds:
            if game.is_episode_finished():
                game.new_episode()
            game.make_action(actions[rng.integers(len(actions))], self.scenario.frame_skip)
            game.get_state()
            steps += 1
        return steps / (time.perf_counter() - start)


@contextlib.contextmanager
def set_ups(scenario: Scenario, count: int) -> Iterator[dict[str, Turn]]:
    """Two ways to run `count` engines, each in a worker process."""
    with tempfile.TemporaryDirectory() as litter:
        with contextlib.chdir(litter):  # where the workers then stay
            Path("_vizdoom").mkdir()  # engines that start together race to make it
            envs = AsyncVectorEnv([functools.partial(_Bare, scenario)] * count)
        with contextlib.closing(envs):
            envs.reset(seed=0)
            yield {
                "vector env": functools.partial(steps_per_second, envs),
                "raw": lambda seconds: sum(envs.call("run_alone", seconds)),
            }


def race(ours: Turn, rival: Turn | None, seconds: float, turns: int) -> dict[str, Any]:
    """Short turns of each, since a shared machine's speed drifts by half within a minute."""
    speeds, ratios = [], []
    for _ in range(turns):
        speeds.append(ours(seconds / turns))
        if rival:
            ratios.append(speeds[-1] / rival(seconds / turns))
    ratio = rival and {"median": float(np.median(ratios)), "low": min(ratios), "high": max(ratios)}
    return {"steps_per_second": float(np.median(speeds)), "of_vizdoom": ratio}
