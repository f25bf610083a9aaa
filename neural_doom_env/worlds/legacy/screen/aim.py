"""The objects in view as the reward head sees them: where each lies, and what is in the sights.

A hit turns on a pixel or two. A head that must guess them from the latent learns instead that the
collector fires when it will hit, and then rewards anyone who fires.
"""

import math
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from neural_doom_env.worlds.legacy.screen.bearings import FULL_TURN, compass_waves
from neural_doom_env.worlds.legacy.screen.boxes import BOX, KIND
from neural_doom_env.worlds.legacy.screen.conditioning import Context
from neural_doom_env.worlds.legacy.screen.layout import soft_bins

_CODES = 24
_OCTAVES = 5  # of an object's direction on the map: it is a square, and wider from its corner


class Sighting(NamedTuple):
    heading: Tensor  # [B]
    kind: Tensor  # [B, K]
    bearings: Tensor  # [B, K], from the heading
    nearness: Tensor  # [B, K]: the logarithm of the height that it would have straight ahead


class Aim(nn.Module):
    def __init__(self, screen_width: int, kinds: int, width: int, sight_width: int) -> None:
        super().__init__()
        self.screen_width = screen_width
        self.kind = nn.Embedding(kinds + 1, width)
        nn.init.normal_(self.kind.weight, std=0.5)
        self.size = nn.Linear(_CODES + 3, width)
        self.sight = nn.Linear(width, sight_width)
        self.offset = nn.Linear(2 * _CODES + 4 + 2 * _OCTAVES, width)
        self.target = nn.Sequential(
            nn.GELU(), nn.Linear(width, width), nn.GELU(), nn.Linear(width, width), nn.Softplus()
        )

    def forward(self, context: Context, turned: Tensor) -> tuple[Tensor, Tensor, Sighting]:
        """`turned` [B, 1] is how far the view will have turned when a bullet leaves.

        Returns what is in the sights then [B, width], each object's look [B, K, D], and its place.
        """
        dtype, kind = self.size.weight.dtype, context.objects[..., KIND]
        middle, wide, tall = context.objects[..., BOX].clamp(min=1).unbind(2)
        offset, here = middle - self.screen_width, kind[..., None] > 0
        angle = -(offset / self.screen_width).atan()
        nearness = (tall * angle.cos()).log()  # perspective stretches what is off centre
        figures = torch.stack([nearness - 3, (wide / tall).log() + 0.7, angle], 2)
        sizes = torch.cat([soft_bins(nearness, 1.6, 4.8, _CODES), figures], 2)
        what = self.kind(kind) + self.size(2 * sizes.to(dtype))

        offset = offset + turned * (self.screen_width * math.tau / FULL_TURN)
        misses = torch.stack([offset / 4, 2 * offset / tall], 2).asinh()  # in pixels, and in bodies
        bearings = (angle * (FULL_TURN / math.tau)).long()
        waves = compass_waves(context.heading[:, None] + bearings, _OCTAVES)
        codes = [soft_bins(misses, -3, 3, _CODES).flatten(2), misses, misses.abs(), waves / 4]
        target = self.target(what + self.offset(2 * torch.cat(codes, 2).to(dtype)))
        seen = Sighting(context.heading, kind, bearings, nearness)
        # A world without a tracker has no objects at all.
        target = (target * here).amax(1) if kind.shape[1] else target.sum(1)
        return target, self.sight(F.gelu(what)) * here, seen
