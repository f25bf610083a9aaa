"""Carry out what the network has decided: moves are cut at walls, and counters kept in range."""

import math
from typing import Any

from neural_doom_env.kernels.bodies import (
    PLAYER_SLOT,
    Crowd,
    floats,
    footing,
    is_crowded,
    kind_of,
    place_of,
    trait,
)
from neural_doom_env.kernels.cache import inner, whole
from neural_doom_env.kernels.fields import (
    BODY,
    BURST,
    COUNTER,
    FACING,
    FAR,
    GOES,
    KIND,
    LINE,
    OBJECT,
    OBJECT_EVENT,
    PLAYER,
    PLAYER_EVENT,
    SECTOR,
    TICS,
    WOUND,
)
from neural_doom_env.kernels.focus import RANGE
from neural_doom_env.kernels.geometry import Ground, room_at, sector_at, trace
from neural_doom_env.objects import MISSILE

_PIECE = 10  # of a move, in map units: less than any body's width, so that none passes a wall


@inner
def gain(own: Any, gains: Any, counters: Any, counter: int) -> float:
    """What the end of an object would add. `gains` is [kinds, 3, COUNTER]: for one of the map's,
    for one that was born later, and the most that it leads to."""
    kind, room = whole(own[OBJECT.kind]), gains[whole(own[OBJECT.kind]), 2, counter]
    return min(gains[kind, whole(own[OBJECT.born]), counter], max(room - counters[counter], 0))


@inner
def suffer(player: Any, counters: Any, event: Any) -> None:
    """The player's shot, its wounds and its weapon."""
    now = player[PLAYER.now]
    for ammo in range(4):
        if event[PLAYER_EVENT.bullets + ammo]:
            left = counters[COUNTER.bullets + ammo] - event[PLAYER_EVENT.bullets + ammo]
            counters[COUNTER.bullets + ammo] = max(left, 0)
            player[PLAYER.cost] = min(event[PLAYER_EVENT.bullets + ammo], 2)
            player[PLAYER.shot_before_at], player[PLAYER.shot_at] = player[PLAYER.shot_at], now
            player[PLAYER.shot_tic] = event[PLAYER_EVENT.tic]
    if event[PLAYER_EVENT.weapon] != counters[COUNTER.weapon]:
        counters[COUNTER.weapon], player[PLAYER.switched_at] = event[PLAYER_EVENT.weapon], now
        player[PLAYER.cost], player[PLAYER.cycled] = 0, 0
    if event[PLAYER_EVENT.harm]:
        saved = math.floor(event[PLAYER_EVENT.harm] * event[PLAYER_EVENT.saved] + 1e-3)
        saved, player[PLAYER.hurt_at] = min(saved, counters[COUNTER.armor]), now
        counters[COUNTER.armor] -= saved
        counters[COUNTER.health] -= event[PLAYER_EVENT.harm] - saved


@inner
def push_player(crowd: Crowd, slot: int, harm: float) -> None:
    """Away from an object, for its share of the harm."""
    player, (dx, dy) = crowd[1], _away(crowd, PLAYER_SLOT, slot)
    player[PLAYER.vx] += crowd[3][BODY.kick] * harm * dx
    player[PLAYER.vy] += crowd[3][BODY.kick] * harm * dy


@inner
def _away(crowd: Crowd, slot: int, source: int) -> tuple[float, float]:
    (x, y, _), (from_x, from_y, _) = place_of(crowd, slot), place_of(crowd, source)
    length = max(math.sqrt((x - from_x) ** 2 + (y - from_y) ** 2), 1.0)
    return (x - from_x) / length, (y - from_y) / length


