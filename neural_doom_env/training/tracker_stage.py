"""Train the tracker: to move objects as the recording's labels do, and to find them in latents."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from neural_doom_env.data.timeline import Timeline
from neural_doom_env.data.tracks import Tracks
from neural_doom_env.model.legacy.boxes import FRESH, KIND, SHIFT
from neural_doom_env.model.legacy.floor_plan import own_stride
from neural_doom_env.model.legacy.mover import Happening
from neural_doom_env.model.legacy.tracker import Tracker
from neural_doom_env.training.loop import Stage

_FRESH_SHARE = 0.1  # objects found in a real frame have no history
_SPOTTED_SHARE = 16  # the spotter costs far more than the mover, so it sees one step in this many


class Moves(NamedTuple):
    tracks: Tracks
    step: Happening
    latents: Tensor  # of the first few


class TrackerStage(Stage):
    name = "tracker"

    def __init__(self, model: Tracker, train: Timeline, validation: Timeline) -> None:
        super().__init__()
        self.model = model
        self.timelines = {False: train, True: validation}
        self.rows = {key: np.flatnonzero(t.frames_left > 0) for key, t in self.timelines.items()}

    def batch(self, size: int, rng: np.random.Generator, validation: bool) -> Moves:
        timeline, rows = self.timelines[validation], rng.choice(self.rows[validation], size)
        tracks = timeline.tracks(rows)
        fresh = torch.from_numpy(rng.random(size) < _FRESH_SHARE)
        tracks.objects[fresh, :, SHIFT:] = FRESH
        turns = np.stack(
            [timeline.turns(np.maximum(rows - 1, timeline.first[rows])), timeline.turns(rows)], 1
        )
        heading, stride = torch.from_numpy(timeline.headings[rows]).long(), None
        if timeline.layout.placed:
            stride = own_stride(torch.from_numpy(timeline.places[rows + 1]), heading)
        step = Happening(
            timeline.action_history(rows),
            torch.from_numpy(turns),
            torch.from_numpy(timeline.changes[rows]).long(),
            heading,
            torch.from_numpy(rows - timeline.first[rows]),
            stride,
        )
        return Moves(tracks, step, timeline.latent(rows[: -(-size // _SPOTTED_SHARE)]))

    def forward(self, batch: Moves) -> dict[str, Tensor]:
        (objects, arriving, boxes), step, latents = batch
        every, mover = torch.cat([objects, arriving], 1), self.model.mover
        moving = (mover.loss(mover(every, step), boxes) * (every[..., KIND] > 0)).sum(1).mean()
        finding = self.model.spotter.loss(latents, objects[: len(latents)])
        return {"loss": moving + finding, "moving": moving.detach(), "finding": finding.detach()}
