"""Writes a function in LLVM's assembly, from arithmetic on `Value`s."""

import struct
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch

KINDS = {
    torch.float32: "float",
    torch.int64: "i64",
    torch.int32: "i32",
    torch.int16: "i16",
    torch.bool: "i1",
}


def _binary(of_integers: str, of_floats: str = "", swap: bool = False) -> Any:
    def operator(self: "Value", other: Any) -> "Value":
        a, b = (self.like(other), self) if swap else (self, self.like(other))
        name = of_floats if self.kind == "float" else of_integers
        name = "or" if (name, self.kind) == ("add", "i1") else name
        return self.code.emit("i1" if "cmp" in name else a.kind, a.lanes, f"{name} {a}, {b.name}")

    return operator


class Value:
    """A vector of `lanes` numbers; or with 0 lanes, one alone."""

    def __init__(self, code: "Code", name: str, kind: str, lanes: int) -> None:
        self.code, self.name, self.kind, self.lanes = code, name, kind, lanes
        self.type = f"<{lanes} x {kind}>" if lanes else kind

    def __str__(self) -> str:
        return f"{self.type} {self.name}"

    __add__ = __radd__ = _binary("add", "fadd")
    __mul__ = __rmul__ = _binary("mul", "fmul")
    __sub__, __rsub__ = _binary("sub", "fsub"), _binary("sub", "fsub", swap=True)
    __truediv__, __rtruediv__ = _binary("sdiv", "fdiv"), _binary("sdiv", "fdiv", swap=True)
    __and__, __or__, __xor__ = _binary("and"), _binary("or"), _binary("xor")
    __lshift__, __rshift__ = _binary("shl"), _binary("ashr")
    __lt__, __le__ = _binary("icmp slt", "fcmp olt"), _binary("icmp sle", "fcmp ole")
    __gt__, __ge__ = _binary("icmp sgt", "fcmp ogt"), _binary("icmp sge", "fcmp oge")
    equals, differs = _binary("icmp eq", "fcmp oeq"), _binary("icmp ne", "fcmp une")

    def like(self, other: Any) -> "Value":
        """`other`, which may be a Python number, as a value of this type."""
        return other if isinstance(other, Value) else self.code.number(other, self.kind, self.lanes)

    def where(self, mask: "Value", other: Any) -> "Value":
        return self.code.emit(self.kind, self.lanes, f"select {mask}, {self}, {self.like(other)}")

    def at_least(self, other: Any) -> "Value":
        """A NaN stays one."""
        return self.like(other).where(self < other, self)

    def at_most(self, other: Any) -> "Value":
        return self.like(other).where(self > other, self)

    def call(self, intrinsic: str, *more: Any) -> "Value":
        arguments = ", ".join(str(self.like(x)) for x in (self, *more))
        text = f"call {self.type} @llvm.{intrinsic}({arguments})"
        return self.code.emit(self.kind, self.lanes, text)

    def to(self, kind: str) -> "Value":
        """As torch casts."""
        if kind == self.kind:
            return self
        if kind == "i1":
            return self.differs(0)
        if self.kind == "float":  # what does not fit becomes some number, and spoils nothing else
            return self.code.emit(kind, self.lanes, f"freeze {self._cast('fptosi', kind)}")
        if self.kind == "i1":
            return self._cast("uitofp" if kind == "float" else "zext", kind)
        if kind == "float":
            return self._cast("sitofp", kind)
        return self._cast("sext" if int(kind[1:]) > int(self.kind[1:]) else "trunc", kind)

    def bits_as(self, kind: str, lanes: int | None = None) -> "Value":
        return self._cast("bitcast", kind, lanes)

    def _cast(self, how: str, kind: str, lanes: int | None = None) -> "Value":
        like = Value(self.code, "", kind, lanes or self.lanes)
        return self.code.emit(kind, like.lanes, f"{how} {self} to {like.type}")

    def spread(self, lanes: int) -> "Value":
        """One number in every lane."""
        text = f"insertelement <1 x {self.kind}> poison, {self}, i32 0"
        return self.code.emit(self.kind, 1, text).shuffled([0] * lanes)

    def shuffled(self, order: Sequence[int], other: "Value | None" = None) -> "Value":
        """Its lanes and then `other`'s, in this order."""
        mask = f"<{len(order)} x i32> {_vector(order)}"
        return self.code.emit(
            self.kind, len(order), f"shufflevector {self}, {other or self}, {mask}"
        )

    def moved(self, count: Any) -> "Value":
        """An address, so many bytes on. A vector of counts gives a vector of addresses."""
        count = count if isinstance(count, Value) else self.code.number(count, "i64")
        return self.code.emit("ptr", count.lanes, f"getelementptr i8, {self}, {count}")

    def load(self, kind: str, lanes: int = 0) -> "Value":
        """From an address, or from each of a vector of them."""
        if kind == "i1":
            return self.load("i8", lanes).differs(0)
        like = Value(self.code, "poison", kind, self.lanes or lanes)
        if self.lanes:
            arguments = f"{self}, i32 1, {self.code.number(1, 'i1', self.lanes)}, {like}"
            return self.code.emit(
                kind, self.lanes, f"call {like.type} @llvm.masked.gather({arguments})"
            )
        return self.code.emit(kind, lanes, f"load {like.type}, {self}, align 1")

    def store(self, value: "Value") -> None:
        value = value.to("i8") if value.kind == "i1" else value
        if self.lanes:
            arguments = f"{value}, {self}, i32 1, {self.code.number(1, 'i1', self.lanes)}"
            self.code.lines.append(f"call void @llvm.masked.scatter({arguments})")
        else:
            self.code.lines.append(f"store {value}, {self}, align 1")


