"""What the network is told of each object. None of it is a place on the map."""

import math
from typing import Any

from neural_doom_env.kernels.bodies import (
    NOBODY,
    PLAYER_SLOT,
    Crowd,
    blocks,
    box_gap,
    footing,
    kind_of,
    place_of,
    radius_of,
    sees_player,
    solid_near,
    trait,
)
from neural_doom_env.kernels.cache import inner, whole
from neural_doom_env.kernels.fields import (
    AIM,
    BODY,
    CAUSE,
    CLOCK,
    FAR,
    FOCUS,
    KIND,
    LINE,
    LIVELY,
    OBJECT,
    OBJECT_CODES,
    OBJECT_FLAGS,
    OBJECT_SCALES,
    PLAYER,
    SECTOR,
    TICS,
    columns,
)
from neural_doom_env.kernels.focus import RANGE, find_rival, off_aim, off_way, passing
from neural_doom_env.kernels.geometry import (
    Ground,
    crossing,
    is_clear,
    offset_from,
    screen_between,
)
from neural_doom_env.kernels.movers import disturb
from neural_doom_env.objects import ITEM, MISSILE, MONSTER

_CODE, _NUMBER = columns(" ".join(OBJECT_CODES)), columns(" ".join([*OBJECT_SCALES, *OBJECT_FLAGS]))
_NEAR_MISS, _SPREAD = 8, 0.04  # in map units, and in radians
_COMPASS = tuple(math.cos(way * math.pi / 4) for way in range(8))  # its y is the x of two ways back


@inner
def clock(steps: float) -> int:
    """Exact at first, and then coarse."""
    return whole(steps) if steps < 12 else 12 + (steps >= 16) + (steps >= 24) + (steps >= 64)


@inner
def since_shot(player: Any) -> float:
    """In tics."""
    return TICS * (player[PLAYER.now] - player[PLAYER.shot_at]) - player[PLAYER.shot_tic]


@inner
def sixteenth(angle: float) -> int:
    return whole(math.floor(angle * (8 / math.pi) + 1e-3)) % 16


@inner
def headroom(crowd: Crowd, height: float) -> float:
    """Below 0, it is being crushed."""
    return min(max(height - crowd[3][BODY.height], -64), 16) - 16


@inner
def sense_objects(
    ground: Ground, crowd: Crowd, spent: Any, useful: Any, focus: Any, codes: Any, numbers: Any
) -> None:
    """`useful` [FOCUS] says of each item whether taking it would change a counter."""
    count = 0
    for token in range(FOCUS):
        slot = focus[token]
        if slot < 0:
            break
        for column in range(numbers.shape[1]):
            numbers[token, column] = 0
        _sense_past(ground, crowd, slot, codes[token], numbers[token])
        _sense_player_from(ground, crowd, slot, codes[token], numbers[token])
        _sense_others(ground, crowd, focus, slot, codes[token], numbers[token])
        if trait(crowd, slot, KIND.group) == MONSTER:
            _feel_ways(ground, crowd, spent, slot, codes[token], numbers[token])
        numbers[token, _NUMBER.useful], count = useful[token], token + 1
    for tic in range(TICS):
        crowd[1][PLAYER.aimed] = _sense_aim(crowd, focus, count, tic, numbers)


@inner
def _sense_aim(crowd: Crowd, focus: Any, count: int, tic: int, numbers: Any) -> int:
    """How a shot in that tic would pass each of the first tokens -> the slot that it would meet."""
    nearest, first, start = FAR, -1, _NUMBER.aim_off0 + len(AIM) * tic
    for token in range(count):
        own, (off, along) = numbers[token], off_aim(crowd, focus[token], PLAYER.x0 + 4 * tic, tic)
        own[start + AIM.off] = off / (abs(off) + _NEAR_MISS)
        own[start + AIM.angle] = off / (abs(off) + _SPREAD * along)
        is_in_line = off < 0 and own[_NUMBER.sees_player] and radius_of(crowd, focus[token]) > 0
        if is_in_line and own[_NUMBER.distance] < nearest:
            nearest, first = own[_NUMBER.distance], focus[token]
    for token in range(count):
        numbers[token, start + AIM.clear] = numbers[token, _NUMBER.distance] <= nearest
    return first


