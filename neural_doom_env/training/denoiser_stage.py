"""Train a pixels world's denoiser: teacher forcing, with noise on the context."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from accelerate.utils import send_to_device
from torch import Tensor

from neural_doom_env.data.timeline import Step, Timeline
from neural_doom_env.kernels.frames import to_frames
from neural_doom_env.manifest import Sampling
from neural_doom_env.model.picture.sampler import clean_latent, signal_and_noise
from neural_doom_env.model.pixels.denoiser import Reading
from neural_doom_env.model.pixels.past import to_columns
from neural_doom_env.model.pixels.world import Painter
from neural_doom_env.reports.pictures import grid
from neural_doom_env.training.loop import Stage
from neural_doom_env.training.presets import Recipe

TEACHER_STEPS = 4  # as in the paper

_LEAST_TIME = 0.05  # few-step sampling never goes lower
_PURE_NOISE_SHARE = 0.2  # every sample starts there
_TOP_LOSS_WEIGHT = 3.0
_QUIET = 4.0  # a column's summed squared error below this is rounding
_PICTURED_STEPS = (1, 2, 4, 8, 12, 16, 24, 32)


def noised(latents: Tensor, level: Tensor) -> Tensor:
    """[B, K, C, H, W], with noise of each game's `level` [B]."""
    return latents + level.view(-1, 1, 1, 1, 1) * torch.randn_like(latents)


def distance(a: Tensor, b: Tensor) -> Tensor:
    """Between columns [B, columns, D]. It pulls as hard on a far monster as on a near one, and it
    is least for the likeliest outcome, where a squared error is least for a blur of them all."""
    return ((a - b).square().sum(-1) + _QUIET).sqrt().mean()


class DrawingStage(Stage):
    """It learns from windows of `steps` steps, and shows its dreams."""

    def __init__(self, timelines: tuple[Timeline, Timeline], steps: int, decode: Callable) -> None:
        super().__init__()
        self.timelines, self.steps, self._decode = timelines, steps, decode

    def painter(self) -> Painter:
        raise NotImplementedError

    def batch(self, size: int, rng: np.random.Generator, validation: bool) -> list[Step]:
        return self.timelines[validation].windows(size, self.steps, rng)

    def sample_frames(self) -> np.ndarray:
        """Pairs of rows: an episode through the autoencoder, and dreamed from its events."""
        window = self.timelines[1].windows(4, _PICTURED_STEPS[-1], np.random.default_rng(0))
        window = send_to_device(window, next(self.parameters()).device)
        last: Any = None
        paint, columns = self.painter(), []
        for number, step in enumerate(window, 1):
            past, target = step.after(*last) if last else step
            noise = torch.randn(len(target), paint.normals, device=target.device)
            last = past.latents, paint(past, noise)
            if number in _PICTURED_STEPS:
                both = torch.stack([target, last[1]], 1).flatten(0, 1)
                columns.append(to_frames(self._decode(both)).cpu())
        return grid(list(np.stack(columns, 1)))


class DenoiserStage(DrawingStage):
    """A window's first step sees real frames; any later ones see what the denoiser drew itself."""

    name = "denoiser"

    def __init__(
        self,
        model: Any,
        timelines: tuple[Timeline, Timeline],
        rollout: int,
        decode: Callable,
        recipe: Recipe,
    ) -> None:
        super().__init__(timelines, rollout, decode)
        self.model, self.recipe = model, recipe

    def painter(self) -> Painter:
        return Painter(self.model, None, Sampling(TEACHER_STEPS, guidance=self.recipe.guidance))

    def forward(self, window: list[Step]) -> dict[str, Tensor]:
        last: Any = None
        recipe, losses, errors = self.recipe, [], []
        for step in window:
            past, target = step.after(*last) if last else step
            level, seen, time = torch.rand(3, len(target), device=target.device)
            seen = seen >= recipe.context_dropout
            level = recipe.context_noise * level * seen
            context = noised(past.latents, level) * seen.view(-1, 1, 1, 1, 1)
            reading, time = (
                self.model.read(past._replace(latents=context), level),
                self._times(time),
            )
            signal, noise = signal_and_noise(time.view(-1, 1, 1, 1), self.model.noise_shift)
            noisy = signal * target + noise * torch.randn_like(target)
            output = self.model(noisy, time, reading)
            error = (
                clean_latent(output, noisy, signal, noise, self.model.prediction) - target
            ) ** 2
            weight = noise.pow(-2)  # this makes the loss that of v-prediction
            if not recipe.plain_loss:
                # A busy screen counts less, or a near monster's flicker drowns out every far one.
                busy = past.latents[:, -1].square().mean((1, 2, 3), keepdim=True)
                weight = weight.clamp(max=_TOP_LOSS_WEIGHT) / (0.25 + busy)
            losses.append((weight * error).mean())
            errors.append(error.detach().mean())
            if isinstance(reading, Reading):
                losses[-1] = losses[-1] + distance(reading.guess, to_columns(target)) / 16
            if len(losses) < len(window):
                with torch.no_grad():  # `output` has glimpsed the target, so sample as the env does
                    last = past.latents, self.painter()(past, torch.randn_like(target).flatten(1))
        return {"loss": torch.stack(losses).mean(), "teacher_forced": errors[0]}

    def _times(self, uniform: Tensor) -> Tensor:
        if self.recipe.plain_loss:
            return 1 - 0.999 * uniform
        return _LEAST_TIME + (1 - _LEAST_TIME) * (uniform / (1 - _PURE_NOISE_SHARE)).clamp(max=1)
