"""The inner loops of a frame on a CPU, as vector code that Numba would not find by itself.

Arrays are contiguous and count as flat. Each is followed by a place in it, which is not checked.
"""

from typing import Any

from llvmlite import ir
from numba import njit, types
from numba.core import cgutils
from numba.extending import intrinsic

# For what only compiled code calls. Without wrappers for Python, it compiles much sooner.
inner = njit(error_model="numpy", no_cpython_wrapper=True, no_cfunc_wrapper=True)  # type: ignore[call-overload]

_intrinsic: Any = intrinsic  # its own type counts the first argument, which Numba supplies

_FLOAT, _BYTE, _SHORT, _INT = ir.FloatType(), ir.IntType(8), ir.IntType(16), ir.IntType(32)

STRIP = 64  # a layer's outputs whose sums stay in registers together


def _lanes(element: Any, count: int = 4) -> Any:
    return ir.VectorType(element, count)


def _addresses(context: Any, builder: Any, signature: Any, values: Any) -> list[Any]:
    arrays = zip(signature.args[:-1:2], values[:-1:2], strict=True)
    starts = [context.make_array(kind)(context, builder, array).data for kind, array in arrays]
    return [builder.gep(start, [place]) for start, place in zip(starts, values[1::2], strict=True)]


def _load(builder: Any, address: Any, element: Any, count: int = 4) -> Any:
    return builder.load(builder.bitcast(address, _lanes(element, count).as_pointer()), align=1)


def _store(builder: Any, value: Any, address: Any) -> None:
    builder.store(value, builder.bitcast(address, value.type.as_pointer()), align=1)


def _shuffle(builder: Any, value: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(value, value, ir.Constant(_lanes(_INT, len(order)), order))


@_intrinsic
def add_lit(_: Any, sums: Any, at: Any, texels: Any, texel: Any, gains: Any, gain: Any) -> Any:
    """sums[at:at + 4] += texels[texel:texel + 4] * gains[gain:gain + 4]"""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        total, colour, light = _addresses(context, builder, signature, values)
        colour = builder.uitofp(_load(builder, colour, _BYTE), _lanes(_FLOAT))
        lit = builder.fmul(colour, _load(builder, light, _FLOAT))
        _store(builder, builder.fadd(_load(builder, total, _FLOAT), lit), total)

    return _signature(sums, texels, gains), emit


@_intrinsic
def put_painted(
    _: Any, out: Any, a: Any, paint: Any, b: Any, dabs: Any, c: Any, sketch: Any, d: Any
) -> Any:
    """Four pixels of out = paint[n:n + 3] + paint[n + 3] * sketch as uint8, for n in dabs[:4]

    The sketch has a spare fourth channel, and is left as zeros.
    """

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        out, paint, dabs, sketch = _addresses(context, builder, signature, values)
        places = (builder.load(builder.gep(dabs, [_INT(n)])) for n in range(4))
        a, b, c, d = (_load(builder, builder.gep(paint, [n]), _FLOAT) for n in places)
        colour = _joined(builder, _joined(builder, a, b), _joined(builder, c, d))
        gain = _shuffle(builder, colour, [n | 3 for n in range(16)])
        zero, top, half = (ir.Constant(_lanes(_FLOAT, 16), [x] * 16) for x in (0.0, 255.0, 0.5))
        x = builder.fadd(colour, builder.fmul(gain, _load(builder, sketch, _FLOAT, 16)))
        x = builder.fmul(x, top)
        x = builder.select(builder.fcmp_ordered(">", x, zero), x, zero)
        x = builder.select(builder.fcmp_ordered("<", x, top), x, top)
        x = builder.fptosi(builder.fadd(x, half), _lanes(_INT, 16))
        x = builder.trunc(x, _lanes(_BYTE, 16))
        _store(builder, _shuffle(builder, x, [n for n in range(16) if n % 4 < 3]), out)
        _store(builder, zero, sketch)

    return _signature(out, paint, dabs, sketch), emit


def _joined(builder: Any, a: Any, b: Any) -> Any:
    count = 2 * a.type.count
    return builder.shuffle_vector(a, b, ir.Constant(_lanes(_INT, count), [*range(count)]))


def _spread(builder: Any, value: Any, count: int) -> Any:
    one = builder.insert_element(ir.Constant(_lanes(value.type, 1), None), value, _INT(0))
    return _shuffle(builder, one, [0] * count)


def _add_up(builder: Any, start: Any, count: Any, add: Any, out: Any) -> None:
    """A sum in registers. `add(total, n)` adds its nth term."""
    total = cgutils.alloca_once_value(builder, start)
    with cgutils.for_range(builder, count) as loop:
        builder.store(add(builder.load(total), loop.index), total)
    _store(builder, builder.load(total), out)


def _signature(*arrays: Any) -> Any:
    return types.void(*(x for array in arrays for x in (array, types.intp)))


@_intrinsic
def add_weighted(
    _: Any, out: Any, a: Any, start: Any, b: Any, weights: Any, c: Any, inputs: Any, d: Any
) -> Any:
    """A strip of out = start + relu(a strip of inputs) @ weights, with no work for a zero"""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        out, start, weights, inputs = _addresses(context, builder, signature, values)
        given, word = _load(builder, inputs, _FLOAT, STRIP), ir.IntType(STRIP)
        bits = builder.bitcast(builder.fcmp_unordered(">", given, given.type(None)), word)
        left = cgutils.alloca_once_value(builder, bits)

        def add(total: Any, _: Any) -> Any:
            n = builder.cttz(now := builder.load(left), cgutils.true_bit)
            builder.store(builder.and_(now, builder.sub(now, word(1))), left)
            row = _load(builder, builder.gep(weights, [builder.mul(n, word(STRIP))]), _FLOAT, STRIP)
            x = _spread(builder, builder.load(builder.gep(inputs, [n])), STRIP)
            return builder.fadd(total, builder.fmul(x, row, flags=["contract"]), flags=["contract"])

        _add_up(builder, _load(builder, start, _FLOAT, STRIP), builder.ctpop(bits), add, out)

    return _signature(out, start, weights, inputs), emit


@_intrinsic
def add_paired(
    _: Any, sums: Any, a: Any, weights: Any, b: Any, inputs: Any, c: Any, count: Any
) -> Any:
    """A strip of sums += `count` pairs of int16 inputs, each times its row of pairs of weights"""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        sums, weights, inputs = _addresses(context, builder, signature, values)
        pairs, halves = builder.bitcast(inputs, _INT.as_pointer()), _lanes(_SHORT, 2 * STRIP)

        def add(total: Any, n: Any) -> Any:
            row = _load(builder, builder.gep(weights, [builder.mul(n, n.type(STRIP))]), _INT, STRIP)
            x = _spread(builder, builder.load(builder.gep(pairs, [n]), align=1), STRIP)
            wide = (
                builder.sext(builder.bitcast(y, halves), _lanes(_INT, 2 * STRIP)) for y in (x, row)
            )
            products = builder.mul(*wide)
            even, odd = (_shuffle(builder, products, [*range(i, 2 * STRIP, 2)]) for i in (0, 1))
            return builder.add(total, builder.add(even, odd))

        _add_up(builder, _load(builder, sums, _INT, STRIP), values[-1], add, sums)

    return types.void(*_signature(sums, weights, inputs).args, types.intp), emit
