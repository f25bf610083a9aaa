"""Random models in Stable Diffusion's layout, small enough to train in a test."""

import torch
from diffusers import AutoencoderKL, UNet2DConditionModel

FOUR_LEVELS = {"down_block_types": ["DownEncoderBlock2D"] * 4}
FOUR_LEVELS["up_block_types"] = ["UpDecoderBlock2D"] * 4


def tiny_unet(channels=4):
    return UNet2DConditionModel(
        in_channels=channels,
        out_channels=channels,
        block_out_channels=(8, 8),
        down_block_types=("DownBlock2D", "DownBlock2D"),
        up_block_types=("UpBlock2D", "UpBlock2D"),
        layers_per_block=1,
        cross_attention_dim=8,
        attention_head_dim=1,
        norm_num_groups=2,
    )


def save_tiny_diffusion(folder, channels=4):
    torch.manual_seed(0)
    sizes = {"block_out_channels": [4] * 4, "norm_num_groups": 2, "mid_block_add_attention": False}
    AutoencoderKL(**FOUR_LEVELS, **sizes).save_pretrained(folder / "vae")
    tiny_unet(channels).save_pretrained(folder / "unet")
    return folder
