"""What `evaluate` asks of a mapped level: its walls must hold, and its exit must work."""

from contextlib import closing
from typing import Any

import gymnasium as gym
import msgspec

from neural_doom_env.data.episode import Episode
from neural_doom_env.evaluation.route import count_crossings, follow_routes, route_of
from neural_doom_env.ids import IDS
from neural_doom_env.kernels.rays import Plan
from neural_doom_env.model.mapped import MappedWorld
from neural_doom_env.pipelines.games import scoring_envs

_WALKS, _WALK_STEPS = 400, 500
_EPISODES, _MOST_ROUTES = 40, 10


def try_level(
    world: MappedWorld,
    checkpoint: str | None,
    device: str,
    runs: list[Episode],
    seed: int,
) -> dict[str, Any]:
    """Random walks against its walls, and the routes of recorded `runs` to its exit."""
    assert world.terrain
    scenario, plan = world.manifest.scenario, Plan(*(x.cpu() for x in world.terrain.plan))
    shared: dict[str, Any] = {"scenario": scenario.name, "checkpoint": checkpoint, "details": True}
    views: Any = {"neural": {"obs_type": "state", "device": device}, "real": {"obs_type": "screen"}}
    routes = [route_of(x) for x in runs[:_MOST_ROUTES]]
    with closing(gym.make_vec(IDS["neural"], _WALKS, **shared, **views["neural"])) as envs:
        crossed = count_crossings(envs, scenario, plan, _WALK_STEPS, seed)
    result: dict[str, Any] = {"walls": {"walks": _WALKS, "steps": _WALK_STEPS, "crossed": crossed}}
    for game in IDS if routes else ():
        with scoring_envs(game, _EPISODES, **shared, **views[game]) as envs:
            rounds = -(-_EPISODES // envs.num_envs)
            scores = follow_routes(envs, scenario, plan, routes, rounds, seed)
            result.setdefault("route", {})[game] = msgspec.to_builtins(scores)
    return result
