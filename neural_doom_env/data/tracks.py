"""An episode's objects from frame to frame, in the form in which a world carries them."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from neural_doom_env.data.episode import Episode
from neural_doom_env.data.objects import arrivals, sightings
from neural_doom_env.model.legacy.boxes import FIELDS, FOLLOWED, KIND, SHIFT, STATUS, arriving


class Tracks(NamedTuple):
    """A row for each frame. The last frame's step is never drawn, so its objects all end there."""

    objects: Tensor  # [frames, K, FIELDS]: in the frame
    arriving: Tensor  # [frames, MOST_ARRIVALS, FIELDS]: roughly, those that its step brings in
    boxes: Tensor  # [frames, K + MOST_ARRIVALS, 3]: where both are in the next frame, or zeros


def tracks(episode: Episode, names: list[str], count: int, slots: int) -> Tracks:
    """Follows at most `count` objects at once, the tallest first."""
    header, seen = episode.header, sightings(episode, names, slots, count)
    frame, box, before = seen.frame, seen.box, seen.before
    known = before >= 0
    rows = np.zeros((len(frame), FIELDS), np.int64)
    rows[:, KIND:SHIFT] = np.column_stack([1 + seen.kind, box])
    rows[known, SHIFT:STATUS] = (box - box[before])[known, ::2]
    rows[known, STATUS] = FOLLOWED
    after = np.zeros_like(box)
    after[before[known]] = box[known]

    order = np.lexsort((-box[:, 2], frame))
    order = order[seen.followed[order]]
    place = np.arange(len(order)) - np.searchsorted(frame[order], frame[order])
    order, place = order[place < count], place[place < count]
    objects = np.zeros((header.frames, count, FIELDS), np.int64)
    boxes = np.zeros((header.frames, count, 3), np.int64)
    objects[frame[order], place], boxes[frame[order], place] = rows[order], after[order]

    classes = np.zeros((header.frames, slots), np.int64)
    classes[: header.steps] = arrivals(episode, names, slots, count)
    rough, where = arriving(torch.from_numpy(classes), header.height, header.width)
    new = seen.followed & ~known & (frame > 0)
    exact = np.zeros((header.frames, slots, 3), np.int64)
    exact[frame[new] - 1, seen.slot[new]] = box[new]
    exact = np.take_along_axis(exact, where.numpy()[..., None], 1)
    return Tracks(torch.from_numpy(objects), rough, torch.from_numpy(np.hstack([boxes, exact])))
