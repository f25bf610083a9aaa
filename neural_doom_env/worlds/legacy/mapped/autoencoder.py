"""Frames to latents, and a latent and a sketch to a frame.

For every pixel the decoder gives a colour and a gain, and the pixel is colour + gain * sketch. So
the latent decides where the sketch's grain shows, and paints all that the sketch lacks.
"""

import torch
import torch.nn.functional as F
from diffusers import ConfigMixin, ModelMixin
from diffusers.configuration_utils import register_to_config
from torch import Tensor, nn

from neural_doom_env.worlds.legacy.mapped.decoder import Decoder
from neural_doom_env.worlds.pixels.cells import CELL, to_cells

STRIDE = 2  # the encoder reads every second pixel, so its sketch costs a quarter


class SketchAutoencoder(ModelMixin, ConfigMixin):
    """Its latents are [B, rows, columns, C]."""

    config_name = "config.json"

    @register_to_config
    def __init__(self, latent_shape: list[int], encoder_width: int, width: int) -> None:
        super().__init__()
        channels, rows, columns = latent_shape
        self.encoder = nn.Sequential(
            nn.Linear(3 * (CELL // STRIDE) ** 2, encoder_width),
            nn.ReLU(),
            nn.Linear(encoder_width, channels),
        )
        self.around = nn.Conv2d(2 * channels, width, 3, padding=1)
        self.overall = nn.Linear(2 * channels, width)
        self.position = nn.Parameter(0.1 * torch.randn(rows, columns, width))
        self.middle, self.out = nn.Linear(width, width), nn.Linear(width, CELL * CELL * 4)
        nn.init.zeros_(self.out.weight)
        self.out.bias.data.copy_(torch.tensor([0, 0, 0, 1.0]).repeat(CELL * CELL))

    def encode(self, pixels: Tensor) -> Tensor:
        """Every STRIDE-th pixel [B, H / STRIDE, W / STRIDE, 3], from 0 to 1 -> latents."""
        # The first layer reads 8 * pixels - 2. Its weights are far fewer to scale than the pixels.
        weight, bias = (self.encoder.get_parameter(f"0.{name}") for name in ("weight", "bias"))
        cells = to_cells(pixels, CELL // STRIDE).flatten(3)
        return self.encoder[2](F.linear(cells, 8 * weight, bias - 2 * weight.sum(1)).relu_())

    def read(self, latents: Tensor, sketched: Tensor) -> Tensor:
        """With the sketch's own latents -> a vector for each cell [B, rows, columns, width]."""
        both = torch.cat([latents - sketched, sketched], -1)
        near = self.around(both.permute(0, 3, 1, 2)).permute(0, 2, 3, 1)
        return near.add_(self.position).add_(self.overall(both.mean((1, 2)))[:, None, None])

    def paint(self, vectors: Tensor) -> Tensor:
        """[..., width] -> colours and gains [..., CELL, CELL, 4]."""
        return self.out(self.middle(vectors.relu()).relu_()).unflatten(-1, (CELL, CELL, 4))

    @torch.no_grad()
    def decoder(self, shrink: int) -> Decoder:
        """`read` and `paint` for smaller frames. The last layer can average before it draws."""
        side = CELL // shrink
        out, bias = (
            x.unflatten(0, (side, shrink, side, shrink, 4)).mean((1, 3))
            for x in (self.out.weight, self.out.bias)
        )
        position = self.position + self.around.get_parameter("bias") + self.overall.bias
        middle = self.middle.weight, self.middle.bias
        return Decoder(
            self.around.weight, position, self.overall.weight, *middle, out.flatten(0, 2), bias
        )
