"""The status bar's digits, as a screen-space denoiser is told them."""

import math

from torch import Tensor, nn

from neural_doom_env.status_bar import BLANK, PLACES, SHOWN, bar_top, digits
from neural_doom_env.worlds.legacy.screen.conditioning import SlotEmbedding


class HudEmbedding(nn.Module):
    """Counters -> a share of the latent's bottom rows. Told only a number's size, a small network
    would draw something between 47 and 48."""

    def __init__(self, latent_shape: tuple[int, int, int], width: int) -> None:
        super().__init__()
        channels, rows, columns = latent_shape
        self.above = bar_top(rows)
        self.shape = (channels, rows - self.above, columns)
        self.digits = SlotEmbedding(len(SHOWN) * PLACES, BLANK + 1, width)
        self.out = nn.Linear(width, math.prod(self.shape))

    def forward(self, counters: Tensor) -> Tensor:
        """[B, 3] -> [B, C, H, W], which is zero above the bar."""
        bar = self.out(self.digits(digits(counters)).relu()).unflatten(1, self.shape)
        return nn.functional.pad(bar, (0, 0, self.above, 0))
