"""What every reward head does: give distributions over a step's events, and sample them.

A head classifies and samples. A regression would smear a rare kill into a trickle of reward, and
would never let a new monster in.
"""

from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from diffusers import ConfigMixin, ModelMixin
from torch import Tensor, nn

from neural_doom_env.scenario import COUNTERS
from neural_doom_env.worlds.legacy.screen.conditioning import Context, CounterEmbedding


class Belief(NamedTuple):
    """What a head makes of its memory and a step's context."""

    summary: Tensor  # [B, width]: all that the counters' changes depend on
    detail: Tensor  # whatever else the head needs for the rest of the step
    memory: Tensor  # [B, M]


class EventHead(ModelMixin, ConfigMixin):
    config_name = "config.json"
    change_table: Tensor
    random_numbers: int  # how many `sample` needs for each game

    def __init__(self, change_values: list[list[int]], width: int, dropout: float) -> None:
        super().__init__()
        self.referee: Any = None  # for a game that needs one
        self.drop = nn.Dropout(dropout)
        self.given = CounterEmbedding(width)
        self.change_out = nn.ModuleList(nn.Linear(width, len(row)) for row in change_values)
        most = max(map(len, change_values))
        padded = [[*row, *[row[-1]] * (most - len(row))] for row in change_values]
        self.register_buffer("change_table", torch.tensor(padded))  # [3, classes]

    def perceive(self, memory: Tensor, context: Context) -> Belief:
        raise NotImplementedError

    def remember(self, belief: Belief, changes: Tensor) -> Tensor:
        """The memory [B, M] after a step with these counter changes."""
        raise NotImplementedError

    def memories(self, context: Context, changes: Tensor, lengths: list[int]) -> Tensor:
        """The memory before each step [N, M] of several episodes, whose steps come end to end."""
        raise NotImplementedError

    def sample_arrivals(self, belief: Belief, uniform: Tensor, temperature: float) -> Tensor:
        raise NotImplementedError

    def review(self, belief: Belief, context: Context, changes: Tensor) -> Tensor:
        raise NotImplementedError

    def age(self, memory: Tensor) -> Tensor:
        """[B]: the steps since the memory was empty."""
        raise NotImplementedError

    def turn(self, actions: Tensor) -> Tensor:
        """Actions [B, A] that end with a step's own -> how far that step turns the player [B]."""
        return torch.zeros_like(actions[:, 0])

    def change_logits(self, belief: Belief, changes: Tensor, counter: int) -> Tensor:
        """[B, classes] for one counter, given the `changes` [B, 3] to the counters before it."""
        earlier = changes * (torch.arange(len(COUNTERS), device=changes.device) < counter)
        return self.change_out[counter](self.drop(F.gelu(belief.summary + self.given(earlier))))

    def classes(self, changes: Tensor) -> Tensor:
        """Changes [B, 3] -> the class of the nearest known value [B, 3]."""
        return (changes[..., None] - self.change_table).abs().argmin(-1)

    def sample(self, belief: Belief, uniform: Tensor, temperature: float) -> tuple[Tensor, Tensor]:
        """Draw a step's changes and arrivals with the numbers `uniform` [B, random_numbers]."""
        changes = uniform.new_zeros(len(uniform), len(COUNTERS), dtype=torch.int64)
        for counter in range(len(COUNTERS)):
            logits = self.change_logits(belief, changes, counter)
            picked = pick(logits, uniform[:, counter], temperature)
            changes[:, counter] = self.change_table[counter].index_select(0, picked)
        arrivals = self.sample_arrivals(belief, uniform[:, len(COUNTERS) :], temperature)
        return changes, arrivals


def pick(logits: Tensor, uniform: Tensor, temperature: float) -> Tensor:
    """Sample classes by inverting their cumulative distribution."""
    if temperature == 0:
        return logits.argmax(-1)
    scaled = logits if temperature == 1 else logits.float() / temperature
    cumulative = scaled.softmax(-1, torch.float32).cumsum(-1)
    return (cumulative < uniform[..., None] * cumulative[..., -1:]).sum(-1)


def one_step_later(values: Tensor, lengths: list[int]) -> Tensor:
    """[N, D] of episodes end to end -> each step's predecessor, and zeros where it has none."""
    return torch.cat([F.pad(episode[:-1], (0, 0, 1, 0)) for episode in values.split(lengths)])
