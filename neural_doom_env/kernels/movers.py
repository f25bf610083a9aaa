"""Sectors that move: what has just happened to their lines, and the heights that they could seek.

Whether a special does anything, and what, is for the network to say.
"""

from typing import Any

from neural_doom_env.kernels.bodies import PLAYER_SLOT, Crowd, place_of, radius_of
from neural_doom_env.kernels.cache import inner, whole
from neural_doom_env.kernels.fields import (
    BODY,
    CAUSE,
    CLOCK,
    FAR,
    FLOOR_TARGETS,
    KEPT,
    LINE,
    MOVER_CODES,
    MOVERS,
    OBJECT,
    PLAYER,
    SECTOR,
    SHIFT,
    TARGETS,
    WAIT,
    columns,
)
from neural_doom_env.kernels.geometry import (
    Ground,
    column_of,
    crossing,
    offset_from,
    run_of,
    touches,
)

_CODE, _CAUSES = columns(" ".join(MOVER_CODES)), len(CAUSE)
_CRUSHERS = (5, 14)  # among the targets


@inner
def cause_of(line: Any, how: int) -> int:
    return whole(line[LINE.special]) * _CAUSES + how


@inner
def disturb(ground: Ground, spent: Any, number: int, how: int, now: float) -> None:
    """Tell a line's sectors. `spent` has a 1 for each line that the player has tried."""
    lines, lists, sectors = ground
    for place in range(whole(lines[number, LINE.first]), whole(lines[number, LINE.end]), 2):
        sector = sectors[lists[place]]
        sector[SECTOR.cause], sector[SECTOR.caused_at] = cause_of(lines[number], how), now
        sector[SECTOR.repeated], sector[SECTOR.rank] = spent[number], lists[place + 1]
    if how < CAUSE.shot:
        spent[number] = 1


@inner
def disturb_along(
    ground: Ground, spent: Any, x: float, y: float, dx: float, dy: float, how: int, now: float
) -> tuple[int, int]:
    """The lines with a special on a short way -> the nearest, or -1, and what befell it.

    A line is used only from its front.
    """
    lines, lists, _ = ground
    done, nearest, befell = -1.0, -1, how
    while True:  # in order, and each once, though it may lie in two cells
        least, number = FAR, -1
        for column in range(column_of(lists, x + min(dx, 0)), column_of(lists, x + max(dx, 0)) + 1):
            first, end = run_of(lists, column, y, y + dy)
            for place in range(first, end):
                line = lines[lists[place]]
                if line[LINE.special] > 0 and done < crossing(line, x, y, dx, dy) < least:
                    least, number = crossing(line, x, y, dx, dy), lists[place]
        if number < 0:
            return nearest, befell
        done, is_behind = least, offset_from(lines[number], x, y) <= 0
        if how == CAUSE.cross or not is_behind:
            disturb(ground, spent, number, how + is_behind, now)
            if nearest < 0:
                nearest, befell = number, how + is_behind


