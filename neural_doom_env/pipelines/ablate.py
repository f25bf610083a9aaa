"""The paper's four ablations, at a size that a CPU can run. Each is `record` and `train`."""

import dataclasses
from pathlib import Path
from typing import Any, cast

from neural_doom_env.checkpoint import load_world
from neural_doom_env.data.recording import Recording
from neural_doom_env.errors import check_choice, check_count, check_seed
from neural_doom_env.evaluation.ablation import (
    NOISE_TRIALS,
    draw_ablations,
    measure_variant,
    sampled_with,
    stand_still,
)
from neural_doom_env.pipelines.record import RecordSettings, record
from neural_doom_env.pipelines.train import TrainSettings, train
from neural_doom_env.scenario import get_scenario
from neural_doom_env.support.hardware import describe, pick_device, pick_dtype
from neural_doom_env.support.limits import MOST_CONTEXT, MOST_DENOISING_STEPS
from neural_doom_env.support.progress import console
from neural_doom_env.support.runs import claim
from neural_doom_env.support.storage import write_json
from neural_doom_env.training.presets import PRESETS
from neural_doom_env.worlds.pixels.world import PixelWorld
from neural_doom_env.worlds.sampler import MAX_CONTEXT_NOISE

FORMAT_VERSION = 1


@dataclasses.dataclass(frozen=True)
class AblateSettings:
    """Run the paper's ablations: noise on the context, its length, sampling steps, and data."""

    out: Path = Path("runs/ablate")
    """The run's folder. The same command resumes it."""
    scenario: str = "freedoom_e1m1"
    """The game to record, and to train each variant on."""
    preset: str = "ablation"
    """As for `train`."""
    real_steps: int = 60_000
    """In each of two recordings: an agent's as it learns and then plays, and a random player's."""
    denoiser_steps: int | None = None
    """In place of the preset's."""
    contexts: tuple[int, ...] = (1, 2, 16)
    """Context lengths to try beside the preset's."""
    sampling_steps: tuple[int, ...] = (1, 2, 8)
    """Denoising steps to try beside the preset's."""
    clips: int = 64
    """Of the agent's test episodes. Every world is scored on the same ones."""
    seed: int = 0
    """Fixes every random choice."""
    device: str = "auto"
    """`auto`, which is CUDA if there is one, or any torch device."""

    def __post_init__(self) -> None:
        get_scenario(self.scenario)
        check_choice("--preset", self.preset, PRESETS)
        check_count("--real-steps", self.real_steps)
        check_count("--clips", self.clips)
        check_seed(self.seed)
        for count in self.contexts:
            check_count("each of --contexts", count, most=MOST_CONTEXT)
        for count in self.sampling_steps:
            check_count("each of --sampling-steps", count, most=MOST_DENOISING_STEPS)
        TrainSettings(denoiser_steps=self.denoiser_steps)  # which checks it


def ablate(settings: AblateSettings) -> dict[str, Any]:
    device, out, seed = pick_device(settings.device), settings.out, settings.seed
    fixed = ("scenario", "preset", "real_steps", "denoiser_steps", "seed")
    identity = {name: getattr(settings, name) for name in fixed}
    with claim(out, "ablate", identity):
        folders = _train_variants(settings)
        episodes = Recording([out / "agent-recording"]).split("test")
        worlds = {
            name: cast(PixelWorld, load_world(folder, device, pick_dtype("auto", device)))
            for name, folder in folders.items()
        }
        worlds["noisy-sampling"] = sampled_with(worlds["base"], context_noise=MAX_CONTEXT_NOISE)
        for steps in settings.sampling_steps:
            worlds[f"steps-{steps}"] = sampled_with(worlds["base"], denoising_steps=steps)
        preset = PRESETS[settings.preset]
        still = {name: stand_still(worlds[name], seed) for name in NOISE_TRIALS}
        result = {
            "format_version": FORMAT_VERSION,
            "settings": identity | {"clips": settings.clips},
            "hardware": describe(device),
            "base": {"context": preset.context_frames, "steps": preset.recipe.denoising_steps},
            "variants": {
                name: measure_variant(world, episodes, settings.clips, seed)
                for name, world in worlds.items()
            },
            "standing_still": {name: psnr for name, (psnr, _) in still.items()},
        }
        write_json(out / "result.json", result)
        draw_ablations(out, result, {name: frames for name, (_, frames) in still.items()})
    return result


def _train_variants(settings: AblateSettings) -> dict[str, Path]:
    """Only the denoiser differs: all share the first world's autoencoder and reward head."""
    out, half = settings.out, settings.real_steps // 2
    shared: dict[str, Any] = {"seed": settings.seed, "device": settings.device}
    for name, policy in (("agent", "ppo"), ("random", "random")):
        game: Any = {"scenario": settings.scenario, "policy": policy, "envs": 4}
        steps: Any = {"learn_steps": half, "play_steps": settings.real_steps - half}
        record(RecordSettings(out / f"{name}-recording", **game, **steps, **shared))

    base = TrainSettings(
        (out / "agent-recording",),
        out / "base",
        settings.preset,
        denoiser_steps=settings.denoiser_steps,
        kind="pixels",
        **shared,
    )
    changes: dict[str, dict[str, Any]] = {
        "no-noise": {"context_noise": 0.0},
        **{f"context-{frames}": {"context_frames": frames} for frames in settings.contexts},
        "random-data": {"recording": (out / "random-recording",)},
    }
    kept: dict[str, Any] = {"base_world": str(base.out), "keep": ("reward_head",)}
    variants = {"base": base} | {
        name: dataclasses.replace(base, out=out / name, **kept, **change)
        for name, change in changes.items()
    }
    for name, variant in variants.items():
        console.print(f"World: {name}")
        train(variant)
        for cache in variant.out.glob("*.latents"):  # or there would be one for every world
            cache.unlink()
    return {name: variant.out for name, variant in variants.items()}
