"""Train the denoiser: teacher forcing, noise on the context, and then its own frames."""

from collections.abc import Callable

import numpy as np
import torch
from accelerate.utils import send_to_device
from torch import Tensor

from neural_doom_env.data.timeline import Timeline
from neural_doom_env.kernels.frames import to_frames
from neural_doom_env.model.conditioning import Context, Events
from neural_doom_env.model.denoiser import Denoiser
from neural_doom_env.model.sampler import Sampler, clean_latent, signal_and_noise
from neural_doom_env.pictures import grid
from neural_doom_env.scenario import KILLS
from neural_doom_env.training.loop import Stage

# The paper's noise augmentation.
MAX_CONTEXT_NOISE = 0.7
NOISE_BUCKETS = 10

_KILL_WEIGHT = 3.0  # the denoiser is told of a kill, so seeing more of them biases nothing
_LEAST_TIME = 0.2  # few-step sampling never goes lower
_PURE_NOISE_SHARE = 0.4  # every sample starts there
_TOP_LOSS_WEIGHT = 3.0
_FILLED_ENERGY, _FILLED_WEIGHT = 3.0, 3.0

Step = tuple[Context, Events, Tensor]  # and the next latent


def noise_context(latents: Tensor) -> tuple[Tensor, Tensor]:
    """Latents [B, K, C, H, W] -> the same with noise, and the bucket of its level [B]."""
    level = torch.rand(len(latents), device=latents.device)
    noise = MAX_CONTEXT_NOISE * level.view(-1, 1, 1, 1, 1) * torch.randn_like(latents)
    return latents + noise, (level * NOISE_BUCKETS).long()


def cell_weights(target: Tensor) -> Tensor:
    """Latents [B, C, H, W] -> each cell's weight in the loss [B, 1, H, W].

    A cell with something in it counts more, or a monster whose next place is unsure fades into the
    mean. A crowded column counts less, or a near monster's flicker drowns out every far one.
    """
    energy = target.square().mean(1, keepdim=True)
    filled = (energy / _FILLED_ENERGY).clamp(max=1)
    return (1 + _FILLED_WEIGHT * filled) * (1 + energy.mean(2, keepdim=True)).rsqrt()


class DenoiserStage(Stage):
    """A window's first step sees real frames; later ones see what the denoiser drew itself."""

    name = "denoiser"

    def __init__(
        self,
        model: Denoiser,
        train: Timeline,
        validation: Timeline,
        rollout: int,
        denoising_steps: int,
        decode: Callable[[Tensor], Tensor],
    ) -> None:
        super().__init__()
        self.model, self.rollout, self.decode = model, rollout, decode
        self.sampler = Sampler(model, denoising_steps)
        self.timelines = {False: train, True: validation}
        self.odds = {key: self._odds(timeline).cumsum() for key, timeline in self.timelines.items()}

    def _odds(self, timeline: Timeline) -> np.ndarray:
        """How likely a window is to start at each row."""
        fits = timeline.frames_left >= self.rollout
        return fits * np.where(timeline.changes[:, KILLS] > 0, _KILL_WEIGHT, 1.0)

    def batch(self, size: int, rng: np.random.Generator, validation: bool) -> list[Step]:
        timeline, odds = self.timelines[validation], self.odds[validation]
        rows = np.searchsorted(odds, rng.random(size) * odds[-1], side="right")
        return self._window(timeline, rows, self.rollout)

    @staticmethod
    def _window(timeline: Timeline, rows: np.ndarray, steps: int) -> list[Step]:
        return [
            (
                timeline.context(rows + i, 1 if i else None),
                timeline.events(rows + i),
                timeline.latent(rows + i + 1),
            )
            for i in range(steps)
        ]

    def forward(self, window: list[Step]) -> dict[str, Tensor]:
        past, losses = window[0][0].latents, []
        for context, events, target in window:
            noised, bucket = noise_context(past)
            reading = self.model.read(context._replace(latents=noised), events, bucket)
            time = torch.rand(len(target), device=target.device) / (1 - _PURE_NOISE_SHARE)
            time = _LEAST_TIME + (1 - _LEAST_TIME) * time.clamp(max=1)
            signal, noise = signal_and_noise(time.view(-1, 1, 1, 1), self.model.noise_shift)
            noisy = signal * target + noise * torch.randn_like(target)
            output = self.model(noisy, time, reading)
            drawn = clean_latent(output, noisy, signal, noise, self.model.prediction)
            # Unclamped, this weight makes the loss that of v-prediction.
            weight = noise.pow(-2).clamp(max=_TOP_LOSS_WEIGHT)
            weight = weight * cell_weights(target)
            losses.append((weight * (drawn - target).square()).mean())
            if len(losses) < len(window):
                with torch.no_grad():  # `drawn` has glimpsed the target, so sample as the env does
                    own = self.sampler(reading, torch.randn_like(target))
                past = torch.cat([past[:, 1:], own[:, None]], 1)
        return {"loss": torch.stack(losses).mean(), "teacher_forced": losses[0].detach()}

    def sample_frames(self) -> np.ndarray:
        """Pairs of rows: an episode through the autoencoder, and dreamed from its events."""
        timeline = self.timelines[True]
        steps = min(32, timeline.frames_left.max())
        rows = np.random.default_rng(0).choice(np.flatnonzero(timeline.frames_left >= steps), 4)
        window = send_to_device(self._window(timeline, rows, steps), self.model.device)
        past, columns = window[0][0].latents, []
        for step, (context, events, target) in enumerate(window, 1):
            clean = torch.zeros_like(context.actions[:, 0])
            reading = self.model.read(context._replace(latents=past), events, clean)
            drawn = self.sampler(reading, torch.randn_like(target))
            past = torch.cat([past[:, 1:], drawn[:, None]], 1)
            if step in (1, 2, 4, 8, 12, 16, 24, 32):
                pixels = self.decode(torch.stack([target, drawn], 1).flatten(0, 1))
                columns.append(to_frames(pixels).cpu().numpy())
        return grid(list(np.stack(columns, 1)))
