"""A wrapper of RealDoom-v0 that writes every episode played in it."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal, cast

import gymnasium as gym
import numpy as np
import torch

from neural_doom_env.data.episode import (
    FORMAT_VERSION,
    SPRITE_COLUMNS,
    EpisodeHeader,
    SpriteKind,
    write_episode,
)
from neural_doom_env.scenario import COUNTERS, HEALTH

# Kept beside the scenario's counters, for rewards and analyses that need more than a world does.
_MORE_VARIABLES = (
    "ARMOR",
    "ITEMCOUNT",
    "SECRETCOUNT",
    "HITCOUNT",
    "HITS_TAKEN",
    "POSITION_X",
    "POSITION_Y",
    "POSITION_Z",
    "ANGLE",
)


class Recorder(gym.Wrapper):
    """Needs an env made with `labels=True`. `policy` names who is playing."""

    def __init__(self, env: gym.Env, next_path: Callable[[], Path]) -> None:
        super().__init__(env)
        self.policy = "unknown"
        self._game = cast(Any, env.unwrapped)
        self._next_path = next_path
        self._names = self._game.scenario.counter_variables + _MORE_VARIABLES
        self._clear()

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        self.stop_episode()
        result = self.env.reset(seed=seed, options=options)
        self._clear()
        self._look(drawn=True)
        return result

    def step(self, action: Any) -> Any:
        result = self.env.step(action)
        _, reward, terminated, truncated, info = result
        if info.get("crashed"):
            self._clear()
            return result
        tic = self._tic
        self._look(drawn=not terminated)
        tics = self._tic - tic if self._tic > tic else self._tics_to_goal(float(reward))
        self._steps.append((int(action), float(reward), tics))
        if terminated:
            self._write("death" if self._variables[-1][HEALTH] <= 0 else "goal")
        elif truncated:
            self._write("timeout")
        return result

    def stop_episode(self) -> None:
        """Write the episode that is under way, if there is one."""
        if self._steps:
            self._write("stopped")

    def _tics_to_goal(self, reward: float) -> int:
        """A goal resets the engine's clock. Only a reward for each tic still tells the time."""
        scenario = self._game.scenario
        if not scenario.tic_reward:
            return scenario.frame_skip
        before, after = torch.tensor(self._variables[-2:])[:, : len(COUNTERS)]
        whole_step = float(scenario.outcome(before, after)[0])
        return scenario.frame_skip + round((reward - whole_step) / scenario.tic_reward)

    def _clear(self) -> None:
        self._steps: list[tuple[int, float, int]] = []
        self._views: list[Any] = []
        self._variables: list[list[float]] = []

    def _look(self, drawn: bool) -> None:
        self._tic = self._game.engine.tic
        self._variables.append(self._game.engine.variables(self._names))
        if drawn:
            self._views.append(self._game.view)

    def _write(self, ending: Literal["death", "goal", "timeout", "stopped"]) -> None:
        kinds: dict[SpriteKind, int] = {}
        sprites = [
            (frame, kinds.setdefault(SpriteKind(name, category), len(kinds)), *numbers)
            for frame, view in enumerate(self._views)
            for name, category, *numbers in view.sprites
        ]
        actions, rewards, tics = zip(*self._steps, strict=True)
        frames = np.stack([view.frame for view in self._views])
        header = EpisodeHeader(
            format_version=FORMAT_VERSION,
            seed=self._game.game_seed,
            policy=self.policy,
            ending=ending,
            steps=len(actions),
            frames=len(frames),
            height=frames.shape[1],
            width=frames.shape[2],
            variables=self._names,
            kinds=tuple(kinds),
        )
        write_episode(
            self._next_path(),
            header,
            frames,
            np.stack([view.labels for view in self._views]),
            actions=np.array(actions, np.int16),
            rewards=np.array(rewards, np.float32),
            tics=np.array(tics, np.int16),
            variables=np.array(self._variables, np.float32),
            sprites=np.array(sprites, np.int32).reshape(-1, len(SPRITE_COLUMNS)),
        )
        self._clear()
