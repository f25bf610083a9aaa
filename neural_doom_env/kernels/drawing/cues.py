"""What the denoiser is told of a game: of its whole frame, and of each cell."""

import math
from typing import Any

from neural_doom_env.kernels.cache import inner, whole
from neural_doom_env.kernels.drawing.camera import FOCAL_X, FOCAL_Y, Camera, seen_at
from neural_doom_env.kernels.drawing.fields import (
    ACROSS,
    BAR,
    CELL,
    CELLS,
    COUNTED,
    CUE_CODES,
    CUE_SCALES,
    HEIGHT,
    HELD,
    MARK,
    NUMERALS,
    PACES,
    PLACES,
    PLANE,
    SWAY,
)
from neural_doom_env.kernels.drawing.objects import NEAREST
from neural_doom_env.kernels.eyes import MOST_BOB
from neural_doom_env.kernels.fields import (
    CLOCK,
    COUNTER,
    KEPT,
    KEPT_FOR,
    LONG_AGO,
    PLAYER,
    RELOAD,
    SECTOR,
    WEAPON_CLOCK,
    WEAPONS,
    columns,
)
from neural_doom_env.kernels.geometry import Ground
from neural_doom_env.kernels.launch import spread
from neural_doom_env.kernels.senses import clock, since_shot

_CODE, _NUMBER = columns(" ".join(CUE_CODES)), columns(" ".join(CUE_SCALES))
_FIRST_KEPT, _BLANK = len(CUE_SCALES), NUMERALS - 1
_SPLASH = 24  # in map units
_USUAL = 64  # a depth


@inner
def cue_weapon(player: Any, counters: Any, shows: Any, codes: Any) -> None:
    now, most = player[PLAYER.now], WEAPON_CLOCK - 1
    held = min(counters[COUNTER.weapon], WEAPONS - 1) + WEAPONS * shows.bar
    held = held if shows.weapon and counters[COUNTER.weapon] else HELD - 1
    pace = math.floor(player[PLAYER.bob] * ((PACES - 1) / MOST_BOB) + 0.5)
    codes[_CODE.sway] = (held * SWAY + (now - LONG_AGO) % SWAY * (pace > 0)) * PACES + pace
    interval = player[PLAYER.shot_at] - player[PLAYER.shot_before_at]
    pressed = 2 * min(now - player[PLAYER.pressed_at], most // 2) + player[PLAYER.attacks] % 2
    codes[_CODE.shot] = held * WEAPON_CLOCK + min(now - player[PLAYER.shot_at], most)
    codes[_CODE.reloading] = held * RELOAD + min(since_shot(player), RELOAD - 1)
    codes[_CODE.interval] = held * WEAPON_CLOCK + min(interval, most)
    codes[_CODE.pressed] = held * WEAPON_CLOCK + pressed
    codes[_CODE.attacks] = held * CLOCK + player[PLAYER.attacks]
    codes[_CODE.switched] = held * CLOCK + min(now - player[PLAYER.switched_at], CLOCK - 1)
    is_open = player[PLAYER.asked_at] > player[PLAYER.switched_at]
    waited = now - player[PLAYER.asked_at] if is_open else CLOCK
    codes[_CODE.asked] = held * CLOCK + min(waited, CLOCK - 1)
    codes[_CODE.fresh] = player[PLAYER.fresh] * CLOCK + clock(now - player[PLAYER.fresh_at])


@inner
def cue_player(
    player: Any, counters: Any, kept: Any, ammo: int, has_bar: bool, codes: Any, numbers: Any
) -> None:
    """Counters go digit by digit: told only a number's size, a network would draw something between
    47 and 48. `ammo` is the weapon's counter, or 0."""
    now = player[PLAYER.now]
    codes[_CODE.hurt], codes[_CODE.age] = clock(now - player[PLAYER.hurt_at]), clock(now - LONG_AGO)
    codes[_CODE.health] = min(max(math.ceil(counters[COUNTER.health] / 20.2), 0), 6)
    codes[_CODE.bar], numbers[_NUMBER.ammo] = has_bar, counters[ammo] * (ammo > 0)
    for shown in range(COUNTED):
        counter = (ammo, COUNTER.health, COUNTER.armor)[shown] if shown < 3 else shown + 1
        value, is_shown = whole(min(max(counters[counter], 0), 999)), has_bar and shown + ammo > 0
        for place in range(PLACES):
            digit = value % 10 if is_shown and (value or not place) else _BLANK
            codes[_CODE.digit0 + shown * PLACES + place], value = digit, value // 10
    for span in range(len(KEPT_FOR)):
        for item in range(KEPT):
            is_kept = kept[item] > 0 and now - kept[item] < KEPT_FOR[span]
            numbers[_FIRST_KEPT + span * KEPT + item] = is_kept


@inner
def cue_scene(
    ground: Ground, planes: Any, own: int, flickering: int, now: float, codes: Any, numbers: Any
) -> None:
    """Of the player's `own` sector, and of one in view whose light changes, or -1."""
    codes[_CODE.light] = min(max(planes[own, PLANE.light] // 8, 0), 31)
    special = ground[2][flickering, SECTOR.special] % 32
    codes[_CODE.flicker] = (special * SWAY + now % SWAY) * (flickering >= 0)
    numbers[_NUMBER.dusk] = planes[flickering, PLANE.flickers] / 4 * (flickering >= 0)


@inner
def cue_changes(taken_at: float, now: float, lost: float, codes: Any, numbers: Any) -> None:
    codes[_CODE.taken], numbers[_NUMBER.harm] = clock(now - taken_at), lost


@inner
def mark_cells(depths: Any, lens: Any, marks: Any) -> None:
    for cell in spread(0, CELLS):
        column = lens.xs[cell % ACROSS * CELL + CELL // 2]
        row = lens.ys[cell // ACROSS * CELL + CELL // 2]
        marks[cell, MARK.near] = _USUAL / (_USUAL + depths[column, row]) if row < lens.rows else 0
        for mark in range(MARK.wound, len(MARK)):
            marks[cell, mark] = 0


@inner
def mark_place(
    camera: Camera, place: Any, mark: int, since: float, depths: Any, lens: Any, marks: Any
) -> None:
    """The cells around (x, y, z), in the latent's own pixels, whatever the sketch's size."""
    depth, right = seen_at(camera, place[0], place[1])
    if depth < NEAREST:
        return
    x = FOCAL_X + right * FOCAL_X / depth
    rows = HEIGHT - BAR * (lens.rows < depths.shape[1])
    horizon = rows / 2 + (camera[5] - lens.rows / 2) * FOCAL_Y / camera[8]
    y = horizon - (place[2] - camera[2]) * FOCAL_Y / depth
    reach = CELL + _SPLASH * FOCAL_X / depth
    for cell in spread(0, rows // CELL * ACROSS):
        column, row = cell % ACROSS * CELL + CELL // 2, cell // ACROSS * CELL + CELL // 2
        dx, dy = (column - x) / reach, (row - y) / reach
        if dx * dx + dy * dy < 1 and depths[lens.xs[column], lens.ys[row]] > depth - _SPLASH:
            marks[cell, mark], marks[cell, MARK.since] = 1 - dx * dx - dy * dy, since
            marks[cell, MARK.right], marks[cell, MARK.down] = dx, dy
            marks[cell, MARK.size] = _USUAL / (_USUAL + depth)
