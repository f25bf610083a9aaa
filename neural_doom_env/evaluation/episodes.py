"""Play whole episodes in either game, and sum them up."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium.vector import VectorEnv
from scipy import stats

from neural_doom_env.evaluation.players import Player
from neural_doom_env.support.storage import Record

MEASURES = ("return", "kills", "length", "kills without a shot", "pickups", "goal")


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


class Tally:
    """MEASURES of each game's episode so far. The env must reset on the next step."""

    def __init__(self, info: dict[str, Any]) -> None:
        self._before, self._playing = info, np.ones(len(info["kills"]), bool)
        self._totals = np.zeros((len(self._playing), len(MEASURES)))

    @property
    def steps(self) -> np.ndarray:
        return self._totals[:, MEASURES.index("length")].astype(int)

    def add(self, reward: Any, terminated: Any, truncated: Any, info: Any) -> dict[int, np.ndarray]:
        """-> the MEASURES of each episode that has ended, by its game."""
        before, playing, ended = self._before, self._playing, terminated | truncated
        kills, shot = info["kills"] - before["kills"], info["ammo"] < before["ammo"]
        healed = info["health"] > before["health"]
        step = [reward, kills, playing, kills * ~shot, healed, terminated & (info["health"] > 0)]
        self._totals += playing[:, None] * np.stack(step, 1)
        finished = {game: self._totals[game].copy() for game in np.flatnonzero(ended).tolist()}
        self._totals[ended], self._playing, self._before = 0, ~ended, info
        return finished


def score(envs: VectorEnv, player: Player, episodes: int, seed: int) -> Score:
    """Each game plays a fixed share of the episodes, because taking the first to finish would
    favour short ones."""
    owed = (episodes + np.arange(envs.num_envs)) // envs.num_envs
    observations, info = envs.reset(seed=seed)
    tally, finished = Tally(info), []
    while owed.any():
        observations, *results = envs.step(player(observations, tally.steps))
        for game, row in tally.add(*results).items():
            if owed[game]:
                owed[game] -= 1
                finished.append(row)
    return summarize(np.array(finished))


def summarize(episodes: np.ndarray) -> Score:
    """Of [episodes, MEASURES]."""
    returns, kills, lengths, unearned, pickups, goals = episodes.T.tolist()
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
