"""decoder.py as loops, for one row of cells at a time, so that its paint stays in the cache.

Two thirds of its first layer's outputs are 0, and four fifths of its second's. Those are skipped.
The first layer has no zeros to skip, and multiplies pairs of 16-bit integers.
"""

from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from neural_doom_env.kernels.decoder import Decoder
from neural_doom_env.kernels.lanes import STRIP, add_paired, add_weighted, inner

Array = np.ndarray
Single = np.float32

_LARGEST, _WEIGHTS = 4096, 2**18  # of a whole input, and of a sum of weights: 2**31 is never met


def packed(decoder: Decoder) -> tuple[Array, ...]:
    """Each matrix as [strips, inputs, STRIP], with zeros to fill its last strip."""

    def padded(x: Tensor) -> Tensor:
        return F.pad(x, (0, -x.shape[-1] % STRIP))

    def strips(x: Tensor) -> Tensor:
        return padded(x).unflatten(1, (-1, STRIP)).transpose(0, 1)

    around = decoder.around.permute(2, 3, 1, 0).flatten(0, 2)
    units = (around.abs().sum(0) / _WEIGHTS).maximum(around.abs().amax(0) / 32_000) + 1e-20
    pairs = strips((around / units).round()).unflatten(1, (-1, 2)).mT.short().contiguous()
    tables = [
        pairs.view(torch.int32)[..., 0],
        *map(padded, (units, decoder.position, decoder.overall.T)),
        strips(padded(decoder.middle).T),
        padded(decoder.middle_bias),
        strips(padded(decoder.out).T),
        padded(decoder.out_bias.flatten()),
    ]
    return tuple(x.detach().contiguous().numpy() for x in tables)


def scratch(decoder: Decoder) -> tuple[Array, ...]:
    """What `read` and `paint_row` fill. The last is the paint [columns, side² * 4 or more]."""
    (rows, columns, width), inputs = decoder.position.shape, decoder.overall.shape[1]
    width, outputs = (n + -n % STRIP for n in (width, len(decoder.out)))
    return (
        np.zeros((rows + 2, columns + 2, inputs), np.int16),
        np.empty(width, Single),
        np.empty(inputs, Single),
        np.empty((columns, width), np.int32),
        np.empty((columns, width), Single),
        np.empty((columns, width), Single),
        np.empty((columns, outputs), Single),
    )


@inner
def read(decoder: Any, spare: Any, latents: Array) -> Single:
    """Note the first layer's input as whole numbers, and what its mean adds -> their unit."""
    (_, rows, columns, channels), weights, (whole, overall, sums) = (
        latents.shape,
        decoder[3],
        spare[:3],
    )
    largest = Single(1e-20)
    for n in range(len(sums)):
        sums[n] = 0
    for row in range(rows):
        for column in range(columns):
            for n in range(channels):
                under = latents[1, row, column, n]
                largest = max(largest, max(abs(latents[0, row, column, n] - under), abs(under)))
    gain = Single(_LARGEST) / largest
    for row in range(rows):
        for column in range(columns):
            for n in range(channels):
                under = latents[1, row, column, n]
                departure = latents[0, row, column, n] - under
                whole[row + 1, column + 1, n] = np.rint(departure * gain)
                whole[row + 1, column + 1, channels + n] = np.rint(under * gain)
                sums[n] += departure
                sums[channels + n] += under
    for width in range(len(overall)):
        total = Single(0)
        for n in range(2 * channels):
            total += sums[n] * weights[n, width]
        overall[width] = total / (rows * columns)
    return Single(1) / gain


@inner
def _sparse_layer(inputs: Array, weights: Array, bias: Array, out: Array) -> None:
    """out [cells, N] = bias + relu(inputs [cells, W]) @ weights"""
    cells, width = inputs.shape
    for strip in range(len(weights)):
        for first in range(0, width, STRIP):
            own = (strip * width + first) * STRIP
            for cell in range(cells):
                at, given = cell * out.shape[1] + strip * STRIP, cell * width + first
                if first:
                    add_weighted(out, at, out, at, weights, own, inputs, given)
                else:
                    add_weighted(out, at, bias, strip * STRIP, weights, own, inputs, given)


@inner
def paint_row(decoder: Any, spare: Any, unit: Single, row: int) -> None:
    around, units, position, _, middle, middle_bias, last, last_bias = decoder
    whole, overall, _, sums, first, second, paint = spare
    (columns, width), inputs = sums.shape, whole.shape[2]
    pairs = 3 * inputs // 2  # in one row of a cell's neighbours
    for column in range(columns):
        for n in range(width):
            sums[column, n] = 0
    for strip in range(len(around)):
        for down in range(3):
            for column in range(columns):
                at, own = column * width + strip * STRIP, (3 * strip + down) * pairs * STRIP
                given = ((row + down) * (columns + 2) + column) * inputs
                add_paired(sums, at, around, own, whole, given, pairs)
    for column in range(columns):
        for n in range(width):
            near = Single(sums[column, n]) * units[n] * unit
            first[column, n] = near + position[row, column, n] + overall[n]
    _sparse_layer(first, middle, middle_bias, second)
    _sparse_layer(second, last, last_bias, paint)
