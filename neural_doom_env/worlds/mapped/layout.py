"""A map's records as the tables that kernels read: its lines, its sectors, and lists of both."""

from collections import Counter, defaultdict
from typing import NamedTuple

import numpy as np

from neural_doom_env.errors import UserError
from neural_doom_env.game.maps.records import Map
from neural_doom_env.game.maps.specials import MANUAL, STAIRS
from neural_doom_env.game.maps.things import TYPES
from neural_doom_env.kernels.fields import BLOCK, GRID, LINE, SECTOR

_MOST_LISTED = 2**21
_Runs = list[list[int]]  # of sectors: flights of stairs, or each one alone


class Layout(NamedTuple):
    lines: np.ndarray  # [L, LINE]
    lists: np.ndarray  # int32: GRID, and then the lists that cells, lines and sectors point to
    sectors: np.ndarray  # [S, SECTOR], as an episode begins


def lay_out(level: Map) -> Layout:
    lines, sectors = _lines(level), np.zeros((len(level.sectors), len(SECTOR)), np.float32)
    heights = [(x.heightfloor, x.heightceiling) * 2 + (x.special,) for x in level.sectors]
    sectors[:, : SECTOR.special + 1] = heights
    sectors[:, SECTOR.origin] = sectors[:, SECTOR.floor]
    sides = lines[:, [LINE.front, LINE.back]].astype(int).tolist()
    borders = [list[int]() for _ in sectors]
    for number, pair in enumerate(sides):
        for sector in set(pair) - {-1}:
            borders[sector].append(number)
    _check_work(level, lines)
    named = _named_sectors(level, sides, borders)
    _aim_teleporters(level, lines, named)

    grid, cells = _blockmap(lines)
    ranked = (
        [x for run in own for n, sector in enumerate(run, 1) for x in (sector, n)] for own in named
    )
    lists = [*cells, *borders, *ranked]
    starts = np.cumsum([GRID.cells + len(cells) + 1, *map(len, lists)])
    spans = np.stack([starts[:-1], starts[1:]], 1)[len(cells) :]
    sectors[:, [SECTOR.first, SECTOR.end]] = spans[: len(sectors)]
    lines[:, [LINE.first, LINE.end]] = spans[len(sectors) :]
    index = [*grid, *starts[: len(cells) + 1], *(x for each in lists for x in each)]
    return Layout(lines, np.array(index, np.int32), sectors)


def _check_work(level: Map, lines: np.ndarray) -> None:
    """Within a map's own limits, its lists could still take minutes to make."""
    cells = (abs(lines[:, LINE.x2 : LINE.front] - lines[:, : LINE.x2]) // BLOCK + 2).prod(1).sum()
    tagged = Counter(sector.id for sector in level.sectors)
    if cells + sum(tagged[x.arg0] for x in level.lines if x.special and x.arg0) > _MOST_LISTED:
        raise UserError("the map has too many long lines, or too many lines that name many sectors")


def _lines(level: Map) -> np.ndarray:
    owners, lines = [x.sector for x in level.sides] + [-1], []
    for x in level.lines:
        first, last = level.vertices[x.v1], level.vertices[x.v2]
        flags = x.blocking, x.blocking or x.blockmonsters, x.blocksound, x.special
        lines.append(
            (first.x, first.y, last.x, last.y, owners[x.sidefront], owners[x.sideback], *flags)
        )
    return np.pad(np.array(lines, np.float32), ((0, 0), (0, len(LINE) - LINE.first)))


def _named_sectors(level: Map, sides: list[list[int]], borders: list[list[int]]) -> list[_Runs]:
    """For each line. With no tag, a special acts on what lies behind it."""

    def run_from(sector: int) -> list[int]:
        run, flat = [sector], level.sectors[sector].texturefloor
        for last in run:  # which grows
            behind = (sides[x][1] for x in borders[last] if sides[x][0] == last)
            alike = (x for x in behind if x >= 0 and level.sectors[x].texturefloor == flat)
            run += [x for x in alike if x not in run][:1]
        return run

    tagged, named = defaultdict(list), []
    for number, sector in enumerate(level.sectors):
        tagged[sector.id].append(number)
    for line, (_, back) in zip(level.lines, sides, strict=True):
        is_tagged = line.arg0 and line.special not in MANUAL
        own = [] if not line.special else tagged[line.arg0] if is_tagged else [back] * (back >= 0)
        named.append([run_from(x) if line.special in STAIRS else [x] for x in own])
    return named


def _aim_teleporters(level: Map, lines: np.ndarray, named: list[_Runs]) -> None:
    """A line that leads nowhere has an angle of -1."""
    pads = (x for x in reversed(level.things) if x.type == TYPES["TeleportDest"])
    ends = {level.sector_at(x.x, x.y): (x.x, x.y, np.radians(x.angle % 360)) for x in pads}
    lines[:, LINE.to_x :] = [
        next((ends[x] for x, *_ in own if x in ends), (0, 0, -1)) for own in named
    ]


def _blockmap(lines: np.ndarray) -> tuple[list[int], list[list[int]]]:
    """Its corner and shape, and the lines that pass through each cell."""
    ends = lines[:, : LINE.front].reshape(-1, 2, 2).astype(float)
    corner = np.floor(ends.min((0, 1))) - 1
    least, most = (((x - corner) // BLOCK).astype(int) for x in (ends.min(1) - 1, ends.max(1) + 1))
    columns, rows = (most.max(0) + 1).tolist()
    cells = [list[int]() for _ in range(columns * rows)]
    boxes = zip((ends - corner).reshape(-1, 4).tolist(), least.tolist(), most.tolist(), strict=True)
    for number, ((x1, y1, x2, y2), low, high) in enumerate(boxes):
        reach = (BLOCK / 2 + 1) * (abs(x2 - x1) + abs(y2 - y1))
        for column in range(low[0], high[0] + 1):
            for row in range(low[1], high[1] + 1):
                x, y = (column + 0.5) * BLOCK - x1, (row + 0.5) * BLOCK - y1
                if abs(x * (y2 - y1) - y * (x2 - x1)) < reach:
                    cells[column * rows + row].append(number)
    return [*map(int, corner), columns, rows], cells
