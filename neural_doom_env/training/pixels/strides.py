"""Measure how far the picture slides sideways after each run of a few actions."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view
from scipy.ndimage import gaussian_filter
from torch import Tensor

from neural_doom_env.data.episode import Episode, random_frames
from neural_doom_env.training.pixels.rarity import Rarity
from neural_doom_env.worlds.pixels.past import STRIDE_UNIT

_EPISODES, _STEPS, _ROWS = 512, 64, 30  # that are looked at
_SOME, _PLENTY = 12, 200  # cases of a run
_MANY = 32  # actions, from which a table of runs of three would outweigh the denoiser
_BLUR = 0.7  # pixels, or a striped wall matches best at a wrong but whole shift
_CLEAR = 0.2  # of the rare things' best overlap
_DOUBT = 2  # pixels, of what they say


def measure_strides(episodes: list[Episode], num_actions: int) -> Tensor:
    """A table by the last few actions, as a `Past` has them, in STRIDE_UNITs.

    A run that is rare or unclear has the stride of the shorter run that it ends with.
    """
    depth = 3 if num_actions < _MANY else 2
    table = np.zeros([num_actions] * depth)
    for run, pairs in sorted(_cases(episodes, depth).items()):  # each before those that extend it
        needed = _SOME if table[run].any() else _PLENTY  # a few may mend a slide, but not make one
        if len(pairs) >= needed and (shift := _shift(*np.stack(pairs, 2, dtype="f"))):
            table[run] = shift
    return torch.from_numpy(np.pad(table, (1, 0), "edge") / STRIDE_UNIT).round().int()


def _cases(episodes: list[Episode], depth: int) -> dict[tuple[int, ...], list[np.ndarray]]:
    """For each run of up to `depth` actions, newest first: some rows [2, 2, H, W], gray and
    by their rarity, before and after it.

    The time before an episode counts as the first action, which is to wait. On its own it could
    not be measured, since most episodes begin with the same picture.
    """
    cases = defaultdict[tuple[int, ...], list[np.ndarray]](list)
    rng = np.random.default_rng(0)
    survey = torch.from_numpy(random_frames(episodes, _EPISODES // 2, rng))
    rarity = Rarity(survey.shape[1], survey.shape[2], survey.split(_STEPS))
    for number in rng.permutation(len(episodes))[:_EPISODES]:
        frames, taken = episodes[number].frames(0, _STEPS), episodes[number].array("actions")
        every = max(frames.shape[1] // _ROWS, 1)
        runs = sliding_window_view(np.pad(taken, (depth - 1, 0)), depth)[: len(frames) - 1, ::-1]
        for step, run in enumerate(runs.tolist()):
            ends = [cases[tuple(run[:n])] for n in range(1, depth + 1)]
            if wanting := [x for x in ends if len(x) < _PLENTY]:
                both = torch.tensor(frames[step : step + 2])
                kinds = torch.stack([both.float().mean(3), rarity(both) - 1]).numpy()
                rows = gaussian_filter(kinds, (0, 0, every / 3, _BLUR))[:, :, ::every].astype("f2")
                for pairs in wanting:
                    pairs.append(rows)
    return cases


def _facing(before: np.ndarray, after: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """[N, H, W] -> the parts that would be alike, for each slide to the left.

    Only the middle is compared, since under perspective the edges slide further.
    """
    width = before.shape[2] // 4
    for shift in range(-width, width + 1):
        start = (before.shape[2] - width + shift) // 2
        yield before[..., start:][..., :width], after[..., start - shift :][..., :width]


def _correlation(*windows: np.ndarray) -> float:
    """Two of [N, H, W] -> the mean over their rows."""
    old, new = (x - x.mean(2, keepdims=True) for x in windows)
    return ((old * new).sum(2) / np.sqrt((old * old).sum(2) * (new * new).sum(2) + 100)).mean()


def _shift(gray: np.ndarray, rare: np.ndarray) -> float:
    """Each is [2, N, H, W]. A wall's pattern repeats, so rare things first say roughly how far.

    What stays, as a weapon does, matches a slide as well as its opposite, and so cancels.
    """
    overlaps = np.array([(before * after).sum() for before, after in _facing(*rare)])
    matches = np.array([_correlation(*x) for x in _facing(*gray)])
    rough, fine = (x - x[::-1] for x in (overlaps, matches))
    if rough.max() <= _CLEAR * overlaps.max():
        return 0
    near = np.arange(-_DOUBT, _DOUBT + 1) + rough.argmax()
    best = max(near.clip(1, len(fine) - 2), key=fine.__getitem__)
    left, top, right = fine[best - 1 : best + 2]
    between = (right - left) / max(2 * (2 * top - left - right), 1e-6)  # a parabola's tip
    return best - len(fine) // 2 + np.clip(between, -0.5, 0.5)
