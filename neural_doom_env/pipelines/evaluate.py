"""Whether a world is fit to train in, and how faithful it is on held-out episodes."""

import dataclasses
import math
from pathlib import Path
from typing import Any, Literal

import gymnasium as gym
import msgspec

from neural_doom_env.data.episode import Episode
from neural_doom_env.data.recording import Recording
from neural_doom_env.errors import UserError, check_count, check_seed
from neural_doom_env.evaluation import strips
from neural_doom_env.evaluation.episodes import summarize
from neural_doom_env.evaluation.fidelity import measure_fidelity
from neural_doom_env.evaluation.hud import measure_hud
from neural_doom_env.evaluation.perceptual import (
    STANDARDS,
    Lpips,
    LpipsVgg,
    VideoFeatures,
    find_weights,
)
from neural_doom_env.evaluation.players import scripted_players
from neural_doom_env.evaluation.rollouts import measure_rollouts
from neural_doom_env.evaluation.samplers import compare_samplers
from neural_doom_env.evaluation.subject import Subject
from neural_doom_env.evaluation.verdict import GROUPS
from neural_doom_env.ids import IDS
from neural_doom_env.manifest import Manifest, check_world
from neural_doom_env.pipelines.games import (
    is_same_game,
    subject_of,
    world_and_recording,
    world_inputs,
)
from neural_doom_env.pipelines.verdict import try_world
from neural_doom_env.reports.evaluation import write_report
from neural_doom_env.reports.pictures import write_picture, write_video
from neural_doom_env.reports.verdict import HEADLINES, NO_TWIN, explain, goal_note
from neural_doom_env.scenario import TICS_PER_SECOND
from neural_doom_env.support.hardware import describe, pick_device
from neural_doom_env.support.runs import claim
from neural_doom_env.support.storage import write_json
from neural_doom_env.worlds.finding import OnBase, any_world, check_writable, note_scores

FORMAT_VERSION = 2

_USUAL_RECORDING = Path("runs/recording")


@dataclasses.dataclass(frozen=True)
class EvaluateSettings:
    """Say whether a world is fit to train in, and exit with 0 only if it is. With a recording,
    also measure its frames on held-out episodes."""

    recording: tuple[Path, ...] = ()
    """Folders that `record` wrote. By default runs/recording, if that is of the world's game."""
    scenario: str | None = None
    """A name that `neural-doom info` lists, or a ViZDoom config."""
    checkpoint: str | None = None
    """A world's folder, or hf://user/repo, in place of a shipped world."""
    out: Path = Path("runs/evaluate")
    """The run's folder."""
    split: Literal["validation", "test"] = "test"
    """Of the recording. Tune on validation; report test."""
    episodes: int = 1
    """The least that each player plays in each game. More follow until the verdict is clear."""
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
    """Blind players drawn at random from --seed."""
    lpips_vgg_weights: Path | None = None
    """The model.safetensors of timm/vgg16.tv_in1k, in place of a download."""
    minutes: float = 5.0
    """After this long, the verdict plays no more than --episodes, even if it cannot tell."""
    learn_steps: int = 16_384
    """Of the verdict's PPO on frames. One on states takes four times as many."""

    def __post_init__(self) -> None:
        for name in ("episodes", "clips", "scripts", "learn_steps"):
            check_count(f"--{name.replace('_', '-')}", getattr(self, name))
        check_seed(self.seed)
        if not 0 <= self.minutes < math.inf:
            raise UserError(f"--minutes must be 0 or more, not {self.minutes}")


def evaluate(settings: EvaluateSettings) -> dict[str, Any]:
    settings = _with_usual_recording(settings)
    device, inputs, recording = pick_device(settings.device), {}, None
    if settings.recording:
        found, recording = world_and_recording(settings)
        world, inputs = subject_of(found, settings.device), {"recording": recording.content}
        recording.split(settings.split)  # a mistake must not claim the folder
        weights = _weights(settings)
    else:
        found = any_world(settings.scenario, settings.checkpoint)
    folder, manifest = found
    if isinstance(manifest, Manifest):
        check_world(folder, manifest)
    else:  # which may refuse it
        gym.make_vec(IDS["neural"], device=settings.device, **manifest.arguments).close()
    if settings.save_scores:
        check_writable(found)
    identity = {
        "world_hash": manifest.world_hash,
        "recording": recording and recording.commands,
        "split": settings.split,
        "episodes": settings.episodes,
        "seed": settings.seed,
    }
    shared = identity | {"hardware": describe(device)}
    with claim(settings.out, "evaluate", identity, world_inputs(folder, manifest) | inputs):
        verdict = _verdict(settings, folder, manifest)
        fidelity = _fidelity(settings, world, recording, weights) if recording else {}
        result = {"format_version": FORMAT_VERSION, **verdict, **shared, **fidelity}
        write_json(settings.out / "result.json", result)
        name = Path(settings.checkpoint).name if settings.checkpoint else manifest.scenario.name
        write_report(settings.out, f"Neural Doom: {name}", result)
    if settings.save_scores:
        note_scores(
            found, "verdict", shared | verdict | {"verdict": _for_manifest(verdict["verdict"])}
        )
        if recording:
            note_scores(found, "evaluate", shared | fidelity)
    return result


