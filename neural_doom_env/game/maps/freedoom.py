"""Freedoom's levels, and which of them the base may learn from."""

import functools

from neural_doom_env.game.maps import source
from neural_doom_env.game.maps.records import Map
from neural_doom_env.game.wad import find_wad
from neural_doom_env.scenario import LEVELS, Scenario

TEST = ("E1M2", "E1M5", "E2M2", "E3M1", "MAP01", "MAP02")
VALIDATION = ("E1M4", "E2M1", "E3M2", "MAP03")
NAMES = [str(x.map) for x in LEVELS.values() if not x.is_generated]
TRAINING = [name for name in NAMES if name not in (*TEST, *VALIDATION)]


def scenario(name: str) -> Scenario:
    return LEVELS[f"freedoom_{name.lower()}"]


@functools.cache
def read(name: str) -> Map:
    return source.from_wad(find_wad(scenario(name)), name).read()
