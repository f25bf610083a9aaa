"""Doom's own map format, and Hexen's: a lump of fixed records for each kind."""

import struct
from collections.abc import Iterator, Mapping
from typing import Any

from msgspec.structs import replace

from neural_doom_env.errors import UserError
from neural_doom_env.game.maps.records import Line, Map, Sector, Side, Thing, Vertex, check_limit
from neural_doom_env.game.wad import lump_name

_THING, _HEXEN_THING = struct.Struct("<5h"), struct.Struct("<7h6x")
_HEXEN_SINGLE, _REPEATS, _MONSTERS_TOO = 0x100, 0x200, 0x2000
_TRIGGERS = ("playercross", "playeruse", "monstercross", "impact", "playerpush", "impact")
_NO_SIDE, _NOT_SINGLE = 0xFFFF, 16
_LINE_FLAGS = (
    *("blocking", "blockmonsters", "twosided", "dontpegtop", "dontpegbottom"),
    *("secret", "blocksound", "dontdraw", "mapped"),
)
_THING_BITS = {"skill1": 1, "skill2": 1, "skill3": 2, "skill4": 4, "skill5": 4, "ambush": 8}


def read_binary(lumps: Mapping[str, bytes]) -> Map:
    def rows(lump: str, kind: str, layout: str) -> Iterator[tuple[Any, ...]]:
        if lump not in lumps or len(lumps[lump]) % struct.calcsize(layout):
            raise UserError(f"its {lump} is missing, or cut short")
        check_limit(kind, len(lumps[lump]) // struct.calcsize(layout))
        for row in struct.iter_unpack(layout, lumps[lump]):
            yield tuple(lump_name(x) if isinstance(x, bytes) else x for x in row)

    if is_hexen := "BEHAVIOR" in lumps:
        lines = [_hexen_line(*row) for row in rows("LINEDEFS", "linedef", "<3H6B2H")]
        things = [_hexen_thing(*row) for row in rows("THINGS", "thing", _HEXEN_THING.format)]
    else:
        lines = [_line(*row) for row in rows("LINEDEFS", "linedef", "<7H")]
        things = [_thing(*row) for row in rows("THINGS", "thing", _THING.format)]
    return Map(
        "zdoom" if is_hexen else "doom",
        [Vertex(*row) for row in rows("VERTEXES", "vertex", "<2h")],
        [x for x in lines if x.sidefront != _NO_SIDE],  # editors leave such strays outside
        [Side(row[-1], *row[:-1]) for row in rows("SIDEDEFS", "sidedef", "<2h8s8s8sH")],
        [Sector(*row[2:4], *row[:2], *row[4:]) for row in rows("SECTORS", "sector", "<2h8s8s3h")],
        [x for x in things if x.type],
    )


def _line(v1: int, v2: int, bits: int, special: int, tag: int, front: int, back: int) -> Line:
    flags: Any = {name: bool(bits >> place & 1) for place, name in enumerate(_LINE_FLAGS)}
    return Line(v1, v2, front, -1 if back == _NO_SIDE else back, special, tag or -1, tag, **flags)


def _thing(x: int, y: int, angle: int, kind: int, bits: int) -> Thing:
    flags: Any = {name: bool(bits & bit) for name, bit in _THING_BITS.items()}
    return Thing(x, y, kind, angle, single=not bits & _NOT_SINGLE, **flags)


def _hexen_line(v1: int, v2: int, bits: int, special: int, *rest: int) -> Line:
    own: Any = {f"arg{number}": x for number, x in enumerate(rest[:5])}
    trigger = (*_TRIGGERS, "playeruse", "playerpush")[bits >> 10 & 7]
    if special:
        own |= {trigger: True, "repeatspecial": bool(bits & _REPEATS)}
    if special and bits & _MONSTERS_TOO and trigger in _TRIGGERS[:2]:
        own[trigger.replace("player", "monster")] = True
    return replace(_line(v1, v2, bits, special, 0, *rest[5:]), **own)


def _hexen_thing(tag: int, x: int, y: int, height: int, angle: int, kind: int, bits: int) -> Thing:
    single = bool(bits & _HEXEN_SINGLE)
    return replace(_thing(x, y, angle, kind, bits), id=tag, height=height, single=single)


def write_things(things: list[Thing], is_hexen: bool = False) -> bytes:
    """Their places become whole numbers."""

    def packed(x: Thing) -> bytes:
        bits = sum({bit for name, bit in _THING_BITS.items() if getattr(x, name)})
        place = round(x.x), round(x.y)
        if is_hexen:
            own = round(x.height), x.angle, x.type, bits + _HEXEN_SINGLE * x.single
            return _HEXEN_THING.pack(x.id, *place, *own)
        return _THING.pack(*place, x.angle, x.type, bits + _NOT_SINGLE * (not x.single))

    return b"".join(map(packed, things))
