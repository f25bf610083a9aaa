"""How well one step of the world predicts held-out episodes."""

from collections import defaultdict
from typing import Any

import numpy as np
import torch
from torch import Tensor

from neural_doom_env.data.episode import Episode
from neural_doom_env.data.objects import object_masks
from neural_doom_env.evaluation.clips import EitherWorld, dream, redraw, replay
from neural_doom_env.evaluation.drawings import draw_true_steps
from neural_doom_env.model.interface import Games
from neural_doom_env.model.legacy.event_head import EventHead
from neural_doom_env.model.legacy.starts import Start
from neural_doom_env.model.legacy.world import World
from neural_doom_env.model.mapped import MappedWorld
from neural_doom_env.model.pixels.world import PixelWorld
from neural_doom_env.model.state.choices import Sampled
from neural_doom_env.scenario import AMMO, COUNTERS, HEALTH, KILLS
from neural_doom_env.support.progress import progress

# The events that are reported: a counter, and the direction in which it moves.
_EVENTS = {"kills": (KILLS, 1), "shots": (AMMO, -1), "damage": (HEALTH, -1)}

_DRAWS = 32  # of a step whose chances have no closed form
_CHANCE_EDGES = (0.02, 0.1, 0.3, 0.5, 0.7, 0.9)
_ROUNDING_ERROR = 1 / 12  # of 8-bit pixels: an exact copy scores 58.9 dB, not infinity


@torch.no_grad()
def measure_fidelity(world: EitherWorld, episodes: list[Episode], seed: int) -> dict[str, dict]:
    """Each step starts from the real past, and samples its own events as the env does."""
    scenario = world.manifest.scenario
    errors: dict[str, list[np.ndarray]] = defaultdict(list)
    forecasts, changes = [], []
    generator = torch.Generator(world.autoencoder.device).manual_seed(seed)
    with progress("Fidelity", len(episodes)) as report:
        for done, episode in enumerate(episodes, 1):
            frames, actions, states = real = replay(world, episode)
            if len(frames) < 2:
                continue
            before = real.at(slice(len(actions)))
            taken = torch.from_numpy(actions).to(states.latents.device)
            if isinstance(world, World):
                forecast = _forecast(world.reward_head, before, taken)
            else:
                forecast = _sampled_forecast(world, before, taken, generator)
            forecasts.append(forecast.cpu().numpy())
            changes.append(np.diff(episode.counters(scenario), axis=0)[: len(actions)])
            drawn = dream(world, before, actions[:, None], seed)[: len(frames) - 1, 0]
            seed += len(actions)
            guesses = {
                "world": drawn,
                "copy_last_frame": frames[:-1],
                "autoencoder": redraw(world, states)[1:],
                "given_true_state": draw_true_steps(
                    world, episode, real, np.arange(len(drawn)), generator
                ),
            }
            masks = object_masks(episode, world.manifest.object_names)[1 : len(frames)]
            for name, guess in guesses.items():
                errors[name].append(frame_errors(guess, frames[1:], masks))
            report(done, "episodes")
    return {
        "psnr": {name: psnr(np.concatenate(rows)) for name, rows in errors.items()},
        **_calibration(np.concatenate(forecasts), np.concatenate(changes)),
    }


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


def _forecast(head: EventHead, states: Start, actions: Tensor) -> Tensor:
    """[N, events, 2]: each event's chance and expected size, before any of the step is known."""
    belief = head.perceive(states.memory, states.context(actions))
    # Each counter depends on those before it, so sum over all that they could do.
    paths = [(torch.zeros_like(states.counters), torch.ones_like(actions).float())]
    chances = []
    for counter in range(len(COUNTERS)):
        longer, total = [], states.latents.new_zeros(())
        for changes, weight in paths:
            joint = weight[:, None] * head.change_logits(belief, changes, counter).float().softmax(
                1
            )
            total = total + joint
            values = head.change_table[counter] if counter + 1 < len(COUNTERS) else ()
            for value, chance in zip(values, joint.T, strict=False):
                longer.append((changes.index_fill(1, actions.new_tensor([counter]), value), chance))
        paths = longer
        chances.append(total)
    results = []
    for counter, direction in _EVENTS.values():
        sizes = (direction * head.change_table[counter, : chances[counter].shape[1]]).clamp(min=0)
        results.append(chances[counter] @ torch.stack([sizes > 0, sizes], 1).float())
    return torch.stack(results, 1)


def sample_outcomes(
    world: MappedWorld | PixelWorld, states: Games, actions: Tensor, generator: torch.Generator
) -> tuple[Tensor, Tensor]:
    """One draw of each step's changes to the counters [N, 3], and of any learned reward."""
    network: Any = world.dynamics if isinstance(world, MappedWorld) else world.reward_head
    shape = (len(actions), network.random_numbers)
    uniform = torch.rand(shape, generator=generator, device=generator.device)
    choices = Sampled(uniform.to(actions.device), 1.0)
    if isinstance(world, MappedWorld):
        events = world.dynamics.step(states, actions, choices)
        return events.changes, events.extras[:, -1:]
    values = world.reward_head.decide(states.acting(actions), choices)[0]
    return values[:, :3], values[:, -1:]


def _sampled_forecast(
    world: MappedWorld | PixelWorld, states: Games, actions: Tensor, generator: torch.Generator
) -> Tensor:
    """As `_forecast`, from how often each event is drawn."""
    draws = []
    for _ in range(_DRAWS):
        changes = sample_outcomes(world, states, actions, generator)[0]
        sizes = torch.stack([sign * changes[:, counter] for counter, sign in _EVENTS.values()], 1)
        draws.append(torch.stack([sizes > 0, sizes.clamp(min=0)], 2))
    return torch.stack(draws).float().mean(0)


def _calibration(forecasts: np.ndarray, changes: np.ndarray) -> dict[str, dict]:
    results, curves = {}, {}
    for (name, (counter, direction)), forecast in zip(
        _EVENTS.items(), forecasts.swapaxes(0, 1), strict=True
    ):
        sizes = (direction * changes[:, counter]).clip(0)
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
