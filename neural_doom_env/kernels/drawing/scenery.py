"""One column of the sketch: a ray over the blockmap, past walls, floors, ceilings and sky.

A `sheet` is one game's (pixels, depths, levels, owners), each [width, height]. A floor has the
depth of its far edge, so that it hides no feet. The last two are for ViZDoom's depth and label
buffers, and have no rows unless they are wanted.
"""

import math
from typing import Any

import numpy as np
from numba import int32, uint64

from neural_doom_env.kernels.cache import inlined, whole
from neural_doom_env.kernels.drawing.camera import (
    FINE,
    FLOOR_LEVEL,
    GLARE,
    WALL_LEVEL,
    Camera,
    level_of,
    row_at,
    shade_in,
    shade_of,
)
from neural_doom_env.kernels.drawing.fields import (
    CLEAR,
    FLAT,
    FLICKERS,
    OF_FLATS,
    PICTURE,
    PLANE,
    SHADE_UNIT,
    SIDE,
    SKY_COLUMNS,
    SKY_FOCAL,
    SKY_ROWS,
)
from neural_doom_env.kernels.fields import BLOCK, FAR, GRID, LINE, SECTOR
from neural_doom_env.kernels.geometry import Ground, column_of, offset_from, row_of

Sheet = tuple[Any, Any, Any, Any]
# The art's (pictures, texels), and the map's (sides, planes).
Looks = tuple[Any, Any, Any, Any]
Ray = tuple[Camera, float, float]  # with how far it goes on the map for each unit of depth
# A column's pixels and depths, the depth to draw at, whether it is behind a line with holes, and
# its levels and owners.
Pen = tuple[Any, Any, float, bool, Any, Any]

_MOST_LINES = 128


@inlined
def draw_column(
    ground: Ground, looks: Looks, camera: Camera, column: int, sheet: Sheet
) -> tuple[float, int]:
    """From near to far -> the depth past which nothing shows, and a flickering sector or -1."""
    lines, lists, _ = ground
    x, y, _, cos, sin, _, low, focal, _, middle = camera
    slope = (column - middle) / focal
    dx, dy = cos + slope * sin + 1e-9, sin - slope * cos + 1e-9
    ray, high, depth, met = (camera, dx, dy), 0, 0.0, 0
    across, up, grated, flickering = column_of(lists, x), row_of(lists, y), False, -1
    to_x = (lists[GRID.x] + (across + (dx > 0)) * BLOCK - x) / dx
    to_y = (lists[GRID.y] + (up + (dy > 0)) * BLOCK - y) / dy
    each_x, each_y = BLOCK / abs(dx), BLOCK / abs(dy)
    while high < low and 0 <= across < lists[GRID.columns] and 0 <= up < lists[GRID.rows]:
        cell, leaves = GRID.cells + across * lists[GRID.rows] + up, min(to_x, to_y)
        nearest, number, ahead = FAR, -1, 0
        for place in range(uint64(lists[cell]), uint64(lists[cell + 1])):
            line = lines[uint64(lists[place])]
            first = (line[LINE.x1] - x) * dy - (line[LINE.y1] - y) * dx
            last = (line[LINE.x2] - x) * dy - (line[LINE.y2] - y) * dx
            own = offset_from(line, x, y) / (last - first)
            # No branch could be foreseen here, so there is none.
            meets = ((first > 0) != (last > 0)) & (depth < own) & (own <= leaves)
            is_nearer, ahead = meets & (own <= nearest), ahead + meets
            number += is_nearer * (lists[place] - number)
            nearest = min(nearest, own if meets else FAR)
        if ahead and met < _MOST_LINES:
            depth, met = nearest, met + 1
            behind = whole(offset_from(lines[number], x, y) < 0)
            sector = whole(lines[number, LINE.front + behind])
            if sector >= 0:
                pen = (
                    sheet[0][column],
                    sheet[1][column],
                    depth,
                    grated,
                    sheet[2][column],
                    sheet[3][column],
                )
                high, low = _draw_up_to(ground, looks, ray, pen, number, behind, high, low)
                grated |= looks[2][number, behind, SIDE.middle] > 0
                if flickering < 0 and looks[3][sector, PLANE.flickers]:
                    flickering = sector
        if ahead > 1 and met < _MOST_LINES:
            continue
        if to_x < to_y:
            across, to_x = across + (1 if dx > 0 else -1), to_x + each_x
        else:
            up, to_y = up + (1 if dy > 0 else -1), to_y + each_y
    for row in range(high, low):  # outside the map
        sheet[0][column, row], sheet[1][column, row] = 0, FAR
        if sheet[2].shape[1]:
            sheet[2][column, row], sheet[3][column, row] = 0, 0
    return depth, flickering


