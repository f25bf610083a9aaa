"""Train, load and score PPO players in either game, for `transfer`, `improve` and `judge`."""

from contextlib import closing
from pathlib import Path
from typing import Any

import gymnasium as gym
import torch

from neural_doom_env.agents import load_policy, make_ppo, make_vec_env, save_policy
from neural_doom_env.agents.imitation import imitate
from neural_doom_env.agents.learning import CurvePoint, learn
from neural_doom_env.agents.ppo import SCREEN_SIZE, SETTINGS, falling_rate
from neural_doom_env.agents.shaping import with_bullet_price, with_health_bonus
from neural_doom_env.checkpoint import load_world
from neural_doom_env.evaluation.episodes import Score, score
from neural_doom_env.evaluation.guide import teachers
from neural_doom_env.evaluation.players import Player
from neural_doom_env.ids import IDS
from neural_doom_env.pipelines.games import scoring_envs
from neural_doom_env.support.progress import status

SEEING: dict[str, Any] = {"obs_type": "screen", "screen_size": SCREEN_SIZE}

# SB3 seeds env i with seed + i. Spaced out like this, no two runs share an episode, and scoring
# shares none with training.
_SEED_STRIDE = 1_000_000
_SCORING_OFFSET = 900_000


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
    with closing(make_vec_env(IDS[game], envs, **arguments)) as venv:
        shaped = with_bullet_price(with_health_bonus(venv), bullet_price)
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
    """As `train_policy`, by imitation of the world's own teacher. A stopped one begins anew."""
    folder.mkdir(exist_ok=True)
    new_teacher = teachers(load_world(arguments["scenario"], arguments["checkpoint"]))
    shared = game_arguments(arguments["scenario"], arguments["checkpoint"])["real"]
    with closing(make_vec_env(IDS["real"], **shared)) as spaces:
        model = make_ppo(spaces, seed, device=device)
    with closing(gym.make_vec(IDS[game], envs, details=True, **arguments)) as games:
        curve = imitate(model, games, new_teacher, steps, seed, f"Imitation, {folder.name}")
    save_policy(model, folder / "policy.safetensors")
    return curve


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
