"""Stable Diffusion's networks, as a screen-space world calls them."""

from typing import Any

import torch
from diffusers.configuration_utils import register_to_config
from torch import Tensor

from neural_doom_env.worlds.legacy.screen.conditioning import (
    Context,
    CounterEmbedding,
    Events,
    without_kills,
)
from neural_doom_env.worlds.legacy.screen.denoiser import Prediction
from neural_doom_env.worlds.pixels import stable_diffusion
from neural_doom_env.worlds.pixels.stable_diffusion import Prompt, WidenedUnet


class StableAutoencoder(stable_diffusion.StableAutoencoder):
    def decode(self, latents: Tensor, shrink: int = 1, heading: Tensor | None = None) -> Tensor:
        return super().decode(latents, shrink)


class StableDenoiser(WidenedUnet):
    @register_to_config
    def __init__(
        self,
        latent_shape: tuple[int, int, int],
        num_actions: int,
        context_frames: int,
        context_actions: int,
        noise_buckets: int,
        prediction: Prediction,
        unet_config: dict[str, Any],
    ) -> None:
        config = unet_config | {"num_class_embeds": noise_buckets}
        super().__init__(
            (1 + context_frames) * latent_shape[0], num_actions, context_actions, config
        )
        self.prediction, width = prediction, self.order.shape[1]
        self.counters, self.changes = CounterEmbedding(width), CounterEmbedding(width)

    def read(self, context: Context, events: Events, noise_bucket: Tensor) -> Prompt:
        happened = self.counters(without_kills(context.counters)) + self.changes(events.changes)
        tokens = torch.cat([self.actions(context.actions) + self.order, happened[:, None]], 1)
        return Prompt(context.latents.flatten(1, 2).to(self.order.dtype), tokens, noise_bucket)
