"""The scripted collector of a level. It sees the map, and must find doors, lifts and exit itself.

It tries USE once on every wall and ledge, notes what moves and what ends the game, and tells the
other games. An episode may fetch the keys, head for the least seen place, or make for the exit.
"""

from typing import Any

import gymnasium as gym
import numpy as np

from neural_doom_env.agents.collector import Habits
from neural_doom_env.data.paths import CELL, HEADROOM, STEP, Paths
from neural_doom_env.evaluation.pilot import Pilot, bearing, target_in_sight
from neural_doom_env.kernels.rays import Plan
from neural_doom_env.objects import ITEM, MONSTER, SCENERY, group_of
from neural_doom_env.scenario import AMMO, HEALTH, POSE, Scenario

# The share of an episode's steps that are random. With much, it would never get far.
_RANDOMNESS = (0.0,) * 6 + (0.03,) * 5 + (0.1, 0.1, 0.1, 0.25, 0.5, 1.0)

_WISHES = ("", "far", "far", "far", "keys far", "keys far", "keys exit", "exit far", "exit far")
_PEACEFUL_SHARE = 0.08
_REACHES = (90, 250, 400, 500, 500, 640)  # it runs past monsters that are farther
_DISTRICT, _DOOR_TRIES = 512, 4
_ARM = 32  # how far from a wall it stands to try it
_PATIENCE, _LONGEST_FIGHT = 48, 60  # in steps
_DETOUR = 12  # in cells, for an item


