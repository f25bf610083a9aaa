"""A scripted player of any map. It reads the map, fights what it sees, and looks for the exit.

It knows what Doom's specials do. That is a player's knowledge: no world uses it.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from neural_doom_env.data.paths import Paths
from neural_doom_env.data.telemetry import Sight
from neural_doom_env.evaluation.pilot import Pilot, bearing, seen_from, target_among
from neural_doom_env.game.maps.specials import CROSSED, LOCKS, MANUAL, SCROLLS, SHOT
from neural_doom_env.kernels.fields import COUNTER, LAUNCHER, LINE, SECTOR
from neural_doom_env.objects import ITEM, MONSTER, SCENERY
from neural_doom_env.scenario import Scenario
from neural_doom_env.worlds.mapped.layout import Layout

KEYS = {colour + kind: locks for colour, locks in LOCKS.items() for kind in ("Card", "Skull")}
LOCKED = {special for locks in LOCKS.values() for special in locks}
_DOORS = {63, 114, *MANUAL, *LOCKED}
_LIFTS, EXITS, _TELEPORT = {62, 123}, {11, 51, 52, 124}, 97
_OPENERS = {2, 109, 86, 106, 38, 82, 19, 83, 36, 98, 8, 100}  # those that are crossed
_RANGE = 600
_PATIENCE, _RESPITE = 60, 12  # steps


class Goal(NamedTuple):
    place: tuple[float, float]
    special: int = 0
    switch: np.ndarray | None = None  # to face from there
    cost: float = 0.0


def goal_at(line: np.ndarray, cost: float = 0.0) -> Goal:
    """Where a player sets its special off."""
    special, (first, last) = int(line[LINE.special]), line[: LINE.front].reshape(2, 2)
    middle, front = (first + last) / 2, (last - first)[::-1] * [1, -1] / np.hypot(*last - first)
    if special in CROSSED:
        return Goal(tuple(middle - 30 * front), special, None, cost)
    return Goal(tuple(middle + 40 * front), special, middle, cost)


def movable_heights(
    layout: Layout, now: np.ndarray, locked: set[int]
) -> tuple[np.ndarray, np.ndarray]:
    """The least and the most of those that are as `now`, by the doors and lifts it can work."""
    (lines, _, rest), lowest, highest = layout, now.copy(), now.copy()
    rows = lines[lines[:, LINE.special] * (lines[:, LINE.back] + 1) > 0]
    for front, back, special in rows[:, [LINE.front, LINE.back, LINE.special]].astype(int):
        if special in _DOORS - locked:
            highest[back, 1] = now[back, 0] + 64
        if special in _LIFTS:
            lowest[back, 0], highest[back, 0] = now[front, 0], rest[back, SECTOR.floor]
    return lowest, highest


class Explorer:
    """A `curious` one is in no hurry for the exit: it tries any line, and visits any object."""

    lead = 0.0  # degrees by which it aims a missile beside its target

    def __init__(
        self,
        scenario: Scenario,
        layout: Layout,
        fights: bool = True,
        curious: bool = False,
        paths: Paths | None = None,
    ) -> None:
        self._layout, self._fights, self._curious = layout, fights, curious
        self._pilot, self._tried = Pilot(scenario), set[tuple[float, float]]()
        self._range = _RANGE if scenario.nearest_action(["MOVE_FORWARD"]) else np.inf
        self.paths = paths or Paths(layout)
        self._ground = (layout.lines, layout.lists, layout.sectors.copy())
        self._triggers = [x for line in layout.lines if (x := self._trigger(line))]
        self._plan, self._fought, self._kills = self._explore(), 0, 0

    def __call__(self, sight: Sight) -> int:
        self._sight, self._ground[2][:, : SECTOR.rest_floor] = sight, sight.heights
        if sight.counters[COUNTER.kills] > self._kills:
            self._kills, self._fought = sight.counters[COUNTER.kills], 0
        if self._fought > _PATIENCE:  # one that it cannot hit must not hold it for ever
            self._fought = (self._fought + 1) % (_PATIENCE + _RESPITE)
        elif self._fights and (target := self._target()) is not None:
            self._fought += 1
            lead = self.lead * (sight.counters[COUNTER.weapon] >= LAUNCHER)
            return self._pilot.fight(
                sight.pose + np.array([0, 0, lead, 0]), target, int(sight.ammo)
            )
        return next(self._plan)

    def _target(self) -> np.ndarray | None:
        pose, objects = self._sight.pose, self._sight.objects
        monsters = objects[objects[:, 0] == MONSTER, 1:]
        seen = monsters[seen_from(self._ground, pose[[0, 1, 3]], monsters)]
        return target_among(pose, seen, self._range if self._sight.ammo else 100)

    def _trigger(self, line: np.ndarray) -> Goal | None:
        special = int(line[LINE.special]) * (line[LINE.special] != SCROLLS)
        is_switch = special and line[LINE.back] < 0
        if not (is_switch or special in (*_OPENERS, *EXITS, _TELEPORT) or special * self._curious):
            return None
        return goal_at(line, -1e4 * (special in EXITS) * (not self._curious))

    def _explore(self) -> Iterator[int]:
        while True:
            goal = self._choose()
            if goal.place in self._tried:  # something may still be moving
                self._tried = {goal.place}
                yield from [self._pilot.press()] * 10
            yield from self._go(goal)

    def _choose(self) -> Goal:
        sight, goals = self._sight, list(self._triggers)
        for name, (group, x, y, _) in zip(sight.names, sight.objects.tolist(), strict=True):
            if name in KEYS or (self._curious and group in (ITEM, SCENERY)):
                goals.append(Goal((x, y), cost=0 if name in KEYS else 10))
            elif group == ITEM and np.hypot(x - sight.pose[0], y - sight.pose[1]) < 300:
                goals.append(Goal((x, y), cost=-1e4 if sight.counters[COUNTER.health] < 60 else 0))
        lines = self._layout.lines
        pads = lines[lines[:, LINE.to_angle] >= 0, None, LINE.to_x : LINE.to_angle]
        pads = np.unique((pads + np.mgrid[-1:2, -1:2].reshape(2, -1).T * 32).reshape(-1, 2), axis=0)
        obstacles = np.r_[sight.objects[sight.objects[:, 0] == SCENERY, 1:3], pads]
        locked = {special for name in sight.names for special in KEYS.get(name, ())}
        heights = (now := sight.heights.astype(float)), *movable_heights(self._layout, now, locked)
        distance, before = self.paths.search(sight.pose[:2], *heights, obstacles)
        goals = goals or [Goal(tuple(sight.pose[:2]))]
        cells = self.paths.cell(np.array([goal.place for goal in goals]))
        best = np.argmin(distance[cells] + [x.cost + 1e5 * (x.place in self._tried) for x in goals])
        self._pilot.follow(self.paths.way(before, int(cells[best])))
        return goals[best]

    def _go(self, goal: Goal) -> Iterator[int]:
        pilot = self._pilot
        for _ in range(_PATIENCE):
            start = self._sight.pose[:2]
            if np.hypot(*start - goal.place) < 22 or (len(pilot.way) < 4 and pilot.stuck > 3):
                break
            yield pilot.walk(self._sight.pose)
            if np.hypot(*self._sight.pose[:2] - start) > 300:  # it has teleported
                pads = (x.place for x in self._triggers if x.special == _TELEPORT)
                ends = np.stack([start, self._sight.pose[:2]])
                self._tried |= {x for x in pads if np.hypot(*(ends - x).T).min() < 100}
                return
        else:
            self._tried |= {goal.place} if pilot.stuck > _PATIENCE / 2 else set()
            return
        self._tried.add(goal.place)
        for _ in range(20):
            turn = (
                None if goal.switch is None else pilot.face(bearing(self._sight.pose, goal.switch))
            )
            if turn is None:
                break
            yield turn
        button = "ATTACK" if goal.special in SHOT else "USE"
        for step in range(3 if goal.special else 0):
            yield pilot.press("MOVE_FORWARD", button * (step == 1))
