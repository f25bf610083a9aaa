"""The latents that an agent may observe in the base: the principal components of a frame's cells.

The diffusion model's own are of no use to it, since they hold only what the sketch lacks.
"""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from neural_doom_env.kernels.drawing.fields import CELL, HEIGHT, WIDTH
from neural_doom_env.kernels.frames import to_frames, to_pixels

LATENT_SHAPE = (8, HEIGHT // CELL, WIDTH // CELL)


def fit_basis(frames: np.ndarray) -> np.ndarray:
    """[N, HEIGHT, WIDTH, 3] -> their cells' mean, and then components as long as their spreads."""
    cells = F.pixel_unshuffle(to_pixels(torch.from_numpy(frames)), CELL).transpose(0, 1).flatten(1)
    variances, axes = torch.linalg.eigh(cells.cov())
    components = (axes * variances.clamp(min=1e-8).sqrt()).T.flip(0)[: LATENT_SHAPE[0]]
    return torch.cat([cells.mean(1)[None], components]).contiguous().numpy()


class PatchCode:
    def __init__(self, basis: np.ndarray) -> None:
        self._mean, self._axes = torch.tensor(basis).split([1, len(basis) - 1])

    def to(self, device: torch.device) -> "PatchCode":
        self._mean, self._axes = self._mean.to(device), self._axes.to(device)
        return self

    def encode(self, pixels: Tensor) -> Tensor:
        """[B, 3, H, W], from 0 to 1 -> [B, *LATENT_SHAPE]"""
        if pixels.shape[2:] != (HEIGHT, WIDTH):
            pixels = F.adaptive_avg_pool2d(pixels, (HEIGHT, WIDTH))
        duals = self._axes / self._axes.square().sum(1, keepdim=True)
        return F.conv2d(pixels, duals.view(-1, 3, CELL, CELL), -duals @ self._mean[0], CELL)

    def encode_frames(self, frames: Tensor) -> Tensor:
        """The same for [B, H, W, 3] uint8, of which a CPU's cache holds a few at a time."""
        parts = frames.split(16 if frames.is_cpu else len(frames))
        return torch.cat([self.encode(to_pixels(x)) for x in parts]).contiguous()

    def decode(self, latents: Tensor) -> Tensor:
        """-> frames [B, HEIGHT, WIDTH, 3] uint8"""
        cells = latents.permute(0, 2, 3, 1) @ self._axes + self._mean
        return to_frames(F.pixel_shuffle(cells.permute(0, 3, 1, 2), CELL))
