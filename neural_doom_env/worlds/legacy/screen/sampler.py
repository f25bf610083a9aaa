"""DDIM for a screen-space world, with noise on its past frames and guidance."""

from typing import Any

import torch
from torch import Tensor

from neural_doom_env.worlds.legacy.screen.conditioning import Context, Events
from neural_doom_env.worlds.sampler import DDIM, MAX_CONTEXT_NOISE


class Sampler(DDIM):
    def __init__(
        self, denoiser: Any, steps: int, guidance: float = 1.0, context_noise: float = 0.0
    ) -> None:
        super().__init__(denoiser, steps, guidance)
        self.context_noise = context_noise

    def draw(self, context: Context, events: Events, noise: Tensor) -> Tensor:
        """Noise [B, C, H, W] -> the next latent. Guidance is on past frames, not on actions.

        With `context_noise`, the noise has K more latents' worth for the past: [B, 1 + K, C, H, W].
        """
        clean = torch.zeros_like(context.heading)  # the bucket of a context with no added noise
        bucket, blind = clean, None
        if self.context_noise:
            past = context.latents.add(noise[:, 1:], alpha=self.context_noise)
            context, noise = context._replace(latents=past), noise[:, 0].contiguous()
            buckets = self.denoiser.config.noise_buckets
            bucket = clean + min(int(self.context_noise / MAX_CONTEXT_NOISE * buckets), buckets - 1)
        if self.guidance != 1:
            no_past = context._replace(latents=torch.zeros_like(context.latents))
            blind = self.denoiser.read(no_past, events, clean)
        return self(self.denoiser.read(context, events, bucket), noise, blind)
