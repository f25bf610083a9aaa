"""The main job: train PPO inside the world, then score it in real Doom."""

import dataclasses
from contextlib import closing
from pathlib import Path
from typing import Any, Literal

import gymnasium as gym
import numpy as np
import torch

from neural_doom_env.agents import load_policy, make_ppo, make_vec_env, save_policy
from neural_doom_env.agents.learning import learn
from neural_doom_env.agents.ppo import SCREEN_SIZE, SETTINGS
from neural_doom_env.errors import check_count
from neural_doom_env.evaluation.episodes import Score, score
from neural_doom_env.evaluation.players import Player, random_player, scripted_players
from neural_doom_env.evaluation.transfer_result import (
    AGENT_NAMES,
    FORMAT_VERSION,
    Agent,
    TransferResult,
    plot_curves,
)
from neural_doom_env.hardware import describe, pick_device
from neural_doom_env.manifest import find_world, note_scores
from neural_doom_env.pictures import caption, grid, write_video
from neural_doom_env.pipelines.games import IDS, scoring_envs
from neural_doom_env.progress import console
from neural_doom_env.runs import claim
from neural_doom_env.scenario import COUNTERS, Scenario
from neural_doom_env.storage import read_json, write_json

# SB3 seeds env i with seed + i. Spaced out like this, no two runs share an episode, and scoring
# shares none with training.
_SEED_STRIDE = 1_000_000
_SCORING_OFFSET = 900_000

_REFERENCES = ("no-op", "spin and shoot")


@dataclasses.dataclass(frozen=True)
class TransferSettings:
    """Train PPO inside the world, then score it in real Doom."""

    scenario: str | None = None
    checkpoint: str | None = None
    """A world's folder, or hf://user/repo, in place of a shipped world."""
    out: Path = Path("runs/transfer")
    """The run's folder. The same command resumes it, and can add seeds or the baseline."""
    steps: int = 120_000
    """PPO's training steps, rounded up to a whole rollout."""
    baseline: bool = False
    """Also train the same PPO in real Doom."""
    seed: int = 0
    """The first seed."""
    seeds: int = 1
    """How many seeds to run."""
    episodes: int = 50
    """Scoring episodes for each player in each game."""
    envs: int = 32
    denoising_steps: int | None = None
    frame_temperature: float | None = None
    event_temperature: float | None = None
    start: Literal["episode", "recorded"] = "episode"
    """Where training episodes in the world begin. Scoring always plays whole episodes."""
    max_episode_steps: int | None = None
    """Shortens training episodes in the world."""
    save_scores: bool = False
    """Also keep the headline figures in the world's manifest."""
    device: str = "auto"

    def __post_init__(self) -> None:
        for name in ("steps", "seeds", "episodes", "envs"):
            check_count(f"--{name}", getattr(self, name))
        check_count("--seed", self.seed, least=0)

    def env_arguments(self, game: str, training: bool = False) -> dict[str, Any]:
        names = ["scenario", "checkpoint"]
        if game == "neural":
            names += ["device", "denoising_steps", "frame_temperature", "event_temperature"]
            names += ["start", "max_episode_steps"] if training else []
        return {"obs_type": "screen", "screen_size": SCREEN_SIZE} | {
            name: getattr(self, name) for name in names
        }


def transfer(settings: TransferSettings) -> TransferResult:
    folder, manifest = find_world(settings.scenario, settings.checkpoint)
    gym.make_vec(
        IDS["neural"], **settings.env_arguments("neural", training=True)
    ).close()  # fail early
    fixed = (
        "steps",
        "episodes",
        "envs",
        "seed",
        "denoising_steps",
        "frame_temperature",
        "event_temperature",
        "start",
        "max_episode_steps",
    )
    identity = {name: getattr(settings, name) for name in fixed} | {"ppo": SETTINGS}
    with claim(settings.out, "transfer", {"world": manifest.world_hash, **identity}):
        agents = [
            _agent(settings, game, seed)
            for seed in range(settings.seed, settings.seed + settings.seeds)
            for game in (IDS if settings.baseline else ["neural"])
        ]
        result = TransferResult(
            format_version=FORMAT_VERSION,
            world_hash=manifest.world_hash,
            hardware=describe(pick_device(settings.device)),
            settings=identity,
            references=_references(settings, manifest.scenario),
            agents=agents,
        )
        write_json(settings.out / "result.json", result)
        plot_curves(result, settings.out / "curve.png")
        _film(settings)
    if settings.save_scores:
        note_scores(folder, "transfer", result.summary())
    return result


