"""How well one step of the world predicts held-out episodes."""

from collections import defaultdict

import numpy as np

from neural_doom_env.data.episode import Episode
from neural_doom_env.data.objects import object_masks
from neural_doom_env.evaluation.subject import Subject
from neural_doom_env.scenario import AMMO, HEALTH, KILLS
from neural_doom_env.support.progress import progress

# The events that are reported: a counter, and the direction in which it moves.
_EVENTS = {"kills": (KILLS, 1), "shots": (AMMO, -1), "damage": (HEALTH, -1)}

_DRAWS = 32  # of each step, for its chances
_CHANCE_EDGES = (0.02, 0.1, 0.3, 0.5, 0.7, 0.9)
_ROUNDING_ERROR = 1 / 12  # of 8-bit pixels: an exact copy scores 58.9 dB, not infinity


def measure_fidelity(world: Subject, episodes: list[Episode], seed: int) -> dict[str, dict]:
    """Each step starts from the real past, and samples its own events as the env does."""
    errors: dict[str, list[np.ndarray]] = defaultdict(list)
    outcomes, truths, generator = [], [], world.generator(seed)
    with progress("Fidelity", len(episodes)) as report:
        for done, episode in enumerate(episodes, 1):
            frames, actions, _ = real = world.replay(episode)
            if len(frames) < 2:
                continue
            before, rows = real.at(slice(len(actions))), np.arange(len(frames) - 1)
            outcomes.append(world.outcomes(before, actions, _DRAWS, seed))
            changes = np.diff(episode.counters(world.scenario), axis=0)
            truths.append(np.c_[changes, episode.array("rewards")][: len(actions)])
            guesses = {
                "world": world.dream(real.at(rows), actions[rows, None], seed)[:, 0],
                "copy_last_frame": frames[:-1],
                **world.parts(real.at(rows + 1)),
                "given_true_state": world.draw_true_steps(episode, real, rows, generator),
            }
            seed += len(actions)
            masks = object_masks(episode, world.object_names)[1 : len(frames)]
            for name, guess in guesses.items():
                errors[name].append(frame_errors(guess, frames[1:], masks))
            report(done, "episodes")
    drawn, true = np.concatenate(outcomes, 1), np.concatenate(truths)
    result = {"psnr": {name: psnr(np.concatenate(rows)) for name, rows in errors.items()}}
    reward = {"reward": {"before_the_step": _reward(drawn[..., -1].mean(0), true[:, -1])}}
    return result | _calibration(drawn, true) | ({} if world.scenario.has_formula else reward)


def average_precision(scores: np.ndarray, truth: np.ndarray) -> float | None:
    hits = truth[np.argsort(-scores, kind="stable")]
    precision = hits.cumsum() / np.arange(1, len(hits) + 1)
    return float(precision[hits].mean()) if hits.any() else None


def pixel_errors(guess: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """Frames [..., 3] uint8 -> each pixel's mean squared error."""
    return np.square(np.subtract(guess, truth, dtype=np.float32)) @ np.full(3, 1 / 3, np.float32)


def decibels(error: np.ndarray) -> np.ndarray:
    return 10 * np.log10(255**2 / np.maximum(error, _ROUNDING_ERROR))


def frame_errors(guess: np.ndarray, truth: np.ndarray, masks: np.ndarray) -> np.ndarray:
    """[N, 3]: each frame's mean squared error, the objects' part of it, and their area's share."""
    error = pixel_errors(guess, truth)
    return np.stack([x.mean((1, 2)) for x in (error, error * masks, masks)], 1)


def psnr(errors: np.ndarray) -> dict[str, float | None]:
    """`frame` is the usual mean of each frame's PSNR. `pooled` is the PSNR of the mean error, which
    the hard frames rule. `objects` is pooled too."""
    whole, on_objects, area = errors.mean(0)
    return {
        "frame": float(decibels(errors[:, 0]).mean()),
        "pooled": float(decibels(whole)),
        "objects": float(decibels(on_objects / area)) if area else None,
    }


def _reward(expected: np.ndarray, true: np.ndarray) -> dict[str, float | None]:
    varies = np.ptp(expected) and np.ptp(true)
    return {
        "correlation": float(np.corrcoef(expected, true)[0, 1]) if varies else None,
        "predicted_per_step": float(expected.mean()),
        "true_per_step": float(true.mean()),
    }


def _calibration(drawn: np.ndarray, changes: np.ndarray) -> dict[str, dict]:
    results, curves = {}, {}
    for name, (counter, direction) in _EVENTS.items():
        own, sizes = ((direction * x[..., counter]).clip(0) for x in (drawn, changes))
        forecast = np.c_[(own > 0).mean(0), own.mean(0)]
        results[name] = {
            "predicted_per_100_steps": 100 * float(forecast[:, 1].mean()),
            "true_per_100_steps": 100 * float(sizes.mean()),
            "average_precision": average_precision(forecast[:, 0], sizes > 0),
        }
        bins = np.digitize(forecast[:, 0], _CHANCE_EDGES)
        groups = [bins == number for number in np.unique(bins)]
        curves[name] = {
            "forecast": [float(forecast[group, 0].mean()) for group in groups],
            "happened": [float((sizes[group] > 0).mean()) for group in groups],
            "steps": [int(group.sum()) for group in groups],
        }
    return {"events": results, "calibration": curves}
