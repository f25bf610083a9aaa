"""Distil the denoiser into a one-step student, on the student's own rollouts.

The student starts as the teacher's first step, which is the mean. It then dreams each recorded
window twice, and the energy score pulls both dreams towards the real one and pushes them apart.
At full repulsion that score is least when dreams and recordings have the same distribution, at
every step of the rollout. A squared error would be least for the mean again, which is a blur.
"""

import numpy as np
import torch
import torch.nn.functional as F
from accelerate.utils import recursively_apply
from torch import Tensor

from neural_doom_env.data.timeline import Timeline
from neural_doom_env.model.legacy.autoencoder import Autoencoder
from neural_doom_env.model.legacy.conditioning import Context, Events
from neural_doom_env.model.legacy.student import Student
from neural_doom_env.training.loop import Stage
from neural_doom_env.training.windows import Step, Windows, dream, dream_picture

_ROLLOUTS = (1, 2, 2, 4, 8)  # a batch has one of these lengths, and always as many steps in all

# At 1 the dreams are as varied as the game, and this small a network then draws stray limbs.
# This makes them about as varied as the teacher's.
_REPULSION = 0.68
_LEVEL_REPULSION = 0.2  # it cannot draw a wall's detail, and would make up for that with streaks

# A latent has unit size. A far monster's squares sum to about 300, and a near one's to 20,000.
_QUIET = 13.0  # for each column: differences below this are the background's


def distance(a: Tensor, b: Tensor) -> Tensor:
    """Between latents [T, B, C, H, W]: cell by cell, and over strips of the screen.

    The strips' logarithm keeps a near monster's flicker from drowning out every far one.
    """
    cells = (a - b).square().sum(2)
    strips = F.avg_pool1d(cells.sum(2), 3, stride=1, padding=1)
    return (cells + 1).sqrt().mean() + (strips / _QUIET).log1p().mean()


def energy_score(
    first: Tensor, second: Tensor, real: Tensor, repulsion: float = _REPULSION
) -> Tensor:
    return (
        distance(first, real) + distance(second, real) - repulsion * distance(first, second)
    ) / 2


class DistillationStage(Stage):
    name = "student"

    def __init__(
        self, model: Student, train: Timeline, validation: Timeline, autoencoder: Autoencoder
    ) -> None:
        super().__init__()
        self.model = model
        self.repulsion = _LEVEL_REPULSION if train.layout.scenario.is_level else _REPULSION
        self.windows = {
            key: [Windows(timeline, steps) for steps in _ROLLOUTS]
            for key, timeline in ((False, train), (True, validation))
        }
        self._picture = lambda: dream_picture(self._draw, validation, autoencoder)

    def batch(self, size: int, rng: np.random.Generator, validation: bool) -> list[Step]:
        windows = self.windows[validation][rng.integers(len(_ROLLOUTS))]
        return windows.sample(max(size // windows.steps, 1), rng)

    def forward(self, window: list[Step]) -> dict[str, Tensor]:
        twice = recursively_apply(lambda x: torch.cat([x, x]), window)
        dreams = torch.stack(list(dream(self._draw, twice))).float()
        real = torch.stack([step.target for step in window])
        first, second = dreams.chunk(2, 1)
        return {
            "loss": energy_score(first, second, real, self.repulsion),
            # Both are 1 for the game's own variety, and less for one that draws the mean.
            "spread": ((first - second).norm() / (first - real).norm()).detach(),
            "last_size": first[-1].detach().norm() / real[-1].norm(),
        }

    def sample_frames(self) -> np.ndarray:
        return self._picture()

    def _draw(self, context: Context, events: Events) -> Tensor:
        shape = (len(context.heading), self.model.random_numbers)
        return self.model(context, events, torch.randn(shape, device=context.heading.device))
