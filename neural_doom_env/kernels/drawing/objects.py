"""The objects in the sketch: upright pictures, each in the pose that its clocks call for."""

import math
from typing import Any

from neural_doom_env.kernels.cache import inlined, whole
from neural_doom_env.kernels.drawing.camera import OBJECT_LEVEL, Camera, level_of, seen_at, shade_of
from neural_doom_env.kernels.drawing.fields import (
    CLEAR,
    FLICKERS,
    GAIT,
    GLOW,
    LAST,
    OF_OBJECTS,
    PICTURE,
    PLANE,
    SHADE_UNIT,
    SIDES,
)
from neural_doom_env.kernels.drawing.scenery import Sheet
from neural_doom_env.kernels.fields import BURST, OBJECT
from neural_doom_env.kernels.geometry import Ground, sector_at
from neural_doom_env.kernels.launch import spread

NEAREST, _WIDEST = 4, 96  # in map units
_SHADOW = 6  # shades


@inlined
def situation_of(own: Any, now: float) -> tuple[int, int, int, int]:
    """Its place in the table of poses: a kind, or 0 if nothing shows; and then SITUATIONS."""
    kind, last, began = own[OBJECT.kind], LAST.born, own[OBJECT.born_at]
    if kind == 0:
        kind, last = own[OBJECT.was] * (now - began < BURST), LAST.burst
    if own[OBJECT.woke_at] > began:
        last, began = LAST.woke, own[OBJECT.woke_at]
    if own[OBJECT.aimed_at] > 0 and own[OBJECT.aimed_at] >= began:
        last, began = LAST.aimed, own[OBJECT.aimed_at]
    if own[OBJECT.wounded_at] > 0 and own[OBJECT.wounded_at] >= began:
        last, began = LAST.wounded, own[OBJECT.wounded_at]
    age = whole(now - began)
    return whole(kind), last, whole(now == own[OBJECT.moved_at]), min(age, GAIT + age % GAIT)


@inlined
def draw_object(
    ground: Ground,
    art: Any,
    planes: Any,
    camera: Camera,
    own: Any,
    slot: int,
    now: float,
    sheet: Sheet,
    fars: Any,
) -> None:
    """`fars` [width] has the depth beyond which nothing shows in each column."""
    depth, right = seen_at(camera, own[OBJECT.x], own[OBJECT.y])
    if depth < NEAREST or abs(right) > depth * camera[9] / camera[7] + _WIDEST:
        return
    pose = art.poses[situation_of(own, now)]
    if pose == 0:
        return
    bearing = math.atan2(camera[1] - own[OBJECT.y], camera[0] - own[OBJECT.x]) - own[OBJECT.angle]
    side = whole(math.floor(bearing * (SIDES / 2 / math.pi) + 0.5)) % SIDES
    picture = art.pictures[art.looks[pose, side]]
    width, height, scale = picture[PICTURE.width], picture[PICTURE.height], camera[7] / depth
    left = whole(math.floor(camera[9] + (right - picture[PICTURE.left]) * scale))
    end = whole(math.floor(camera[9] + (right - picture[PICTURE.left] + width) * scale))
    stride, glow, shade = depth / camera[8], picture[PICTURE.glow], -1
    top = camera[5] - 1 - (own[OBJECT.z] + picture[PICTURE.top] - camera[2]) / stride
    first, last = max(math.ceil(top + 0.01), 0), min(math.ceil(top + height / stride), camera[6])
    for column in spread(max(left, 0), min(end, len(fars))):
        if depth > fars[column]:
            continue
        if shade < 0:
            plane = planes[max(sector_at(ground, own[OBJECT.x], own[OBJECT.y]), 0)]
            shade = SHADE_UNIT * shade_of(plane[PLANE.light], 1 / depth)
            shade = (shade + FLICKERS * (plane[PLANE.flickers] > 0)) * (glow == GLOW.lit)
        start = picture[PICTURE.start] + (column - left) * width // (end - left) * height
        pixels, depths = sheet[0][column], sheet[1][column]
        for row in range(first, last):
            colour = art.texels[start + min(whole((row - top) * stride), height - 1)]
            if colour == CLEAR or depths[row] < depth:
                continue
            if sheet[2].shape[1]:
                sheet[2][column, row] = level_of(camera, depth / OBJECT_LEVEL)
                sheet[3][column, row] = OF_OBJECTS + slot
            if glow != GLOW.shadow:
                pixels[row], depths[row] = colour + shade, depth
            elif pixels[row] % FLICKERS < FLICKERS - _SHADOW * SHADE_UNIT:
                pixels[row] += _SHADOW * SHADE_UNIT
