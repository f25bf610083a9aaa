"""A learning signal for games that pay only for staying alive.

There a medkit shows in the reward long after it is taken, and PPO learns nothing from pixels in
140,000 steps. So each change in health is paid at once, as a step of life for each point.
"""

import numpy as np
from stable_baselines3.common.vec_env import VecEnv, VecEnvWrapper
from stable_baselines3.common.vec_env.base_vec_env import VecEnvObs, VecEnvStepReturn

from neural_doom_env.scenario import Scenario


def with_health_bonus(venv: VecEnv) -> VecEnv:
    """`venv` must be monitored already, so that its returns stay the game's own."""
    scenario: Scenario = venv.get_attr("scenario", 0)[0]
    step_reward = scenario.tic_reward * scenario.frame_skip
    return _HealthBonus(venv, step_reward) if step_reward > 0 else venv


class _HealthBonus(VecEnvWrapper):
    def __init__(self, venv: VecEnv, worth: float) -> None:
        super().__init__(venv)
        self.worth = worth

    def reset(self) -> VecEnvObs:
        observations = self.venv.reset()
        self._health = _health(self.unwrapped.reset_infos)
        return observations

    def step_wait(self) -> VecEnvStepReturn:
        observations, rewards, dones, infos = self.venv.step_wait()
        before, after = self._health, _health(infos)
        self._health = np.where(dones, _health(self.unwrapped.reset_infos), after)
        return observations, rewards + self.worth * (after - before), dones, infos


def _health(infos: list[dict]) -> np.ndarray:
    return np.array([max(info["health"], 0) for info in infos], np.float32)
