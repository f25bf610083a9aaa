"""What a frame shows, and at which size. The latent's paint is always of 120 by 160 pixels."""

import functools
import math
from typing import Any, NamedTuple

import numpy as np
import torch

from neural_doom_env.kernels.drawing.camera import FOCAL_X, FOCAL_Y, TALL
from neural_doom_env.kernels.drawing.fields import ACROSS, BAR, CELL, HEIGHT, WIDTH
from neural_doom_env.kernels.drawing.launchers import gray_all, shrink_all
from neural_doom_env.kernels.frames import to_frames, to_pixels
from neural_doom_env.kernels.launch import device_of, new_table

# The engine's oddities: these have the view of a 4:3 screen, and this width has an unscaled bar.
_SQUASHED, _PLAIN_WIDTH, _PLAIN_BAR = ((200, 320), (400, 640)), 320, 32


class Shows(NamedTuple):
    """A config's `render_…` settings, and then the env's."""

    bar: bool = True
    weapon: bool = True
    tints: bool = True
    effects: bool = True  # blood and puffs
    corpses: bool = True
    height: int = HEIGHT
    width: int = WIDTH
    buffers: bool = False  # of depth and labels

    @property
    def rows(self) -> int:
        """Those above the status bar."""
        bar = _PLAIN_BAR if self.width == _PLAIN_WIDTH else self.height * BAR // HEIGHT
        return self.height - bar * self.bar


class Lens(NamedTuple):
    """How the kernels see that screen."""

    rows: int
    focal_x: float
    focal_y: float
    middle: float
    xs: np.ndarray  # [WIDTH + 1]: where each of the paint's columns begins
    ys: np.ndarray  # [HEIGHT + 1]
    paint_rows: np.ndarray  # for each of the screen's, that of the paint
    bar_rows: np.ndarray  # for each of the status bar's, that of its art
    weapon_cell: int  # the first that lies wholly below the horizon


@functools.cache
def lens_of(shows: Shows) -> Lens:
    """A wide screen shows more to the sides, and a narrow one more above and below."""
    height, width, rows = shows.height, shows.width, shows.rows
    focal_x = min(FOCAL_X * height / HEIGHT, width / 2)
    focal_y = TALL * focal_x
    if (height, width) in _SQUASHED:
        focal_x, focal_y = width / 2, FOCAL_Y * height / HEIGHT
    own_rows = HEIGHT - BAR * shows.bar
    xs = width / 2 + (np.arange(WIDTH + 1) - FOCAL_X) * focal_x / FOCAL_X
    ys = np.interp(range(HEIGHT + 1), (0, own_rows, HEIGHT + 1e-9), (0, rows, height))
    bar_rows = np.arange(height - rows) * BAR // max(height - rows, 1)
    paint_rows = (ys.round().searchsorted(range(height), "right") - 1).clip(max=HEIGHT - 1)
    edges = [x.round().astype(np.int32) for x in (xs, ys, paint_rows, bar_rows)]
    weapon_cell = math.ceil(own_rows / 2 / CELL) * ACROSS
    return Lens._make((rows, focal_x, focal_y, width / 2, *edges, weapon_cell))


def resized(frames: Any, size: tuple[int, int], is_gray: bool) -> Any:
    """[B, H, W, 3] -> [B, *size, 3 or 1], which may be the very same table."""
    if np.mod(frames.shape[1:3], size).any():
        own = to_frames(to_pixels(torch.as_tensor(frames)), size)
        frames = own if device_of(frames) else own.numpy()
    elif size != frames.shape[1:3]:  # the same, but faster
        shrink_all(frames, frames := new_table(frames, (*size, 3), "uint8"))
    if not is_gray:
        return frames
    grays = new_table(frames, size, "uint8")
    gray_all(frames.reshape(len(frames), size[0], -1), grays)
    return grays[..., None]
