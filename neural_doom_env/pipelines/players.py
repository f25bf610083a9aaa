"""Train, load and score PPO players in either game, for `transfer`, `improve` and `judge`."""

from contextlib import closing
from pathlib import Path
from typing import Any

import gymnasium as gym
import torch
from gymnasium.vector import VectorEnv

from neural_doom_env.agents import load_policy, make_ppo, make_vec_env, ppo, save_policy
from neural_doom_env.agents.device_ppo import ActorCritic, Batch, Recipe, optimize, ranks
from neural_doom_env.agents.distillation import (
    GUIDED_STEPS,
    PUPIL_FRAMES,
    TEACHER_GAMES,
    TEACHER_STEPS,
    TEACHING,
    Classroom,
    Remembering,
    Teacher,
    distil,
)
from neural_doom_env.agents.guests import new_policy
from neural_doom_env.agents.imitation import imitate
from neural_doom_env.agents.learning import CurvePoint, learn
from neural_doom_env.agents.policy_file import write_policy
from neural_doom_env.agents.ppo import SCREEN_SIZE, SETTINGS, falling_rate
from neural_doom_env.agents.shaping import (
    WayBonus,
    with_bullet_price,
    with_health_bonus,
    with_kill_bonus,
)
from neural_doom_env.evaluation.episodes import Score, score
from neural_doom_env.evaluation.guide import teachers, way_out
from neural_doom_env.evaluation.players import Player
from neural_doom_env.ids import IDS
from neural_doom_env.pipelines.games import scoring_envs
from neural_doom_env.pipelines.recipes import recipe_of, way_to_the_item
from neural_doom_env.support.hardware import pick_device
from neural_doom_env.support.progress import status
from neural_doom_env.worlds.finding import any_world, game_of

SEEING: dict[str, Any] = {"obs_type": "screen", "screen_size": SCREEN_SIZE}

# SB3 seeds env i with seed + i. Spaced out like this, no two runs share an episode, and scoring
# shares none with training.
_SEED_STRIDE = 1_000_000
_SCORING_OFFSET = 900_000
_LEAST_HORIZON = 16


def training_seed(seed: int) -> int:
    return seed * _SEED_STRIDE % 2**31


def scoring_seed(seed: int) -> int:
    return (seed * _SEED_STRIDE + _SCORING_OFFSET) % 2**64


def train_policy(
    game: str,
    arguments: dict[str, Any],
    envs: int,
    steps: int,
    seed: int,
    folder: Path,
    device: str,
    start: Path | None = None,
    bullet_price: float = 0.0,
    rate_falls: bool = False,
) -> list[CurvePoint]:
    """Write `folder`/policy.safetensors, from the policy `start` if there is one. It resumes."""
    folder.mkdir(exist_ok=True)
    world = any_world(arguments.get("scenario"), arguments.get("checkpoint"))
    recipe = recipe_of(world)
    arguments = arguments | ({"details": True} if recipe.way_bonus and world[1].dynamics else {})
    with closing(make_vec_env(IDS[game], envs, **arguments)) as venv:
        shaped = with_bullet_price(with_health_bonus(venv), bullet_price)
        shaped = with_kill_bonus(shaped, recipe.kill_bonus)
        if arguments.get("details"):
            shaped = WayBonus(shaped, way_to_the_item(world), recipe.way_bonus)
        rate = falling_rate if rate_falls else SETTINGS["learning_rate"]
        model = make_ppo(shaped, seed, device=device, learning_rate=rate)
        if start:
            load_policy(model, start)
        curve = learn(model, steps, folder / "state.pt", f"PPO, {folder.name}")
    save_policy(model, folder / "policy.safetensors")
    return curve


def teach_policy(
    game: str,
    arguments: dict[str, Any],
    envs: int,
    steps: int,
    seed: int,
    folder: Path,
    device: str,
) -> list[CurvePoint]:
    """As `train_policy`, by imitation of a level's teacher. A stopped one begins anew."""
    folder.mkdir(exist_ok=True)
    new_teacher = teachers(game_of(any_world(arguments["scenario"], arguments["checkpoint"])))
    shared = game_arguments(arguments["scenario"], arguments["checkpoint"])["real"]
    with closing(make_vec_env(IDS["real"], **shared)) as spaces:
        model = make_ppo(spaces, seed, device=device)
    with closing(gym.make_vec(IDS[game], envs, details=True, **arguments)) as games:
        curve = imitate(model, games, new_teacher, steps, seed, f"Imitation, {folder.name}")
    save_policy(model, folder / "policy.safetensors")
    return curve


