"""What the base expected of a step, and how far it should be trusted in it."""

import numpy as np
import torch
from torch import Tensor

from neural_doom_env.kernels.fields import COUNTER, GOES, OBJECT_EVENT
from neural_doom_env.worlds.mapped.dynamics import BaseDynamics, situations
from neural_doom_env.worlds.mapped.rules import Rules
from neural_doom_env.worlds.mapped.step import Sampled
from neural_doom_env.worlds.surprise import surprise


@torch.inference_mode()
def forecast(dynamics: BaseDynamics, rules: Rules, before: np.ndarray, step: Sampled) -> Tensor:
    """From the counters `before` it -> [B, 4]: the chances of a kill, of damage and of an ending,
    each given the choices before it; and the surprise."""
    chances, games, (player, objects) = step.chances, step.tokens.object_games, step.vectors
    health, armor = (
        torch.from_numpy(before[:, x, None, None]) for x in (COUNTER.health, COUNTER.armor)
    )
    harms = dynamics.options("harm")
    losses = harms - (harms * dynamics.options("saved").T + 1e-3).floor().minimum(armor)
    joint = chances["harm"][:, :, None] * chances["saved"][:, None]
    damage, death = ((joint * x).sum((1, 2)) for x in (losses > 0, losses >= health))
    exits = chances["goes"][:, GOES.out]

    counts = torch.from_numpy(rules.gains[:, 0, COUNTER.kills])[step.tokens.object_codes[:, 0] // 2]
    ends = counts * (chances["fate"] @ dynamics.options("fate")[:, OBJECT_EVENT.ends])
    kill = 1 - torch.ones_like(death).scatter_reduce(0, games, 1 - ends, "prod")
    own = torch.stack([kill * (1 - death), damage, death + exits * (1 - death)], 1).clamp(0, 1)
    return torch.cat([own, surprise(dynamics, situations(player, objects, games))[:, None]], 1)
