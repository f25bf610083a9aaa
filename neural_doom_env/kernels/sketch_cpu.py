"""sketch.py as loops, which Numba compiles. It holds no lock, so each thread draws its own games.

Nothing here checks an index: `Sketcher.check` does, once, when a world is loaded.
"""

import math
from typing import Any

import numpy as np
from numba import njit

from neural_doom_env.kernels.lanes import add_lit, put_painted
from neural_doom_env.kernels.sketch import (
    FLAT_X,
    FLAT_Y,
    FOCAL_X,
    FOCAL_Y,
    NEAREST,
    OBJECT_X,
    OBJECT_Y,
    SHADE_DEPTH,
    SHADES,
    SKY_COLUMNS,
    SKY_ROWS,
    WALL_X,
    WALL_Y,
)

Array = np.ndarray
Single = np.float32

compiled = njit(cache=True, nogil=True, error_model="numpy")


@compiled
def shade_at(depth: float) -> int:
    return min(max(int(SHADE_DEPTH / depth), 0), SHADES - 1)


@compiled
def wrap(x: Single, size: Single, inverse: Single) -> np.int32:
    """floor(x) % size, without a division, so that it vectorizes. Even a NaN stays inside."""
    x = np.floor(x)
    rest = x - size * np.floor((x + Single(0.5)) * inverse)
    return np.int32(rest if (rest > Single(0)) & (rest < size) else Single(0))


@compiled
def sides_of(size: int) -> tuple[Single, Single]:
    """`wrap`'s last two arguments. Above 2**24, a float32 could round a size up."""
    return Single(min(size, 2**24)), Single(1 / size)


@compiled
def slopes(size: int, stride: int, point: float, focal: float) -> Array:
    return ((size / 2 - point - np.arange(0, size, stride)) / (focal * size)).astype(Single)


@compiled
def _cast(lines: Array, camera: Array, left: Array) -> tuple[Array, Array, Array]:
    """For each column: the depth of the first wall, which it is, and how far along it."""
    cos, sin = np.cos(camera[3]), np.sin(camera[3])
    x, y = cos - left * sin, sin + left * cos
    depths, us = np.full(len(left), 1e5, Single), np.zeros(len(left), Single)
    walls = np.zeros(len(left), np.int32)
    for line in range(len(lines)):
        along_x, along_y = lines[line, 2] - lines[line, 0], lines[line, 3] - lines[line, 1]
        to_x, to_y = lines[line, 0] - camera[0], lines[line, 1] - camera[1]
        length = np.hypot(along_x, along_y)
        for column in range(len(left)):
            slant = Single(1) / (x[column] * along_y - y[column] * along_x)
            far = (to_x * along_y - to_y * along_x) * slant
            part = (to_x * y[column] - to_y * x[column]) * slant
            if (far > 0) & (far < depths[column]) & (abs(part - Single(0.5)) <= Single(0.5001)):
                depths[column], walls[column], us[column] = far, line, part * length
    return depths, walls, us


@compiled
def _room(
    lines: Array, room: Array, tiles: Array, camera: Array, screen: Array, picks: Array
) -> Array:
    """Fill `picks` [2, H, W] with each pixel's texel and light -> the depth of its column [W]."""
    height, width, stride, _ = screen
    left, up = slopes(width, stride, WALL_X, FOCAL_X), slopes(height, stride, WALL_Y, FOCAL_Y)
    flat_left = slopes(width, stride, FLAT_X, FOCAL_X)
    flat_up = slopes(height, stride, FLAT_Y, FOCAL_Y)
    x, y, eye, angle = camera
    ray_x = np.cos(angle) - flat_left * np.sin(angle)
    ray_y = np.sin(angle) + flat_left * np.cos(angle)
    sky_u = (angle + np.arctan(left)) * Single(SKY_COLUMNS / (2 * math.pi))
    fars = (np.where(flat_up > 0, room[1], room[0]) - eye) / flat_up

    depths, walls, us = _cast(lines, camera, left)
    eyes, highs, inverses = np.empty((3, len(left)), Single)
    starts, wides, lights = np.empty((3, len(left)), np.int32)
    for column in range(len(left)):
        start, wide, high, first_u, first_v, light = tiles[walls[column]]
        starts[column], wides[column] = (
            start + wrap(Single(us[column] - first_u), *sides_of(wide)),
            wide,
        )
        lights[column] = light * SHADES + shade_at(depths[column])
        eyes[column], (highs[column], inverses[column]) = eye - first_v, sides_of(high)

    nearest = depths.min()
    for row in range(len(up)):
        above, far, texel, lit = int(flat_up[row] > 0), fars[row], picks[0, row], picks[1, row]
        start, wide, high, first_u, first_v, light = tiles[len(lines) + above]
        across, down = sides_of(wide), sides_of(high)
        if above and room[2] > 0:
            start += wrap(Single(flat_up[row] * (FOCAL_Y * SKY_ROWS) - first_v), *down) * wide
            for column in range(len(left)):
                texel[column] = start + wrap(sky_u[column] - Single(first_u), *across)
            lit[:] = light * SHADES
        else:
            origin_u, origin_v = Single(x - first_u), Single(y - first_v)
            for column in range(len(left)):
                u, v = origin_u + far * ray_x[column], origin_v + far * ray_y[column]
                texel[column] = start + wrap(v, *down) * wide + wrap(u, *across)
            lit[:] = light * SHADES + shade_at(far)
        slope = up[row]
        for column in range(len(left) if nearest < far else 0):
            down_it = wrap(eyes[column] + slope * depths[column], highs[column], inverses[column])
            if depths[column] < far:
                texel[column], lit[column] = (
                    starts[column] + down_it * wides[column],
                    lights[column],
                )
    return depths


