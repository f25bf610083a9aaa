"""Doom's own map format: a lump of fixed records for each kind."""

import struct
from collections.abc import Iterator, Mapping
from typing import Any

from neural_doom_env.errors import UserError
from neural_doom_env.game.maps.records import Line, Map, Sector, Side, Thing, Vertex, check_limit
from neural_doom_env.game.wad import lump_name

_THING = struct.Struct("<5h")
_NO_SIDE, _NOT_SINGLE = 0xFFFF, 16
_LINE_FLAGS = (
    *("blocking", "blockmonsters", "twosided", "dontpegtop", "dontpegbottom"),
    *("secret", "blocksound", "dontdraw", "mapped"),
)
_THING_BITS = {"skill1": 1, "skill2": 1, "skill3": 2, "skill4": 4, "skill5": 4, "ambush": 8}


def read_binary(lumps: Mapping[str, bytes]) -> Map:
    if "BEHAVIOR" in lumps:
        raise UserError("it is in Hexen's binary format: save it as UDMF")

    def rows(lump: str, kind: str, layout: str) -> Iterator[tuple[Any, ...]]:
        if lump not in lumps or len(lumps[lump]) % struct.calcsize(layout):
            raise UserError(f"its {lump} is missing, or cut short")
        check_limit(kind, len(lumps[lump]) // struct.calcsize(layout))
        for row in struct.iter_unpack(layout, lumps[lump]):
            yield tuple(lump_name(x) if isinstance(x, bytes) else x for x in row)

    return Map(
        "doom",
        [Vertex(*row) for row in rows("VERTEXES", "vertex", "<2h")],
        [_line(*row) for row in rows("LINEDEFS", "linedef", "<7H")],
        [Side(row[-1], *row[:-1]) for row in rows("SIDEDEFS", "sidedef", "<2h8s8s8sH")],
        [Sector(*row[2:4], *row[:2], *row[4:]) for row in rows("SECTORS", "sector", "<2h8s8s3h")],
        [_thing(*row) for row in rows("THINGS", "thing", _THING.format) if row[3]],
    )


def _line(v1: int, v2: int, bits: int, special: int, tag: int, front: int, back: int) -> Line:
    flags: Any = {name: bool(bits >> place & 1) for place, name in enumerate(_LINE_FLAGS)}
    return Line(v1, v2, front, -1 if back == _NO_SIDE else back, special, tag or -1, tag, **flags)


def _thing(x: int, y: int, angle: int, kind: int, bits: int) -> Thing:
    flags: Any = {name: bool(bits & bit) for name, bit in _THING_BITS.items()}
    return Thing(x, y, kind, angle, single=not bits & _NOT_SINGLE, **flags)


def write_things(things: list[Thing]) -> bytes:
    """Their places become whole numbers."""

    def bits(thing: Thing) -> int:
        own = {bit for name, bit in _THING_BITS.items() if getattr(thing, name)}
        return sum(own) + _NOT_SINGLE * (not thing.single)

    return b"".join(_THING.pack(round(x.x), round(x.y), x.angle, x.type, bits(x)) for x in things)
