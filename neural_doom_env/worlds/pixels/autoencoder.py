"""A small autoencoder: each cell of 8 by 8 pixels is a few numbers."""

import torch
import torch.nn.functional as F
from diffusers import ConfigMixin, ModelMixin
from diffusers.configuration_utils import register_to_config
from torch import Tensor, nn

from neural_doom_env.worlds.pixels.cells import CELL, from_cells, to_cells

_SPREAD = 0.125  # of a pixel around its usual colour
_DEALING = 0.5  # a dream's own noise then deals a new grain, and rounding does not


def cells_in(side: int) -> int:
    return -(-side // CELL)


def cells_of(pictures: Tensor) -> Tensor:
    """[B, H, W, C], padded below and to the right -> [B, rows * columns, CELL * CELL * C]"""
    below, right = (-side % CELL for side in pictures.shape[1:3])
    padded = F.pad(pictures, (0, 0, 0, right, 0, below)) if below or right else pictures
    return to_cells(padded, CELL).flatten(3).flatten(1, 2)


class Grain(nn.Module):
    """Detail of which the latent knows how much there is, and not where.

    It averages to nothing, and any change of the latent deals it anew. A grain that stayed in
    place would be learned by an agent, which would then miss it in the real game.
    """

    dealer: Tensor
    phases: Tensor

    def __init__(self, channels: int, cells: int, width: int, kinds: int) -> None:
        super().__init__()
        self.register_buffer("dealer", _DEALING * torch.randn(channels, kinds))
        self.register_buffer("phases", 2 * torch.pi * torch.rand(cells, kinds))
        self.amounts = nn.Linear(width, kinds)
        self.patterns = nn.Linear(kinds, CELL * CELL * 3, bias=False)

    def deal(self, latents: Tensor) -> Tensor:
        """-> how much of each pattern each cell gets [B, cells, kinds], from -1 to 1."""
        angles = (latents.sum((2, 3), dtype=torch.float32)[..., None] * self.dealer).sum(1)
        return (angles[:, None] + self.phases).sin_().to(latents.dtype)


class CellAutoencoder(ModelMixin, ConfigMixin):
    config_name = "config.json"
    usual: Tensor  # the mean frame, as `cells_of`. It costs the latent nothing
    scale: Tensor  # one for all channels: one for each would blow the quiet ones up into noise

    @register_to_config
    def __init__(
        self,
        latent_shape: list[int],
        size: list[int],
        encoder_width: int,
        width: int,
        blocks: int = 0,
        grains: int = 0,
    ) -> None:
        super().__init__()
        channels, rows, columns = latent_shape
        self.register_buffer("usual", torch.zeros(rows * columns, CELL * CELL * 3))
        self.register_buffer("scale", torch.ones(()))
        self.encoder_in = nn.Linear(CELL * CELL * 3, encoder_width)
        self.encoder_position = nn.Parameter(torch.zeros(rows, columns, encoder_width))
        self.encoder_out = nn.Sequential(
            nn.Linear(encoder_width, encoder_width), nn.ReLU(), nn.Linear(encoder_width, channels)
        )
        self.around, self.overall = (
            nn.Conv2d(channels, width, 3, padding=1),
            nn.Linear(channels, width),
        )
        self.position = nn.Parameter(torch.zeros(rows, columns, width))
        self.middle, self.out = nn.Linear(width, width), nn.Linear(width, CELL * CELL * 3)
        self.deeper = nn.ModuleList(nn.Linear(width, width) for _ in range(blocks))
        if grains:
            self.grain = Grain(channels, rows * columns, width, grains)

    def with_grains(self, grains: int) -> "CellAutoencoder":
        """A copy with so many patterns of grain. They are new, unless it has as many already."""
        config = {name: x for name, x in self.config.items() if not name.startswith("_")}
        twin = CellAutoencoder(**config | {"grains": grains})
        twin.load_state_dict(self.state_dict(), strict=False)
        return twin.to(self.device, memory_format=torch.channels_last).eval()

    @staticmethod
    def decodes_with(parameter: str) -> bool:
        return not parameter.startswith("encoder")

    def encode(self, pixels: Tensor) -> Tensor:
        """[B, 3, H, W], from 0 to 1 -> latents [B, C, rows, columns] of about unit size."""
        return self.encode_cells(cells_of(pixels.permute(0, 2, 3, 1)))

    def encode_cells(self, cells: Tensor, white: float = 1) -> Tensor:
        # The first layer reads (pixels - usual) / _SPREAD. Weights are fewer to scale than pixels.
        weight = self.encoder_in.weight.T / _SPREAD
        offset = (self.encoder_in.bias - self.usual @ weight).view_as(self.encoder_position)
        x = (cells @ (weight / white)).view(-1, *offset.shape).add_(offset + self.encoder_position)
        return self.encoder_out(x.relu_()).permute(0, 3, 1, 2) / self.scale

    def read(self, latents: Tensor) -> Tensor:
        """-> a vector for each cell [B, rows * columns, width]."""
        latents = (latents * self.scale).contiguous(memory_format=torch.channels_last)
        x = self.around(latents).permute(0, 2, 3, 1).add_(self.position)
        return x.add_(self.overall(latents.mean((2, 3)))[:, None, None]).flatten(1, 2)

    def paint(
        self, vectors: Tensor, usual: Tensor, shrink: int = 1, dealt: Tensor | None = None
    ) -> Tensor:
        """[..., N, width], and those cells' `usual` [N, D] -> pixels [..., N, D / shrink²]."""
        for block in self.deeper:
            vectors = vectors + block(vectors.relu())
        vectors, weights = self.middle(vectors.relu()).relu_(), self.out.weight
        if dealt is not None:
            vectors = torch.cat([vectors, self.grain.amounts(vectors) * dealt], -1)
            weights = torch.cat([weights, self.grain.patterns.weight], 1)
        side = CELL // shrink  # the last layer is linear, so it can average before it draws
        weight, offset = (
            table.unflatten(1, (side, shrink, side, shrink, 3)).mean((2, 4)).flatten(1)
            if shrink > 1
            else table
            for table in (_SPREAD * weights.T, usual + _SPREAD * self.out.bias)
        )
        return (vectors @ weight).add_(offset)

    def decode(self, latents: Tensor, shrink: int = 1, grainy: bool = True) -> Tensor:
        """-> pixels [B, 3, H / shrink, W / shrink], channels last, and not clamped."""
        dealt = self.grain.deal(latents) if grainy and self.config["grains"] else None
        cells, side = self.paint(self.read(latents), self.usual, shrink, dealt), CELL // shrink
        pixels = from_cells(cells.view(-1, *self.position.shape[:2], side, side, 3))
        height, width = (n // shrink for n in self.config["size"])
        return pixels[:, :height, :width].permute(0, 3, 1, 2)
