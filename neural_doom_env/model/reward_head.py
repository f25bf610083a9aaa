"""Distributions over a step's events: ammo, kills, health, and objects that come into view.

The head holds the world's only long memory, because these are the things that depend on what is
out of sight. It classifies and samples: a regression would smear a rare kill into a trickle of
reward, and would never let a new monster in.
"""

import torch
import torch.nn.functional as F
from diffusers import ConfigMixin, ModelMixin
from diffusers.configuration_utils import register_to_config
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from neural_doom_env.model.conditioning import (
    SLOTS_PER_COLUMN,
    Context,
    CounterEmbedding,
    Events,
    SlotEmbedding,
    to_columns,
    without_kills,
)
from neural_doom_env.scenario import COUNTERS

FRAMES = 2  # the head sees the newest latents only, and remembers the rest


class RewardHead(ModelMixin, ConfigMixin):
    config_name = "config.json"
    change_table: Tensor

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
        super().__init__()
        channels, rows, columns = latent_shape
        self.slots = SLOTS_PER_COLUMN * columns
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
        self.drop = nn.Dropout(dropout)

        self.happened = CounterEmbedding(width)
        self.gru = nn.GRUCell(width, memory_width)
        self.recall = nn.Linear(width + memory_width, width)

        self.given = CounterEmbedding(width)
        self.change_out = nn.ModuleList(nn.Linear(width, len(row)) for row in change_values)
        self.arrival_in = nn.Linear(width, width // 2)
        self.arrival_out = nn.Linear(width // 2, self.slots * arrival_classes)
        with torch.no_grad():  # arrivals are rare: start there
            self.arrival_out.bias.view(self.slots, -1)[:, 0] = 8.0
        most = max(map(len, change_values))
        padded = [[*row, *[row[-1]] * (most - len(row))] for row in change_values]
        self.register_buffer("change_table", torch.tensor(padded))  # [3, classes]

    def look(self, context: Context) -> Tensor:
        """Features [B, width] of the screen, the actions and the counters."""
        columns = self.column(to_columns(context.latents[:, -FRAMES:].to(self.mix.weight.dtype)))
        x = self.screen(self.drop(columns.flatten(1)))
        x = x + self.actions(context.actions) + self.counters(without_kills(context.counters))
        return x + self.mix(F.gelu(x))

    def remember(self, memory: Tensor, features: Tensor, changes: Tensor) -> Tensor:
        """The memory [B, M] after a step with these features and counter changes."""
        seen = self._experience(features, changes)
        return self.gru(seen, memory.to(seen.dtype))

    def memories(self, features: Tensor, changes: Tensor, lengths: list[int]) -> Tensor:
        """The memory before each step [N, M] of several episodes, whose steps come end to end."""
        steps = pad_sequence(list(self._experience(features, changes).split(lengths)))
        empty = steps.new_zeros(1, len(lengths), self.gru.hidden_size)
        # The cell over whole sequences in one call: with biases, one layer, no dropout, one way.
        weights = tuple(self.gru.parameters())
        after, _ = torch.gru(steps, empty, weights, True, 1, 0.0, self.training, False, False)
        before = torch.cat([empty, after]).transpose(0, 1)
        return torch.cat([row[:length] for row, length in zip(before, lengths, strict=True)])

    def _experience(self, features: Tensor, changes: Tensor) -> Tensor:
        return F.layer_norm(features, features.shape[-1:]) + self.happened(changes)

    def belief(self, memory: Tensor, features: Tensor) -> Tensor:
        """[B, width]: all that the logits depend on."""
        both = torch.cat([F.gelu(features), self.drop(memory.to(features.dtype))], -1)
        return features + self.recall(both)

    def change_logits(self, belief: Tensor, changes: Tensor, counter: int) -> Tensor:
        """[B, classes] for one counter, given the `changes` [B, 3] to the counters before it."""
        earlier = changes * (torch.arange(len(COUNTERS), device=changes.device) < counter)
        return self.change_out[counter](self.drop(F.gelu(belief + self.given(earlier))))

    def arrival_logits(self, belief: Tensor) -> Tensor:
        """[B, slots, classes]"""
        hidden = F.gelu(self.arrival_in(self.drop(F.gelu(belief))))
        return self.arrival_out(hidden).unflatten(1, (self.slots, -1))

    def classes(self, changes: Tensor) -> Tensor:
        """Changes [B, 3] -> the class of the nearest known value [B, 3]."""
        return (changes[..., None] - self.change_table).abs().argmin(-1)

    def sample(self, belief: Tensor, uniform: Tensor, temperature: float) -> Events:
        """Draw a step's events with the random numbers `uniform` [B, 3 + slots]."""
        changes = torch.zeros(len(belief), len(COUNTERS), dtype=torch.int64, device=belief.device)
        for counter in range(len(COUNTERS)):
            logits = self.change_logits(belief, changes, counter)
            picked = _pick(logits, uniform[:, counter], temperature)
            changes[:, counter] = self.change_table[counter].index_select(0, picked)
        arrivals = _pick(self.arrival_logits(belief), uniform[:, len(COUNTERS) :], temperature)
        return Events(changes, arrivals)


def _pick(logits: Tensor, uniform: Tensor, temperature: float) -> Tensor:
    """Sample classes by inverting their cumulative distribution."""
    if temperature == 0:
        return logits.argmax(-1)
    cumulative = (logits.float() / temperature).softmax(-1).cumsum(-1)
    return (cumulative < uniform[..., None] * cumulative[..., -1:]).sum(-1)
