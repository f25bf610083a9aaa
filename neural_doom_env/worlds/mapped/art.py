"""Doom's fixed art, as it was learned from frames; and a map, dressed in it by its names."""

from typing import NamedTuple

import numpy as np

from neural_doom_env.errors import UserError
from neural_doom_env.game.maps.records import NO_TEXTURE, Line, Map
from neural_doom_env.kernels.drawing.camera import CONTRAST
from neural_doom_env.kernels.drawing.fields import SIDE
from neural_doom_env.support.storage import Record

SKY = "F_SKY1"
FLICKERING = (1, 2, 3, 4, 8, 12, 13, 17)  # sectors' specials. How each does is learned
_MOST_NAMED = 12


class Art(NamedTuple):
    pictures: np.ndarray  # [P, PICTURE] int32
    texels: np.ndarray  # uint8
    poses: np.ndarray  # [KINDS, *SITUATIONS] int32, or 0 for nothing
    looks: np.ndarray  # [poses, SIDES] int32: pictures
    shades: np.ndarray  # [SHADES + 1, COLOURS, 3] uint8
    bar: np.ndarray  # [WIDTH, BAR] uint8: the status bar's background
    basis: np.ndarray  # float32: of the latents that an agent may observe


class Names(Record, frozen=True):
    """The pictures of one game's WAD. Another may use the same names for others."""

    sha256: str
    textures: dict[str, int]
    flats: dict[str, int]
    skies: dict[str, int]  # by the first map that has each


def dress(level: Map, name: str, names: Names) -> tuple[np.ndarray, np.ndarray]:
    """-> its sides [L, 2, SIDE] and its planes [S, PLANE]."""
    sky = max((x for x in names.skies if x <= name and x[0] == name[0]), default=min(names.skies))
    textures = names.flats | names.textures | {NO_TEXTURE: 0, "": 0}
    flats, missing = names.textures | names.flats | {SKY: -names.skies[sky]}, set[str]()

    def number(known: dict[str, int], picture: str) -> int:
        if picture.upper() not in known:
            missing.add(picture)
        return known.get(picture.upper(), 0)

    def side(line: Line, index: int) -> tuple[int, ...]:
        if index < 0:
            return (0,) * len(SIDE)
        own, first, last = level.sides[index], level.vertices[line.v1], level.vertices[line.v2]
        parts = (
            number(textures, x) for x in (own.texturetop, own.texturebottom, own.texturemiddle)
        )
        light = CONTRAST * ((first.x == last.x) - (first.y == last.y))
        return own.offsetx, own.offsety, *parts, line.dontpegtop, line.dontpegbottom, light

    sides = np.array([[side(x, x.sidefront), side(x, x.sideback)] for x in level.lines], object)
    planes = [
        (number(flats, x.texturefloor), number(flats, x.textureceiling)) for x in level.sectors
    ]
    if missing:
        listed = ", ".join(sorted(missing)[:_MOST_NAMED]) + ", …" * (len(missing) > _MOST_NAMED)
        raise UserError(
            f'{name} has art that the base has not learned: {listed}. obs_type="state" needs none'
        )
    return sides.clip(-(2**15), 2**15 - 1).astype(np.int16), np.c_[planes, _lights(level)].astype(
        np.int16
    )


def _lights(level: Map) -> np.ndarray:
    """Each sector's; and how far a flicker lowers it, which is to its darkest neighbour's."""
    lights = np.array([min(max(x.lightlevel, 0), 255) for x in level.sectors])
    darkest = lights.copy()
    for line in (x for x in level.lines if x.sideback >= 0):
        pair = [level.sides[x].sector for x in (line.sidefront, line.sideback)]
        darkest[pair] = np.minimum(darkest[pair], lights[pair].min())
    flickers = np.array([x.special in FLICKERING for x in level.sectors])
    return np.c_[lights, flickers * (lights - darkest * (darkest < lights))]