@inner
def _slide(crowd: Crowd, slot: int, event: Any) -> tuple[float, float]:
    """How far blows carry it in this step."""
    own, friction = crowd[0][slot], crowd[3][BODY.friction]
    source = PLAYER_SLOT if event[OBJECT_EVENT.by_player] else whole(own[OBJECT.rival]) - 1
    (dx, dy), speed = _away(crowd, slot, source), event[OBJECT_EVENT.wound] / WOUND
    vx, vy, left = own[OBJECT.vx], own[OBJECT.vy], friction**TICS
    left *= abs(vx) + abs(vy) > 0.1
    own[OBJECT.vx], own[OBJECT.vy] = left * vx + speed * dx, left * vy + speed * dy
    tics = (1 - friction**TICS) / max(1 - friction, 1e-3)
    return tics * vx + TICS / 2 * speed * dx, tics * vy + TICS / 2 * speed * dy


@inner
def move_player(ground: Ground, crowd: Crowd, event: Any) -> None:
    """After its walk, and after the floors have moved."""
    player, body = crowd[1], crowd[3]
    if event[PLAYER_EVENT.launch]:
        kind, reach = event[PLAYER_EVENT.launch], event[PLAYER_EVENT.reach]
        target, angle = whole(player[PLAYER.aimed]), player[PLAYER.angle]
        level = -math.tan(player[PLAYER.pitch])
        slope = _slope(crowd, PLAYER_SLOT, target) if target >= 0 else level
        _launch(ground, crowd, PLAYER_SLOT, kind, reach, angle, slope)
    if player[PLAYER.shot_at] == player[PLAYER.now]:
        _strike(ground, player, body[BODY.muzzle])
    stands, line = (
        player[PLAYER.z] <= player[PLAYER.floor],
        ground[0][whole(player[PLAYER.line])],
    )
    if (
        event[PLAYER_EVENT.goes] == GOES.away
        and player[PLAYER.line] >= 0
        and line[LINE.to_angle] >= 0
    ):
        player[PLAYER.x], player[PLAYER.y] = line[LINE.to_x], line[LINE.to_y]
        player[PLAYER.angle], player[PLAYER.frozen] = line[LINE.to_angle], body[BODY.jump_tics]
        player[PLAYER.vx], player[PLAYER.vy], player[PLAYER.vz], stands = 0, 0, 0, True
    x, y = player[PLAYER.x], player[PLAYER.y]
    floor = room_at(ground, x, y, body[BODY.radius], LINE.stops_all)[0]
    if floor < FAR and (stands or floor > player[PLAYER.z]):
        player[PLAYER.z] = floor


@inner
def _strike(ground: Ground, player: Any, muzzle: float) -> None:
    pose = PLAYER.x0 + 4 * whole(player[PLAYER.shot_tic])
    x, y, z, angle = player[pose], player[pose + 1], player[pose + 2] + muzzle, player[pose + 3]
    dx, dy = RANGE * math.cos(angle), RANGE * math.sin(angle)
    dz = -RANGE * math.tan(player[PLAYER.pitch])
    share = min(trace(ground, x, y, z, dx, dy, dz, dz)[0], 1.0)
    player[PLAYER.struck_x], player[PLAYER.struck_y] = x + share * dx, y + share * dy
    player[PLAYER.struck_z] = z + share * dz


@inner
def settle_fate(crowd: Crowd, slot: int, event: Any, gains: Any, counters: Any, kept: Any) -> None:
    own, player, kind = crowd[0][slot], crowd[1], crowd[2][kind_of(crowd, slot)]
    now = player[PLAYER.now]
    if event[OBJECT_EVENT.wound]:
        own[OBJECT.wounds] += event[OBJECT_EVENT.wound]
        own[OBJECT.wounded_at] = now
        own[OBJECT.foe] = 0 if event[OBJECT_EVENT.by_player] else own[OBJECT.rival]
    if event[OBJECT_EVENT.ends]:
        for counter in range(len(counters)):
            counters[counter] += gain(own, gains, counters, counter)
        keep(player, kept, whole(kind[KIND.kept]))
        if kind[KIND.group] == MISSILE:  # it bursts before the wall or the player
            x = (player[PLAYER.x] + player[PLAYER.last_x]) / 2
            y = (player[PLAYER.y] + player[PLAYER.last_y]) / 2
            gap = math.hypot(x - own[OBJECT.x], y - own[OBJECT.y])
            way = max(min(own[OBJECT.range], gap - crowd[3][BODY.radius]) - _PIECE, 0)
            own[OBJECT.x] += way * math.cos(own[OBJECT.angle])
            own[OBJECT.y] += way * math.sin(own[OBJECT.angle])
        was = own[OBJECT.kind]
        become(own, kind[KIND.remains], now)
        own[OBJECT.was] = was


