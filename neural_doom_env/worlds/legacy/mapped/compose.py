"""The decoder's paint over the sketch."""

import torch
from torch import Tensor


def painted(paint: Tensor, sketch: Tensor) -> Tensor:
    """Colours and gains [..., 4], and the sketch [..., 3] -> pixels [..., 3]."""
    return torch.addcmul(paint[..., :3], paint[..., 3:], sketch)


def compose(paint: Tensor, sketch: Tensor) -> Tensor:
    """Cells [B, rows, columns, side, side, 4] over [B, H, W, 3] -> frames [B, H, W, 3] uint8.

    The sketch may be a whole number of times as fine as the paint.
    """
    count, rows, columns, side = paint.shape[:4]
    zoom = sketch.shape[1] // (rows * side)
    cells = sketch.view(count, rows, side, zoom, columns, side, zoom, 3)
    pixels = painted(paint.transpose(2, 3)[:, :, :, None, :, :, None], cells)
    return pixels.clamp_(0, 1).mul_(255).add_(0.5).short().byte().reshape(sketch.shape)
