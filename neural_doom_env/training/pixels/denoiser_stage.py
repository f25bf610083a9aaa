"""Train a pixels world's denoiser: teacher forcing with noise on the context, or its own frames."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from accelerate.utils import send_to_device
from torch import Tensor

from neural_doom_env.data.timeline import Step, Timeline
from neural_doom_env.kernels.frames import to_frames
from neural_doom_env.manifest import Sampling
from neural_doom_env.reports.pictures import grid
from neural_doom_env.training.loop import Stage
from neural_doom_env.training.pixels.classes import centres
from neural_doom_env.training.presets import Recipe
from neural_doom_env.worlds.pixels.denoiser import Reading
from neural_doom_env.worlds.pixels.past import Past, to_columns
from neural_doom_env.worlds.pixels.surprises import softened
from neural_doom_env.worlds.pixels.world import Painter
from neural_doom_env.worlds.sampler import clean_latent, signal_and_noise

TEACHER_STEPS = 4  # as in the paper

_LEAST_TIME = 0.05  # few-step sampling never goes lower
_PURE_NOISE_SHARE = 0.1  # every sample starts there
_SURVEY_STEPS = 16  # for each surprise
_FADE, _GHOST, _KNOTS = 0.8, 0.3, 6
_TOP_LOSS_WEIGHT = 3.0
_QUIET = 4.0  # a column's summed squared error below this is rounding
_PICTURED_STEPS = (1, 2, 4, 8, 12, 16, 24, 32)


def noised(latents: Tensor, level: Tensor) -> Tensor:
    """[B, K, C, H, W], with noise of each game's `level` [B]."""
    return latents + level.view(-1, 1, 1, 1, 1) * torch.randn_like(latents)


def haunted(latents: Tensor, level: Tensor) -> Tensor:
    """[B, K, C, H, W], faded in places, and with ghosts of another game, by each `level` [B].

    White noise hardly touches a monster. From this, a denoiser learns to bring back what is faint
    and to drop what is fainter, so that its own small errors do not add up.
    """
    knots = torch.rand(len(latents), 2, _KNOTS, device=latents.device)
    shares = (F.interpolate(3 * knots - 1, latents.shape[-1], mode="linear")).clamp(0, 1)
    fade, ghost = (shares * level[:, None, None])[:, :, None, None, None].unbind(1)
    return latents * (1 - _FADE * fade) + _GHOST * ghost * latents.roll(1, 0)


def distance(a: Tensor, b: Tensor) -> Tensor:
    """Between columns [B, columns, D]. It pulls as hard on a far monster as on a near one, and it
    is least for the likeliest outcome, where a squared error is least for a blur of them all."""
    return ((a - b).square().sum(-1) + _QUIET).sqrt().mean()


def calm(past: Past) -> Tensor:
    """A loss's weight [B, 1, 1, 1], or a near monster's flicker would drown out every far one."""
    return 1 / (0.25 + past.latents[:, -1].square().mean((1, 2, 3), keepdim=True))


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
    """A window's first step sees real frames. Later ones see them as the denoiser has just drawn
    them: with its own kind of mistakes, and yet of the same story as the recording."""

    name, knows_surprises = "denoiser", True

    def __init__(
        self, model: Any, timelines: tuple[Timeline, Timeline], decode: Callable, recipe: Recipe
    ) -> None:
        super().__init__(timelines, recipe.rollout, decode)
        self.model, self.recipe = model, recipe

    def painter(self) -> Painter:
        return Painter(self.model, None, Sampling(TEACHER_STEPS, guidance=self.recipe.guidance))

    def forward(self, window: list[Step]) -> dict[str, Tensor]:
        last: Any = None
        recipe, model, losses, errors = self.recipe, self.model, [], []
        for step in window:
            past, target = step.after(*last) if last else step
            doubt, seen, time = torch.rand(3, len(target), device=target.device)
            seen = seen >= recipe.context_dropout
            level = recipe.context_noise * doubt * seen
            if len(window) > 1 and recipe.context_noise:
                context = noised(haunted(past.latents, doubt), level * torch.rand_like(level) ** 2)
            else:
                context = noised(past.latents, level)
            reading = model.read(past._replace(latents=context * seen.view(-1, 1, 1, 1, 1)), level)
            reading, loss = self._told(reading, to_columns(target))
            time = self._times(time)
            signal, noise = signal_and_noise(time.view(-1, 1, 1, 1), model.noise_shift)
            noisy = signal * target + noise * torch.randn_like(target)
            output = model(noisy, time, reading)
            last = past.latents, clean_latent(output, noisy, signal, noise, model.prediction)
            error, weight = (last[1] - target) ** 2, noise.pow(-2)  # v-prediction's loss
            if not recipe.plain_loss:
                weight = weight.clamp(max=_TOP_LOSS_WEIGHT) * calm(past)
            losses.append((weight * error).mean() + loss)
            errors.append(error.detach().mean())
        return {"loss": torch.stack(losses).mean(), "teacher_forced": errors[0]}

    def _told(self, reading: Any, real: Tensor) -> tuple[Any, Tensor | float]:
        """Of the surprises in the `real` columns; and the loss of its guess and of their odds."""
        if not isinstance(reading, Reading):
            return reading, 0.0
        loss = distance(reading.guess, real)
        if self.model.config["choices"] and self.knows_surprises:
            chosen, odds = self.model.surprises.follow(reading.tokens, real - reading.guess)
            reading, loss = self.model.surprised(reading, chosen), loss + odds
        return reading, loss / 16

    def _times(self, uniform: Tensor) -> Tensor:
        if self.recipe.plain_loss:
            return 1 - 0.999 * uniform
        return _LEAST_TIME + (1 - _LEAST_TIME) * (uniform / (1 - _PURE_NOISE_SHARE)).clamp(max=1)


class GuessStage(DenoiserStage):
    """A new denoiser's first steps. Only once it can guess can anything surprise it."""

    name, knows_surprises = "guess", False

    @torch.no_grad()
    def find_surprises(self) -> None:
        """They are the centres of what its guess leaves."""
        model, usual = self.model, self.model.surprises.usual
        rng, found = np.random.default_rng(0), []
        for _ in range(_SURVEY_STEPS):
            step = self.timelines[0].windows(len(usual), 1, rng)[0]
            past, target = send_to_device(step, model.device)
            guess = model.read(past, torch.zeros_like(past.age)).guess
            found.append(softened(to_columns(target) - guess).flatten(0, 1).cpu())
        middles = centres(torch.cat(found), len(usual))
        usual.copy_(middles[middles.norm(dim=1).argsort()])
