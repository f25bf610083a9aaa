"""level.py as loops, which Numba compiles. `LevelSketcher.check` has checked every index."""

import math
from typing import Any

import numpy as np
from numba import njit

from neural_doom_env.kernels import sketch as room
from neural_doom_env.kernels.cache import compiled
from neural_doom_env.kernels.decoder_cpu import Array, Single
from neural_doom_env.kernels.lanes import inner
from neural_doom_env.kernels.level import LOWER, MIDDLE, MOST_CROSSINGS, PARTS, UPPER
from neural_doom_env.kernels.sketch import FOCAL_X, FOCAL_Y, SHADE_DEPTH, SHADES
from neural_doom_env.kernels.sketch_cpu import (
    put_frame,
    put_sketch,
    shade_at,
    sides_of,
    slopes,
    span_of,
    wrap,
)

_inlined = njit(inline="always", error_model="numpy")


@_inlined
def _crossing(lines: Array, face: int, x: Single, y: Single, dx: Single, dy: Single) -> Any:
    """How far a ray goes to a face that it meets from the front, or else infinity; and where."""
    n = face >> 1
    along_x, along_y = lines[n, 2] - lines[n, 0], lines[n, 3] - lines[n, 1]
    to_x, to_y = lines[n, 0] - x, lines[n, 1] - y
    slant, part = dx * along_y - dy * along_x, to_x * dy - to_y * dx
    if (slant > 0) != (face & 1) or not abs(part - Single(0.5) * slant) < Single(0.5001) * abs(
        slant
    ):
        return Single(np.inf), Single(0)
    share = Single(1) - part / slant if face & 1 else part / slant
    length = np.sqrt(along_x * along_x + along_y * along_y)
    return (to_x * along_y - to_y * along_x) / slant, share * length


@_inlined
def _upright(
    tile: Array,
    u: Single,
    z: Single,
    depth: Single,
    shade: int,
    up: Array,
    top: int,
    bottom: int,
    picks: Array,
) -> None:
    """Rows of a wall's column, into `picks` [2, H]. The eye is at `z` on its texture."""
    start, wide, high, first_u, first_v, light = tile
    if top < bottom:
        start, (size, inverse) = start + wrap(u - Single(first_u), *sides_of(wide)), sides_of(high)
        for row in range(top, bottom):
            picks[0, row] = (
                start + wrap(z - Single(first_v) + up[row] * depth, size, inverse) * wide
            )
            picks[1, row] = light * SHADES + shade


@_inlined
def _flat(
    tile: Array, ray: Any, rise: Single, up: Array, top: int, bottom: int, picks: Array
) -> None:
    start, wide, high, first_u, first_v, light = tile
    if top < bottom:
        x, y, across, down = (
            ray[0] - Single(first_u),
            ray[1] - Single(first_v),
            sides_of(wide),
            sides_of(high),
        )
        for row in range(top, bottom):
            far = rise / up[row]
            picks[0, row] = (
                start + wrap(y + far * ray[3], *down) * wide + wrap(x + far * ray[2], *across)
            )
            shade = Single(SHADE_DEPTH) / far
            picks[1, row] = light * SHADES + int(min(shade, Single(SHADES - 1)) if shade > 0 else 0)


@_inlined
def _row(rise: Single, scale: Single, horizon: Single, top: int, bottom: int) -> int:
    """The first row that lies below a height."""
    row = np.ceil(horizon - rise * scale)
    return int(min(row, Single(bottom))) if row > top else top


