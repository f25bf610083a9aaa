"""Watches a function run on one game, and notes each operation that depends on that game.

All else is a constant, worked out now. A view needs no instruction: operands carry their strides.
"""

import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from neural_doom_env.kernels.compiler import transposes
from neural_doom_env.kernels.compiler.code import KINDS

LOOPS = 2  # around a row
_LONG_ROW = 8

# One of the functions on rows, and its first arguments.
Body = tuple[Any, ...]


class Operand(NamedTuple):
    tensor: Tensor  # keeps a constant alive
    buffer: int | None  # None for a constant
    offset: int  # in numbers, as are the strides
    strides: tuple[int, ...]  # of the loops, and then of the row
    length: int


class Instruction(NamedTuple):
    body: Body
    counts: tuple[int, ...]
    operands: list[Operand]
    written: int  # how many of those, from the first


class Call(NamedTuple):
    """One of our own kernels, which takes games in torch's layout."""

    function: Callable[..., Tensor]
    arguments: Any
    ports: dict[int, Tensor]  # by an argument's id, for those that vary
    result: Tensor  # a port


class Recorder(TorchDispatchMode):
    def __init__(self, lanes: int, lower: Callable[..., Any]) -> None:
        super().__init__()
        self.lanes, self._lower = lanes, lower
        self.steps = list[Instruction | Call]()
        self.buffers = dict[int, Tensor]()  # by address. While we hold one, no other can have it
        self.ports = list[Tensor]()  # a number for each tensor that comes in or goes out
        self.written = set[int | None]()
        self.matrices = dict[Any, list[Tensor]]()  # packed, for a layer that runs again

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # or torch would import it, which takes seconds

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        given = (*args, *kwargs.values())
        flat = (x for each in given for x in (each if isinstance(each, list | tuple) else [each]))
        if func.is_view or not any(isinstance(x, Tensor) and self.varies(x) for x in flat):
            return func(*args, **kwargs)
        if func.namespace == "neural_doom":
            return self._call(func, args)
        return self._lower(self, func, args, kwargs)

    def varies(self, x: Tensor) -> bool:
        return _buffer(x) in self.buffers

    def new(self, x: Tensor) -> Tensor:
        """A result, which has its own memory."""
        if x.numel():
            self.buffers[_buffer(x)] = x
        return x

    def bring_in(self, x: Tensor) -> Tensor:
        """-> its port."""
        x, port = self.new(x), self._port()
        if x.dtype in KINDS:  # a frame may pass by, but nothing may read it
            self._move(transposes.bring_in, x, port)
        self.written.discard(_buffer(x))
        return port

    def take_out(self, x: Tensor) -> Tensor:
        with self:
            x = x.contiguous()
        self._move(transposes.take_out, x, port := self._port())
        return port

    def _port(self) -> Tensor:
        self.ports.append(torch.tensor([len(self.ports)]))
        return self.ports[-1]

    def _move(self, way: Any, x: Tensor, port: Tensor) -> None:
        block = transposes.BLOCK if min(x.numel(), self.lanes) >= transposes.BLOCK else 1
        first, second = (x.view(-1), port) if way is transposes.bring_in else (port, x.view(-1))
        self.rows((way, block), [first], [second])

    def _call(self, func: Any, args: Any) -> Tensor:
        own = [x for x in tree_leaves(args) if isinstance(x, Tensor) and self.varies(x)]
        ports, result, place = {id(x): self.take_out(x) for x in own}, func(*args), len(self.steps)
        self.steps.insert(place, Call(func, args, ports, self.bring_in(result)))
        return result

    def pointwise(self, body: Body, out: Tensor, read: Sequence[Tensor], *axis: Tensor) -> None:
        """`read` broadcast to `out`. An `axis` [N] is passed on whole."""
        tensors = [out, *(x.expand(out.shape) for x in read)]
        axes = _axes(tensors, out.ndim) or [(1, [0] * len(tensors))]
        length, strides = axes.pop(
            max(range(len(axes)), key=lambda n: (min(axes[n][0], _LONG_ROW), n))
        )
        rows = [(x, stride, length) for x, stride in zip(tensors, strides, strict=True)]
        self._add(body, axes, [*rows, *((x, x.stride(0), len(x)) for x in axis)], 1)

    def rows(self, body: Body, written: Sequence[Tensor], read: Sequence[Tensor]) -> None:
        """Each tensor's last axis is its row, and `read` broadcast along the others."""
        shape = written[0].shape[:-1]
        tensors = [*written, *(x.expand(*shape, x.shape[-1]) for x in read)]
        rows = [(x, x.stride(-1), x.shape[-1]) for x in tensors]
        self._add(body, _axes(tensors, len(shape)), rows, len(written))

    def _add(
        self,
        body: Body,
        axes: list[tuple[int, list[int]]],
        rows: list[tuple[Tensor, int, int]],
        written: int,
    ) -> None:
        if not all(x.numel() for x, *_ in rows):
            return
        if unknown := {x.dtype for x, *_ in rows} - set(KINDS):
            raise NotImplementedError(f"it has tensors of {unknown.pop()}")
        axes = [(1, [])] * (LOOPS - len(axes)) + axes
        counts = [count for count, _ in axes]
        strides = [[*own, *[0] * (len(rows) - len(own))] for _, own in axes]
        buffers = [_buffer(x) if self.varies(x) else None for x, *_ in rows]
        if None in buffers[:written] and body[0] is not transposes.take_out:
            raise NotImplementedError("it writes a game's numbers into a constant")
        self.written.update(buffers[:written])
        for place in itertools.product(*map(range, counts[:-LOOPS])):
            operands = [
                Operand(
                    x,
                    buffers[n],
                    int(x.storage_offset())
                    + sum(i * s[n] for i, s in zip(place, strides, strict=False)),
                    (*(own[n] for own in strides[-LOOPS:]), stride),
                    length,
                )
                for n, (x, stride, length) in enumerate(rows)
            ]
            self.steps.append(Instruction(body, tuple(counts[-LOOPS:]), operands, written))

    def has_written(self, x: Tensor) -> bool:
        return _buffer(x) in self.written


def _buffer(x: Tensor) -> int:
    return x.untyped_storage().data_ptr()


def _axes(tensors: Sequence[Tensor], count: int) -> list[tuple[int, list[int]]]:
    """The first `count`, as few as can be: each one's length, and its stride in each tensor."""
    axes: list[tuple[int, list[int]]] = []
    for length, *strides in zip(
        tensors[0].shape[:count], *(x.stride() for x in tensors), strict=False
    ):
        if axes and axes[-1][1] == [length * stride for stride in strides]:
            axes[-1] = (axes[-1][0] * length, strides)
        elif length > 1:
            axes.append((length, strides))
    return axes
