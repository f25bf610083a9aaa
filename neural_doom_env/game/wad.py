"""WAD files: finding, reading and writing them. The engine would hang on a wrong one."""

import importlib.util
import os
import re
import struct
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, pairwise
from pathlib import Path
from typing import NamedTuple

import msgspec

from neural_doom_env.errors import UserError
from neural_doom_env.manifest import Location
from neural_doom_env.scenario import ARENA_FILE, Scenario

_HEADER, _LUMP = struct.Struct("<4sII"), struct.Struct("<II8s")

Lump = tuple[str, bytes]


class Entry(NamedTuple):
    name: str
    start: int
    size: int


def bundled_folder() -> Path:
    """Where ViZDoom is installed."""
    spec = importlib.util.find_spec("vizdoom")
    assert spec and spec.origin
    return Path(spec.origin).parent


def find_wad(scenario: Scenario, given: Location | None = None) -> Path:
    """The `given` file; or the scenario's, among ViZDoom's or in Doom's own DOOMWADDIR."""
    if given is None:
        folders = [bundled_folder(), *map(Path, filter(None, [os.environ.get("DOOMWADDIR")]))]
        given = next((f / scenario.wad for f in folders if (f / scenario.wad).is_file()), None)
    if given is None:
        raise UserError(f"the WAD {scenario.wad} is missing: set DOOMWADDIR to its folder")
    path = Path(given).expanduser()
    maps = map_names(path)
    if scenario.map and scenario.map not in maps:
        raise UserError(f"{path} has no map {scenario.map}; it has {', '.join(maps) or 'none'}")
    return path.resolve()


def check_arena(scenario: Scenario, arena: Location | None, wad: Path) -> Path:
    if arena is None:
        raise UserError(f"{scenario.name} needs its {ARENA_FILE}: give its config or its world")
    level = dict(scenario.settings or ()).get("doommap", "map01").upper()
    maps = map_names(Path(arena), add_on=True) or map_names(wad)
    if level not in maps:
        raise UserError(f"{arena} has no map {level}; it has {', '.join(maps)}")
    return Path(arena).resolve()


def map_names(path: Path, add_on: bool = False) -> list[str]:
    names = [entry.name for entry in read_directory(path, add_on)]
    return [name for name, after in pairwise(names) if after in ("THINGS", "TEXTMAP")]


def read_directory(path: Path, add_on: bool = True) -> list[Entry]:
    try:
        with path.open("rb") as file:
            (kind, count, start), size = (
                _HEADER.unpack(file.read(_HEADER.size)),
                path.stat().st_size,
            )
            if kind == b"PWAD" and not add_on:
                raise UserError(f"{path} is an add-on (a PWAD): give a whole game's WAD")
            if kind not in (b"IWAD", b"PWAD") or start + count * _LUMP.size > size:
                raise struct.error
            file.seek(start)
            rows = _LUMP.iter_unpack(file.read(count * _LUMP.size))
            entries = [Entry(lump_name(name), *place) for *place, name in rows]
            if any(entry.size and entry.start + entry.size > size for entry in entries):
                raise struct.error
    except FileNotFoundError:
        raise UserError(f"the WAD {path} is missing") from None
    except OSError as error:
        raise UserError(f"cannot read the WAD {path}: {error.strerror}") from None
    except struct.error:
        raise UserError(f"{path} is not a WAD, or is cut short") from None
    return entries


def read_lumps(path: Path, entries: Iterable[Entry]) -> Iterator[Lump]:
    with path.open("rb") as file:
        for name, start, size in entries:
            file.seek(start)
            yield name, file.read(size)


def lump_name(stored: bytes) -> str:
    return stored.split(b"\0")[0].upper().decode("latin-1")


def pack(lumps: Sequence[Lump]) -> bytes:
    """As an add-on WAD."""
    *starts, end = accumulate((len(data) for _, data in lumps), initial=_HEADER.size)
    rows = zip(starts, lumps, strict=True)
    directory = (_LUMP.pack(start, len(x), name.encode("latin-1")) for start, (name, x) in rows)
    return b"".join([_HEADER.pack(b"PWAD", len(lumps), end), *(x for _, x in lumps), *directory])


def own_level(like: Scenario, wad: Path | None, level: str | None) -> Scenario:
    """The rules of `like` in another WAD or map. A WAD alone means its first map."""
    file = wad.name if wad else like.wad
    if file.startswith(".") or set(file) & set(":\\"):
        raise UserError(f"rename {wad}: a WAD's name cannot begin with a dot, or hold : or \\")
    level = (
        level or next(iter(map_names(wad.expanduser()) if wad else ()), like.map) or ""
    ).upper()
    if (file, level) == (like.wad, like.map):
        return like
    name = re.sub(r"\W", "_", f"{Path(file).stem}_{level}".lower())
    return msgspec.structs.replace(like, name=name, wad=file, map=level)
