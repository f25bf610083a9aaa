"""NeuralDoom-v0 as a single env: a batch of one."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode

from neural_doom_env.envs.any_map import make_batch
from neural_doom_env.envs.arguments import GuardedArguments, forwarded
from neural_doom_env.envs.spaces import game_info, game_observation
from neural_doom_env.envs.time_limit import rewind_time_limit
from neural_doom_env.errors import UserError
from neural_doom_env.reports.window import render_metadata
from neural_doom_env.scenario import get_scenario
from neural_doom_env.simulator import Snapshot

_VECTOR_ONLY = ("num_envs", "output", "autoreset_mode", "copy", "validate")


class NeuralDoomEnv(GuardedArguments, gym.Env):
    """Doom, played by a diffusion model. It takes NeuralDoomVectorEnv's arguments for one game.

    Actions are ViZDoom's own indices, and the reward is the scenario's own. `info` holds `health`,
    `ammo` and `kills`. Death terminates an episode, and the scenario's timeout truncates it.
    """

    metadata = render_metadata(get_scenario(None))

    render_mode = forwarded("render_mode", "_batch")
    denoising_steps = forwarded("denoising_steps", "_batch")
    frame_temperature = forwarded("frame_temperature", "_batch")
    event_temperature = forwarded("event_temperature", "_batch")
    simulator = forwarded("simulator", "_batch")

    def __init__(self, render_mode: str | None = None, **arguments: Any) -> None:
        for name in _VECTOR_ONLY:
            if name in arguments:
                raise UserError(f"{name} is an argument of vector envs: use gym.make_vec")
        if isinstance(arguments.get("checkpoint"), list | tuple):
            raise UserError("several checkpoints need a vector env: use gym.make_vec")
        self._batch = make_batch(
            render_mode=render_mode, autoreset_mode=AutoresetMode.DISABLED, **arguments
        )
        self.scenario, self.world_hash = self._batch.scenario, self._batch.world_hash
        self.observation_space = self._batch.single_observation_space
        self.action_space = self._batch.single_action_space
        self.metadata = {key: self._batch.metadata[key] for key in self.metadata}
        self._restored, self._made = False, True

    @property
    def counters(self) -> np.ndarray:
        """Ammo, kills and health."""
        return self._batch.get_attr("counters")[0]

    @property
    def np_random(self) -> np.random.Generator:
        return super().np_random

    @np_random.setter
    def np_random(self, generator: np.random.Generator) -> None:
        self._batch.np_random = self._np_random = generator
        self._np_random_seed = -1

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        return _first(*self._batch.reset(seed=seed, options=options))

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        actions = self._batch.interface.check_actions(action)[None]
        if self._restored:
            rewind_time_limit(self, int(self.simulator.state.steps) // self._batch.repeats)
            self._restored = False
        observation, reward, terminated, truncated, info = self._batch.step(actions)
        observation, info = _first(observation, info)
        return observation, float(reward[0]), bool(terminated[0]), bool(truncated[0]), info

    def clone_state(self) -> Snapshot:
        """A copy of the game, random numbers included."""
        return self._batch.clone_state()

    def restore_state(self, state: Snapshot, seed: int | None = None) -> tuple[Any, dict[str, Any]]:
        """Go back to `state`, and return its observation and info. A `seed` redraws the future."""
        self._restored = True
        return _first(*self._batch.restore_state(state, seed))

    def render(self) -> Any:
        frames = self._batch.render()
        return None if frames is None else frames[0]

    def close(self) -> None:
        self._batch.close()


def _first(observation: Any, info: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    return game_observation(observation, 0), game_info(info, 0)
