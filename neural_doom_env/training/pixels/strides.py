"""Measure how far the picture slides sideways after each run of a few actions."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view
from scipy.ndimage import gaussian_filter
from torch import Tensor

from neural_doom_env.data.episode import Episode
from neural_doom_env.worlds.pixels.past import STRIDE_UNIT

_EPISODES, _STEPS, _ROWS = 256, 64, 30  # that are looked at
_SOME, _PLENTY = 12, 100  # cases of a run
_MANY = 32  # actions, from which a table of runs of three would outweigh the denoiser
_BLUR = 0.7  # pixels, or a striped wall matches best at a wrong but whole shift
_QUORUM = 0.15  # of the rows


def measure_strides(episodes: Sequence[Episode], num_actions: int) -> Tensor:
    """A table by the last few actions, as a `Past` has them, in STRIDE_UNITs.

    A run that is rare or unclear has the stride of the shorter run that it ends with.
    """
    depth, rng = 3 if num_actions < _MANY else 2, np.random.default_rng(0)
    pairs = list[tuple[np.ndarray, ...]]()
    for episode in (episodes[x] for x in rng.permutation(len(episodes))[:_EPISODES]):
        gray = episode.frames(0, _STEPS).mean(3, dtype=np.float32)
        every = max(gray.shape[1] // _ROWS, 1)
        rows = gaussian_filter(gray, (0, every / 3, _BLUR))[:, ::every].copy()
        taken = np.pad(episode.array("actions").astype(int) + 1, (depth - 1, 0))
        pairs += zip(sliding_window_view(taken, depth)[:, ::-1], rows, rows[1:], strict=False)
    runs, table = (
        np.reshape([x[0] for x in pairs], (-1, depth)),
        np.zeros([num_actions + 1] * depth),
    )
    for length in range(1, depth + 1):
        for run in np.unique(runs[:, :length], axis=0):
            cases = rng.permutation(np.flatnonzero((runs[:, :length] == run).all(1)))[:_PLENTY]
            before, after = (np.array([pairs[x][side] for x in cases]) for side in (1, 2))
            if len(cases) >= _SOME and (shift := _agreed_shift(_matches(before, after))):
                table[tuple(run)] = shift
    return torch.from_numpy(table / STRIDE_UNIT).round().int()


def _matches(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """[N, H, W] -> each row's mean correlation [H, shifts], for each slide to the left.

    Only the middle is compared, since under perspective the edges slide further.
    """
    width, matches = before.shape[2] // 4, []
    for shift in range(-width, width + 1):
        start = (before.shape[2] - width + shift) // 2
        windows = before[..., start:][..., :width], after[..., start - shift :][..., :width]
        old, new = (x - x.mean(2, keepdims=True) for x in windows)
        sizes = (old * old).sum(2) * (new * new).sum(2)
        matches.append(((old * new).sum(2) / np.sqrt(sizes + 100)).mean(0))
    return np.stack(matches, 1)


def _agreed_shift(matches: np.ndarray) -> float | None:
    """The rows vote. Those that stay, as a weapon's and a status bar's do, abstain."""
    none, best = matches.shape[1] // 2, matches[:, 1:-1].argmax(1) + 1
    left, top, right = np.take_along_axis(matches, best[:, None] + [-1, 0, 1], 1).T
    between = (right - left) / (2 * (2 * top - left - right)).clip(1e-6)  # a parabola's tip
    shifts = (best - none + between)[(abs(best - none) > 1) & (top > matches[:, none])]
    agree = abs(shifts[:, None] - shifts) < 1
    if agree.sum(1).max(initial=0) < _QUORUM * len(matches):
        return None
    return float(np.median(shifts[agree[agree.sum(1).argmax()]]))
