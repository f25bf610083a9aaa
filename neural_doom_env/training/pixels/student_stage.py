"""Distil a pixels world's denoiser into one step."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from neural_doom_env.data.timeline import Step, Timeline
from neural_doom_env.manifest import Sampling
from neural_doom_env.training.pixels.denoiser_stage import DrawingStage, calm
from neural_doom_env.training.presets import Recipe
from neural_doom_env.worlds.pixels.student import ColumnDrawer
from neural_doom_env.worlds.pixels.world import Painter


class StudentStage(DrawingStage):
    """From the same noise, it learns to give in one step what its teacher gives in many, with
    guidance. After a window's first step, both see what the student drew."""

    name = "student"

    def __init__(
        self,
        model: Any,
        teacher: Any,
        timelines: tuple[Timeline, Timeline],
        decode: Callable,
        recipe: Recipe,
    ) -> None:
        super().__init__(timelines, recipe.rollout, decode)
        self.model, self.recipe = model, recipe
        sampling = Sampling(recipe.teaching_steps, guidance=recipe.guidance)
        self._teach = Painter(teacher, None, sampling)
        self._paint = Painter(teacher, model, Sampling(1))

    def painter(self) -> Painter:
        return self._paint

    def forward(self, window: list[Step]) -> dict[str, Tensor]:
        last: Any = None
        losses = []
        for step in window:
            past, target = step.after(*last) if last else step
            noise = torch.randn(len(target), self._teach.normals, device=target.device)
            with torch.no_grad():
                wanted = self._teach.draw(*(told := self._teach.prepare(past, noise)))
            shares_it = isinstance(self.model, ColumnDrawer)
            last = past.latents, self._paint.draw(*told) if shares_it else self._paint(past, noise)
            weight = 1 if self.recipe.plain_loss else calm(past)
            losses.append((weight * (last[1] - wanted).square()).mean())
        return {"loss": torch.stack(losses).mean()}
