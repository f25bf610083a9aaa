"""A map's lumps: found in a WAD or generated, read as records, and given other things."""

import itertools
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from neural_doom_env.errors import UserError
from neural_doom_env.game.maps import udmf
from neural_doom_env.game.maps.binary import read_binary, write_things
from neural_doom_env.game.maps.records import Map
from neural_doom_env.game.maps.things import checked_things
from neural_doom_env.game.wad import Entry, Lump, read_directory, read_lumps

MOST_BYTES = 16 * 2**20

_BINARY = {"THINGS", "LINEDEFS", "SIDEDEFS", "VERTEXES", "SEGS", "SSECTORS", "NODES", "SECTORS"}
_BINARY |= {"REJECT", "BLOCKMAP", "BEHAVIOR", "SCRIPTS"}
_SCRIPTS = {"DECORATE", "ZSCRIPT", "DEHACKED", "LOADACS"}
_ART = {"TEXTURE1", "TEXTURE2", "TEXTURES", "PLAYPAL", "COLORMAP"}
_ART |= {f"{x}_START" for x in ("F", "FF", "P", "PP", "S", "SS", "TX", "HI")}
_EMPTY_BEHAVIOR = 32  # bytes at most: editors write one for a map with no script


class MapSource(NamedTuple):
    name: str
    lumps: dict[str, bytes]  # those that follow its name

    def read(self) -> Map:
        try:
            if "TEXTMAP" in self.lumps:
                return udmf.to_map(udmf.parse(self.lumps["TEXTMAP"]))
            return read_binary(self.lumps)
        except UserError as error:
            raise UserError(f"cannot read the map {self.name}: {error}") from None

    def with_things(self, given: Any) -> "MapSource":
        """All else stays as it is, whether or not `read` knows it."""
        things = checked_things(given, self.read())
        if "TEXTMAP" not in self.lumps:
            written = write_things(things, "BEHAVIOR" in self.lumps)
            return self._replace(lumps=self.lumps | {"THINGS": written})
        document = udmf.parse(self.lumps["TEXTMAP"]) | {"thing": msgspec.to_builtins(things)}
        return self._replace(lumps=self.lumps | {"TEXTMAP": udmf.write(document)})

    def padded(self) -> list[Lump]:
        """For a WAD. Most maps then have lumps of one size, and can take each other's place."""
        fillers = {"TEXTMAP": (b" ", 2**18), "THINGS": (b"\0", 10 * 2**9)}  # which mean nothing
        lumps = [(self.name, b"")]
        for name, data in self.lumps.items():
            filler, unit = fillers.get(name, (b"", 1))
            lumps.append((name, data + filler * (-len(data) % unit)))
        return lumps


def from_map(name: str, level: Map) -> MapSource:
    return MapSource(name, {"TEXTMAP": udmf.write(udmf.to_document(level)), "ENDMAP": b""})


def from_wad(path: Path, name: str) -> MapSource:
    entries = _entries(read_directory(path), name)
    if not entries:
        raise UserError(f"{path} has no map {name}")
    if sum(entry.size for entry in entries) > MOST_BYTES:
        raise UserError(f"{name} of {path} is over the limit of {MOST_BYTES // 2**20} MiB")
    return MapSource(name, dict(read_lumps(path, entries)))


def has_script(path: Path) -> bool:
    """Whether a scenario's WAD adds rules or kinds of its own."""
    return any(
        name in _SCRIPTS or (name == "BEHAVIOR" and size > _EMPTY_BEHAVIOR)
        for name, _, size in read_directory(path)
    )


def has_art(path: Path) -> bool:
    return any(entry.name in _ART for entry in read_directory(path))


def _entries(directory: list[Entry], name: str) -> list[Entry]:
    """Of two maps with one name, the engine plays the later."""
    names = [entry.name for entry in directory]
    pairs = enumerate(itertools.pairwise(names), 1)
    starts = [n for n, pair in pairs if pair in ((name, "THINGS"), (name, "TEXTMAP"))]
    if not starts:
        return []
    rest = directory[starts[-1] :]
    if rest[0].name == "THINGS":
        return list(itertools.takewhile(lambda entry: entry.name in _BINARY, rest))
    own = list(itertools.takewhile(lambda entry: entry.name != "ENDMAP", rest))
    return rest[: len(own) + 1]
