"""A map whose script places its things."""

from pathlib import Path

from msgspec.structs import replace

from neural_doom_env.game.maps import source
from neural_doom_env.game.maps.records import Map
from neural_doom_env.game.maps.things import TYPES
from neural_doom_env.game.maps.zdoom import with_dooms_specials
from neural_doom_env.game.wad import find_wad, map_names
from neural_doom_env.manifest import Location
from neural_doom_env.scenario import Scenario

_RUN_SCRIPTS = (*range(80, 86), 226)  # ZDoom's line specials


def whole_map(config: Scenario, arena: Location | None, wad: Location | None) -> tuple[str, Map]:
    """Its name, and all that is not the script's: no line or thing runs one."""
    name = config.map or dict(config.settings or ()).get("doommap", "map01").upper()
    has_maps = arena and map_names(Path(arena), add_on=True)
    level = source.from_wad(Path(arena or "") if has_maps else find_wad(config, wad), name).read()
    is_own = _RUN_SCRIPTS if level.namespace != "doom" else ()
    lines = [replace(x, special=0) if x.special in is_own else x for x in level.lines]
    unread = frozenset(x for x in level.unread if not x.startswith("thing."))
    return name, with_dooms_specials(replace(level, lines=lines, unread=unread))


def scripted_map(config: Scenario, arena: Location | None, wad: Location | None) -> tuple[str, Map]:
    """With no things but the player and the teleporters' ends. The rest are in its starts."""
    name, level = whole_map(config, arena, wad)
    kept = [x for x in level.things if x.type in (TYPES["Player"], TYPES["TeleportDest"])]
    return name, replace(level, things=kept)
