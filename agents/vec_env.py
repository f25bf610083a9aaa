"""Either game as an SB3 VecEnv. SB3 refuses Gymnasium's own vector envs."""

import functools
from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode
from stable_baselines3.common.vec_env import DummyVecEnv, VecEnv, VecMonitor
from stable_baselines3.common.vec_env.base_vec_env import VecEnvIndices, VecEnvObs, VecEnvStepReturn

from neural_doom_env.envs.arguments import SAMPLING
from neural_doom_env.envs.ensemble import JoinedVectorEnv
from neural_doom_env.envs.spaces import game_info
from neural_doom_env.errors import UserError, check_choice, check_count
from neural_doom_env.ids import IDS, MEANINGS
from neural_doom_env.simulator import TEMPERATURES
from neural_doom_env.support.limits import MOST_ENGINES

_NEURAL_ONLY = (*SAMPLING, "device", "dtype", "start", "copy", "validate")


def make_vec_env(
    env_id: str = "NeuralDoom-v0",
    n_envs: int = 1,
    seed: int | None = None,
    real_envs: int = 0,
    **arguments: Any,
) -> VecEnv:
    """`arguments` are those of `gym.make`. Episode returns and lengths are monitored.

    The last `real_envs` games of a neural batch are real Doom.
    """
    env_id = env_id.removeprefix("neural_doom_env:")
    check_choice("env_id", env_id, MEANINGS)
    check_count("n_envs", n_envs)
    check_count("real_envs", real_envs, least=0, most=n_envs)
    game, own = MEANINGS[env_id]
    arguments = own | arguments
    venv: VecEnv
    if game == "neural" and real_envs < n_envs:
        venv = NeuralDoomVecEnv(n_envs, real_envs, **arguments)
    else:
        from neural_doom_env.envs.real import RealDoomEnv

        check_count("n_envs", n_envs, most=MOST_ENGINES)
        arguments = _for_the_twin(arguments) if game == "neural" else arguments
        venv = RealDoomVecEnv([lambda: RealDoomEnv(**arguments)] * n_envs)
    if seed is not None:
        venv.seed(seed)
    return VecMonitor(venv)


def _for_the_twin(arguments: dict[str, Any]) -> dict[str, Any]:
    twin = {name: x for name, x in arguments.items() if name not in _NEURAL_ONLY}
    if isinstance(twin.get("checkpoint"), list | tuple):
        twin["checkpoint"] = twin["checkpoint"][0]
    return twin


class _FollowsRenderMode(VecEnv):
    """SB3 reads its games' `render_mode` only once, when it is made."""

    def render(self, mode: str | None = None) -> np.ndarray | None:
        self.render_mode = self.get_attr("render_mode")[0]
        return super().render(mode)


class RealDoomVecEnv(_FollowsRenderMode, DummyVecEnv):
    def step_async(self, actions: np.ndarray) -> None:
        """As in the neural batch, one wrong action moves no game."""
        super().step_async(
            self.get_attr("interface", 0)[0].check_actions(actions, (self.num_envs,))
        )


class NeuralDoomVecEnv(_FollowsRenderMode):
    """One batch of the simulator, so methods, and attributes but the temperatures, belong to all
    games at once."""

    def __init__(self, n_envs: int, real_envs: int = 0, **arguments: Any) -> None:
        if not arguments.get("copy", True):
            raise UserError("Stable-Baselines3 keeps observations, so it cannot have copy=False")
        make = functools.partial(gym.make_vec, autoreset_mode=AutoresetMode.SAME_STEP)
        self.batch: Any = make(IDS["neural"], n_envs - real_envs, output="numpy", **arguments)
        if real_envs:
            real = make(IDS["real"], real_envs, **_for_the_twin(arguments))
            self.batch = JoinedVectorEnv([*getattr(self.batch, "parts", [self.batch]), real])
        super().__init__(
            n_envs, self.batch.single_observation_space, self.batch.single_action_space
        )
        self.metadata["render_fps"] = self.batch.metadata["render_fps"]

    def reset(self) -> VecEnvObs:
        try:
            observations, infos = self.batch.reset(seed=self._seeds, options=self._options[0])
        finally:
            self._reset_seeds()
            self._reset_options()
        self.reset_infos = [game_info(infos, game) for game in range(self.num_envs)]
        return observations

    def set_options(self, options: list[dict] | dict | None = None) -> None:
        if isinstance(options, list):
            raise UserError("the games of a batch share their reset options: give one dict")
        super().set_options(options)

    def step_async(self, actions: np.ndarray) -> None:
        self._actions = actions

    def step_wait(self) -> VecEnvStepReturn:
        observations, rewards, terminated, truncated, info = self.batch.step(self._actions)
        dones = terminated | truncated
        infos = [game_info(info, game) for game in range(self.num_envs)]
        for game in np.flatnonzero(dones).tolist():
            self.reset_infos[game] = infos[game]
            infos[game] = game_info(info["final_info"], game)
            infos[game]["terminal_observation"] = info["final_obs"][game]
        for each, cut_short in zip(infos, truncated.tolist(), strict=True):
            each["TimeLimit.truncated"] = cut_short
        return observations, rewards, dones, infos

    def get_images(self) -> Sequence[np.ndarray | None]:
        return list(self.batch.frames())

    def close(self) -> None:
        self.batch.close()

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        values = self.batch.get_attr(attr_name)
        return [values[game] for game in self._get_indices(indices)]

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        if attr_name not in TEMPERATURES:
            self._check_all(indices)
            value = [value] * self.num_envs
        elif indices is not None:
            chosen, old = set(self._get_indices(indices)), self.batch.get_attr(attr_name)
            value = [value if game in chosen else x for game, x in enumerate(old)]
        self.batch.set_attr(attr_name, value)

    def env_method(
        self, method_name: str, *args: Any, indices: VecEnvIndices = None, **kwargs: Any
    ) -> list[Any]:
        if method_name == "render":  # SB3's own way to show a human-mode env
            frames = self.batch.render() or [None] * self.num_envs
            return [frames[game] for game in self._get_indices(indices)]
        self._check_all(indices)
        return [getattr(self.batch, method_name)(*args, **kwargs)] * self.num_envs

    def env_is_wrapped(
        self, wrapper_class: type[gym.Wrapper], indices: VecEnvIndices = None
    ) -> list[bool]:
        return [False for _ in self._get_indices(indices)]

    def _check_all(self, indices: VecEnvIndices) -> None:
        if sorted(self._get_indices(indices)) != list(range(self.num_envs)):
            raise UserError("the games are one batch, so this applies to all of them or to none")