@inner
def _lively(own: Any) -> int:
    """Where its kind's clocks begin."""
    return whole(own[OBJECT.kind]) * (own[OBJECT.kind] < LIVELY) * CLOCK


@inner
def _sense_past(ground: Ground, crowd: Crowd, slot: int, codes: Any, numbers: Any) -> None:
    own, now = crowd[0][slot], crowd[1][PLAYER.now]
    kind, sector = _lively(own), ground[2][whole(own[OBJECT.sector])]
    codes[_CODE.kind] = 2 * own[OBJECT.kind] + own[OBJECT.born]
    codes[_CODE.moved] = kind + clock(now - own[OBJECT.moved_at])
    codes[_CODE.aimed] = kind + clock(now - own[OBJECT.aimed_at])
    codes[_CODE.wounded] = kind + clock(now - own[OBJECT.wounded_at])
    codes[_CODE.launched] = kind + clock(now - own[OBJECT.launched_at])
    began = max(own[OBJECT.woke_at], own[OBJECT.born_at])
    codes[_CODE.woke] = kind + clock(now - began) * (began > 0)
    codes[_CODE.wounds] = kind + min(own[OBJECT.wounds] // 5, CLOCK - 1)
    codes[_CODE.deep_wounds] = kind + min(math.sqrt(own[OBJECT.wounds]) // 2, CLOCK - 1)
    codes[_CODE.turned], codes[_CODE.seen] = (
        clock(now - own[OBJECT.way_at]),
        clock(now - own[OBJECT.seen_at]),
    )
    heard = clock(now - sector[SECTOR.heard_at]) + (sector[SECTOR.heard_at] == 0)
    codes[_CODE.heard] = 3 * heard + (own[OBJECT.woke_at] == 0) * (1 + own[OBJECT.ambush])
    codes[_CODE.skill] = 3 * (kind // CLOCK) + crowd[3][BODY.skill]
    numbers[_NUMBER.headroom] = headroom(crowd, sector[SECTOR.ceiling] - sector[SECTOR.floor])
    codes[_CODE.move], codes[_CODE.last_move] = own[OBJECT.move], own[OBJECT.last_move]
    codes[_CODE.way], codes[_CODE.line], codes[_CODE.crossing] = 0, 0, 0
    codes[_CODE.facing] = 2 * sixteenth(own[OBJECT.angle]) + own[OBJECT.aims]
    z = own[OBJECT.z] + own[OBJECT.slope] * trait(crowd, slot, KIND.stride)
    numbers[_NUMBER.clearance] = min(z - sector[SECTOR.floor], sector[SECTOR.ceiling] - z)
    numbers[_NUMBER.wounds], numbers[_NUMBER.ambush] = own[OBJECT.wounds], own[OBJECT.ambush]


@inner
def _sense_player_from(ground: Ground, crowd: Crowd, slot: int, codes: Any, numbers: Any) -> None:
    own, player, kind, (x, y, z) = (
        crowd[0][slot],
        crowd[1],
        crowd[2][kind_of(crowd, slot)],
        place_of(crowd, slot),
    )
    dx, dy, above = player[PLAYER.x] - x, player[PLAYER.y] - y, z - player[PLAYER.z]
    distance = max(math.sqrt(dx * dx + dy * dy), 1.0)
    if kind[KIND.group] != ITEM and sees_player(ground, crowd, slot):
        numbers[_NUMBER.sees_player], own[OBJECT.seen_at] = 1, player[PLAYER.now]
    numbers[_NUMBER.distance], numbers[_NUMBER.above] = distance, above
    numbers[_NUMBER.gap] = box_gap(dx, dy) - radius_of(crowd, slot) - radius_of(crowd, PLAYER_SLOT)
    numbers[_NUMBER.slope], numbers[_NUMBER.width] = (
        abs(above) / distance,
        kind[KIND.radius] / distance,
    )
    off, along = off_aim(crowd, slot, PLAYER.x, 0)
    numbers[_NUMBER.off_aim], numbers[_NUMBER.angle_off] = off, off / along
    cos, sin = math.cos(own[OBJECT.angle]), math.sin(own[OBJECT.angle])
    walk_x, walk_y = (
        player[PLAYER.x] - player[PLAYER.last_x],
        player[PLAYER.y] - player[PLAYER.last_y],
    )
    numbers[_NUMBER.looks_away] = abs(math.atan2(dy * cos - dx * sin, dx * cos + dy * sin))
    view = min(numbers[_NUMBER.looks_away] * (CLOCK / math.pi) // 1, CLOCK - 1)
    codes[_CODE.sight] = 4 * view + 2 * numbers[_NUMBER.sees_player] + (own[OBJECT.woke_at] == 0)
    numbers[_NUMBER.off_pitch] = abs(math.atan2(above, distance) + player[PLAYER.pitch])
    numbers[_NUMBER.player_crosses] = abs(walk_x * dy - walk_y * dx) / distance
    numbers[_NUMBER.player_speed] = box_gap(walk_x, walk_y)
    flight = own[OBJECT.range] * (kind[KIND.group] == MISSILE)
    least, when = passing(player, x, y, flight * cos, flight * sin)
    numbers[_NUMBER.misses] = least - radius_of(crowd, PLAYER_SLOT)
    numbers[_NUMBER.misses_above] = above + when * flight * own[OBJECT.slope]
    numbers[_NUMBER.range] = own[OBJECT.range] - kind[KIND.stride]
    codes[_CODE.passing] = min(least // 2, 31)


@inner
def _sense_others(
    ground: Ground, crowd: Crowd, focus: Any, slot: int, codes: Any, numbers: Any
) -> None:
    """Whom it is after, what threatens it, and what a missile would meet."""
    objects, player, _, body, _ = crowd
    own, group, (x, y, z) = objects[slot], trait(crowd, slot, KIND.group), place_of(crowd, slot)
    foe = whole(own[OBJECT.foe]) - 1
    if group != MISSILE and foe >= 0 and trait(crowd, foe, KIND.group) != MONSTER:
        own[OBJECT.foe], foe = 0, PLAYER_SLOT
    target = place_of(crowd, foe if group == MONSTER else PLAYER_SLOT)
    dx, dy = target[0] - x, target[1] - y
    distance = math.sqrt(dx * dx + dy * dy)
    codes[_CODE.bearing] = sixteenth(math.atan2(dy, dx))
    codes[_CODE.distance] = min(distance // 4, 18 + distance // 16, 26 + distance // 80, 39)
    codes[_CODE.off_axis] = min(min(abs(dx), abs(dy)) // 5, 15)  # no bearing is fine enough
    numbers[_NUMBER.foe_far], numbers[_NUMBER.foe_above] = distance, target[2] - z
    if group == MONSTER and foe >= 0:
        numbers[_NUMBER.has_foe] = 1
        numbers[_NUMBER.sees_foe] = (
            screen_between(ground, body[BODY.height], (x, y, z), target, 0) < 0
        )

    rival, off, along = (
        find_rival(crowd, focus, slot) if radius_of(crowd, slot) > 0 else (-1, 0.0, 0.0)
    )
    codes[_CODE.rival] = 0
    if own[OBJECT.rival] and trait(crowd, whole(own[OBJECT.rival]) - 1, KIND.group) != MONSTER:
        own[OBJECT.rival] = 0
    if rival >= 0:
        other = objects[rival]
        is_monster = trait(crowd, rival, KIND.group) == MONSTER
        source = rival + 1 if is_monster else other[OBJECT.foe]
        own[OBJECT.rival] = source
        began = other[OBJECT.aimed_at if is_monster else OBJECT.born_at]
        codes[_CODE.rival] = _lively(other) + clock(player[PLAYER.now] - began)
        numbers[_NUMBER.rival_off], numbers[_NUMBER.rival_far] = off, along
        numbers[_NUMBER.rival_above] = other[OBJECT.z] + along * other[OBJECT.slope] - z
        numbers[_NUMBER.fights_rival] = source == own[OBJECT.foe]
        numbers[_NUMBER.is_fought] = other[OBJECT.foe] == slot + 1
        if source > 0:
            numbers[_NUMBER.akin] = objects[whole(source) - 1, OBJECT.kind] == own[OBJECT.kind]

    least, cos, sin = RANGE, math.cos(own[OBJECT.angle]), math.sin(own[OBJECT.angle])
    for place in range(whole(player[PLAYER.solids]) if group == MISSILE else 0):
        other = solid_near(crowd, place, x, y)
        if other != NOBODY and other != foe:
            dx, dy, _ = off_way(crowd, slot, other, cos, sin)
            gap = box_gap(dx, dy) - radius_of(crowd, other)
            least = min(least, gap + 16 * (trait(crowd, other, KIND.fragile) == 0))
    numbers[_NUMBER.misses_others] = least


@inner
def _feel_ways(
    ground: Ground, crowd: Crowd, spent: Any, slot: int, codes: Any, numbers: Any
) -> None:
    """How many halves of a long stride are free in each of the compass's ways."""
    own, player, (x, y, _) = crowd[0][slot], crowd[1], place_of(crowd, slot)
    stride, own[OBJECT.line] = trait(crowd, slot, KIND.stride) / 2, -1
    is_quiet = player[PLAYER.now] - ground[2][whole(own[OBJECT.sector]), SECTOR.heard_at] > 8
    if own[OBJECT.woke_at] == 0 and not numbers[_NUMBER.sees_player] and is_quiet:
        return
    reach = 2 * stride + radius_of(crowd, slot)
    is_open = is_clear(ground, x, y, reach) and footing(ground, crowd, slot, 0.0, 0.0)[0] < FAR
    for way in range(8):
        numbers[_NUMBER.free1 + way] = 2 * is_open
        for strides in range(1, 1 if is_open else 3):
            dx, dy = strides * stride * _COMPASS[way], strides * stride * _COMPASS[(way + 6) % 8]
            floor, line = footing(ground, crowd, slot, dx, dy)
            if line >= 0 and way + 1 == own[OBJECT.way]:
                own[OBJECT.line] = line
            if floor == FAR:
                break
            numbers[_NUMBER.free1 + way] = strides
    for place in range(PLAYER_SLOT, whole(player[PLAYER.solids])):
        other = solid_near(crowd, place, x, y)
        if other != NOBODY and other != slot:
            other_x, other_y, _ = place_of(crowd, other)
            is_near = box_gap(other_x - x, other_y - y) < reach + radius_of(crowd, other)
            for way in range(8 * is_near):
                dx, dy = stride * _COMPASS[way], stride * _COMPASS[(way + 6) % 8]
                for strides in range(whole(numbers[_NUMBER.free1 + way]), 0, -1):
                    if blocks(crowd, other, slot, strides * dx, strides * dy):
                        numbers[_NUMBER.free1 + way] = strides - 1
    way, line = whole(own[OBJECT.way]) - 1, whole(own[OBJECT.line])
    if way >= 0:
        codes[_CODE.way] = 3 * (way + 1) + numbers[_NUMBER.free1 + way]
    if line >= 0:
        dx, dy = 3 * stride * _COMPASS[way], 3 * stride * _COMPASS[(way + 6) % 8]
        halves = min(3 * crossing(ground[0][line], x, y, dx, dy) // 1 + 1, 4) % 4
        codes[_CODE.crossing] = 2 * halves + (offset_from(ground[0][line], x, y) > 0)
        codes[_CODE.line] = ground[0][line, LINE.special]
        disturb(ground, spent, line, CAUSE.monster, player[PLAYER.now])