def _with_usual_recording(settings: EvaluateSettings) -> EvaluateSettings:
    if settings.recording or not _USUAL_RECORDING.exists():
        return settings
    if settings.scenario or settings.checkpoint:
        world = any_world(settings.scenario, settings.checkpoint)
        if not is_same_game(world, Recording([_USUAL_RECORDING])):
            return settings
    return dataclasses.replace(settings, recording=(_USUAL_RECORDING,))


def _verdict(
    settings: EvaluateSettings, folder: Path, manifest: Manifest | OnBase
) -> dict[str, Any]:
    notes = [note] if (note := goal_note(manifest)) else []
    if manifest.scenario.env == "":
        return {"fit": None, "verdict": {"text": [HEADLINES[None], NO_TWIN, *notes], "checks": []}}
    trial = try_world((folder, manifest), settings)
    verdict, named = trial.verdict, settings.checkpoint or manifest.scenario.name
    text = [HEADLINES[verdict.fit], *explain(verdict, manifest, named, trial.agents), *notes]
    checks = [
        msgspec.structs.asdict(check) | {"passes": check.passes}
        for check in sorted(verdict.checks, key=lambda x: (GROUPS.index(x.group), x.subject))
    ]
    mechanics = {
        name: {game: msgspec.to_builtins(summarize(x)) for game, x in trial.blind[name].items()}
        for name in scripted_players(manifest.scenario)
    }
    for each in (x for games in mechanics.values() for x in games.values()):
        each["episodes"] = len(each.pop("returns"))
    method = {name: getattr(settings, name) for name in ("scripts", "learn_steps", "minutes")}
    return {
        "fit": verdict.fit,
        "verdict": {"text": text, "checks": checks, **method, "seconds": round(trial.seconds)},
        "mechanics": mechanics,
    }


def _for_manifest(verdict: dict[str, Any]) -> dict[str, Any]:
    """Without the advice, which names folders of the user's."""
    checks = [x for x in verdict["checks"] if x["must_pass"] or x["passes"] is False]
    return verdict | {"text": verdict["text"][:2], "checks": checks}


def _weights(settings: EvaluateSettings) -> dict[str, Path | None]:
    given = {
        "LPIPS": settings.lpips_weights,
        "FVD": settings.fvd_weights,
        "LPIPS-VGG": settings.lpips_vgg_weights,
    }
    return {name: find_weights(name, path, settings.offline) for name, path in given.items()}


def _fidelity(
    settings: EvaluateSettings,
    world: Subject,
    recording: Recording,
    weights: dict[str, Path | None],
) -> dict[str, Any]:
    device, episodes = world.device, recording.split(settings.split)
    scenario, seed = world.scenario, settings.seed
    lpips = Lpips(path, device) if (path := weights["LPIPS"]) else None
    i3d = VideoFeatures(path, device) if (path := weights["FVD"]) else None
    vgg = LpipsVgg(path, device) if (path := weights["LPIPS-VGG"]) else None
    _take_pictures(world, episodes, settings.out, seed)
    result = {
        "held_out_episodes": len(episodes),
        "held_out_steps": sum(episode.header.steps for episode in episodes),
        **measure_fidelity(world, episodes, seed),
        "rollouts": measure_rollouts(world, episodes, settings.clips, seed, lpips, i3d, vgg),
        "skipped": {name: _why_skipped(name) for name, path in weights.items() if not path},
        "samplers": compare_samplers(world, episodes, seed),
        **world.own_measures(episodes, seed),
    }
    if scenario.is_level:
        result["hud"] = measure_hud(world, recording.split("train"), episodes, seed)
    return result


def _why_skipped(metric: str) -> str:
    return (
        f"its standard weights were not downloaded. Give {STANDARDS[metric].file} "
        f"to --{metric.lower()}-weights."
    )


def _take_pictures(world: Subject, episodes: list[Episode], out: Path, seed: int) -> None:
    scenario, pairs = world.scenario, strips.paired_clips(world, episodes[-3:], seed)
    write_picture(out / "paired.png", strips.paired_strip(world, episodes[-3:], seed))
    write_video(
        out / "paired.mp4", strips.paired_film(pairs), TICS_PER_SECOND / scenario.frame_skip
    )
    write_picture(out / "drift.png", strips.drift_strip(world, seed))
    if world.has_map:
        longest = sorted(episodes, key=lambda episode: episode.header.steps)[-3:]
        write_picture(out / "halves.png", strips.halves_strip(world, longest, seed))
    if scenario.is_level:
        write_picture(out / "minute.png", strips.minute_strip(world, episodes[-5:], seed))
