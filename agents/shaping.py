"""Rewards for PPO to learn from, where a game's own come too late. Scores stay the game's."""

from collections.abc import Callable

import numpy as np
from stable_baselines3.common.running_mean_std import RunningMeanStd
from stable_baselines3.common.vec_env import VecEnv, VecEnvWrapper
from stable_baselines3.common.vec_env.base_vec_env import VecEnvObs, VecEnvStepReturn

from neural_doom_env.scenario import AMMO, COUNTERS, HEALTH, KILLS, Scenario

BULLET_PRICE = 0.3  # in kills


def with_health_bonus(venv: VecEnv) -> VecEnv:
    """Where a game pays only for staying alive, pay a step of life for each point of health gained.

    A medkit shows in such a reward long after it is taken, and PPO learns nothing from pixels in
    140,000 steps. `venv` must be monitored already, so that its returns stay the game's own.
    """
    worth = health_worth(venv.get_attr("scenario", 0)[0])
    return _Bonus(venv, lambda changes: worth * changes[:, HEALTH]) if worth else venv


def with_bullet_price(venv: VecEnv, price: float = BULLET_PRICE) -> VecEnv:
    """Where a game pays for kills and gives its bullets away, charge `price` kills for each.

    Otherwise a wasted bullet costs nothing until the gun is empty, beyond PPO's horizon. `venv`
    must be monitored already.
    """
    cost = bullet_cost(venv.get_attr("scenario", 0)[0], price)
    return _Bonus(venv, lambda changes: cost * changes[:, AMMO].clip(max=0)) if cost else venv


def with_kill_bonus(venv: VecEnv, bonus: float) -> VecEnv:
    """For a game that pays for something else, which only kills make possible."""
    return _Bonus(venv, lambda changes: bonus * changes[:, KILLS]) if bonus else venv


def health_worth(scenario: Scenario) -> float:
    return max(scenario.living_reward * scenario.frame_skip, 0)


def bullet_cost(scenario: Scenario, price: float) -> float:
    return 0 if scenario.bullet_reward else price * scenario.kill_reward


class _Bonus(VecEnvWrapper):
    """Adds `bonus(changes)`, from the changes [B, 3] to the counters."""

    def __init__(self, venv: VecEnv, bonus: Callable[[np.ndarray], np.ndarray]) -> None:
        super().__init__(venv)
        self._bonus = bonus

    def reset(self) -> VecEnvObs:
        return self.venv.reset()

    def step_async(self, actions: np.ndarray) -> None:
        self._before = np.array(self.venv.get_attr("counters"))
        self.venv.step_async(actions)

    def step_wait(self) -> VecEnvStepReturn:
        observations, rewards, dones, infos = self.venv.step_wait()
        after = np.array([[info[name] for name in COUNTERS] for info in infos])
        changes = (after.clip(0) - self._before.clip(0)).astype(np.float32)
        return observations, rewards + self._bonus(changes), dones, infos


class WayBonus(VecEnvWrapper):
    """Pays for each unit by which the `length` of a game's way falls. That is read from `info`."""

    def __init__(self, venv: VecEnv, length: Callable[[dict], float], worth: float) -> None:
        super().__init__(venv)
        self._length, self._worth = length, worth

    def reset(self) -> VecEnvObs:
        self._before = np.full(self.num_envs, np.nan)
        return self.venv.reset()

    def step_wait(self) -> VecEnvStepReturn:
        observations, rewards, dones, infos = self.venv.step_wait()
        lengths = np.array([self._length(info) for info in infos])
        gains, self._before = (
            np.nan_to_num(self._before - lengths),
            np.where(dones, np.nan, lengths),
        )
        return observations, rewards + np.float32(self._worth * gains), dones, infos


class ScaledRewards(VecEnvWrapper):
    """Rewards over the spread of their discounted sum, as SB3's VecNormalize scales them.

    With that class itself, EvalCallback would demand one around the user's other env too.
    """

    def __init__(self, venv: VecEnv, gamma: float) -> None:
        super().__init__(venv)
        self._gamma, self._sums, self._spread = gamma, np.zeros(venv.num_envs), RunningMeanStd()

    def reset(self) -> VecEnvObs:
        self._sums[:] = 0
        return self.venv.reset()

    def step_wait(self) -> VecEnvStepReturn:
        observations, rewards, dones, infos = self.venv.step_wait()
        self._sums = self._gamma * self._sums + rewards
        self._spread.update(self._sums)
        self._sums[dones] = 0
        scaled = (rewards / np.sqrt(self._spread.var + 1e-8)).clip(-10, 10)
        return observations, scaled.astype(np.float32), dones, infos
