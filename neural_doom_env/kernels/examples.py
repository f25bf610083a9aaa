"""Random things to draw, on which a compiled sketch is compared with its reference."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from neural_doom_env.kernels.decoder import Decoder
from neural_doom_env.kernels.level import MIDDLE, PARTS, LevelArt, LevelScene, borders_of
from neural_doom_env.kernels.sketch import SHADES, START, Art, Scene

_SQUARE = np.array([(-1, -1), (-1, 1), (1, 1), (1, -1)])


def _tensors(device: torch.device | str, *tables: Any) -> list[Tensor]:
    tensors = [torch.as_tensor(x).to(device) for x in tables]
    return [x.float() if x.is_floating_point() else x for x in tensors]


def room(seed: int, device: torch.device | str = "cpu") -> tuple[Art, Scene]:
    """A crooked room with some objects in it."""
    rng = np.random.default_rng(seed)
    corners = 300 * _SQUARE + rng.uniform(-90, 90, (4, 2))
    sizes = rng.integers([0, 8, 8, -20, -4, 0], [4000, 40, 40, 0, 4, 3], (9, 6))
    texels = (rng.integers(256, size=(6000, 4)) // [1, 1, 1, 128]).astype(np.uint8)
    camera = rng.uniform([-99, -99, 30, 0], [99, 99, 50, 6.28], (4, 4))
    objects = rng.uniform([-300, -300, 0, 0], [300, 300, 30, 0], (4, 12, 4))
    objects[..., 3] = rng.choice([0, 6, 7, 8], (4, 12))
    lines, light = np.c_[corners, np.roll(corners, 1, 0)], rng.random((3, SHADES, 3))
    art = _tensors(device, lines, [0.0, 99, seed % 2], sizes, texels, light)
    return Art(*art), Scene(*_tensors(device, camera, objects))


def level(seed: int, device: torch.device | str = "cpu") -> tuple[LevelArt, LevelScene]:
    """Three sectors, one around the other, with steps, sky, grates and a status bar."""
    rng = np.random.default_rng(seed)
    rings = np.array([80, 190, 330])[:, None, None] * _SQUARE + rng.uniform(-30, 30, (3, 4, 2))
    lines = np.concatenate([rings, np.roll(rings, -1, 1)], -1).reshape(-1, 4)
    sides = torch.tensor([(0, 1, 0), (1, 2, 0), (2, -1, 1)], device="cpu").repeat_interleave(4, 0)
    flats = 2 * PARTS * len(lines)
    tiles = rng.integers([1, 8, 8, -20, -4, 0], [4000, 40, 40, 0, 4, 3], (flats + 11, 6))
    tiles[flats + 7, 3:5] = 0
    texels = rng.integers(1, 256, 12000).astype(np.uint8)
    texels[6000:] *= rng.random(6000) < 0.5
    tiles[flats + 8 :, START] += 6000
    tiles[MIDDLE : 16 * PARTS : PARTS, START] = 6000 * (rng.random(16) < 0.3)
    tiles[flats + 1 : flats + 6 : 2, START] *= rng.random(3) < 0.5
    palette, light = rng.integers(256, size=(256, 4), dtype=np.uint8), rng.random((3, SHADES, 3))
    camera = rng.uniform([-250, -250, 45, 0], [250, 250, 60, 6.28], (4, 4))
    objects = rng.uniform([-300, -300, 0, 0, 0], [300, 300, 30, 0, 0], (4, 12, 5))
    objects[..., 3] = rng.choice([0, flats + 8, flats + 9, flats + 10], (4, 12))
    objects[..., 4] = rng.integers(3, size=(4, 12))
    heights = rng.uniform([-30, 65], [40, 140], (4, 3, 2))
    # With an odd number of rows in the view, the sky would be sampled on its texels' edges.
    art = (lines, sides, *borders_of(sides, 3), [0.67], tiles, texels, palette, light)
    return LevelArt(*_tensors(device, *art)), LevelScene(
        *_tensors(device, camera, objects, heights)
    )


def decoder(
    seed: int, rows: int, columns: int, device: torch.device | str = "cpu"
) -> tuple[Decoder, Tensor]:
    """For cells of 2 by 2 pixels, and latents for four games."""
    rng, width = np.random.default_rng(seed), 70
    shapes = [(width, 6, 3, 3), (rows, columns, width), (width, 6), (width, width), (width,)]
    weights = [rng.normal(0, 0.12, shape) for shape in (*shapes, (16, width))]
    rest = rng.uniform(0, 0.6, (2, 2, 4)), rng.normal(size=(4, 2, rows, columns, 3))
    *tables, latents = _tensors(device, *weights, *rest)
    return Decoder(*tables), latents
