"""What a script's reward and variables pay for, and what that leaves for its referee to guess."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from neural_doom_env.data.telemetry import POSE
from neural_doom_env.kernels.episodes import LAST_TICS
from neural_doom_env.kernels.fields import COUNTER, LONG_AGO, TICS
from neural_doom_env.kernels.scripts.launchers import describe_all
from neural_doom_env.kernels.scripts.referee import EVENTS, FEATURES
from neural_doom_env.training.mapped.episode import Episode, commonest, each
from neural_doom_env.worlds.mapped.scripts.referee import Referee
from neural_doom_env.worlds.mapped.terms import Terms

_MOST_OUTCOMES = 24
_GRAIN = 0.1  # of a tally's usual change: what is left over is told apart so finely
_WORTH = 0.01  # of the error that is left: an event that explains less is not paid for
_EXACT = 1e-9


def _moments(x: Episode, cast: np.ndarray) -> np.ndarray:
    standing = np.c_[x.poses[:, [POSE.x, POSE.y, POSE.vx, POSE.vy]], x.counters]
    steps, is_kind = np.arange(len(x.presses)), x.kind[..., None] == cast
    fires = (np.diff(x.counters[:, COUNTER.bullets :], axis=0) < 0).any(1)
    shots = np.maximum.accumulate(np.where(fires, steps, -LONG_AGO))
    clocks = np.c_[steps + 1 + round(x.header.late_tics / TICS), steps - shots]
    counts = (is_kind[:-1] & x.ends[..., None]).sum(1), is_kind[1:].sum(1)
    return np.hstack([standing[:-1], standing[1:], clocks, *counts], dtype=np.float32)


def _changes(x: Episode, terms: Terms) -> np.ndarray:
    """Of the reward, beyond the config's own, and of the variables; after a 1 for an exit."""
    exits, died = np.zeros((2, len(x.presses)))
    exits[-1], died[-1] = (x.header.ending == ending for ending in ("exit", "death"))
    tics = np.where(exits, LAST_TICS, np.where(died, x.header.last_tics, TICS))
    known = terms.tic_reward * tics + terms.kill_reward * np.diff(x.counters[:, COUNTER.kills])
    known += terms.death_reward * died + terms.exit_reward * exits
    return np.c_[exits, x.rewards - known, np.diff(x.tallies, axis=0)]


def measure_referee(
    episodes: Sequence[Episode], cast: np.ndarray, box: Tensor, terms: Terms
) -> tuple[Referee, Tensor, Tensor]:
    """-> one that has only its network left to learn; and each step's features and outcome."""
    exits, changes = np.split(each(episodes, lambda x: _changes(x, terms)), [1], 1)
    features = np.zeros((len(exits), FEATURES + 2 * len(cast)), np.float32)
    paid = np.zeros((len(exits), EVENTS + len(cast)))
    moments = each(episodes, lambda x: _moments(x, cast))
    describe_all(moments, exits[:, 0].copy(), box.numpy().ravel(), features, paid)
    # A script may notice an event a tic late, and so in the next step. The world pays at once.
    is_later = each(episodes, lambda x: np.arange(len(x.presses)) > 0)[:, None]
    paid = np.c_[paid, np.roll(paid, 1, 0) * is_later]
    weights = np.stack([_sparse_fit(paid, x) for x in changes.T], 1)
    usual = np.sqrt((changes**2).sum(0) / (abs(changes) > 1e-4).sum(0).clip(1))
    grains = np.r_[1, np.maximum(_GRAIN * usual[0], 1e-3), np.ones(len(usual) - 1)]
    rows = np.c_[exits, changes - paid @ weights]
    codes = (rows / grains).round() + 0.0
    kept = np.unique(np.r_[commonest(codes, _MOST_OUTCOMES), codes[exits[:, 0] > 0][:1]], axis=0)
    outcomes = (abs(codes[:, None] - kept) @ np.r_[1e9, np.ones(len(usual))]).argmin(1)
    options = [rows[outcomes == n].mean(0) * (own != 0) for n, own in enumerate(kept)]

    referee = Referee(len(cast), len(usual), len(kept))
    referee.weights.copy_(torch.tensor(sum(np.split(weights, 2))))
    referee.options.copy_(torch.tensor(np.array(options)))
    return referee, torch.from_numpy(features), torch.tensor(outcomes)


def _sparse_fit(paid: np.ndarray, changes: np.ndarray) -> np.ndarray:
    """Least squares on as few events as will do. Of two that do as well, the first is taken."""
    gram, products, total = paid.T @ paid, paid.T @ changes, changes @ changes

    def fit(chosen: list[int]) -> tuple[float, np.ndarray]:
        weights = np.zeros(len(gram))
        weights[chosen] = np.linalg.lstsq(gram[np.ix_(chosen, chosen)], products[chosen])[0]
        return total - weights @ products, weights

    chosen, error, weights = list[int](), total, np.zeros(len(gram))
    while error > _EXACT * max(total, 1):
        errors = np.array(
            [error if x in chosen else fit([*chosen, x])[0] for x in range(len(gram))]
        )
        best = int((errors <= errors.min() + _EXACT * total).argmax())
        if errors[best] > (1 - _WORTH) * error:
            break
        chosen.append(best)
        error, weights = fit(chosen)
    return weights.round(4)
