"""Which map an episode is on, and with which things: `maps`, and the reset options."""

import functools
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from neural_doom_env.errors import UserError, check_choice, check_count
from neural_doom_env.game.config_file import Game
from neural_doom_env.game.generator import generate, generate_room
from neural_doom_env.game.maps import source
from neural_doom_env.game.maps.records import Map
from neural_doom_env.game.wad import find_wad, map_names
from neural_doom_env.scenario import RANDOM_MAPS, RANDOM_ROOMS

_GENERATORS = {RANDOM_MAPS: generate, RANDOM_ROOMS: generate_room}

OPTIONS = ("map", "things")
USERS_MAPS = range(1_000_000)  # of the generated ones. No shipped world learns from these


def parse_maps(text: str) -> Sequence[int | str]:
    """A command's flag: FIRST:END of generated ones, or names or numbers between commas."""
    if ends := re.fullmatch(r"(\d{1,18}):(\d{1,18})", text):
        return range(int(ends[1]), int(ends[2]))
    return [int(x) if re.fullmatch(r"\d{1,18}", x) else x for x in re.split(r"\s*,\s*", text)]


class MapChoice:
    def __init__(self, game: Game, maps: Sequence[int | str] | None) -> None:
        self._game, scenario = game, game.scenario
        self.is_generated = scenario.is_generated
        self.is_listed = maps is not None or self.is_generated  # and so `info` has "map"
        own = scenario.map or dict(scenario.settings or ()).get("doommap", "map01")
        self.maps: Any = maps if maps is not None else USERS_MAPS if self.is_generated else [own]
        if maps is not None:
            self._check(maps)
            self.maps = maps if isinstance(maps, range) else np.asarray(maps, object).tolist()

    def _check(self, maps: Any) -> None:
        if not isinstance(maps, list | tuple | range | np.ndarray) or not len(maps[:1]):
            raise UserError(f"maps must be a list or a range, with one map or more, not {maps!r}")
        for each in (maps[0], maps[-1]) if isinstance(maps, range) else maps:
            if self.is_generated:
                check_count("each of maps", each, least=0, most=2**62)
            else:
                check_choice("each of maps", str(each).upper(), self._files)

    @functools.cached_property
    def _files(self) -> dict[str, Path]:
        """The WAD of each map that the game has."""
        scenario, wad, arena = self._game
        if not (scenario.is_level or arena):
            raise UserError(f"{scenario.name} has one map, whose script places its things")
        whole = find_wad(scenario, wad)
        own = dict.fromkeys(map_names(Path(arena), add_on=True), Path(arena)) if arena else {}
        return own or dict.fromkeys(map_names(whole), whole)

    def places(self, given: Any, games: int) -> list[int | None]:
        """The option "map", which is one place in the list or one for each game -> one for each."""
        places = list(given) if np.ndim(given) else [given] * games
        if len(places) != games:
            raise UserError(f'{games} envs need as many of "map", not {len(places)}')
        for place in places:
            check_count('the option "map"', place or 0, least=0, most=len(self.maps) - 1)
        return [None if place is None else int(place) for place in places]

    def read(self, place: int) -> tuple[str, Map]:
        if self.is_generated:
            return f"map {self.maps[place]}", _GENERATORS[self._game.scenario.name](
                int(self.maps[place])
            )
        name = self.maps[place].upper()
        return name, source.from_wad(self._files[name], name).read()

    def choose(
        self, options: dict[str, Any], rng: np.random.Generator
    ) -> tuple[int, str | source.MapSource | None]:
        """-> its place in the list; and for the engine its name, its lumps, or None for its own."""
        for key in options:
            check_choice("a reset option of RealDoom-v0", key, OPTIONS)
        if (place := options.get("map")) is not None:
            self.places([place], 1)
        else:
            place = rng.integers(len(self.maps)) if self.is_listed else 0
        chosen, things = self.maps[place], options.get("things")
        if self.is_generated:
            lumps = _generated(self._game.scenario.name, int(chosen))
        elif things is None:
            return int(place), chosen.upper() if self.is_listed else None
        else:
            lumps = source.from_wad(self._files[chosen.upper()], chosen.upper())
            if (arena := self._game.arena) and source.has_script(Path(arena)):
                raise UserError(f"{arena} has a script, which may need its own things")
        return int(place), lumps if things is None else lumps.with_things(things)


@functools.lru_cache(256)
def _generated(scenario: str, number: int) -> source.MapSource:
    return source.from_map("MAP01", _GENERATORS[scenario](number))
