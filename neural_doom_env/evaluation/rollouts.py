"""The paper's measures, on clips drawn from the real past and from the world's own."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

from neural_doom_env.data.episode import Episode
from neural_doom_env.data.objects import object_masks
from neural_doom_env.evaluation.fidelity import decibels, pixel_errors
from neural_doom_env.evaluation.perceptual import Lpips, LpipsVgg, VideoFeatures, frechet_distance
from neural_doom_env.evaluation.subject import Replay, Subject, choose_clips
from neural_doom_env.support.progress import progress
from neural_doom_env.worlds.mapped.state import joined

STEPS = 64
FVD_FRAMES = (16, 32)
WEAR_STEPS, WEAR_LANES = 500, 64  # of a world's own, after which its picture may have frayed

_MOST_FRAMES = 2000
_VGG_STEPS = 2  # of each clip, spread evenly over all steps: VGG is too slow for every frame
_OWN_OBJECTS = ("autoregressive", "copy_first_frame", "copy_last_frame")  # not where the real are


def measure_rollouts(
    world: Subject,
    episodes: list[Episode],
    clips: int,
    seed: int,
    lpips: Lpips | None = None,
    video_features: VideoFeatures | None = None,
    vgg: LpipsVgg | None = None,
) -> dict[str, Any]:
    """For each way of guessing a clip: PSNR and LPIPS at each step, FVD, LPIPS-VGG, and its fine
    detail over the real clip's. A metric with no network is left out."""
    steps = min(STEPS, max(x.header.steps - (x.header.ending == "goal") for x in episodes) - 1)
    lengths = [n for n in FVD_FRAMES if n <= steps and clips > 1 and video_features]
    curves: dict[str, Any] = defaultdict(lambda: defaultdict(list))
    features, distances, details = defaultdict(list), defaultdict(list), defaultdict(list)
    with progress("Rollouts", clips) as report:
        for done, (guesses, masks) in enumerate(_guesses(world, episodes, clips, steps, seed), 1):
            some = (done + np.arange(_VGG_STEPS) * steps // _VGG_STEPS) % steps
            truth = vgg.features(guesses["real"][some]) if vgg else []
            for name, guess in guesses.items():
                details[name].append(fine_detail(guess, masks))
                if name != "real":
                    errors = pixel_errors(guess, guesses["real"]).mean((1, 2))
                    curves[name]["psnr"].append(decibels(errors))
                    if lpips:
                        curves[name]["lpips"].append(lpips(guess, guesses["real"]))
                    if vgg:
                        distances[name].append(vgg.distance(vgg.features(guess[some]), truth))
                for length in lengths if video_features else ():
                    features[name, length].append(video_features(guess[:length]))  # type: ignore[misc]
            report(done, "clips")
    results: dict[str, Any] = {
        name: {
            metric: np.mean(rows, 0).astype(float).round(4).tolist()
            for metric, rows in metrics.items()
        }
        for name, metrics in curves.items()
    }
    real_whole, real_objects = np.sum(details["real"], 0).tolist()
    for name, result in results.items():
        whole, objects = np.sum(details[name], 0).tolist()
        result["detail"] = whole / real_whole
        if real_objects and name not in _OWN_OBJECTS:
            result["object_detail"] = objects / real_objects
        if vgg:
            result["lpips_vgg"] = float(np.mean(distances[name]))
        for length in lengths:
            sets = (np.array(features[each, length]) for each in (name, "real"))
            result[f"fvd_{length}"] = frechet_distance(*sets)
    return {"clips": clips, "steps": steps, "guesses": results}


def fine_detail(frames: np.ndarray, masks: np.ndarray) -> tuple[float, float]:
    """The steps between neighbouring pixels of `frames`, summed: all, and those on `masks`."""
    pixels = frames.astype(np.int16)
    own = pixels[:, 1:, 1:]
    steps = (abs(own - pixels[:, :-1, 1:]) + abs(own - pixels[:, 1:, :-1])) @ np.ones(3, np.float32)
    return float(steps.sum()), float(steps[masks[:, 1:, 1:]].sum())


def wear_of(step: int, drawn: np.ndarray, real: np.ndarray) -> dict[str, dict[str, float]]:
    own, true = (fine_detail(x, np.zeros(x.shape[:3], bool))[0] for x in (drawn, real))
    return {f"moving, step {step}": {"detail": own / true}}


def joined_replays(world: Subject, episodes: list[Episode]) -> Replay:
    """The first few, end to end. Its actions no longer line up."""
    lengths = np.cumsum([episode.header.frames for episode in episodes])
    parts = [world.replay(x) for x in episodes[: 1 + np.searchsorted(lengths, _MOST_FRAMES)]]
    frames, actions, states = zip(*parts, strict=True)
    columns = zip(*states, strict=True)
    whole = states[0]._make(map(torch.cat, columns)) if not world.has_map else joined(states)
    return Replay(np.concatenate(frames), np.concatenate(actions), whole)


def _guesses(
    world: Subject, episodes: list[Episode], clips: int, steps: int, seed: int
) -> Iterator[tuple[dict[str, np.ndarray], np.ndarray]]:
    """For each clip, frames [steps, H, W, 3] by the way that they were made, and its objects."""
    rng = np.random.default_rng(seed)
    generator = world.generator(seed)
    for episode, firsts in choose_clips(episodes, clips, steps, rng):
        real, masks = world.replay(episode), object_masks(episode, world.object_names)
        windows = firsts[:, None] + np.arange(steps)
        dreams = world.dream(real.at(firsts), real.actions[windows], int(rng.integers(2**31)))
        for rows, dreamed in zip(windows, dreams, strict=True):
            forced = world.dream(real.at(rows), real.actions[rows, None], int(rng.integers(2**31)))
            guesses = {
                "real": real.frames[rows + 1],
                "autoregressive": dreamed,
                "copy_first_frame": real.frames[rows[:1].repeat(steps)],
                "teacher_forced": forced[:, 0],
                "copy_last_frame": real.frames[rows],
                **world.parts(real.at(rows + 1)),
                "given_true_state": world.draw_true_steps(episode, real, rows, generator),
            }
            yield guesses, masks[rows + 1]
