"""What leads from a room to a new one: corridors, stairs, doors, lifts and barriers.

Numbers are Doom's line specials. Each passage can be walked both ways once it has been opened.
"""

import cmath
import math
from collections.abc import Callable
from typing import NamedTuple

from neural_doom_env.game.generator import styles
from neural_doom_env.game.generator.blueprint import Blueprint, Cell, Mark
from neural_doom_env.game.generator.shapes import Edge, middle, outward, regular, snap
from neural_doom_env.game.generator.styles import Style, Theme, one_of


class Lock(NamedTuple):
    keys: str
    trim: str
    doors: tuple[int, int]  # one that shuts again, and one that stays open
    switch: int


LOCKS = (
    Lock("BlueCard BlueSkull", "DOORBLU", (26, 32), 133),
    Lock("YellowCard YellowSkull", "DOORYEL", (27, 34), 137),
    Lock("RedCard RedSkull", "DOORRED", (28, 33), 135),
)
_DOORS = {1: 6, 31: 2, 117: 2, 118: 1}
_LIFTS = ((62, 88), (62, 88), (123, 120))  # used from below, and crossed from above
# For what stays open: specials of switches, and of lines that are crossed.
_OPENING = ((103, 112, 61, 115), (2, 109, 86, 106))
_LOWERING = ((23, 60, 102, 45, 71, 70), (38, 82, 19, 83, 36, 98))
_BUILDING = {8: ((7,), (8,)), 16: ((127,), (100,))}  # by the height of a step


