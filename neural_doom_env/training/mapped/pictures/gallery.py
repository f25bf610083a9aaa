"""Each texture, flat and sky of a game, and each shade of its colours, photographed in the engine.

Every texel covers a few pixels, so one frame in full light gives a picture exactly. Only the list
of names is taken from the WAD.
"""

import itertools
from contextlib import closing
from pathlib import Path

import numpy as np

from neural_doom_env.game.config_file import Game
from neural_doom_env.game.engine import Engine
from neural_doom_env.game.maps.records import Line, Map, Sector, Side, Vertex
from neural_doom_env.game.maps.things import new_thing
from neural_doom_env.game.wad import lump_name, map_names, read_directory, read_lumps
from neural_doom_env.kernels.drawing.camera import CONTRAST, TALL, shade_of
from neural_doom_env.kernels.drawing.fields import (
    CLEAR,
    COLOURS,
    FLAT,
    SHADES,
    SKY_COLUMNS,
    SKY_FOCAL,
    SKY_ROWS,
)
from neural_doom_env.kernels.eyes import EYE
from neural_doom_env.training.mapped.pictures.booth import Palette, camera, room, with_backdrops
from neural_doom_env.worlds.mapped.art import SKY

Photos = dict[str, np.ndarray]  # by name: colours' numbers [width, height]

_FOCAL, _HORIZON = 640, 480  # in pixels
_AWAY, _WIDEST, _TALLEST = 320, 512, 160  # of the wall
_NEW_SKIES = ("E1M1", "E2M1", "E3M1", "E4M1", "MAP01", "MAP12", "MAP21")


def names_in(wad: Path) -> tuple[list[str], list[str], list[str]]:
    """Of its textures, of its flats, and of the maps that begin a new sky."""
    directory, textures = read_directory(wad), list[str]()
    for _, table in read_lumps(wad, [x for x in directory if x.name in ("TEXTURE1", "TEXTURE2")]):
        starts = np.frombuffer(table, "<i4", int.from_bytes(table[:4], "little"), 4)
        textures += [lump_name(table[start : start + 8]) for start in starts]
    first, last = ([x.name for x in directory].index(x) for x in ("F_START", "F_END"))
    skies = [x for x in _NEW_SKIES if x in map_names(wad)]
    return textures, [x.name for x in directory[first:last] if x.size], skies


def measure_shades(game: Game) -> np.ndarray:
    """[SHADES + 1, COLOURS, 3]"""
    lights = {shade_of(light + CONTRAST, 1 / _AWAY): light for light in range(254, 0, -4)}
    with closing(camera(game, 2 * _FOCAL)) as engine:
        frames = [_shoot(engine, _hall("CARD", "CARD", lights[x])) for x in range(SHADES)]
        engine.command("give InvulnerabilitySphere")
        engine.act(0)
        frames.append(_frame(engine))
    return np.stack(
        [_wall(x)[:FLAT, : COLOURS // FLAT].swapaxes(0, 1).reshape(-1, 3) for x in frames]
    )


def photograph(
    game: Game, colours: np.ndarray, walls: list[str], floors: list[str], maps: list[str]
) -> tuple[Photos, Photos, Photos]:
    """Those textures, those flats, and those maps' skies."""
    palette, textures, flats = Palette(colours), Photos(), Photos()
    with closing(camera(game, 2 * _FOCAL)) as engine:
        for texture, flat in itertools.zip_longest(walls, floors, fillvalue="CARD"):
            frame = _shoot(engine, _hall(texture, flat))
            textures[texture] = _one_tile(_cropped(palette.numbers(_wall(frame))))
            flats[flat] = palette.numbers(_floor(frame))
        skies = {x: _one_tile(palette.numbers(_sky(engine, x)), 0.95) for x in maps}
    return {x: textures[x] for x in walls}, {x: flats[x] for x in floors}, skies


def _hall(texture: str, flat: str, light: int = 255) -> Map:
    """The texture hangs across it once, before a backdrop that shows its holes."""
    corners = [Vertex(x, y) for x in (-64, _AWAY, 2 * _AWAY) for y in (_WIDEST / 2, -_WIDEST / 2)]
    walls = ((1, 0, 0), (0, 2, 0), (3, 1, 0), (2, 4, 1), (4, 5, 1), (5, 3, 1))
    lines = [*(Line(*x, blocking=True) for x in walls), Line(2, 3, 2, 3, twosided=True)]
    sides = [
        Side(x, texturemiddle=y)
        for x, y in ((0, "ALLCLEAR"), (1, "ALLCLEAR"), (0, texture), (1, "-"))
    ]
    sectors = [Sector(x, "ALLCLEAR", 0, _TALLEST, y) for x, y in ((flat, light), ("ALLCLEAR", 255))]
    return Map("doom", corners, lines, sides, sectors, [new_thing("Player", 0, 0, 0)])


def _shoot(engine: Engine, level: Map, name: str = "BOOTH") -> np.ndarray:
    engine.start(0, with_backdrops(name, level))
    return _frame(engine)


def _frame(engine: Engine) -> np.ndarray:
    view = engine.view()
    assert view
    return view.frame


def _at(frame: np.ndarray, right: np.ndarray, down: np.ndarray) -> np.ndarray:
    """The pixels in some directions, given as slopes."""
    rows = np.rint(_HORIZON - 0.75 + TALL * _FOCAL * down).astype(int).clip(0, len(frame) - 1)
    return frame[rows, np.rint(_FOCAL * (1 + right)).astype(int).clip(0, 2 * _FOCAL - 1)]


def _wall(frame: np.ndarray) -> np.ndarray:
    across, down = np.mgrid[:_WIDEST, :_TALLEST] + 0.5
    return _at(frame, (across - _WIDEST / 2) / _AWAY, (down + EYE - _TALLEST) / _AWAY)


def _floor(frame: np.ndarray) -> np.ndarray:
    ahead, right = np.mgrid[:FLAT, :FLAT] + 0.5
    ahead += FLAT * (1 + (ahead < 4))  # the nearest whole tile in view
    return _at(frame, right / ahead, EYE / ahead)


def _cropped(texels: np.ndarray) -> np.ndarray:
    return texels[:, : np.flatnonzero((texels != CLEAR).any(0)).max(initial=0) + 1]


def _one_tile(texels: np.ndarray, alike: float = 1.0) -> np.ndarray:
    """The fewest columns that repeat, in such a share of their texels."""
    widths = (2**x for x in range(len(texels).bit_length() - 1))
    repeats = (x for x in widths if (texels[x:] == texels[:-x]).mean() >= alike)
    return texels[: next(repeats, None)]


def _sky(engine: Engine, name: str) -> np.ndarray:
    """All round. The walls are so far off that they hide less than a texel."""
    angles, down = np.mgrid[:SKY_COLUMNS, :SKY_ROWS] + 0.5
    quarters = []
    for quarter in range(4):
        level = room(
            Sector(SKY, SKY, 0, 56), 16_000, [new_thing("Player", 0, 0, 45 + 90 * quarter)]
        )
        right = np.tan(np.pi / 4 - 2 * np.pi * angles[: SKY_COLUMNS // 4] / SKY_COLUMNS)
        slope = (down[: SKY_COLUMNS // 4] - SKY_ROWS / 2) / SKY_FOCAL
        quarters.append(
            _at(_shoot(engine, level, name), right, np.where(abs(slope) < 0.006, -0.006, slope))
        )
    return np.concatenate(quarters)