@inner
def keep(player: Any, kept: Any, item: int) -> None:
    """Item 0 is any that does not last."""
    if item and not kept[item]:
        player[PLAYER.fresh], player[PLAYER.fresh_at] = item, player[PLAYER.now]
    kept[item] = player[PLAYER.now] * (item > 0)


@inner
def become(own: Any, kind: float, now: float) -> None:
    for column in range(OBJECT.born, len(own)):
        own[column] = 0
    own[OBJECT.kind], own[OBJECT.slope], own[OBJECT.born], own[OBJECT.born_at] = kind, 0, 1, now


@inner
def move_object(ground: Ground, crowd: Crowd, slot: int, event: Any) -> None:
    own, now = crowd[0][slot], crowd[1][PLAYER.now]
    was_walking, is_missile = (
        now - own[OBJECT.moved_at] < 2,
        trait(crowd, slot, KIND.group) == MISSILE,
    )
    _face(crowd, slot, whole(event[OBJECT_EVENT.facing]), was_walking)
    ahead, angle = event[OBJECT_EVENT.ahead], own[OBJECT.angle]
    dx, dy = event[OBJECT_EVENT.dx], event[OBJECT_EVENT.dy]
    own[OBJECT.last_move], own[OBJECT.move] = own[OBJECT.move], event[OBJECT_EVENT.move]
    if dx or dy:
        way = whole(math.floor(math.atan2(dy, dx) * (4 / math.pi) + 0.5)) % 8 + 1
        if way != own[OBJECT.way]:
            own[OBJECT.way], own[OBJECT.way_at] = way, now
    if dx or dy or ahead:
        own[OBJECT.moved_at] = now
    if own[OBJECT.woke_at] == 0 and now in (own[OBJECT.moved_at], own[OBJECT.aimed_at]):
        own[OBJECT.woke_at] = now
    dx, dy = dx + ahead * math.cos(angle), dy + ahead * math.sin(angle)
    if is_missile:
        _fly(ground, own, dx, dy, ahead * own[OBJECT.slope])
    elif event[OBJECT_EVENT.jumps] and own[OBJECT.line] >= 0:
        _jump(ground, own, ground[0][whole(own[OBJECT.line])])
    elif trait(crowd, slot, KIND.radius) > 0:
        _stride(ground, crowd, slot, dx, dy, 1.0 * event[OBJECT_EVENT.rise])
        dx, dy = _slide(crowd, slot, event)
        _stride(ground, crowd, slot, dx, dy, 0.0)
    if event[OBJECT_EVENT.launch]:
        own[OBJECT.launched_at], kind = now, event[OBJECT_EVENT.launch]
        _launch(ground, crowd, slot, kind, event[OBJECT_EVENT.reach], angle, own[OBJECT.slope])


@inner
def _slope(crowd: Crowd, slot: int, target: int) -> float:
    (x, y, z), (to_x, to_y, to_z) = place_of(crowd, slot), place_of(crowd, target)
    return (to_z - z) / max(math.sqrt((to_x - x) ** 2 + (to_y - y) ** 2), 32)


