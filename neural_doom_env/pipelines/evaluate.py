"""How faithful a world is: on held-out episodes, under scripted players, and over a long run."""

import dataclasses
from pathlib import Path
from typing import Any, Literal

from neural_doom_env.data.episode import Episode
from neural_doom_env.errors import check_count, check_seed
from neural_doom_env.evaluation import strips
from neural_doom_env.evaluation.clips import EitherWorld
from neural_doom_env.evaluation.fidelity import measure_fidelity
from neural_doom_env.evaluation.forecasts import measure_forecasts
from neural_doom_env.evaluation.hud import measure_hud
from neural_doom_env.evaluation.perceptual import (
    STANDARDS,
    Lpips,
    LpipsVgg,
    VideoFeatures,
    find_weights,
)
from neural_doom_env.evaluation.reward import measure_reward
from neural_doom_env.evaluation.rollouts import measure_rollouts
from neural_doom_env.evaluation.samplers import compare_samplers
from neural_doom_env.evaluation.wear import measure_wear
from neural_doom_env.manifest import check_writable, find_world, note_scores
from neural_doom_env.model.mapped import MappedWorld
from neural_doom_env.pipelines.games import world_and_recording, world_inputs
from neural_doom_env.pipelines.mechanics import measure_mechanics, try_level
from neural_doom_env.reports.evaluation import write_report
from neural_doom_env.reports.pictures import write_picture, write_video
from neural_doom_env.scenario import TICS_PER_SECOND, Scenario
from neural_doom_env.support.hardware import describe
from neural_doom_env.support.runs import claim
from neural_doom_env.support.storage import write_json

FORMAT_VERSION = 1


@dataclasses.dataclass(frozen=True)
class EvaluateSettings:
    """Measure a world's fidelity on held-out episodes, and its mechanics against real Doom."""

    recording: tuple[Path, ...] = (Path("runs/recording"),)
    """One or more folders that `record` wrote."""
    scenario: str | None = None
    """A shipped world's name. `neural-doom info` lists them."""
    checkpoint: str | None = None
    """A world's folder, or hf://user/repo, in place of a shipped world."""
    out: Path = Path("runs/evaluate")
    """The run's folder."""
    split: Literal["validation", "test"] = "test"
    """Tune on validation; report test."""
    episodes: int = 100
    """For each scripted player, in each game."""
    save_scores: bool = False
    """Also keep the result in the world's manifest."""
    seed: int = 0
    """Fixes every random choice."""
    device: str = "auto"
    """`auto`, which is CUDA if there is one, or any torch device."""
    clips: int = 64
    """Rollouts of 64 steps. The paper's FVD is over 512."""
    lpips_weights: Path | None = None
    """AlexNet's alexnet-owt-7be5be79.pth, in place of a download."""
    fvd_weights: Path | None = None
    """I3D's i3d_torchscript.pt, in place of a download."""
    offline: bool = False
    """Download no weights. A metric that has none is skipped."""
    scripts: int = 30
    """Blind players drawn at random from --seed. Each plays half of --episodes in each game."""
    lpips_vgg_weights: Path | None = None
    """The model.safetensors of timm/vgg16.tv_in1k, in place of a download."""

    def __post_init__(self) -> None:
        check_count("--episodes", self.episodes)
        check_count("--clips", self.clips)
        check_count("--scripts", self.scripts)
        check_seed(self.seed)


def evaluate(settings: EvaluateSettings) -> dict[str, Any]:
    world, recording = world_and_recording(settings)
    device = world.autoencoder.device
    episodes = recording.split(settings.split)
    lessons = recording.split("train") if recording.scenario.is_level else []
    given = {
        "LPIPS": settings.lpips_weights,
        "FVD": settings.fvd_weights,
        "LPIPS-VGG": settings.lpips_vgg_weights,
    }
    weights = {name: find_weights(name, path, settings.offline) for name, path in given.items()}
    lpips = Lpips(path, device) if (path := weights["LPIPS"]) else None
    i3d = VideoFeatures(path, device) if (path := weights["FVD"]) else None
    vgg = LpipsVgg(path, device) if (path := weights["LPIPS-VGG"]) else None
    scenario, seed = world.manifest.scenario, settings.seed
    identity = {
        "world_hash": world.manifest.world_hash,
        "recording": recording.commands,
        "split": settings.split,
        "episodes": settings.episodes,
        "seed": settings.seed,
    }
    folder = find_world(scenario.name, settings.checkpoint)[0]
    if settings.save_scores:
        check_writable(folder)
    inputs = world_inputs(folder, world.manifest) | {"recording": recording.content}
    with claim(settings.out, "evaluate", identity, inputs):
        _take_pictures(world, episodes, settings.out, seed)
        result = {
            "format_version": FORMAT_VERSION,
            **identity,
            "hardware": describe(device),
            "held_out_episodes": len(episodes),
            "held_out_steps": sum(episode.header.steps for episode in episodes),
            **measure_fidelity(world, episodes, seed),
            "rollouts": measure_rollouts(world, episodes, settings.clips, seed, lpips, i3d, vgg),
            "skipped": {name: _why_skipped(name) for name, path in weights.items() if not path},
            "samplers": compare_samplers(world, episodes, seed),
            **_play(settings, scenario),
        }
        if isinstance(world, MappedWorld):
            result |= measure_forecasts(world, episodes, seed)
            result["wear"] = measure_wear(world, episodes, seed, vgg)
        if isinstance(world, MappedWorld) and world.terrain:
            runs = [x for x in recording.episodes if x.header.ending == "goal"]  # they are rare
            result |= try_level(
                world, settings.checkpoint, settings.device, runs, settings.episodes, seed
            )
        if not scenario.has_formula:
            result["reward"] = measure_reward(world, episodes, seed)
        if scenario.is_level:
            result["hud"] = measure_hud(world, lessons, episodes, seed)
        write_json(settings.out / "result.json", result)
        name = Path(settings.checkpoint).name if settings.checkpoint else scenario.name
        write_report(settings.out, f"Neural Doom: {name}", result)
    if settings.save_scores:
        note_scores(folder, "evaluate", result)
    return result


def _why_skipped(metric: str) -> str:
    return (
        f"its standard weights were not downloaded. Give {STANDARDS[metric].file} "
        f"to --{metric.lower()}-weights."
    )


def _take_pictures(world: EitherWorld, episodes: list[Episode], out: Path, seed: int) -> None:
    scenario, pairs = world.manifest.scenario, strips.paired_clips(world, episodes[-3:], seed)
    write_picture(out / "paired.png", strips.paired_strip(world, episodes[-3:], seed))
    write_video(
        out / "paired.mp4", strips.paired_film(pairs), TICS_PER_SECOND / scenario.frame_skip
    )
    write_picture(out / "drift.png", strips.drift_strip(world, seed))
    if isinstance(world, MappedWorld):
        longest = sorted(episodes, key=lambda episode: episode.header.steps)[-3:]
        write_picture(out / "halves.png", strips.halves_strip(world, longest, seed))
    if scenario.is_level:
        write_picture(out / "minute.png", strips.minute_strip(world, episodes[-5:], seed))


def _play(settings: EvaluateSettings, scenario: Scenario) -> dict[str, Any]:
    return measure_mechanics(
        scenario.name,
        settings.checkpoint,
        settings.device,
        settings.episodes,
        settings.scripts,
        settings.seed,
    )