class Passage:
    """Cells that grow out of a `mouth` in a room's wall. The blueprint is left as it is."""

    def __init__(self, blueprint: Blueprint, theme: Theme, room: Cell, mouth: Edge) -> None:
        self.dice, self._tags, self._theme = blueprint.dice, blueprint.tags, theme
        self.end, self._heading, self._width = mouth, outward(mouth), abs(mouth[1] - mouth[0])
        self.floor, self._height = room.floor, self.dice.pick((72, 80, 96, 128))
        self._style = styles.new_style(self.dice, theme)
        self.cells: list[Cell] = []
        self.marks: dict[Edge, Mark] = {}
        self.switch: Mark | None = None  # which some earlier room must have
        self.is_gated = False  # if it cannot be opened from its far side

    def extend(self, length: float, turn: float = 0, style: Style | None = None) -> Cell:
        centre = middle(self.end) + length * self._heading * cmath.rect(1, turn / 2)
        self._heading *= cmath.rect(1, turn)
        across = 1j * self._heading * self._width / 2
        (left, right), self.end = self.end, (snap(centre + across), snap(centre - across))
        heights = self.floor, self.floor + self._height
        self.cells.append(Cell([right, left, *self.end], *heights, style or self._style))
        return self.cells[-1]

    def room(self, style: Style) -> Cell:
        """The room at its end."""
        dice, (left, right) = self.dice, self.end
        shape = regular(dice.weighted({4: 5, 5: 1, 6: 2, 8: 2}))
        size, tall = dice.between(320, 720), max(point.imag for point in shape)
        wide = max(size / (2 * max(point.real for point in shape)), self._width + 64)
        deep, slant = dice.between(288, 640) / tall, dice.pick((0, 0, dice.between(-0.3, 0.3)))
        shift = dice.between(-1, 1) * (wide - self._width - 56) / 2
        own = (complex(wide * x.real + slant * deep * x.imag + shift, deep * x.imag) for x in shape)
        first, *rest = (snap(middle(self.end) - 1j * self._heading * point) for point in own)
        ceiling = self.floor + dice.pick((112, 128, 128, 160, 192, 256))
        return Cell([first, right, left, *rest], self.floor, ceiling, style, cuts=[(right, left)])

    def corridor(self) -> None:
        for _ in range(self.dice.whole(1, 3)):
            self.extend(self.dice.between(32, 192))
            if self.dice.chance(0.6):
                self.extend(self._width * 0.75, math.radians(self.dice.between(-45, 45)))

    def gap(self) -> None:
        self.extend(self.dice.pick((16, 32, 64)))

    def ditch(self) -> None:
        self.extend(48)
        flat, special = self.dice.pick(styles.POOLS[:4])
        pool = self.extend(self.dice.between(64, 192), style=self._style._replace(floor=flat))
        pool.floor, pool.special = self.floor - self.dice.pick((8, 16)), special
        self.extend(48)

    def stairs(self) -> None:
        rise, tread = self.dice.pick((-24, -16, -8, 8, 16, 24)), self.dice.pick((24, 32, 48))
        self._height += 40
        self.extend(32)
        for _ in range(self.dice.whole(2, 7)):
            self.floor += rise
            self.extend(tread)
        self.extend(32)

    def lift(self) -> None:
        rise, tag = self.dice.pick((-1, 1)) * self.dice.pick((48, 64, 96, 128)), next(self._tags)
        top, (below, above) = self.floor + max(rise, 0), self.dice.pick(_LIFTS)
        before, near, self.floor = self.extend(64), self.end, top
        platform, far = self.extend(self.dice.pick((80, 96, 128))), self.end[::-1]
        self.floor = before.floor + rise
        for cell in (before, platform, self.extend(64)):
            cell.ceiling = top + self._height
        platform.tag, platform.face = tag, one_of(self.dice, styles.LIFTS)
        low, high = (near, far) if rise > 0 else (far, near)
        self.marks |= {low: Mark(below, tag), high: Mark(above, tag)}

    def door(self) -> None:
        is_switch = self.dice.chance(0.15)
        door, faces = self._door()
        door.tag = next(self._tags) if is_switch else 0
        special = self.dice.pick((63, 114)) if is_switch else self.dice.weighted(_DOORS)
        self.marks |= dict.fromkeys(faces, Mark(special, door.tag))

    def locked_door(self, lock: Lock) -> None:
        door, faces = self._door(self._style._replace(wall=lock.trim))
        special, self.is_gated = self.dice.pick((*lock.doors, *lock.doors, lock.switch)), True
        door.tag = next(self._tags) if special == lock.switch else 0
        self.marks |= dict.fromkeys(faces, Mark(special, door.tag))

    def shot_door(self) -> None:
        """It opens to a bullet, so nothing that is needed may lie behind it."""
        door, faces = self._door()
        door.tag = next(self._tags)
        self.marks[faces[0]] = Mark(46, door.tag)

    def remote_door(self) -> None:
        tag = self._trigger(_OPENING)
        self._door()[0].tag = tag

    def barrier(self) -> None:
        tag, self._height = self._trigger(_LOWERING), self._height + 32
        block = self.extend(self.dice.pick((32, 64)))
        block.floor, block.tag = self.floor + self.dice.pick((40, 64, 96)), tag
        block.face = one_of(self.dice, styles.LIFTS)
        self.extend(48)

    def rising_stairs(self) -> None:
        rise, count = self.dice.pick((8, 16)), self.dice.whole(4, 6)
        self._height += rise * count
        tag, tread = self._trigger(_BUILDING[rise]), self._style._replace(floor=styles.STEP_FLAT)
        steps = [self.extend(32, style=tread) for _ in range(count)]
        steps[0].tag, self.floor = tag, self.floor + rise * count
        self._height -= rise * count
        self.extend(48)

    def _door(self, trim: Style | None = None) -> tuple[Cell, list[Edge]]:
        self.extend(self.dice.pick((16, 32, 96)))
        self.extend(16, style=trim)
        near, door = self.end, self.extend(16, style=self._style._replace(wall=styles.TRACK))
        door.ceiling, door.face, far = door.floor, one_of(self.dice, self._theme.doors), self.end
        self.extend(16, style=trim)
        self.extend(self.dice.pick((16, 32, 96)))
        return door, [near, far[::-1]]

    def _trigger(self, specials: tuple[tuple[int, ...], tuple[int, ...]]) -> int:
        """A switch elsewhere, or a line across the way here -> the tag that it acts on."""
        tag, self.is_gated = next(self._tags), True
        self.extend(48)
        if self.dice.chance(0.6):
            self.switch = Mark(
                self.dice.pick(specials[0]), tag, one_of(self.dice, self._theme.switches)
            )
        else:
            self.marks[self.end] = Mark(self.dice.pick(specials[1]), tag)
        self.extend(self.dice.pick((48, 96)))
        return tag


KINDS: dict[Callable[[Passage], None], int] = {
    Passage.corridor: 6,
    Passage.gap: 2,
    Passage.ditch: 1,
    Passage.stairs: 4,
    Passage.lift: 3,
    Passage.door: 6,
    Passage.remote_door: 2,
    Passage.barrier: 2,
    Passage.rising_stairs: 1,
}
