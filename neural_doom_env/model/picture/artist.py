"""The picture half of a step: from a state to its latents, and from those to a frame."""

import dataclasses
import functools

import torch
from torch import Tensor

from neural_doom_env.kernels.compiler.compiled import over_games
from neural_doom_env.kernels.frames import shrink_for, to_pixels
from neural_doom_env.kernels.fused import FusedKernels, Kernels
from neural_doom_env.kernels.sketch import Screen
from neural_doom_env.kernels.sketch_op import Framer
from neural_doom_env.model.picture.autoencoder import CELL, STRIDE, SketchAutoencoder
from neural_doom_env.model.picture.denoiser import SketchDenoiser, SketchStudent, cues
from neural_doom_env.model.picture.sampler import DDIM
from neural_doom_env.model.picture.sketcher import Poser
from neural_doom_env.model.state.games import Games

_MOST_ZOOM = 4


@dataclasses.dataclass(eq=False)
class Artist:
    sketcher: Poser
    autoencoder: SketchAutoencoder
    denoiser: SketchDenoiser
    student: SketchStudent | None
    steps: int  # of denoising. The student, if there is one, takes their place
    kernels: Kernels | FusedKernels = dataclasses.field(default_factory=Kernels)

    def __post_init__(self) -> None:
        channels, rows, columns = self.autoencoder.config["latent_shape"]
        self.screen, self.ddim = (
            Screen(rows * CELL, columns * CELL),
            DDIM(self.denoiser, self.steps),
        )
        self.normals = self.student.random_numbers if self.student else channels * rows * columns
        self._scene, self._framer = (
            over_games(self.sketcher.scene),
            functools.cache(self._framer_for),
        )

    def sketched(self, games: Games) -> Tensor:
        """The latents of their sketches [B, rows, columns, C]."""
        scene, screen = self.sketcher.scene(games), self.screen._replace(stride=STRIDE)
        return self.autoencoder.encode(self.kernels.sketch(self.sketcher.art, scene, screen))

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
        """[B, *size, 3] uint8"""
        frames = self._framer(self.kernels, size)(self._scene(games), games.latents)
        if frames.shape[1:3] == size:
            return frames
        return self.kernels.to_frames(to_pixels(frames), size)

    def _framer_for(self, kernels: Kernels | FusedKernels, size: tuple[int, int]) -> Framer:
        """A larger size has a finer sketch, and a smaller one less paint."""
        own = self.screen[:2]
        sides = zip(own, size, strict=True)
        zoom = min(max(-(-new // old) for old, new in sides), _MOST_ZOOM)
        shrink = shrink_for(CELL, own, size)
        screen = Screen(own[0] * zoom, own[1] * zoom, shrink=shrink)
        return kernels.framer(self.sketcher.art, screen, self.autoencoder.decoder(shrink))
