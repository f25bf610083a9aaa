"""The noise schedule, and DDIM. Time runs from 0, a clean latent, to 1, pure noise."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor

from neural_doom_env.kernels.latents import blend
from neural_doom_env.model.legacy.conditioning import Context, Events
from neural_doom_env.model.legacy.denoiser import Prediction

Blend = Callable[[Tensor, float, Tensor, float], Tensor]

MAX_CONTEXT_NOISE, NOISE_BUCKETS = 0.7, 10  # the paper's noise augmentation


def signal_and_noise(time: Tensor, shift: float) -> tuple[Tensor, Tensor]:
    """The weights of a cosine schedule whose noise-to-signal ratio is `shift` times the usual.

    Objects stand far above the latent's unit scale, so they are decided at high noise.
    """
    signal, noise = (torch.pi / 2 * (1 - time)).sin(), shift * (torch.pi / 2 * time).sin()
    norm = torch.hypot(signal, noise)
    return signal / norm, noise / norm


def clean_latent(
    output: Tensor, noisy: Tensor, signal: Tensor, noise: Tensor, prediction: Prediction
) -> Tensor:
    return output if prediction == "latent" else signal * noisy - noise * output


class Sampler:
    """DDIM with trailing spacing. Each update is linear in the latent and the network's output."""

    def __init__(
        self, denoiser: Any, steps: int, guidance: float = 1.0, context_noise: float = 0.0
    ) -> None:
        self.denoiser, self.guidance, self.context_noise = denoiser, guidance, context_noise
        times = torch.linspace(1, 0, steps + 1, dtype=torch.float64, device="cpu")
        signals, noises = signal_and_noise(times, denoiser.noise_shift)
        weights = zip(signals.tolist(), noises.tolist(), strict=True)
        self.updates: list[tuple[float, float, float]] = []  # time, and the two weights
        for time, ((signal, noise), (next_signal, next_noise)) in zip(
            times.tolist(), pairwise(weights), strict=False
        ):
            keep = next_noise / noise
            clean = next_signal - keep * signal
            if denoiser.prediction == "v":
                keep, clean = keep + clean * signal, -clean * noise
            self.updates.append((time, keep, clean))

    def draw(self, context: Context, events: Events, noise: Tensor, blend: Blend = blend) -> Tensor:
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
        return self(self.denoiser.read(context, events, bucket), noise, blend, blind)

    def __call__(
        self, reading: Any, noise: Tensor, blend: Blend = blend, blind: Any = None
    ) -> Tensor:
        latent = noise
        for time, keep, take in self.updates:
            times = latent.new_full(latent.shape[:1], time)
            output = self.denoiser(latent, times, reading)
            if blind is not None:
                output = self.denoiser(latent, times, blind).lerp(output, self.guidance)
            latent = blend(latent, keep, output, take)
        return latent
