"""A map under construction: convex cells that share edges, and how they become records."""

import dataclasses
import itertools
from collections.abc import Iterable
from typing import Any

from neural_doom_env.game.generator.dice import Dice
from neural_doom_env.game.generator.shapes import Edge, Polygon, are_apart, edges, snap
from neural_doom_env.game.generator.styles import Style
from neural_doom_env.game.maps.records import NO_TEXTURE, Line, Map, Sector, Side, Thing, Vertex

_CORNER = 24  # of a wall, in which nothing is cut
_THINNEST_WALL = 6


@dataclasses.dataclass(eq=False)
class Cell:
    """One sector."""

    points: list[complex]
    floor: int
    ceiling: int
    style: Style
    special: int = 0
    tag: int = 0
    face: str | None = None  # its texture from outside, as of a door or a lift
    holes: list[Polygon] = dataclasses.field(default_factory=list)  # pillars, and other cells
    cuts: list[Edge] = dataclasses.field(default_factory=list)  # openings and switches
    zone: int = 0  # of a room: a player can walk from any room of a zone to any other, and back

    def edges(self) -> list[Edge]:
        return edges(self.points) + [x for hole in self.holes for x in edges(hole[::-1])]

    def cut(self, wall: Edge, part: Edge) -> None:
        """Make `part` of its `wall` an edge of its own."""
        place = self.points.index(wall[0]) + 1
        self.points[place:place] = part
        self.cuts.append(part)


@dataclasses.dataclass(frozen=True)
class Mark:
    """What an edge has beyond a plain wall or opening. The line's front is its cell's side."""

    special: int = 0
    tag: int = 0
    texture: str | None = None  # a switch's, or a fence's


class Blueprint:
    def __init__(self, dice: Dice) -> None:
        self.dice = dice
        self.cells: list[Cell] = []
        self.marks: dict[Edge, Mark] = {}
        self.things: list[Thing] = []
        self.tags = itertools.count(1)

    def find_wall(self, room: Cell, width: float) -> tuple[Edge, Edge] | None:
        """A plain wall of the room, and a part of it that is `width` long."""
        walls = [
            wall
            for wall in edges(room.points)
            if wall not in room.cuts and abs(wall[1] - wall[0]) >= width + 2 * _CORNER
        ]
        if not walls:
            return None
        start, end = wall = self.dice.pick(walls)
        along = (end - start) / abs(end - start)
        first = start + along * self.dice.between(_CORNER, abs(end - start) - width - _CORNER)
        return wall, (snap(first), snap(first + along * width))

    def fits(self, cells: list[Cell], joined: Iterable[tuple[Cell, Cell]]) -> bool:
        """Whether new `cells` keep clear of all others, but for the `joined` pairs."""
        skipped = set(map(frozenset, joined))
        return all(
            frozenset((new, other)) in skipped
            or are_apart(new.points, other.points, _THINNEST_WALL)
            for number, new in enumerate(cells)
            for other in (*self.cells, *cells[:number])
        )

    def finish(self) -> Map:
        owners = {edge: number for number, cell in enumerate(self.cells) for edge in cell.edges()}
        vertices: dict[complex, int] = {}
        lines, sides, done = [], list[Side](), set[Edge]()
        # A line runs as its marked edge does, or else as its earlier cell's: stairs build that way.
        for edge in [*self.marks, *owners]:
            if edge in done:
                continue
            done |= {edge, edge[::-1]}
            mark, both = self.marks.get(edge, Mark()), [owners[edge], owners.get(edge[::-1])]
            fields: dict[str, Any] = {
                "special": mark.special,
                "arg0": mark.tag,
                "id": mark.tag or -1,
            }
            if both[1] is None:
                fields |= {"blocking": True, "dontpegbottom": True}
            else:
                fields |= {"twosided": True, "sideback": len(sides) + 1}
                fields |= dict.fromkeys(("blocking", "dontpegbottom"), bool(mark.texture))
            ends = (vertices.setdefault(point, len(vertices)) for point in edge)
            lines.append(Line(next(ends), next(ends), len(sides), **fields))
            sides += [self._side(x, y, mark) for x, y in (both, both[::-1]) if x is not None]
        sectors = [
            Sector(
                x.style.floor, x.style.ceiling, x.floor, x.ceiling, x.style.light, x.special, x.tag
            )
            for x in self.cells
        ]
        return Map(
            "doom", [Vertex(x.real, x.imag) for x in vertices], lines, sides, sectors, self.things
        )

    def _side(self, own: int, other: int | None, mark: Mark) -> Side:
        wall = self.cells[own].style.wall
        if other is None:
            return Side(own, texturemiddle=mark.texture or wall)
        face = self.cells[other].face or wall
        return Side(own, 0, 0, face, face, mark.texture or NO_TEXTURE)
