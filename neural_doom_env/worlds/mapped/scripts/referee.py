"""What a script makes of a step: its reward, its own variables, and whether the episode ends.

The reward and the variables are its "tallies". They change by a weighted sum of what was sampled,
such as kills, pickups and the way walked. What that leaves over is one class with the ending, so
a goal's reward comes in the step that ends the episode.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from neural_doom_env.kernels.fields import COUNTER
from neural_doom_env.worlds.mapped.dynamics import Block
from neural_doom_env.worlds.mapped.scripts.dynamics import PLACE_FEATURES, place_features

MOTION = 4  # x, y and the two velocities, which the counters follow in a standing
_CHANGES = MOTION + 9  # of `events`, before the ends
_WIDTH = 32
_DRY_STEPS = 32  # a flag for each since the last shot, so that what is due stays due
_SCALES = (8.0, 50.0, 8.0)  # of kills, health and ammo


class Moments(NamedTuple):
    """N steps. K kinds play a part in the scenario."""

    before: Tensor  # [N, MOTION + COUNTER]: the player's standing
    after: Tensor
    clocks: Tensor  # [N, 2]: steps since the start, and since the last shot
    ends: Tensor  # [N, K]: how many of each kind ended
    left: Tensor  # [N, K]


def events(moments: Moments, endings: Tensor) -> Tensor:
    """What a tally may pay for [N, _CHANGES + K], given the script's own `endings` [N]."""
    moves, changes = (moments.after - moments.before).split([MOTION, len(COUNTER)], 1)
    health, ammo = changes[:, COUNTER.health], changes[:, COUNTER.bullets :]
    died = moments.after[:, MOTION + COUNTER.health] <= 0
    counted = (
        *(endings, died, torch.ones_like(health), changes[:, COUNTER.kills]),
        *(health.clamp(max=0), health.clamp(min=0), changes[:, COUNTER.armor].clamp(min=0)),
        *(ammo.clamp(max=0).sum(1), ammo.clamp(min=0).sum(1)),
    )
    return torch.cat([torch.stack(counted, 1), moves, moments.ends], 1)


class Referee(nn.Module):
    weights: Tensor  # [events, tallies]
    options: Tensor  # [outcomes, 1 + tallies]: whether it ends, and what is left over of each

    def __init__(self, kinds: int, tallies: int, outcomes: int) -> None:
        super().__init__()
        self.register_buffer("weights", torch.zeros(_CHANGES + kinds, tallies))
        self.register_buffer("options", torch.zeros(outcomes, 1 + tallies))
        self.read = nn.Linear(len(_SCALES) + PLACE_FEATURES + _DRY_STEPS + 2 * kinds, _WIDTH)
        self.block, self.out = Block(_WIDTH), nn.Linear(_WIDTH, outcomes)

    def forward(self, moments: Moments, box: Tensor) -> Tensor:
        """-> logits [N, outcomes]"""
        counters, (age, shot) = moments.after[:, MOTION:], moments.clocks.unbind(1)
        ammo = counters[:, COUNTER.bullets :].sum(1)
        numbers = torch.stack([counters[:, COUNTER.kills], counters[:, COUNTER.health], ammo], 1)
        where = place_features(torch.cat([moments.after[:, :2], age[:, None]], 1), box)
        is_dry = (shot * (ammo == 0) * (shot <= age))[:, None] > torch.arange(_DRY_STEPS)
        flags = 4 * torch.cat([is_dry, moments.ends > 0, moments.left == 0], 1)
        soft = numbers / (numbers.abs() + torch.tensor(_SCALES))
        return self.out(self.block(self.read(torch.cat([soft, where, flags], 1))))

    def changes(self, moments: Moments, outcomes: Tensor) -> Tensor:
        """Of the tallies [N, tallies], given rows of its `options`."""
        return outcomes[:, 1:].addmm(events(moments, outcomes[:, 0]), self.weights)
