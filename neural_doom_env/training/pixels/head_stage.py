"""Train a pixels world's reward head on runs of steps, at their true rates."""

import numpy as np
import torch
from torch import Tensor

from neural_doom_env.data.timeline import Run, Timeline
from neural_doom_env.training.loop import Stage
from neural_doom_env.worlds.choices import Recorded
from neural_doom_env.worlds.pixels.head import CHOICES, PixelHead, memories

_RUN = 64  # steps, over which it learns what to remember
_JITTER = 3  # steps


class HeadStage(Stage):
    name = "head"

    def __init__(self, model: PixelHead, timelines: tuple[Timeline, Timeline]) -> None:
        super().__init__()
        self.model, self.timelines = model, timelines

    def batch(self, size: int, rng: np.random.Generator, validation: bool) -> Run:
        return self.timelines[validation].runs(max(size // _RUN, 1), _RUN, rng)

    def forward(self, run: Run) -> dict[str, Tensor]:
        """A real picture tells just where a gun is in its cycle, and a dreamed one does not. So
        ammo is learned from frames that are a few steps off, and its timing goes by the keys."""
        latents = run.past.latents
        rows = torch.arange(len(latents), device=latents.device)
        near = (rows + torch.randint_like(rows, -_JITTER, _JITTER + 1)).clamp(0, len(rows) - 1)
        losses = self._losses(run)
        if self.model.config["options"]["ammo"] > 1:
            jittered = run._replace(past=run.past._replace(latents=latents[near]))
            losses["ammo"] = self._losses(jittered)["ammo"]
        figures = {name: x.detach() for name, x in losses.items()}
        return {"loss": torch.stack([*losses.values()]).sum()} | figures

    def _losses(self, run: Run) -> dict[str, Tensor]:
        past, outcomes, known = run
        senses = self.model.sense(past)
        choices = Recorded({name: (outcomes[:, i, None], known) for i, name in enumerate(CHOICES)})
        self.model(past, senses, memories(senses, _RUN), choices)
        return choices.losses
