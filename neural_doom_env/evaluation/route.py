"""A level's own trials: does the way to the exit work, and do the walls hold?"""

from typing import Any, NamedTuple

import numpy as np
import torch
from gymnasium.vector import VectorEnv

from neural_doom_env.data.episode import Episode
from neural_doom_env.evaluation.episodes import estimate
from neural_doom_env.evaluation.pilot import Pilot, bearing, target_in_sight
from neural_doom_env.kernels.rays import Plan
from neural_doom_env.model.state.terrain import crossings
from neural_doom_env.objects import GROUP, MONSTER, X, Z
from neural_doom_env.scenario import POSE, Scenario

_SPACING, _SHORTCUT, _REACH, _LOST = 16, 20, 400, 64  # in map units
_LONGEST_FIGHT, _MEAN_HOLD = 40, 8  # in steps


class Route(NamedTuple):
    points: np.ndarray  # [N, 3]
    heights: np.ndarray  # [N, sectors, 2]: as they were at each. Neither game's `info` has them
    switch: np.ndarray  # [2]: where the last step looked


def route_of(episode: Episode) -> Route:
    """The way that an episode took to the exit, without its loops."""
    x, y, angle, z = episode.variables((*POSE, "POSITION_Z"))[: episode.header.frames].T
    points, kept = np.stack([x, y, z], 1), [0]
    while kept[-1] < len(points) - 1:
        near = np.flatnonzero(np.linalg.norm(points - points[kept[-1]], axis=1) < _SHORTCUT)
        kept.append(max(near[-1], kept[-1] + 1))
    gone = np.r_[0, np.hypot(*np.diff(points[kept, :2], axis=0).T).cumsum()]
    marks = np.r_[np.arange(0, gone[-1], _SPACING), gone[-1]]
    even = np.stack([np.interp(marks, gone, axis) for axis in points[kept].T], 1)
    gaze = np.array([np.cos(np.radians(angle[-1])), np.sin(np.radians(angle[-1]))])
    frames = np.array(kept)[np.searchsorted(gone, marks)]
    return Route(even, episode.heights()[frames], points[-1, :2] + 3 * _SPACING * gaze)


class Follower:
    """It steers along a route by `details=True`, and fights what it meets."""

    def __init__(
        self, scenario: Scenario, plan: Plan, route: Route, looks_around: bool = True
    ) -> None:
        self.looks_around = looks_around
        self.plan, self.route, self.pilot, self.fighting = plan, route, Pilot(scenario), 0
        self.pilot.follow(route.points[:, :2])

    def __call__(self, pose: np.ndarray, objects: np.ndarray, ammo: int) -> int:
        (points, heights, switch), pilot = self.route, self.pilot
        here, monsters = (
            len(points) - len(pilot.way),
            objects[objects[:, GROUP] == MONSTER, X : Z + 1],
        )
        if not self.looks_around:
            monsters = monsters[[abs(bearing(pose, x)) < np.pi / 4 for x in monsters]]
        reach = _REACH if ammo else _LOST
        monster = target_in_sight(self.plan, heights[here], pose, points[here, 2], monsters, reach)
        self.fighting = 0 if monster is None else self.fighting + 1
        if monster is not None and self.fighting % (2 * _LONGEST_FIGHT) < _LONGEST_FIGHT:
            return pilot.fight(pose, monster, ammo)
        distances = np.hypot(*(points[:, :2] - pose[:2]).T)
        if distances[here] > _LOST:
            pilot.way = points[distances.argmin() :, :2]
        if distances[-1] > 2 * _SPACING:
            return pilot.walk(pose)
        pilot.stuck += 1
        use = "USE" if pilot.stuck % 2 else ""
        return pilot.face(bearing(pose, switch)) or pilot.press("MOVE_FORWARD", use)


def follow_routes(
    envs: VectorEnv, scenario: Scenario, plan: Plan, routes: list[Route], rounds: int, seed: int
) -> dict[str, Any]:
    """Each game plays `rounds` episodes, and the routes take turns. `envs` have details."""
    games, results = envs.num_envs, list[list[float]]()
    for number in range(0, rounds * games, games):
        players = [
            Follower(scenario, plan, routes[x % len(routes)]) for x in range(number, number + games)
        ]
        (_, info), playing, steps = envs.reset(seed=seed + number), np.ones(games, bool), 0
        while playing.any():
            seen = zip(players, playing, info["pose"], info["objects"], info["ammo"], strict=True)
            actions = [
                player(*details) if on else scenario.action() for player, on, *details in seen
            ]
            _, _, terminated, truncated, info = envs.step(np.array(actions))
            ended, steps = playing & (terminated | truncated), steps + 1
            dead = info["health"] <= 0
            rows = np.stack([terminated & ~dead, dead, info["kills"], np.full(games, steps)], 1)
            results, playing = results + rows[ended].tolist(), playing & ~ended
    columns = map(estimate, zip(*results, strict=True))
    return dict(zip(("exits", "deaths", "kills", "length"), columns, strict=True))


def count_crossings(envs: VectorEnv, scenario: Scenario, plan: Plan, steps: int, seed: int) -> int:
    """How many blocking lines players pass, who hold random keys and like to walk."""
    rng, games = np.random.default_rng(seed), envs.num_envs
    liking = np.array([1 + 3 * ("MOVE_FORWARD" in action) for action in scenario.actions])
    starts, ends = plan.lines[plan.sides[:, 2] > 0].split(2, 1)
    place = torch.tensor(envs.reset(seed=seed)[1]["pose"][:, :2])
    actions, playing, count = np.zeros(games, int), np.ones(games, bool), 0
    for _ in range(steps):
        fresh = rng.choice(len(liking), games, p=liking / liking.sum())
        actions = np.where(rng.random(games) < 1 / _MEAN_HOLD, fresh, actions)
        _, _, terminated, truncated, info = envs.step(actions)
        before, place = place, torch.tensor(info["pose"][:, :2])
        passed = crossings((ends + starts) / 2, (ends - starts) / 2, before, place - before)
        count, playing = count + int(passed[playing].sum()), ~(terminated | truncated)
    return count