@inner
def _face(crowd: Crowd, slot: int, facing: int, was_walking: bool) -> None:
    own, player = crowd[0][slot], crowd[1]
    if facing < FACING.same:
        own[OBJECT.angle], own[OBJECT.aims], own[OBJECT.slope] = facing * math.pi / 4, 0, 0
    elif facing > FACING.same:
        own[OBJECT.foe] = (own[OBJECT.foe] or own[OBJECT.rival]) * (facing == FACING.foe)
        target = whole(own[OBJECT.foe]) - 1
        x, y, _ = place_of(crowd, target)
        if target == PLAYER_SLOT:  # at some tic of the step
            x, y = (x + player[PLAYER.last_x]) / 2, (y + player[PLAYER.last_y]) / 2
        if was_walking or not own[OBJECT.aims]:
            own[OBJECT.aimed_at] = player[PLAYER.now]
        own[OBJECT.angle] = math.atan2(y - own[OBJECT.y], x - own[OBJECT.x]) % (2 * math.pi)
        own[OBJECT.aims], own[OBJECT.slope] = 1, _slope(crowd, slot, target)


@inner
def _fly(ground: Ground, own: Any, dx: float, dy: float, dz: float) -> bool:
    if trace(ground, own[OBJECT.x], own[OBJECT.y], own[OBJECT.z], dx, dy, dz, dz)[1] >= 0:
        return False
    own[OBJECT.x] += dx
    own[OBJECT.y] += dy
    own[OBJECT.z] += dz
    return True


@inner
def _jump(ground: Ground, own: Any, line: Any) -> None:
    if line[LINE.to_angle] >= 0:
        own[OBJECT.x], own[OBJECT.y] = line[LINE.to_x], line[LINE.to_y]
        put_down(ground, own)


@inner
def put_down(ground: Ground, own: Any) -> None:
    own[OBJECT.sector] = max(sector_at(ground, own[OBJECT.x], own[OBJECT.y]), 0)
    own[OBJECT.z] = ground[2][whole(own[OBJECT.sector]), SECTOR.floor]


@inner
def _stride(ground: Ground, crowd: Crowd, slot: int, dx: float, dy: float, rise: float) -> None:
    own, pieces = crowd[0][slot], whole(max(abs(dx), abs(dy)) // _PIECE) + 1
    for _ in range(pieces if dx or dy or rise else 0):
        floor = footing(ground, crowd, slot, dx / pieces, dy / pieces)[0]
        if floor == FAR or is_crowded(crowd, slot, dx / pieces, dy / pieces):
            break
        own[OBJECT.x] += dx / pieces
        own[OBJECT.y] += dy / pieces
        own[OBJECT.z] = max(own[OBJECT.z], floor) if floats(crowd, slot) else floor
    if floats(crowd, slot):
        sector = ground[2][whole(own[OBJECT.sector])]
        top = sector[SECTOR.ceiling] - crowd[3][BODY.height]
        own[OBJECT.z] = max(min(own[OBJECT.z] + rise, top), sector[SECTOR.floor])


@inner
def is_free(own: Any, now: float) -> bool:
    """Empty, with no burst to show, and kept for nothing that may come back."""
    return not (own[OBJECT.kind] or own[OBJECT.home_kind]) and now - own[OBJECT.born_at] >= BURST


@inner
def _launch(
    ground: Ground, crowd: Crowd, source: int, kind: float, reach: float, angle: float, slope: float
) -> None:
    """Into the first free slot."""
    objects, player, kinds, body, _ = crowd
    for slot in range(len(objects)):
        own = objects[slot]
        if is_free(own, player[PLAYER.now]):
            become(own, kind, player[PLAYER.now])
            own[OBJECT.x], own[OBJECT.y], own[OBJECT.z] = place_of(crowd, source)
            own[OBJECT.id], own[OBJECT.angle], own[OBJECT.lives] = player[PLAYER.next_id], 0, 0
            player[PLAYER.next_id] += 1
            if kinds[whole(kind), KIND.group] != MISSILE:
                put_down(ground, own)
                return
            own[OBJECT.z] += body[BODY.muzzle]
            own[OBJECT.angle], own[OBJECT.slope], own[OBJECT.foe] = angle, slope, source + 1
            dx, dy = reach * math.cos(angle), reach * math.sin(angle)
            own[OBJECT.kind] *= _fly(ground, own, dx, dy, reach * slope)
            return
