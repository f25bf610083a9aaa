"""Train the atlas: to walk as recorded players did, and to sketch what they saw."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from accelerate.utils import send_to_device
from scipy import ndimage
from torch import Tensor

from neural_doom_env.data.timeline import Timeline
from neural_doom_env.kernels.frames import to_frames
from neural_doom_env.model.legacy.atlas import Atlas
from neural_doom_env.model.legacy.autoencoder import Autoencoder
from neural_doom_env.model.legacy.floor_plan import CELL, POSITION, STRIDE
from neural_doom_env.model.legacy.scenery import FINE_CELL
from neural_doom_env.reports.pictures import grid
from neural_doom_env.training.loop import Stage

_BODY = 32  # map units: the side of a player's square
_MARGIN = 4  # cells around all that was trodden
_STEPS_PER_VIEW = 6  # walking costs far less to learn than a view


def survey(timeline: Timeline) -> dict[str, list[int]]:
    """The corner and the size of a floor plan that holds the whole recording."""
    cells = timeline.places[:, POSITION] // CELL
    low, high = cells.min(0).astype(int) - _MARGIN, cells.max(0).astype(int) + _MARGIN
    return {"corner": (CELL * low).tolist(), "cells": (high + 1 - low).tolist()}


@torch.no_grad()
def lay_out(atlas: Atlas, timeline: Timeline) -> None:
    """Draw the plan from the players' paths: wherever no player's body has been is wall."""
    scenery, positions = atlas.scenery, timeline.places[:, POSITION]
    cell = scenery.ground.cell_of(torch.from_numpy(positions)).numpy()
    visits, heights = (
        np.bincount(cell, weights, np.prod(scenery.ground.cells)).reshape(
            scenery.ground.cells[::-1]
        )
        for weights in (None, timeline.floors)
    )
    trodden = ndimage.binary_closing(visits > 0, np.ones((3, 3)))  # strides skip cells
    atlas.walker.trodden.copy_(torch.from_numpy(trodden).flatten())

    swept = np.zeros(scenery.clearance.shape, bool)
    x, y = ((positions - scenery.ground.corner) // FINE_CELL).astype(int).T
    swept[y, x] = True
    swept = ndimage.maximum_filter(swept, _BODY // FINE_CELL + 1)
    swept = ndimage.binary_closing(swept, np.ones((5, 5)))
    clearance = FINE_CELL * (ndimage.distance_transform_edt(swept) - 0.5)
    scenery.clearance.copy_(torch.from_numpy(clearance.clip(0, 255)))

    # A head start for what is learned.
    nearest = ndimage.distance_transform_edt(visits == 0, return_indices=True)[1]
    floor = torch.from_numpy((heights / visits.clip(1))[*nearest] / 400)
    scenery.ground.values[0, 0], scenery.looks.values[0, 0] = floor, 2 * floor
    scenery.ground.values[0, 1] = torch.from_numpy(0.15 * trodden)


@torch.no_grad()
def sketches(atlas: Atlas, timeline: Timeline) -> Iterator[np.ndarray]:
    """The scenery of every row, a chunk at a time."""
    columns = (timeline.places, timeline.headings)
    for chunk in zip(*(torch.from_numpy(x).split(64) for x in columns), strict=True):
        yield atlas.scenery(*send_to_device(chunk, atlas.device)).half().cpu().numpy()


class Walks(NamedTuple):
    place: Tensor
    heading: Tensor
    actions: Tensor
    stride: Tensor
    latents: Tensor  # of the first few


class AtlasStage(Stage):
    name = "atlas"

    def __init__(
        self, model: Atlas, train: Timeline, validation: Timeline, autoencoder: Autoencoder
    ) -> None:
        super().__init__()
        self.model, self.timelines = model, {False: train, True: validation}
        self._decode = lambda latents: to_frames(autoencoder.decode(latents)).cpu().numpy()
        # Players linger at walls and at the start. The plan should be good wherever they went.
        self.odds = {}
        for key, timeline in self.timelines.items():
            cell = model.scenery.ground.cell_of(
                torch.from_numpy(timeline.places[:, POSITION])
            ).numpy()
            self.odds[key] = (np.bincount(cell)[cell] ** -0.5 * (timeline.frames_left > 0)).cumsum()

    def batch(self, size: int, rng: np.random.Generator, validation: bool) -> Walks:
        timeline, odds = self.timelines[validation], self.odds[validation]
        rows = np.searchsorted(odds, rng.random(size * _STEPS_PER_VIEW) * odds[-1], side="right")
        return Walks(
            torch.from_numpy(timeline.places[rows]),
            torch.from_numpy(timeline.headings[rows]).long(),
            timeline.action_history(rows),
            torch.from_numpy(timeline.places[rows + 1, STRIDE]),
            timeline.latent(rows[:size]),
        )

    def forward(self, batch: Walks) -> dict[str, Tensor]:
        walking = self.model.walker.loss(*batch[:-1])
        # Not squared, or a monster or a flash would outweigh the walls.
        seeing = ((self._sketch(batch) - batch.latents).square().sum(1) + 1).sqrt().mean()
        return {
            "loss": seeing + walking / 20,
            "seeing": seeing.detach(),
            "walking": walking.detach(),
        }

    def sample_frames(self) -> np.ndarray:
        batch = send_to_device(self.batch(16, np.random.default_rng(1), True), self.model.device)
        real, sketched = self._decode(batch.latents), self._decode(self._sketch(batch))
        return grid([real[:8], sketched[:8], real[8:], sketched[8:]])

    def _sketch(self, batch: Walks) -> Tensor:
        views = len(batch.latents)
        return self.model.scenery(batch.place[:views], batch.heading[:views])
