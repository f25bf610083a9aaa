"""A map's lines, sectors and things. Names and defaults are UDMF's, whatever it was read from."""

from typing import Annotated

import msgspec

from neural_doom_env.errors import UserError

# Freedoom's largest level has 7,245 lines, 983 sectors and 1,187 things.
LIMITS = {"vertex": 32_768, "linedef": 32_768, "sidedef": 65_535, "sector": 8192, "thing": 8192}

Place = Annotated[float, msgspec.Meta(ge=-32_768, le=32_767)]
Height = Annotated[int, msgspec.Meta(ge=-32_768, le=32_767)]
NO_TEXTURE = "-"


class _Block(msgspec.Struct, frozen=True, omit_defaults=True):
    pass


class Vertex(_Block, frozen=True):
    x: Place
    y: Place


class Line(_Block, frozen=True):
    """Its front is on the right of the way from `v1` to `v2`."""

    v1: int
    v2: int
    sidefront: int
    sideback: int = -1
    special: int = 0
    id: int = -1
    arg0: int = 0  # with Doom's own specials, the tag of the sectors that it acts on
    arg1: int = 0
    arg2: int = 0
    arg3: int = 0
    arg4: int = 0
    blocking: bool = False
    blockmonsters: bool = False
    twosided: bool = False
    dontpegtop: bool = False
    dontpegbottom: bool = False
    secret: bool = False
    blocksound: bool = False
    dontdraw: bool = False
    mapped: bool = False
    # What sets off one of ZDoom's specials. Each of Doom's own has that in its number.
    playercross: bool = False
    playeruse: bool = False
    playerpush: bool = False
    monstercross: bool = False
    monsteruse: bool = False
    impact: bool = False
    repeatspecial: bool = False


class Side(_Block, frozen=True):
    sector: int
    offsetx: int = 0
    offsety: int = 0
    texturetop: str = NO_TEXTURE
    texturebottom: str = NO_TEXTURE
    texturemiddle: str = NO_TEXTURE


class Sector(_Block, frozen=True):
    texturefloor: str
    textureceiling: str
    heightfloor: Height = 0
    heightceiling: Height = 0
    lightlevel: int = 160
    special: int = 0
    id: int = 0  # its tag


class Thing(_Block, frozen=True):
    x: Place
    y: Place
    type: int  # its number in an editor
    angle: int = 0
    height: Place = 0
    id: int = 0
    skill1: bool = False
    skill2: bool = False
    skill3: bool = False
    skill4: bool = False
    skill5: bool = False
    ambush: bool = False
    single: bool = False  # whether it is there for one player


class Map(msgspec.Struct, frozen=True):
    namespace: str  # whose numbers its specials have: "doom", or "zdoom"
    vertices: list[Vertex] = msgspec.field(name="vertex")
    lines: list[Line] = msgspec.field(name="linedef")
    sides: list[Side] = msgspec.field(name="sidedef")
    sectors: list[Sector] = msgspec.field(name="sector")
    things: list[Thing] = msgspec.field(name="thing", default_factory=list)
    unread: frozenset[str] = frozenset()  # the keys in its file that no record has, such as slopes

    def __post_init__(self) -> None:
        if not self.lines:
            raise UserError("it has no lines")
        for number, line in enumerate(self.lines):
            if not (0 <= line.v1 < len(self.vertices) and 0 <= line.v2 < len(self.vertices)):
                raise UserError(f"line {number} names a vertex that it does not have")
            if not (
                0 <= line.sidefront < len(self.sides) and -1 <= line.sideback < len(self.sides)
            ):
                raise UserError(f"line {number} names a side that it does not have")
        for number, side in enumerate(self.sides):
            if not 0 <= side.sector < len(self.sectors):
                raise UserError(f"side {number} names a sector that it does not have")

    def sector_at(self, x: float, y: float) -> int | None:
        """None outside the map. The first line to the east of the place tells."""
        y += 1e-4  # past any vertex
        nearest, facing = float("inf"), -1
        for line in self.lines:
            first, last = self.vertices[line.v1], self.vertices[line.v2]
            if (first.y > y) != (last.y > y):
                gap = first.x + (last.x - first.x) * (y - first.y) / (last.y - first.y) - x
                if 0 <= gap < nearest:
                    nearest, facing = gap, line.sidefront if first.y > y else line.sideback
        return None if facing < 0 else self.sides[facing].sector


def check_limit(kind: str, count: int) -> None:
    if count > LIMITS[kind]:
        raise UserError(f"a map cannot have over {LIMITS[kind]:,} of {kind}")
