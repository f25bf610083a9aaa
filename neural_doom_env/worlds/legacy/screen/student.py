"""The one-step student: a copy of the denoiser that turns a few random numbers into a frame.

One plain denoising step gives the mean of all that could happen, which is a blur. The student
gives one of those futures. Its noise is a few numbers a column, and enters at the very start, so it
chooses between outcomes and cannot just add speckle.
"""

from typing import Any

import torch
from diffusers import ConfigMixin, ModelMixin
from diffusers.configuration_utils import register_to_config
from torch import Tensor, nn

from neural_doom_env.worlds.legacy.screen.conditioning import Context, Events
from neural_doom_env.worlds.legacy.screen.denoiser import Denoiser
from neural_doom_env.worlds.legacy.screen.sampler import Sampler


class Student(ModelMixin, ConfigMixin):
    config_name = "config.json"

    @register_to_config
    def __init__(self, teacher: dict[str, Any], noise_width: int) -> None:
        super().__init__()
        self.denoiser = Denoiser(**teacher)
        self.columns = teacher["latent_shape"][2]
        self.random_numbers = self.columns * noise_width
        self.chance = nn.Linear(noise_width, teacher["width"], bias=False)
        (self._update,) = Sampler(self.denoiser, 1).updates

    def forward(self, context: Context, events: Events, noise: Tensor) -> Tensor:
        """With `noise` [B, random_numbers] -> the next latent [B, C, H, W]."""
        chance = self.chance(noise.unflatten(1, (self.columns, -1)).to(self.chance.weight.dtype))
        clean = torch.zeros_like(context.heading)
        reading = self.denoiser.read(context, events, clean, chance)
        time, _, take = self._update
        return take * self.denoiser(None, noise.new_full(clean.shape, time), reading).float()
