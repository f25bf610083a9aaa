"""A network's weights in one array, and the layers that the networks share."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from numba import int32, uint64
from numba.extending import register_jitable
from torch import Tensor

from neural_doom_env.kernels.cache import inlined, inner
from neural_doom_env.kernels.networks.tiles import ADDS, RECTIFIES, ROWS, STRIP, multiply_tile

CACHED_ROWS = 48  # of the inputs
_LINE = 16  # floats. Each part begins at a line of the cache
_MOST = 2047  # of a rounded number, so that 512 of their products fit in 32 bits
_FINE = np.float32(1024)


class Packed(NamedTuple):
    weights: np.ndarray
    parts: np.ndarray  # [N, 3]: each one's start, rows and columns
    widest: int  # of any layer's inputs and outputs
    # Scratch, for layers that multiply in whole numbers: rows of inputs, and each one's unit.
    rounded: np.ndarray = np.zeros((0, 0), np.int16)
    units: np.ndarray = np.zeros(0, np.float32)

    def with_scratch(self) -> "Packed":
        rounded = np.zeros((CACHED_ROWS, self.widest + STRIP), np.int16)
        return self._replace(rounded=rounded, units=np.zeros(CACHED_ROWS, np.float32))


class Layer(NamedTuple):
    weights: Tensor  # [inputs, outputs]
    bias: Tensor


def pack(parts: Sequence[Layer | Tensor], rounds: bool = False) -> Packed:
    """A tensor is a table [rows, columns]. A network that `rounds` multiplies in whole numbers,
    which is twice as fast and 0.1% off, and must be given `with_scratch`."""
    flats, shapes = [], list[Any]()
    for part in parts:
        if isinstance(part, Layer):
            shapes.append((len(part.weights), len(part.bias) + -len(part.bias) % STRIP))
            weights, bias = (F.pad(x, (0, -len(part.bias) % STRIP)) for x in part)
            part = _strips(weights, bias, rounds)
        else:
            shapes.append(part.shape)
        flats.append(F.pad(part.flatten().float(), (0, -part.numel() % _LINE)))
    starts = np.cumsum([0, *map(len, flats[:-1])])
    widest = max(max(x) for x, part in zip(shapes, parts, strict=True) if isinstance(part, Layer))
    return Packed(torch.cat(flats).numpy(force=True), np.c_[starts, shapes], widest)


def _strips(weights: Tensor, bias: Tensor, rounds: bool) -> Tensor:
    """As `multiply_tile` reads them."""
    units = weights.abs().amax(0).clamp(min=1e-9) / _MOST
    if rounds:
        pairs = F.pad(weights / units, (0, 0, 0, len(weights) % 2)).round().short()
        weights = pairs.unflatten(0, (-1, 2)).transpose(1, 2).flatten(1).view(torch.float32)
    return torch.cat([bias[None], units[None], weights]).unflatten(1, (-1, STRIP)).transpose(0, 1)


def scratch(*shape: int) -> np.ndarray:
    """Its rows hold whole strips, and begin at lines of the cache."""
    return torch.empty(*shape[:-1], shape[-1] + -shape[-1] % STRIP).numpy()


@register_jitable(inline="always", _nrt=True)  # no other function may return an array
def row_of(net: Any, part: int, row: int) -> Any:
    """Of a table."""
    start = net.parts[part, 0] + row * net.parts[part, 2]
    return net.weights[uint64(start) : uint64(start + net.parts[part, 2])]


@inlined
def add(total: Any, row: Any) -> None:
    for column in range(uint64(min(len(row), len(total)))):
        total[column] += row[column]


@inlined
def copy(to: Any, row: Any) -> None:
    for column in range(uint64(len(row))):
        to[column] = row[column]


@inner
def multiply(net: Any, part: int, x: Any, out: Any, rows: int, mode: int) -> None:
    """The first `rows` of `x` through a layer. It SETS `out`, ADDS to it, or RECTIFIES."""
    start, depth, width = net.parts[part, 0], net.parts[part, 1], net.parts[part, 2]
    rounds = len(net.units) > 0
    terms = (depth + 1) // 2 if rounds else depth
    for first in range(0, rows, CACHED_ROWS):
        count, given, own = min(CACHED_ROWS, rows - first), x[first:], out[first:]
        for row in range(count * rounds):
            net.units[row] = _round(given[row, :depth], net.rounded[row])
        for column in range(0, width, STRIP):
            strip = net.weights[start + column * (2 + terms) :]
            for row in range(0, count, ROWS):
                where = row, count - 1, column, terms, mode
                if rounds:
                    multiply_tile(net.rounded, net.units, own, strip, where)
                else:
                    multiply_tile(given, net.units, own, strip, where)


@inlined
def _round(row: Any, rounded: Any) -> np.float32:
    """-> its unit"""
    most = int32(0)  # LLVM fills its vectors for the greatest of whole numbers, and not of floats
    for column in range(uint64(len(row))):
        most = max(most, int32(abs(row[column]) * _FINE))
    unit, shift = np.float32((most + 1) / _FINE / _MOST), np.float32(_MOST + 1.5)
    scale = np.float32(1) / unit
    for column in range(uint64(len(row))):
        rounded[column] = int32(row[column] * scale + shift) - int32(_MOST + 1)
    return unit


@inner
def pass_block(net: Any, part: int, x: Any, hidden: Any, rows: int) -> None:
    """A `Block` is two parts."""
    for first in range(0, rows, CACHED_ROWS):
        multiply(net, part, x[first:], hidden, min(CACHED_ROWS, rows - first), RECTIFIES)
        multiply(net, part + 1, hidden, x[first:], min(CACHED_ROWS, rows - first), ADDS)


@inner
def read_row(net: Any, part: int, codes: Any, numbers: Any, x: Any, inputs: Any) -> int:
    """A `Reader` is four parts: its layer, its codes' table, their starts, and its scales. This
    sets `x` to the codes' sum and fills the layer's `inputs` -> how many those are."""
    x[: net.parts[part, 2]], starts = 0, row_of(net, part + 2, 0)
    for code in range(len(starts)):
        add(x, row_of(net, part + 1, int(starts[code]) + codes[code]))
    sizes, scaled = net.parts[part + 3, 1], net.parts[part + 3, 2]
    for size in range(sizes):
        scales, own = row_of(net, part + 3, size), inputs[size * scaled :]
        for number in range(uint64(scaled)):
            own[number] = numbers[number] / (abs(numbers[number]) + scales[number])
    copy(inputs[sizes * scaled :], numbers[scaled:])
    return (sizes - 1) * scaled + len(numbers)
