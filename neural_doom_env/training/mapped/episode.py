"""A recorded episode in a world's own terms: its kinds by number, and what changed in each step."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from neural_doom_env.data.telemetry import SEEN, Telemetry
from neural_doom_env.objects import MISSILE, MONSTER, group_of
from neural_doom_env.worlds.mapped.layout import Layout, lay_out

UNKNOWN = 255
JUMP = 150  # no step of a walk is so long, so it is a teleporter's


class Labels(NamedTuple):
    """Which option of each choice came true in each step, or UNKNOWN."""

    player: np.ndarray  # [T, PLAYER_CHOICES] uint8
    objects: np.ndarray  # [T, slots, OBJECT_CHOICES] uint8
    sources: np.ndarray  # [T, slots]: where a newcomer came from, as a slot plus 1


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
        self.header, self.actions, self.poses, self.counters, self.objects, self.heights = telemetry
        numbers = np.array([0, *(kinds.index(kind) + 1 for kind in self.header.kinds)], np.uint8)
        self.kind = numbers[self.objects[..., SEEN.kind].astype(int)]
        self.group = groups_of(kinds).astype(np.uint8)[self.kind]
        self.is_whole = np.ones(len(self.actions), bool)  # the engine shows nothing of an ending
        self.is_whole[-1] = self.header.ending is None
        changes = self.kind[1:] != self.kind[:-1]
        self.ends, self.stays = changes & (self.kind[:-1] > 0), ~changes & (self.kind[:-1] > 0)
        self.arrives = changes & (self.kind[:-1] == 0)
        self.born = np.pad(np.logical_or.accumulate(changes), ((1, 0), (0, 0)))

    @functools.cached_property
    def layout(self) -> Layout:
        return lay_out(self.header.level)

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
