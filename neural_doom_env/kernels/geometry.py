"""Collision and sight over a blockmap, so that the cost follows what is near.

`ground` is one game's (lines, lists, sectors).
"""

from typing import Any

from neural_doom_env.kernels.cache import inner, whole
from neural_doom_env.kernels.fields import BLOCK, FAR, GRID, LINE, SECTOR

Ground = tuple[Any, Any, Any]

_GRAZE = 0.01  # a body that rests against a line, to within rounding, is not on it


@inner
def column_of(lists: Any, x: float) -> int:
    return min(max(whole((x - lists[GRID.x]) / BLOCK), 0), lists[GRID.columns] - 1)


@inner
def row_of(lists: Any, y: float) -> int:
    return min(max(whole((y - lists[GRID.y]) / BLOCK), 0), lists[GRID.rows] - 1)


@inner
def run_of(lists: Any, column: int, y: float, other_y: float) -> tuple[int, int]:
    """Where the lists have the lines of one column's cells, between two heights on the map."""
    first = GRID.cells + column * lists[GRID.rows]
    low, high = row_of(lists, min(y, other_y)), row_of(lists, max(y, other_y))
    return lists[first + low], lists[first + high + 1]


@inner
def offset_from(line: Any, x: float, y: float) -> float:
    """Above 0 in front of it; in units of its own length."""
    along_x, along_y = line[LINE.x2] - line[LINE.x1], line[LINE.y2] - line[LINE.y1]
    return (x - line[LINE.x1]) * along_y - (y - line[LINE.y1]) * along_x


@inner
def crossing(line: Any, x: float, y: float, dx: float, dy: float) -> float:
    """The share of a way at which it meets the line, or FAR."""
    before, after = offset_from(line, x, y), offset_from(line, x + dx, y + dy)
    first = (line[LINE.x1] - x) * dy - (line[LINE.y1] - y) * dx
    last = (line[LINE.x2] - x) * dy - (line[LINE.y2] - y) * dx
    if (before > 0) == (after > 0) or (first > 0) == (last > 0):
        return FAR
    return before / (before - after)


@inner
def touches(line: Any, x: float, y: float, radius: float) -> bool:
    """Whether it passes through a square body."""
    wide, deep = abs(line[LINE.x2] - line[LINE.x1]), abs(line[LINE.y2] - line[LINE.y1])
    return (
        abs(line[LINE.x1] + line[LINE.x2] - 2 * x) < wide + 2 * radius
        and abs(line[LINE.y1] + line[LINE.y2] - 2 * y) < deep + 2 * radius
        and abs(offset_from(line, x, y)) < radius * (wide + deep)
    )


@inner
def opening(line: Any, sectors: Any) -> tuple[float, float, float]:
    """Its sill, its lintel, and the lower of its two floors."""
    if line[LINE.back] < 0:
        return FAR, -FAR, FAR
    front, back = whole(line[LINE.front]), whole(line[LINE.back])
    first, second = sectors[front, SECTOR.floor], sectors[back, SECTOR.floor]
    lintel = min(sectors[front, SECTOR.ceiling], sectors[back, SECTOR.ceiling])
    return max(first, second), lintel, min(first, second)


@inner
def sector_at(ground: Ground, x: float, y: float) -> int:
    """Or -1, outside the map. The first line to the east tells."""
    lines, lists, _ = ground
    nearest, sector = FAR, -1
    for column in range(column_of(lists, x), lists[GRID.columns]):
        first, end = run_of(lists, column, y, y)
        for place in range(first, end):
            line = lines[lists[place]]
            if (line[LINE.y1] > y) != (line[LINE.y2] > y):
                gap = offset_from(line, x, y) / (line[LINE.y1] - line[LINE.y2])
                if 0 <= gap < nearest:
                    nearest = gap
                    sector = whole(line[LINE.front if line[LINE.y1] > y else LINE.back])
        if x + nearest < lists[GRID.x] + (column + 1) * BLOCK:
            break
    return sector


@inner
def is_clear(ground: Ground, x: float, y: float, radius: float) -> bool:
    """Whether no line passes through a square."""
    lines, lists, _ = ground
    for column in range(column_of(lists, x - radius), column_of(lists, x + radius) + 1):
        first, end = run_of(lists, column, y - radius, y + radius)
        for place in range(first, end):
            if touches(lines[lists[place]], x, y, radius):
                return False
    return True


