"""An episode of real Doom on any map, with no pictures: all that the base learns its dynamics from.

The engine shows nothing after an ending, so there the last objects and heights are repeats.
"""

import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import msgspec
import numpy as np

from neural_doom_env.errors import EngineCrash, UserError
from neural_doom_env.game.maps import source
from neural_doom_env.game.maps.records import Map
from neural_doom_env.kernels.fields import BUTTON, COUNTER, TICS, VARIABLES, columns
from neural_doom_env.objects import group_of
from neural_doom_env.support.storage import Record, atomic, parse_json

if TYPE_CHECKING:
    from neural_doom_env.game.engine import Engine

FORMAT_VERSION = 1
SEEN = columns("kind id x y z angle vx vy")  # angles are in degrees, as the engine has them
POSE = columns("x y z angle vx vy vz pitch ammo")

_POSE = ("POSITION_X", "POSITION_Y", "POSITION_Z", "ANGLE", "VELOCITY_X", "VELOCITY_Y")
_POSE_AND_COUNTERS = (*_POSE, "VELOCITY_Z", "PITCH", "SELECTED_WEAPON_AMMO", *VARIABLES)
_AMMO, _SLOWEST = VARIABLES[COUNTER.bullets :], 3  # steps, from a pull of the trigger to its shot


class Sight(NamedTuple):
    """What a scripted player is shown, in either game."""

    pose: np.ndarray  # x, y, the angle in degrees, and z
    counters: np.ndarray  # COUNTER
    ammo: float  # for the weapon in hand
    names: list[str]  # of the objects
    objects: np.ndarray  # [N, 4]: group, x, y, z
    heights: np.ndarray  # [sectors, 2]


Player = Callable[[Sight], int]
Hands = Callable[[np.ndarray], np.ndarray]  # from its action's buttons [BUTTON] to those pressed


class Header(Record, frozen=True):
    format_version: int
    level: Map  # with the things that it was played with
    skill: int
    seed: int
    kinds: list[tuple[str, str]]  # the engine's name and category; kind 1 is the first
    ending: Literal["death", "exit"] | None
    late_tics: int = 0  # by which it started after its map
    last_tics: int = TICS  # of its last step, which an ending cuts short
    has_script: bool = False


class Telemetry(NamedTuple):
    header: Header
    presses: np.ndarray  # [T, BUTTON]
    poses: np.ndarray  # [T + 1, POSE]
    counters: np.ndarray  # [T + 1, COUNTER]
    objects: np.ndarray  # [T + 1, slots, SEEN]. An object keeps its slot, and kind 0 is none
    heights: np.ndarray  # [T + 1, sectors, 2]
    rewards: np.ndarray  # [T]
    tallies: np.ndarray  # [T + 1, further variables]
    shot_tics: np.ndarray  # [T]: the first of its tics that spent ammo, or 0

    def save(self, path: Path) -> None:
        header = np.frombuffer(msgspec.json.encode(self.header), np.uint8)
        with atomic(path) as partial, partial.open("wb") as file:
            np.savez_compressed(file, **self._replace(header=header)._asdict())  # type: ignore[arg-type]


def load(path: Path) -> Telemetry:
    try:
        with np.load(path) as arrays:
            header = parse_json(arrays["header"].tobytes(), Header, FORMAT_VERSION, path)
            return Telemetry(header, *(arrays[name] for name in Telemetry._fields[1:]))
    except UserError:
        raise
    except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, ValueError):
        raise UserError(f"{path} is damaged: delete it, and it is recorded again") from None


def _numbers(engine: "Engine") -> np.ndarray:
    """POSE, and then COUNTER."""
    now = np.array(engine.variables(_POSE_AND_COUNTERS), np.float32)
    now[len(POSE) + COUNTER.weapon] = max(now[len(POSE) + COUNTER.weapon], 0)  # none is -1
    return now


