"""Stable Diffusion's autoencoder and U-Net, changed as GameNGen changes them."""

from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from diffusers import ConfigMixin, ModelMixin
from diffusers.configuration_utils import register_to_config
from torch import Tensor, nn

from neural_doom_env.worlds.pixels.autoencoder import cells_in
from neural_doom_env.worlds.pixels.cells import CELL
from neural_doom_env.worlds.pixels.denoiser import TOLD_STEPS, Prediction
from neural_doom_env.worlds.pixels.past import Past, feel, felt_size
from neural_doom_env.worlds.sampler import MAX_CONTEXT_NOISE

NOISE_BUCKETS = 10

_SIDES = 64  # the U-Net halves a latent three times
_TIMESTEPS = 1000


class StableAutoencoder(ModelMixin, ConfigMixin):
    """Has CellAutoencoder's methods. It pads 320x240 to 320x256."""

    config_name = "config.json"
    scale: Tensor

    @register_to_config
    def __init__(
        self,
        latent_shape: list[int],
        height: int,
        vae_config: dict[str, Any],
        width: int | None = None,
    ) -> None:
        from diffusers import AutoencoderKL  # slow to import, and most worlds do without

        super().__init__()
        self.vae, self.size = AutoencoderKL(**vae_config), (height, width)
        self.register_buffer("scale", torch.tensor(1 / self.vae.config.scaling_factor))

    @staticmethod
    def latent_shape_for(channels: int, height: int, width: int) -> list[int]:
        return [channels, -(-height // _SIDES) * _SIDES // CELL, cells_in(width)]

    @staticmethod
    def decodes_with(parameter: str) -> bool:
        return parameter.startswith(("vae.decoder.", "vae.post_quant_conv."))

    def encode(self, pixels: Tensor) -> Tensor:
        height, width = pixels.shape[2:]
        padded = F.pad(pixels, (0, -width % CELL, 0, -height % _SIDES))
        return self.vae.encode(2 * padded - 1).latent_dist.mode() / self.scale

    def decode(self, latents: Tensor, shrink: int = 1) -> Tensor:
        pixels = self.vae.decode(latents * self.scale).sample[..., : self.size[0], : self.size[1]]
        return F.avg_pool2d(pixels / 2 + 0.5, shrink).contiguous(memory_format=torch.channels_last)


class Prompt(NamedTuple):
    past: Tensor  # [B, K * C, H, W]
    tokens: Tensor  # [B, A + 1, D]
    noise_bucket: Tensor  # [B]


class WidenedUnet(ModelMixin, ConfigMixin):
    """Past latents join the noisy one on channels, and actions take the place of the text."""

    config_name = "config.json"
    noise_shift = 1.0

    def __init__(self, channels: int, actions: int, order: int, config: dict[str, Any]) -> None:
        from diffusers import UNet2DConditionModel

        super().__init__()
        self.unet = UNet2DConditionModel(**config | {"in_channels": channels})
        width = self.unet.config.cross_attention_dim
        self.actions = nn.Embedding(actions + 1, width)
        self.order = nn.Parameter(torch.randn(order, width))  # attention has no order

    def forward(self, noisy: Tensor, time: Tensor, prompt: Prompt) -> Tensor:
        x = torch.cat([noisy.to(prompt.past.dtype), prompt.past], 1)
        return self.unet(x, time * _TIMESTEPS - 1, prompt.tokens, prompt.noise_bucket).sample


class UnetDenoiser(WidenedUnet):
    """Has ColumnDenoiser's `read` and `forward`. `unet_config` is that of the unchanged network.

    One more token, which the paper has not, tells of the step's events, so that picture and reward
    agree.
    """

    @register_to_config
    def __init__(
        self,
        latent_shape: list[int],
        num_actions: int,
        context_frames: int,
        context_actions: int,
        prediction: Prediction,
        unet_config: dict[str, Any],
    ) -> None:
        config = unet_config | {"num_class_embeds": NOISE_BUCKETS, "out_channels": latent_shape[0]}
        channels = (1 + context_frames) * latent_shape[0]
        super().__init__(channels, num_actions, context_actions, config)
        self.prediction = prediction
        self.events = nn.Linear(felt_size(TOLD_STEPS), self.order.shape[1])

    def start_from(self, unet: Any) -> None:
        """Take a pretrained U-Net's weights. The new ones are zero, so it first acts as it did."""
        weights = unet.state_dict()
        extra = self.unet.conv_in.in_channels - unet.conv_in.in_channels
        weights["conv_in.weight"] = F.pad(weights["conv_in.weight"], (0, 0, 0, 0, 0, extra))
        weights["class_embedding.weight"] = torch.zeros_like(self.unet.class_embedding.weight)
        self.unet.load_state_dict(weights)

    def read(self, past: Past, context_noise: Tensor) -> Prompt:
        dtype, actions = self.order.dtype, self.actions(past.actions[:, : len(self.order)])
        happened = self.events(feel(past, TOLD_STEPS).to(dtype))
        bucket = (context_noise * (NOISE_BUCKETS / MAX_CONTEXT_NOISE)).long()
        tokens = torch.cat([actions + self.order, happened[:, None]], 1)
        return Prompt(
            past.latents.flatten(1, 2).to(dtype), tokens, bucket.clamp(max=NOISE_BUCKETS - 1)
        )
