"""The player's walk, tic by tic. Sliding along walls is hand-written; every number is measured."""

import math
from typing import Any

from neural_doom_env.kernels.bodies import PLAYER_SLOT, Crowd, footing, is_crowded
from neural_doom_env.kernels.cache import inner
from neural_doom_env.kernels.eyes import bob_eyes, jolt_eyes
from neural_doom_env.kernels.fields import (
    BODY,
    BUTTON,
    DELTAS,
    FAR,
    LINE,
    PLAYER,
    THRUST,
    TICS,
    WEAPON_KEYS,
)
from neural_doom_env.kernels.geometry import (
    Ground,
    column_of,
    crossing,
    offset_from,
    opening,
    room_at,
    run_of,
    sector_at,
)

_DELTA, _FIRST_WEAPON_KEY = DELTAS.start, WEAPON_KEYS.start
_SHORT = 1 / 32  # of a move: by so much it stops short of a wall


@inner
def walk(ground: Ground, crowd: Crowd, thrusts: Any, presses: Any) -> None:
    """`thrusts` are [MODES, BUTTON, THRUST], and `presses` [BUTTON]."""
    player, body = crowd[1], crowd[3]
    player[PLAYER.now] += 1
    for column in range(4):
        player[PLAYER.last_x + column] = player[PLAYER.x + column]
    x, y = player[PLAYER.x], player[PLAYER.y]
    player[PLAYER.last_sector] = sector_at(ground, x, y)
    player[PLAYER.floor] = room_at(ground, x, y, body[BODY.radius], LINE.stops_all)[0]
    own = thrusts[(presses[BUTTON.SPEED] != 0) + 2 * (presses[BUTTON.STRAFE] != 0)]
    turns = presses[BUTTON.TURN_LEFT] != 0 or presses[BUTTON.TURN_RIGHT] != 0
    for tic in range(TICS):
        player[PLAYER.turning] = (player[PLAYER.turning] + 1) * turns
        player[PLAYER.frozen] = max(player[PLAYER.frozen], 0) - 1
        _steer(player, body, own, presses)
        for column in range(4):
            player[PLAYER.x0 + 4 * tic + column] = player[PLAYER.x + column]
        bob_eyes(player, tic)
        if player[PLAYER.vx] or player[PLAYER.vy]:
            _travel(ground, crowd)
        z, vz = player[PLAYER.z], player[PLAYER.vz]
        _fall(player, body)
        jolt_eyes(player, z, vz)
    player[PLAYER.sector] = sector_at(ground, player[PLAYER.x], player[PLAYER.y])


@inner
def _steer(player: Any, body: Any, thrusts: Any, presses: Any) -> None:
    ahead, left, turn, pitch = 0.0, 0.0, 0.0, player[PLAYER.pitch]
    slow = body[BODY.slow_turn] if player[PLAYER.turning] <= body[BODY.slow_tics] else FAR
    for button in range(_FIRST_WEAPON_KEY):
        value, most = presses[button], slow if button < _DELTA else FAR
        if value:
            ahead += value * thrusts[button, THRUST.ahead]
            left += value * thrusts[button, THRUST.left]
            pitch += value * thrusts[button, THRUST.pitch]
            turn += value * _within(thrusts[button, THRUST.turn], most)
    player[PLAYER.pitch] = min(max(pitch, -body[BODY.most_up]), body[BODY.most_down])
    if player[PLAYER.frozen] >= 0:
        return
    player[PLAYER.angle] = (player[PLAYER.angle] + turn) % (2 * math.pi)
    ahead, left = _within(ahead, body[BODY.most_thrust]), _within(left, body[BODY.most_thrust])
    grip = body[BODY.air] if player[PLAYER.z] > player[PLAYER.floor] else 1.0
    cos, sin = grip * math.cos(player[PLAYER.angle]), grip * math.sin(player[PLAYER.angle])
    player[PLAYER.vx] += ahead * cos - left * sin
    player[PLAYER.vy] += ahead * sin + left * cos


@inner
def _within(value: float, most: float) -> float:
    return min(max(value, -most), most)


