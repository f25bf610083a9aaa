"""sketch.py as loops, which Numba compiles. It holds no lock, so each thread draws its own games.

Nothing here checks an index: `Sketcher.check` does, once, when a world is loaded.
"""

import math

import numpy as np
from numba import njit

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

_compiled = njit(cache=True, nogil=True, error_model="numpy")


@_compiled
def _shade(depth: float) -> int:
    return min(max(int(SHADE_DEPTH / depth), 0), SHADES - 1)


@_compiled
def _wrap(x: float, size: int) -> int:
    """floor(x) % size, without a division of integers. Even a NaN stays inside."""
    x = np.floor(x)
    rest = int(np.int32(x - size * np.floor((x + 0.5) * (1 / size))))
    return min(max(rest, 0), size - 1)


@_compiled
def _slopes(size: int, stride: int, point: float, focal: float) -> Array:
    return (size / 2 - point - np.arange(0, size, stride)) / (focal * size)


@_compiled
def _cast(lines: Array, camera: Array, left: float) -> tuple[float, int, float]:
    """The depth of the first wall, which it is, and how far along it."""
    cos, sin = math.cos(camera[3]), math.sin(camera[3])
    x, y, depth, wall, share = cos - left * sin, sin + left * cos, 1e5, 0, 0.0
    for line in range(len(lines)):
        along_x, along_y = lines[line, 2] - lines[line, 0], lines[line, 3] - lines[line, 1]
        to_x, to_y = lines[line, 0] - camera[0], lines[line, 1] - camera[1]
        slant = 1 / (x * along_y - y * along_x)
        far, part = (to_x * along_y - to_y * along_x) * slant, (to_x * y - to_y * x) * slant
        if 0 < far < depth and abs(part - 0.5) <= 0.5001:
            depth, wall, share = far, line, part
    length = math.hypot(lines[wall, 2] - lines[wall, 0], lines[wall, 3] - lines[wall, 1])
    return depth, wall, share * length


@_compiled
def _room(
    lines: Array, room: Array, tiles: Array, camera: Array, screen: Array, picks: Array
) -> Array:
    """Fill `picks` [2, H, W] with each pixel's texel and light -> the depth of its column [W]."""
    height, width, stride, _ = screen
    left, up = _slopes(width, stride, WALL_X, FOCAL_X), _slopes(height, stride, WALL_Y, FOCAL_Y)
    flat_left = _slopes(width, stride, FLAT_X, FOCAL_X)
    flat_up = _slopes(height, stride, FLAT_Y, FOCAL_Y)
    x, y, eye, angle = camera
    ray_x = math.cos(angle) - flat_left * math.sin(angle)
    ray_y = math.sin(angle) + flat_left * math.cos(angle)
    sky_u = (angle + np.arctan(left)) * (SKY_COLUMNS / (2 * math.pi))
    fars = (np.where(flat_up > 0, room[1], room[0]) - eye) / flat_up

    for row in range(len(up)):
        above, far = int(flat_up[row] > 0), fars[row]
        start, wide, high, first_u, first_v, light = tiles[len(lines) + above]
        if above and room[2] > 0:
            start += _wrap(flat_up[row] * (FOCAL_Y * SKY_ROWS) - first_v, high) * wide
            for column in range(len(left)):
                picks[0, row, column] = start + _wrap(sky_u[column] - first_u, wide)
            picks[1, row] = light * SHADES
            continue
        for column in range(len(left)):
            u, v = x - first_u + far * ray_x[column], y - first_v + far * ray_y[column]
            picks[0, row, column] = start + _wrap(v, high) * wide + _wrap(u, wide)
        picks[1, row] = light * SHADES + _shade(far)

    depths = np.empty(len(left), np.float32)
    for column in range(len(left)):
        depth, wall, u = _cast(lines, camera, left[column])
        start, wide, high, first_u, first_v, light = tiles[wall]
        start += _wrap(u - first_u, wide)
        depths[column], light = depth, light * SHADES + _shade(depth)
        for row in range(len(up)):
            if depth < fars[row]:
                picks[0, row, column] = start + _wrap(eye - first_v + up[row] * depth, high) * wide
                picks[1, row, column] = light
    return depths


