"""Between torch's layout, with a row for each game, and ours, with a vector for each number.

A `port` holds the first game's address, the bytes from one game to the next, and the last game's
number. Spare lanes repeat that game, so they read and write nothing else.
"""

from neural_doom_env.kernels.compiler.code import Value
from neural_doom_env.kernels.compiler.rows import SIZES, Row

BLOCK = 4  # numbers that move together, in a row that has as many


def bring_in(block: int, out: Row, port: Row) -> None:
    games = _games(port)

    def move(first: Value) -> None:
        pieces = [x.moved(first * SIZES[out.kind]).load(out.kind, block) for x in games]
        vectors = _transposed([_joined(pieces[n::block]) for n in range(block)])
        for n, vector in enumerate(vectors):
            out.put(first + n, vector)

    _blocks(out, block).each(lambda i: move((i * block).at_most(out.length - block)))


def take_out(block: int, port: Row, row: Row) -> None:
    games = _games(port)

    def move(first: Value) -> None:
        vectors = _transposed([row.get(first + n) for n in range(block)])
        for game, address in enumerate(games):
            start = game // block * block
            piece = vectors[game % block].shuffled(range(start, start + block))
            address.moved(first * SIZES[row.kind]).store(piece)

    _blocks(row, block).each(lambda i: move((i * block).at_most(row.length - block)))


def _blocks(row: Row, block: int) -> Row:
    return row._replace(length=(row.length + (block - 1)) / block)


def _games(port: Row) -> list[Value]:
    stride, last = (port.address.moved(8 * n).load("i64") for n in (1, 2))
    first = port.address.load("ptr")
    return [first.moved(stride * last.at_most(game)) for game in range(port.lanes)]


def _joined(pieces: list[Value]) -> Value:
    while len(pieces) > 1:
        pairs = zip(pieces[::2], pieces[1::2], strict=True)
        pieces = [a.shuffled(range(2 * a.lanes), b) for a, b in pairs]
    return pieces[0]


def _transposed(vectors: list[Value]) -> list[Value]:
    """Four vectors, as squares of 4 by 4 side by side. One alone stays as it is."""
    if len(vectors) == 1:
        return vectors
    lanes = vectors[0].lanes

    def woven(a: Value, b: Value, *pattern: int) -> Value:
        return a.shuffled([start + x for start in range(0, lanes, 4) for x in pattern], b)

    a, b, c, d = (
        woven(vectors[n], vectors[n + 1], x, x + lanes, x + 1, x + lanes + 1)
        for x in (0, 2)
        for n in (0, 2)
    )
    pairs = (a, b), (c, d)
    return [woven(*pair, x, x + 1, x + lanes, x + lanes + 1) for pair in pairs for x in (0, 2)]