def look(engine: "Engine") -> tuple[Sight, list[tuple[Any, ...]]]:
    """With the engine's own rows for those objects."""
    now, (actors, heights) = _numbers(engine), engine.telemetry()
    groups = [group_of(x[1], abs(x[-2]) + abs(x[-1])) for x in actors]
    places = np.array([(y, *x[3:6]) for x, y in zip(actors, groups, strict=True) if y], np.float32)
    actors = [x for x, group in zip(actors, groups, strict=True) if group]
    own = now[[POSE.x, POSE.y, POSE.angle, POSE.z]], now[len(POSE) :], now[POSE.ammo]
    return Sight(*own, [x[0] for x in actors], places.reshape(-1, 4).astype(float), heights), actors


def record(
    engine: "Engine",
    level: Map,
    seed: int,
    player: Player,
    most_steps: int,
    hands: Hands = np.asarray,
    name: str | source.MapSource | None = None,
    further: tuple[str, ...] | None = None,
) -> Telemetry:
    """With a `name`, the `level` is that one of the engine's own game, or has those lumps. Only a
    game with a script has `further` variables, even if they are none."""
    engine.start(seed, name or source.from_map("MAP01", level))
    kinds, slots = dict[tuple[str, str], int](), dict[int, int]()
    presses, numbers, frames, results, tallies, tics = list[np.ndarray](), [], [], [], [], []
    if engine.finished:
        raise EngineCrash("the episode was over before its first step")
    while True:
        numbers.append(_numbers(engine))
        tallies.append(engine.variables(further or ()))
        tics.append(engine.tic)
        if not engine.finished:
            sight, actors = look(engine)
            rows = [(kinds.setdefault(x[:2], len(kinds) + 1), *x[2:]) for x in actors]
            seen = np.array(rows, np.float32).reshape(-1, len(SEEN))
            slots = _assign(slots, [x[2] for x in actors])
        frames.append((list(slots.values()), seen, sight.heights))
        if engine.finished or len(presses) == most_steps:
            break
        presses.append(hands(np.array(engine.presses[player(sight)], np.float32)))
        results.append(_press(engine, presses))

    count = max(max(own, default=0) for own, *_ in frames) + 1
    objects = np.zeros((len(frames), count, len(SEEN)), np.float32)
    for step, (own, seen, _) in enumerate(frames):
        objects[step, own] = seen
    poses, counters = np.split(np.stack(numbers), [len(POSE)], 1)
    died = counters[-1, COUNTER.health] <= 0
    ending: Literal["death", "exit"] | None = (
        "death" if died else "exit" if engine.finished else None
    )
    timing = tics[0] - 1, tics[-1] - tics[-2], further is not None
    header = Header(FORMAT_VERSION, level, engine.skill or 3, seed, list(kinds), ending, *timing)
    rewards, shots = zip(*results, strict=True)
    more = (np.array(x, np.float32) for x in ([x[2] for x in frames], rewards, tallies, shots))
    return Telemetry(header, np.array(presses), poses, counters, objects, *more)


def _press(engine: "Engine", presses: list[np.ndarray]) -> tuple[float, int]:
    """The last of them -> its reward and its shot's tic. A turn can sweep the aim past a monster
    within a step, so a step that may fire is played tic by tic."""
    if not any(x[BUTTON.ATTACK] for x in presses[-_SLOWEST:]):
        return engine.press(presses[-1].tolist()), 0
    reward, ammo = 0.0, [engine.variables(_AMMO)]
    while len(ammo) <= TICS and not engine.finished:
        reward += engine.press(presses[-1].tolist(), 1)
        ammo.append(engine.variables(_AMMO))
    return reward, int((np.diff(ammo, axis=0) < 0).any(1).argmax())


def _assign(slots: dict[int, int], ids: list[int]) -> dict[int, int]:
    """By id. A slot stays empty for a step before it is used again."""
    free = iter(sorted(set(range(len(slots) + len(ids))) - set(slots.values())))
    return {x: slots[x] if x in slots else next(free) for x in ids}
