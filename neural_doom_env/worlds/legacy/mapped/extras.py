"""The last choices of a step in a user's game: its further counters, and then its reward."""

import torch
from torch import Tensor, nn

from neural_doom_env.worlds.choices import Choices

_SCALES = (1.0, 4.0, 16.0, 64.0, 1024.0)
_OUTCOMES = 6


def _felt(values: Tensor) -> Tensor:
    """[B, N] -> [B, N * scales]. Nothing says how large a script's numbers are."""
    return torch.cat([(values / scale).tanh() for scale in _SCALES], 1)


class Extras(nn.Module):
    limits: Tensor  # [2, counters]: the least and the most of each in the recording

    def __init__(self, options: list[int], width: int) -> None:
        """`options` counts those of each choice. The reward's are last."""
        super().__init__()
        self.register_buffer("limits", torch.zeros(2, len(options) - 1))
        for number, count in enumerate(options):
            self.register_buffer(f"options_{number}", torch.zeros(count, 1))
        self.counters_in = nn.Linear(len(options) * len(_SCALES), width)
        self.outcome_in = nn.Linear(_OUTCOMES * len(_SCALES), width)
        self.layers = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, width), nn.GELU())
        self.out = nn.ModuleList(nn.Linear(width, count) for count in options)
        self.chosen = nn.ModuleList(nn.Embedding(count, width) for count in options[:-1])

    def sense(self, counters: Tensor) -> Tensor:
        """The further counters [B, N], of which there may be none -> [B, W]."""
        return self.counters_in(_felt(nn.functional.pad(counters.float(), (0, 1))))

    def forward(self, game: Tensor, outcome: Tensor, counters: Tensor, choices: Choices) -> Tensor:
        """Given what else happened [B, _OUTCOMES] -> the counters' changes and the reward."""
        game, values = game + self.outcome_in(_felt(outcome)), []
        for number, out in enumerate(self.out):
            options, is_counter = self.get_buffer(f"options_{number}"), number < len(self.chosen)
            if is_counter:
                least, most = (
                    self.limits[:, number, None, None, None] - counters[:, number, None, None]
                )
                options = options.clamp(least.clamp(max=0), most.clamp(min=0))
            index, value = choices.among(f"extra_{number}", out(self.layers(game)), options)
            game = game + self.chosen[number](index) if is_counter else game
            values.append(value)
        return torch.cat(values, 1)
