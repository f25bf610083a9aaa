"""A fine map of what the player last saw in each direction, and how long ago.

The ring's sectors are too wide to say where a monster comes back into view. If that is a few
degrees out, a player who misses it on every turn in the real game will soon hit it in the world.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from neural_doom_env.worlds.legacy.screen.aim import Sighting
from neural_doom_env.worlds.legacy.screen.bearings import FULL_TURN
from neural_doom_env.worlds.legacy.screen.recurrence import scan

BINS = 128

_REACH = 6  # bins to each side that a direction reads
_VIEW = BINS * 40 / 360  # bins to each side of the heading; further out, boxes are cut off
_FADING = 0.96


class LastSeen(nn.Module):
    """The map [B, BINS, channels] holds each kind's presence, the nearness, and the freshness."""

    def __init__(self, kinds: int, width: int) -> None:
        super().__init__()
        self.kinds, self.channels = kinds, kinds + 2
        self.project = nn.Linear((2 * _REACH + 1) * self.channels, width)

    def step(self, seen: Sighting, state: Tensor) -> Tensor:
        keep, new = self._gates(seen)
        return torch.addcmul(new, keep, state.view_as(new))

    def unroll(self, seen: Sighting, first: Tensor) -> Tensor:
        return scan(*self._gates(seen), first)

    def read(self, state: Tensor, bearings: Tensor) -> Tensor:
        """What lies around the directions `bearings` [B, N] -> [B, N, width]."""
        position = (bearings % FULL_TURN) * (BINS / FULL_TURN)
        wrapped = torch.cat([state[:, -_REACH:], state, state[:, : _REACH + 1]], 1)
        windows = wrapped.flatten(1).unfold(1, (2 * _REACH + 2) * self.channels, self.channels)
        near = windows.gather(1, position.long()[..., None].expand(-1, -1, windows.shape[2]))
        near = near[..., : -self.channels].lerp(
            near[..., self.channels :], position.frac()[..., None]
        )
        return self.project((4 * near).to(self.project.weight.dtype))

    def _gates(self, seen: Sighting) -> tuple[Tensor, Tensor]:
        heading, kind, bearings, nearness = seen
        scale = BINS / FULL_TURN
        bins = torch.arange(BINS, device=heading.device)
        across = (bins - heading[:, None] * scale + BINS / 2) % BINS - BINS / 2
        in_view = (across.abs() < _VIEW)[..., None]
        share = (1 - (across[..., None] - bearings[:, None] * scale).abs()).relu()
        kinds = kind[..., None] == bins[1 : 1 + self.kinds]
        looks = torch.cat([kinds, ((nearness - 2) * (kind > 0))[..., None]], 2)
        new = F.pad((share @ looks).float(), (0, 1), value=0.5)
        fading = torch.where(bins[: self.channels] > self.kinds, _FADING, 1.0)
        return fading * ~in_view, new * in_view
