"""Doom's camera: a view of 90 degrees, pixels a fifth taller than wide, and light by distance.

A `camera` is (x, y, z, cos, sin, the horizon's row, the view's rows, and its two focal lengths and
its middle column, in pixels).
"""

import math
from typing import Any

from neural_doom_env.kernels.cache import inlined, whole
from neural_doom_env.kernels.drawing.fields import WIDTH
from neural_doom_env.kernels.eyes import EYE
from neural_doom_env.kernels.fields import PLAYER, SECTOR
from neural_doom_env.kernels.geometry import Ground

Camera = tuple[float, float, float, float, float, float, int, float, float, float]

TALL = 1.2
FOCAL_X, FOCAL_Y = WIDTH / 2, TALL * WIDTH / 2
CONTRAST = 16  # of light: a wall that runs north has so much more, and one that runs east less
FINE = 2**16  # parts of a texel or a shade, where whole numbers are faster
GLARE = 1280 * FINE  # by which a thing is lighter at a depth of 1
FLOOR_LEVEL, WALL_LEVEL, OBJECT_LEVEL = 7.16, 7.14, 7.34  # map units, in ViZDoom's depth buffer
_TURNS = 8192  # directions of the gaze
_TURN = 2 * math.pi / _TURNS
_LEAST_GAP = 4  # to a floor or a ceiling


@inlined
def camera_of(ground: Ground, sector: int, player: Any, lens: Any) -> Camera:
    own, rows = ground[2][sector], lens.rows
    z = min(player[PLAYER.z] + EYE + player[PLAYER.eye], own[SECTOR.ceiling] - _LEAST_GAP)
    z = max(z, own[SECTOR.floor] + _LEAST_GAP)
    horizon = rows / 2 - lens.focal_y * math.tan(player[PLAYER.pitch])
    # The engine's table of sines is one turn ahead in its second and fourth quarters.
    turns = math.floor(player[PLAYER.angle] / _TURN + 0.01)
    is_odd = turns // (_TURNS // 4) % 2
    cos, sin = math.cos((turns + 1 - is_odd) * _TURN), math.sin((turns + is_odd) * _TURN)
    # Off the lines and their ends, and on the engine's side of a texel's edge.
    x, y, z = player[PLAYER.x] + 2e-5, player[PLAYER.y] + 4e-5, z - 5e-4
    return x, y, z, cos, sin, horizon, rows, lens.focal_x, lens.focal_y, lens.middle


@inlined
def seen_at(camera: Camera, x: float, y: float) -> tuple[float, float]:
    """How far a place is ahead, and to the right."""
    dx, dy = x - camera[0], y - camera[1]
    return dx * camera[3] + dy * camera[4], dx * camera[4] - dy * camera[3]


@inlined
def row_at(camera: Camera, z: float, nearness: float, least: int, most: int) -> int:
    """The one in which a height lies. `nearness` is 1 over the depth."""
    return min(max(whole(camera[5] + 2e-3 - (z - camera[2]) * camera[8] * nearness), least), most)


@inlined
def shade_of(light: int, nearness: float) -> int:
    """0 is full light."""
    return shade_in(light, whole(GLARE * nearness))


@inlined
def shade_in(light: int, glare: int) -> int:
    return min(max((244 - light) * (FINE // 4) - min(glare, 24 * FINE), 0) >> 16, 63)


@inlined
def level_of(camera: Camera, levels: float) -> int:
    """Of a wall or an object. The engine clips it before it scales it to the screen's size."""
    share = camera[8] / (4 * FOCAL_Y)
    return whole(min(max(levels / share - 1, 0.0), 255.0) * share)
