"""What the network is told of the player and of each object. None of it is a place on the map."""

from typing import Any

import numpy as np

from neural_doom_env.kernels.bodies import (
    PLAYER_SLOT,
    Crowd,
    blocks,
    box_gap,
    footing,
    kind_of,
    place_of,
    radius_of,
    trait,
)
from neural_doom_env.kernels.cache import inner, whole
from neural_doom_env.kernels.fields import (
    ATTACK,
    BODY,
    CAUSE,
    CLOCK,
    COUNTER,
    FAR,
    FOCUS,
    KEPT,
    KEPT_FOR,
    KIND,
    LINE,
    LIVELY,
    LONG_AGO,
    OBJECT,
    OBJECT_CODES,
    OBJECT_FLAGS,
    OBJECT_SCALES,
    PLAYER,
    PLAYER_CODES,
    PLAYER_SCALES,
    SECTOR,
    USE,
    WEAPON_CLOCK,
    WEAPONS,
    columns,
)
from neural_doom_env.kernels.focus import RANGE, find_rival, off_aim, passing
from neural_doom_env.kernels.geometry import Ground, sees, spread_noise, trace
from neural_doom_env.kernels.movers import cause_of, disturb, disturb_along
from neural_doom_env.objects import ITEM, MISSILE, MONSTER

_CODE, _NUMBER = columns(" ".join(OBJECT_CODES)), columns(" ".join([*OBJECT_SCALES, *OBJECT_FLAGS]))
_OWN_CODE, _OWN_NUMBER = columns(" ".join(PLAYER_CODES)), columns(" ".join(PLAYER_SCALES))
_FIRST_KEPT, _ARM = len(PLAYER_SCALES), 64


@inner
def clock(steps: float) -> int:
    """Exact at first, and then coarse."""
    return whole(steps) if steps < 12 else 12 + (steps >= 16) + (steps >= 24) + (steps >= 64)


@inner
def sixteenth(angle: float) -> int:
    return whole(np.floor(angle * (8 / np.pi) + 1e-3)) % 16


@inner
def make_noise(ground: Ground, player: Any) -> None:
    fires = whole(player[PLAYER.buttons]) & ATTACK
    if fires != whole(player[PLAYER.last_buttons]) & ATTACK:
        player[PLAYER.pressed_at] = player[PLAYER.now]
    player[PLAYER.attacks] = (2 * player[PLAYER.attacks] + fires) % 16
    if fires and player[PLAYER.sector] >= 0:
        spread_noise(ground, whole(player[PLAYER.sector]), player[PLAYER.now])


