"""A mapped world's decoder as a step runs it, with its weights laid out once for one size."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor


class Decoder(NamedTuple):
    around: Tensor  # [W, 2 C, 3, 3]
    position: Tensor  # [rows, columns, W], with the first layers' biases
    overall: Tensor  # [W, 2 C]
    middle: Tensor  # [W, W]
    middle_bias: Tensor  # [W]
    out: Tensor  # [side * side * 4, W]
    out_bias: Tensor  # [side, side, 4]


def hidden(decoder: Decoder, latents: Tensor) -> Tensor:
    """Frames' and sketches' latents [B, 2, rows, columns, C] -> [B, rows, columns, W]."""
    both = torch.cat([latents[:, 0] - latents[:, 1], latents[:, 1]], -1)
    near = F.conv2d(both.permute(0, 3, 1, 2), decoder.around, padding=1).permute(0, 2, 3, 1)
    near.add_(decoder.position).add_(F.linear(both.mean((1, 2)), decoder.overall)[:, None, None])
    return F.linear(near.relu_(), decoder.middle, decoder.middle_bias).relu_()


def paint(decoder: Decoder, latents: Tensor) -> Tensor:
    """-> colours and gains [B, rows, columns, side, side, 4]."""
    flat = F.linear(hidden(decoder, latents), decoder.out, decoder.out_bias.flatten())
    return flat.unflatten(-1, decoder.out_bias.shape)
