"""Products with constant matrices, which are most of a step's arithmetic, in 16-bit integers.

x86 multiplies and adds pairs of those twice as fast as floats. Every row is scaled to the same
length, so no sum can overflow, and a product is off by about 1e-5 of its two rows' lengths.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from neural_doom_env.kernels.compiler.code import Value
from neural_doom_env.kernels.compiler.rows import Row

_LENGTH = 32_000


def tile_of(lanes: int) -> int:
    """Outputs whose sums stay in registers together."""
    return 6 if lanes > 1 else 32


def packed(matrix: Tensor, bias: Tensor, lanes: int) -> tuple[Tensor, Tensor]:
    """[K, N] and [N] -> pairs [tiles, K / 2, tile] as int32; scales and biases [tiles, 2, tile]."""
    (inputs, outputs), tile = matrix.shape, tile_of(lanes)
    matrix, bias = (
        F.pad(matrix, (0, -outputs % tile, 0, inputs % 2)),
        F.pad(bias, (0, -outputs % tile)),
    )
    scales = (matrix.double().norm(dim=0).clamp(min=1e-20) / _LENGTH).float()
    whole = (matrix / scales).round().short().reshape(-1, 2, len(bias) // tile, tile)
    pairs = whole.permute(2, 0, 3, 1).contiguous().view(torch.int32)
    return pairs[..., 0], torch.stack([scales.view(-1, tile), bias.view(-1, tile)], 1)


def quantize(pairs: Row, scale: Row, row: Row) -> None:
    """If the row's length is odd, its last number comes twice, and meets a weight of 0."""

    def both(i: Value) -> tuple[Value, Value]:
        return row.get(2 * i), row.get((2 * i + 1).at_most(row.length - 1))

    def add_squares(i: Value, *totals: Value) -> list[Value]:
        return [x.call("fmuladd", x, total) for x, total in zip(both(i), totals, strict=True)]

    even, odd = pairs.each(add_squares, row.full(1e-20), row.full(0))
    scale.put(0, unit := (even + odd).call("sqrt") * (1 / _LENGTH))
    gain = 1 / unit

    def pair(i: Value) -> None:
        # After this sum, a float's last 16 bits are the nearest whole number.
        low, high = (x.call("fmuladd", gain, 1.5 * 2**23).bits_as("i32") for x in both(i))
        pairs.put(i, low & 0xFFFF | high << 16)

    pairs.each(pair)


def multiply(out: Row, pairs: Row, scale: Row, weights: Row, finish: Row) -> None:
    """The last two have a place for each tile. The last tile may run over the end of `out`."""
    tile, scales = tile_of(out.lanes), scale.get(0)
    # Games fill the lanes; or for a game alone, outputs do.
    lanes, sums = (out.lanes, tile) if out.lanes > 1 else (tile, 1)

    def widened(x: Value) -> Value:
        return x if x.lanes == lanes else x.shuffled([0] * lanes)

    def constant(address: Value, kind: str) -> Value:
        return widened(address.load(kind, tile // sums))

    def outputs(number: Value) -> None:
        def accumulate(i: Value, *totals: Value) -> list[Value]:
            x, own = widened(pairs.get(i)), weights.at(number).moved(i * (4 * tile))
            return [
                total + _pair_products(x, constant(own.moved(4 * n), "i32"))
                for n, total in enumerate(totals)
            ]

        totals = pairs.each(accumulate, *[number.code.number(0, "i32", lanes)] * sums)
        for n, total in enumerate(totals):
            gain, bias = (constant(finish.at(number).moved(4 * x), "float") for x in (n, n + tile))
            result = (total.to("float") * widened(scales)).call("fmuladd", gain, bias)
            out.put(number * tile + n, result)

    weights.each(outputs)


def _pair_products(a: Value, b: Value) -> Value:
    count = 2 * a.lanes
    products = a.bits_as("i16", count).to("i32") * b.bits_as("i16", count).to("i32")
    return products.shuffled(range(0, count, 2)) + products.shuffled(range(1, count, 2))
