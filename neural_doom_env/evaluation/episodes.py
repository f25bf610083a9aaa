"""Play whole episodes in either game, and sum them up."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium.vector import VectorEnv
from scipy import stats

from neural_doom_env.evaluation.players import Player
from neural_doom_env.support.storage import Record


class Estimate(Record, frozen=True):
    mean: float
    margin: float | None  # half of Student's 95% confidence interval; None from one sample

    def __str__(self) -> str:
        return f"{self.mean:.2f}" + ("" if self.margin is None else f" ± {self.margin:.2f}")


def estimate(samples: Sequence[float]) -> Estimate:
    if len(samples) < 2:
        return Estimate(float(samples[0]), None)
    return Estimate(
        float(np.mean(samples)), float(stats.t.ppf(0.975, len(samples) - 1) * stats.sem(samples))
    )


class Score(Record, frozen=True):
    episode_return: Estimate
    kills: Estimate
    length: Estimate
    kills_per_100_steps: float
    kills_without_a_shot: int  # in all the episodes together
    returns: list[float]
    pickups: Estimate | None = None  # steps in which health rose. Older results have none
    goals: Estimate | None = None  # the share that ended alive and in time, as at a level's exit


def score(envs: VectorEnv, player: Player, episodes: int, seed: int) -> Score:
    """`envs` must reset on the next step. Each plays a fixed share of the episodes, because
    taking the first to finish would favour short ones."""
    games = envs.num_envs
    owed = (episodes + np.arange(games)) // games
    totals = np.zeros((games, 6))  # return, kills, length, kills without a shot, pickups, goal
    playing = np.ones(games, bool)
    finished: list[Any] = []
    observations, before = envs.reset(seed=seed)
    while owed.any():
        actions = player(observations, totals[:, 2].astype(int))
        observations, reward, terminated, truncated, info = envs.step(actions)
        kills, shot = info["kills"] - before["kills"], info["ammo"] < before["ammo"]
        healed = info["health"] > before["health"]
        step = [reward, kills, playing, kills * ~shot, healed, terminated & (info["health"] > 0)]
        totals += playing[:, None] * np.stack(step, 1)
        ended = terminated | truncated
        finished += totals[ended & (owed > 0)].tolist()
        owed -= ended & (owed > 0)
        totals[ended], playing, before = 0, ~ended, info
    returns, kills, lengths, unearned, pickups, goals = map(list, zip(*finished, strict=True))
    return Score(
        episode_return=estimate(returns),
        kills=estimate(kills),
        length=estimate(lengths),
        kills_per_100_steps=100 * sum(kills) / sum(lengths),
        kills_without_a_shot=int(sum(unearned)),
        returns=returns,
        pickups=estimate(pickups),
        goals=estimate(goals),
    )
