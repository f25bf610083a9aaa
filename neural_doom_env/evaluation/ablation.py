"""The figures and pictures by which ablated worlds are compared."""

import dataclasses
from pathlib import Path
from typing import Any

import numpy as np
from msgspec.structs import replace

from neural_doom_env.data.episode import Episode
from neural_doom_env.evaluation.fidelity import decibels, pixel_errors
from neural_doom_env.evaluation.pixel_subject import PixelSubject
from neural_doom_env.evaluation.rollouts import STEPS, measure_rollouts
from neural_doom_env.reports.pictures import caption, chart, grid, write_picture
from neural_doom_env.scenario import TICS_PER_SECOND
from neural_doom_env.worlds.pixels.world import PixelWorld

_PICTURED = (1, 5, 10, 20, 30, 45, 64)
NOISE_TRIALS = {"no-noise": "no noise", "base": "in training", "noisy-sampling": "in play too"}


def sampled_with(world: PixelWorld, **changes: Any) -> PixelWorld:
    sampling = replace(world.manifest.sampling, **changes)
    return dataclasses.replace(world, manifest=replace(world.manifest, sampling=sampling))


def measure_variant(
    world: PixelWorld, episodes: list[Episode], clips: int, seed: int
) -> dict[str, Any]:
    """PSNR of the next frame, and along a rollout."""
    manifest = world.manifest
    guesses = measure_rollouts(PixelSubject(world), episodes, clips, seed)["guesses"]
    rollout = guesses["autoregressive"]["psnr"]
    three_seconds = round(3 * TICS_PER_SECOND / manifest.scenario.frame_skip)
    return {
        "world_hash": manifest.world_hash,
        "next_frame": float(np.mean(guesses["teacher_forced"]["psnr"])),
        "after_3_seconds": rollout[:three_seconds][-1],
        "rollout": rollout,
    }


def stand_still(world: PixelWorld, seed: int) -> tuple[list[float], np.ndarray]:
    """From the world's first states: PSNR against the first frame at each step, and one game's
    frames. In the real game a level's start hardly changes."""
    starts, wait = world.starts["episode"], world.manifest.scenario.action()
    frames = PixelSubject(world).dream(starts, np.full((len(starts.age), STEPS), wait), seed)
    errors = pixel_errors(frames, PixelSubject(world).redraw(starts)[:, None]).mean((2, 3))
    return decibels(errors).mean(0).astype(float).round(3).tolist(), frames[0]


def draw_ablations(folder: Path, result: dict[str, Any], still: dict[str, np.ndarray]) -> None:
    rows = [
        [caption(frames[step - 1], f"{NOISE_TRIALS[name]}, step {step}") for step in _PICTURED]
        for name, frames in still.items()
    ]
    write_picture(folder / "standing-still.png", grid(rows))
    panels = {
        "With a real clip's actions": {n: result["variants"][n]["rollout"] for n in NOISE_TRIALS},
        "Standing still": result["standing_still"],
    }
    with chart(folder / "drift.png", len(panels)) as row:
        for axes, (title, curves) in zip(row, panels.items(), strict=True):
            for name, psnr in curves.items():
                axes.plot(1 + np.arange(len(psnr)), psnr, label=NOISE_TRIALS[name])
            axes.set(title=title, xlabel="step", ylabel="PSNR, dB")
