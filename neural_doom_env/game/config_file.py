"""A user's ViZDoom config as a Scenario.

The engine never reads the file. It gets only the settings listed here, none of which names a file
or a host, so the same check makes the settings in a stranger's manifest safe.
"""

import codecs
import os
import re
import warnings
from collections.abc import Mapping
from itertools import permutations
from pathlib import Path
from typing import Any, NamedTuple

from msgspec.structs import replace

from neural_doom_env.buttons import actions_of, buttons_of
from neural_doom_env.errors import UserError, check_choice
from neural_doom_env.game.wad import bundled_folder, find_wad, map_names
from neural_doom_env.manifest import Location, Manifest
from neural_doom_env.scenario import (
    ARENA_FILE,
    LEVELS,
    OWN_CONFIG,
    SCENARIO_NAMES,
    SCENARIOS,
    Scenario,
    get_scenario,
)
from neural_doom_env.support.storage import check_hash

_NUMBER, _FLAG = r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?", "true|false|[01]"
_ARGUMENT = (
    rf"\+((sv|cl|r|compat)_\w+|dmflags2?|freelook|fov|autoaim) ({_NUMBER}|true|false)"
    "|-fast|-nomonsters|-respawn"
)
_EVENTS = "living|death|map_exit|kill|frag|secret|item|hit|hit_taken|damage_made|damage_taken"
_DRAWN = "hud|minimal_hud|weapon|crosshair|decals|particles|effects_sprites|messages|corpses"

# Keys, and the values that they may have. A key is written with all its underscores or with none.
_SETTINGS = {
    rf"({_EVENTS}|health|armor)_reward|(death|hit_taken|damage_taken)_penalty": _NUMBER,
    rf"render_({_DRAWN}|screen_flashes)": _FLAG,
    "episode_start_time": r"\d{1,4}",
    "doom_skill": r"\d",
    "doom_map": r"\w{1,8}",
    "game_args": rf"(({_ARGUMENT})( |$))*",
    "button_max_value": r"\w+ \+?\d{1,9}",
}
_LISTS = ("availablebuttons", "availablegamevariables")
_FILES = ("doomscenariopath", "doomgamepath")
_READ = "|".join(
    [*_SETTINGS, "available_(buttons|game_variables)|doom_(scenario|game)_path|episode_timeout"]
)
# The env decides these, or they change nothing that it returns.
_UNUSED = (
    r"screen(resolution|format)|mode|seed|ticrate|vizdoompath|windowvisible"
    r"|renderallframes|automap\w+|audio\w+|notifications\w+|\w+enabled"
)
_MOST_BYTES = 2**20


class Game(NamedTuple):
    """A scenario, and where its files are if ViZDoom does not bring them."""

    scenario: Scenario
    wad: Location | None = None
    arena: Location | None = None


def is_config(name: object) -> bool:
    return isinstance(name, Path) or str(name).lower().endswith(".cfg")


def find_game(name: Location | Scenario | Game | None, arena: Location | None = None) -> Game:
    """By a scenario's name or a config's path. ViZDoom's own configs need no folder.

    `arena` stands for a config's doom_scenario_path.
    """
    if isinstance(name, Game):
        return name
    if isinstance(name, Scenario) or name is None:
        return Game(get_scenario(name))
    if name in LEVELS:
        return Game(LEVELS[str(name)])
    path = Path(name).expanduser()
    if not is_config(name):
        path = Path(f"{name}.cfg")
    own = bundled_folder() / "scenarios" / path.name
    if path.parent == Path() and not path.is_file() and own.is_file():
        path = own
    if is_config(name) or (name not in SCENARIOS and path == own):
        return read_config(path, arena)
    configs = sorted(x.stem for x in (bundled_folder() / "scenarios").glob("*.cfg"))
    check_choice(
        "scenario, if it is no .cfg file,", str(name), dict.fromkeys([*SCENARIO_NAMES, *configs])
    )
    return Game(get_scenario(str(name)))


def world_game(folder: Path, manifest: Manifest) -> Game:
    if not manifest.scenario.own_arena:
        return Game(manifest.scenario)
    check_hash(folder / ARENA_FILE, manifest.wads.get(ARENA_FILE))
    return Game(manifest.scenario, arena=folder / ARENA_FILE)


def _spells(key: str, keys: str) -> bool:
    return any(re.fullmatch(spelling, key) for spelling in (keys, keys.replace("_", "")))


def check_setting(key: str, value: str) -> None:
    if not any(
        _spells(key, keys) and re.fullmatch(values, value, re.IGNORECASE)
        for keys, values in _SETTINGS.items()
    ):
        hint = ": only one player's rules may be set, as in +sv_noautoaim 1" * (key == "gameargs")
        raise UserError(f"{key} cannot be {value!r}{hint}")


