"""The picture half of a step: from a state to its latents, and from those to a frame."""

import dataclasses

import torch
from torch import Tensor

from neural_doom_env.kernels.frames import shrink_for, to_frames, to_pixels
from neural_doom_env.worlds.legacy.mapped.autoencoder import STRIDE, SketchAutoencoder
from neural_doom_env.worlds.legacy.mapped.compose import compose
from neural_doom_env.worlds.legacy.mapped.decoder import paint
from neural_doom_env.worlds.legacy.mapped.denoiser import SketchDenoiser, SketchStudent, cues
from neural_doom_env.worlds.legacy.mapped.games import Games
from neural_doom_env.worlds.legacy.mapped.sketch import Screen
from neural_doom_env.worlds.legacy.mapped.sketcher import Poser
from neural_doom_env.worlds.pixels.cells import CELL
from neural_doom_env.worlds.sampler import DDIM

_MOST_ZOOM = 4


@dataclasses.dataclass(eq=False)
class Artist:
    sketcher: Poser
    autoencoder: SketchAutoencoder
    denoiser: SketchDenoiser
    student: SketchStudent | None
    steps: int  # of denoising. The student, if there is one, takes their place

    def __post_init__(self) -> None:
        channels, rows, columns = self.autoencoder.config["latent_shape"]
        self.screen, self.ddim = (
            Screen(rows * CELL, columns * CELL),
            DDIM(self.denoiser, self.steps),
        )
        self.normals = self.student.random_numbers if self.student else channels * rows * columns

    def sketched(self, games: Games) -> Tensor:
        """The latents of their sketches [B, rows, columns, C]."""
        scene, screen = self.sketcher.scene(games), self.screen._replace(stride=STRIDE)
        return self.autoencoder.encode(self.sketcher.draw(scene, screen))

    def seen(self, games: Games, frames: Tensor) -> Games:
        """With the latents of their real `frames` [B, H, W, 3]."""
        latent = self.autoencoder.encode(frames[:, ::STRIDE, ::STRIDE] / 255)
        return games._replace(latents=torch.stack([latent, self.sketched(games)], 1))

    def next_latents(self, last: Games, games: Games, noise: Tensor) -> Tensor:
        """Sample those of `games`, which follow `last`, from `noise` [B, normals]."""
        sketched = self.sketched(games)
        told = cues(last, games, sketched, last.latents[:, 0] - last.latents[:, 1])
        if self.student:
            departure = self.student(told, noise)
        else:
            reading = self.denoiser.read(told, torch.zeros_like(games.age))
            departure = self.ddim(reading, noise.reshape(sketched.shape))
        return torch.stack([sketched + departure, sketched], 1)

    def frames(self, games: Games, size: tuple[int, int]) -> Tensor:
        """[B, *size, 3] uint8. A larger size has a finer sketch, and a smaller one less paint."""
        own = self.screen[:2]
        sides = zip(own, size, strict=True)
        zoom = min(max(-(-new // old) for old, new in sides), _MOST_ZOOM)
        shrink = shrink_for(CELL, own, size)
        screen = Screen(own[0] * zoom, own[1] * zoom, shrink=shrink)
        sketch = self.sketcher.draw(self.sketcher.scene(games), screen)
        frames = compose(paint(self.autoencoder.decoder(shrink), games.latents), sketch)
        return frames if frames.shape[1:3] == size else to_frames(to_pixels(frames), size)
