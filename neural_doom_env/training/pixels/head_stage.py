"""Train a pixels world's reward head on runs of steps, at their true rates."""

import numpy as np
import torch
from torch import Tensor

from neural_doom_env.data.timeline import Run, Timeline
from neural_doom_env.training.loop import Stage
from neural_doom_env.worlds.choices import Recorded
from neural_doom_env.worlds.pixels.head import CHOICES, PixelHead, memories

_RUN = 64  # steps, over which it learns what to remember


class HeadStage(Stage):
    name = "head"

    def __init__(self, model: PixelHead, timelines: tuple[Timeline, Timeline]) -> None:
        super().__init__()
        self.model, self.timelines = model, timelines

    def batch(self, size: int, rng: np.random.Generator, validation: bool) -> Run:
        return self.timelines[validation].runs(max(size // _RUN, 1), _RUN, rng)

    def forward(self, run: Run) -> dict[str, Tensor]:
        past, outcomes, known = run
        senses = self.model.sense(past)
        choices = Recorded({name: (outcomes[:, i, None], known) for i, name in enumerate(CHOICES)})
        self.model(past, senses, memories(senses, _RUN), choices)
        figures = {name: x.detach() for name, x in choices.losses.items()}
        return {"loss": torch.stack([*choices.losses.values()]).sum()} | figures
