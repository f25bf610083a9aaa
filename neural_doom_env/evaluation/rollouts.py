"""The paper's measures, on clips drawn from the real past and from the world's own."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np

from neural_doom_env.checkpoint import World
from neural_doom_env.data.episode import Episode
from neural_doom_env.evaluation.clips import choose_clips, dream, redraw, replay
from neural_doom_env.evaluation.fidelity import decibels, pixel_errors
from neural_doom_env.evaluation.perceptual import Lpips, VideoFeatures, frechet_distance
from neural_doom_env.support.progress import progress

STEPS = 64
FVD_FRAMES = (16, 32)


def measure_rollouts(
    world: World,
    episodes: list[Episode],
    clips: int,
    seed: int,
    lpips: Lpips | None = None,
    video_features: VideoFeatures | None = None,
) -> dict[str, Any]:
    """For each way of guessing a clip: PSNR and LPIPS at each step, and FVD. A metric with no
    network is left out."""
    steps = min(STEPS, max(episode.header.frames for episode in episodes) - 1)
    lengths = [n for n in FVD_FRAMES if n <= steps and clips > 1 and video_features]
    curves: dict[str, Any] = defaultdict(lambda: defaultdict(list))
    features = defaultdict(list)
    with progress("Rollouts", clips) as report:
        for done, guesses in enumerate(_guesses(world, episodes, clips, steps, seed), 1):
            for name, guess in guesses.items():
                if name != "real":
                    errors = pixel_errors(guess, guesses["real"]).mean((1, 2))
                    curves[name]["psnr"].append(decibels(errors))
                    if lpips:
                        curves[name]["lpips"].append(lpips(guess, guesses["real"]))
                for length in lengths if video_features else ():
                    features[name, length].append(video_features(guess[:length]))  # type: ignore[misc]
            report(done, "clips")
    results = {
        name: {
            metric: np.mean(rows, 0).astype(float).round(4).tolist()
            for metric, rows in metrics.items()
        }
        for name, metrics in curves.items()
    }
    for name, result in results.items():
        for length in lengths:
            sets = (np.array(features[each, length]) for each in (name, "real"))
            result[f"fvd_{length}"] = frechet_distance(*sets)
    return {"clips": clips, "steps": steps, "guesses": results}


def _guesses(
    world: World, episodes: list[Episode], clips: int, steps: int, seed: int
) -> Iterator[dict[str, np.ndarray]]:
    """For each clip, frames [steps, H, W, 3] by the way that they were made."""
    rng = np.random.default_rng(seed)
    for episode, firsts in choose_clips(episodes, clips, steps, rng):
        real = replay(world, episode)
        windows = firsts[:, None] + np.arange(steps)
        dreams = dream(world, real.at(firsts), real.actions[windows], int(rng.integers(2**31)))
        for rows, dreamed in zip(windows, dreams, strict=True):
            forced = dream(world, real.at(rows), real.actions[rows, None], int(rng.integers(2**31)))
            yield {
                "real": real.frames[rows + 1],
                "autoregressive": dreamed,
                "copy_first_frame": real.frames[rows[:1].repeat(steps)],
                "teacher_forced": forced[:, 0],
                "copy_last_frame": real.frames[rows],
                "autoencoder": redraw(world, real.at(rows + 1)),
            }
