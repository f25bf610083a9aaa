"""Train a mapped world's denoiser, and distil it into a one-step student on its own rollouts.

The student starts as the teacher's first step, which is the mean. It then dreams each recorded
window twice, and the energy score pulls both dreams towards the real one and pushes them apart.
At full repulsion that score is least when dreams and recordings have the same distribution, at
every step of the rollout. A squared error would be least for the mean again, which is a blur.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from neural_doom_env.data.album import Album
from neural_doom_env.model.picture.autoencoder import CELL
from neural_doom_env.model.picture.denoiser import Cues, SketchDenoiser, SketchStudent, cues
from neural_doom_env.model.picture.sampler import MAX_CONTEXT_NOISE, signal_and_noise
from neural_doom_env.training.loop import Stage

_ROLLOUTS = (1, 2, 4, 4, 8)  # a batch has one of these lengths, and always as many steps in all
_PURE_NOISE_SHARE = 0.3  # every sampler starts there, and the student too
_QUIET = 0.05  # a cell's squared difference below this is rounding


class Window(NamedTuple):
    """Steps that follow each other. Every tensor is [steps, B, ...]."""

    cues: Cues
    departures: Tensor


class Reel(NamedTuple):
    album: Album
    latents: Tensor  # [N, 2, rows, columns, C], as in `Games`

    def window(self, size: int, steps: int, rng: np.random.Generator, validation: bool) -> Window:
        """One that would run over an episode's end repeats its last step."""
        album, age = self.album, self.album.games.age
        rows = album.rows(validation)
        chosen = [torch.from_numpy(rng.choice(rows[age[rows] > 0], size))]
        for _ in range(steps - 1):
            following = (chosen[-1] + 1) % len(age)
            chosen.append(following.where(age[following] > 0, chosen[-1]))
        rows = torch.cat(chosen)
        (last, last_sketched), (own, sketched) = (
            self.latents[x].float().unbind(1) for x in (rows - 1, rows)
        )
        told = cues(album.games_at(rows - 1), album.games_at(rows), sketched, last - last_sketched)
        told = Cues(*(x.unflatten(0, (steps, size)) for x in told))
        return Window(told, (own - sketched).unflatten(0, (steps, size)))


class TeacherStage(Stage):
    name = "denoiser"

    def __init__(self, model: SketchDenoiser, reel: Reel) -> None:
        super().__init__()
        self.model, self.reel = model, reel

    def batch(self, size: int, rng: np.random.Generator, validation: bool) -> Window:
        return self.reel.window(size, 1, rng, validation)

    def forward(self, window: Window) -> dict[str, Tensor]:
        told, clean = Cues(*(x[0] for x in window.cues)), window.departures[0]
        time, blur = torch.rand(2, len(clean), 1, 1, 1, device=clean.device)
        time, blur = (time / (1 - _PURE_NOISE_SHARE)).clamp(max=1), MAX_CONTEXT_NOISE * blur**2
        signal, noise = signal_and_noise(time, self.model.noise_shift)
        told = told._replace(before=told.before + blur * torch.randn_like(clean))
        noisy = signal * clean + noise * torch.randn_like(clean)
        guess = self.model(noisy, time.flatten(), self.model.read(told, blur.flatten()))
        return {"loss": (guess - clean).square().mean()}


def distance(a: Tensor, b: Tensor, weights: Tensor) -> Tensor:
    """Between latents [..., rows, columns, C]: cell by cell with `weights`, and frame by frame."""
    cells = (a - b).square().sum(-1) + _QUIET
    return (weights * cells.sqrt()).mean() + cells.mean((-2, -1)).sqrt().mean()


class StudentStage(Stage):
    name = "student"
    weights: Tensor

    def __init__(self, model: SketchStudent, reel: Reel, repulsion: float) -> None:
        super().__init__()
        self.model, self.reel, self.repulsion = model, reel, repulsion
        weights = torch.nn.functional.avg_pool2d(reel.album.weights()[None], CELL)[0]
        self.register_buffer("weights", weights, persistent=False)

    def batch(self, size: int, rng: np.random.Generator, validation: bool) -> Window:
        steps = int(rng.choice(_ROLLOUTS))
        return self.reel.window(max(size // steps, 1), steps, rng, validation)

    def forward(self, window: Window) -> dict[str, Tensor]:
        twice, real = Cues(*(torch.cat([x, x], 1) for x in window.cues)), window.departures
        dreams = [twice.before[0]]
        for step in range(len(real)):
            told = Cues(*(x[step] for x in twice))._replace(before=dreams[-1].detach())
            noise = torch.randn(len(told.before), self.model.random_numbers, device=real.device)
            dreams.append(self.model(told, noise))
        first, second = torch.stack(dreams[1:]).chunk(2, 1)
        pull = distance(first, real, self.weights) + distance(second, real, self.weights)
        return {
            "loss": (pull - self.repulsion * distance(first, second, self.weights)) / 2,
            # 1 for the game's own variety, and 0 for a student that draws the mean.
            "spread": ((first - second).norm() / (first - real).norm()).detach(),
            "error": (first - real).detach().square().mean(),
        }
