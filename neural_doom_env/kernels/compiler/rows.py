"""What each kind of instruction does to one row of each operand. Its results come first."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from neural_doom_env.kernels.compiler.code import Value
from neural_doom_env.kernels.compiler.functions import exp


class Row(NamedTuple):
    address: Value
    stride: Value  # in bytes
    length: Value
    kind: str
    lanes: int
    varies: bool  # otherwise all games share it, and it has one number in place of a vector

    def at(self, place: Any) -> Value:
        return self.address.moved(self.stride * place)

    def get(self, place: Any) -> Value:
        if self.varies:
            return self.at(place).load(self.kind, self.lanes)
        return self.at(place).load(self.kind).spread(self.lanes)

    def put(self, place: Any, value: Value) -> None:
        self.at(place).store(value.to(self.kind))

    def each(self, body: Callable[..., Any], *start: Value) -> list[Value]:
        return self.address.code.fold(self.length, body, *start)

    def full(self, number: float, kind: str | None = None) -> Value:
        return self.address.code.number(number, kind or self.kind, self.lanes)

    def total(self, term: Callable[[Value], Value]) -> Value:
        return self.each(lambda i, total: [total + term(self.get(i))], self.full(0))[0]

    def spots(self, place: Value, axis: "Row", index: Value) -> Value:
        """Each game's address of its `index` along another axis. One outside is moved inside."""
        last, stride = (x.to("i32").spread(self.lanes) for x in (axis.length - 1, axis.stride))
        own = self.address.code.lane_numbers(self.lanes) * (self.varies * SIZES[self.kind])
        return self.at(place).moved(index.to("i32").at_least(0).at_most(last) * stride + own)


SIZES = {"float": 4, "i64": 8, "i32": 4, "i16": 2, "i1": 1}


def pointwise(
    function: Callable[..., Value], kinds: tuple[str | None, ...], out: Row, *rows: Row
) -> None:
    """Each argument is cast to its kind. One without is None, and has no row."""

    def element(i: Value) -> None:
        given = iter(rows)
        out.put(i, function(*(kind and next(given).get(i).to(kind) for kind in kinds)))

    out.each(element)


_COMBINE: dict[str, Callable[[Value, Value], Value]] = {
    "sum": Value.__add__,
    "any": Value.__add__,
    "prod": Value.__mul__,
    "amax": Value.at_least,
    "amin": Value.at_most,
}


def reduce(name: str, out: Row, row: Row) -> None:
    start = row.get(0) if name in ("amax", "amin") else out.full(name == "prod")
    out.put(0, *row.each(lambda i, x: [_COMBINE[name](x, row.get(i).to(out.kind))], start))


def dot(out: Row, a: Row, b: Row) -> None:
    out.put(0, *a.each(lambda i, total: [a.get(i).call("fmuladd", b.get(i), total)], a.full(0)))


def cumsum(out: Row, row: Row) -> None:
    def element(i: Value, total: Value) -> list[Value]:
        out.put(i, total := total + row.get(i).to(out.kind))
        return [total]

    row.each(element, out.full(0))


def softmax(out: Row, row: Row) -> None:
    (most,) = row.each(lambda i, x: [x.at_least(row.get(i))], row.get(0))
    row.each(lambda i: out.put(i, exp(row.get(i) - most)))
    scale = 1 / out.total(lambda x: x)
    row.each(lambda i: out.put(i, out.get(i) * scale))


def layer_norm(epsilon: float, out: Row, row: Row, weight: Row, bias: Row) -> None:
    count = row.length.to("float").spread(row.lanes)
    mean = row.total(lambda x: x) / count
    scale = 1 / (row.total(lambda x: (x - mean) * (x - mean)) / count + epsilon).call("sqrt")
    row.each(lambda i: out.put(i, (row.get(i) - mean) * scale * weight.get(i) + bias.get(i)))


def least(sign: int, values: Row, indices: Row, row: Row) -> None:
    """The least of `sign` times a row, as many as `values` holds. Ties stay in their order."""

    def following(rank: Value, last: Value, last_at: Value) -> list[Value]:
        def element(i: Value, best: Value, best_at: Value) -> list[Value]:
            # From the end, so that the first of equals wins, even among infinities.
            x, at = row.get(i := row.length - 1 - i) * sign, i.to("i32").spread(row.lanes)
            wins = (x <= best) & ((x > last) | x.equals(last) & (at > last_at))
            return [x.where(wins, best), at.where(wins, best_at)]

        best, best_at = row.each(element, row.full(math.inf), row.full(0, "i32"))
        values.put(rank, best * sign)
        indices.put(rank, best_at)
        return [best, best_at]

    values.each(following, row.full(-math.inf), row.full(-1, "i32"))


def gather(out: Row, index: Row, first: Row, axis: Row) -> None:
    """`first` is the source's at index 0."""
    out.each(lambda i: out.put(i, first.spots(i, axis, index.get(i)).load(out.kind)))


def gather_rows(out: Row, index: Row, first: Row, axis: Row) -> None:
    """The same, where a whole row has one index."""
    chosen = index.get(0)
    out.each(lambda i: out.put(i, first.spots(i, axis, chosen).load(out.kind)))


def scatter(adds: bool, out: Row, index: Row, source: Row) -> None:
    def element(i: Value) -> None:
        spots = out.spots(i.like(0), out, index.get(i))
        spots.store(source.get(i) + spots.load(out.kind) if adds else source.get(i))

    index.each(element)
