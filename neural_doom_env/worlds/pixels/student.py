"""The column denoiser in one step. It shares its teacher's reading of the past, and only draws."""

import copy

from diffusers import ConfigMixin, ModelMixin
from diffusers.configuration_utils import register_to_config
from torch import Tensor, nn

from neural_doom_env.worlds.pixels.denoiser import Block, ColumnDenoiser, Reading
from neural_doom_env.worlds.pixels.past import to_columns


class ColumnDrawer(ModelMixin, ConfigMixin):
    config_name = "config.json"

    @register_to_config
    def __init__(self, latent_shape: list[int], width: int, blocks: int) -> None:
        super().__init__()
        size = latent_shape[0] * latent_shape[1]
        self.noisy_in, self.out = nn.Linear(size, width), nn.Linear(width, size)
        self.drawing = nn.ModuleList(Block(width) for _ in range(blocks))

    @classmethod
    def like(cls, teacher: ColumnDenoiser) -> "ColumnDrawer":
        config = teacher.config
        own = cls(config["latent_shape"], config["width"], config["drawing_blocks"])
        for name, _ in own.named_children():
            setattr(own, name, copy.deepcopy(getattr(teacher, name)))
        return own.requires_grad_()

    def forward(self, noise: Tensor, reading: Reading) -> Tensor:
        """[B, C, rows, columns] -> the latent that many steps would make of it."""
        x = reading.tokens + self.noisy_in(to_columns(noise).to(reading.tokens.dtype))
        for block in self.drawing:
            x = block(x, reading.condition)
        return (self.out(x) + reading.guess).mT.reshape_as(noise).float()
