"""A recorded function, laid out in memory and run on a batch, a vector of games at a time."""

import itertools
import threading
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils._pytree import tree_flatten, tree_map, tree_unflatten

from neural_doom_env.kernels.compiler import machine, products, transposes
from neural_doom_env.kernels.compiler.code import KINDS
from neural_doom_env.kernels.compiler.lowering import lower
from neural_doom_env.kernels.compiler.recorder import Call, Instruction, Recorder

_LINE = 64  # bytes of a cache line


class Program:
    """`function` takes tensors [B, ...], may change them, and gives any tree of new ones."""

    def __init__(self, function: Callable[..., Any], like: Sequence[Tensor], lanes: int) -> None:
        self.lanes, self._local, recorder = lanes, threading.local(), Recorder(lanes, lower)
        with torch.inference_mode(False), torch.no_grad():
            inputs = [x[:1].clone(memory_format=torch.contiguous_format) for x in like]
            self._inputs = [(int(recorder.bring_in(x)), n) for n, x in enumerate(inputs)]
            with recorder:
                results, self._tree = tree_flatten(function(*inputs))
            self._changed = [n for n, x in enumerate(inputs) if recorder.has_written(x)]
            self._inputs += [(int(recorder.take_out(inputs[n])), n) for n in self._changed]
            self._results = [(int(recorder.take_out(x)), x) for x in results if x is not None]
        self._ports, self.steps = recorder.ports, _needed(recorder.steps)
        sizes = {name: x.untyped_storage().nbytes() for name, x in recorder.buffers.items()}
        self._places, self._size = _lay_out(self.steps, sizes, lanes)
        kinds = [_kind(x, lanes) for x in self.steps if isinstance(x, Instruction)]
        self._codes, self._run = machine.addresses(kinds), machine.runner()

    def __call__(self, *tensors: Tensor) -> Any:
        if not hasattr(self._local, "memory"):
            self._local.memory = self._link()
        (_, ports, parts), games = self._local.memory, len(tensors[0])
        given = [x if _has_whole_rows(x) else x.contiguous() for x in tensors]
        results = [x.new_empty(games, *x.shape[1:]) for _, x in self._results]
        outside = [*(given[n] for _, n in self._inputs), *results]
        used = [port for port, _ in (*self._inputs, *self._results)]
        ports[used, :2] = [_reach(x) for x in outside]
        advance = np.zeros(len(ports), np.int64)
        advance[used] = self.lanes * ports[used, 1]
        for first in range(0, games, self.lanes):
            count = min(self.lanes, games - first)
            ports[:, 2] = count - 1
            for part in parts:
                part(count)
            ports[:, 0] += advance
        for n in self._changed:
            if given[n] is not tensors[n]:
                tensors[n].copy_(given[n])
        return tree_unflatten(results or [None], self._tree)

    def _link(self) -> tuple[np.ndarray, np.ndarray, list[Callable[[int], None]]]:
        """A thread's own scratch memory and ports, and what to call in turn for some games."""
        scratch, ports = (
            np.zeros(self._size + _LINE, np.uint8),
            np.zeros((len(self._ports), 3), np.int64),
        )
        base = -(-scratch.ctypes.data // _LINE) * _LINE
        homes = {x.data_ptr(): row.ctypes.data for x, row in zip(self._ports, ports, strict=True)}
        parts = []
        for is_call, steps in itertools.groupby(self.steps, lambda x: isinstance(x, Call)):
            own: list[Any] = list(steps)
            if is_call:
                parts += [_caller(step, ports, self.lanes) for step in own]
            else:
                table = np.array([self._encoded(step, base, homes) for step in own])
                parts.append(lambda _, table=table: self._run(table.ctypes.data, len(table)))  # type: ignore[misc]
        return scratch, ports, parts

    def _encoded(self, step: Instruction, base: int, homes: dict[int, int]) -> list[int]:
        words = [self._codes[_kind(step, self.lanes)], *step.counts]
        for tensor, buffer, offset, strides, length in step.operands:
            if buffer is None:
                start, size = tensor.untyped_storage().data_ptr(), tensor.element_size()
                start = homes.get(start, start)
            else:
                start, size = base + self._places[buffer], tensor.element_size() * self.lanes
            words += [start + offset * size, *(stride * size for stride in strides), length]
        return words + [0] * (machine.WIDTH - len(words))


def _has_whole_rows(x: Tensor) -> bool:
    return x.is_contiguous() or x[0].is_contiguous()


def _reach(x: Tensor) -> tuple[int, int]:
    return x.data_ptr(), x.stride(0) * x.element_size()


def _caller(call: Call, ports: np.ndarray, lanes: int) -> Callable[[int], None]:
    def room(x: Any) -> Any:
        if id(x) not in call.ports:
            return x
        own = x.new_zeros(lanes, *x.shape[1:])
        ports[int(call.ports[id(x)]), :2] = _reach(own)
        varying.add(id(own))
        return own

    varying, result, kept = set[int](), int(call.result), list[Tensor]()
    arguments = {lanes: tree_map(room, call.arguments)}

    def run(count: int) -> None:
        if count not in arguments:
            arguments[count] = tree_map(
                lambda x: x[:count] if id(x) in varying else x, arguments[lanes]
            )
        kept[:] = [call.function(*arguments[count]).contiguous()]
        ports[result, :2] = _reach(kept[0])

    return run


def _kind(step: Instruction, lanes: int) -> machine.Kind:
    operands = tuple((KINDS[x.tensor.dtype], x.buffer is not None) for x in step.operands)
    return machine.Kind(step.body, lanes, operands)


def _needed(steps: list[Instruction | Call]) -> list[Instruction | Call]:
    """Without those whose results nothing reads."""
    read, kept = set[int | None](), list[Instruction | Call]()
    for step in reversed(steps):
        if isinstance(step, Call):
            kept.append(step)
        elif step.body[0] is transposes.take_out or any(
            x.buffer in read for x in step.operands[: step.written]
        ):
            read.update(x.buffer for x in step.operands)
            kept.append(step)
    return kept[::-1]


def _lay_out(
    steps: list[Instruction | Call], sizes: dict[int, int], lanes: int
) -> tuple[dict[int, int], int]:
    """Each buffer's place, and the bytes in all. A finished one is reused while it is warm."""
    uses = [
        {x.buffer for x in step.operands if x.buffer is not None}
        for step in steps
        if isinstance(step, Instruction)
    ]
    last = {buffer: n for n, buffers in enumerate(uses) for buffer in buffers}
    spare = 4 * products.tile_of(lanes)  # which a product may overrun
    lengths = {name: -(-(size + spare) * lanes // _LINE) * _LINE for name, size in sizes.items()}
    free, places, end = defaultdict[int, list[int]](list), dict[int, int](), 0
    for n, buffers in enumerate(uses):
        for buffer in buffers - places.keys():
            if own := free[lengths[buffer]]:
                places[buffer] = own.pop()
            else:
                places[buffer], end = end, end + lengths[buffer]
        for buffer in buffers:
            if last[buffer] == n:
                free[lengths[buffer]].append(places[buffer])
    return places, end
