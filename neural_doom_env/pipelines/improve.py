"""A good agent from little real play: rounds of collect, fit the world, and train PPO in it."""

import dataclasses
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np
from msgspec.structs import replace

from neural_doom_env.agents.guests import from_file
from neural_doom_env.agents.policy_file import find_policy
from neural_doom_env.agents.shaping import BULLET_PRICE
from neural_doom_env.data.recording import Recording
from neural_doom_env.envs.other import describe_env
from neural_doom_env.errors import UserError, check_choice, check_count, check_seed
from neural_doom_env.evaluation.episodes import Score
from neural_doom_env.game.config_file import Game, find_game
from neural_doom_env.game.engine import wad_hashes
from neural_doom_env.manifest import AGENT_FILE, Manifest, Provenance, check_world
from neural_doom_env.pipelines import provenance
from neural_doom_env.pipelines.players import (
    SEEING,
    distil_policy,
    game_arguments,
    load_player,
    score_players,
    train_policy,
)
from neural_doom_env.pipelines.record import RecordSettings, record
from neural_doom_env.pipelines.train import train
from neural_doom_env.pipelines.train_settings import MAPPED_PRESETS, TrainSettings
from neural_doom_env.scenario import DEFAULT_SCENARIO, Scenario
from neural_doom_env.support.hardware import describe, pick_device
from neural_doom_env.support.progress import console
from neural_doom_env.support.runs import claim
from neural_doom_env.support.storage import Record, read_json, sha256, write_json
from neural_doom_env.training.presets import PRESETS
from neural_doom_env.worlds.finding import OnBase, any_world, game_of, note_provenance

FORMAT_VERSION = 1

_REAL_GAMES, _DREAM_GAMES = 4, 32  # four games always leave a validation episode
_LEAST_STEPS = 100  # of a round

# From its first state, an agent would never stumble on a rare reward. Many recorded ones are near.
_RARE, _SHORT_DREAMS = 0.02, {"start": "recorded", "max_episode_steps": 64}

# Shares of a pixels preset's steps. So few real steps would be learned by heart in all of them.
_SHARES = {"autoencoder": 0.4, "head": 0.3, "denoiser": 0.25, "student": 0.3}


class Round(Record, frozen=True):
    format_version: int
    real_steps: int  # so far
    dream_steps: int
    world_hash: str
    scores: dict[str, Score]  # by game
    scoring_steps: int  # of real Doom. Nothing learns from them


@dataclasses.dataclass(frozen=True)
class ImproveSettings:
    """Train an agent on a budget of real steps: collect, fit the world, dream, and repeat."""

    real_steps: int = 25_000
    """All the real steps that anything learns from, beyond those of the base."""
    scenario: str | None = None
    """A scenario's name, or your own .cfg file."""
    checkpoint: str | None = None
    """A world to repair, in place of starting from nothing: a folder, or a shipped one's name."""
    agent: str | None = None
    """A policy to start from: a file, or `shipped` for the one in --checkpoint."""
    out: Path = Path("runs/improve")
    """The run's folder. The same command resumes it."""
    rounds: int = 3
    """Each records an equal share of --real-steps."""
    dream_steps: int = 80_000
    """Of PPO in each round."""
    preset: str = "cpu"
    """As for `train`."""
    episodes: int = 50
    """Scoring episodes in each game after each round. Nothing learns from them."""
    seed: int = 0
    """Fixes every random choice."""
    device: str = "auto"
    """`auto`, which is CUDA if there is one, or any torch device."""
    learner: Literal["ppo", "distilled"] = "ppo"
    """The last round's, as for `transfer`. `distilled` gets more from a mapped world."""
    env: str | None = None
    """In place of Doom: any Gymnasium id, as for `record`."""

    def __post_init__(self) -> None:
        for name in ("rounds", "dream_steps", "episodes"):
            check_count(f"--{name.replace('_', '-')}", getattr(self, name))
        check_count("--real-steps", self.real_steps, least=_LEAST_STEPS * self.rounds)
        check_seed(self.seed)
        check_choice("--preset", self.preset, PRESETS)
        check_choice("--learner", self.learner, ("ppo", "distilled"))
        if self.env and (self.scenario or self.checkpoint):
            raise UserError("--env takes no --scenario or --checkpoint")
        if self.agent == "shipped" and not self.checkpoint:
            raise UserError("--agent shipped needs a --checkpoint")

    def command(self, rounds: int, earlier: Sequence[str]) -> str:
        """The command that makes the first `rounds`, after the `earlier` ones of its base world."""
        flags = {
            "real-steps": self.real_steps // self.rounds * rounds,
            "rounds": rounds,
            "dream-steps": self.dream_steps,
            "preset": self.preset,
            "seed": self.seed,
            "scenario": self.scenario and Path(self.scenario).name,
            "env": self.env,
            "checkpoint": provenance.last_world(earlier) if earlier else None,
            "agent": AGENT_FILE
            if self.agent == "shipped"
            else self.agent and Path(self.agent).name,
            "out": provenance.next_folder(earlier, "improve"),
        }
        words = (f"--{name} {shlex.quote(str(x))}" for name, x in flags.items() if x is not None)
        return f"neural-doom improve {' '.join(words)}"


