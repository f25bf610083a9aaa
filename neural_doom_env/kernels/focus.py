"""Which objects the network decides for in a step. All others stay as they are."""

import math
from typing import Any

from neural_doom_env.kernels.bodies import (
    Crowd,
    box_gap,
    kind_of,
    place_of,
    radius_of,
    sees_player,
    trait,
)
from neural_doom_env.kernels.cache import inner, whole
from neural_doom_env.kernels.fields import BODY, FAR, FOCUS, KIND, OBJECT, PLAYER, SECTOR, TICS
from neural_doom_env.kernels.geometry import Ground, sector_at, trace
from neural_doom_env.objects import ITEM, MISSILE, MONSTER

RANGE = 1024.0  # of an aim
_YOUNG, _ECHO, _FIRING = 8, 6, 16  # steps after a birth, a noise, and a pull of the trigger
_REACH, _BLAST, _GRAZE = 48, 160, 20


@inner
def passing(player: Any, x: float, y: float, dx: float, dy: float) -> tuple[float, float]:
    """How near the player and something that moves come at any tic, and at what share of it."""
    x, y = x - player[PLAYER.last_x], y - player[PLAYER.last_y]
    dx -= player[PLAYER.x] - player[PLAYER.last_x]
    dy -= player[PLAYER.y] - player[PLAYER.last_y]
    least, when = FAR, 0.0
    for half_tic in range(1, 2 * TICS + 1):
        share = half_tic / (2 * TICS)
        if box_gap(x + share * dx, y + share * dy) < least:
            least, when = box_gap(x + share * dx, y + share * dy), share
    return least, when


@inner
def _walked(crowd: Crowd, slot: int, share: float) -> tuple[float, float]:
    """Where it is after that share of the step, if it is walking and goes on."""
    own, player = crowd[0][slot], crowd[1]
    walks = own[OBJECT.way] > 0 and player[PLAYER.now] - own[OBJECT.moved_at] < 2
    ahead, way = walks * trait(crowd, slot, KIND.stride) * share, own[OBJECT.way] - 1
    way *= math.pi / 4
    return own[OBJECT.x] + ahead * math.cos(way), own[OBJECT.y] + ahead * math.sin(way)


@inner
def off_aim(crowd: Crowd, slot: int, pose: int, tic: int) -> tuple[float, float]:
    """How far the player's line of fire passes from its edge, and how far along that is.

    `pose` is the column of the player's x, now or in that `tic` of its walk.
    """
    (x, y), player = _walked(crowd, slot, tic / TICS), crowd[1]
    x, y, angle = x - player[pose], y - player[pose + 1], player[pose + 3]
    cos, sin = math.cos(angle), math.sin(angle)
    along, width = x * cos + y * sin, radius_of(crowd, slot) * (abs(cos) + abs(sin))
    return (abs(y * cos - x * sin) if along > 0 else RANGE) - width, max(along, 1.0)


@inner
def off_way(
    crowd: Crowd, threat: int, slot: int, cos: float, sin: float
) -> tuple[float, float, float]:
    """Where it is from the nearest point of a threat's way, and how far along that is. A missile
    takes time to get there, in which a monster walks on."""
    own, (x, y, _) = crowd[0][threat], place_of(crowd, slot)
    along = (x - own[OBJECT.x]) * cos + (y - own[OBJECT.y]) * sin
    along = min(max(along, 0), own[OBJECT.range])
    if trait(crowd, threat, KIND.group) == MISSILE:
        x, y = _walked(crowd, slot, along / max(trait(crowd, threat, KIND.stride), 1))
    return x - own[OBJECT.x] - along * cos, y - own[OBJECT.y] - along * sin, along


@inner
def find_rival(crowd: Crowd, focus: Any, slot: int) -> tuple[int, float, float]:
    """The missile, blast or aiming monster whose way passes nearest -> its slot or -1, by how much
    it passes, and how far along."""
    objects, least, rival, rival_off, rival_along = crowd[0], FAR, -1, 0.0, 0.0
    for token in range(FOCUS):
        other = focus[token]
        if other < 0:
            break
        if other == slot or objects[other, OBJECT.range] < 0:
            continue
        own, group = objects[other], trait(crowd, other, KIND.group)
        cos, sin = math.cos(own[OBJECT.angle]), math.sin(own[OBJECT.angle])
        dx, dy, along = off_way(crowd, other, slot, cos, sin)
        width = radius_of(crowd, slot) * (abs(cos) + abs(sin))
        off = math.sqrt(dx**2 + dy**2) - width
        is_own = group == MISSILE and own[OBJECT.foe] == slot + 1
        share = off / (32 + 0.3 * along if group == MONSTER else _BLAST)
        share -= 2 * (group == MISSILE and off < _GRAZE)  # before any that may only be fired
        if share < min(least, 1.0) and not is_own:
            least, rival, rival_off, rival_along = share, other, off, along
    return rival, rival_off, rival_along


