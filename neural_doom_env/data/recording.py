"""A recording: a folder of episodes of one game, split by episode.

    recording.json                the game's settings, the WADs' SHA-256, the command
    map.safetensors               `lines`: x1, y1, x2, y2, whether it blocks, and its sector. A line
                                  between two sectors is listed for both
    episodes/0000000.safetensors  its number gives its split, so adding episodes moves none
    policy.safetensors            the collecting agent
    arena.wad                     of a user's own scenario

Version 2 has no map. Version 1 also has no levels, no user's config, and fewer terms of a reward.
"""

import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError, safe_open

from neural_doom_env.data.checksums import read_table, with_checksums
from neural_doom_env.data.episode import Episode
from neural_doom_env.errors import UserError
from neural_doom_env.manifest import Location
from neural_doom_env.scenario import ARENA_FILE, MOST_COUNT, Scenario
from neural_doom_env.support.storage import (
    Record,
    check_hash,
    digest,
    read_json,
    write_bytes,
    write_json,
)

Split = Literal["train", "validation", "test"]

FORMAT_VERSION = 3  # of the header. Each episode has its own
LEAST_EPISODES = 3  # for one in each split
HEADER_FILE, MAP_FILE = "recording.json", "map.safetensors"


class RecordingHeader(Record, frozen=True):
    format_version: int
    scenario: Scenario
    wads: dict[str, str]  # SHA-256 by file name
    command: str


def create_recording(
    folder: Path,
    scenario: Scenario,
    wads: dict[str, str],
    command: str,
    arena: Location | None = None,
    lines: np.ndarray | None = None,
) -> None:
    if (folder / HEADER_FILE).exists():
        old = read_json(folder / HEADER_FILE, RecordingHeader, FORMAT_VERSION)
        if (old.scenario, old.wads) != (scenario, wads):
            changed = "game" if old.scenario != scenario else "WAD"
            raise UserError(f"{folder} was recorded with another {changed}: choose another folder")
    (folder / "episodes").mkdir(parents=True, exist_ok=True)
    if arena:
        write_bytes(folder / ARENA_FILE, Path(arena).read_bytes())
    if lines is not None:
        write_bytes(folder / MAP_FILE, safetensors.numpy.save(with_checksums({"lines": lines})))
    write_json(folder / HEADER_FILE, RecordingHeader(FORMAT_VERSION, scenario, wads, command))


def episode_path(folder: Path, number: int) -> Path:
    return folder / "episodes" / f"{number:07d}.safetensors"


def episode_paths(folder: Path) -> list[Path]:
    paths = (folder / "episodes").glob("*.safetensors")
    return sorted(path for path in paths if path.stem.isdecimal())


def split_of(path: Path) -> Split:
    """One episode in 20 is for validation and one for test. Adding episodes moves none."""
    held_out: dict[int, Split] = {1: "validation", 2: "test"}
    return held_out.get(int(path.stem) % 20, "train")


def new_episode_paths(folder: Path) -> tuple[int, Iterator[Path]]:
    """The first unused number, and the paths from it on."""
    first = max((int(path.stem) + 1 for path in episode_paths(folder)), default=0)
    return first, (episode_path(folder, number) for number in itertools.count(first))


def _recordings_in(folder: Path) -> list[Path]:
    inside = sorted(path.parent for path in folder.glob(f"*/{HEADER_FILE}"))
    return inside if inside and not (folder / HEADER_FILE).exists() else [folder]


class Part(NamedTuple):
    """One folder's episodes."""

    command: str
    episodes: list[Episode]

    def digest(self, count: int | None = None) -> str:
        """Of its first `count` episodes: a recording can grow."""
        return digest([episode.digest for episode in self.episodes[:count]])


class Recording:
    """One or more recordings of the same game, read as one. A folder of them counts as all."""

    def __init__(self, folders: Sequence[Path]) -> None:
        if not folders:
            raise UserError("no recording was given")
        found = (part for folder in folders for part in _recordings_in(folder))
        folders = list({part.resolve(): part for part in found}.values())  # each counts once
        headers = [read_json(f / HEADER_FILE, RecordingHeader, FORMAT_VERSION) for f in folders]
        self.scenario, self.wads = headers[0].scenario, headers[0].wads
        self.arena = folders[0] / ARENA_FILE if self.scenario.own_arena else None
        if self.arena:
            check_hash(self.arena, self.wads.get(ARENA_FILE))
        self._map = folders[0] / MAP_FILE
        self.parts: list[Part] = []
        for folder, header in zip(folders, headers, strict=True):
            if (header.scenario, header.wads) != (self.scenario, self.wads):
                raise UserError(f"{folder} and {folders[0]} are recordings of different games")
            paths = episode_paths(folder)
            if not paths:
                raise UserError(f"{folder} holds no episodes")
            self.parts.append(Part(header.command, list(map(Episode, paths))))
        self.commands = [part.command for part in self.parts]
        self.episodes = [episode for part in self.parts for episode in part.episodes]

    @property
    def content(self) -> Any:
        """What it holds, wherever it is kept."""
        return self.scenario, self.wads, [part.digest() for part in self.parts]

    def check(self) -> None:
        """Raise if any table is damaged. Frames are checked as they are read."""
        if self._map.exists():
            self.lines()
        for episode in self.episodes:
            episode.check(self.scenario)

    def most_counters(self) -> tuple[int, int, int]:
        """The most ammo and health on record. A better player may well make more kills."""
        seen = [episode.counters(self.scenario).max(0) for episode in self.episodes]
        ammo, _, health = np.ceil(np.max(seen, 0)).clip(0, MOST_COUNT).astype(int).tolist()
        return ammo, 1 if self.scenario.kill_ends else MOST_COUNT, health

    def lines(self) -> np.ndarray:
        """The map [N, 6]: x1, y1, x2, y2, whether the line blocks, and a sector that it bounds."""
        try:
            with safe_open(self._map, "numpy") as file:
                lines = read_table(file, "lines", self._map)
        except (OSError, SafetensorError) as error:
            raise UserError(f"cannot read the map {self._map}: {error}") from None
        if lines.shape[1:] != (6,):
            raise UserError(f"{self._map} is damaged: its lines have another shape")
        return lines

    @property
    def steps(self) -> int:
        return sum(episode.header.steps for episode in self.episodes)

    def split(self, name: Split) -> list[Episode]:
        episodes = [episode for episode in self.episodes if split_of(episode.path) == name]
        if not episodes:
            raise UserError(f"the recording is too short to have a {name} episode: record more")
        return episodes
