"""What stands free in a room: pillars, platforms, pools, moving floors and pads.

Each leaves a way around itself, and none is too deep to climb out of.
"""

import cmath

from neural_doom_env.game.generator import styles
from neural_doom_env.game.generator.blueprint import Blueprint, Cell, Mark
from neural_doom_env.game.generator.shapes import are_apart, depth, edges, middle, regular, snap
from neural_doom_env.game.generator.styles import Theme, one_of
from neural_doom_env.game.maps.things import new_thing

_WAY, _TRIES = 80, 12

# A floor's first height over its room's, and Doom's specials that move it: of switches, and of its
# own edges. They raise it to its neighbour, raise it further, lower it, or keep it going.
_MACHINES = (
    (-16, (18, 20, 69, 131), (22, 119, 128, 130)),
    (0, (15, 14, 101), (58, 59, 5)),
    (64, (23, 102, 71, 21, 62, 122), ()),
    (24, (), (53, 37, 10, 121)),
)


def add_island(blueprint: Blueprint, room: Cell, theme: Theme) -> None:
    dice = blueprint.dice
    kind = dice.weighted({"pillar": 3, "platform": 3, "pool": 2, "machine": 2})
    if not (
        points := find_room(blueprint, room, dice.between(48, 96 if kind == "pillar" else 192))
    ):
        return
    if kind == "pillar":
        room.holes.append(points)
        return
    island = add_cell(blueprint, room, points, 0, one_of(dice, theme.floors))
    if kind == "platform":
        island.floor += dice.pick((8, 16, 24, 32, 48))
    elif kind == "pool":
        flat, island.special = dice.pick(styles.POOLS)
        island.floor, island.style = (
            room.floor - dice.pick((8, 16, 24)),
            room.style._replace(floor=flat),
        )
    else:
        _make_move(blueprint, room, island, theme)


def _make_move(blueprint: Blueprint, room: Cell, island: Cell, theme: Theme) -> None:
    dice = blueprint.dice
    height, switches, crossings = dice.pick(_MACHINES)
    special, island.tag = dice.pick(switches + crossings), next(blueprint.tags)
    island.floor, island.face = room.floor + height, one_of(dice, styles.LIFTS)
    if special in switches:
        add_switch(blueprint, room, Mark(special, island.tag, one_of(dice, theme.switches)))
    else:
        mark_border(blueprint, island, Mark(special, island.tag))


def find_room(blueprint: Blueprint, room: Cell, size: float) -> list[complex] | None:
    """A polygon of about this size, with a way between it and all else."""
    dice = blueprint.dice
    for _ in range(_TRIES):
        shape, centre = regular(dice.pick((4, 4, 6, 8))), random_place(blueprint, room)
        scale = cmath.rect(size / 2 / max(x.real for x in shape), dice.between(0, cmath.tau))
        points = [snap(centre + (x - middle(shape)) * scale) for x in shape]
        is_inside = all(depth(point, room.points) >= _WAY for point in points)
        if is_inside and all(are_apart(points, hole, _WAY) for hole in room.holes):
            return points
    return None


def random_place(blueprint: Blueprint, cell: Cell) -> complex:
    """In the box around it."""
    x, y = ([getattr(point, axis) for point in cell.points] for axis in ("real", "imag"))
    return snap(complex(*(blueprint.dice.between(min(own), max(own)) for own in (x, y))))


def add_cell(blueprint: Blueprint, room: Cell, points: list[complex], rise: int, flat: str) -> Cell:
    room.holes.append(points)
    blueprint.cells.append(
        Cell(points, room.floor + rise, room.ceiling, room.style._replace(floor=flat))
    )
    return blueprint.cells[-1]


def mark_border(blueprint: Blueprint, island: Cell, mark: Mark) -> None:
    """With the lines' fronts outside."""
    blueprint.marks |= dict.fromkeys(edges(island.points[::-1]), mark)


def add_switch(blueprint: Blueprint, room: Cell, mark: Mark) -> bool:
    if not (found := blueprint.find_wall(room, 64)):
        return False
    room.cut(*found)
    blueprint.marks[found[1]] = mark
    return True


def add_teleporters(blueprint: Blueprint, rooms: tuple[Cell, Cell]) -> bool:
    """A pad in each room, which leads to the other."""
    places = [points for room in rooms if (points := find_room(blueprint, room, 72))]
    if len(places) < len(rooms):
        return False
    flat, tags = one_of(blueprint.dice, styles.PADS), [next(blueprint.tags) for _ in rooms]
    for room, points, own, other in zip(rooms, places, tags, tags[::-1], strict=True):
        pad, centre = add_cell(blueprint, room, points, 8, flat), snap(middle(points))
        pad.tag, angle = own, blueprint.dice.between(0, 360)
        mark_border(blueprint, pad, Mark(97, other))
        blueprint.things.append(new_thing("TeleportDest", centre.real, centre.imag, angle))
    return True