@inner
def choose_focus(ground: Ground, crowd: Crowd, focus: Any, ranks: Any) -> None:
    """Fill `focus` [FOCUS] with the nearest slots that matter, or -1. `ranks` is scratch."""
    objects, player = crowd[:2]
    for token in range(FOCUS):
        focus[token], ranks[token] = -1, FAR
    for slot in range(len(objects)):
        if objects[slot, OBJECT.kind] > 0 and _is_active(ground, crowd, slot):
            _admit(crowd, focus, ranks, slot)
    for token in range(FOCUS):
        if focus[token] >= 0:
            _measure_range(ground, crowd, focus[token])
    is_firing = player[PLAYER.now] - player[PLAYER.shot_at] < _FIRING or player[PLAYER.attacks] > 0
    for place in range(whole(player[PLAYER.solids])):  # barrels, if anything could harm them
        slot = whole(crowd[4][place, 2])
        kind = crowd[2][kind_of(crowd, slot)]
        if kind[KIND.fragile] and kind[KIND.group] > MISSILE and not objects[slot, OBJECT.born]:
            off, along = off_aim(crowd, slot, PLAYER.x, 0)
            is_aimed_at = is_firing and off < 16 + 0.3 * along < 0.3 * RANGE
            if (is_aimed_at and sees_player(ground, crowd, slot)) or _is_in_peril(
                crowd, focus, slot
            ):
                objects[slot, OBJECT.range] = -1
                _admit(crowd, focus, ranks, slot)


@inner
def _is_in_peril(crowd: Crowd, focus: Any, slot: int) -> bool:
    return find_rival(crowd, focus, slot)[0] >= 0


@inner
def _is_moving(player: Any) -> bool:
    """Or pushing against a wall. A player who stands still touches nothing."""
    dx, dy = player[PLAYER.x] - player[PLAYER.last_x], player[PLAYER.y] - player[PLAYER.last_y]
    return box_gap(dx, dy) + box_gap(player[PLAYER.vx], player[PLAYER.vy]) > 0


@inner
def _is_active(ground: Ground, crowd: Crowd, slot: int) -> bool:
    own, player, group = crowd[0][slot], crowd[1], trait(crowd, slot, KIND.group)
    (x, y, _), now = place_of(crowd, slot), player[PLAYER.now]
    if group == ITEM:
        is_near = box_gap(x - player[PLAYER.x], y - player[PLAYER.y]) < 4 * _REACH
        return is_near and _is_moving(player) and passing(player, x, y, 0.0, 0.0)[0] < _REACH
    if group != MONSTER:
        return group == MISSILE or now - own[OBJECT.born_at] <= _YOUNG
    return (
        own[OBJECT.woke_at] > 0
        or now - ground[2][whole(own[OBJECT.sector]), SECTOR.heard_at] < _ECHO
        or sees_player(ground, crowd, slot)
    )


@inner
def _admit(crowd: Crowd, focus: Any, ranks: Any, slot: int) -> None:
    (x, y, _), own, player = place_of(crowd, slot), crowd[0][slot], crowd[1]
    is_hidden = player[PLAYER.now] - max(own[OBJECT.seen_at], own[OBJECT.born_at]) > _YOUNG
    rank, worst = box_gap(x - player[PLAYER.x], y - player[PLAYER.y]) * (1 + 3 * is_hidden), 0
    for token in range(FOCUS):
        if ranks[token] > ranks[worst]:
            worst = token
    if rank < ranks[worst]:
        focus[worst], ranks[worst] = slot, rank


@inner
def _measure_range(ground: Ground, crowd: Crowd, slot: int) -> None:
    """How far ahead it can do harm in this step, up to the first wall; or -1 if it can do none."""
    own, kind, (x, y, z) = crowd[0][slot], crowd[2][kind_of(crowd, slot)], place_of(crowd, slot)
    own[OBJECT.sector] = max(sector_at(ground, x, y), 0)
    own[OBJECT.range] = 0 if kind[KIND.fragile] and kind[KIND.group] > MISSILE else -1
    if kind[KIND.group] == MISSILE or own[OBJECT.aims]:
        length = kind[KIND.stride] if kind[KIND.group] == MISSILE else RANGE
        dx, dy = length * math.cos(own[OBJECT.angle]), length * math.sin(own[OBJECT.angle])
        z += crowd[3][BODY.muzzle] * (kind[KIND.group] != MISSILE)
        rise = own[OBJECT.slope] * length
        own[OBJECT.range] = length * min(trace(ground, x, y, z, dx, dy, rise, rise)[0], 1.0)
