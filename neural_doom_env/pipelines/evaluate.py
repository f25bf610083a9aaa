"""How faithful a world is: on held-out episodes, under scripted players, and over a long run."""

import dataclasses
from pathlib import Path
from typing import Any, Literal

import msgspec

from neural_doom_env.checkpoint import load_world
from neural_doom_env.data.recording import Recording
from neural_doom_env.errors import UserError, check_count
from neural_doom_env.evaluation.episodes import score
from neural_doom_env.evaluation.fidelity import measure_fidelity
from neural_doom_env.evaluation.players import scripted_players
from neural_doom_env.evaluation.samplers import compare_samplers
from neural_doom_env.evaluation.strips import drift_strip, paired_strip
from neural_doom_env.hardware import describe, pick_device, pick_dtype
from neural_doom_env.manifest import find_world, note_scores
from neural_doom_env.pictures import write_picture
from neural_doom_env.pipelines.games import IDS, scoring_envs
from neural_doom_env.progress import progress
from neural_doom_env.runs import claim
from neural_doom_env.scenario import Scenario
from neural_doom_env.storage import write_json

FORMAT_VERSION = 1


@dataclasses.dataclass(frozen=True)
class EvaluateSettings:
    """Measure a world's fidelity on held-out episodes, and its mechanics against real Doom."""

    recording: tuple[Path, ...] = (Path("runs/recording"),)
    """One or more folders that `record` wrote."""
    scenario: str | None = None
    checkpoint: str | None = None
    """A world's folder, or hf://user/repo, in place of a shipped world."""
    out: Path = Path("runs/evaluate")
    split: Literal["validation", "test"] = "test"
    """Tune on validation; report test."""
    episodes: int = 100
    """For each scripted player, in each game."""
    save_scores: bool = False
    """Also keep the result in the world's manifest."""
    seed: int = 0
    device: str = "auto"

    def __post_init__(self) -> None:
        check_count("--episodes", self.episodes)
        check_count("--seed", self.seed, least=0)


def evaluate(settings: EvaluateSettings) -> dict[str, Any]:
    device = pick_device(settings.device)
    world = load_world(settings.scenario, settings.checkpoint, device, pick_dtype("auto", device))
    recording = Recording(settings.recording)
    if recording.scenario != world.manifest.scenario:
        raise UserError(f"{settings.recording[0]} is a recording of another game than the world's")
    episodes = recording.split(settings.split)
    identity = {
        "world_hash": world.manifest.world_hash,
        "recording": recording.commands,
        "split": settings.split,
        "episodes": settings.episodes,
        "seed": settings.seed,
    }
    with claim(settings.out, "evaluate", identity):
        write_picture(
            settings.out / "paired.png", paired_strip(world, episodes[-3:], settings.seed)
        )
        write_picture(settings.out / "drift.png", drift_strip(world, settings.seed))
        result = {
            "format_version": FORMAT_VERSION,
            **identity,
            "hardware": describe(device),
            "held_out_episodes": len(episodes),
            "held_out_steps": sum(episode.header.steps for episode in episodes),
            **measure_fidelity(world, episodes, settings.seed),
            "samplers": compare_samplers(world, episodes, settings.seed),
            "mechanics": _mechanics(settings, world.manifest.scenario),
        }
        write_json(settings.out / "result.json", result)
    if settings.save_scores:
        note_scores(find_world(settings.scenario, settings.checkpoint)[0], "evaluate", result)
    return result


def _mechanics(settings: EvaluateSettings, scenario: Scenario) -> dict[str, dict[str, Any]]:
    players = scripted_players(scenario)
    results: dict[str, dict[str, Any]] = {name: {} for name in players}
    shared = {"scenario": settings.scenario, "checkpoint": settings.checkpoint}
    # The players are blind, so each game gives its cheapest observation.
    arguments = {"neural": {"obs_type": "latent", "device": settings.device}, "real": {}}
    for game in IDS:
        with (
            scoring_envs(game, settings.episodes, **shared, **arguments[game]) as envs,
            progress(f"Scripted players, {game}", len(players)) as report,
        ):
            for done, (name, player) in enumerate(players.items(), 1):
                result = msgspec.to_builtins(score(envs, player, settings.episodes, settings.seed))
                results[name][game] = {key: result[key] for key in result if key != "returns"}
                report(done, name)
    return results