def improve(settings: ImproveSettings) -> dict[str, Any]:
    device, out, world, base = pick_device(settings.device), settings.out, None, None
    if settings.checkpoint:
        world, base = any_world(settings.scenario, settings.checkpoint)
    if settings.env:
        game = Game(describe_env(settings.env))
    else:
        game = game_of((world, base)) if world and base else find_game(settings.scenario)
    # The base's own real steps are counted apart.
    is_bare = not base or (isinstance(base, OnBase) and not base.script)
    scenario = game.scenario
    earlier = provenance.NO_PROVENANCE if not base or is_bare else base.provenance
    policy = find_policy(settings.agent, world or out) if settings.agent else None
    kind = base.kind if base else None
    if settings.learner == "distilled" and not _is_mapped(settings, scenario, kind):
        raise UserError("--learner distilled needs a mapped world, and this would be none")
    if policy:  # a misfit must not claim `out`
        load_player(policy, SEEING | game._asdict(), settings.device)
    fixed = ("real_steps", "rounds", "dream_steps", "preset", "episodes", "seed")
    identity = {name: getattr(settings, name) for name in fixed} | {
        "learner": None if settings.learner == "ppo" else settings.learner,
        "scenario": scenario.name,
        "base_world": base and base.world_hash,
        "agent": policy and policy.name,
    }
    inputs = {
        "config": scenario,
        "WAD": wad_hashes(*game),
        "world": base and base.rules_hash,
        "agent": policy and sha256(policy),
    }
    with claim(out, "improve", identity, inputs):
        rounds = []
        for number in range(1, settings.rounds + 1):
            folder = out / f"round-{number}"
            if not (folder / "round.json").exists():
                console.print(f"Round {number} of {settings.rounds}")
                done = _round(settings, scenario, number, world, policy)
                _credit(folder / "train" / "world", settings, number, earlier)
                write_json(folder / "round.json", done)
            rounds.append(read_json(folder / "round.json", Round, FORMAT_VERSION))
            world, policy = folder / "train" / "world", folder / "agent" / "policy.safetensors"
            if isinstance(made := any_world(None, world)[1], Manifest):
                check_world(world, made)
        result = {
            "format_version": FORMAT_VERSION,
            "settings": identity,
            "hardware": describe(device),
            "base_real_steps": earlier.real_steps,
            "rounds": rounds,
        }
        write_json(out / "result.json", result)
    return result


def _round(
    settings: ImproveSettings,
    scenario: Scenario,
    number: int,
    world: Path | None,
    policy: Path | None,
) -> Round:
    out, device = settings.out, settings.device
    folder, recordings = out / f"round-{number}", out / "recordings"
    seed = int(np.random.SeedSequence((settings.seed, number)).generate_state(1)[0]) // 2
    steps = settings.real_steps // settings.rounds // _REAL_GAMES * _REAL_GAMES
    game = settings.scenario or DEFAULT_SCENARIO
    collecting = RecordSettings(
        recordings / str(number), game, 0, steps, policy, _REAL_GAMES, seed, device
    )
    record(dataclasses.replace(collecting, checkpoint=settings.checkpoint, env=settings.env))

    fitting = TrainSettings(
        (recordings,), folder / "train", settings.preset, seed=seed, device=device
    )
    before = world if number > 1 else settings.checkpoint
    kind = any_world(None, before)[1].kind if before else None
    changes: dict[str, Any] = _stage_steps(settings, scenario, kind)
    if before:
        changes |= {"base_world": str(before), "warm_start": True}
    trained = train(dataclasses.replace(fitting, **changes))

    arguments, agent = game_arguments(None, trained["world"], device=device), folder / "agent"
    recorded = Recording([recordings])
    dream = arguments["neural"] | (_SHORT_DREAMS if _pays_rarely(recorded) else {})
    shared = (dream, _DREAM_GAMES, settings.dream_steps, seed, agent, device)
    if settings.learner == "distilled" and number == settings.rounds:
        distil_policy("neural", *shared, BULLET_PRICE)
    else:
        train_policy("neural", *shared, policy)
    player, view, *_ = from_file(
        agent / "policy.safetensors", any_world(None, trained["world"]), device
    )
    seeing = {name: own | view for name, own in arguments.items()}
    scores = score_players({"agent": player}, seeing, settings.episodes, settings.seed)["agent"]
    for cache in fitting.out.glob("*.latents"):
        cache.unlink()
    return Round(
        FORMAT_VERSION,
        recorded.steps,
        number * settings.dream_steps,
        trained["world_hash"],
        scores,
        round(scores["real"].length.mean * settings.episodes),
    )


def _pays_rarely(recording: Recording) -> bool:
    """Only a world that learns its rewards has starts that lead up to them."""
    paid = sum((x.array("rewards") > 0).sum() for x in recording.episodes)
    return not recording.scenario.is_doom and 0 < paid < _RARE * recording.steps


def _credit(world: Path, settings: ImproveSettings, rounds: int, base: Provenance) -> None:
    """A round's `record` and `train` need the last round's agent, so the card names `improve`."""
    home = f"{provenance.next_folder(base.commands, 'improve')}/recordings"
    made = any_world(None, world)[1].provenance.sources[len(base.sources) :]
    note_provenance(
        any_world(None, world),
        commands=(*base.commands, settings.command(rounds, base.commands)),
        sources=(*base.sources, *(replace(x, folder=f"{home}/{n}") for n, x in enumerate(made, 1))),
    )


def _is_mapped(settings: ImproveSettings, scenario: Scenario, kind: str | None) -> bool:
    return kind == "mapped" if kind else scenario.is_doom and settings.preset in MAPPED_PRESETS


def _stage_steps(settings: ImproveSettings, scenario: Scenario, kind: str | None) -> dict[str, int]:
    """Of a world that goes on from one of that `kind`."""
    if _is_mapped(settings, scenario, kind):
        return {}
    preset = TrainSettings(preset=settings.preset).resolved_preset()
    return {
        f"{stage}_steps": max(round(schedule.steps * share), 1)
        for stage, share in _SHARES.items()
        if (schedule := getattr(preset, f"{stage}_schedule"))
    }
