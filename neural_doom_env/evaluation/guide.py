"""A teacher for a level, made from a world alone: the shortest way to the exit that it knows."""

from collections.abc import Callable
from typing import Any

import numpy as np

from neural_doom_env.data.paths import Paths
from neural_doom_env.errors import UserError
from neural_doom_env.evaluation.route import Follower, Route
from neural_doom_env.kernels.rays import Plan
from neural_doom_env.model.state.games import KIND, PLACE
from neural_doom_env.model.state.level import ARM, LevelDynamics
from neural_doom_env.objects import SCENERY


def _has_exit(world: Any) -> bool:
    dynamics = getattr(world, "dynamics", None)
    return isinstance(dynamics, LevelDynamics) and bool(dynamics.movers.by_use[:, -1].any())


def way_out(world: Any) -> tuple[Route, Plan] | None:
    return (planned_route(world), world.terrain.plan) if _has_exit(world) else None


def planned_route(world: Any) -> Route:
    if not _has_exit(world):
        raise UserError("a teacher needs a mapped level whose recording reached the exit")
    dynamics, start = world.dynamics, world.starts["episode"]
    terrain, face = dynamics.terrain, int(dynamics.movers.by_use[1:, -1].argmax())
    paths, (first, last) = Paths(terrain.plan), terrain.lines[face // 2].view(2, 2).numpy()
    out = (last - first)[::-1] * [1, -1] / np.linalg.norm(last - first) * (-1) ** face
    switch, (lowest, highest) = (first + last) / 2, terrain.heights(dynamics.movers.limits).numpy()
    kinds, rest = start.objects[0, :, KIND].long(), terrain.rest.numpy()
    solid = start.objects[0, (dynamics.bulk[kinds] > 0) & (dynamics.kinds[kinds, 0] == SCENERY)]
    distance, before = paths.search(
        start.place[0].numpy(), rest, lowest, highest, solid[:, PLACE].numpy()
    )
    goal = int(paths.cell(switch + ARM / 2 * out))
    if distance[goal] == np.inf:
        raise UserError("the world knows no way to its exit")
    way = paths.way(before, goal)
    sectors = paths.sector[paths.cell(way)]
    # A door or a lift counts as having moved once the way has entered it.
    entered = np.maximum.accumulate(sectors[:, None] == np.arange(len(rest)))
    heights = np.where(entered[..., None], np.stack([lowest[:, 0], highest[:, 1]], 1), rest)
    return Route(np.c_[way, lowest[sectors, 0]], heights, switch)


def teachers(world: Any) -> Callable[[], Follower]:
    """They fight only what is on screen, or their pupil could not tell why they turn."""
    route = planned_route(world)
    return lambda: Follower(world.manifest.scenario, world.terrain.plan, route, looks_around=False)