@_compiled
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
    left = _slopes(width, stride, OBJECT_X, FOCAL_X)
    up = _slopes(height, stride, OBJECT_Y, FOCAL_Y)
    cos, sin = math.cos(camera[3]), math.sin(camera[3])
    x, y = objects[:, 0] - camera[0], objects[:, 1] - camera[1]
    aheads = x * cos + y * sin
    for slot in np.argsort(aheads, kind="mergesort")[::-1]:
        ahead, beside = aheads[slot], y[slot] * cos - x[slot] * sin
        if not (objects[slot, 3] > 0 and ahead > NEAREST):
            continue
        start, wide, high, first_u, first_v, light = tiles[int(objects[slot, 3])]
        eye, light = camera[2] - objects[slot, 2], light * SHADES + _shade(ahead)
        for column in range(len(left)):
            u = beside - left[column] * ahead - first_u
            if not (0 <= u < wide and ahead < depths[column]):
                continue
            for row in range(len(up)):
                v = eye + up[row] * ahead - first_v
                texel = start + int(v) * wide + int(u)
                if 0 <= v < high and texels[texel, 3]:
                    picks[0, row, column], picks[1, row, column] = texel, light


@_compiled
def sketch(
    lines: Array,
    room: Array,
    tiles: Array,
    texels: Array,
    light: Array,
    cameras: Array,
    objects: Array,
    screen: Array,
    out: Array,
) -> None:
    """Add to `out` [B, H, W, 3]."""
    shrink = screen[3]
    gains = light.reshape(-1, 3) * np.float32(1 / (255 * shrink**2))
    picks = np.empty((2, out.shape[1] * shrink, out.shape[2] * shrink), np.uint32)
    columns = (np.arange(picks.shape[2]) // shrink).astype(np.uint32)
    for game in range(len(out)):
        depths = _room(lines, room, tiles, cameras[game], screen, picks)
        _objects(tiles, texels, cameras[game], objects[game], screen, depths, picks)
        for row in range(picks.shape[1]):
            pixels = out[game, row // shrink]
            for column in range(picks.shape[2]):
                texel, gain = picks[0, row, column], picks[1, row, column]
                for channel in range(3):
                    pixels[columns[column], channel] += (
                        texels[texel, channel] * gains[gain, channel]
                    )


@_compiled
def frames(
    lines: Array,
    room: Array,
    tiles: Array,
    texels: Array,
    light: Array,
    cameras: Array,
    objects: Array,
    paint: Array,
    screen: Array,
    out: Array,
) -> None:
    """`compose` into `out` [B, H, W, 3], a game at a time, so that its sketch stays cached."""
    height, width = out.shape[1:3]
    side, zoom = paint.shape[3], height // (paint.shape[1] * paint.shape[3])
    drawn = np.empty((1, height, width, 3), np.float32)
    rows, columns = np.arange(height) // zoom, np.arange(width) // zoom
    row_starts = (rows // side * paint.shape[2] * side + rows % side) * side * 4
    column_starts = ((columns // side * side * side + columns % side) * 4).astype(np.uint32)
    colours, gains = np.empty(width * 3, np.float32), np.empty(width * 3, np.float32)
    zero, top, half = np.float32(0), np.float32(255), np.float32(0.5)
    for game in range(len(out)):
        drawn[:] = 0
        own = slice(game, game + 1)
        sketch(lines, room, tiles, texels, light, cameras[own], objects[own], screen, drawn)
        for row in range(height):
            cells = paint[game].reshape(-1)[row_starts[row] :]
            for column in range(width):
                for channel in range(3):
                    colours[3 * column + channel] = cells[column_starts[column] + channel]
                    gains[3 * column + channel] = cells[column_starts[column] + 3]
            under, pixels = drawn[0, row].reshape(-1), out[game, row].reshape(-1)
            for at in range(width * 3):
                pixels[at] = min(max(top * (colours[at] + gains[at] * under[at]), zero), top) + half
