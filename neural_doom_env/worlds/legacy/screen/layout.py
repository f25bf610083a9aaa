"""Tell each column of the latent which objects it must show, and which part of them."""

import torch
from torch import Tensor, nn

from neural_doom_env.worlds.legacy.screen.autoencoder import PATCH
from neural_doom_env.worlds.legacy.screen.boxes import HEIGHT, KIND, MIDDLE, WIDTH

_SIZE_CODES, _SHAPE_CODES, _PLACE_WAVES = 16, 8, 5


def soft_bins(x: Tensor, low: float, high: float, count: int) -> Tensor:
    """[...] -> [..., count]: a one-hot code of `x` that blends into its neighbours."""
    apart = x.clamp(low, high)[..., None] - torch.linspace(low, high, count, device=x.device)
    return torch.rsub(apart.abs(), 1, alpha=(count - 1) / (high - low) / 1.5).relu()


class LayoutEmbedding(nn.Module):
    def __init__(self, kinds: int, columns: int, hidden_width: int, width: int) -> None:
        super().__init__()
        self.columns = columns
        self.kind = nn.Embedding(kinds + 1, hidden_width)
        nn.init.normal_(self.kind.weight, std=0.5)
        self.size = nn.Linear(_SIZE_CODES + _SHAPE_CODES + 3, hidden_width)
        self.place = nn.Linear(2 * _PLACE_WAVES, hidden_width, bias=False)
        self.out = nn.Linear(hidden_width, width)

    def forward(self, objects: Tensor) -> Tensor:
        """[B, K, FIELDS] -> [B, W, width]"""
        dtype, device = self.out.weight.dtype, objects.device
        middle, half = objects[..., MIDDLE] / 2, objects[..., WIDTH].clamp(min=1) / 2
        tall = objects[..., HEIGHT].clamp(min=1).log()
        cut = [middle - half < 1, middle + half > PATCH * self.columns - 1]  # by the screen's edges
        codes = [
            soft_bins(tall, 1.6, 4.8, _SIZE_CODES),
            soft_bins(half.log() - tall, -2.6, -0.6, _SHAPE_CODES),
            torch.stack([tall - 3, *cut], 2),
        ]
        what = self.kind(objects[..., KIND]) + self.size(3 * torch.cat(codes, 2).to(dtype))

        # From -1 to 1 over the columns that the object touches.
        centres = PATCH * (torch.arange(self.columns, device=device) + 0.5)
        across = (centres - middle[..., None]) / (half[..., None] + PATCH * 0.75)
        waves = across[..., None] * torch.arange(1, _PLACE_WAVES + 1, device=device) * 1.5
        where = self.place(2 * torch.cat([waves.sin(), waves.cos()], 3).to(dtype))
        touches = (across.abs() < 1) & (objects[..., KIND, None] > 0)
        parts = where.add_(what[:, :, None]).mul_(touches[..., None].to(where.dtype)).relu_()
        return self.out(parts.sum(1))
