"""A start from real play. The base takes the same steps, and after each is told what was seen.

So its own dynamics fill in what no observation shows: doors, the weapon, wounds and clocks.
"""

import numpy as np

from neural_doom_env import objects as shown
from neural_doom_env.errors import UserError
from neural_doom_env.kernels.fields import BODY, COUNTER, KIND, OBJECT, PLAYER, SECTOR, VARIABLES
from neural_doom_env.kernels.launchers import put_down_all
from neural_doom_env.kernels.moves import keep
from neural_doom_env.kernels.scripts.arrivals import TIMER
from neural_doom_env.scenario import KILLS, Scenario
from neural_doom_env.worlds.context import History
from neural_doom_env.worlds.mapped.rules import Rules
from neural_doom_env.worlds.mapped.scripts.script import Script
from neural_doom_env.worlds.mapped.state import Games, Maps, blank_events, blank_senses
from neural_doom_env.worlds.mapped.step import Base, Dice, step

_JUMP = 64  # a pose that is farther off than this was not walked to
_HOME = slice(OBJECT.home_kind, OBJECT.lives)
_STILL, _LATER = 0.01, 64  # map units or radians; and steps


class Follower:
    def __init__(
        self, base: Base, rules: Rules, scenario: Scenario, script: Script | None, maps: Maps
    ) -> None:
        self._dynamics, self._rules, self._maps = base.dynamics, rules, maps
        self._arriving = script.arrivals.kinds if script else ()
        self._kinds = {shown.kind_code(x): n for n, x in enumerate(base.vocabulary.kinds) if n}
        self._seen = dict(zip(scenario.variables, scenario.observed_counters, strict=True))

    def at(self, start: Games, pose: np.ndarray, counters: np.ndarray, rows: np.ndarray) -> Games:
        """A batch of one in mid-game, on the map of `start`. `counters` are [COUNTER]."""
        self.begin(start, is_later=True)
        self.see(None, pose, rows)
        self.games.counters[0] = counters
        return self._finished(start)

    def after(self, start: Games, history: History, presses: np.ndarray) -> Games:
        """The same, at the end of some play."""
        assert history.poses is not None and history.objects is not None
        counters, (x, y, angle) = start.counters[0].copy(), history.poses[0]
        self._show_counters(counters, history.counters[0])
        moved = start.player[0, [PLAYER.x, PLAYER.y, PLAYER.angle]] - (x, y, np.radians(angle))
        self.begin(start, abs(moved).max() > _STILL or (counters != start.counters[0]).any())
        for held, pose, rows, given in zip(
            [None, *presses], history.poses, history.objects, history.counters, strict=True
        ):
            self.see(held, pose, rows)
            self._show_counters(self.games.counters[0], given)
        return self._finished(start)

    def begin(self, start: Games, is_later: bool) -> None:
        """Later in an episode, the player can move and has its weapon up."""
        room = ((0, 0), (0, shown.MOST_DETAILED), (0, 0))
        wide = {name: np.pad(getattr(start, name), room) for name in ("objects", "solids")}
        self.games = Games(*map(np.copy, start))._replace(**wide)
        self.games.player[0, PLAYER.now] += _LATER * is_later
        self.games.player[0, PLAYER.frozen] *= not is_later
        self._slots = dict[float, int]()  # by the real ids

    def see(self, held: np.ndarray | None, pose: np.ndarray, rows: np.ndarray) -> None:
        """Take a step with those buttons `held`, if any; then its `games` get what was shown."""
        games, before = self.games, self.games.objects[0].copy()
        if held is not None:
            now = games.player[:, PLAYER.now].astype(np.int64)
            told = held[None], Dice(0 * now, now, np.ones(1, np.float32))
            scratch = blank_senses(1), blank_events(1)
            step(self._dynamics, self._rules, self._maps, games, *told, *scratch)
        self._show_player(games, pose)
        self._show_objects(games, before, rows[rows[:, shown.GROUP] > 0], pose)

    def _finished(self, start: Games) -> Games:
        games = self.games
        for row, kind in enumerate(self._arriving):
            games.timers[0, row, TIMER.count] = _give_homes(games.objects[0], start, kind)
        is_used = games.objects[0][:, [OBJECT.kind, OBJECT.home_kind]].any(1)
        used = max(np.flatnonzero(is_used).max(initial=0) + 1, start.objects.shape[1])
        return games._replace(objects=games.objects[:, :used], solids=games.solids[:, :used])

    def _show_player(self, games: Games, pose: np.ndarray) -> None:
        player, body, sectors = (
            games.player[0],
            np.zeros((1, len(OBJECT)), np.float32),
            games.sectors[0],
        )
        is_far = abs(player[: PLAYER.z] - pose[:2]).max() > _JUMP
        player[[PLAYER.x, PLAYER.y, PLAYER.angle]] = *pose[:2], np.radians(pose[2] % 360)
        body[0, OBJECT.x : OBJECT.z] = pose[:2]
        put_down_all(*(x[games.row[0]] for x in self._maps[:2]), sectors, body)
        own = sectors[int(body[0, OBJECT.sector])]
        least = own[SECTOR.floor] + self._rules.body[BODY.height]
        own[SECTOR.ceiling] = max(own[SECTOR.ceiling], least)  # a door that was open already
        player[PLAYER.z] = own[SECTOR.floor] if is_far else max(player[PLAYER.z], own[SECTOR.floor])

    def _show_objects(
        self, games: Games, before: np.ndarray, rows: np.ndarray, pose: np.ndarray
    ) -> None:
        """`before` are its own, a step ago. Those beyond all that are shown stay as they are."""
        objects, now = games.objects[0], games.player[0, PLAYER.now]
        if not set(rows[:, shown.KIND]) <= set(self._kinds):
            raise UserError("the context has an object of a kind that the base has not learned")
        reach = np.hypot(*(rows[:, shown.X : shown.Z] - pose[:2]).T).max(initial=0)
        is_near = np.hypot(*(objects[:, OBJECT.x : OBJECT.z] - pose[:2]).T) < reach
        is_gone = is_near | (len(rows) < shown.MOST_DETAILED)
        is_first, slots = not self._slots, self._match(before, rows)
        is_gone[slots] = False
        for slot in np.flatnonzero(
            is_gone
            & (objects[:, OBJECT.kind] > 0)
            & (objects[:, OBJECT.kind] == before[:, OBJECT.kind])
        ):
            self._take(games, objects[slot])
        objects[is_gone] = 0
        for place, row in zip(slots, rows, strict=True):
            own, kind = objects[place], self._kinds[row[shown.KIND]]
            if own[OBJECT.kind] != kind:  # it guessed wrong, or this one is new
                own[:] = before[place]
            if own[OBJECT.kind] != kind:
                own[OBJECT.born :], is_born = 0, kind not in self._arriving
                own[[OBJECT.born, OBJECT.born_at]] = is_born, is_born * (now - _LATER * is_first)
            if not own[OBJECT.woke_at] and own[OBJECT.home_kind] == kind:
                has_left = (
                    abs(own[OBJECT.home_x : OBJECT.home_angle] - row[shown.X : shown.Z]).max() > 1
                )
                own[OBJECT.woke_at] = now * has_left
            own[: OBJECT.slope] = kind, *row[shown.ID : shown.ANGLE], np.radians(row[shown.ANGLE])
        games.player[0, PLAYER.next_id] = objects[:, OBJECT.id].max() + 1

    def _match(self, own: np.ndarray, rows: np.ndarray) -> list[int]:
        """Each row's slot. A new one takes that of the nearest of its kind, or an empty one."""
        slots = {x: self._slots[x] for x in rows[:, shown.ID] if x in self._slots}
        is_free = np.ones(len(own), bool)
        is_free[list(self._slots.values())] = False
        gaps = abs(own[:, OBJECT.x : OBJECT.z] - rows[:, None, shown.X : shown.Z]).max(-1)
        kinds = np.array([self._kinds[x] for x in rows[:, shown.KIND]])[:, None]
        costs = np.where(own[:, OBJECT.kind] == kinds, gaps, 1e6 * (1 + (own[:, OBJECT.kind] > 0)))
        for row in costs.min(1, initial=np.inf).argsort():
            if rows[row, shown.ID] not in slots:
                slots[rows[row, shown.ID]] = slot = int(
                    np.where(is_free, costs[row], np.inf).argmin()
                )
                is_free[slot] = False
        self._slots = slots
        return [slots[x] for x in rows[:, shown.ID]]

    def _take(self, games: Games, own: np.ndarray) -> None:
        """An item that is gone was picked up."""
        kind, counters = int(own[OBJECT.kind]), games.counters[0]
        if self._rules.kinds[kind, KIND.group] == shown.ITEM:
            gains = self._rules.gains[kind]
            counters += np.minimum(gains[int(own[OBJECT.born])], (gains[2] - counters).clip(0))
            keep(games.player[0], games.kept[0], int(self._rules.kinds[kind, KIND.kept]))

    def _show_counters(self, counters: np.ndarray, given: np.ndarray) -> None:
        counters[COUNTER.kills] = given[KILLS]
        in_hand = int(self._rules.ammo[int(counters[COUNTER.weapon])])
        for name, column in self._seen.items():
            if name in VARIABLES and name != "SELECTED_WEAPON":
                counters[VARIABLES.index(name)] = given[column]
            elif name == "SELECTED_WEAPON_AMMO" and in_hand:
                counters[in_hand] = given[column]
        counters[COUNTER.health] = max(counters[COUNTER.health], 1)


def _give_homes(objects: np.ndarray, start: Games, kind: int) -> int:
    """Those of a kind that a script brings take the nearest of the places where its episode began
    with one. Any that is left over awaits a return -> how many have none."""
    homes = start.objects[0][start.objects[0, :, OBJECT.kind] == kind][:, _HOME]
    slots = np.flatnonzero(objects[:, OBJECT.kind] == kind)
    objects[objects[:, OBJECT.home_kind] == kind, OBJECT.home_kind] = 0
    objects[slots, _HOME] = objects[slots][:, [OBJECT.kind, OBJECT.x, OBJECT.y, OBJECT.angle]]
    for slot in slots[: len(homes)]:
        nearest = abs(homes[:, 1:3] - objects[slot, OBJECT.x : OBJECT.z]).sum(1).argmin()
        objects[slot, _HOME], homes = homes[nearest], np.delete(homes, nearest, 0)
    free = np.flatnonzero(~objects[:, [OBJECT.kind, OBJECT.home_kind]].any(1))[: len(homes)]
    objects[free, _HOME] = homes[: len(free)]
    return max(len(slots) - int((start.objects[0, :, OBJECT.kind] == kind).sum()), 0)
