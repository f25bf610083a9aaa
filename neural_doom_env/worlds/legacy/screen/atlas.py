"""What a world knows of its level: where a step leads, and how the level looks from there.

A small denoiser cannot hold a level in its weights, as the paper's does. Left to itself it forgets
a room as soon as the player turns round.
"""

from typing import Annotated

import msgspec
from diffusers import ConfigMixin, ModelMixin
from diffusers.configuration_utils import register_to_config

from neural_doom_env.worlds.legacy.screen.scenery import Scenery
from neural_doom_env.worlds.legacy.screen.walker import Walker

Pair = Annotated[list[int], msgspec.Meta(min_length=2, max_length=2)]  # x and y


class Atlas(ModelMixin, ConfigMixin):
    config_name = "config.json"
    random_numbers = 1

    @register_to_config
    def __init__(
        self,
        latent_shape: tuple[int, int, int],
        num_actions: int,
        context_actions: int,
        corner: Pair,
        cells: Pair,
        looks: int,
        depths: int,
        scenery_width: int,
        scenery_blocks: int,
        walker_width: int,
    ) -> None:
        super().__init__()
        self.scenery = Scenery(
            latent_shape, corner, cells, looks, depths, scenery_width, scenery_blocks
        )
        self.walker = Walker(corner, cells, num_actions, context_actions, walker_width)