@inner
def _fall(player: Any, body: Any) -> None:
    if player[PLAYER.z] <= player[PLAYER.floor]:
        for column in range(PLAYER.vx, PLAYER.vz):
            player[column] *= body[BODY.friction] * (abs(player[column]) > 1e-3)
    else:
        player[PLAYER.z] += player[PLAYER.vz]
        player[PLAYER.vz] -= body[BODY.gravity] * (1 + (player[PLAYER.vz] == 0))
    if player[PLAYER.z] <= player[PLAYER.floor] < FAR:
        player[PLAYER.z], player[PLAYER.vz] = player[PLAYER.floor], 0


@inner
def _moves(ground: Ground, crowd: Crowd, dx: float, dy: float) -> bool:
    player, floor = crowd[1], footing(ground, crowd, PLAYER_SLOT, dx, dy)[0]
    if floor == FAR or is_crowded(crowd, PLAYER_SLOT, dx, dy):
        return False
    player[PLAYER.x] += dx
    player[PLAYER.y] += dy
    player[PLAYER.floor] = floor
    return True


@inner
def _travel(ground: Ground, crowd: Crowd) -> None:
    player = crowd[1]
    dx, dy = player[PLAYER.vx], player[PLAYER.vy]
    if _moves(ground, crowd, dx, dy):
        return
    if is_crowded(crowd, PLAYER_SLOT, dx, dy):  # along its side, or not at all
        if _moves(ground, crowd, 0.0, dy):
            player[PLAYER.vx] = 0
        elif _moves(ground, crowd, dx, 0.0):
            player[PLAYER.vy] = 0
        else:
            player[PLAYER.vx], player[PLAYER.vy] = 0, 0
    elif not _slides(ground, crowd) and not _moves(ground, crowd, 0.0, player[PLAYER.vy]):
        _moves(ground, crowd, player[PLAYER.vx], 0.0)


@inner
def _slides(ground: Ground, crowd: Crowd) -> bool:
    """Up to the wall, and then along it. In a corner there are two."""
    player = crowd[1]
    for _ in range(2):
        dx, dy = player[PLAYER.vx], player[PLAYER.vy]
        share, wall = _first_wall(ground, crowd, dx, dy)
        if wall < 0:
            return False
        if share > _SHORT and not _moves(
            ground, crowd, dx * (share - _SHORT), dy * (share - _SHORT)
        ):
            return False
        line = ground[0][wall]
        along_x, along_y = line[LINE.x2] - line[LINE.x1], line[LINE.y2] - line[LINE.y1]
        rest = (1 - share) * (dx * along_x + dy * along_y) / (along_x**2 + along_y**2)
        player[PLAYER.vx], player[PLAYER.vy] = rest * along_x, rest * along_y
        if _moves(ground, crowd, rest * along_x, rest * along_y):
            return True
    return False


@inner
def _first_wall(ground: Ground, crowd: Crowd, dx: float, dy: float) -> tuple[float, int]:
    """Of those that its three leading corners meet: the share of the move, and the line."""
    (lines, lists, sectors), player, body = ground, crowd[1], crowd[3]
    nearest, wall, z = FAR, -1, player[PLAYER.z]
    for corner in range(3):
        x = player[PLAYER.x] + body[BODY.radius] * (1 if (dx > 0) != (corner == 1) else -1)
        y = player[PLAYER.y] + body[BODY.radius] * (1 if (dy > 0) != (corner == 2) else -1)
        for column in range(column_of(lists, x + min(dx, 0)), column_of(lists, x + max(dx, 0)) + 1):
            first, end = run_of(lists, column, y, y + dy)
            for place in range(first, end):
                line = lines[lists[place]]
                sill, lintel, _ = opening(line, sectors)
                is_low = lintel - max(sill, z) < body[BODY.height]
                stops = is_low or sill - z > body[BODY.step] or line[LINE.stops_all] > 0
                is_behind = (
                    sill == FAR and offset_from(line, player[PLAYER.x], player[PLAYER.y]) < 0
                )
                if stops and not is_behind and crossing(line, x, y, dx, dy) < nearest:
                    nearest, wall = crossing(line, x, y, dx, dy), lists[place]
    return nearest, wall