def read_config(path: Path, arena: Location | None = None) -> Game:
    given = {"doomscenariopath": str(Path(arena).expanduser().absolute())} if arena else {}
    try:
        return game_from(path, entries_in(path) | given)
    except UserError as error:
        raise UserError(f"{path}: {error}") from None


def is_setting(key: str) -> bool:
    """Whether ViZDoom has it, spelled as in a config."""
    return _spells(key, _READ) or bool(re.fullmatch(_UNUSED, key.replace("_", "")))


def as_entries(settings: Mapping[str, Any]) -> dict[str, str]:
    """From keyword arguments, which may be ViZDoom's enums or lists of them."""

    def text(value: Any) -> str:
        if isinstance(value, list | tuple):
            return " ".join(map(text, value)).upper()
        is_enum = hasattr(value, "value")
        return (
            value.name if is_enum else str(value).lower() if isinstance(value, bool) else str(value)
        )

    return {key.lower().replace("_", ""): text(x) for key, x in settings.items()}


def overridden(entries: dict[str, str], changes: Mapping[str, str]) -> dict[str, str]:
    """A reward and its penalty are two names for one setting."""
    twins = {key.replace(x, y) for key in changes for x, y in permutations(("reward", "penalty"))}
    return {key: x for key, x in entries.items() if key not in twins} | dict(changes)


def as_configured(game: Game) -> Game:
    """One of ViZDoom's arenas as its own config has it, with no formula. Any other game stays."""
    if not game.scenario.has_formula or game.scenario.is_level:
        return game
    return find_game(bundled_folder() / "scenarios" / game.scenario.config)


def configured(game: Game, changes: Mapping[str, str]) -> Game:
    """The same game with other entries, as if its config had them."""
    old = game.scenario
    if not changes:
        return game
    if not old.is_doom:
        raise UserError(f"{old.name} is not Doom, and has no {', '.join(changes)}")
    if old.has_formula and not old.is_level:
        return configured(as_configured(game), changes)
    level = {"killreward": old.kill_reward, "deathreward": old.death_reward, "renderhud": True}
    level |= dict.fromkeys(("renderdecals", "rendermessages"), False)
    entries = (level if old.settings is None else dict(old.settings)) | {
        "availablebuttons": buttons_of(old.actions),
        "availablegamevariables": old.variables,
        "episodetimeout": old.timeout_tics or 0,
        "doomscenariopath": game.arena or "",
        "doomgamepath": game.wad or find_wad(old),
    }
    entries |= {"doommap": old.map} if old.map else {}
    new = game_from(Path(f"{old.name}.cfg"), overridden(as_entries(entries), changes))
    kept = {"config": old.config} | ({} if _LISTS[0] in changes else {"actions": old.actions})
    wad = new.wad if _FILES[1] in changes else game.wad
    return Game(replace(new.scenario, **kept), wad, new.arena)


def _text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(_MOST_BYTES + 1)
        if len(data) > _MOST_BYTES:
            raise UserError("it is too large for a config")
        wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        return data.decode(
            "utf-16" if wide else "utf-8-sig", "replace" if wide else "surrogateescape"
        )
    except OSError as error:
        raise UserError(error.strerror) from None


def entries_in(path: Path) -> dict[str, str]:
    """Each setting by its key, without underscores, as ViZDoom has it after the last line."""
    given: dict[str, str] = {}
    written = _text(path).splitlines()
    bare = (re.sub(r"(^|\s)#.*", "", line).strip() for line in written)
    lines = ((number, line) for number, line in enumerate(bare, 1) if line)
    commented = []
    for number, line in lines:
        if not (match := re.fullmatch(r"(\w+)\s*(\+?)=\s*(.*)", line)):
            raise UserError(f"line {number} is not `key = value`: {line[:60]!r}")
        name, more, value = match[1].lower(), match[2], match[3]
        key, spanned = name.replace("_", ""), [(number, line)]
        if key in _LISTS:
            while not value.endswith("}") and (following := next(lines, None)):
                value += f" {following[1]}"
                spanned.append(following)
            if not (match := re.fullmatch(r"\s*\{([\w\s]*)\}", value)):
                raise UserError(f"the list on line {number} must be names between {{ and }}")
            value = match[1].upper()
        whole = " ".join(written[number - 1].partition("=")[2].split())  # as ViZDoom reads it
        if key in _FILES and _wad_in(path.parent, whole):  # so a # is part of its name
            value, spanned = whole, []
        if key == "gameargs" and re.search(r"(^| )#.* [-+][a-z]", whole, re.IGNORECASE):
            raise UserError(f"ViZDoom would obey the comment on line {number}: take it out")
        if _spells(key, _READ):
            commented += [n for n, text in spanned if text != written[n - 1].strip()]
            grows = key in (*_LISTS, "gameargs")
            if not _spells(name, _READ) or not (grows or (value and not more)):
                warnings.warn(f"{path}: line {number} is ignored, as in ViZDoom", stacklevel=2)
                continue
        if match := re.fullmatch(r"(\w+)(reward|penalty)", key):  # two names for one setting
            given.pop(match[1] + ("reward" if match[2] == "penalty" else "penalty"), None)
        if key == "buttonmaxvalue":  # one setting for each button
            key += f" {value.split()[0].lower()}"
        value = f"{given.get(key, '')} {value}" if more else value
        given[key] = value if key in _FILES else " ".join(value.split())
    if commented:
        warnings.warn(
            f"{path}: line {commented[0]} ends in a comment. Such lines count here, but ViZDoom "
            "itself drops or misreads them, so give each comment a line of its own",
            stacklevel=2,
        )
    return given


