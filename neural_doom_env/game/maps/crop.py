"""A part of a map as a map of its own, which the engine loads and reports much sooner."""

import numpy as np
from msgspec.structs import replace

from neural_doom_env.game.maps.records import Line, Map, Side

_WALL = "STONE2"


def cropped(level: Map, x: float, y: float, reach: float) -> Map:
    """The sectors that come within `reach` of a place, and the things there. Walls shut it off."""

    def is_near(other_x: float, other_y: float) -> bool:
        return max(abs(other_x - x), abs(other_y - y)) < reach

    owners = [side.sector for side in level.sides] + [-1]
    corners = [is_near(vertex.x, vertex.y) for vertex in level.vertices]
    near = (line for line in level.lines if corners[line.v1] or corners[line.v2])
    kept = sorted(
        {owners[side] for line in near for side in (line.sidefront, line.sideback)} - {-1}
    )
    numbers, lines, sides = {old: new for new, old in enumerate(kept)}, [], list[Side]()
    for line in level.lines:
        own = [side for side in (line.sidefront, line.sideback) if owners[side] in numbers]
        fresh = [replace(level.sides[side], sector=numbers[owners[side]]) for side in own]
        if len(own) == 1 and line.sideback >= 0:
            ends = (line.v1, line.v2) if own[0] == line.sidefront else (line.v2, line.v1)
            line, fresh = Line(*ends, 0, blocking=True), [replace(fresh[0], texturemiddle=_WALL)]
        if own:
            back = len(sides) + 1 if len(own) == 2 else -1
            lines.append(replace(line, sidefront=len(sides), sideback=back))
            sides += fresh
    used, pairs = np.unique([(line.v1, line.v2) for line in lines], return_inverse=True)
    lines = [replace(own, v1=a, v2=b) for own, (a, b) in zip(lines, pairs.tolist(), strict=True)]
    vertices, sectors = [level.vertices[n] for n in used], [level.sectors[n] for n in kept]
    part = Map(level.namespace, vertices, lines, sides, sectors)
    things = (thing for thing in level.things if is_near(thing.x, thing.y))
    return replace(part, things=[own for own in things if part.sector_at(own.x, own.y) is not None])