@inlined
def _draw_up_to(
    ground: Ground, looks: Looks, ray: Ray, pen: Pen, number: int, behind: int, high: int, low: int
) -> tuple[int, int]:
    """One side of a line, and the sector before it -> the rows that are still open."""
    (lines, _, sectors), (camera, dx, dy), planes = ground, ray, looks[3]
    line, x, y, depth = lines[number], camera[0], camera[1], pen[2]
    near, far = whole(line[LINE.front + behind]), whole(line[LINE.back - behind])
    side, plane = looks[2][number, behind], planes[near]
    floor, ceiling = 1.0 * sectors[near, SECTOR.floor], 1.0 * sectors[near, SECTOR.ceiling]
    sill, lintel = floor, ceiling
    if far >= 0:
        sill, lintel = 1.0 * sectors[far, SECTOR.floor], 1.0 * sectors[far, SECTOR.ceiling]
        if plane[PLANE.ceiling] < 0 and planes[far, PLANE.ceiling] < 0:  # no wall hangs in the sky
            ceiling = lintel
    nearness = 1 / depth
    top = row_at(camera, ceiling, nearness, high, low)
    bottom = row_at(camera, floor, nearness, top, low)
    _draw_plane(looks, ray, pen, plane, plane[PLANE.ceiling], ceiling, high, top)
    _draw_plane(looks, ray, pen, plane, plane[PLANE.floor], floor, bottom, low)
    high = row_at(camera, lintel, nearness, top, bottom)
    low = row_at(camera, sill, nearness, high, bottom)
    if far >= 0 and top == high and low == bottom and not side[SIDE.middle]:
        return high, low

    start = LINE.x2 if behind else LINE.x1
    along = math.sqrt((x + depth * dx - line[start]) ** 2 + (y + depth * dy - line[start + 1]) ** 2)
    length = math.sqrt((line[LINE.x2] - line[LINE.x1]) ** 2 + (line[LINE.y2] - line[LINE.y1]) ** 2)
    along *= math.floor(length + 0.5) / length  # a wall has a whole number of texels
    shade = SHADE_UNIT * shade_of(plane[PLANE.light] + side[SIDE.light], nearness)
    wall = whole(math.floor(along + side[SIDE.x])), shade + FLICKERS * (plane[PLANE.flickers] > 0)
    heights, shift = looks[0][:, PICTURE.height], side[SIDE.y]
    if far >= 0:
        edge = ceiling if side[SIDE.top_hangs] else lintel + heights[side[SIDE.top]]
        _draw_wall(looks, camera, pen, wall, side[SIDE.top], edge + shift, top, high, False)
        edge = ceiling if side[SIDE.bottom_stands] else sill
        _draw_wall(looks, camera, pen, wall, side[SIDE.bottom], edge + shift, low, bottom, False)
    picture = side[SIDE.middle]
    edge = max(floor, sill) + heights[picture] if side[SIDE.bottom_stands] else min(ceiling, lintel)
    if far < 0:
        _draw_wall(looks, camera, pen, wall, picture, edge + shift, top, bottom, False)
        return low, low
    if picture:
        for row in range(high, 0 if pen[3] else low):
            pen[1][row] = FAR
        top = row_at(camera, edge + shift, nearness, high, low)
        bottom = row_at(camera, edge + shift - heights[picture], nearness, top, low)
        _draw_wall(looks, camera, pen, wall, picture, edge + shift, top, bottom, True)
    return high, low


