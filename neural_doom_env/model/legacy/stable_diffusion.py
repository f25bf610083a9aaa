"""Stable Diffusion's autoencoder and U-Net, changed as GameNGen changes them."""

from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from diffusers import ConfigMixin, ModelMixin
from diffusers.configuration_utils import register_to_config
from torch import Tensor, nn

from neural_doom_env.model.legacy.autoencoder import PATCH
from neural_doom_env.model.legacy.conditioning import (
    Context,
    CounterEmbedding,
    Events,
    without_kills,
)
from neural_doom_env.model.legacy.denoiser import Prediction

_SIDES = 64  # the U-Net halves a latent three times
_TIMESTEPS = 1000


class StableAutoencoder(ModelMixin, ConfigMixin):
    """Has Autoencoder's methods. It pads frames below: 320x240 to 320x256."""

    config_name = "config.json"
    scale: Tensor

    @register_to_config
    def __init__(
        self, latent_shape: tuple[int, int, int], height: int, vae_config: dict[str, Any]
    ) -> None:
        from diffusers import AutoencoderKL  # slow to import, and most worlds do without

        super().__init__()
        self.vae, self.height = AutoencoderKL(**vae_config), height
        self.padding = PATCH * latent_shape[1] - height
        self.register_buffer("scale", torch.tensor(1 / self.vae.config.scaling_factor))

    @staticmethod
    def latent_shape_for(channels: int, height: int, width: int) -> tuple[int, int, int]:
        return channels, -(-height // _SIDES) * _SIDES // PATCH, width // PATCH

    @staticmethod
    def decodes_with(parameter: str) -> bool:
        return parameter.startswith(("vae.decoder.", "vae.post_quant_conv."))

    def encode(self, pixels: Tensor) -> Tensor:
        padded = F.pad(pixels, (0, 0, 0, self.padding))
        return self.vae.encode(2 * padded - 1).latent_dist.mode() / self.scale

    def decode(
        self,
        latents: Tensor,
        shrink: int = 1,
        heading: Tensor | None = None,
        textured: Tensor | None = None,
    ) -> Tensor:
        pixels = self.vae.decode(latents * self.scale).sample[:, :, : self.height] / 2 + 0.5
        return F.avg_pool2d(pixels, shrink).contiguous(memory_format=torch.channels_last)


class Prompt(NamedTuple):
    past: Tensor  # [B, K * C, H, W]
    tokens: Tensor  # [B, A + 1, D]
    noise_bucket: Tensor  # [B]


class StableDenoiser(ModelMixin, ConfigMixin):
    """Has Denoiser's methods. `unet_config` is that of the unchanged network.

    Past latents join the noisy one on channels, and actions take the place of the text. One more
    token, which the paper has not, tells of the step's events, so that picture and reward agree.
    """

    config_name = "config.json"
    noise_shift = 1.0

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
        from diffusers import UNet2DConditionModel

        super().__init__()
        self.prediction = prediction
        inputs = (1 + context_frames) * latent_shape[0]
        self.unet = UNet2DConditionModel(
            **unet_config | {"in_channels": inputs, "num_class_embeds": noise_buckets}
        )
        width = self.unet.config.cross_attention_dim
        self.actions = nn.Embedding(num_actions + 1, width)
        self.order = nn.Parameter(torch.randn(context_actions, width))  # attention has no order
        self.counters, self.changes = CounterEmbedding(width), CounterEmbedding(width)

    def start_from(self, unet: Any) -> None:
        """Take a pretrained U-Net's weights. The new ones are zero, so it first acts as it did."""
        weights = unet.state_dict()
        extra = self.unet.conv_in.in_channels - unet.conv_in.in_channels
        weights["conv_in.weight"] = F.pad(weights["conv_in.weight"], (0, 0, 0, 0, 0, extra))
        weights["class_embedding.weight"] = torch.zeros_like(self.unet.class_embedding.weight)
        self.unet.load_state_dict(weights)

    def read(self, context: Context, events: Events, noise_bucket: Tensor) -> Prompt:
        happened = self.counters(without_kills(context.counters)) + self.changes(events.changes)
        tokens = torch.cat([self.actions(context.actions) + self.order, happened[:, None]], 1)
        return Prompt(context.latents.flatten(1, 2).to(self.order.dtype), tokens, noise_bucket)

    def forward(self, noisy: Tensor, time: Tensor, prompt: Prompt) -> Tensor:
        x = torch.cat([noisy.to(prompt.past.dtype), prompt.past], 1)
        timestep = time * _TIMESTEPS - 1
        return self.unet(x, timestep, prompt.tokens, prompt.noise_bucket).sample
