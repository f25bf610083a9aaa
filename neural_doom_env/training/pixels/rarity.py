"""Which pixels matter, told without labels: small things whose colour is rare in their place.

A far monster is a few pixels among walls and floor. With a plain loss it vanishes while PSNR stays
high.
"""

from collections.abc import Iterable

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from neural_doom_env.objects import look_up
from neural_doom_env.worlds.pixels.autoencoder import cells_in
from neural_doom_env.worlds.pixels.cells import CELL

_COLOURS = 2**12
_COMMON, _RARE = 3.5, 5.5  # in nats, over a pixel and its neighbours
_TOP_WEIGHT, _CROWDING = 160, 25
_SPECKS, _NEAR = 3.5, 0.3


class Rarity(nn.Module):
    first: Tensor  # [H, W]: where each pixel's cell begins in `surprise`
    surprise: Tensor  # [cells * colours]

    def __init__(self, height: int, width: int, batches: Iterable[Tensor]) -> None:
        """From some batches of frames [B, H, W, 3]."""
        super().__init__()
        rows, columns = torch.arange(height) // CELL, torch.arange(width) // CELL
        first = (rows[:, None] * cells_in(width) + columns) * _COLOURS
        self.register_buffer("first", first.int(), persistent=False)
        counts = torch.ones(cells_in(height) * cells_in(width), _COLOURS)
        for frames in batches:
            counts.view(-1).add_(self._bins(frames).flatten().bincount(minlength=counts.numel()))
        surprise = (counts.sum(1, keepdim=True) / counts).log().flatten()
        self.register_buffer("surprise", surprise, persistent=False)

    def forward(self, frames: Tensor) -> Tensor:
        """[B, H, W, 3] -> each pixel's weight in a loss [B, H, W]."""
        surprise = F.avg_pool2d(
            look_up(self.surprise, self._bins(frames))[:, None], 2, ceil_mode=True
        )
        rare = ((surprise - _COMMON) / (_RARE - _COMMON)).clamp(0, 1)
        # A flash or a near monster is rare too, but needs no help.
        crowd = F.avg_pool2d(
            F.avg_pool2d(rare, 4, ceil_mode=True), 3, 1, 1, count_include_pad=False
        )
        crowd = F.interpolate(crowd, rare.shape[2:], mode="bilinear")
        # A lone speck is a wall's grain. And legs of the floor's colour belong to a rare head.
        solid = rare * (_SPECKS * F.avg_pool2d(rare, 3, 1, 1)).clamp(max=1) ** 2
        near = F.avg_pool2d(F.max_pool2d(solid**2, 5, 1, 2), 3, 1, 1)
        weights = 1 + _TOP_WEIGHT * solid.maximum(_NEAR * near) / (1 + _CROWDING * crowd)
        return F.interpolate(weights, frames.shape[1:3])[:, 0]

    def _bins(self, frames: Tensor) -> Tensor:
        red, green, blue = (frames & 0xF0).permute(3, 0, 1, 2).contiguous().int()
        return (red << 4).add_(green).add_(blue >> 4).add_(self.first)