@inlined
def _draw_wall(
    looks: Looks,
    camera: Camera,
    pen: Pen,
    wall: tuple[int, int],
    picture: int,
    edge: float,
    first: int,
    end: int,
    has_holes: bool,
) -> None:
    """`edge` is the height of the texture's top."""
    if first >= end:
        return
    own, (pixels, depths, depth, is_behind, _, _) = looks[0][picture], pen
    height, stride = own[PICTURE.height], depth / camera[8]
    start = own[PICTURE.start] + wall[0] % own[PICTURE.width] * height
    period = FINE * height
    down = whole(FINE * (edge - camera[2] + (first + 1 - camera[5]) * stride)) % period
    step = whole(FINE * stride) % period
    for row in range(uint64(first), uint64(end)):  # an unsigned index needs no test of its sign
        colour = looks[1][uint64(start + (down >> 16))]
        down += step - period * (down + step >= period)
        if not ((has_holes and colour == CLEAR) or (is_behind and depths[row] < depth)):
            pixels[row], depths[row] = colour + wall[1], depth
    for row in range(first, min(end, len(pen[4]))):
        if depths[row] == np.float32(depth):
            pen[4][row], pen[5][row] = level_of(camera, depth / WALL_LEVEL), 0


@inlined
def _mask_of(size: int) -> int:
    """A wall's texture may serve as a flat, and then it repeats at a power of two."""
    for shift in (1, 2, 4, 8):
        size |= size >> shift
    return size >> 1


@inlined
def _draw_plane(
    looks: Looks, ray: Ray, pen: Pen, plane: Any, picture: int, z: float, first: int, end: int
) -> None:
    """Behind a line with holes, it takes each run of rows that shows."""
    while first < end:
        stop = first if pen[3] else end
        while stop < end and pen[1][stop] >= pen[2]:
            stop += 1
        if picture < 0:
            _draw_sky(looks, ray, pen, looks[0][-picture], first, stop)
        else:
            _draw_flat(looks, ray, pen, plane, looks[0][picture], z, first, stop)
        first = stop + 1


@inlined
def _look_up(texels: Any, start: int, pixels: Any, first: int, end: int) -> None:
    """Places in a picture become its colours. With this apart, other loops fill a CPU's vectors."""
    own = texels[start:]
    for row in range(uint64(first), uint64(end)):
        pixels[row] = own[pixels[row]]


@inlined
def _draw_sky(looks: Looks, ray: Ray, pen: Pen, own: Any, first: int, end: int) -> None:
    (camera, dx, dy), (pixels, depths, _, _, levels, owners) = ray, pen
    column = whole(math.floor(math.atan2(dy, dx) * (SKY_COLUMNS / 2 / math.pi)))
    for row in range(uint64(first), uint64(end)):
        down: Any = (int32(row) + 1 - camera[5]) * (SKY_FOCAL / camera[8]) + SKY_ROWS / 2
        pixels[row], depths[row] = min(max(int32(down), int32(0)), int32(SKY_ROWS - 1)), FAR
    start = own[PICTURE.start] + column % own[PICTURE.width] * SKY_ROWS
    _look_up(looks[1], start, pixels, first, end)
    for row in range(first, min(end, len(levels))):
        levels[row], owners[row] = level_of(camera, FAR), 0


@inlined
def _draw_flat(
    looks: Looks, ray: Ray, pen: Pen, plane: Any, own: Any, z: float, first: int, end: int
) -> None:
    (camera, dx, dy), (pixels, depths, depth, _, levels, owners) = ray, pen
    reach, rise = max(abs(z - camera[2]), 1.0) * camera[8], first - camera[5]
    dx, dy = dx + camera[4] / camera[7], dy - camera[3] / camera[7]  # Doom's are a column off
    x, y, height = camera[0] + FLAT * FINE, FLAT * FINE - camera[1], own[PICTURE.height]
    across, down = _mask_of(own[PICTURE.width]), _mask_of(height)
    for row in range(uint64(first), uint64(end)):
        far: Any = reach / (abs(rise + int32(row - uint64(first)) + 0.5) + 1e-4)
        pixels[row] = (int32(x + far * dx) & across) * height + (int32(y - far * dy) & down)
    _look_up(looks[1], own[PICTURE.start], pixels, first, end)
    glare, more = whole(GLARE * rise * (1 / reach)), whole(GLARE * (1 / reach))
    light, flickers = plane[PLANE.light], FLICKERS * (plane[PLANE.flickers] > 0)
    for row in range(uint64(first), uint64(end)):
        shade = shade_in(light, abs(glare + whole(row - uint64(first)) * more))
        pixels[row], depths[row] = pixels[row] + SHADE_UNIT * shade + flickers, depth
    for row in range(first, min(end, len(levels))):
        far = reach / (abs(row - camera[5] + 0.5) + 1e-4)
        levels[row], owners[row] = whole(min(max(far / FLOOR_LEVEL - 1.5, 0.0), 255.0)), OF_FLATS
