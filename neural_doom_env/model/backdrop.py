"""The grain of walls and floor, learned as one panorama that the decoder lays over its picture.

Texture is most of a frame's detail and none of the game. In the latent it would take the
denoiser's attention off the monsters; here it costs one lookup a pixel, and turns with the player.
"""

import functools

import torch
from torch import Tensor, nn

from neural_doom_env.model.bearings import FULL_TURN, screen_bearings, screen_offsets


class Backdrop(nn.Module):
    def __init__(self, rows: int, columns: int, feature_width: int) -> None:
        super().__init__()
        self.panorama = nn.Parameter(torch.zeros(rows, columns))
        self.tint = nn.Parameter(torch.full((3,), 0.1))
        self.cover = nn.Linear(feature_width, 1)  # how much of a cell a sprite hides

    def add_to(
        self, patches: Tensor, features: Tensor, heading: Tensor, shrink: int, shown: Tensor | None
    ) -> Tensor:
        """Patches [B, H, W, side, side * 3] gain the grain seen at `heading` [B], in place.

        `features` [B, H, W, D] are the decoder's. `shown` [B] turns the grain off for some frames.
        """
        batch, rows, columns, side, _ = patches.shape
        height, width = self.panorama.shape
        offsets, bearings = _lookup(rows, columns, side, height, width, patches.device)
        across = (heading[:, None] + bearings) % FULL_TURN * width // FULL_TURN
        # A shrunk pixel shows the middle of what it covers, as faint as averaging would leave it.
        grain = self.panorama.take(offsets + across.view(batch, 1, columns, 1, side))
        strength = (1 - self.cover(features)) / shrink**0.5
        if shown is not None:
            strength = strength * shown.view(-1, 1, 1, 1)
        # A product with a small matrix is far quicker than broadcasting over three colours.
        spread = torch.block_diag(*[self.tint[None]] * side)
        flat = patches.view(-1, side * 3).addmm_(
            (grain * strength[..., None]).view(-1, side), spread
        )
        return flat.view_as(patches)


@functools.cache
def _lookup(
    rows: int, columns: int, side: int, height: int, width: int, device: torch.device
) -> tuple[Tensor, Tensor]:
    """Where each pixel's panorama row starts [H, W, side, side], and each column's bearing."""
    slant = (1 + screen_offsets(columns * side).square()).rsqrt()
    row = ((screen_offsets(rows * side)[:, None] * slant + 1) / 2 * height).long()
    offsets = (row * width).view(rows, side, columns, side).transpose(1, 2).contiguous()
    return offsets.to(device), screen_bearings(columns * side).to(device)