class Code:
    def __init__(self) -> None:
        self.lines, self._block = ["start:"], "start"

    def emit(self, kind: str, lanes: int, text: str) -> Value:
        name = f"%v{len(self.lines)}"
        self.lines.append(f"{name} = {text}")
        return Value(self, name, kind, lanes)

    def number(self, number: float, kind: str, lanes: int = 0) -> Value:
        text = str(int(number)) if kind != "float" else _float(number)
        return Value(self, f"splat ({kind} {text})" if lanes else text, kind, lanes)

    def lane_numbers(self, lanes: int) -> Value:
        return Value(self, _vector(range(lanes)), "i32", lanes)

    def fold(self, count: Value, body: Callable[..., Any], *start: Value) -> list[Value]:
        """A loop of one round or more. `body(index, *carried)` gives the next carried values."""
        before, loop = self._block, f"loop{len(self.lines)}"
        self.lines += [f"br label %{loop}", f"{loop}:"]
        self._block, first, start = loop, len(self.lines), (count.like(0), *start)
        index, *carried = (
            self.emit(x.kind, x.lanes, f"phi {x.type} [{x.name}, %{before}]") for x in start
        )
        results = body(index, *carried)
        results = [index + 1, *(results if carried else ())]
        for line, result in enumerate(results, first):
            self.lines[line] += f", [{result.name}, %{self._block}]"
        self.lines += [f"br {results[0] < count}, label %{loop}, label %{loop}done", f"{loop}done:"]
        self._block = f"{loop}done"
        return results[1:]

    def function(self, name: str, parameters: Iterable[Value]) -> str:
        head = f"define void @{name}({', '.join(map(str, parameters))}) nounwind {{"
        return "\n".join([head, *self.lines, "ret void", "}"])


def _vector(numbers: Iterable[int]) -> str:
    return f"<{', '.join(f'i32 {x}' for x in numbers)}>"


def _float(number: float) -> str:
    """LLVM spells a float as the double that equals it."""
    return "0x" + struct.pack(">d", *struct.unpack("f", struct.pack("f", number))).hex()
