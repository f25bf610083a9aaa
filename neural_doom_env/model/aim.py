"""The objects in view as the reward head sees them: where each lies, and what is in the sights.

A hit turns on a pixel or two. A head that must guess them from the latent learns instead that the
collector fires when it will hit, and then rewards anyone who fires.
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from neural_doom_env.model.bearings import FULL_TURN
from neural_doom_env.model.boxes import BOX, KIND
from neural_doom_env.model.layout import soft_bins

_CODES = 16


class Aim(nn.Module):
    def __init__(self, screen_width: int, kinds: int, width: int, sight_width: int) -> None:
        super().__init__()
        self.screen_width = screen_width
        self.kind = nn.Embedding(kinds + 1, width)
        nn.init.normal_(self.kind.weight, std=0.5)
        self.size = nn.Linear(_CODES + 3, width)
        self.sight = nn.Linear(width, sight_width)
        self.offset = nn.Linear(2 * _CODES + 3, width)
        self.target = nn.Linear(width, width)

    def forward(self, objects: Tensor, intent: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Objects [B, K, FIELDS] and the actions' features [B, width] -> three things.

        What is in the sights [B, width], each object's look [B, K, D], and its bearing [B, K].
        """
        dtype, here = self.size.weight.dtype, objects[..., KIND, None] > 0
        middle, wide, tall = objects[..., BOX].clamp(min=1).unbind(2)
        offset = middle - self.screen_width
        angle = -(offset / self.screen_width).atan()
        nearness = (tall * angle.cos()).log()  # perspective stretches what is off centre
        figures = torch.stack([nearness - 3, (wide / tall).log() + 0.7, angle], 2)
        sizes = torch.cat([soft_bins(nearness, 1.6, 4.8, _CODES), figures], 2)
        what = self.kind(objects[..., KIND]) + self.size(2 * sizes.to(dtype))

        edges = (torch.stack([offset - wide, offset + wide, offset], 2) / 4).asinh()
        offsets = torch.cat([soft_bins(edges[..., :2], -3.5, 3.5, _CODES).flatten(2), edges], 2)
        target = self.target(F.gelu(what + self.offset(2 * offsets.to(dtype)) + intent[:, None]))
        bearings = (angle * (FULL_TURN / math.tau)).long()
        return (F.softplus(target) * here).amax(1), self.sight(F.gelu(what)) * here, bearings
