"""Turns each kind of instruction into machine code, once in a process, with Numba's LLVM.

Sizes and strides are read from the instruction, so all worlds share the same few kinds.
"""

import ctypes
import functools
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from llvmlite import binding

from neural_doom_env.kernels.compiler.code import Code, Value
from neural_doom_env.kernels.compiler.recorder import LOOPS, Body
from neural_doom_env.kernels.compiler.rows import Row

# An instruction is a row of int64: its code's address and its loops' counts; then for each operand
# an address, the loops' strides, and its row's stride and length.
WIDTH = 1 + LOOPS + 5 * (LOOPS + 3)


class Kind(NamedTuple):
    body: Body
    lanes: int
    operands: tuple[tuple[str, bool], ...]  # each one's kind of number, and whether it varies


_addresses = dict[Kind, int]()


def addresses(kinds: Iterable[Kind]) -> dict[Kind, int]:
    new = {
        kind: f"kind{len(_addresses)}_{n}" for n, kind in enumerate(set(kinds) - set(_addresses))
    }
    if new:
        _load("\n".join(_source(kind, name) for kind, name in new.items()))
    _addresses.update({kind: _engine().get_function_address(name) for kind, name in new.items()})
    return _addresses


@functools.cache
def runner() -> Callable[[int, int], None]:
    """Runs so many instructions from an address on, without Python's lock."""
    code = Code()
    table, count = Value(code, "%table", "ptr", 0), Value(code, "%count", "i64", 0)

    def run(number: Value) -> None:
        instruction = table.moved(number * (8 * WIDTH))
        function = instruction.load("ptr")
        code.lines.append(f"call void {function.name}({instruction})")

    code.fold(count, run)
    _load(code.function("run", [table, count]))
    signature = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int64)
    return signature(_engine().get_function_address("run"))


def _source(kind: Kind, name: str) -> str:
    code = Code()
    instruction = Value(code, "%instruction", "ptr", 0)
    words = (instruction.moved(8 * n) for n in range(1, WIDTH))
    counts = [next(words).load("i64") for _ in range(LOOPS)]
    rows, strides = [], []
    for number, varies in kind.operands:
        address = next(words).load("ptr")
        *own, stride, length = (next(words).load("i64") for _ in range(LOOPS + 2))
        rows.append(Row(address, stride, length, number, kind.lanes, varies))
        strides.append(own)

    def nest(depth: int, rows: list[Row]) -> None:
        def inside(index: Value) -> None:
            moved = (
                x.address.moved(index * own[depth]) for x, own in zip(rows, strides, strict=True)
            )
            nest(depth + 1, [x._replace(address=to) for x, to in zip(rows, moved, strict=True)])

        if depth < LOOPS:
            code.fold(counts[depth], inside)
        else:
            kind.body[0](*kind.body[1:], *rows)

    nest(0, rows)
    return code.function(name, [instruction])


def _load(source: str) -> None:
    _engine().add_module(binding.parse_assembly(source))
    _engine().finalize_object()


@functools.cache
def _engine() -> Any:
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    machine = binding.Target.from_default_triple().create_target_machine(
        binding.get_host_cpu_name(), binding.get_host_cpu_features().flatten(), jit=True
    )
    return binding.create_mcjit_compiler(binding.parse_assembly(""), machine)
