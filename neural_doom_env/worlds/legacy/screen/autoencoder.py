"""Frames to latents and back, eight pixels to a cell."""

import torch
import torch.nn.functional as F
from diffusers import ConfigMixin, ModelMixin
from diffusers.configuration_utils import register_to_config
from torch import Tensor, nn

from neural_doom_env.worlds.legacy.screen.backdrop import Backdrop

PATCH = 8

# Roughly the mean and spread of Doom's pixels.
_MEAN, _SPREAD = 0.3, 0.25


class CellBlock(nn.Module):
    """A residual MLP on each cell. 1x1 convolutions give a CPU the most weights for its time."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.up = nn.Conv2d(width, 2 * width, 1)
        self.down = nn.Conv2d(2 * width, width, 1)

    def forward(self, x: Tensor) -> Tensor:
        return self.down(F.relu(self.up(x), inplace=True)).add_(x)


class Autoencoder(ModelMixin, ConfigMixin):
    config_name = "config.json"
    scale: Tensor

    @register_to_config
    def __init__(
        self,
        latent_shape: tuple[int, int, int],
        encoder_width: int,
        decoder_width: int,
        decoder_blocks: int,
        backdrop_rows: int = 0,
        backdrop_columns: int = 0,
    ) -> None:
        super().__init__()
        channels, rows, columns = latent_shape
        self.encoder = nn.Sequential(
            nn.Conv2d(3, encoder_width // 2, 4, stride=4),
            nn.ReLU(inplace=True),
            nn.Conv2d(encoder_width // 2, encoder_width, 4, stride=2, padding=1),
        )
        self.encoder_top = nn.Sequential(
            CellBlock(encoder_width), nn.Conv2d(encoder_width, channels, 1)
        )
        self.decoder_stem = nn.Conv2d(channels, decoder_width, 3, padding=1)
        self.decoder = nn.Sequential(
            *(CellBlock(decoder_width) for _ in range(decoder_blocks)),
            nn.Conv2d(decoder_width, PATCH * PATCH * 3, 1),
        )
        # Both halves know where a cell is, so whatever is always there costs the latent nothing.
        self.encoder_position = nn.Parameter(torch.zeros(rows, columns, encoder_width))
        self.decoder_position = nn.Parameter(torch.zeros(rows, columns, decoder_width))
        self.backdrop = (
            Backdrop(backdrop_rows, backdrop_columns, decoder_width) if backdrop_rows else None
        )
        # One scale for all channels: normalising each would blow the quiet ones up into noise.
        self.register_buffer("scale", torch.ones(()))

    def encode(self, pixels: Tensor) -> Tensor:
        """Pixels [B, 3, H, W] from 0 to 1 -> latents [B, C, H/8, W/8] of about unit size."""
        x = self.encoder((pixels - _MEAN) / _SPREAD) + self.encoder_position.permute(2, 0, 1)
        return self.encoder_top(x) / self.scale

    def decode(
        self,
        latents: Tensor,
        shrink: int = 1,
        heading: Tensor | None = None,
    ) -> Tensor:
        """Latents [B, C, H/8, W/8] -> pixels [B, 3, H/shrink, W/shrink], channels last, unclamped.

        The last layer is linear, so averaging its weights shrinks the picture before it is drawn.
        With a `heading` [B], walls and floor get their texture.
        """
        x = self.decoder_stem((latents * self.scale).contiguous(memory_format=torch.channels_last))
        x = x.add_(self.decoder_position.permute(2, 0, 1))
        *blocks, last = self.decoder
        for block in blocks:
            x = block(x)
        side = PATCH // shrink
        weight, bias = (
            _SPREAD * p.reshape(side, shrink, side, shrink, 3, -1).mean((1, 3)).flatten(0, 2)
            for p in last.parameters()
        )
        x = x.permute(0, 2, 3, 1)
        patches = F.linear(x, weight, bias[:, 0] + _MEAN).unflatten(3, (side, side * 3))
        # A pixel shuffle that moves whole rows of a patch, not single numbers.
        batch, rows, columns, _ = x.shape
        pixels = patches.transpose(2, 3).reshape(batch, rows * side, columns * side, 3)
        if self.backdrop and heading is not None:
            pixels = self.backdrop.add_to(pixels, x, heading, shrink)
        return pixels.permute(0, 3, 1, 2)
