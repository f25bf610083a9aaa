"""Train the autoencoder, so that its latent is mostly about the objects."""

from typing import NamedTuple

import numpy as np
import torch
from accelerate.utils import send_to_device
from torch import Tensor

from neural_doom_env.data.episode import CHUNK, Episode
from neural_doom_env.data.motion import at_home, headings
from neural_doom_env.data.objects import pixel_weights
from neural_doom_env.kernels.frames import to_frames, to_pixels
from neural_doom_env.model.legacy.autoencoder import Autoencoder
from neural_doom_env.model.legacy.hud import digit_boxes
from neural_doom_env.reports.pictures import grid
from neural_doom_env.training.loop import Stage

# With noise on the latent and a price on its size, only what the loss cares about is worth
# encoding, and the more it matters the larger it gets. The denoiser's plain loss then follows.
_LATENT_NOISE = 0.25
_LATENT_PRICE = 0.01
_ROAMING_PRICE, _LEVEL_PRICE = 0.003, 0.001  # where the player walks, the walls are the game too
_DIGIT_WEIGHT = 8.0

_SCALE_FRAMES = 512
_FRAMES_PER_CHUNK = 4  # unpacking a whole chunk for one frame would cost more than the training

# The backdrop is true only from where an episode begins. Counting every frame from elsewhere would
# wash it out; counting none would make it too sure of itself.
_AWAY_SHARE = 0.3


class Pictures(NamedTuple):
    frames: Tensor  # [B, H, W, 3]
    weights: Tensor  # [B, H, W], of the pixels in the loss
    heading: Tensor  # [B]
    textured: Tensor  # [B]: whether the backdrop is drawn


class AutoencoderStage(Stage):
    name = "autoencoder"

    def __init__(
        self,
        model: Autoencoder,
        train: list[Episode],
        validation: list[Episode],
        names: list[str] | None = None,
        level: bool = False,
        roams: bool = False,
    ) -> None:
        super().__init__()
        self.model, self.names, self.level = model, names, level
        self.price = _LEVEL_PRICE if level else _ROAMING_PRICE if roams else _LATENT_PRICE
        self.episodes = {False: train, True: validation}
        self.ends = {
            key: np.cumsum([e.header.frames for e in group]) for key, group in self.episodes.items()
        }

    def batch(self, size: int, rng: np.random.Generator, validation: bool) -> Pictures:
        parts, ends = [], self.ends[validation]
        for row in rng.integers(ends[-1], size=-(-size // _FRAMES_PER_CHUNK)):
            index = int(np.searchsorted(ends, row, side="right"))
            episode = self.episodes[validation][index]
            start = (row - ends[index] + episode.header.frames) // CHUNK * CHUNK
            chunk = episode.frames(start, start + CHUNK)
            chosen = rng.integers(len(chunk), size=_FRAMES_PER_CHUNK)
            rows = start + chosen
            textured = at_home(episode)[rows] | (rng.random(len(rows)) < _AWAY_SHARE)
            weights = pixel_weights(episode, rows, self.names)
            for box in digit_boxes(*weights.shape[1:]) if self.level else ():
                weights[:, *box] = _DIGIT_WEIGHT
            parts.append((chunk[chosen], weights, headings(episode)[rows], textured))
        return Pictures(*(torch.from_numpy(np.concatenate(x)) for x in zip(*parts, strict=True)))

    def forward(self, batch: Pictures) -> dict[str, Tensor]:
        frames, weights, heading, textured = batch
        pixels = to_pixels(frames)
        latents = self.model.encode(pixels)
        noised = latents + _LATENT_NOISE * torch.randn_like(latents)
        redrawn = self.model.decode(noised, heading=heading, textured=textured)
        error = (redrawn - pixels).permute(0, 2, 3, 1).square()
        size = latents.square().mean()
        return {
            "loss": (error * weights[..., None]).mean() + self.price * size,
            "psnr": -10 * error.detach().mean().log10(),
            "latent_size": size.detach().sqrt(),
        }

    @torch.no_grad()
    def set_scale(self) -> None:
        """After training: bring the latents to unit size, as the denoiser's noise assumes."""
        frames = self.batch(_SCALE_FRAMES, np.random.default_rng(0), validation=False).frames
        latents = self.model.encode(to_pixels(frames.to(self.model.device)))
        self.model.scale *= latents.square().mean().sqrt()

    def sample_frames(self) -> np.ndarray:
        batch = send_to_device(self.batch(32, np.random.default_rng(1), True), self.model.device)
        redrawn = self.model.decode(self.model.encode(to_pixels(batch.frames)), 1, batch.heading)
        rows = (batch.frames, to_frames(redrawn))
        return grid([row[::_FRAMES_PER_CHUNK].cpu().numpy() for row in rows])
