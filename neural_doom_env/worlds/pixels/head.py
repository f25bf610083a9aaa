"""The reward head of a pixels world. It reads the latents, and samples what a step brings.

It has a gated memory, since bites come from behind and a pistol's cycle is no whole number of
steps.
"""

from typing import NamedTuple

import torch
from diffusers import ConfigMixin, ModelMixin
from diffusers.configuration_utils import register_to_config
from torch import Tensor, nn

from neural_doom_env.scenario import COUNTERS, HEALTH
from neural_doom_env.worlds.choices import Choices
from neural_doom_env.worlds.pixels.past import HISTORY, Past, feel, felt_size, one_hot, to_columns

# In the order in which they are sampled. `last_tics` is 0 unless the step ends the game.
CHOICES = (*COUNTERS, "last_tics", "reward")

SEEN_FRAMES, _AIMING_ACTIONS = 2, 3
_LOUDEST = 8.0  # of a latent's numbers, so that a near monster does not drown out the rest


class Senses(NamedTuple):
    sight: Tensor  # [B, W]: of the latents and the last few actions alone
    felt: Tensor  # [B, W]: of all else
    keep: Tensor  # [B, M]: how much of the memory stays
    new: Tensor  # [B, M]: what is added to it


def _layers(width: int) -> nn.Module:
    return nn.Sequential(nn.LayerNorm(width), nn.Linear(width, width), nn.ReLU())


class PixelHead(ModelMixin, ConfigMixin):
    config_name = "config.json"
    random_numbers = len(CHOICES)

    @register_to_config
    def __init__(
        self,
        latent_shape: list[int],
        num_actions: int,
        options: dict[str, int],
        column_width: int,
        width: int,
        memory_width: int,
    ) -> None:
        super().__init__()
        (channels, rows, columns), actions = latent_shape, num_actions + 1
        self.column = nn.Sequential(
            *(nn.Linear(SEEN_FRAMES * channels * rows, 2 * column_width), nn.ReLU()),
            *(nn.Linear(2 * column_width, column_width), nn.ReLU(), nn.Dropout(0.1)),
        )
        self.sight_in = nn.Linear(columns * column_width + _AIMING_ACTIONS * actions, width)
        self.felt_in = nn.Linear(HISTORY * actions + felt_size(HISTORY), width)
        self.gates, self.memory_in = (
            nn.Linear(width, 2 * memory_width),
            nn.Linear(memory_width, width),
        )
        self.gates.bias.data[:memory_width] = torch.linspace(0, 4, memory_width)  # 2 to 50 steps
        self.aim, self.whole = _layers(width), _layers(width)
        self.told = nn.ModuleDict({name: nn.Linear(4, width) for name in CHOICES[:-1]})
        self.out = nn.ModuleDict(
            {x: nn.Sequential(_layers(width), nn.Linear(width, options[x])) for x in CHOICES}
        )
        for name in CHOICES:
            self.register_buffer(f"{name}_options", torch.zeros(options[name], 1))

    def sense(self, past: Past) -> Senses:
        """`past` is `acting`."""
        count, seen = self.config["num_actions"], past.latents[:, -SEEN_FRAMES:]
        seen = to_columns(seen.expand(-1, SEEN_FRAMES, -1, -1, -1)).clamp_(-_LOUDEST, _LOUDEST)
        columns = self.column(seen).flatten(1)
        aiming = one_hot(past.actions[:, :_AIMING_ACTIONS], count)
        sight = self.sight_in(torch.cat([columns, aiming], 1))
        felt = self.felt_in(
            torch.cat([one_hot(past.actions[:, :HISTORY], count), feel(past, HISTORY)], 1)
        )
        keep, new = self.gates((sight + felt).relu()).chunk(2, 1)
        keep = keep.sigmoid()
        return Senses(sight, felt, keep * (past.age > 0)[:, None], (1 - keep) * new)

    def decide(self, past: Past, choices: Choices) -> tuple[Tensor, Tensor]:
        """One step of `past`, which is `acting` -> the values of `forward`, and the new memory."""
        senses = self.sense(past)
        memory = torch.addcmul(senses.new, senses.keep, past.memory)
        return self(past, senses, memory, choices), memory

    def forward(self, past: Past, senses: Senses, memory: Tensor, choices: Choices) -> Tensor:
        """With the `memory` after `senses` -> the value of each of CHOICES [B, 5].

        A kill or a reward goes by sight alone. From a longer past it would learn the collector's
        habits: that whoever has been hitting will hit again.
        """
        aim = senses.sight + self.aim(senses.sight)
        whole = senses.sight + senses.felt + self.memory_in(memory)
        whole, values = whole + self.whole(whole), []
        for name in CHOICES:
            logits = self.out[name](aim if name in ("kills", "reward") else whole)
            value = choices.among(name, logits, self.get_buffer(f"{name}_options"))[1]
            values.append(value)
            if name in self.told:
                dies = (past.counters[:, HEALTH, None] + value <= 0) * (name == "health")
                felt = [value.sign(), (value / 4).tanh(), (value / 64).tanh(), dies]
                told = self.told[name](torch.cat(felt, 1))
                aim, whole = aim + told, whole + told
        return torch.cat(values, 1)


def memories(senses: Senses, steps: int) -> Tensor:
    """Runs of `steps` rows, one run after another -> the memory after each row [B, M]."""
    kept = [torch.zeros_like(senses.new[::steps])]
    runs = (x.unflatten(0, (-1, steps)).unbind(1) for x in (senses.keep, senses.new))
    for keep, new in zip(*runs, strict=True):
        kept.append(torch.addcmul(new, keep, kept[-1]))
    return torch.stack(kept[1:], 1).flatten(0, 1)
