"""How much of what real frames show is there when the world draws the same moments.

An object's contrast is the slope of its drawn pixels on its real ones, each less what is behind it.
The scene's is the share that is drawn of how a frame departs from the usual one. Both are 1 for a
copy, and 0 where nothing, or something else, is drawn.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from scipy.ndimage import uniform_filter

from neural_doom_env.data.episode import Episode
from neural_doom_env.data.objects import objects
from neural_doom_env.evaluation.subject import Subject
from neural_doom_env.objects import group_of

SCENE = "scene"

Sighting = tuple[Any, ...]  # a frame's number, and then the fields of the engine's Sprite

_BLUR = 3  # pixels: a missing grain, or an object that is one pixel off, hides nothing
_LEAST_PIXELS, _LEAST_CONTRAST = 24, 8.0  # of a sighting that counts; the second in 8-bit levels
_BORDER = 6  # pixels beside an object, which stand for what is behind it
_STRETCH = 16  # frames that make one sample of the scene
_SHIFTS = range(-6, 7, 2)  # pixels: a world with no map is not told where an object went


def measure_contrast(world: Subject, episodes: list[Episode], seed: int) -> dict[str, list]:
    """For the SCENE, a sample for each stretch of frames. For each kind, one for each object."""
    samples = defaultdict[str, list[float]](list)
    usual = np.median([x.frames(0, 1) for x in episodes], 0)
    shifts = [0] if world.has_map else _SHIFTS
    for episode in episodes:
        if len((real := world.replay(episode)).frames) < 2:
            continue
        drawn, sightings = world.draw_episode(episode, real, seed), _sightings(episode)
        labels = episode.labels() if episode.has_labels else None
        add_contrast(samples, real.frames, drawn, usual, labels, sightings, shifts)
    return dict(samples)


def add_contrast(
    samples: dict[str, list[float]],
    real: np.ndarray,
    drawn: np.ndarray,
    usual: np.ndarray,
    labels: np.ndarray | None,
    sightings: Sequence[Sighting],
    shifts: Sequence[int] = (0,),
) -> None:
    """Of one episode. All its `real` frames but the first were `drawn`."""
    shown, drawn, usual = map(_blurred, (real[1:], drawn, usual))
    for first in range(0, len(shown), _STRETCH):
        stretch = slice(first, first + _STRETCH)
        samples[SCENE] += _scene(shown[stretch], drawn[stretch], usual)
    for name, slope in (
        () if labels is None else _objects(sightings, labels[1:], shown, drawn, shifts)
    ):
        samples[name].append(slope)


def _sightings(episode: Episode) -> list[Sighting]:
    rows = np.stack(list(objects(episode).values()), 1).tolist() if episode.has_labels else []
    kinds = episode.header.kinds
    return [(frame, kinds[kind].name, kinds[kind].category, *rest) for frame, kind, *rest in rows]


def _blurred(frames: np.ndarray) -> np.ndarray:
    return uniform_filter(frames.astype(np.float32), (1, _BLUR, _BLUR, 1))


def _scene(shown: np.ndarray, drawn: np.ndarray, usual: np.ndarray) -> list[float]:
    changed = abs(shown - usual).max(-1) > _LEAST_CONTRAST
    if changed.sum() < _LEAST_PIXELS:
        return []
    missed, whole = (np.square(shown - x)[changed].sum() for x in (drawn, usual))
    return [max(1 - float(missed / whole), 0)]


def _objects(
    sightings: Sequence[Sighting],
    labels: np.ndarray,
    shown: np.ndarray,
    drawn: np.ndarray,
    shifts: Sequence[int],
) -> Iterator[tuple[str, float]]:
    """Each object's kind, and its mean contrast over the frames that show it clearly.

    A world with no map cannot know what is about to come into view, so that does not count.
    """
    slopes = defaultdict(list)
    sightings = [x for x in sightings if 0 < x[5] < labels.shape[2] - x[7]]  # those that are whole
    seen = {(frame, number) for frame, _, _, number, *_ in sightings}
    for frame, kind, category, number, label, x, y, width, height in sightings:
        if not (_matters(kind, category) and frame <= len(shown) and (frame - 1, number) in seen):
            continue
        rows, columns = slice(y, y + height), slice(max(x - _BORDER, 0), x + width + _BORDER)
        marks = labels[frame - 1, rows, columns]
        inside = (marks == label) & (marks == 0).any(1, keepdims=True)
        own = _standing_out(shown[frame - 1, rows, columns], marks)[inside]
        if len(own) >= _LEAST_PIXELS and np.square(own).mean() > _LEAST_CONTRAST**2:
            moved = (np.roll(drawn[frame - 1, rows], shift, 1)[:, columns] for shift in shifts)
            shared = max((own * _standing_out(patch, marks)[inside]).sum() for patch in moved)
            slopes[kind, number].append(np.clip(shared / np.square(own).sum(), 0, 1))
    for (kind, _), each in slopes.items():
        yield kind, float(np.mean(each))


def _matters(name: str, category: str) -> bool:
    """The engine names a corpse after what it was, as in DeadCacodemon."""
    return bool(group_of(category, speed=1)) and not name.startswith("Dead")


def _standing_out(patch: np.ndarray, marks: np.ndarray) -> np.ndarray:
    """Each row less its background, since Doom's walls and floors change little along one."""
    behind = (marks == 0)[..., None]
    return patch - (patch * behind).sum(1, keepdims=True) / behind.sum(1, keepdims=True).clip(1)
