"""What the network is told of the player. None of it is a place on the map."""

import math
from typing import Any

from neural_doom_env.kernels.bodies import (
    Crowd,
)
from neural_doom_env.kernels.cache import inner, whole
from neural_doom_env.kernels.fields import (
    BODY,
    BUTTON,
    CAUSE,
    CLOCK,
    COUNTER,
    FAR,
    KEPT,
    KEPT_FOR,
    KEYS,
    LINE,
    LONG_AGO,
    PLAYER,
    PLAYER_CODES,
    PLAYER_SCALES,
    RELOAD,
    SECTOR,
    WEAPON_CLOCK,
    WEAPON_KEYS,
    WEAPONS,
    columns,
)
from neural_doom_env.kernels.focus import RANGE
from neural_doom_env.kernels.geometry import (
    Ground,
    room_at,
    spread_noise,
    trace,
)
from neural_doom_env.kernels.movers import cause_of, disturb, disturb_along
from neural_doom_env.kernels.senses import clock, headroom, since_shot

_CODE, _NUMBER = columns(" ".join(PLAYER_CODES)), columns(" ".join(PLAYER_SCALES))
_FIRST_KEPT, _ARM = len(PLAYER_SCALES), 64
_FIRST_WEAPON_KEY = WEAPON_KEYS.start
_LULL = 3  # steps after a noise in which another, from within its reach, is not spread again


@inner
def note_presses(ground: Ground, player: Any, presses: Any) -> None:
    now, fires, key = player[PLAYER.now], presses[BUTTON.ATTACK] != 0, 0
    if fires != player[PLAYER.attacks] % 2:
        player[PLAYER.pressed_at] = now
    player[PLAYER.attacks] = (2 * player[PLAYER.attacks] + fires) % 16
    player[PLAYER.uses] = (2 * player[PLAYER.uses] + (presses[BUTTON.USE] != 0)) % 4
    sector, noise_at = whole(player[PLAYER.sector]), player[PLAYER.noise_at]
    is_news = now - noise_at >= _LULL or ground[2][sector, SECTOR.heard_at] < noise_at
    if fires and sector >= 0 and is_news:
        spread_noise(ground, sector, now)
        player[PLAYER.noise_at] = now

    for button in range(_FIRST_WEAPON_KEY, len(presses)):
        key = button - _FIRST_WEAPON_KEY + 1 if presses[button] else key
    if key and key != player[PLAYER.key]:
        player[PLAYER.asked_before], player[PLAYER.asked] = player[PLAYER.asked], key
        player[PLAYER.asked_before_at], player[PLAYER.asked_at] = player[PLAYER.asked_at], now
        cycle = presses[BUTTON.SELECT_NEXT_WEAPON] - presses[BUTTON.SELECT_PREV_WEAPON]
        is_pending = now - player[PLAYER.asked_before_at] < CLOCK
        player[PLAYER.cycled] = player[PLAYER.cycled] * is_pending + cycle
    player[PLAYER.key] = key