@inner
def room_at(
    ground: Ground, x: float, y: float, radius: float, fence: int
) -> tuple[float, float, float, int]:
    """Under a body: the highest floor, the lowest ceiling, the lowest floor, and a line
    with a special, or -1. `fence` is the column of the lines that stop it."""
    lines, lists, sectors = ground
    floor, ceiling, lowest, special = -FAR, FAR, FAR, -1
    for column in range(column_of(lists, x - radius), column_of(lists, x + radius) + 1):
        first, end = run_of(lists, column, y - radius, y + radius)
        for place in range(first, end):
            line = lines[lists[place]]
            if touches(line, x, y, radius - _GRAZE):
                sill, lintel, drop = opening(line, sectors)
                floor = max(floor, sill, FAR * (2 * line[fence] - 1))
                ceiling, lowest = min(ceiling, lintel), min(lowest, drop)
                if line[LINE.special] > 0:
                    special = lists[place]
    if floor == -FAR:
        sector = sector_at(ground, x, y)
        floor = sectors[sector, SECTOR.floor] if sector >= 0 else FAR
        ceiling, lowest = sectors[sector, SECTOR.ceiling], floor
    return floor, ceiling, lowest, special


@inner
def narrowed(
    line: Any, sectors: Any, z: float, share: float, low: float, high: float
) -> tuple[float, float]:
    """What is left of a fan past a line. If nothing is, its low edge is over its high one."""
    sill, lintel, _ = opening(line, sectors)
    share = max(share, 1e-4)
    return max(low, (sill + _GRAZE - z) / share), min(high, (lintel - _GRAZE - z) / share)


@inner
def trace(
    ground: Ground, x: float, y: float, z: float, dx: float, dy: float, low: float, high: float
) -> tuple[float, int]:
    """A fan of rays, which rise by `low` to `high` over their way -> the share of it at which all
    have been stopped, and by which line; or FAR and -1."""
    lines, lists, sectors = ground
    nearest, stopper = FAR, -1
    start, stop = column_of(lists, x), column_of(lists, x + dx)
    sign, enters = 1 if stop >= start else -1, 0.0
    for column in range(start, stop + sign, sign):
        edge = lists[GRID.x] + (column + (sign > 0)) * BLOCK
        leaves = 1.0 if column == stop else (edge - x) / dx
        first, end = run_of(lists, column, y + enters * dy, y + leaves * dy)
        for place in range(first, end):
            share = crossing(lines[lists[place]], x, y, dx, dy)
            if share < nearest:
                least, most = narrowed(lines[lists[place]], sectors, z, share, low, high)
                if least > most:
                    nearest, stopper = share, lists[place]
                else:
                    low, high = least, most
        if nearest <= leaves:
            break
        enters = leaves
    return nearest, stopper


@inner
def screen_between(ground: Ground, height: float, own: Any, other: Any, likely: int) -> int:
    """A line that hides one body (x, y, z) from the eyes of another as tall, or -1.

    A monster may stay behind one wall for long, so the `likely` one is tried first.
    """
    (lines, _, sectors), x, y, eye = ground, own[0], own[1], own[2] + 0.75 * height
    dx, dy, low = other[0] - x, other[1] - y, other[2] - eye
    share = crossing(lines[likely], x, y, dx, dy)
    if share < FAR:
        least, most = narrowed(lines[likely], sectors, eye, share, low, low + height)
        if least > most:
            return likely
    return trace(ground, x, y, eye, dx, dy, low, low + height)[1]


@inner
def spread_noise(ground: Ground, sector: int, now: float) -> None:
    """Through every opening, and through one muffling line at most."""
    lines, lists, sectors = ground
    sectors[sector, SECTOR.heard_at], sectors[0, SECTOR.queue] = now, sector
    count = 1
    for is_muffled in range(2):
        place, unmuffled = 0, count * is_muffled
        while place < count:
            own = whole(sectors[place, SECTOR.queue])
            for at in range(whole(sectors[own, SECTOR.first]), whole(sectors[own, SECTOR.end])):
                line = lines[lists[at]]
                sill, lintel, _ = opening(line, sectors)
                other = whole(line[LINE.front] + line[LINE.back]) - own
                passes = sill < lintel and (line[LINE.muffles] == 0 or place < unmuffled)
                if passes and sectors[other, SECTOR.heard_at] < now:
                    sectors[other, SECTOR.heard_at], sectors[count, SECTOR.queue] = now, other
                    count += 1
            place += 1
