"""Each of torch's operations as instructions. Torch still runs it, for its result's shape."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from neural_doom_env.kernels.compiler import products, rows
from neural_doom_env.kernels.compiler.code import KINDS
from neural_doom_env.kernels.compiler.functions import COMPARISONS, MASKS, POINTWISE, same
from neural_doom_env.kernels.compiler.recorder import Recorder

_OF_SHAPE_ALONE = ("unsafe_view", "zeros_like", "ones_like", "new_zeros", "new_full")
_OF_THE_RESULT = {"out", "dtype", "layout", "device", "memory_format", "pin_memory"}


def lower(recorder: Recorder, func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    name = func.overloadpacket.__name__.strip("_")
    if name in _REWRITTEN:
        with recorder:
            return _REWRITTEN[name](*args, **kwargs)
    if name == "add" and "alpha" in kwargs:
        with recorder:
            return func(args[0], kwargs["alpha"] * args[1])
    result = func(*args, **kwargs)
    if name in _OF_SHAPE_ALONE or (isinstance(result, Tensor) and not result.numel()):
        return result
    if not (name in _LOWERED or (name in POINTWISE and set(kwargs) <= _OF_THE_RESULT)):
        raise NotImplementedError(f"it uses {func}")
    for x in () if func._schema.is_mutable else result if isinstance(result, tuple) else [result]:
        recorder.new(x)
    if name in POINTWISE:
        _pointwise(recorder, result, name, args)
    else:
        _LOWERED[name](recorder, result, *args, **kwargs)
    return result


def _pointwise(recorder: Recorder, out: Tensor, name: str, args: Sequence[Any]) -> None:
    dtype = torch.result_type(*args) if name in COMPARISONS else out.dtype
    kinds = [
        x if x is None else "i1" if MASKS.get(name) == n else KINDS[dtype]
        for n, x in enumerate(args)
    ]
    read = [
        x if isinstance(x, Tensor) else torch.tensor(x, dtype=dtype) for x in args if x is not None
    ]
    recorder.pointwise((rows.pointwise, POINTWISE[name], tuple(kinds)), out, read)


def _copy(recorder: Recorder, out: Tensor, source: Tensor) -> None:
    recorder.pointwise((rows.pointwise, same, (KINDS[out.dtype],)), out, [source])


def _cat(recorder: Recorder, out: Tensor, parts: list[Tensor], dim: int = 0) -> None:
    for place, part in zip(out.split([x.shape[dim] for x in parts], dim), parts, strict=True):
        _copy(recorder, place, part)


def _pad(recorder: Recorder, out: Tensor, x: Tensor, sides: list[int], value: float = 0) -> None:
    _copy(recorder, out, out.new_tensor(value))
    for axis, before in enumerate(sides[::2], 1):
        out = out.narrow(-axis, before, x.shape[-axis])
    _copy(recorder, out, x)


def _along(
    recorder: Recorder, body: Any, dim: Any, written: Sequence[Tensor], *read: Tensor
) -> None:
    """With axis `dim` for rows. A result that lacks it has rows of one."""
    (dim,) = dim if isinstance(dim, list) else [dim]
    whole = [x.unsqueeze(dim) if x.ndim < read[0].ndim else x for x in written]
    recorder.rows(body, *([x.movedim(dim, -1) for x in each] for each in (whole, read)))


def _reducing(name: str) -> Callable[..., None]:
    return lambda recorder, out, x, dim, keepdim=False: _along(
        recorder, (rows.reduce, name), dim, [out], x
    )


def _least(recorder: Recorder, out: Sequence[Tensor], x: Tensor, dim: int, largest: bool) -> None:
    if not x.is_floating_point():
        raise NotImplementedError("it orders whole numbers")
    _along(recorder, (rows.least, -1 if largest else 1), dim, out, x)


def _gather(recorder: Recorder, out: Tensor, x: Tensor, dim: int, index: Tensor) -> None:
    if x.untyped_storage().nbytes() * (recorder.lanes if recorder.varies(x) else 1) >= 2**31:
        raise NotImplementedError("it reads a table that 32 bits cannot address")
    first = x.narrow(dim, 0, 1)[tuple(map(slice, index.shape))]
    axis = x.as_strided([x.shape[dim]], [x.stride(dim)])
    if out.shape[-1] > 1 and index.stride(-1) == 0:
        recorder.rows((rows.gather_rows,), [out], [index, first.expand(out.shape), axis])
    else:
        recorder.pointwise((rows.gather,), out, [index, first], axis)


def _scattering(adds: bool) -> Callable[..., None]:
    def scatter(
        recorder: Recorder, out: Tensor, x: Tensor, dim: int, index: Tensor, source: Tensor
    ) -> None:
        _copy(recorder, out, x)
        _along(recorder, (rows.scatter, adds), dim, [out], index, source)

    return scatter


def _product(
    recorder: Recorder, out: Tensor, a: Tensor, b: Tensor, bias: Tensor | None = None
) -> None:
    """[..., M, K] by [..., K, N]"""
    if recorder.varies(a) and recorder.varies(b):
        recorder.rows((rows.dot,), [out[..., None]], [a[..., None, :], b.mT[..., None, :, :]])
    elif recorder.varies(b):
        turned = recorder.new(out.mT.clone(memory_format=torch.contiguous_format))
        _product(recorder, turned, b.mT, a.mT)
        _copy(recorder, out, turned.mT)
    else:
        matrix = b.view(b.shape[-2:])
        key = tuple(x is not None and (x.data_ptr(), x.shape, x.stride()) for x in (matrix, bias))
        if key not in recorder.matrices:
            given = matrix.new_zeros(matrix.shape[1]) if bias is None else bias
            tiles = [x[:, 0, 0] for x in products.packed(matrix, given, recorder.lanes)]
            recorder.matrices[key] = [*tiles, matrix, given]  # so that their addresses stay theirs
        pairs = recorder.new(torch.zeros(*a.shape[:-1], -(-a.shape[-1] // 2), dtype=torch.int32))
        scales = recorder.new(a.new_zeros(*a.shape[:-1], 1))
        recorder.rows((products.quantize,), [pairs, scales], [a])
        recorder.rows((products.multiply,), [out], [pairs, scales, *recorder.matrices[key][:2]])


def _addmm(recorder: Recorder, out: Tensor, bias: Tensor, a: Tensor, b: Tensor) -> None:
    if recorder.varies(bias) or recorder.varies(b):
        raise NotImplementedError("it has a layer whose weights vary")
    _product(recorder, out, a, b, bias)


def _norm(
    recorder: Recorder, out: Tensor, x: Tensor, order: float, dim: list[int], keepdim: bool = False
) -> None:
    if order != 2:
        raise NotImplementedError(f"it takes a norm of order {order}")
    _along(recorder, (rows.dot,), dim, [out], x, x)
    _pointwise(recorder, out, "sqrt", [out])


# Each takes the recorder, the result, and then torch's arguments.
_LOWERED: dict[str, Callable[..., None]] = {
    **{name: _reducing(name) for name in ("sum", "any", "prod", "amax", "amin")},
    "copy": lambda r, out, _, source: _copy(r, out, source),
    "cat": _cat,
    "stack": lambda r, out, parts, dim=0: _cat(r, out, [x.unsqueeze(dim) for x in parts], dim),
    "constant_pad_nd": _pad,
    "cumsum": lambda r, out, x, dim: _along(r, (rows.cumsum,), dim, [out], x),
    "softmax": lambda r, out, x, dim, _: _along(r, (rows.softmax,), dim, [out], x),
    "native_layer_norm": lambda r, out, x, _, weight, bias, epsilon: r.rows(
        (rows.layer_norm, epsilon), out[:1], [x, weight, bias]
    ),
    "linalg_vector_norm": _norm,
    "min": lambda r, out, x, dim, keepdim=False: _least(r, out, x, dim, False),
    "max": lambda r, out, x, dim, keepdim=False: _least(r, out, x, dim, True),
    "sort": lambda r, out, x, stable, dim=-1, descending=False: _least(r, out, x, dim, descending),
    "topk": lambda r, out, x, k, dim=-1, largest=True: _least(r, out, x, dim, largest),
    "gather": _gather,
    "scatter": _scattering(adds=False),
    "scatter_add": _scattering(adds=True),
    "mm": _product,
    "bmm": _product,
    "addmm": _addmm,
}


def _index_select(x: Tensor, dim: int, index: Tensor) -> Tensor:
    x = x.movedim(dim, 0)
    index = index.view(-1, *[1] * (x.ndim - 1)).expand(-1, *x.shape[1:])
    return x.gather(0, index).movedim(0, dim).contiguous()


def _embedding(table: Tensor, index: Tensor) -> Tensor:
    return _index_select(table, 0, index.flatten()).view(*index.shape, -1)


def _bags(table: Tensor, index: Tensor, firsts: Tensor, *_: Any) -> tuple[Tensor, ...]:
    """Sums of equal bags."""
    return _embedding(table, index.view(len(firsts), -1)).sum(1), firsts, firsts, firsts


def _power(x: Tensor, exponent: float) -> Tensor:
    if exponent != 2:
        raise NotImplementedError(f"it raises to the power {exponent}")
    return x * x


# In terms of torch's other operations.
_REWRITTEN: dict[str, Callable[..., Any]] = {
    "index_select": _index_select,
    "embedding": _embedding,
    "embedding_bag_forward_only": _bags,
    "embedding_bag": _bags,
    "pow": _power,
    "mean": lambda x, dim: x.sum(dim) / x.shape[dim[0]],
    "argmin": lambda x, *rest: x.min(*rest).indices,
    "argmax": lambda x, *rest: x.max(*rest).indices,
    "searchsorted": lambda row, values: (row[..., None, :] < values[..., None]).sum(-1),
}
