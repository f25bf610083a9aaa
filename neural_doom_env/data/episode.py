"""One recorded episode as one safetensors file.

Its metadata `episode` is an `EpisodeHeader` in JSON. Its tensors are:

- `frames.N`, `labels.N`: chunk N of the screens or of the engine's label buffer, in Zstandard.
  Frame t comes before step t.
- `actions`, `rewards`, `tics` [steps]. A goal resets the engine's clock, so its step's tics come
  from the reward's formula, or count as 4.
- `variables` [steps + 1, variables], with the player's and the camera's place and angle.
- `sprites`, `actors`, `sectors`: the objects in view, all objects, and heights, by the columns
  below. A game that is not Doom has none of these, and no labels.
- `NAME.crc32`: each table's checksum, which older files lack.

Version 1 has no actors, sectors or camera.
"""

import functools
import hashlib
import math
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
import numpy as np
import safetensors.numpy
import zstandard
from safetensors import SafetensorError, safe_open

from neural_doom_env.data.checksums import read_table, with_checksums
from neural_doom_env.errors import UserError
from neural_doom_env.scenario import HEALTH, LEAST_COUNT, MOST_COUNT, Scenario, Side
from neural_doom_env.support.storage import Record, parse_json, write_bytes

FORMAT_VERSION = 2
UNKNOWN_SEED = -1  # of an imported episode
CHUNK = 32  # frames compressed together, so that a reader can skip to the ones that it needs

SPRITE_COLUMNS = ("frame", "kind", "id", "label", "x", "y", "width", "height")
ACTOR_COLUMNS = ("frame", "kind", "id", "x", "y", "z", "angle", "speed")  # these two since format 2
SECTOR_COLUMNS = ("frame", "sector", "floor", "ceiling")  # all at frame 0, and then each change

_FRAMES_PER_CHUNK = 8  # unpacking a whole chunk for one frame would cost more than training on it

_TABLES = {"sprites": SPRITE_COLUMNS, "actors": ACTOR_COLUMNS, "sectors": SECTOR_COLUMNS}


class SpriteKind(Record, frozen=True):
    name: str
    category: str


class EpisodeHeader(Record, frozen=True):
    format_version: int
    seed: int  # the engine's
    policy: str
    ending: Literal["death", "goal", "timeout", "stopped"]
    steps: Annotated[int, msgspec.Meta(ge=1)]
    frames: int  # steps + 1, or `steps` after a death or a goal, which the engine does not draw
    height: Side
    width: Side
    variables: tuple[str, ...]
    kinds: tuple[SpriteKind, ...]


def write_episode(
    path: Path,
    header: EpisodeHeader,
    frames: np.ndarray,
    labels: np.ndarray | None = None,
    **arrays: np.ndarray,
) -> None:
    """Without `labels`, it has no telemetry, and so none of the tables."""
    arrays = with_checksums(arrays)
    for name, pictures in (
        ("frames", frames),
        ("labels", frames[:0] if labels is None else labels),
    ):
        for chunk, first in enumerate(range(0, len(pictures), CHUNK)):
            packer = zstandard.ZstdCompressor(write_checksum=True)
            packed = packer.compress(pictures[first : first + CHUNK].tobytes())
            arrays[f"{name}.{chunk}"] = np.frombuffer(packed, np.uint8)
    metadata = {"episode": msgspec.json.encode(header).decode()}
    write_bytes(path, safetensors.numpy.save(arrays, metadata))


