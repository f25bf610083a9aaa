"""What the dynamics expected of a step, and how far they should be trusted in it."""

import torch
from torch import Tensor

from neural_doom_env.objects import MONSTER, look_up, pick
from neural_doom_env.scenario import HEALTH
from neural_doom_env.worlds.choices import Sampled, tempered
from neural_doom_env.worlds.legacy.mapped.games import ENDS, KIND, Games
from neural_doom_env.worlds.legacy.mapped.rules import Rules
from neural_doom_env.worlds.surprise import surprise


class Watched(Sampled):
    """It also keeps what its choices were made from."""

    def __init__(self, uniform: Tensor, temperature: Tensor | float) -> None:
        super().__init__(uniform, temperature)
        self.logits, self.chosen = dict[str, Tensor](), dict[str, Tensor]()

    def among(self, name: str, logits: Tensor, options: Tensor) -> tuple[Tensor, Tensor]:
        index, option = super().among(name, logits, options)
        self.logits[name], self.chosen[name] = logits, option[..., 0]
        return index, option

    def situation(self, game: Tensor) -> None:
        self.game = game

    def chances(self, name: str) -> Tensor:
        return tempered(self.logits[name], self.temperature).softmax(-1)


def forecast(dynamics: Rules, games: Games, watched: Watched) -> Tensor:
    """After the step of `games` that was `watched` -> [B, 4]: the chances of a kill, of damage and
    of an ending, each given the choices before it; and the surprise."""
    harms, health = dynamics.get_buffer("harm_options").T, games.counters[:, HEALTH]
    damage = (watched.chances("harm") * (harms < 0)).sum(1)
    death = (watched.chances("harm") * (health[:, None] + harms <= 0)).sum(1)
    goal = (1 - watched.chances("last_tics")[:, 0]) * (health + watched.chosen["harm"] > 0)

    # Once the fates are chosen, a kill is no longer in doubt. But a last step has no fates.
    slots = dynamics.in_focus(games)
    monster = look_up(dynamics.kinds[:, 0], pick(games.objects[..., KIND], slots).long()) == MONSTER
    by_fates = 1 - (1 - watched.chances("fate")[..., ENDS] * monster).prod(1)
    at_last = (watched.chances("kills") * (dynamics.get_buffer("kills_options").T > 0)).sum(1)
    kill = by_fates.where(watched.chosen["last_tics"] == 0, at_last)

    chances = torch.stack([kill, damage, death + goal], 1).clamp(0, 1)
    return torch.cat([chances, surprise(dynamics, watched.game)[:, None]], 1)