def game_from(path: Path, entries: dict[str, str]) -> Game:
    entries = dict(entries)
    buttons, variables = (tuple(dict.fromkeys(entries.pop(key, "").split())) for key in _LISTS)
    arena = _find(entries.pop("doomscenariopath", ""), path.parent)
    wad = _find(entries.pop("doomgamepath", ""), path.parent, bundled_folder())  # has Freedoom
    if not buttons:
        raise UserError("it has no available_buttons")
    ammo = next((name for name in variables if "AMMO" in name), "SELECTED_WEAPON_AMMO")
    counters = (ammo, "KILLCOUNT", "HEALTH")
    if not re.fullmatch(r"\+?\d{1,9}", timeout := entries.pop("episodetimeout", "0")):
        raise UserError(f"episode_timeout must be a count of tics, not {timeout!r}")

    if (path.parent / entries.pop("doomconfigpath", "")).is_file():
        raise UserError(
            "the file in doom_config_path can change the game, and is not read: "
            "take that line out, and set the player's rules in game_args"
        )

    settings = []
    for name, value in entries.items():
        key = name.split()[0]
        if any(_spells(key, keys) for keys in _SETTINGS):
            check_setting(key, value)
            settings.append((key, value.lower()))
        elif not re.fullmatch(_UNUSED, key):
            warnings.warn(f"{path}: {key} is no setting of ViZDoom's", stacklevel=2)
        elif key.endswith("bufferenabled") and value.lower() in ("true", "1"):
            buffer = key.removesuffix("bufferenabled")
            warnings.warn(f"{path}: an env leaves out a config's {buffer} buffer", stacklevel=2)

    level = None
    if not arena:  # a level of the game itself
        first = map_names(wad)[:1] if wad else []
        level = dict(settings).get("doommap", next(iter(first), "map01")).upper()
        settings = [(key, value) for key, value in settings if key != "doommap"]
        if not wad:
            _say_which_game(path, level)
    scenario = Scenario(
        name=re.sub(r"\W", "_", path.stem),
        config=OWN_CONFIG,
        actions=actions_of(buttons),
        variables=variables,
        counter_variables=counters,
        kill_reward=0.0,
        death_reward=0.0,
        timeout_tics=int(timeout) or None,
        wad=wad.name if wad else get_scenario(None).wad,
        map=level,
        settings=tuple(sorted(settings)),
        own_arena=arena is not None,
    )
    return Game(scenario, wad, arena)


def _say_which_game(config: Path, level: str) -> None:
    beside = sorted(x.name for x in config.parent.iterdir() if x.suffix.lower() == ".wad")
    hint = f". To play {' or '.join(beside)}, give it as doom_scenario_path" * bool(beside)
    warnings.warn(f"{config} names no WAD, so the game is Freedoom 2's {level}{hint}", stacklevel=2)


def _wad_in(folder: Path, name: str) -> Path | None:
    """ViZDoom adds the suffix to a name that has none. pathlib would raise for a long one."""
    names = [name] if Path(name).suffix else [name, f"{name}.wad"]
    return next((folder / x for x in names if os.path.isfile(folder / x)), None)  # noqa: PTH113


def _find(name: str, *folders: Path) -> Path | None:
    if not name:
        return None
    given = Path(name.strip('"').replace("\\", "/"))
    found = next(filter(None, (_wad_in(folder, str(given)) for folder in folders)), None)
    if found is None:
        stock = bundled_folder() / "scenarios" / given.name
        hint = f": to play ViZDoom's own, copy it from {stock.parent}" * stock.is_file()
        raise UserError(f"the WAD {folders[0] / given} is missing{hint}")
    return found
