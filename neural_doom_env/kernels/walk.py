"""The player's walk, tic by tic. Sliding along walls is hand-written; every number is measured."""

from typing import Any

import numpy as np

from neural_doom_env.kernels.bodies import PLAYER_SLOT, Crowd, footing, is_crowded
from neural_doom_env.kernels.cache import inner
from neural_doom_env.kernels.fields import BODY, FAR, LINE, PLAYER, THRUST, TICS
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

_SHORT = 1 / 32  # of a move: by so much it stops short of a wall


@inner
def walk(ground: Ground, crowd: Crowd, thrusts: Any, buttons: int) -> None:
    _, player, _, body = crowd
    player[PLAYER.now] += 1
    player[PLAYER.last_buttons], player[PLAYER.buttons] = player[PLAYER.buttons], buttons
    for column in range(4):
        player[PLAYER.last_x + column] = player[PLAYER.x + column]
    ahead, left, turn = 0.0, 0.0, 0.0
    for button in range(len(thrusts)):
        if buttons >> button & 1:
            ahead += thrusts[button, THRUST.ahead]
            left += thrusts[button, THRUST.left]
            turn += thrusts[button, THRUST.turn]
    player[PLAYER.last_sector] = sector_at(ground, player[PLAYER.x], player[PLAYER.y])
    x, y = player[PLAYER.x], player[PLAYER.y]
    player[PLAYER.floor] = room_at(ground, x, y, body[BODY.radius], LINE.stops_all)[0]
    for _ in range(TICS):
        player[PLAYER.turning] = player[PLAYER.turning] + 1 if turn else 0
        player[PLAYER.frozen] = max(player[PLAYER.frozen], 0) - 1
        if player[PLAYER.frozen] < 0:
            _steer(player, body, ahead, left, turn)
        if player[PLAYER.vx] or player[PLAYER.vy]:
            _travel(ground, crowd)
        _fall(player, body)
    player[PLAYER.sector] = sector_at(ground, player[PLAYER.x], player[PLAYER.y])


@inner
def _steer(player: Any, body: Any, ahead: float, left: float, turn: float) -> None:
    if player[PLAYER.turning] <= body[BODY.slow_tics]:
        turn *= body[BODY.slow_turn]
    player[PLAYER.angle] = (player[PLAYER.angle] + turn) % (2 * np.pi)
    grip = body[BODY.air] if player[PLAYER.z] > player[PLAYER.floor] else 1.0
    cos, sin = grip * np.cos(player[PLAYER.angle]), grip * np.sin(player[PLAYER.angle])
    player[PLAYER.vx] += ahead * cos - left * sin
    player[PLAYER.vy] += ahead * sin + left * cos


@inner
def _fall(player: Any, body: Any) -> None:
    if player[PLAYER.z] <= player[PLAYER.floor]:
        for column in range(PLAYER.vx, PLAYER.vz):
            player[column] *= body[BODY.friction] * (np.abs(player[column]) > 1e-3)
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
    (lines, lists, sectors), (_, player, _, body) = ground, crowd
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
