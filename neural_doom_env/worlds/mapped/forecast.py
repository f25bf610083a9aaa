"""What the base expected of a step, and how far it should be trusted in it."""

import torch
from torch import Tensor

from neural_doom_env.kernels.fields import COUNTER, GOES, OBJECT_EVENT, PLAYER
from neural_doom_env.worlds.mapped.dynamics import BaseDynamics, situations, sum_by_game
from neural_doom_env.worlds.mapped.rules import Rules
from neural_doom_env.worlds.mapped.state import Games
from neural_doom_env.worlds.mapped.step import Sampled
from neural_doom_env.worlds.surprise import surprise


@torch.no_grad()
def forecast(dynamics: BaseDynamics, rules: Rules, games: Games, step: Sampled) -> Tensor:
    """After it -> [B, 4]: the chances of a kill, of damage and of an ending, each given the choices
    before it; and the surprise."""
    chances, tokens, player = step.chances, step.tokens, torch.as_tensor(games.player)
    health, armor = (player[:, x, None, None] for x in (PLAYER.stood_health, PLAYER.stood_armor))
    harms = dynamics.options("harm")
    losses = harms - (harms * dynamics.options("saved").T + 1e-3).floor().minimum(armor)
    joint = chances["harm"][:, :, None] * chances["saved"][:, None]
    damage, death = ((joint * x).sum((1, 2)) for x in (losses > 0, losses >= health))
    exits = chances["goes"][:, GOES.out]

    counts = torch.as_tensor(rules.gains)[:, 0, COUNTER.kills][tokens.object_codes[:, 0] // 2]
    ends = counts * (chances["fate"] @ dynamics.options("fate")[:, OBJECT_EVENT.ends])
    spared = sum_by_game((1 - ends).clamp(0).log(), tokens.object_games, len(death))
    own = torch.stack([-spared.expm1() * (1 - death), damage, death + exits * (1 - death)], 1)
    unusual = surprise(dynamics, situations(step.vectors[0], step.vectors[1], tokens))
    return torch.cat([own.clamp(0, 1), unusual[:, None]], 1)
