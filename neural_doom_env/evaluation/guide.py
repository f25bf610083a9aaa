"""A teacher for a level: it reads the shortest way to the exit off the map, and follows that."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from neural_doom_env.data.paths import CELL, Paths
from neural_doom_env.errors import UserError
from neural_doom_env.evaluation.explorer import EXITS, LOCKED, goal_at, movable_heights
from neural_doom_env.evaluation.pilot import Pilot, bearing, seen_from, target_among
from neural_doom_env.game.config_file import Game
from neural_doom_env.game.maps.scripted import whole_map
from neural_doom_env.game.maps.things import DECORATIONS, NAMES, TYPES
from neural_doom_env.kernels.fields import LINE, SECTOR
from neural_doom_env.objects import GROUP, MONSTER, X, Z
from neural_doom_env.scenario import Scenario
from neural_doom_env.worlds.mapped.layout import Layout, lay_out

_REACH, _LOST = 400, 64  # in map units
_LONGEST_FIGHT = 40  # in steps
_SOLID = {*DECORATIONS, "ExplosiveBarrel"}


class Route(NamedTuple):
    points: np.ndarray  # [N, 3]
    sectors: np.ndarray  # [N, S, SECTOR]: as they are at each. Neither game's `info` has them
    switch: np.ndarray  # [2]: what to face at the last
    layout: Layout

    def sees(self, here: int, place: np.ndarray, others: np.ndarray) -> np.ndarray:
        """Which of `others` [K, 3] a player at a `place` near that point can see."""
        ground = self.layout.lines, self.layout.lists, self.sectors[here]
        return seen_from(ground, np.r_[place[:2], self.points[here, 2]], others)


def way_out(game: Game) -> Route | None:
    """None unless it is a level whose exit needs no key, and no switch from afar."""
    if not game.scenario.is_level or game.scenario.is_generated:
        return None
    layout = lay_out(level := whole_map(game.scenario, game.arena, game.wad)[1])
    paths, rest = Paths(layout), layout.sectors[:, : SECTOR.rest_floor].astype(float)
    lowest, highest = movable_heights(layout, rest, LOCKED)
    start = next((x.x, x.y) for x in reversed(level.things) if x.type == TYPES["Player"])
    solid = [(x.x, x.y) for x in level.things if NAMES.get(x.type) in _SOLID]
    told = np.array(start), rest, lowest, highest, np.reshape(solid, (-1, 2))
    distance, before = paths.search(*told)
    goals = [goal_at(x) for x in layout.lines if x[LINE.special] in EXITS]
    cells = [int(paths.cell(np.array(x.place))) for x in goals]
    if distance[cells].min(initial=np.inf) == np.inf:
        return None
    way = paths.way(before, cells[best := int(distance[cells].argmin())])
    passed = paths.sector[paths.cell(way)]
    # A door or a lift counts as having moved once the way has entered it.
    entered = np.maximum.accumulate(passed[:, None] == np.arange(len(rest)))
    sectors, moved = np.tile(layout.sectors, (len(way), 1, 1)), np.c_[lowest[:, 0], highest[:, 1]]
    sectors[..., : SECTOR.rest_floor] = np.where(entered[..., None], moved, rest)
    switch = way[-1] if goals[best].switch is None else goals[best].switch
    return Route(np.c_[way, lowest[passed, 0]], sectors, np.asarray(switch), layout)


class Guide:
    """It steers along a route by `details=True`. It fights only what is on screen, or its pupil
    could not tell why it turns."""

    def __init__(self, scenario: Scenario, route: Route) -> None:
        self.route, self.pilot, self.fighting = route, Pilot(scenario), 0
        self.pilot.follow(route.points[:, :2])

    def __call__(self, pose: np.ndarray, objects: np.ndarray, ammo: int) -> int:
        points, pilot = self.route.points, self.pilot
        here = len(points) - len(pilot.way)
        monsters = objects[objects[:, GROUP] == MONSTER, X : Z + 1]
        monsters = monsters[[abs(bearing(pose, x)) < np.pi / 4 for x in monsters]]
        seen = monsters[self.route.sees(here, pose, monsters)]
        monster = target_among(pose, seen, _REACH if ammo else _LOST)
        self.fighting = 0 if monster is None else self.fighting + 1
        if monster is not None and self.fighting % (2 * _LONGEST_FIGHT) < _LONGEST_FIGHT:
            return pilot.fight(pose, monster, ammo)
        distances = np.hypot(*(points[:, :2] - pose[:2]).T)
        if distances[here] > _LOST:
            pilot.way = points[distances.argmin() :, :2]
        if distances[-1] > 2 * CELL:
            return pilot.walk(pose)
        pilot.stuck += 1
        use = "USE" if pilot.stuck % 2 else ""
        return pilot.face(bearing(pose, self.route.switch)) or pilot.press("MOVE_FORWARD", use)


def teachers(game: Game) -> Callable[[], Guide]:
    if not (route := way_out(game)):
        raise UserError("a teacher needs a level whose exit it can reach with no key or far switch")
    return lambda: Guide(game.scenario, route)