class Lore:
    """What all games have found out."""

    def __init__(self, plan: Plan) -> None:
        self.plan, self.paths = plan, Paths(plan)
        lines = plan.lines.numpy()
        along = lines[:, 2:] - lines[:, :2]
        self.lengths = np.hypot(*along.T).repeat(2)
        right = along[:, ::-1] * [1, -1] / self.lengths[::2, None]
        self.middles = (lines[:, :2] + along / 2).repeat(2, 0)
        out = np.hstack([right, -right]).reshape(-1, 2)
        near, far = (self.paths.cell(self.middles + x * out) for x in (_ARM, 1.6 * _ARM))
        self.stands = np.where(self.paths.cost[near] <= self.paths.cost[far] + 2, near, far)
        self.tries = np.zeros(len(self.stands))  # of each face
        # For each district of any map: the steps taken in it, and the journeys begun to it.
        self.crowds, self.quests = np.zeros((2, 2**16 // _DISTRICT, 2**16 // _DISTRICT))
        sectors = int(plan.sides.max()) + 1
        self.lowest, self.highest = (np.full((sectors, 2), x) for x in (np.inf, -np.inf))
        self.exit: int | None = None

    def note(self, heights: np.ndarray, place: np.ndarray) -> None:
        self.lowest, self.highest = (
            np.minimum(self.lowest, heights),
            np.maximum(self.highest, heights),
        )
        self.crowds[*(place // _DISTRICT).astype(int)] += 1

    def obstructions(self, heights: np.ndarray) -> np.ndarray:
        """Which faces a player cannot walk through."""
        sides = self.plan.sides.numpy()[:, :2]
        near, far = heights[sides.ravel()], heights[sides[:, ::-1].ravel()]
        is_shut = (far[:, 0] > near[:, 0] + STEP) | (far[:, 1] - far[:, 0] < HEADROOM)
        return (sides.ravel() >= 0) & (is_shut | (sides[:, ::-1].ravel() < 0))


class Explorer(gym.Wrapper):
    """It plays by itself, whatever action it is given. Its env must have `labels`."""

    def __init__(self, env: Habits, scenario: Scenario, lore: Lore, seed: tuple[int, ...]) -> None:
        super().__init__(env)
        env.randomness, env.peaceful_share = _RANDOMNESS, _PEACEFUL_SHARE
        self._lore, self._pilot = lore, Pilot(scenario)
        self._game: Any = env.unwrapped
        self._rng = np.random.default_rng([*seed, 1])

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        self._wishes = set(self._rng.choice(_WISHES).split())
        self._reach = self._rng.choice(_REACHES)
        self._locked: dict[int, int] = {}  # sectors, and until when
        self._given_up = set[int]()  # objects
        self._face: int | None = None  # where it is bound, whatever it fetches on the way
        self._keys = self._fighting = self._since_plan = self._steps = 0
        self._errand: tuple[str, int] | None = None
        return self.env.reset(seed=seed, options=options)

    def step(self, action: Any) -> Any:
        result = self.env.step(self._choose(self._game))
        *_, terminated, _, info = result
        self._steps += 1
        if terminated and info["health"] > 0:
            self._lore.exit = self._last_face()
        elif terminated:
            self._finish(0.2)
        return result

    def _last_face(self) -> int:
        lore = self._lore
        distance = np.hypot(*(lore.paths.places[lore.stands] - self._pose[:2]).T)
        if self._errand and self._errand[0] == "face" and distance[self._errand[1]] < 2 * _ARM:
            return self._errand[1]
        return int(np.where(lore.obstructions(self._heights), distance, np.inf).argmin())

    def _choose(self, game: Any) -> int:
        lore, pilot, actors = self._lore, self._pilot, game.view.actors
        *pose, z = game.engine.variables((*POSE, "POSITION_Z"))
        self._pose = np.array(pose)
        self._heights = np.array([(x.floor_height, x.ceiling_height) for x in game.view.sectors])
        lore.note(self._heights, self._pose[:2])
        if (keys := sum(x.category == "Key" for x in actors)) != self._keys:
            self._keys, self._locked = keys, {}

        monsters = np.array([x[3:6] for x in actors if group_of(x.category, 0) == MONSTER])
        reach = self._reach if game.counters[AMMO] else min(_REACHES)
        monster = target_in_sight(
            lore.plan, self._heights, self._pose, z, monsters.reshape(-1, 3), reach
        )
        self._fighting = 0 if monster is None else self._fighting + 1
        if monster is not None and self._fighting % (2 * _LONGEST_FIGHT) < _LONGEST_FIGHT:
            return pilot.fight(self._pose, monster, game.counters[AMMO])

        if pilot.stuck > _PATIENCE:
            self._give_up()
        self._since_plan += 1
        if not self._errand or self._since_plan > 30 or self._has_strayed():
            self._plan(actors, int(game.counters[HEALTH]))
        if not self._errand:
            return pilot.press("MOVE_FORWARD", "TURN_LEFT")
        what, number = self._errand
        if what == "face" and np.hypot(*(pilot.way[-1] - self._pose[:2])) < 2 * CELL:
            return self._try(number)
        if len(pilot.way) == 1 and pilot.stuck > 3:
            self._finish(1)
        return pilot.walk(self._pose)

    def _has_strayed(self) -> bool:
        return bool(np.hypot(*(self._pilot.way[:4] - self._pose[:2]).T).min() > 3 * CELL)

    def _try(self, face: int) -> int:
        pilot, middle = self._pilot, self._lore.middles[face]
        pilot.stuck += 1
        if turn := pilot.face(bearing(self._pose, middle)):
            return turn
        if np.hypot(*(middle - self._pose[:2])) > 1.8 * _ARM:
            return pilot.press("MOVE_FORWARD")
        self._finish(1)
        return pilot.press("USE")

    def _finish(self, tries: float) -> None:
        what, number = self._errand or ("", 0)
        if what == "face":
            self._lore.tries[number] += tries
            self._face = None
        elif what == "object":
            self._given_up.add(number)
        self._errand, self._pilot.stuck = None, 0

    def _give_up(self) -> None:
        """A door that stays shut may need a key."""
        paths, heights = self._lore.paths, self._heights
        ahead = paths.sector[paths.cell(self._pilot.way[:5])]
        shut = (heights[ahead, 1] - heights[ahead, 0] < HEADROOM) | (
            heights[ahead, 0] > heights[ahead[0], 0] + STEP
        )
        self._locked |= dict.fromkeys(ahead[shut].tolist(), self._steps + 3 * _PATIENCE)
        self._finish(0.2)

    def _plan(self, actors: Any, health: int) -> None:
        lore, paths = self._lore, self._lore.paths
        locked = [sector for sector, until in self._locked.items() if until > self._steps]
        lowest, highest = lore.lowest.copy(), lore.highest.copy()
        lowest[locked] = highest[locked] = self._heights[locked]
        solid = [
            x[3:5] for x in actors if group_of(x.category, 0) == SCENERY and x.category != "Gore"
        ]
        distance, before = paths.search(
            self._pose[:2], self._heights, lowest, highest, np.array(solid).reshape(-1, 2)
        )
        items = [
            x for x in actors if group_of(x.category, 0) == ITEM and x.id not in self._given_up
        ]
        cells = {x.id: int(paths.cell(np.array(x[3:5]))) for x in items}
        items = sorted(
            (x for x in items if distance[cells[x.id]] < np.inf),
            key=lambda x: distance[cells[x.id]],
        )
        wanted = ("Weapon", "Ammo", "Armor", "Powerup", *["Health"] * (health < 90))
        detour = _DETOUR * (1 + (health < 50 or self._game.counters[AMMO] < 8))
        near = [x for x in items if distance[cells[x.id]] < detour and x.category in wanted]
        keys = [x for x in items if x.category == "Key"]
        if near or (keys and "keys" in self._wishes):
            errand = "object", (near or keys)[0].id
        elif (
            "exit" in self._wishes
            and lore.exit is not None
            and distance[lore.stands[lore.exit]] < np.inf
        ):
            errand = "face", lore.exit
        else:
            if self._face is None or distance[lore.stands[self._face]] == np.inf:
                self._face = self._face_to_try(distance[lore.stands])
            errand = "face", self._face
        goal = cells[errand[1]] if errand[0] == "object" else lore.stands[errand[1]]
        stuck = self._pilot.stuck if errand == self._errand else 0
        self._pilot.follow(paths.way(before, goal))
        self._errand = errand if distance[goal] < np.inf else None
        self._pilot.stuck, self._since_plan = stuck, 0

    def _face_to_try(self, distance: np.ndarray) -> int:
        """Near, untried, where few have been, and best of all one that might be a new door."""
        lore = self._lore
        beyond = lore.plan.sides.numpy()[:, 1::-1].ravel()
        is_door = (beyond >= 0) & (np.diff(lore.highest)[beyond, 0] == 0)
        is_door &= lore.tries < _DOOR_TRIES  # a random action or a fight may have spoilt one
        cost = np.where(is_door, (1 + lore.tries) / 40, 1 + 6 * lore.tries)
        cost *= self._rng.uniform(1, 2, len(distance)) / np.sqrt(lore.lengths.clip(max=32))
        districts = tuple((lore.paths.places[lore.stands] // _DISTRICT).astype(int).T)
        is_far = "far" in self._wishes and (self._steps < 30 or self._rng.random() < 0.15)
        if is_far:  # a place where many have died on the way must not draw everyone
            cost *= (
                (distance + 200) * (30 + lore.crowds[districts]) * (1 + lore.quests[districts]) ** 2
            )
        else:
            cost *= (distance + 10) * np.sqrt(30 + lore.crowds[districts])
        face = int(np.where(lore.obstructions(self._heights), cost, np.inf).argmin())
        lore.quests[districts[0][face], districts[1][face]] += is_far
        return face