@compiled
def _objects(
    tiles: Array,
    texels: Array,
    camera: Array,
    objects: Array,
    screen: Array,
    depths: Array,
    picks: Array,
) -> None:
    """Draw them over `picks`, from far to near."""
    height, width, stride, _ = screen
    left = slopes(width, stride, OBJECT_X, FOCAL_X)
    up = slopes(height, stride, OBJECT_Y, FOCAL_Y)
    cos, sin = math.cos(camera[3]), math.sin(camera[3])
    x, y = objects[:, 0] - camera[0], objects[:, 1] - camera[1]
    aheads = x * cos + y * sin
    for slot in np.argsort(aheads, kind="mergesort")[::-1]:
        ahead, beside = aheads[slot], y[slot] * cos - x[slot] * sin
        if not (objects[slot, 3] > 0 and ahead > NEAREST):
            continue
        start, wide, high, first_u, first_v, light = tiles[int(objects[slot, 3])]
        eye, light = camera[2] - objects[slot, 2], light * SHADES + shade_at(ahead)
        for column in range(len(left)):
            u = beside - left[column] * ahead - first_u
            if not (0 <= u < wide and ahead < depths[column]):
                continue
            for row in range(len(up)):
                v = eye + up[row] * ahead - first_v
                texel = start + int(v) * wide + int(u)
                if 0 <= v < high and texels[texel, 3]:
                    picks[0, row, column], picks[1, row, column] = texel, light


@compiled
def gains_of(light: Array, shrink: int) -> Array:
    gains = np.zeros((light.size // 3, 4), Single)
    gains[:, :3] = light.reshape(-1, 3) / (255 * shrink**2)
    return gains.reshape(-1)


@compiled
def _light_row(texels: Array, gains: Array, picks: Array, row: int, sums: Array) -> None:
    """Fill `sums` [W * 4] with a row of the sketch, each pixel from its square of `picks`."""
    width = len(sums) // 4
    shrink = picks.shape[2] // width
    sums[:] = 0
    for fine in range(row * shrink, (row + 1) * shrink):
        for first in range(shrink):
            texel, lit = picks[0, fine, first::shrink], picks[1, fine, first::shrink]
            for column in range(width):
                add_lit(sums, 4 * column, texels, 4 * texel[column], gains, 4 * lit[column])


@compiled
def put_sketch(texels: Array, gains: Array, picks: Array, out: Array) -> None:
    """Light `picks` into `out` [H, W, 3]."""
    sums = np.empty(4 * out.shape[1], Single)
    for row in range(len(out)):
        _light_row(texels, gains, picks, row, sums)
        pixels = out[row].reshape(-1)
        for column in range(out.shape[1]):
            for channel in range(3):
                pixels[3 * column + channel] = sums[4 * column + channel]


@compiled
def put_frame(texels: Array, gains: Array, picks: Array, paint: Array, out: Array) -> None:
    """`compose` into `out` [H, W, 3], a row at a time, so that its sketch stays cached."""
    (height, width), side = out.shape[:2], paint.shape[2]
    zoom, sums = height // (len(paint) * side), np.empty(4 * width, Single)
    columns = np.arange(width) // zoom
    column_starts = (columns // side * side * side + columns % side) * 4
    for row in range(height):
        _light_row(texels, gains, picks, row, sums)
        start = (row // zoom // side * paint.shape[1] * side + row // zoom % side) * side * 4
        pixels = out[row]
        for column in range(width):
            put_painted(pixels, 3 * column, paint, start + column_starts[column], sums, 4 * column)


@compiled
def _pick(art: Any, scene: Any, game: int, screen: Array, picks: Array) -> None:
    (lines, room, tiles, texels, _), camera = art, scene[0][game]
    depths = _room(lines, room, tiles, camera, screen, picks)
    _objects(tiles, texels, camera, scene[1][game], screen, depths, picks)


@compiled
def sketch(art: Any, scene: Any, screen: Array, out: Array) -> None:
    """Fill `out` [B, H, W, 3]."""
    picks = np.empty((2, out.shape[1] * screen[3], out.shape[2] * screen[3]), np.int32)
    gains = gains_of(art[4], screen[3])
    for game in range(len(out)):
        _pick(art, scene, game, screen, picks)
        put_sketch(art[3], gains, picks, out[game])


@compiled
def frames(art: Any, scene: Any, paint: Array, screen: Array, out: Array) -> None:
    """Fill `out` [B, H, W, 3] with the sketch under its paint."""
    picks = np.empty((2, out.shape[1] * screen[3], out.shape[2] * screen[3]), np.int32)
    gains = gains_of(art[4], screen[3])
    for game in range(len(out)):
        _pick(art, scene, game, screen, picks)
        put_frame(art[3], gains, picks, paint[game], out[game])
