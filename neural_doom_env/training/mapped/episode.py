"""A recorded episode in a world's own terms: its kinds by number, and what changed in each step."""

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from neural_doom_env.data.telemetry import SEEN, Telemetry
from neural_doom_env.kernels.fields import OBJECT
from neural_doom_env.kernels.launchers import put_down_all
from neural_doom_env.objects import MISSILE, MONSTER, group_of
from neural_doom_env.worlds.mapped.layout import Layout, lay_out

UNKNOWN = 255
JUMP = 150  # no step of a walk is so long, so it is a teleporter's


class Labels(NamedTuple):
    """Which option of each choice came true in each step, or UNKNOWN."""

    player: np.ndarray  # [T, PLAYER_CHOICES] uint8
    objects: np.ndarray  # [T, slots, OBJECT_CHOICES] uint8
    sources: np.ndarray  # [T, slots]: a newcomer's, as a slot plus 1; or less than 0 for a script


def groups_of(kinds: Sequence[tuple[str, str]]) -> np.ndarray:
    """From names and categories; kind 0 comes first."""
    return np.array([0, *(group_of(category, speed=1) for _, category in kinds)])


def by_liveliness(kinds: set[tuple[str, str]]) -> list[tuple[str, str]]:
    """Monsters, missiles and what they leave come first: only so many have clocks of their own."""
    moving = {name for name, category in kinds if group_of(category, 1) in (MONSTER, MISSILE)}
    moving |= {name for name, category in kinds if category == "Hazard"}
    return sorted(kinds, key=lambda x: (x[0].removeprefix("Dead") not in moving, x[0]))


class Episode:
    """Tables about objects are [T, slots] if they are of steps, and otherwise [T + 1, slots]."""

    def __init__(self, telemetry: Telemetry, kinds: list[tuple[str, str]]) -> None:
        self.header, self.presses, self.poses, self.counters = telemetry[:4]
        self.objects, self.heights, self.rewards, self.tallies, self.shot_tics = telemetry[4:]
        numbers = np.array([0, *(kinds.index(kind) + 1 for kind in self.header.kinds)], np.uint8)
        self.kind = numbers[self.objects[..., SEEN.kind].astype(int)]
        self.group = groups_of(kinds).astype(np.uint8)[self.kind]
        self.is_whole = np.ones(len(self.presses), bool)  # the engine shows nothing of an ending
        self.is_whole[-1] = self.header.ending is None
        changes = self.kind[1:] != self.kind[:-1]
        self.ends, self.stays = changes & (self.kind[:-1] > 0), ~changes & (self.kind[:-1] > 0)
        self.arrives = changes & (self.kind[:-1] == 0)
        self.born = np.pad(np.logical_or.accumulate(changes), ((1, 0), (0, 0)))
        self.scripted = np.zeros(changes.shape, np.int16)  # for a script's arrival, 1 and its lives
        self.shots: np.ndarray | None = None  # [T, 5]: ammo and tic, where the counters hide them

    @functools.cached_property
    def layout(self) -> Layout:
        return lay_out(self.header.level)

    @property
    def first_objects(self) -> np.ndarray:
        """[slots, OBJECT], with only their places on the floor and who lies in ambush."""
        objects = np.zeros((self.kind.shape[1], len(OBJECT)), np.float32)
        objects[:, OBJECT.x : OBJECT.z] = self.objects[0, :, SEEN.x : SEEN.z]
        put_down_all(*self.layout, objects)
        ambushes = [complex(x.x, x.y) for x in self.header.level.things if x.ambush]
        objects[:, OBJECT.ambush] = np.isin(objects[:, OBJECT.x : OBJECT.z] @ [1, 1j], ambushes)
        return objects

    @property
    def places(self) -> np.ndarray:
        """Complex."""
        return self.objects[..., SEEN.x] + 1j * self.objects[..., SEEN.y]

    @property
    def velocities(self) -> np.ndarray:
        return self.objects[..., SEEN.vx] + 1j * self.objects[..., SEEN.vy]

    @property
    def walk(self) -> np.ndarray:
        """The player's places [T + 1], complex."""
        return self.poses[:, 0] + 1j * self.poses[:, 1]


def each(episodes: Sequence[Episode], rows: Callable[[Episode], np.ndarray]) -> np.ndarray:
    return np.concatenate([rows(episode) for episode in episodes])


def median(values: np.ndarray) -> float:
    return float(np.median(values)) if len(values) else 0.0


def commonest(rows: np.ndarray, count: int) -> np.ndarray:
    values, counts = np.unique(rows, axis=0, return_counts=True)
    return values[np.argsort(-counts, kind="stable")[:count]]
