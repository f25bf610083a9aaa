"""A wrapper of RealDoom-v0 that writes every episode played in it."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, cast

import gymnasium as gym

from neural_doom_env.data.take import Ending, Take


class Recorder(gym.Wrapper):
    """Needs an env made with `labels=True`. `policy` names who is playing."""

    def __init__(self, env: gym.Env, next_path: Callable[[], Path]) -> None:
        super().__init__(env)
        self.policy = "unknown"
        self._game = cast(Any, env.unwrapped)
        self._next_path = next_path
        self._take: Take | None = None

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        self.stop_episode()
        result, game = self.env.reset(seed=seed, options=options), self._game
        self._take = Take(game.scenario, game.engine, game.game_seed, game.view)
        return result

    def step(self, action: Any) -> Any:
        result = self.env.step(action)
        _, reward, terminated, truncated, info = result
        if info.get("crashed"):
            self._take = None
        if self._take:
            self._take.add(int(action), float(reward), None if terminated else self._game.view)
            if terminated or truncated:
                self._write("timeout" if truncated else "death" if self._take.died else "goal")
        return result

    def stop_episode(self) -> None:
        """Write the episode that is under way, if there is one."""
        self._write("stopped")

    def _write(self, ending: Ending) -> None:
        if self._take and self._take.steps:
            self._take.write(self._next_path(), self.policy, ending)
        self._take = None
