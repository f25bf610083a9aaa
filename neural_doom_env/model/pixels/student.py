"""The column denoiser in one step: a copy whose noise is a choice for each column.

One plain step gives the mean of all futures, in which no monster ever comes into view. So where
the teacher reads a noisy latent, the student reads one of a few hundred surprises, which are the
usual ways in which a column departs from the guess. Their chances are learned as classes.
"""

from typing import Any

import torch
from diffusers import ConfigMixin, ModelMixin
from diffusers.configuration_utils import register_to_config
from torch import Tensor, nn

from neural_doom_env.model.pixels.denoiser import ColumnDenoiser, Reading
from neural_doom_env.model.pixels.past import Past

_FAINT = 100.0  # a column's summed squares, about a far monster's


def softened(departures: Tensor) -> Tensor:
    """[..., D], with large ones shrunk, or a near monster's poses would take all the surprises."""
    return departures * (departures.square().sum(-1, keepdim=True) / _FAINT + 1) ** -0.25


class ColumnStudent(ModelMixin, ConfigMixin):
    config_name = "config.json"
    surprises: Tensor  # [N, C * rows], `softened`, from the smallest to the largest

    @register_to_config
    def __init__(self, teacher: dict[str, Any], choices: int) -> None:
        super().__init__()
        self.denoiser = ColumnDenoiser(**teacher | {"prediction": "latent"})
        width, self.random_numbers = teacher["width"], teacher["latent_shape"][2]
        self.register_buffer("surprises", torch.zeros(choices, self.denoiser.out.out_features))
        self.odds_in = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, width))
        self.beside, self.odds = nn.Linear(width, width), nn.Linear(width, choices)

    def forward(self, past: Past, noise: Tensor) -> Tensor:
        """With normal `noise` [B, columns] -> the next latent. More noise picks rarer surprises.

        Each column knows the choice to its left, or a monster would come into view in slivers.
        """
        reading, hints = self.read(past), self.hints()
        beside, chosen = self.beside(hints), [noise.new_zeros(len(noise), dtype=torch.int64)]
        shares = torch.special.ndtr(noise)[..., None]
        for x, share in zip(self.odds_in(reading.tokens).unbind(1), shares.unbind(1), strict=True):
            logits = self.odds((x + torch.embedding(beside, chosen[-1])).relu_())
            sums = logits.float().softmax(1).cumsum(1)
            chosen.append((sums < share * sums[:, -1:]).sum(1))
        return self.denoiser.draw(reading, torch.embedding(hints, torch.stack(chosen[1:], 1)))

    def follow(self, past: Past, real: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Draw with the surprises that are nearest to the `real` columns [B, columns, D].

        -> the latent, the guess, and the loss of the surprises' chances.
        """
        reading, hints = self.read(past), self.hints()
        with torch.no_grad():
            chosen = torch.cdist(softened(real - reading.guess), self.surprises[None]).argmin(2)
        left = torch.embedding(self.beside(hints), nn.functional.pad(chosen[:, :-1], (1, 0)))
        logits = self.odds((self.odds_in(reading.tokens) + left).relu())
        loss = nn.functional.cross_entropy(logits.flatten(0, 1), chosen.flatten())
        return self.denoiser.draw(reading, torch.embedding(hints, chosen)), reading.guess, loss

    def read(self, past: Past) -> Reading:
        return self.denoiser.read(past, torch.zeros_like(past.age))

    def hints(self) -> Tensor:
        """[N, W]"""
        return self.denoiser.noisy_in(self.surprises)
