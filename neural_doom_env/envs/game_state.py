"""What `DoomGame.get_state` returns, with ViZDoom's names."""

from collections import namedtuple
from typing import Any, NamedTuple

import numpy as np
from scipy.ndimage import find_objects

from neural_doom_env.envs.extras import is_on
from neural_doom_env.kernels.drawing.fields import OF_FLATS, OF_WEAPON
from neural_doom_env.kernels.fields import KIND, LINE, OBJECT, PLAYER, SECTOR

# Each screen format's channels, of red, green, blue and an opaque alpha.
FORMATS = {
    **{"RGB24": (0, 1, 2), "BGR24": (2, 1, 0), "CRCGCB": (0, 1, 2), "CBCGCR": (2, 1, 0)},
    **{"RGBA32": (0, 1, 2, 3), "ARGB32": (3, 0, 1, 2), "BGRA32": (2, 1, 0, 3)},
    **{"ABGR32": (3, 2, 1, 0), "GRAY8": (0,)},
}
_CATEGORIES = ("", "Monster", "Item", "Explosive", "Decoration")  # by group


class Object(NamedTuple):
    """A world keeps no velocity for what walks or flies, as the engine keeps none for walkers."""

    id: int
    name: str
    category: str
    position_x: float
    position_y: float
    position_z: float
    angle: float
    pitch: float
    roll: float
    velocity_x: float
    velocity_y: float
    velocity_z: float


# Its value in the buffer, its box, and all that an Object has.
_BOX = ("value", "x", "y", "width", "height")
Label = namedtuple("Label", [*_BOX, *(f"object_{x}" for x in Object._fields)])  # type: ignore[misc]


class Line(NamedTuple):
    x1: float
    y1: float
    x2: float
    y2: float
    is_blocking: bool


class Sector(NamedTuple):
    floor_height: float
    ceiling_height: float
    lines: list[Line]


class GameState(NamedTuple):
    number: int
    tic: int
    game_variables: np.ndarray | None
    screen_buffer: np.ndarray
    depth_buffer: np.ndarray | None
    labels_buffer: np.ndarray | None
    labels: list[Label] | None
    objects: list[Object] | None
    sectors: list[Sector] | None
    automap_buffer: None = None
    audio_buffer: None = None
    notifications_buffer: None = None


def state_of(envs: Any, seen: Any, entries: dict[str, str], number: int, tic: int) -> GameState:
    """Of a batch of one, whose observation is `seen`."""
    world = envs.simulator
    depth, labels = (seen[x][0, ..., 0] if x in seen else None for x in ("depth", "labels"))
    objects = _objects(world) if is_on(entries.get("objectsinfoenabled")) else None
    return GameState(
        number,
        tic,
        seen["gamevariables"][0].astype(float) if "gamevariables" in seen else None,
        _screen(seen["screen"][0], entries["screenformat"].upper()),
        depth,
        labels,
        None if labels is None else _labels(world, labels),
        objects,
        _sectors(world) if is_on(entries.get("sectorsinfoenabled")) else None,
    )


def _screen(frame: np.ndarray, layout: str) -> np.ndarray:
    if layout == "GRAY8":
        return frame[..., 0]
    planes = [frame[..., x] if x < 3 else np.full_like(frame[..., 0], 255) for x in FORMATS[layout]]
    return np.stack(planes, 0 if layout.startswith("C") else -1)


def _player(world: Any) -> Object:
    x, y, z, angle, *velocity, pitch = world.games.player[0, : PLAYER.last_x].tolist()
    angles = np.degrees([angle, pitch, 0]).tolist()
    return Object(0, "DoomPlayer", "Self", x, y, z, *angles, *velocity)


def _object(world: Any, slot: int) -> Object:
    own = world.games.objects[0, slot].tolist()
    kind = int(own[OBJECT.kind] or own[OBJECT.was])  # a burst has the name of its missile
    category = _CATEGORIES[int(world.rules.kinds[kind, KIND.group])]
    motion = *own[OBJECT.x : OBJECT.angle], np.degrees(own[OBJECT.angle]).item(), 0.0, 0.0
    name, velocity = world.base.vocabulary.kinds[kind], (own[OBJECT.vx], own[OBJECT.vy], 0.0)
    return Object._make((int(own[OBJECT.id]) + 1, name, category, *motion, *velocity))


def _objects(world: Any) -> list[Object]:
    slots = np.flatnonzero(world.games.objects[0, :, OBJECT.kind]).tolist()
    return [_player(world), *(_object(world, slot) for slot in slots)]


def _labels(world: Any, buffer: np.ndarray) -> list[Label]:
    labels = []
    for value, box in enumerate(find_objects(buffer), 1):
        if box and value > OF_FLATS:
            (rows, columns), slot = box, world.canvas.labelled[0, value]
            own = _player(world) if value == OF_WEAPON else _object(world, slot)
            size = columns.stop - columns.start, rows.stop - rows.start
            labels.append(Label._make((value, columns.start, rows.start, *size, *own)))
    return labels


def _sectors(world: Any) -> list[Sector]:
    lines, lists = (x[world.games.row[0]] for x in world.batch.atlas.maps[:2])
    rows = [Line._make((*x[: LINE.front], bool(x[LINE.stops_all]))) for x in lines.tolist()]
    sectors = []
    for own in world.games.sectors[0].tolist():
        numbers = lists[int(own[SECTOR.first]) : int(own[SECTOR.end])]
        sectors.append(Sector(own[SECTOR.floor], own[SECTOR.ceiling], [rows[x] for x in numbers]))
    return sectors
