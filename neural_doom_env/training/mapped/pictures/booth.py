"""A room in the real game where art is photographed, and the album that keeps the results."""

from typing import Any

import numpy as np
from msgspec.structs import replace

from neural_doom_env.game.config_file import Game
from neural_doom_env.game.engine import Engine
from neural_doom_env.game.maps import source
from neural_doom_env.game.maps.records import Line, Map, Sector, Side, Thing, Vertex
from neural_doom_env.kernels.drawing.fields import CLEAR, COLOURS, FLAT
from neural_doom_env.kernels.fields import BUTTONS

# Flats of our own: two backdrops, and a card with each of the engine's colours.
_OWN = {
    "FF_START": b"",
    "ALLBLACK": bytes(FLAT**2),
    "ALLCLEAR": bytes([CLEAR]) * FLAT**2,
    "CARD": bytes(range(COLOURS)) * (FLAT**2 // COLOURS),
    "FF_END": b"",
}
_HIDDEN = ("hud", "weapon", "messages", "decals", "particles", "effectssprites", "screenflashes")


def camera(game: Game, width: int, labels: bool = False) -> Engine:
    settings = (*((f"render{x}", "false") for x in _HIDDEN), ("gameargs", "+sv_cheats 1"))
    kept = (x for x in game.scenario.settings or () if x[0] == "doommap")
    own = replace(game.scenario, settings=(*settings, *kept), width=width, height=width * 3 // 4)
    return Engine(
        replace(own, actions=((),)), labels, wad=game.wad, arena=game.arena, buttons=BUTTONS
    )


def room(sector: Sector, reach: int, things: list[Thing]) -> Map:
    """A square, with walls like its floor."""
    corners = [Vertex(reach * x, reach * y) for x, y in ((1, 1), (1, -1), (-1, -1), (-1, 1))]
    lines = [Line(n, (n + 1) % 4, 0, blocking=True) for n in range(4)]
    return Map(
        "doom", corners, lines, [Side(0, texturemiddle=sector.texturefloor)], [sector], things
    )


def with_backdrops(name: str, level: Map) -> source.MapSource:
    return source.MapSource(name, source.from_map(name, level).lumps | _OWN)


class Palette:
    def __init__(self, colours: np.ndarray) -> None:
        """[COLOURS, 3]. A colour that it lacks is taken for the first."""
        self.colours, self._numbers = colours, np.zeros((256, 256, 256), np.uint8)
        self._numbers[*colours[::-1].T] = np.arange(COLOURS)[::-1]

    def numbers(self, pixels: np.ndarray) -> np.ndarray:
        return self._numbers[*np.moveaxis(pixels, -1, 0)]


class Album:
    """Each picture once. The first is a black texel."""

    def __init__(self, rows: Any = (), texels: Any = b"") -> None:
        """It may go on from another's tables."""
        self._numbers, self._rows, self._texels = dict[object, int](), [*rows], bytearray(texels)
        self.add(np.zeros((1, 1), np.uint8))

    def add(self, texels: np.ndarray, left: int = 0, top: int = 0, glow: int = 0) -> int:
        """[width, height]"""
        if (key := (texels.tobytes(), *texels.shape, left, top, glow)) not in self._numbers:
            self._numbers[key] = len(self._rows)
            self._rows.append((len(self._texels), *key[1:]))
            self._texels += texels.tobytes()
        return self._numbers[key]

    def tables(self) -> tuple[np.ndarray, np.ndarray]:
        return np.array(self._rows, np.int32), np.array(self._texels, np.uint8)