class Episode:
    """Reads the header at once, and everything else on request."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with self._open() as file:
            text = (file.metadata() or {}).get("episode", "")
            self.header = header = parse_json(text, EpisodeHeader, FORMAT_VERSION, path)
            shapes = {name: [header.steps] for name in ("actions", "rewards", "tics")}
            shapes["variables"] = [header.steps + 1, len(header.variables)]
            self.has_labels = "labels.0" in file.keys()  # noqa: SIM118
            for name in _TABLES if self.has_actors else ["sprites"] * self.has_labels:
                shapes[name] = [*file.get_slice(name).get_shape()[:1], len(_TABLES[name])]
            self._tables = list(shapes)
            fits = all(file.get_slice(name).get_shape() == x for name, x in shapes.items())
        if not fits or header.frames != header.steps + (header.ending in ("timeout", "stopped")):
            raise UserError(f"{path} is damaged: its header does not describe its tensors")

    @property
    def has_actors(self) -> bool:
        return self.has_labels and self.header.format_version >= 2

    def array(
        self,
        name: Literal["actions", "rewards", "tics", "variables", "sprites", "actors", "sectors"],
    ) -> np.ndarray:
        with self._open() as file:
            return read_table(file, name, self.path)

    def check(self, scenario: Scenario) -> None:
        with self._open() as file:
            for name in self._tables:
                read_table(file, name, self.path)
        self.counters(scenario)

    def variables(self, names: tuple[str, ...]) -> np.ndarray:
        """[steps + 1, len(names)]: before each step, and after the last."""
        if missing := set(names) - set(self.header.variables):
            raise UserError(f"{self.path} has no variable {min(missing)!r}")
        return self.array("variables")[:, [self.header.variables.index(name) for name in names]]

    def counters(self, scenario: Scenario) -> np.ndarray:
        """[steps + 1, 3]: the variables that a world carries, within what it can hold."""
        counters = self.variables(scenario.counter_variables)
        if not np.isfinite(counters).all():
            raise UserError(f"{self.path} has a health, ammo or count of kills that is no number")
        if not scenario.is_doom:
            return counters
        if not counters[:-1, HEALTH].all():  # zeros, in a file from before checksums
            raise UserError(f"{self.path} is damaged: its player has no health, and plays on")
        return counters.clip(LEAST_COUNT, MOST_COUNT)

    @functools.cached_property
    def digest(self) -> bytes:
        """Names its content without reading its frames, which follow from seed and actions."""
        parts = [self.array(name).tobytes() for name in ("actions", "rewards", "variables")]
        return hashlib.sha256(b"".join([msgspec.json.encode(self.header), *parts])).digest()

    def sprites(self) -> dict[str, np.ndarray]:
        """SPRITE_COLUMNS by name, with a row for each object in each frame."""
        return dict(zip(SPRITE_COLUMNS, self.array("sprites").T, strict=True))

    def actors(self) -> dict[str, np.ndarray]:
        """ACTOR_COLUMNS by name, with a row for each object on the map in each frame."""
        if not self.has_actors:
            raise UserError(
                f"{self.path} has no objects on the map: add them with "
                f"`neural-doom record --replay {shlex.quote(str(self.path.parents[1]))} --out NEW`"
            )
        return dict(zip(ACTOR_COLUMNS, self.array("actors").T, strict=True))

    def heights(self) -> np.ndarray:
        """[steps + 1, sectors, 2]: floors and ceilings. An ending repeats the last frame's."""
        table = self.array("sectors")
        frame, sector = table[:, :2].astype(int).T
        latest = np.zeros((self.header.steps + 1, sector.max() + 1), int)
        latest[frame, sector] = np.arange(len(table))
        return table[np.maximum.accumulate(latest), 2:]

    def frames(self, start: int = 0, stop: int | None = None) -> np.ndarray:
        """[N, H, W, 3] uint8. Frame t is what the player saw before step t."""
        return self._pictures("frames", (3,), start, stop)

    def labels(self, start: int = 0, stop: int | None = None) -> np.ndarray:
        """[N, H, W] uint8: the engine's label buffer. A sprite's `label` marks its pixels."""
        return self._pictures("labels", (), start, stop)

    def _pictures(
        self, name: str, depth: tuple[int, ...], start: int, stop: int | None
    ) -> np.ndarray:
        start, stop, _ = slice(start, stop).indices(self.header.frames)
        first, shape, data = (
            start // CHUNK,
            (self.header.height, self.header.width, *depth),
            bytearray(),
        )
        with self._open() as file:
            for chunk in range(first, -(-stop // CHUNK)):
                packed = file.get_tensor(f"{name}.{chunk}").tobytes()
                size = min(self.header.frames - chunk * CHUNK, CHUNK) * math.prod(shape)
                if zstandard.frame_content_size(packed) != size:
                    raise UserError(f"{self.path} is damaged: its {name} have another size")
                data += zstandard.decompress(packed)
        pictures = np.frombuffer(data, np.uint8).reshape(-1, *shape)
        return pictures[start - first * CHUNK : stop - first * CHUNK]

    @contextmanager
    def _open(self) -> Iterator[Any]:
        try:
            with safe_open(self.path, "numpy") as file:
                yield file
        except (SafetensorError, zstandard.ZstdError) as error:
            raise UserError(f"{self.path} is damaged: {error}") from None


def random_frames(episodes: list[Episode], count: int, rng: np.random.Generator) -> np.ndarray:
    """[count, H, W, 3]. Any frame is as likely, but they come a few from one chunk."""
    ends, parts = np.cumsum([episode.header.frames for episode in episodes]), []
    for row in rng.integers(ends[-1], size=-(-count // _FRAMES_PER_CHUNK)):
        index = int(np.searchsorted(ends, row, side="right"))
        start = (row - ends[index] + episodes[index].header.frames) // CHUNK * CHUNK
        chunk = episodes[index].frames(start, start + CHUNK)
        parts.append(chunk[rng.integers(len(chunk), size=_FRAMES_PER_CHUNK)])
    return np.concatenate(parts)[:count]