@inner
def sense_movers(
    ground: Ground, crowd: Crowd, kept: Any, focus: Any, movers: Any, codes: Any, numbers: Any
) -> None:
    """Fill `movers` with sectors, or -1. Their `numbers` are TARGETS gaps, and KEPT flags."""
    sectors, now, count = ground[2], crowd[1][PLAYER.now], 0
    for token in range(MOVERS):
        movers[token] = -1
    for number in range(len(sectors)):
        caused, stood = (
            now - sectors[number, SECTOR.caused_at],
            now - sectors[number, SECTOR.moved_at],
        )
        if count < MOVERS and (caused < 2 or stood < WAIT):
            sector = sectors[number]
            movers[count], code, way = number, codes[count], sector[SECTOR.way]
            sector[SECTOR.occupied] = _is_occupied(ground, crowd, focus, number)
            height = min((sector[SECTOR.ceiling] - sector[SECTOR.floor]) // 8, CLOCK - 1)
            code[_CODE.cause] = sector[SECTOR.cause] * (caused == 0)
            code[_CODE.last_cause] = sector[SECTOR.cause] * (caused == 1)
            code[_CODE.starter] = (sector[SECTOR.starter] * 5 + way) * (stood < WAIT)
            code[_CODE.stood] = way * (WAIT + 1) + min(stood, WAIT)
            code[_CODE.repeated] = 2 * sector[SECTOR.repeated] * (caused < 2) + (way > 0)
            code[_CODE.opening] = 2 * max(height, 0) + sector[SECTOR.occupied]
            _measure_gaps(ground, number, crowd[3][BODY.height], numbers[count])
            for item in range(KEPT):
                numbers[count, TARGETS + item] = kept[item] > 0 and caused < 2
            count += 1


@inner
def _is_occupied(ground: Ground, crowd: Crowd, focus: Any, number: int) -> bool:
    (lines, lists, sectors), (objects, player) = ground, crowd[:2]
    for token in range(-1, len(focus)):
        slot = PLAYER_SLOT if token < 0 else focus[token]
        if (token < 0 or slot >= 0) and radius_of(crowd, slot) > 0:
            if number == (player[PLAYER.sector] if token < 0 else objects[slot, OBJECT.sector]):
                return True
            x, y, _ = place_of(crowd, slot)
            for at in range(
                whole(sectors[number, SECTOR.first]), whole(sectors[number, SECTOR.end])
            ):
                if touches(lines[lists[at]], x, y, radius_of(crowd, slot)):
                    return True
    return False


@inner
def _measure_gaps(ground: Ground, number: int, height: float, gaps: Any) -> None:
    """From its floor to each height that Doom's floors go to, and then the same of its ceiling.

    All but a crusher's two leave room for whoever is in it.
    """
    lines, lists, sectors = ground
    own = sectors[number]
    floor, ceiling, origin = own[SECTOR.floor], own[SECTOR.ceiling], own[SECTOR.origin]
    lowest, highest, next_up, low_ceiling, high_ceiling = floor, -FAR, FAR, FAR, -FAR
    for place in range(whole(own[SECTOR.first]), whole(own[SECTOR.end])):
        line = lines[lists[place]]
        other = whole(line[LINE.front] + line[LINE.back]) - number
        if other >= 0 and other != number:
            below, above = sectors[other, SECTOR.floor], sectors[other, SECTOR.ceiling]
            lowest, highest = min(lowest, below), max(highest, below)
            next_up = min(next_up, below if below > origin else FAR)
            low_ceiling, high_ceiling = min(low_ceiling, above), max(high_ceiling, above)
    top, rank = min(low_ceiling, ceiling), own[SECTOR.rank]
    gaps[0], gaps[1], gaps[2], gaps[3] = lowest, highest, highest + 8, next_up
    gaps[4], gaps[5], gaps[6], gaps[7] = top, top - 8, origin + 24, origin + 32
    gaps[8], gaps[9], gaps[10] = origin + 8 * rank, origin + 16 * rank, own[SECTOR.rest_floor]
    gaps[11], gaps[12], gaps[13] = low_ceiling - 4, high_ceiling, floor
    gaps[14], gaps[15] = floor + 8, own[SECTOR.rest_ceiling]
    for target in range(TARGETS):
        is_spared = own[SECTOR.occupied] and target != _CRUSHERS[0] and target != _CRUSHERS[1]
        spare = max(ceiling - floor - height, 0) if is_spared else FAR
        gap = gaps[target] - (floor if target < FLOOR_TARGETS else ceiling)
        gap *= abs(gap) < FAR / 2  # it may have no such neighbour
        gaps[target] = min(gap, spare) if target < FLOOR_TARGETS else max(gap, -spare)


@inner
def shift_of(event: Any, gaps: Any) -> tuple[float, float]:
    """A SHIFT -> how far the floor and the ceiling go in this step."""
    target, speed = whole(event[SHIFT.target]) - 1, event[SHIFT.speed]
    shift = min(max(gaps[target], -speed), speed) * (target >= 0)
    return shift * (target < FLOOR_TARGETS), shift * (target >= FLOOR_TARGETS)


@inner
def shift_sector(sector: Any, number: int, crowd: Crowd, rise: float, lift: float) -> None:
    """Its floor by `rise`, with what stands on it, or its ceiling by `lift`."""
    objects, now, floor = crowd[0], crowd[1][PLAYER.now], sector[SECTOR.floor]
    way = 1 + (rise < 0) if rise else 3 + (lift < 0)
    if not (rise or lift):
        sector[SECTOR.origin] = floor
        return
    is_new = now - sector[SECTOR.moved_at] > 1 or way != sector[SECTOR.way]
    if is_new and now - sector[SECTOR.caused_at] < 2:
        sector[SECTOR.starter] = sector[SECTOR.cause] // _CAUSES
    sector[SECTOR.way], sector[SECTOR.moved_at] = way, now
    sector[SECTOR.floor] += rise
    sector[SECTOR.ceiling] += lift
    top = floor + max(rise, 0)
    for slot in range(len(objects) if rise else 0):
        if objects[slot, OBJECT.sector] == number and objects[slot, OBJECT.z] <= top:
            objects[slot, OBJECT.z] = sector[SECTOR.floor]
