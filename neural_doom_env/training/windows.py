"""Runs of consecutive recorded steps, and dreaming along them. The drawing stages share these."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import torch
from accelerate.utils import send_to_device
from torch import Tensor

from neural_doom_env.data.timeline import Timeline
from neural_doom_env.kernels.frames import to_frames
from neural_doom_env.model.legacy.autoencoder import Autoencoder
from neural_doom_env.model.legacy.conditioning import Context, Events
from neural_doom_env.reports.pictures import grid
from neural_doom_env.scenario import KILLS

_KILL_WEIGHT = 3  # the drawing is told of a kill, so seeing more of them biases nothing
_PAUSE_WEIGHT = 8  # a person stands still far more than a level's collector does
_PICTURED_STEPS = (1, 2, 4, 8, 12, 16, 24, 32)

Draw = Callable[[Context, Events], Tensor]  # -> the next latent


class Step(NamedTuple):
    context: Context  # only a window's first step has all its past latents
    events: Events
    target: Tensor  # the next latent


class Windows:
    def __init__(self, timeline: Timeline, steps: int) -> None:
        self.timeline, self.steps = timeline, min(steps, timeline.frames_left.max())
        weights = np.where(timeline.changes[:, KILLS] > 0, _KILL_WEIGHT, 1).astype(np.uint8)
        if (scenario := timeline.layout.scenario).is_level:
            waits = timeline.actions == scenario.action()
            weights[waits & np.roll(waits, 1) & np.roll(waits, 2)] = _PAUSE_WEIGHT
        self._odds = (weights * (timeline.frames_left >= self.steps)).cumsum(dtype=np.uint32)

    def sample(self, size: int, rng: np.random.Generator) -> list[Step]:
        timeline = self.timeline
        rows = np.searchsorted(
            self._odds, rng.integers(self._odds[-1], size=size, dtype=np.uint32), "right"
        )
        return [
            Step(
                timeline.context(rows + i, 1 if i else None),
                timeline.events(rows + i),
                timeline.latent(rows + i + 1),
            )
            for i in range(self.steps)
        ]


def dream(draw: Draw, window: list[Step]) -> Iterator[Tensor]:
    """Each step's latent, drawn from the real actions and events but from the drawn past."""
    past = window[0].context.latents
    for context, events, _ in window:
        drawn = draw(context._replace(latents=past), events)
        past = torch.cat([past[:, 1:], drawn[:, None]], 1)
        yield drawn


def dream_picture(draw: Draw, timeline: Timeline, autoencoder: Autoencoder) -> np.ndarray:
    """Pairs of rows: an episode through the autoencoder, and dreamed from its events."""
    window = Windows(timeline, _PICTURED_STEPS[-1]).sample(4, np.random.default_rng(0))
    window = send_to_device(window, autoencoder.device)
    columns = [
        to_frames(autoencoder.decode(torch.stack([step.target, drawn], 1).flatten(0, 1))).cpu()
        for number, (step, drawn) in enumerate(zip(window, dream(draw, window), strict=True), 1)
        if number in _PICTURED_STEPS
    ]
    return grid(list(np.stack(columns, 1)))
