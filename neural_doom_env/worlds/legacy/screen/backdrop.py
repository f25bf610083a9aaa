"""The grain of walls and floor, learned as one panorama that the decoder lays over its picture.

Texture is most of a frame's detail and none of the game. In the latent it would take the
denoiser's attention off the monsters; here it costs one lookup a pixel, and turns with the player.
"""

import functools

import torch
from torch import Tensor, nn

from neural_doom_env.worlds.legacy.screen.bearings import FULL_TURN, screen_bearings, screen_offsets


class Backdrop(nn.Module):
    def __init__(self, rows: int, columns: int, feature_width: int) -> None:
        super().__init__()
        self.panorama = nn.Parameter(torch.zeros(rows, columns))
        self.tint = nn.Parameter(torch.full((3,), 0.1))
        self.cover = nn.Linear(feature_width, 1)  # how much of a cell a sprite hides

    def add_to(self, pixels: Tensor, features: Tensor, heading: Tensor, shrink: int) -> Tensor:
        """Pixels [B, H, W, 3] gain the grain seen at `heading` [B], in place.

        `features` [B, rows, columns, D] are the decoder's.
        """
        batch, height, width, _ = pixels.shape
        rows, columns = features.shape[1:3]
        side, around = width // columns, self.panorama.shape[1]
        # In a trace, sizes are tensors, which the cache would never find again.
        sizes = map(int, (height * shrink, width * shrink, *self.panorama.shape))
        offsets, bearings = _lookup(*sizes, pixels.device)
        across = (heading[:, None] + bearings) % FULL_TURN * around // FULL_TURN
        grain = self.panorama.flatten().index_select(0, (offsets + across[:, None].int()).flatten())
        if shrink > 1:  # one axis at a time, which is quicker than pooling
            grain = grain.view(-1, shrink, width * shrink).sum(1).view(-1, shrink)
            grain = grain @ grain.new_full((shrink, 1), shrink**-2)
        strength = 1 - self.cover(features)
        strength = strength.expand(-1, -1, -1, side).reshape(batch, rows, 1, width)
        grain = (grain.view(batch, rows, side, width) * strength).view(-1, side).to(pixels.dtype)
        # A product with a small matrix is far quicker than broadcasting over three colours.
        spread = torch.block_diag(*[self.tint[None]] * side).to(pixels.dtype)
        return pixels.view(-1, side * 3).addmm_(grain, spread).view_as(pixels)


@functools.cache
def _lookup(
    height: int, width: int, rows: int, columns: int, device: torch.device
) -> tuple[Tensor, Tensor]:
    """Where each pixel's row of the panorama starts [H, W], and each screen column's bearing."""
    slant = (1 + screen_offsets(width).square()).rsqrt()
    row = ((screen_offsets(height)[:, None] * slant + 1) / 2 * rows).int()
    return (row * columns).to(device), screen_bearings(width).to(device)
