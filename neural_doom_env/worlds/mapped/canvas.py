"""The tables that a batch of frames is drawn in."""

import functools
from typing import Any, NamedTuple

import numpy as np

from neural_doom_env.kernels.drawing import fields
from neural_doom_env.kernels.drawing.fields import CELLS, OF_OBJECTS, PATCH
from neural_doom_env.kernels.launch import new_table
from neural_doom_env.kernels.networks.products import CACHED_ROWS, Packed, scratch
from neural_doom_env.worlds.mapped.denoiser import Cues
from neural_doom_env.worlds.mapped.screen import Shows


class Sheets(NamedTuple):
    pixels: np.ndarray  # [B, width, height] uint16
    depths: np.ndarray  # the same, float32
    fars: np.ndarray  # [B, width]: beyond which nothing shows
    flickers: np.ndarray  # [B, width] int32: a sector in view whose light changes, or -1
    # These three are empty without the `buffers`.
    levels: np.ndarray  # as the pixels, uint8
    owners: np.ndarray  # the same, uint16
    values: np.ndarray  # [B, owners] uint8: scratch, for each one's label


class Canvas(NamedTuple):
    """What a game keeps of its last frame. All is zero before its first."""

    latents: np.ndarray  # [B, CELLS + 1, C]. A cell's is zero unless it has a patch
    patches: np.ndarray  # [B, CELLS] int32: its row of the paint, from 1
    vigour: np.ndarray  # [B]: its health and armour then
    frames: np.ndarray  # [B, height, width, 3] uint8
    # These three are empty without the `buffers`.
    depth: np.ndarray  # [B, height, width] uint8
    labels: np.ndarray  # the same
    labelled: np.ndarray  # [B, 256] int16: each label's slot

    def forget(self, games: Any) -> None:
        """`games` is a mask, or a slice."""
        for table in (self.latents[:, CELLS], self.patches, self.vigour):
            table[games] = 0


def blank_sheets(like: Any, shows: Shows, slots: int) -> tuple[Sheets, Cues]:
    """For as many games as another table has, and in the same place."""
    zeros, size = functools.partial(new_table, like), (shows.width, shows.height)
    buffered = shows.width, shows.height * shows.buffers
    sheets = Sheets(
        *(zeros(size, "uint16"), zeros(size), zeros(size[:1]), zeros(size[:1], "int32")),
        *(zeros(buffered, "uint8"), zeros(buffered, "uint16")),
        zeros(((OF_OBJECTS + slots) * shows.buffers,), "uint8"),
    )
    numbers = zeros((len(fields.CUE_SCALES) + fields.CUE_FLAGS,))
    codes, marks = zeros((len(fields.CUE_CODES),), "int32"), zeros((CELLS, len(fields.MARK)))
    return sheets, Cues(codes, numbers, marks)


def blank_canvas(like: Any, shows: Shows, channels: int) -> Canvas:
    zeros = functools.partial(new_table, like)
    buffered = shows.height * shows.buffers, shows.width
    return Canvas(
        *(zeros((CELLS + 1, channels)), zeros((CELLS,), "int32"), zeros(())),
        zeros((shows.height, shows.width, 3), "uint8"),
        *(zeros(buffered, "uint8"), zeros(buffered, "uint8")),
        zeros((256 * shows.buffers,), "int16"),
    )


def student_scratch(games: int, sizes: Any, net: Packed) -> tuple[Packed, Any, np.ndarray]:
    """The first arguments of `imagine_all`, for a denoiser of these `sizes`."""
    wholes = scratch(3, games, max(net.widest, fields.BAR_CELLS * sizes["local"]))
    cells = games * CELLS
    inputs = sizes["local"] + len(fields.MARK) + 2 * sizes["channels"]
    widest = max(sizes["width"], sizes["paint"], sizes["wide"], PATCH)
    tables = scratch(cells, sizes["width"]), scratch(cells, inputs)
    tables += tuple(scratch(2, max(games, CACHED_ROWS), widest))
    work = tuple(wholes), tables, np.empty((cells, 2), int)
    return net.with_scratch(), work, np.empty((cells, PATCH), np.uint8)
