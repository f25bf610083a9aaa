"""Distil a pixels world's denoiser into one step. Each student starts as its teacher."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from accelerate.utils import send_to_device
from torch import Tensor

from neural_doom_env.data.timeline import Step, Timeline
from neural_doom_env.manifest import Sampling
from neural_doom_env.model.pixels.past import to_columns
from neural_doom_env.model.pixels.student import ColumnStudent, softened
from neural_doom_env.model.pixels.world import Painter
from neural_doom_env.training.classes import centres
from neural_doom_env.training.denoiser_stage import DrawingStage, distance, noised

_ROLLOUT = 8
_CONTEXT_NOISE = 0.3  # the most. It is not told of it, and so learns to clean up its own past
_SURVEY_STEPS = 16  # for each surprise


class FollowingStage(DrawingStage):
    """The column student, on its own rollouts. At each step it draws the surprises that really
    came, so it stays beside the recording while it meets its own mistakes. But they also bring
    back whatever fades. For it to learn that, some rollouts go on `unaided`, from its guesses."""

    name = "student"

    def __init__(
        self,
        model: ColumnStudent,
        timelines: tuple[Timeline, Timeline],
        decode: Callable,
        unaided: bool,
    ) -> None:
        super().__init__(timelines, _ROLLOUT, decode)
        self.model, self.unaided = model, unaided

    @torch.no_grad()
    def find_surprises(self) -> None:
        """They are the centres of what the teacher's guess leaves."""
        model, rng, found = self.model, np.random.default_rng(0), []
        for _ in range(_SURVEY_STEPS):
            step = self.timelines[0].windows(len(model.surprises), 1, rng)[0]
            past, target = send_to_device(step, model.device)
            found.append(softened(to_columns(target) - model.read(past).guess).flatten(0, 1).cpu())
        usual = centres(torch.cat(found), len(model.surprises))
        model.surprises.copy_(usual[usual.norm(dim=1).argsort()])

    def painter(self) -> Painter:
        return Painter(self.model.denoiser, self.model, Sampling(1))

    def batch(self, size: int, rng: np.random.Generator, validation: bool) -> list[Step]:
        return super().batch(max(size // _ROLLOUT, 1), rng, validation)

    def forward(self, window: list[Step]) -> dict[str, Tensor]:
        last: Any = None
        parts, first = [], window[0].target
        shares = torch.zeros(len(first), 1, 1, 1, device=first.device)
        if self.unaided:
            shares.uniform_(-1, 2).clamp_(0, 1)
        for step in window:
            past, target = step.after(*last) if last else step
            level = _CONTEXT_NOISE * torch.rand(len(target), device=target.device) ** 2
            real, context = to_columns(target), noised(past.latents, level)
            drawn, guess, chances = self.model.follow(past._replace(latents=context), real)
            parts.append(
                torch.stack([distance(to_columns(drawn), real), distance(guess, real), chances])
            )
            last = past.latents, drawn.lerp(guess.float().mT.reshape_as(drawn), shares)
        drawn, guess, chances = torch.stack(parts).mean(0)
        figures = {"drawn": drawn, "guess": guess, "chances": chances}
        return {"loss": drawn + guess / 2 + chances} | {k: x.detach() for k, x in figures.items()}


class CopyingStage(DrawingStage):
    """The U-Net's student learns to give in one step what its teacher gives from the same noise in
    several, with guidance."""

    name = "student"

    def __init__(
        self, model: Any, teacher: Painter, timelines: tuple[Timeline, Timeline], decode: Callable
    ) -> None:
        super().__init__(timelines, 1, decode)
        self.model, self.teacher = model, teacher

    def painter(self) -> Painter:
        return Painter(self.model, self.model, Sampling(1))

    def forward(self, window: list[Step]) -> dict[str, Tensor]:
        past, target = window[0]
        noise = torch.randn_like(target).flatten(1)
        with torch.no_grad():
            wanted = self.teacher(past, noise)
        return {"loss": (self.painter()(past, noise) - wanted).square().mean()}
