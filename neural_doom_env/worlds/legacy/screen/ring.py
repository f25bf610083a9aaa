"""A memory of what is around the player: a ring of sectors that stays put while the player turns.

Every sector runs the same small recurrent cell. So "a monster last seen far away is close by now"
is learned once for all directions, and a full turn forgets nothing.
"""

import torch
from torch import Tensor, nn

from neural_doom_env.worlds.legacy.screen.bearings import FULL_TURN
from neural_doom_env.worlds.legacy.screen.recurrence import Recurrence


class Ring(nn.Module):
    def __init__(self, sectors: int, width: int) -> None:
        super().__init__()
        self.sectors = sectors
        self.place = nn.Parameter(0.1 * torch.randn(sectors, width))
        self.cell = Recurrence(width, width)

    def spread(self, values: Tensor, bearings: Tensor) -> Tensor:
        """`values` [B, N, width] from the directions `bearings` [B, N] -> [B, sectors, width]."""
        return self._overlap(bearings).to(values.dtype).mT @ values + self.place

    def read(self, values: Tensor, bearings: Tensor) -> Tensor:
        """`values` [B, sectors, D] in the directions `bearings` [B, N] -> [B, N, D]."""
        return self._overlap(bearings).to(values.dtype) @ values

    def _overlap(self, bearings: Tensor) -> Tensor:
        """[B, N, sectors]: each direction is shared between the two nearest sectors."""
        position = (bearings % FULL_TURN)[..., None] * (self.sectors / FULL_TURN)
        below, share = position.long(), position.frac()
        overlap = position.new_zeros(*bearings.shape, self.sectors).scatter_(2, below, 1 - share)
        return overlap.scatter_(2, (below + 1) % self.sectors, share)
