"""Earlier releases' student of a column denoiser: a whole copy, whose noise picks one of a few
hundred surprises for each column."""

from typing import Any

import torch
from diffusers import ConfigMixin, ModelMixin
from diffusers.configuration_utils import register_to_config
from torch import Tensor, nn

from neural_doom_env.worlds.pixels.denoiser import ColumnDenoiser
from neural_doom_env.worlds.pixels.past import Past
from neural_doom_env.worlds.pixels.surprises import choose_in_turn


class ColumnStudent(ModelMixin, ConfigMixin):
    config_name = "config.json"
    surprises: Tensor  # [N, C * rows], from the smallest to the largest

    @register_to_config
    def __init__(self, teacher: dict[str, Any], choices: int) -> None:
        super().__init__()
        self.denoiser = ColumnDenoiser(**teacher | {"prediction": "latent"})
        width, self.random_numbers = teacher["width"], teacher["latent_shape"][2]
        self.register_buffer("surprises", torch.zeros(choices, self.denoiser.out.out_features))
        self.odds_in = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, width))
        self.beside, self.odds = nn.Linear(width, width), nn.Linear(width, choices)

    def forward(self, past: Past, noise: Tensor) -> Tensor:
        """With normal `noise` [B, columns] -> the next latent."""
        reading = self.denoiser.read(past, torch.zeros_like(past.age))
        hints = self.denoiser.noisy_in(self.surprises)
        chosen = choose_in_turn(self.odds_in(reading.tokens), self.beside(hints), self.odds, noise)
        return self.denoiser.draw(reading, torch.embedding(hints, chosen))