def _folder(settings: TransferSettings, game: str, seed: int) -> Path:
    return settings.out / f"{AGENT_NAMES[game]}-{seed}"


def _agent(settings: TransferSettings, game: str, seed: int) -> Agent:
    folder = _folder(settings, game, seed)
    if (folder / "agent.json").exists():
        return read_json(folder / "agent.json", Agent, FORMAT_VERSION)
    folder.mkdir(exist_ok=True)
    arguments = settings.env_arguments(game, training=True)
    with closing(make_vec_env(IDS[game], settings.envs, **arguments)) as venv:
        model = make_ppo(venv, seed * _SEED_STRIDE % 2**31, device=settings.device)
        curve = learn(model, settings.steps, folder / "state.pt", f"PPO, {game}, seed {seed}")
    save_policy(model, folder / "policy.safetensors")
    scores = _scores(settings, {"agent": lambda seen, _: model.predict(seen)[0]}, seed)["agent"]
    agent = Agent(FORMAT_VERSION, game, seed, model.num_timesteps, scores, list(curve))
    write_json(folder / "agent.json", agent)
    (folder / "state.pt").unlink()
    return agent


def _references(settings: TransferSettings, scenario: Scenario) -> dict[str, dict[str, Score]]:
    scripted = scripted_players(scenario)
    players = {name: scripted[name] for name in _REFERENCES if name in scripted}
    return _scores(
        settings, {"random": random_player(scenario, settings.seed), **players}, settings.seed
    )


def _scores(
    settings: TransferSettings, players: dict[str, Player], seed: int
) -> dict[str, dict[str, Score]]:
    seed = seed * _SEED_STRIDE + _SCORING_OFFSET
    scores: dict[str, dict[str, Score]] = {name: {} for name in players}
    for game in IDS:
        with scoring_envs(game, settings.episodes, **settings.env_arguments(game)) as envs:
            for name, player in players.items():
                with console.status(f"Scoring: {name}, in {game} Doom"):
                    torch.manual_seed(seed)  # a policy samples from torch's generator
                    scores[name][game] = score(envs, player, settings.episodes, seed)
    return scores


def _film(settings: TransferSettings) -> None:
    """One episode of the first dream-trained agent in each game, side by side."""
    films = []
    for game in ("real", "neural"):
        arguments = settings.env_arguments(game)
        with closing(make_vec_env(IDS[game], render_mode="rgb_array", **arguments)) as venv:
            model = make_ppo(venv, settings.seed, device=settings.device)
            load_policy(model, _folder(settings, "neural", settings.seed) / "policy.safetensors")
            venv.seed(settings.seed * _SEED_STRIDE + _SCORING_OFFSET)
            observation: Any = venv.reset()
            frames, done, info = [], np.array([False]), venv.unwrapped.reset_infos[0]
            while not done[0]:
                text = "   ".join([game, *(f"{name} {info[name]}" for name in COUNTERS)])
                frames.append(caption(np.asarray(venv.render()), text, zoom=2))
                observation, _, done, (info,) = venv.step(model.predict(observation)[0])
            films.append(frames)
            fps = venv.get_attr("metadata")[0]["render_fps"]
    length = max(map(len, films))
    pairs = [grid([[film[min(i, len(film) - 1)] for film in films]]) for i in range(length)]
    write_video(settings.out / "agent.mp4", pairs, fps)