def train_on_device(
    game: str,
    arguments: dict[str, Any],
    envs: int,
    steps: int,
    seed: int,
    folder: Path,
    device: str,
    bullet_price: float,
    rate_falls: bool,
) -> list[CurvePoint]:
    """As `train_policy`, with the same network and settings, but without SB3's copying."""
    where, world = pick_device(device), any_world(arguments["scenario"], arguments["checkpoint"])
    folder.mkdir(parents=True, exist_ok=True)
    torch.manual_seed(seed)
    network = ActorCritic(new_policy(world[1], SEEING)).to(where)
    recipe = Recipe(max(ppo.ROLLOUT_STEPS // envs, _LEAST_HORIZON), rate_falls=rate_falls)
    with _batch_of(game, envs, arguments) as games:
        batch = Batch(games, where, bullet_price, recipe_of(world).kill_bonus)
        done, curve = optimize(network, batch, recipe, steps, seed, folder)
    if not ranks()[0]:
        write_policy(network.policy, done, folder / "policy.safetensors")
    return curve


def distil_policy(
    game: str,
    arguments: dict[str, Any],
    envs: int,
    steps: int,
    seed: int,
    folder: Path,
    device: str,
    bullet_price: float,
) -> list[CurvePoint]:
    """As `train_policy`, through a teacher on states. A stopped pupil begins anew."""
    where, world = pick_device(device), any_world(arguments["scenario"], arguments["checkpoint"])
    (own := folder / "teacher").mkdir(parents=True, exist_ok=True)
    way = None if arguments.get("maps") else way_out(game_of(world))
    torch.manual_seed(seed)
    teacher = Teacher(len(world[1].scenario.actions), bool(way)).to(where)
    states = arguments | {"obs_type": "state", "screen_size": None, "details": True}
    with _batch_of(game, TEACHER_GAMES if game == "neural" else envs, states) as games:
        batch = Remembering(games, where, bullet_price, way, recipe_of(world).kill_bonus)
        lessons = steps * (GUIDED_STEPS if way else TEACHER_STEPS)
        optimize(teacher, batch, TEACHING, lessons, seed, own)
    view = SEEING | {"obs_type": "dict"}
    pupil = new_policy(world[1], view, PUPIL_FRAMES).to(where)
    with _batch_of(game, envs, arguments | view | {"details": True}) as games:
        done, curve = distil(pupil, teacher, Classroom(games, where, 0, way), steps, seed, folder)
    write_policy(pupil, done, folder / "policy.safetensors")
    return curve


def _batch_of(game: str, envs: int, arguments: dict[str, Any]) -> closing[VectorEnv]:
    unwaiting: dict[str, Any] = {"output": "torch", "validate": False} if game == "neural" else {}
    return closing(gym.make_vec(IDS[game], envs, **arguments | unwaiting))


def load_player(path: Path, arguments: dict[str, Any], device: str) -> Player:
    """`arguments` are the real env's, which is never started."""
    with closing(make_vec_env(IDS["real"], **arguments)) as venv:
        model = load_policy(make_ppo(venv, device=device), path)
    return lambda seen, _: model.predict(seen)[0]


def score_players(
    players: dict[str, Player],
    arguments: dict[str, dict[str, Any]],
    episodes: int,
    seed: int,
) -> dict[str, dict[str, Score]]:
    """By player, then by game. `arguments` are each game's."""
    scores: dict[str, dict[str, Score]] = {name: {} for name in players}
    for game in IDS:
        with scoring_envs(game, episodes, **arguments[game]) as envs:
            for name, player in players.items():
                with status(f"Scoring: {name}, in {game} Doom"):
                    torch.manual_seed(scoring_seed(seed))  # a policy samples from this generator
                    scores[name][game] = score(envs, player, episodes, scoring_seed(seed))
    return scores


def game_arguments(
    scenario: str | None, checkpoint: str | None, **neural: Any
) -> dict[str, dict[str, Any]]:
    shared = SEEING | {"scenario": scenario, "checkpoint": checkpoint}
    return {"neural": shared | neural, "real": shared}
