"""Some recorded frames in memory, each with its state and what the engine says is in it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from neural_doom_env.data.episode import Episode
from neural_doom_env.data.recording import Recording
from neural_doom_env.data.steps import follow
from neural_doom_env.model.state.games import ID, KIND, Games
from neural_doom_env.model.state.terrain import Terrain
from neural_doom_env.status_bar import digit_boxes

_VALIDATION_SHARE = 16
_DIGIT_WEIGHT = 8  # a 5 and a 3 differ in a few pixels, which a plain loss gives up


class Album(NamedTuple):
    """Rows are in order, so the one before a game of any age but 0 is its last frame."""

    games: Games
    frames: Tensor  # [N, H, W, 3] uint8
    labels: Tensor  # [N, H, W] uint8. Up to 1 is the room
    eye: Tensor  # [N]: the camera's z
    z: Tensor  # [N, slots]
    boxes: Tensor  # [N, slots, 5]: label, x, y, width and height, or 0 where it is not seen
    first_validation: int  # the rows before are of train episodes

    def rows(self, validation: bool) -> Tensor:
        rows = torch.arange(len(self.frames))
        return rows[self.first_validation :] if validation else rows[: self.first_validation]

    def games_at(self, rows: Tensor) -> Games:
        return Games(*(x[rows] for x in self.games))

    def on_objects(self, rows: Tensor) -> Tensor:
        """[rows, H, W] bool: the pixels of those in the state, and so not of the weapon."""
        is_own = torch.zeros(len(rows), 256, dtype=torch.bool)
        is_own.scatter_(1, self.boxes[rows, :, 0].long(), self.boxes[rows, :, 3] > 0)
        labels = self.labels[rows]
        return is_own.gather(1, labels.flatten(1).long()).view_as(labels)

    def weights(self) -> Tensor:
        """[H, W]: how much each pixel counts in a loss."""
        weights = torch.ones(self.frames.shape[1:3])
        for box in digit_boxes(*weights.shape) if self.games.taken.shape[1] else ():
            weights[box] = _DIGIT_WEIGHT
        return weights


def gather(
    recording: Recording, names: list[str], slots: int, most: int, terrain: Terrain | None = None
) -> Album:
    """Whole episodes from all over the recording, with about `most` frames to train on."""
    train, scenario = _some(recording.split("train"), most), recording.scenario
    chosen = train + _some(recording.split("validation"), most // _VALIDATION_SHARE)
    steps = follow(chosen, scenario, names, slots, terrain)
    order = steps.episode.argsort(stable=True)
    count, screen = len(order), (scenario.height, scenario.width)
    album = Album(
        Games(*(x[order] for x in steps.games)),
        torch.empty(count, *screen, 3, dtype=torch.uint8),
        torch.empty(count, *screen, dtype=torch.uint8),
        torch.empty(count),
        torch.zeros(count, slots),
        torch.zeros(count, slots, 5, dtype=torch.int16),
        sum(episode.header.steps for episode in train),
    )
    first = 0
    for episode in chosen:
        length = episode.header.steps
        rows, first = slice(first, first + length), first + length
        objects = album.games.objects[rows].numpy()
        ids = np.where(objects[..., KIND] > 0, objects[..., ID], -1)
        album.frames[rows] = torch.from_numpy(episode.frames(0, length))
        album.labels[rows] = torch.from_numpy(episode.labels(0, length))
        album.eye[rows] = torch.from_numpy(episode.variables(("CAMERA_POSITION_Z",))[:length, 0])
        album.z[rows] = _by_slot(episode.actors(), ("z",), ids)[..., 0]
        album.boxes[rows] = _by_slot(episode.sprites(), ("label", "x", "y", "width", "height"), ids)
    return album


def _some(episodes: Sequence[Episode], frames: int) -> list[Episode]:
    shuffled = [episodes[i] for i in np.random.default_rng(0).permutation(len(episodes))]
    # A kind that is rarely met must be among them, or it could not be drawn.
    best: dict[str, tuple[float, Episode]] = {}
    for episode in shuffled:
        sprites = episode.sprites()
        for number, area in enumerate(np.bincount(sprites["kind"], sprites["height"] ** 2)):
            name = episode.header.kinds[number].name
            best[name] = max(best.get(name, (0, episode)), (area, episode), key=lambda x: x[0])
    shuffled = list(dict.fromkeys([*(episode for _, episode in best.values()), *shuffled]))
    return shuffled[: 1 + np.searchsorted(np.cumsum([x.header.steps for x in shuffled]), frames)]


def _by_slot(table: dict[str, np.ndarray], columns: tuple[str, ...], ids: np.ndarray) -> Tensor:
    """A table with a row for each object in each frame -> [frames, slots, columns]."""
    rows = np.flatnonzero(table["frame"] < len(ids))
    frame, out = table["frame"][rows].astype(int), np.zeros((*ids.shape, len(columns)), np.float32)
    found, slot = np.nonzero(ids[frame] == table["id"][rows, None])
    out[frame[found], slot] = np.stack([table[name][rows[found]] for name in columns], 1)
    return torch.from_numpy(out)