@inner
def sense_player(
    ground: Ground, crowd: Crowd, spent: Any, counters: Any, kept: Any, codes: Any, numbers: Any
) -> None:
    """`kept` [KEPT] has the step when it last took each such item."""
    player, sectors = crowd[1], ground[2]
    now, weapon = player[PLAYER.now], min(counters[COUNTER.weapon], WEAPONS - 1) * WEAPON_CLOCK
    most, interval = WEAPON_CLOCK - 1, player[PLAYER.shot_at] - player[PLAYER.shot_before_at]
    held = min(now - player[PLAYER.pressed_at], WEAPON_CLOCK // 2 - 1)
    codes[_CODE.shot] = weapon + min(now - player[PLAYER.shot_at], most)
    codes[_CODE.reloading] = weapon // WEAPON_CLOCK * RELOAD + min(since_shot(player), RELOAD - 1)
    codes[_CODE.interval] = weapon + min(interval, most)
    codes[_CODE.pressed] = weapon + 2 * held + player[PLAYER.attacks] % 2
    codes[_CODE.attacks] = weapon + player[PLAYER.attacks]
    codes[_CODE.switched] = weapon + min(now - player[PLAYER.switched_at], most)
    codes[_CODE.fresh] = player[PLAYER.fresh] * CLOCK + clock(now - player[PLAYER.fresh_at])
    codes[_CODE.hurt] = clock(now - player[PLAYER.hurt_at])
    codes[_CODE.age], codes[_CODE.ammo] = clock(now - LONG_AGO), min(player[PLAYER.ammo], 3)
    codes[_CODE.skill] = crowd[3][BODY.skill]
    _sense_asking(player, weapon // WEAPON_CLOCK, codes)
    for past in range(2):
        sector = sectors[whole(player[PLAYER.sector + past])]
        stands = player[PLAYER.last_z if past else PLAYER.z] <= sector[SECTOR.floor]
        codes[_CODE.ground + past] = (sector[SECTOR.special] % 32 * 8 + now % 8) * stands
    numbers[_NUMBER.armor] = counters[COUNTER.armor]
    numbers[_NUMBER.above] = max(player[PLAYER.z] - player[PLAYER.floor], 0)
    x, y, radius = player[PLAYER.x], player[PLAYER.y], crowd[3][BODY.radius]
    ceiling = room_at(ground, x, y, radius, LINE.stops_all)[1]
    numbers[_NUMBER.headroom] = headroom(crowd, ceiling - player[PLAYER.z])
    numbers[_NUMBER.pitch] = player[PLAYER.pitch]
    for ammo in range(4):
        numbers[_NUMBER.bullets + ammo] = counters[COUNTER.bullets + ammo]
    for span in range(len(KEPT_FOR)):
        for item in range(KEPT):
            is_kept = kept[item] > 0 and now - kept[item] < KEPT_FOR[span]
            numbers[_FIRST_KEPT + span * KEPT + item] = is_kept
    numbers[_NUMBER.wall] = _touch_lines(ground, crowd, spent, codes)


@inner
def _sense_asking(player: Any, weapon: float, codes: Any) -> None:
    """A weapon comes some steps after its key, or not at all."""
    waited, switched_at = player[PLAYER.now] - player[PLAYER.asked_at], player[PLAYER.switched_at]
    is_recent, is_open = waited < WEAPON_CLOCK, player[PLAYER.asked_at] > switched_at
    was_open, is_held = player[PLAYER.asked_before_at] > switched_at, player[PLAYER.key] > 0
    codes[_CODE.asked] = (weapon * KEYS + player[PLAYER.asked]) * is_recent
    codes[_CODE.asked_at] = 4 * min(waited, WEAPON_CLOCK - 1) + 2 * is_held + is_open
    codes[_CODE.asked_before] = (2 * player[PLAYER.asked_before] + was_open) * is_recent
    codes[_CODE.cycled] = (7 * weapon + min(max(player[PLAYER.cycled], -3), 3) + 3) * is_recent
    codes[_CODE.cost] = 3 * weapon + player[PLAYER.cost]


@inner
def _touch_lines(ground: Ground, crowd: Crowd, spent: Any, codes: Any) -> float:
    """Those that it shoots at, uses or crosses -> how far it is to the wall ahead."""
    lines, player = ground[0], crowd[1]
    x, y, now = player[PLAYER.last_x], player[PLAYER.last_y], player[PLAYER.now]
    cos, sin = math.cos(player[PLAYER.last_angle]), math.sin(player[PLAYER.last_angle])
    z = player[PLAYER.last_z] + crowd[3][BODY.muzzle]
    share, wall = trace(ground, x, y, z, RANGE * cos, RANGE * sin, 0.0, 0.0)
    if player[PLAYER.attacks] and wall >= 0 and lines[wall, LINE.special] > 0:
        disturb(ground, spent, wall, CAUSE.shot, now)
    codes[_CODE.used] = 0
    if player[PLAYER.uses] == 1:
        free = trace(ground, x, y, z, _ARM * cos, _ARM * sin, -FAR, FAR)[0]  # over any ledge
        arm = min(free * _ARM + 1, _ARM)
        used, _ = disturb_along(ground, spent, x, y, arm * cos, arm * sin, CAUSE.use, now)
        codes[_CODE.used] = lines[used, LINE.special] * (used >= 0)
    dx, dy = player[PLAYER.x] - x, player[PLAYER.y] - y
    crossed, how = disturb_along(ground, spent, x, y, dx, dy, CAUSE.cross, now)
    codes[_CODE.crossed] = cause_of(lines[crossed], how) * (crossed >= 0)
    player[PLAYER.line] = crossed
    return min(share, 1.0) * RANGE
