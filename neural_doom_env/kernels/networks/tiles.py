"""The inner loop of a matrix product, as vector code that Numba would not find by itself.

A tile of the outputs stays in registers: a STRIP of columns, of as many ROWS as fit.
"""

from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

STRIP = 32
ROWS = 8 if binding.get_host_cpu_features().get("avx512f") else 3
SETS, ADDS, RECTIFIES = range(3)  # what a product does to its outputs

_INT = ir.IntType(32)
_FLOATS, _INTS = ir.VectorType(ir.FloatType(), STRIP), ir.VectorType(_INT, STRIP)
_SHORTS, _WIDE = ir.VectorType(ir.IntType(16), 2 * STRIP), ir.VectorType(_INT, 2 * STRIP)
_intrinsic: Any = intrinsic  # its own type counts the first argument, which Numba supplies


@_intrinsic
def multiply_tile(_: Any, x: Any, units: Any, out: Any, strip: Any, where: Any) -> Any:
    """`where` is its first row, the last one that there is, its column, its terms and its mode.

    A `strip` has a row of biases, one of the weights' units, and then one for each term. If `x` is
    int16, a term is a pair of inputs, and each row of `x` has its own of the `units`.
    """
    return types.void(x, units, out, strip, types.UniTuple(types.intp, 5)), _emit


def _emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
    arrays = zip(signature.args[:4], values, strict=False)
    x, units, out, strip = (context.make_array(kind)(context, builder, y) for kind, y in arrays)
    first, last, column, terms, mode = cgutils.unpack_tuple(builder, values[4])
    rounds = signature.args[0].dtype == types.int16
    lanes, number = _INTS if rounds else _FLOATS, first.type

    def at(start: Any, place: Any, kind: Any) -> Any:
        return builder.bitcast(builder.gep(start, [place]), kind.as_pointer())

    def start_of(table: Any, row: Any) -> Any:
        return builder.gep(table.data, [builder.mul(row, builder.extract_value(table.shape, 1))])

    def strip_row(row: Any, kind: Any) -> Any:
        return builder.load(at(strip.data, builder.mul(row, number(STRIP)), kind), align=4)

    rows = [builder.add(first, number(row)) for row in range(ROWS)]
    rows = [builder.select(builder.icmp_signed("<", row, last), row, last) for row in rows]
    inputs = [at(start_of(x, row), number(0), lanes.element) for row in rows]
    sums = [cgutils.alloca_once_value(builder, lanes(None)) for _ in rows]
    with cgutils.for_range(builder, terms) as loop:
        weights = strip_row(builder.add(loop.index, number(2)), lanes)
        for row, total in zip(inputs, sums, strict=True):
            given = _spread(builder, builder.load(builder.gep(row, [loop.index]), align=2))
            added = (_add_pairs if rounds else _add)(builder, builder.load(total), given, weights)
            builder.store(added, total)

    adds, rectifies = (builder.icmp_signed("==", mode, number(y)) for y in (ADDS, RECTIFIES))
    outputs, zero = [at(start_of(out, row), column, _FLOATS) for row in rows], _FLOATS(None)
    olds = [builder.select(adds, builder.load(own, align=4), zero) for own in outputs]
    for row, own, old, total in zip(rows, outputs, olds, map(builder.load, sums), strict=True):
        if rounds:
            unit = _spread(builder, builder.load(builder.gep(units.data, [row])))
            unit = builder.fmul(unit, strip_row(number(1), _FLOATS))
            total = builder.fmul(builder.sitofp(total, _FLOATS), unit)
        total = builder.fadd(builder.fadd(total, strip_row(number(0), _FLOATS)), old)
        positive = builder.select(builder.fcmp_ordered(">", total, zero), total, zero)
        builder.store(builder.select(rectifies, positive, total), own, align=4)


def _spread(builder: Any, value: Any) -> Any:
    one = builder.insert_element(ir.VectorType(value.type, STRIP)(None), value, _INT(0))
    return builder.shuffle_vector(one, one, _INTS(None))


def _add(builder: Any, total: Any, given: Any, weights: Any) -> Any:
    return builder.fadd(total, builder.fmul(given, weights, flags=["contract"]), flags=["contract"])


def _add_pairs(builder: Any, total: Any, given: Any, weights: Any) -> Any:
    """LLVM knows this as one instruction."""
    wide = (builder.sext(builder.bitcast(y, _SHORTS), _WIDE) for y in (given, weights))
    products = builder.mul(*wide)
    halves = (_INTS([*range(half, 2 * STRIP, 2)]) for half in (0, 1))
    return builder.add(
        total, builder.add(*(builder.shuffle_vector(products, products, y) for y in halves))
    )
