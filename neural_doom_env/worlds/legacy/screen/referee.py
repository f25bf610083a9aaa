"""What no formula gives: when in a step an episode ends and, in a user's game, goal and reward."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from neural_doom_env.scenario import HEALTH
from neural_doom_env.worlds.legacy.screen.bearings import compass_waves
from neural_doom_env.worlds.legacy.screen.conditioning import (
    Context,
    CounterEmbedding,
    SlotEmbedding,
)
from neural_doom_env.worlds.legacy.screen.event_head import pick
from neural_doom_env.worlds.legacy.screen.floor_plan import place_waves

_PARTS = 1_000_000  # rewards are kept as whole numbers, which no change of dtype rounds
_OCTAVES = 6


class Verdict(NamedTuple):
    last_tics: Tensor  # [B]: how long the step lasts if it is the last
    goal: Tensor  # [B] bool
    reward: Tensor  # [B]


class Referee(nn.Module):
    """`rewards` are the values that a step's reward can take; none where there is a formula."""

    random_numbers = 3
    values: Tensor

    def __init__(
        self, width: int, num_actions: int, frame_skip: int, rewards: list[float], placed: bool
    ) -> None:
        super().__init__()
        self.register_buffer("values", torch.tensor([round(_PARTS * x) for x in rewards or [0]]))
        self.summary = nn.Linear(width, width)
        self.changes = CounterEmbedding(width)
        self.actions = SlotEmbedding(2, num_actions + 1, width)
        self.pose = nn.Linear(4 * _OCTAVES + 4, width) if placed else None
        self.layers = nn.ModuleList(nn.Linear(width, width) for _ in range(2))
        self.endings = nn.Parameter(torch.randn(2, width))
        self.last_tics, self.goal = nn.Linear(width, frame_skip), nn.Linear(width, 2)
        self.reward = nn.Linear(width, len(self.values))

    def forward(self, summary: Tensor, context: Context, changes: Tensor) -> Tensor:
        """The head's `summary` of a step, and its `changes` [B, 3] -> features [B, width]."""
        x = self.summary(F.gelu(summary)) + self.changes(changes)
        x = x + self.actions(context.actions[:, -2:])
        x = x + self.endings[0] * (context.counters + changes)[:, HEALTH, None].le(0)
        if self.pose:
            facing = compass_waves(context.heading[:, None], 1)[:, 0]
            pose = torch.cat([place_waves(context.place, _OCTAVES), facing], 1)
            x = x + self.pose(2 * pose.to(x.dtype))
        for layer in self.layers:
            x = x + layer(F.gelu(x))
        return x

    def sample(self, features: Tensor, uniform: Tensor, temperature: float) -> Verdict:
        x = F.gelu(features)
        last_tics = 1 + pick(self.last_tics(x), uniform[:, 0], temperature)
        goal = pick(self.goal(x), uniform[:, 1], temperature) > 0
        reward = pick(self._reward_logits(features, goal), uniform[:, 2], temperature)
        return Verdict(last_tics, goal, self.values.index_select(0, reward) / _PARTS)

    def expected_reward(self, features: Tensor) -> Tensor:
        """[B], over both ways that the goal can go."""
        chances = self.goal(F.gelu(features)).float().softmax(1)
        never = torch.zeros_like(chances[:, 0], dtype=torch.bool)
        odds = [self._reward_logits(features, goal).float().softmax(1) for goal in (never, ~never)]
        return (chances * (torch.stack(odds, 1) @ (self.values / _PARTS))).sum(1)

    def _reward_logits(self, features: Tensor, goal: Tensor) -> Tensor:
        return self.reward(F.gelu(features + self.endings[1] * goal[:, None]))