@inner
def _level(
    art: Any, camera: Array, heights: Array, screen: Array, picks: Array, front: Array
) -> None:
    """Fill `picks` [2, H, W] with each pixel's texel and light, and `front` [W, H] with depths."""
    lines, sides, borders, firsts, view, tiles, texels = art[:7]
    (height, width, stride, _), (x, y, eye, angle) = screen, camera
    shown = round(view[0] * height)
    left = slopes(width, stride, room.WALL_X, FOCAL_X)
    flat_left = slopes(width, stride, room.FLAT_X, FOCAL_X)
    up = slopes(height, stride, room.WALL_Y + (height - shown) / 2, FOCAL_Y)
    flat_up = slopes(height, stride, room.FLAT_Y + (height - shown) / 2, FOCAL_Y)
    horizon, focal = Single((shown / 2 - room.WALL_Y) / stride), Single(FOCAL_Y * height / stride)
    cos, sin, flats = np.cos(angle), np.sin(angle), PARTS * len(borders)
    sky, own = flats + 2 * len(heights), np.empty((2, 2, len(up)), np.int32)
    solid, veil = own[0], own[1]

    nearest, home = Single(np.inf), -1
    for face in range(len(borders)):
        depth = _crossing(lines, face, x, y, cos - left[0] * sin, sin + left[0] * cos)[0]
        if 0 < depth < nearest:
            nearest, home = depth, sides[face >> 1, face & 1]

    veils = np.empty((MOST_CROSSINGS, 5), Single)
    for column in range(len(left)):
        dx, dy = cos - left[column] * sin, sin + left[column] * cos
        ray = x, y, cos - flat_left[column] * sin, sin + flat_left[column] * cos
        sky_u = (angle + np.arctan(left[column])) * Single(room.SKY_COLUMNS / (2 * math.pi))
        sky_v, depths = Single(FOCAL_Y * room.SKY_ROWS), front[column]
        near, passed, top, bottom, found = home, Single(0), 0, min(-(-shown // stride), len(up)), 0
        solid[:], depths[:] = 0, np.inf
        for _ in range(MOST_CROSSINGS):
            if near < 0 or top >= bottom:
                break
            depth, u, face = Single(np.inf), Single(0), -1
            for number in range(firsts[near], firsts[near + 1]):
                each = borders[number]
                reach, along = _crossing(lines, each, x, y, dx, dy)
                # At a corner the next line can seem a hair nearer. One inside a sector must not.
                slack = Single(0.1) * (sides[each >> 1, 0] != sides[each >> 1, 1])
                if max(passed - slack, Single(0)) < reach < depth:
                    depth, u, face = reach, along, each
            if face < 0:
                break
            far, scale, shade = sides[face >> 1, 1 - (face & 1)], focal / depth, shade_at(depth)
            floor, ceiling = heights[near, 0] - eye, heights[near, 1] - eye
            first = _row(ceiling, scale, horizon, top, bottom)
            last = _row(floor, scale, horizon, first, bottom)
            is_sky = tiles[flats + 2 * near + 1, 0] == 0
            if is_sky:
                _upright(tiles[sky], sky_u, Single(0), sky_v, 0, flat_up, top, first, solid)
            else:
                _flat(tiles[flats + 2 * near + 1], ray, ceiling, flat_up, top, first, solid)
            _flat(tiles[flats + 2 * near], ray, floor, flat_up, last, bottom, solid)
            if far < 0:
                _upright(tiles[PARTS * face + MIDDLE], u, eye, depth, shade, up, first, last, solid)
                depths[top:bottom] = depth
                break
            sill, lintel = heights[far, 0] - eye, heights[far, 1] - eye
            below = _row(lintel, scale, horizon, first, last)
            above = _row(sill, scale, horizon, below, last)
            if is_sky and tiles[flats + 2 * far + 1, 0] == 0:
                _upright(tiles[sky], sky_u, Single(0), sky_v, 0, flat_up, first, below, solid)
            else:
                _upright(
                    tiles[PARTS * face + UPPER], u, -lintel, depth, shade, up, first, below, solid
                )
            _upright(tiles[PARTS * face + LOWER], u, -sill, depth, shade, up, above, last, solid)
            if tiles[PARTS * face + MIDDLE, 0]:
                veils[found], found = (
                    (Single(face), u, depth, Single(below), Single(above)),
                    found + 1,
                )
            depths[top:below], depths[above:bottom] = depth, depth
            near, passed, top, bottom = far, depth, below, above

        for number in range(found):
            face, u, depth = int(veils[number, 0]), veils[number, 1], veils[number, 2]
            top, bottom = int(veils[number, 3]), int(veils[number, 4])
            _upright(
                tiles[PARTS * face + MIDDLE], u, eye, depth, shade_at(depth), up, top, bottom, veil
            )
            for row in range(top, bottom):
                if depth < depths[row] and texels[veil[0, row]]:
                    solid[0, row], solid[1, row], depths[row] = veil[0, row], veil[1, row], depth
        for row in range(len(up)):
            picks[0, row, column], picks[1, row, column] = solid[0, row], solid[1, row]

    start, wide, high, _, _, light = tiles[sky + 1]
    for row in range(-(-shown // stride), len(up)):
        line = start + (row * stride - shown) * high // (height - shown) * wide
        for column in range(len(left)):
            picks[0, row, column] = line + int((column * stride * wide + 0.5) / width)
            picks[1, row, column] = light * SHADES


@inner
def _objects(
    art: Any, camera: Array, objects: Array, screen: Array, picks: Array, front: Array
) -> None:
    (view, tiles, texels), (height, width, stride, _) = art[4:7], screen
    shown = round(view[0] * height)
    left = slopes(width, stride, room.OBJECT_X, FOCAL_X)
    up = slopes(height, stride, room.OBJECT_Y + (height - shown) / 2, FOCAL_Y)[
        : -(-shown // stride)
    ]
    cos, sin = math.cos(camera[3]), math.sin(camera[3])
    for slot in range(len(objects)):
        x, y = objects[slot, 0] - camera[0], objects[slot, 1] - camera[1]
        ahead, beside = x * cos + y * sin, y * cos - x * sin
        if not (objects[slot, 3] > 0 and ahead > room.NEAREST):
            continue
        start, wide, high, first_u, first_v, _ = tiles[int(objects[slot, 3])]
        eye, light = camera[2] - objects[slot, 2], int(objects[slot, 4]) * SHADES + shade_at(ahead)
        top, bottom = span_of(eye - Single(first_v), up, Single(ahead), high)
        first, last = span_of(Single(first_u + wide - beside), left, Single(ahead), wide)
        for column in range(first, last):
            u = beside - left[column] * ahead - first_u
            for row in range(top, bottom if 0 <= u < wide else top):
                v = eye + up[row] * ahead - first_v
                if ahead < front[column, row] and 0 <= v < high:
                    texel = start + int(v) * wide + int(u)
                    if texels[texel]:
                        picks[0, row, column], picks[1, row, column] = texel, light
                        front[column, row] = ahead


@inner
def _pick(art: Any, scene: Any, game: int, screen: Array, picks: Array) -> None:
    """With places in the palette for texels."""
    front = np.empty((picks.shape[2], picks.shape[1]), Single)
    _level(art, scene[0][game], scene[2][game], screen, picks, front)
    _objects(art, scene[0][game], scene[1][game], screen, picks, front)
    texels, chosen = art[6], picks[0].reshape(-1)
    for pixel in range(len(chosen)):
        chosen[pixel] = texels[chosen[pixel]]


@compiled
def survey(art: Any, scene: Any, screen: Array, out: Array) -> None:
    """Fill `out` [B, 2, H, W] with each pixel's texel and light, in a level without objects."""
    front = np.empty((out.shape[3], out.shape[2]), Single)
    for game in range(len(out)):
        _level(art, scene[0][game], scene[2][game], screen, out[game], front)


@compiled
def sketch(art: Any, gains: Array, scene: Any, screen: Array, picks: Array, out: Array) -> None:
    """Fill `out` [B, H, W, 3]."""
    for game in range(len(out)):
        _pick(art, scene, game, screen, picks)
        put_sketch(art[7], gains, picks, out[game])


@compiled
def frames(
    art: Any, gains: Array, scene: Any, screen: Array, picks: Array, painting: Any, out: Array
) -> None:
    """`compose` into `out` [B, H, W, 3]."""
    for game in range(len(out)):
        _pick(art, scene, game, screen, picks)
        put_frame(art[7], gains, picks, painting, game, out[game])