@inner
def sense_player(
    ground: Ground, crowd: Crowd, spent: Any, counters: Any, kept: Any, codes: Any, numbers: Any
) -> None:
    """`kept` [KEPT] has the step when it last took each such item."""
    player, sectors = crowd[1], ground[2]
    now, weapon = player[PLAYER.now], min(counters[COUNTER.weapon], WEAPONS - 1) * WEAPON_CLOCK
    most, interval = WEAPON_CLOCK - 1, player[PLAYER.shot_at] - player[PLAYER.shot_before_at]
    held = min(now - player[PLAYER.pressed_at], WEAPON_CLOCK // 2 - 1)
    codes[_OWN_CODE.shot] = weapon + min(now - player[PLAYER.shot_at], most)
    codes[_OWN_CODE.interval] = weapon + min(interval, most)
    codes[_OWN_CODE.pressed] = weapon + 2 * held + player[PLAYER.attacks] % 2
    codes[_OWN_CODE.attacks] = weapon + player[PLAYER.attacks]
    codes[_OWN_CODE.switched] = weapon + min(now - player[PLAYER.switched_at], most)
    codes[_OWN_CODE.fresh] = player[PLAYER.fresh] * CLOCK + clock(now - player[PLAYER.fresh_at])
    codes[_OWN_CODE.hurt] = clock(now - player[PLAYER.hurt_at])
    codes[_OWN_CODE.age], codes[_OWN_CODE.ammo] = clock(now - LONG_AGO), min(player[PLAYER.ammo], 3)
    for past in range(2):
        sector = sectors[whole(player[PLAYER.sector + past])]
        stands = player[PLAYER.last_z if past else PLAYER.z] <= sector[SECTOR.floor]
        codes[_OWN_CODE.ground + past] = (sector[SECTOR.special] % 32 * 8 + now % 8) * stands
    numbers[_OWN_NUMBER.armor] = counters[COUNTER.armor]
    numbers[_OWN_NUMBER.above] = max(player[PLAYER.z] - player[PLAYER.floor], 0)
    for ammo in range(4):
        numbers[_OWN_NUMBER.bullets + ammo] = counters[COUNTER.bullets + ammo]
    for span in range(len(KEPT_FOR)):
        for item in range(KEPT):
            is_kept = kept[item] > 0 and now - kept[item] < KEPT_FOR[span]
            numbers[_FIRST_KEPT + span * KEPT + item] = is_kept
    numbers[_OWN_NUMBER.wall] = _touch_lines(ground, crowd, spent, codes)


@inner
def _touch_lines(ground: Ground, crowd: Crowd, spent: Any, codes: Any) -> float:
    """Those that it shoots at, uses or crosses -> how far it is to the wall ahead."""
    lines, player = ground[0], crowd[1]
    x, y, now = player[PLAYER.last_x], player[PLAYER.last_y], player[PLAYER.now]
    cos, sin = np.cos(player[PLAYER.last_angle]), np.sin(player[PLAYER.last_angle])
    z = player[PLAYER.last_z] + crowd[3][BODY.muzzle]
    share, wall = trace(ground, x, y, z, RANGE * cos, RANGE * sin, 0.0, 0.0)
    if player[PLAYER.attacks] and wall >= 0 and lines[wall, LINE.special] > 0:
        disturb(ground, spent, wall, CAUSE.shot, now)
    codes[_OWN_CODE.used] = 0
    if whole(player[PLAYER.buttons]) & ~whole(player[PLAYER.last_buttons]) & USE:
        arm = min(share * RANGE + 1, _ARM)
        used, _ = disturb_along(ground, spent, x, y, arm * cos, arm * sin, CAUSE.use, now)
        codes[_OWN_CODE.used] = lines[used, LINE.special] * (used >= 0)
    dx, dy = player[PLAYER.x] - x, player[PLAYER.y] - y
    crossed, how = disturb_along(ground, spent, x, y, dx, dy, CAUSE.cross, now)
    codes[_OWN_CODE.crossed] = cause_of(lines[crossed], how) * (crossed >= 0)
    player[PLAYER.line] = crossed
    return min(share, 1.0) * RANGE


@inner
def sense_objects(
    ground: Ground, crowd: Crowd, spent: Any, useful: Any, focus: Any, codes: Any, numbers: Any
) -> None:
    """`useful` [FOCUS] says of each item whether taking it would change a counter."""
    player, nearest, first = crowd[1], FAR, -1
    for token in range(FOCUS):
        slot = focus[token]
        if slot < 0:
            continue
        for column in range(numbers.shape[1]):
            numbers[token, column] = 0
        _sense_past(ground, crowd, slot, codes[token], numbers[token])
        _sense_player_from(ground, crowd, slot, codes[token], numbers[token])
        _sense_others(ground, crowd, focus, slot, codes[token], numbers[token])
        if trait(crowd, slot, KIND.group) == MONSTER:
            _feel_ways(ground, crowd, spent, slot, codes[token], numbers[token])
        own = numbers[token]
        own[_NUMBER.useful] = useful[token]
        is_in_line = own[_NUMBER.sees_player] and radius_of(crowd, slot) > 0
        if is_in_line and own[_NUMBER.off_aim] < 0 and own[_NUMBER.distance] < nearest:
            nearest, first = own[_NUMBER.distance], token
    player[PLAYER.aimed] = focus[first] if first >= 0 else -1
    for token in range(FOCUS):
        numbers[token, _NUMBER.first_in_line] = numbers[token, _NUMBER.distance] <= nearest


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
    codes[_CODE.deep_wounds] = kind + min(np.sqrt(own[OBJECT.wounds]) // 2, CLOCK - 1)
    codes[_CODE.turned], codes[_CODE.seen] = (
        clock(now - own[OBJECT.way_at]),
        clock(now - own[OBJECT.seen_at]),
    )
    codes[_CODE.heard] = clock(now - sector[SECTOR.heard_at])
    codes[_CODE.move], codes[_CODE.last_move] = own[OBJECT.move], own[OBJECT.last_move]
    codes[_CODE.way], codes[_CODE.line] = 0, 0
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
    distance = max(np.sqrt(dx * dx + dy * dy), 1.0)
    if kind[KIND.group] != ITEM and sees(
        ground, crowd[3][BODY.height], x, y, z, place_of(crowd, PLAYER_SLOT)
    ):
        numbers[_NUMBER.sees_player], own[OBJECT.seen_at] = 1, player[PLAYER.now]
    numbers[_NUMBER.distance], numbers[_NUMBER.above] = distance, above
    numbers[_NUMBER.gap] = box_gap(dx, dy) - radius_of(crowd, slot) - radius_of(crowd, PLAYER_SLOT)
    numbers[_NUMBER.slope], numbers[_NUMBER.width] = (
        np.abs(above) / distance,
        kind[KIND.radius] / distance,
    )
    for past in range(2):
        off, along = off_aim(crowd, slot, PLAYER.last_x if past else PLAYER.x)
        numbers[_NUMBER.off_aim + past], numbers[_NUMBER.angle_off + past] = off, off / along
    cos, sin = np.cos(own[OBJECT.angle]), np.sin(own[OBJECT.angle])
    walk_x, walk_y = (
        player[PLAYER.x] - player[PLAYER.last_x],
        player[PLAYER.y] - player[PLAYER.last_y],
    )
    numbers[_NUMBER.looks_away] = np.abs(np.arctan2(dy * cos - dx * sin, dx * cos + dy * sin))
    numbers[_NUMBER.player_crosses] = np.abs(walk_x * dy - walk_y * dx) / distance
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
    objects, player, _, body = crowd
    own, group, (x, y, z) = objects[slot], trait(crowd, slot, KIND.group), place_of(crowd, slot)
    foe = whole(own[OBJECT.foe]) - 1
    if group != MISSILE and foe >= 0 and trait(crowd, foe, KIND.group) != MONSTER:
        own[OBJECT.foe], foe = 0, PLAYER_SLOT
    target = place_of(crowd, foe if group == MONSTER else PLAYER_SLOT)
    dx, dy = target[0] - x, target[1] - y
    distance = np.sqrt(dx * dx + dy * dy)
    codes[_CODE.bearing] = sixteenth(np.arctan2(dy, dx))
    codes[_CODE.distance] = min(distance // 8 if distance < 160 else 18 + distance // 80, 31)
    numbers[_NUMBER.foe_far], numbers[_NUMBER.foe_above] = distance, target[2] - z
    if group == MONSTER and foe >= 0:
        numbers[_NUMBER.has_foe] = 1
        numbers[_NUMBER.sees_foe] = sees(ground, body[BODY.height], x, y, z, target)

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

    least, cos, sin = RANGE, np.cos(own[OBJECT.angle]), np.sin(own[OBJECT.angle])
    for other in range(len(objects) if group == MISSILE else 0):
        if radius_of(crowd, other) > 0 and other != foe:
            dx, dy = objects[other, OBJECT.x] - x, objects[other, OBJECT.y] - y
            along = min(max(dx * cos + dy * sin, 0), own[OBJECT.range])
            gap = box_gap(dx - along * cos, dy - along * sin) - radius_of(crowd, other)
            least = min(least, gap + 16 * (trait(crowd, other, KIND.fragile) == 0))
    numbers[_NUMBER.misses_others] = least


@inner
def _feel_ways(
    ground: Ground, crowd: Crowd, spent: Any, slot: int, codes: Any, numbers: Any
) -> None:
    """How many halves of a long stride are free in each of the compass's ways."""
    objects, player, _, _ = crowd
    own, stride, (x, y, _) = (
        objects[slot],
        trait(crowd, slot, KIND.stride) / 2,
        place_of(crowd, slot),
    )
    own[OBJECT.line] = -1
    if own[OBJECT.woke_at] == 0 and not numbers[_NUMBER.sees_player] and codes[_CODE.heard] > 8:
        return
    for way in range(8):
        cos, sin = stride * np.cos(way * np.pi / 4), stride * np.sin(way * np.pi / 4)
        for strides in range(1, 3):
            floor, line = footing(ground, crowd, slot, strides * cos, strides * sin)
            if line >= 0 and way + 1 == own[OBJECT.way]:
                own[OBJECT.line] = line
            if floor == FAR:
                break
            numbers[_NUMBER.free1 + way] = strides
    for other in range(PLAYER_SLOT, len(objects)):
        if radius_of(crowd, other) > 0 and other != slot:
            other_x, other_y, _ = place_of(crowd, other)
            reach = 2 * stride + radius_of(crowd, slot) + radius_of(crowd, other)
            for way in range(8 if box_gap(other_x - x, other_y - y) < reach else 0):
                cos, sin = stride * np.cos(way * np.pi / 4), stride * np.sin(way * np.pi / 4)
                for strides in range(whole(numbers[_NUMBER.free1 + way]), 0, -1):
                    if blocks(crowd, other, slot, strides * cos, strides * sin):
                        numbers[_NUMBER.free1 + way] = strides - 1
    if own[OBJECT.way]:
        codes[_CODE.way] = 3 * own[OBJECT.way] + numbers[_NUMBER.free1 + whole(own[OBJECT.way]) - 1]
    if own[OBJECT.line] >= 0:
        line = whole(own[OBJECT.line])
        codes[_CODE.line] = ground[0][line, LINE.special]
        disturb(ground, spent, line, CAUSE.monster, player[PLAYER.now])
