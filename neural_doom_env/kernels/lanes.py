"""A pixel's channels as the four lanes of one vector, which Numba would not find by itself.

Arrays are contiguous and count as flat. No place in them is checked.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

_intrinsic: Any = intrinsic  # its own type counts the first argument, which Numba supplies

_FLOAT, _BYTE, _INT = ir.FloatType(), ir.IntType(8), ir.IntType(32)


def _lanes(element: Any, count: int = 4) -> Any:
    return ir.VectorType(element, count)


def _addresses(context: Any, builder: Any, signature: Any, values: Any) -> list[Any]:
    """Of arguments that come in pairs: an array, and a place in it."""
    arrays = zip(signature.args[::2], values[::2], strict=True)
    starts = [context.make_array(kind)(context, builder, array).data for kind, array in arrays]
    return [builder.gep(start, [place]) for start, place in zip(starts, values[1::2], strict=True)]


def _load(builder: Any, address: Any, element: Any) -> Any:
    return builder.load(builder.bitcast(address, _lanes(element).as_pointer()), align=1)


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

    return types.void(sums, types.intp, texels, types.intp, gains, types.intp), emit


@_intrinsic
def put_painted(_: Any, out: Any, at: Any, paint: Any, dab: Any, sketch: Any, under: Any) -> Any:
    """out[at:at + 3] = paint[dab:dab + 3] + paint[dab + 3] * sketch[under:under + 3], as uint8"""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        pixel, *inputs = _addresses(context, builder, signature, values)
        colour, drawn = (_load(builder, address, _FLOAT) for address in inputs)
        zero, top, half = (ir.Constant(_lanes(_FLOAT), [x] * 4) for x in (0.0, 255.0, 0.5))
        x = builder.fadd(colour, builder.fmul(_shuffle(builder, colour, [3] * 4), drawn))
        x = builder.fmul(x, top)
        x = builder.select(builder.fcmp_ordered(">", x, zero), x, zero)
        x = builder.select(builder.fcmp_ordered("<", x, top), x, top)
        x = builder.trunc(builder.fptosi(builder.fadd(x, half), _lanes(_INT)), _lanes(_BYTE))
        _store(builder, _shuffle(builder, x, [0, 1, 2]), pixel)

    return types.void(out, types.intp, paint, types.intp, sketch, types.intp), emit
