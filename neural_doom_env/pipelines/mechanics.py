"""Blind and seeing players in a world and in its twin: the part of `evaluate` that plays."""

from contextlib import closing
from typing import Any

import gymnasium as gym
import msgspec
import torch

from neural_doom_env.data.episode import Episode
from neural_doom_env.evaluation.episodes import score
from neural_doom_env.evaluation.players import Player, clumsy, random_scripts, scripted_players
from neural_doom_env.evaluation.route import count_crossings, follow_routes, route_of
from neural_doom_env.evaluation.seeker import seeker
from neural_doom_env.evaluation.trial import Scores, try_world
from neural_doom_env.ids import IDS
from neural_doom_env.kernels.rays import Plan
from neural_doom_env.manifest import AGENT_FILE, find_world
from neural_doom_env.model.mapped import MappedWorld
from neural_doom_env.pipelines.games import scoring_envs
from neural_doom_env.pipelines.players import SEEING, load_player
from neural_doom_env.support.progress import progress

_CLUMSINESS = (0.0, 0.2, 0.5)
_WALKS_AN_EPISODE, _WALK_STEPS, _MOST_ROUTES = 10, 500, 10


def measure_mechanics(
    name: str, checkpoint: str | None, device: str, episodes: int, scripts: int, seed: int
) -> dict[str, Any]:
    folder, manifest = find_world(name, checkpoint)
    scenario, shared = manifest.scenario, {"scenario": name, "checkpoint": checkpoint}
    if scenario.env == "":  # a dataset's, with no game to compare with
        return {"mechanics": {}}

    def play(title: str, players: dict[str, Player], count: int, views: dict[str, Any]) -> Scores:
        scores: Scores = {player: {} for player in players}
        for game in IDS if players else ():
            arguments = shared | views[game] | ({"device": device} if game == "neural" else {})
            with (
                scoring_envs(game, count, **arguments) as envs,
                progress(f"{title}, {game}", len(players)) as report,
            ):
                for done, (player, act) in enumerate(players.items(), 1):
                    torch.manual_seed(seed)  # an agent samples from this generator
                    scores[player][game] = score(envs, act, count, seed)
                    report(done, "")
        return scores

    # A blind player takes each game's cheapest observation.
    blind = {
        "neural": {"obs_type": "state" if manifest.dynamics else "latent"},
        "real": {"obs_type": "screen"},
    }
    seeing: Scores = {}
    skilled = [("seeker", seeker(scenario), {"obs_type": "state"})] if manifest.dynamics else []
    if (folder / AGENT_FILE).exists():
        skilled.append(("agent", load_player(folder / AGENT_FILE, shared | SEEING, device), SEEING))
    half = -(-episodes // 2)
    chosen = msgspec.to_builtins(
        play("Scripted players", scripted_players(scenario), episodes, blind)
    )
    for games in chosen.values():
        for each in games.values():
            del each["returns"]
    drawn = play("Random scripts", random_scripts(scenario, scripts, seed), half, blind)
    for who, player, view in skilled:
        players = {f"{who}, {x:.0%} random": clumsy(player, scenario, x, seed) for x in _CLUMSINESS}
        seeing |= play("Seeing players", players, half, dict.fromkeys(IDS, view))
    return {"mechanics": chosen, "trial": try_world(drawn, seeing, scenario.is_doom)}


def try_level(
    world: MappedWorld,
    checkpoint: str | None,
    device: str,
    runs: list[Episode],
    episodes: int,
    seed: int,
) -> dict[str, Any]:
    """Random walks against its walls, and the routes of recorded `runs` to its exit."""
    assert world.terrain
    scenario, plan = world.manifest.scenario, Plan(*(x.cpu() for x in world.terrain.plan))
    shared: dict[str, Any] = {"scenario": scenario.name, "checkpoint": checkpoint, "details": True}
    views: Any = {"neural": {"obs_type": "state", "device": device}, "real": {"obs_type": "screen"}}
    walks, routes = _WALKS_AN_EPISODE * episodes, [route_of(x) for x in runs[:_MOST_ROUTES]]
    with closing(gym.make_vec(IDS["neural"], walks, **shared, **views["neural"])) as envs:
        crossed = count_crossings(envs, scenario, plan, _WALK_STEPS, seed)
    result: dict[str, Any] = {"walls": {"walks": walks, "steps": _WALK_STEPS, "crossed": crossed}}
    for game in IDS if routes else ():
        with scoring_envs(game, episodes, **shared, **views[game]) as envs:
            rounds = -(-episodes // envs.num_envs)
            scores = follow_routes(envs, scenario, plan, routes, rounds, seed)
            result.setdefault("route", {})[game] = msgspec.to_builtins(scores)
    return result
