"""The objects in view, as rows of whole numbers [..., FIELDS]. A row of zeros is an empty place."""

import torch
from torch import Tensor

# KIND counts from 1. MIDDLE is in half pixels from the left, and WIDTH and HEIGHT are in pixels.
# SHIFT and GROWTH are the last step's changes to MIDDLE and HEIGHT.
KIND, MIDDLE, WIDTH, HEIGHT, SHIFT, GROWTH, STATUS = range(FIELDS := 7)
BOX = slice(MIDDLE, HEIGHT + 1)

# A STATUS: whether SHIFT and GROWTH are known, or even the box is only an arrival's rough one.
FRESH, FOLLOWED, ARRIVING = range(3)

MOST_ARRIVALS = 3  # in one step

# An arrival's size classes, as shares of the screen's height: the edges between them.
SIZE_EDGES = tuple(pixels / 120 for pixels in (8, 11, 16, 24, 36, 54))
SIZES = len(SIZE_EDGES) + 1


def arriving(arrivals: Tensor, height: int, width: int) -> tuple[Tensor, Tensor]:
    """Classes [B, slots] -> rough objects [B, MOST_ARRIVALS, FIELDS], and the slot of each."""
    classes, slots = arrivals.topk(MOST_ARRIVALS)
    tall = (height / 20 * 1.5 ** ((classes - 1) % SIZES)).long()  # about the class's middle
    middle = (2 * slots + 1) * width // arrivals.shape[1]
    zero = torch.zeros_like(tall)
    fields = ((classes + SIZES - 1) // SIZES, middle, tall // 2, tall, zero, zero, zero + ARRIVING)
    return torch.stack(fields, 2) * (classes > 0)[..., None], slots


def moved(objects: Tensor, boxes: Tensor) -> Tensor:
    """The `objects` in their next `boxes` [..., 3]. One whose box has no height is gone."""
    followed = objects[..., STATUS, None] != ARRIVING
    change = (boxes - objects[..., BOX])[..., ::2] * followed
    return torch.cat([objects[..., :1], boxes, change, followed * FOLLOWED], -1) * (
        (boxes[..., 2:] > 0) & (objects[..., :1] > 0)
    )


def nearest(objects: Tensor, count: int) -> Tensor:
    """[B, N, FIELDS] -> the tallest `count` of each."""
    order = objects[..., HEIGHT].topk(count).indices
    return objects.gather(1, order[..., None].expand(-1, -1, FIELDS))
