"""Grow a level room by room. What opens a way lies in an earlier room, so all can be reached."""

import cmath
import functools
import itertools
from collections.abc import Callable

from neural_doom_env.game.generator import islands, styles
from neural_doom_env.game.generator.blueprint import Blueprint, Cell, Mark
from neural_doom_env.game.generator.dice import Dice
from neural_doom_env.game.generator.passages import KINDS, LOCKS, Passage
from neural_doom_env.game.generator.population import Population
from neural_doom_env.game.generator.shapes import dot, is_convex, middle, outward, regular, snap
from neural_doom_env.game.generator.styles import Style, one_of
from neural_doom_env.game.maps.records import Map

_WIDTHS = (80, 96, 128, 128, 192)
_TRIES = 30
_STEP, _HEADROOM = 24, 64


def generate(seed: int) -> Map:
    dice = Dice(seed)
    while not (level := _Level(dice).build()):  # seldom, something that is needed finds no place
        pass
    return level


def generate_room(seed: int) -> Map:
    """One room and one fight, small enough for an agent to learn in minutes."""
    dice = Dice(seed)
    while not (level := _Level(dice).build_room()):
        pass
    return level


class _Level:
    def __init__(self, dice: Dice) -> None:
        self.dice, self.blueprint, self.theme = dice, Blueprint(dice), dice.pick(styles.THEMES)
        self.locks, self.keys = list(LOCKS), list[tuple[str, Cell]]()
        self.rooms = [self._free_room(0)]
        self.blueprint.cells += self.rooms

    def build(self) -> Map | None:
        dice, blueprint, rooms = self.dice, self.blueprint, self.rooms
        for _ in range(dice.whole(2, 9)):
            self._add_needed_room()
        if len(rooms) < 3 or not self._add_exit(rooms[-1]):
            return None
        for _ in range(4 * _TRIES):
            self._add_loop(dice.pick(rooms), dice.pick(rooms))
        if dice.chance(0.25) and self._add_room(dice.pick(rooms[:-1]), Passage.shot_door):
            rooms[-1].special = 9  # a secret
        for room in rooms:
            for _ in range(dice.whole(0, 3)):
                islands.add_island(blueprint, room, self.theme)
            if not room.special and dice.chance(0.15):
                self._make_flicker(room)
        population = Population(blueprint, self.theme)
        if not all(population.place(*needed) for needed in [("Player", rooms[0]), *self.keys]):
            return None
        population.fill(rooms)
        return blueprint.finish()

    def build_room(self) -> Map | None:
        for _ in range(self.dice.whole(0, 2)):
            islands.add_island(self.blueprint, self.rooms[0], self.theme)
        is_ready = Population(self.blueprint, self.theme).stage_fight(self.rooms[0])
        return self.blueprint.finish() if is_ready else None

    def _make_flicker(self, room: Cell) -> None:
        """It dims to its darkest neighbour's light, and with no darker one it would go black."""
        openings = {cut[::-1] for cut in room.cuts}
        if any(openings & set(cell.edges()) for cell in self.blueprint.cells):
            room.special, room.style = (
                self.dice.pick(styles.FLICKERS),
                room.style._replace(light=240),
            )

    def _style(self) -> Style:
        """Mostly of the level's theme. One room in five is outdoors."""
        theme = self.dice.pick(styles.THEMES) if self.dice.chance(0.15) else self.theme
        style = styles.new_style(self.dice, theme)
        return style._replace(ceiling=styles.SKY, light=208) if self.dice.chance(0.2) else style

    def _free_room(self, centre: complex) -> Cell:
        """Half of them lie along the compass, as most rooms by hand do."""
        dice, shape = self.dice, regular(self.dice.pick((4, 4, 6, 8)))
        turn = cmath.rect(1, dice.pick((0, dice.between(0, cmath.tau))))
        wide, deep = (dice.between(192, 320) / max(x.real for x in shape) for _ in range(2))
        offsets = (x - middle(shape) for x in shape)
        points = [snap(centre + turn * complex(wide * x.real, deep * x.imag)) for x in offsets]
        return Cell(points, 0, dice.pick((128, 160, 192)), self._style())

    def _add_needed_room(self) -> None:
        dice, rooms = self.dice, self.rooms
        lock = dice.pick(self.locks) if len(rooms) > 1 and self.locks and dice.chance(0.2) else None
        kind = functools.partial(Passage.locked_door, lock=lock) if lock else dice.weighted(KINDS)
        teleports = not lock and dice.chance(0.08)
        for _ in range(_TRIES):
            parent = rooms[-1] if dice.chance(0.6) else dice.pick(rooms)
            if self._add_far_room(parent) if teleports else self._add_room(parent, kind):
                if lock:
                    self.locks.remove(lock)
                    self.keys.append((one_of(dice, lock.keys), dice.pick(rooms[:-1])))
                return

    def _add_room(self, parent: Cell, kind: Callable[[Passage], None]) -> bool:
        blueprint = self.blueprint
        if not (found := blueprint.find_wall(parent, self.dice.pick(_WIDTHS))):
            return False
        kind(passage := Passage(blueprint, self.theme, parent, found[1]))
        cells = [*passage.cells, room := passage.room(self._style())]
        if not blueprint.fits(cells, itertools.pairwise([parent, *cells])):
            return False
        before = list(parent.points)
        parent.cut(*found)
        holder = self.dice.pick([parent, parent, *self.rooms])
        if passage.switch and not islands.add_switch(blueprint, holder, passage.switch):
            parent.points = before
            return False
        room.zone = len(self.rooms) if passage.is_gated else parent.zone
        blueprint.cells += cells
        blueprint.marks |= passage.marks
        self.rooms.append(room)
        return True

    def _add_far_room(self, parent: Cell) -> bool:
        """One that only a teleporter leads to."""
        away = cmath.rect(self.dice.between(800, 1600), self.dice.between(0, cmath.tau))
        room, blueprint = self._free_room(middle(parent.points) + away), self.blueprint
        if not (blueprint.fits([room], ()) and islands.add_teleporters(blueprint, (parent, room))):
            return False
        room.zone = parent.zone
        blueprint.cells.append(room)
        self.rooms.append(room)
        return True

    def _add_exit(self, room: Cell) -> bool:
        blueprint = self.blueprint
        if self.dice.chance(0.6) or not (points := islands.find_room(blueprint, room, 80)):
            return islands.add_switch(blueprint, room, Mark(11, 0, styles.EXIT_SWITCH))
        pad = islands.add_cell(blueprint, room, points, 8, styles.EXIT_PAD)
        islands.mark_border(blueprint, pad, Mark(52))
        return True

    def _add_loop(self, first: Cell, second: Cell) -> None:
        """Between two walls that face each other: a corridor, a ledge, a window or a fence."""
        dice, blueprint, width = self.dice, self.blueprint, self.dice.pick(_WIDTHS)
        near, far = (blueprint.find_wall(room, width) for room in (first, second))
        if first is second or not (near and far):
            return
        across = middle(far[1]) - middle(near[1])
        slants = (dot(across, outward(near[1])), -dot(across, outward(far[1])))
        floor, lintel = max(first.floor, second.floor), min(first.ceiling, second.ceiling)
        points = [*near[1][::-1], *far[1][::-1]]
        if not (24 < abs(across) < 640 and min(slants) > 0.8 * abs(across) and is_convex(points)):
            return
        # A way into another zone could strand a player there.
        kind = dice.pick(("window", "fence", *["way"] * 3 * (first.zone == second.zone)))
        floor += (_STEP + 16) * (kind == "window")
        cell = Cell(points, floor, min(lintel, floor + 96), styles.new_style(dice, self.theme))
        if cell.ceiling - floor >= _HEADROOM and blueprint.fits(
            [cell], [(cell, first), (cell, second)]
        ):
            first.cut(*near)
            second.cut(*far)
            blueprint.cells.append(cell)
            if kind == "fence":
                blueprint.marks[near[1]] = Mark(texture=one_of(dice, styles.FENCES))
