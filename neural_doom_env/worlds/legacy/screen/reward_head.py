"""The reward head of format 1 worlds: one flat memory, and independent arrivals.

It is kept so that they open. `train` makes a RingHead.
"""

import torch
import torch.nn.functional as F
from diffusers.configuration_utils import register_to_config
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from neural_doom_env.scenario import COUNTERS
from neural_doom_env.worlds.legacy.screen.conditioning import (
    SLOTS_PER_COLUMN,
    Context,
    CounterEmbedding,
    SlotEmbedding,
    to_columns,
    without_kills,
)
from neural_doom_env.worlds.legacy.screen.event_head import Belief, EventHead, one_step_later, pick

FRAMES = 2  # the head sees the newest latents only, and remembers the rest


class RewardHead(EventHead):
    @register_to_config
    def __init__(
        self,
        latent_shape: tuple[int, int, int],
        num_actions: int,
        context_actions: int,
        change_values: list[list[int]],
        arrival_classes: int,
        column_width: int,
        width: int,
        memory_width: int,
        dropout: float,
    ) -> None:
        super().__init__(change_values, width, dropout)
        channels, rows, columns = latent_shape
        self.slots = SLOTS_PER_COLUMN * columns
        self.random_numbers = len(COUNTERS) + self.slots
        self.column = nn.Sequential(
            nn.Linear(FRAMES * channels * rows, 3 * column_width),
            nn.GELU(),
            nn.Linear(3 * column_width, column_width),
            nn.GELU(),
        )
        self.screen = nn.Linear(columns * column_width, width)
        self.actions = SlotEmbedding(context_actions, num_actions + 1, width)
        self.counters = CounterEmbedding(width)
        self.mix = nn.Linear(width, width)
        self.happened = CounterEmbedding(width)
        self.gru = nn.GRUCell(width, memory_width)
        self.recall = nn.Linear(width + memory_width, width)
        self.arrival_in = nn.Linear(width, width // 2)
        self.arrival_out = nn.Linear(width // 2, self.slots * arrival_classes)

    def perceive(self, memory: Tensor, context: Context) -> Belief:
        features = self._look(context)
        memory = memory.to(features.dtype)
        summary = features + self.recall(torch.cat([F.gelu(features), memory], -1))
        return Belief(summary, features, memory)

    def remember(self, belief: Belief, changes: Tensor) -> Tensor:
        return self.gru(self._experience(belief.detail, changes), belief.memory)

    def memories(self, context: Context, changes: Tensor, lengths: list[int]) -> Tensor:
        steps = pad_sequence(list(self._experience(self._look(context), changes).split(lengths)))
        empty = steps.new_zeros(1, len(lengths), self.gru.hidden_size)
        # The cell over whole sequences in one call: with biases, one layer, no dropout, one way.
        weights = tuple(self.gru.parameters())
        states, _ = torch.gru(steps, empty, weights, True, 1, 0.0, False, False, False)
        after = torch.cat([states[:length, i] for i, length in enumerate(lengths)])
        return one_step_later(after, lengths)

    def sample_arrivals(self, belief: Belief, uniform: Tensor, temperature: float) -> Tensor:
        logits = self.arrival_out(F.gelu(self.arrival_in(F.gelu(belief.summary))))
        return pick(logits.unflatten(1, (self.slots, -1)), uniform, temperature)

    def _look(self, context: Context) -> Tensor:
        columns = self.column(to_columns(context.latents[:, -FRAMES:].to(self.mix.weight.dtype)))
        x = self.screen(columns.flatten(1))
        x = x + self.actions(context.actions) + self.counters(without_kills(context.counters))
        return x + self.mix(F.gelu(x))

    def _experience(self, features: Tensor, changes: Tensor) -> Tensor:
        return F.layer_norm(features, features.shape[-1:]) + self.happened(changes)
