"""sketch.py as loops, which Numba compiles. It holds no lock, so each thread draws its own games.

Nothing here checks an index: `Sketcher.check` does, once, when a world is loaded.
"""

import math
from typing import Any

import numpy as np

from neural_doom_env.kernels.cache import compiled
from neural_doom_env.kernels.decoder_cpu import Array, Single, paint_row, read
from neural_doom_env.kernels.lanes import add_lit, inner, put_painted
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

Whole = np.int32


@inner
def shade_at(depth: float) -> int:
    return min(max(int(SHADE_DEPTH / depth), 0), SHADES - 1)


@inner
def wrap(x: Single, size: Single, inverse: Single) -> Whole:
    """floor(x) % size, without a division, so that it vectorizes. Even a NaN stays inside."""
    x = np.floor(x)
    rest = x - size * np.floor((x + Single(0.5)) * inverse)
    return Whole(rest if (rest > Single(0)) & (rest < size) else Single(0))


@inner
def sides_of(size: int) -> tuple[Single, Single]:
    """`wrap`'s last two arguments. Above 2**24, a float32 could round a size up."""
    return Single(min(size, 2**24)), Single(1 / size)


@inner
def slopes(size: int, stride: int, point: float, focal: float) -> Array:
    out = np.empty(-(-size // stride), Single)
    for n in range(len(out)):
        out[n] = (size / 2 - point - n * stride) / (focal * size)
    return out


@inner
def _cast(lines: Array, camera: Array, left: Array, hits: Array) -> None:
    """Fill `hits` [3, W] with each column's depth, its wall, and how far along that it is."""
    cos, sin = np.cos(camera[3]), np.sin(camera[3])
    depths, walls, us = hits[0], hits[1], hits[2]
    for column in range(len(left)):
        depths[column], walls[column], us[column] = 1e5, 0, 0
    for line in range(len(lines)):
        along_x, along_y = lines[line, 2] - lines[line, 0], lines[line, 3] - lines[line, 1]
        to_x, to_y = lines[line, 0] - camera[0], lines[line, 1] - camera[1]
        length = np.sqrt(along_x * along_x + along_y * along_y)
        for column in range(len(left)):
            x, y = cos - left[column] * sin, sin + left[column] * cos
            slant = Single(1) / (x * along_y - y * along_x)
            far, part = (to_x * along_y - to_y * along_x) * slant, (to_x * y - to_y * x) * slant
            if (far > 0) & (far < depths[column]) & (abs(part - Single(0.5)) <= Single(0.5001)):
                depths[column], walls[column], us[column] = far, line, part * length


@inner
def _flat_row(tile: Array, x: Single, y: Single, far: Single, rays: Array, texel: Array) -> None:
    start, wide, across, down = Whole(tile[0]), Whole(tile[1]), sides_of(tile[1]), sides_of(tile[2])
    u, v = x - Single(tile[3]), y - Single(tile[4])
    for column in range(len(texel)):
        line = Whole(wrap(v + far * rays[1, column], *down) * wide)
        texel[column] = start + line + wrap(u + far * rays[0, column], *across)


@inner
def _wall_row(
    slope: Single, far: Single, light: int, reals: Array, wholes: Array, texel: Array, lit: Array
) -> None:
    """Over a flat's row, wherever the wall is nearer. Both tables have a number for each column."""
    for column in range(len(texel)):
        depth = reals[0, column]
        down = wrap(reals[1, column] + slope * depth, reals[2, column], reals[3, column])
        own, flat = Whole(wholes[0, column] + Whole(down * wholes[1, column])), texel[column]
        shade, is_wall = wholes[2, column], -Whole(depth < far)
        texel[column] = own & is_wall | flat & ~is_wall  # a branch would not vectorize
        lit[column] = shade & is_wall | light & ~is_wall


@inner
def _room(art: Any, camera: Array, screen: Array, picks: Array) -> Array:
    """Fill `picks` [2, H, W] with each pixel's texel and light -> the depth of its column [W]."""
    (lines, room, tiles), height, width, stride = art[:3], screen[0], screen[1], screen[2]
    left, up = slopes(width, stride, WALL_X, FOCAL_X), slopes(height, stride, WALL_Y, FOCAL_Y)
    flat_left = slopes(width, stride, FLAT_X, FOCAL_X)
    flat_up = slopes(height, stride, FLAT_Y, FOCAL_Y)
    x, y, eye, angle = camera[0], camera[1], camera[2], camera[3]
    cos, sin, sky = np.cos(angle), np.sin(angle), tiles[len(lines) + 1]
    reals, wholes = np.empty((6, len(left)), Single), np.empty((4, len(left)), Whole)
    rays, sky_texels = reals[4:], wholes[3]

    _cast(lines, camera, left, reals)
    nearest = farthest = reals[0, 0]
    for column in range(len(left)):
        nearest, farthest = min(nearest, reals[0, column]), max(farthest, reals[0, column])
        tile, u = tiles[int(reals[1, column])], reals[2, column]
        wholes[0, column] = tile[0] + wrap(u - Single(tile[3]), *sides_of(tile[1]))
        wholes[1, column] = tile[1]
        wholes[2, column] = tile[5] * SHADES + shade_at(reals[0, column])
        reals[1, column], (reals[2, column], reals[3, column]) = eye - tile[4], sides_of(tile[2])
        rays[0, column], rays[1, column] = (
            cos - flat_left[column] * sin,
            sin + flat_left[column] * cos,
        )
        if room[2] > 0:
            u = (angle + np.arctan(left[column])) * Single(SKY_COLUMNS / (2 * math.pi))
            sky_texels[column] = sky[0] + wrap(u - Single(sky[3]), *sides_of(sky[1]))

    for row in range(len(up)):
        above, texel = int(flat_up[row] > 0), picks[0, row]
        tile, far = tiles[len(lines) + above], (room[above] - eye) / flat_up[row]
        light = tile[5] * SHADES
        if farthest < far:
            pass  # walls fill the row
        elif above and room[2] > 0:
            v = Single(flat_up[row] * (FOCAL_Y * SKY_ROWS) - tile[4])
            line = wrap(v, *sides_of(tile[2])) * tile[1]
            for column in range(len(left)):
                texel[column] = line + sky_texels[column]
        else:
            _flat_row(tile, x, y, far, rays, texel)
            light += shade_at(far)
        if nearest < far:
            _wall_row(up[row], far, Whole(light), reals, wholes, texel, picks[1, row])
        else:
            for column in range(len(left)):
                picks[1, row, column] = light
    return reals[0]


@inner
def span_of(origin: Single, slopes: Array, ahead: Single, size: int) -> tuple[int, int]:
    """The pixels for which 0 <= origin + slope * ahead < size, with at most one more each side."""
    step = (slopes[0] - slopes[-1]) * ahead / Single(len(slopes) - 1)
    last = (origin + slopes[0] * ahead) / step
    first = last - Single(size) / step
    if not (first < len(slopes) and last > -1):
        return 0, 0
    return int(max(first, Single(0))), int(min(last + 2, Single(len(slopes))))


@inner
def _objects(
    art: Any, camera: Array, objects: Array, screen: Array, depths: Array, picks: Array
) -> None:
    """Draw them over `picks`, from far to near."""
    (tiles, texels), height, width, stride = art[2:4], screen[0], screen[1], screen[2]
    left = slopes(width, stride, OBJECT_X, FOCAL_X)
    up = slopes(height, stride, OBJECT_Y, FOCAL_Y)
    cos, sin, aheads = np.cos(camera[3]), np.sin(camera[3]), np.empty(len(objects), Single)
    for slot in range(len(objects)):
        ahead = (objects[slot, 0] - camera[0]) * cos + (objects[slot, 1] - camera[1]) * sin
        aheads[slot] = ahead if objects[slot, 3] > 0 and ahead > NEAREST else 0
    while True:
        slot, ahead = -1, Single(NEAREST)
        for other in range(len(objects)):
            if aheads[other] >= ahead:
                slot, ahead = other, aheads[other]
        if slot < 0:
            return
        aheads[slot], tile = 0, tiles[int(objects[slot, 3])]
        beside = (objects[slot, 1] - camera[1]) * cos - (objects[slot, 0] - camera[0]) * sin
        eye, light = camera[2] - objects[slot, 2], tile[5] * SHADES + shade_at(ahead)
        top, bottom = span_of(eye - Single(tile[4]), up, ahead, tile[2])
        first, last = span_of(Single(tile[3] + tile[1]) - beside, left, ahead, tile[1])
        for row in range(top, bottom):
            v = eye + up[row] * ahead - tile[4]
            for column in range(first, last if 0 <= v < tile[2] else first):
                u = beside - left[column] * ahead - tile[3]
                if 0 <= u < tile[1] and ahead < depths[column]:
                    texel = tile[0] + int(v) * tile[1] + int(u)
                    if texels[texel, 3]:
                        picks[0, row, column], picks[1, row, column] = texel, light


@inner
def _light_row(texels: Array, gains: Array, picks: Array, row: int, sums: Array) -> None:
    """Add a row of the sketch to `sums` [W * 4], each pixel from its square of `picks`."""
    width = len(sums) // 4
    shrink = picks.shape[2] // width
    for fine in range(row * shrink, (row + 1) * shrink):
        texel, lit = picks[0, fine], picks[1, fine]
        for first in range(shrink):
            for column in range(width):
                n = np.uint64(
                    column * shrink + first
                )  # a signed index is tested for being negative
                add_lit(sums, 4 * column, texels, 4 * texel[n], gains, 4 * lit[n])


@inner
def put_sketch(texels: Array, gains: Array, picks: Array, out: Array) -> None:
    """Light `picks` into `out` [H, W, 3]."""
    sums = np.zeros(4 * out.shape[1], Single)
    for row in range(len(out)):
        _light_row(texels, gains, picks, row, sums)
        for column in range(out.shape[1]):
            for channel in range(3):
                out[row, column, channel] = sums[4 * column + channel]
        for n in range(len(sums)):
            sums[n] = 0


@inner
def put_frame(
    texels: Array, gains: Array, picks: Array, painting: Any, game: int, out: Array
) -> None:
    """`compose` into `out` [H, W, 3], a row at a time, so that its sketch and paint stay cached.

    Its width is a multiple of 4.
    """
    (decoder, spare, latents, side), (height, width) = painting, out.shape[:2]
    paint, unit = spare[-1], read(decoder, spare, latents[game])
    zoom, sums, dabs = (
        width // (len(paint) * side),
        np.zeros(4 * width, Single),
        np.empty(width, Whole),
    )
    for column in range(width):
        dabs[column] = column // zoom // side * paint.shape[1] + column // zoom % side * 4
    for row in range(height):
        if row % (zoom * side) == 0:
            paint_row(decoder, spare, unit, row // (zoom * side))
        _light_row(texels, gains, picks, row, sums)
        start = row // zoom % side * side * 4
        for column in range(0, width - 3, 4):
            put_painted(
                out, 3 * (row * width + column), paint, start, dabs, column, sums, 4 * column
            )


@inner
def _pick(art: Any, scene: Any, game: int, screen: Array, picks: Array) -> None:
    camera = scene[0][game]
    _objects(art, camera, scene[1][game], screen, _room(art, camera, screen, picks), picks)


@compiled
def sketch(art: Any, gains: Array, scene: Any, screen: Array, picks: Array, out: Array) -> None:
    """Fill `out` [B, H, W, 3]."""
    for game in range(len(out)):
        _pick(art, scene, game, screen, picks)
        put_sketch(art[3], gains, picks, out[game])


@compiled
def frames(
    art: Any, gains: Array, scene: Any, screen: Array, picks: Array, painting: Any, out: Array
) -> None:
    """Fill `out` [B, H, W, 3] with the sketch under its paint."""
    for game in range(len(out)):
        _pick(art, scene, game, screen, picks)
        put_frame(art[3], gains, picks, painting, game, out[game])
