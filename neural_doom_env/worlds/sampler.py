"""The noise schedule, and DDIM. Time runs from 0, a clean latent, to 1, pure noise."""

from itertools import pairwise
from typing import Any

import torch
from torch import Tensor

MAX_CONTEXT_NOISE = 0.7  # the paper's noise augmentation


def signal_and_noise(time: Tensor, shift: float) -> tuple[Tensor, Tensor]:
    """The weights of a cosine schedule whose noise-to-signal ratio is `shift` times the usual."""
    signal, noise = (torch.pi / 2 * (1 - time)).sin(), shift * (torch.pi / 2 * time).sin()
    norm = torch.hypot(signal, noise)
    return signal / norm, noise / norm


class DDIM:
    """With trailing spacing. Each update is linear in the latent and the network's output."""

    def __init__(self, denoiser: Any, steps: int, guidance: float = 1.0) -> None:
        self.denoiser, self.guidance = denoiser, guidance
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

    def __call__(self, reading: Any, noise: Tensor, blind: Any = None) -> Tensor:
        latent = noise
        for time, keep, take in self.updates:
            times = latent.new_full(latent.shape[:1], time)
            output = self.denoiser(latent, times, reading)
            if blind is not None:
                output = self.denoiser(latent, times, blind).lerp(output, self.guidance)
            latent = torch.add(keep * latent, output, alpha=take)
        return latent


def clean_latent(
    output: Tensor, noisy: Tensor, signal: Tensor, noise: Tensor, prediction: str
) -> Tensor:
    return output if prediction == "latent" else signal * noisy - noise * output
