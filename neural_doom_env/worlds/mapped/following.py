"""A start from real play. The base takes the same steps, and after each is told what was seen.

So its own dynamics fill in what no observation shows: doors, the weapon, wounds and clocks.
"""

import numpy as np

from neural_doom_env import objects as shown
from neural_doom_env.errors import UserError
from neural_doom_env.kernels.fields import BODY, COUNTER, KIND, OBJECT, PLAYER, SECTOR, VARIABLES
from neural_doom_env.kernels.launchers import put_down_all
from neural_doom_env.model.context import History
from neural_doom_env.scenario import KILLS, Scenario
from neural_doom_env.worlds.mapped.rules import Rules
from neural_doom_env.worlds.mapped.state import Games, Maps, blank_events, blank_senses
from neural_doom_env.worlds.mapped.step import Base, Dice, step

_JUMP = 64  # a pose that is farther off than this was not walked to


class Follower:
    def __init__(self, base: Base, rules: Rules, maps: Maps, scenario: Scenario) -> None:
        self._dynamics, self._rules, self._maps = base.dynamics, rules, maps
        self._kinds = {shown.kind_code(x): n for n, x in enumerate(base.vocabulary.kinds) if n}
        self._seen = dict(zip(scenario.variables, scenario.observed_counters, strict=True))

    def after(self, start: Games, history: History, presses: np.ndarray) -> Games:
        """A batch of one, on the map of `start`."""
        assert history.poses is not None and history.objects is not None
        room = ((0, 0), (0, shown.MOST_DETAILED), (0, 0))
        wide = {name: np.pad(getattr(start, name), room) for name in ("objects", "solids")}
        games, scratch = (
            Games(*map(np.copy, start))._replace(**wide),
            (blank_senses(1), blank_events(1)),
        )
        self._slots = dict[float, int]()  # by the real ids
        for frame, (pose, rows) in enumerate(zip(history.poses, history.objects, strict=True)):
            before = games.objects[0].copy()
            if frame:
                dice = Dice(np.zeros(1, np.int64), np.full(1, frame), np.ones(1, np.float32))
                held = presses[frame - 1 : frame]
                step(self._dynamics, self._rules, self._maps, games, held, dice, *scratch)
            self._show_player(games, pose, frame)
            self._show_objects(games, before, rows[rows[:, shown.GROUP] > 0], pose)
            self._show_counters(games.counters[0], history.counters[frame])
        used = max(
            np.flatnonzero(games.objects[0, :, OBJECT.kind]).max(initial=0) + 1,
            start.objects.shape[1],
        )
        return games._replace(objects=games.objects[:, :used], solids=games.solids[:, :used])

    def _show_player(self, games: Games, pose: np.ndarray, frame: int) -> None:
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
        player[PLAYER.frozen] *= not is_far or frame > 0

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
        slots = self._match(before, rows)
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
                own[OBJECT.born :], own[[OBJECT.born, OBJECT.born_at]] = 0, (1, now)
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
        kind, now, counters = int(own[OBJECT.kind]), games.player[0, PLAYER.now], games.counters[0]
        if self._rules.kinds[kind, KIND.group] == shown.ITEM:
            gains = self._rules.gains[kind]
            counters += np.minimum(gains[int(own[OBJECT.born])], (gains[2] - counters).clip(0))
            if (item := int(self._rules.kinds[kind, KIND.kept])) and not games.kept[0, item]:
                games.kept[0, item], games.player[0, [PLAYER.fresh, PLAYER.fresh_at]] = (
                    now,
                    (item, now),
                )

    def _show_counters(self, counters: np.ndarray, given: np.ndarray) -> None:
        counters[COUNTER.kills] = given[KILLS]
        in_hand = int(self._rules.ammo[int(counters[COUNTER.weapon])])
        for name, column in self._seen.items():
            if name in VARIABLES and name != "SELECTED_WEAPON":
                counters[VARIABLES.index(name)] = given[column]
            elif name == "SELECTED_WEAPON_AMMO" and in_hand:
                counters[in_hand] = given[column]
        counters[COUNTER.health] = max(counters[COUNTER.health], 1)
