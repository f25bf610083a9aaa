"""The maps that a batch plays, laid out when they are first wanted; and which maps a base knows."""

from collections.abc import Callable, Iterable, Set
from typing import Any

import numpy as np

from neural_doom_env.errors import UserError
from neural_doom_env.game.maps.records import Map
from neural_doom_env.game.maps.things import TYPES
from neural_doom_env.game.maps.zdoom import with_dooms_specials
from neural_doom_env.worlds.mapped.art import Names, dress
from neural_doom_env.worlds.mapped.layout import lay_out
from neural_doom_env.worlds.mapped.rules import Vocabulary
from neural_doom_env.worlds.mapped.state import (
    Games,
    Maps,
    begin,
    joined,
    rows_of,
    things_at,
    with_rows,
)
from neural_doom_env.worlds.mapped.step import Base

SPARE_ROWS = 2048  # beyond one for each game. After so many maps, the oldest are forgotten


def lacks(level: Map, skill: int, known: Vocabulary) -> str:
    """All that the base would have to flatten, drop or replace."""
    missing: dict[str, Set[Any]] = {
        "the things": {kind for kind, _ in things_at(level, skill)} - set(known.kinds),
        "the line specials": {x.special for x in level.lines} - set(known.line_specials),
        "the sector specials": {x.special for x in level.sectors} - set(known.sector_specials),
        "the settings": level.unread,
    }
    return "; ".join(f"{what} {', '.join(map(str, sorted(x)))}" for what, x in missing.items() if x)


class Atlas:
    """`read` gives a name and a map for each place in the env's list, which has that `size`."""

    maps: Maps
    starts: Games  # for each row of those

    def __init__(
        self,
        base: Base,
        read: Callable[[int], tuple[str, Map]],
        size: int,
        skill: int,
        late_tics: int,
        games: int,
        art: Names | None = None,
    ) -> None:
        self.size, self._late_tics, self._art = size, late_tics, art
        self._base, self._read, self._skill, self._most = base, read, skill, games + SPARE_ROWS
        self._rows = dict[int, int]()  # by place, oldest first
        self.rows([0], np.zeros(0))

    def rows(self, places: Iterable[int], in_use: np.ndarray) -> list[int]:
        """Each one's. Other rows that are `in_use` keep their maps."""
        rows = list[int]()
        for place in places:
            if place not in self._rows:
                self._add(place, np.r_[in_use, rows])
            rows.append(self._rows[place])
        return rows

    def start_with(self, place: int, change: Callable[[Map], Map]) -> Games:
        """A batch of one, with other things. Its map must have been laid out."""
        name, level = self._read(place)
        row = np.array([self._rows[place]], np.int32)
        return self._begin(change(level), name)[1]._replace(row=row)

    def _begin(self, level: Map, name: str) -> tuple[Maps, Games]:
        vocabulary, rules = self._base.vocabulary, self._base.rules_at(self._skill)
        level = with_dooms_specials(level)
        if not any(thing.type == TYPES["Player"] for thing in level.things):
            raise UserError(f"{name} has no place for the player to start")
        if missing := lacks(level, self._skill, vocabulary):
            raise UserError(f"{name} has what the base has not learned: {missing}")
        layout = lay_out(level)
        start = begin(level, layout, self._skill, rules, vocabulary.kinds, self._late_tics)
        looks = dress(level, name, self._art) if self._art else ()
        return Maps(*(x[None] for x in (layout.lines, layout.lists, *looks))), start

    def _add(self, place: int, in_use: np.ndarray) -> None:
        name, level = self._read(place)
        (maps, start), row = self._begin(level, name), len(self._rows)
        if row == self._most:
            row = self._rows.pop(next(x for x, own in self._rows.items() if own not in in_use))
        elif row == 0:
            self.maps, self.starts = maps, start
        elif row == len(self.maps.lines):
            more = slice(self._most - row)
            self.maps = joined([self.maps, rows_of(self.maps, more)])
            self.starts = joined([self.starts, rows_of(self.starts, more)])
        start.row[0] = self._rows[place] = row
        self.maps, self.starts = (
            with_rows(self.maps, [row], maps),
            with_rows(self.starts, [row], start),
        )
