"""Train the denoiser: teacher forcing, with noise on the context."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from neural_doom_env.data.timeline import Timeline
from neural_doom_env.model.legacy.autoencoder import Autoencoder
from neural_doom_env.model.legacy.boxes import HEIGHT, WIDTH
from neural_doom_env.model.legacy.conditioning import Context, Events
from neural_doom_env.model.legacy.sampler import (
    NOISE_BUCKETS,
    Sampler,
    clean_latent,
)
from neural_doom_env.model.picture.sampler import MAX_CONTEXT_NOISE, signal_and_noise
from neural_doom_env.training.loop import Stage
from neural_doom_env.training.presets import Recipe
from neural_doom_env.training.windows import Step, Windows, dream_picture

TEACHER_STEPS = 4  # as in the paper

_LEAST_TIME = 0.1  # few-step sampling never goes lower
_PURE_NOISE_SHARE = 0.4  # every sample starts there
_TOP_LOSS_WEIGHT = 3.0
_CALM_AREA = 200  # pixels


def noise_context(latents: Tensor, most: float = MAX_CONTEXT_NOISE) -> tuple[Tensor, Tensor]:
    """Latents [B, K, C, H, W] -> the same with noise, and the bucket of its level [B]."""
    level = torch.rand(len(latents), device=latents.device) * (most > 0)
    noise = most * level.view(-1, 1, 1, 1, 1) * torch.randn_like(latents)
    return latents + noise, (level * NOISE_BUCKETS).long()


def calm_weights(objects: Tensor) -> Tensor:
    """Objects [B, K, FIELDS] -> each sample's weight in the loss [B, 1, 1, 1].

    A crowded screen counts less, or a near monster's flicker drowns out every far one. The weight
    depends only on what the denoiser is told, so it does not bias what is predicted.
    """
    area = (objects[..., WIDTH] * objects[..., HEIGHT]).sum(1)
    return (1 + area / _CALM_AREA).rsqrt().view(-1, 1, 1, 1)


class DenoiserStage(Stage):
    """A window's first step sees real frames; any later ones see what the denoiser drew itself."""

    name = "denoiser"

    def __init__(
        self,
        model: Any,
        train: Timeline,
        validation: Timeline,
        rollout: int,
        autoencoder: Autoencoder,
        recipe: Recipe | None = None,
    ) -> None:
        super().__init__()
        self.model, self.recipe = model, recipe or Recipe()
        self.sampler = Sampler(model, TEACHER_STEPS, self.recipe.guidance)
        self.windows = {False: Windows(train, rollout), True: Windows(validation, rollout)}
        self._picture = lambda: dream_picture(self._draw, validation, autoencoder)

    def batch(self, size: int, rng: np.random.Generator, validation: bool) -> list[Step]:
        return self.windows[validation].sample(size, rng)

    def forward(self, window: list[Step]) -> dict[str, Tensor]:
        past, losses = window[0].context.latents, []
        for context, events, target in window:
            noised, bucket = noise_context(past, self.recipe.context_noise)
            if self.recipe.context_dropout:
                seen = torch.rand(len(past), device=past.device) >= self.recipe.context_dropout
                noised, bucket = noised * seen.view(-1, 1, 1, 1, 1), bucket * seen
            reading = self.model.read(context._replace(latents=noised), events, bucket)
            time = self._times(torch.rand(len(target), device=target.device))
            signal, noise = signal_and_noise(time.view(-1, 1, 1, 1), self.model.noise_shift)
            noisy = signal * target + noise * torch.randn_like(target)
            output = self.model(noisy, time, reading)
            drawn = clean_latent(output, noisy, signal, noise, self.model.prediction)
            weight = noise.pow(-2)  # this makes the loss that of v-prediction
            if not self.recipe.plain_loss:
                weight = weight.clamp(max=_TOP_LOSS_WEIGHT) * calm_weights(events.objects)
            losses.append((weight * (drawn - target).square()).mean())
            if len(losses) < len(window):
                with torch.no_grad():  # `drawn` has glimpsed the target, so sample as the env does
                    own = self.sampler(reading, torch.randn_like(target))
                past = torch.cat([past[:, 1:], own[:, None]], 1)
        return {"loss": torch.stack(losses).mean(), "teacher_forced": losses[0].detach()}

    def sample_frames(self) -> np.ndarray:
        return self._picture()

    def _times(self, uniform: Tensor) -> Tensor:
        if self.recipe.plain_loss:
            return 1 - 0.999 * uniform
        return _LEAST_TIME + (1 - _LEAST_TIME) * (uniform / (1 - _PURE_NOISE_SHARE)).clamp(max=1)

    def _draw(self, context: Context, events: Events) -> Tensor:
        return self.sampler.draw(context, events, torch.randn_like(context.latents[:, 0]))
