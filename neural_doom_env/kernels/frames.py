"""Pictures to the uint8 frames that users see. Both ids resize with this."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor


def to_frames(pixels: Tensor, size: tuple[int, int] | None = None) -> Tensor:
    """Pixels [B, 3, H, W] on a scale of 0 to 1 -> frames [B, *size, 3] uint8, by area average."""
    pixels = pixels.to(torch.float32, copy=True).clamp_(0, 1)
    if size and pixels.shape[2:] != size:
        pixels = F.adaptive_avg_pool2d(pixels, size)
    # A CPU converts a float to uint8 one number at a time, but to int16 many at once.
    return pixels.permute(0, 2, 3, 1).mul_(255).add_(0.5).short().byte().contiguous()


def to_pixels(frames: Tensor) -> Tensor:
    """Frames [B, H, W, 3] uint8 -> pixels [B, 3, H, W] from 0 to 1, channels last."""
    return frames.permute(0, 3, 1, 2) / 255


def shrink_for(cell: int, own: tuple[int, ...], wanted: tuple[int, ...]) -> int:
    """How much smaller a decoder of `cell`s can draw, with each pixel inside one `wanted` pixel."""
    sides = zip(own, wanted, strict=True)
    return math.gcd(cell, *(old // new if old % new == 0 else 1 for old, new in sides))
