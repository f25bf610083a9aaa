"""The objects in view: found once in a real frame, and from then on moved a step at a time."""

import torch
from diffusers import ConfigMixin, ModelMixin
from diffusers.configuration_utils import register_to_config
from torch import Tensor

from neural_doom_env.worlds.legacy.screen import boxes
from neural_doom_env.worlds.legacy.screen.autoencoder import PATCH
from neural_doom_env.worlds.legacy.screen.mover import NUMBERS_PER_OBJECT, Happening, Mover
from neural_doom_env.worlds.legacy.screen.spotter import Spotter


class Tracker(ModelMixin, ConfigMixin):
    config_name = "config.json"

    @register_to_config
    def __init__(
        self,
        latent_shape: tuple[int, int, int],
        num_actions: int,
        context_actions: int,
        arrival_classes: int,
        most_objects: int,
        mover_width: int,
        spotter_width: int,
        strides: bool = False,
    ) -> None:
        super().__init__()
        kinds = arrival_classes // boxes.SIZES
        self.count, self.screen = most_objects, (PATCH * latent_shape[1], PATCH * latent_shape[2])
        self.random_numbers = (most_objects + boxes.MOST_ARRIVALS) * NUMBERS_PER_OBJECT
        self.mover = Mover(self.screen, kinds, num_actions, context_actions, mover_width, strides)
        self.spotter = Spotter(latent_shape, kinds, spotter_width)

    def find(self, latents: Tensor) -> Tensor:
        """[B, C, H, W] -> objects [B, K, FIELDS]"""
        return self.spotter.find(latents, self.count)

    def move(
        self,
        objects: Tensor,
        arrivals: Tensor,
        step: Happening,
        uniform: Tensor,
        temperature: float,
    ) -> Tensor:
        """The objects [B, K, FIELDS] after a step, with `uniform` [B, random_numbers]."""
        objects = torch.cat([objects, boxes.arriving(arrivals, *self.screen)[0]], 1)
        uniform = uniform.unflatten(1, (-1, NUMBERS_PER_OBJECT))
        after = self.mover.sample(self.mover(objects, step), uniform, temperature)
        return boxes.nearest(boxes.moved(objects, after), self.count)
