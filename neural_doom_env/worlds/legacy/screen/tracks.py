"""An episode's objects as a screen-space world carries them, so that one can be measured."""

import itertools
from typing import NamedTuple

import numpy as np

from neural_doom_env.data.episode import Episode
from neural_doom_env.data.objects import objects
from neural_doom_env.worlds.legacy.screen.boxes import (
    FIELDS,
    FOLLOWED,
    KIND,
    MOST_ARRIVALS,
    SHIFT,
    SIZE_EDGES,
    SIZES,
    STATUS,
)


class Sightings(NamedTuple):
    """A row for each object in each frame."""

    frame: np.ndarray
    kind: np.ndarray  # among the names
    box: np.ndarray  # [N, 3]: middle in half pixels, width, height
    slot: np.ndarray  # the strip of the screen that holds its middle
    before: np.ndarray  # the same object's row in the frame before, or -1
    followed: np.ndarray  # bool: whether the world carries it


def sightings(episode: Episode, names: list[str], slots: int, count: int = 0) -> Sightings:
    """With a `count`, as a world that has room for so many objects can follow them."""
    table, header = objects(episode), episode.header
    kinds = np.array([names.index(k.name) if k.name in names else -1 for k in header.kinds], int)
    rows = np.lexsort((table["frame"], table["id"]))
    rows = rows[kinds[table["kind"][rows]] >= 0]
    frame, number, x, width, height = (
        table[name][rows].astype(np.int64) for name in ("frame", "id", "x", "width", "height")
    )
    follows = (number == np.roll(number, 1)) & (frame == np.roll(frame, 1) + 1)
    seen = Sightings(
        frame,
        kinds[table["kind"][rows]],
        np.column_stack([2 * x + width, width, height]),
        (2 * x + width - 1) * slots // (2 * header.width),
        np.where(follows, np.arange(len(rows)) - 1, -1),
        np.ones(len(rows), bool),
    )
    return _admitted(seen, count) if count else seen


def _admitted(seen: Sightings, count: int) -> Sightings:
    """A step brings in only a few objects, one to a slot. The others wait, and arrive later.

    Left out for good, they would thin the world: a quarter of all medkits come in such crowds.
    """
    order = np.lexsort((-seen.box[:, 2], seen.frame))
    before, slot, height = seen.before.tolist(), seen.slot.tolist(), seen.box[:, 2].tolist()
    followed = set(order[seen.frame[order] == 0][:count].tolist())
    later = order[seen.frame[order] > 0].tolist()
    for _, rows in itertools.groupby(later, seen.frame.tolist().__getitem__):
        staying, entering = [], dict[int, int]()
        for row in rows:
            if before[row] in followed:
                staying.append(row)
            elif len(entering) < MOST_ARRIVALS:
                entering.setdefault(slot[row], row)
        followed.update(sorted([*staying, *entering.values()], key=lambda r: -height[r])[:count])
    mask = np.isin(np.arange(len(order)), list(followed))
    return seen._replace(before=np.where(mask[seen.before], seen.before, -1), followed=mask)


def arrivals(episode: Episode, names: list[str], slots: int, count: int = 0) -> np.ndarray:
    """[steps, slots]: the kind and size of each object that a step brings into view, or 0."""
    seen = sightings(episode, names, slots, count)
    new = seen.followed & (seen.before < 0) & (seen.frame > 0)
    size = np.digitize(seen.box[:, 2] / episode.header.height, SIZE_EDGES)
    result = np.zeros((episode.header.steps, slots), np.int16)
    result[seen.frame[new] - 1, seen.slot[new]] = (1 + seen.kind * SIZES + size)[new]
    return result


def tracks(episode: Episode, names: list[str], count: int, slots: int) -> np.ndarray:
    """[frames, count, FIELDS]: at most `count` objects at once, the tallest first."""
    seen = sightings(episode, names, slots, count)
    frame, box, known = seen.frame, seen.box, seen.before >= 0
    rows = np.zeros((len(frame), FIELDS), np.int64)
    rows[:, KIND:SHIFT] = np.column_stack([1 + seen.kind, box])
    rows[known, SHIFT:STATUS] = (box - box[seen.before])[known, ::2]
    rows[known, STATUS] = FOLLOWED
    order = np.lexsort((-box[:, 2], frame))
    order = order[seen.followed[order]]
    place = np.arange(len(order)) - np.searchsorted(frame[order], frame[order])
    order, place = order[place < count], place[place < count]
    followed = np.zeros((episode.header.frames, count, FIELDS), np.int64)
    followed[frame[order], place] = rows[order]
    return followed
