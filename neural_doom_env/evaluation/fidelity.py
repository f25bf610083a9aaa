"""How well one step of the world predicts held-out episodes."""

from collections import defaultdict

import numpy as np
import torch
from torch import Tensor

from neural_doom_env.checkpoint import World
from neural_doom_env.data.episode import Episode
from neural_doom_env.data.objects import object_masks
from neural_doom_env.envs.context import states_along
from neural_doom_env.kernels.frames import to_frames
from neural_doom_env.model.conditioning import Context
from neural_doom_env.model.reward_head import RewardHead
from neural_doom_env.progress import progress
from neural_doom_env.scenario import AMMO, COUNTERS, HEALTH, KILLS
from neural_doom_env.simulator import Simulator
from neural_doom_env.starts import Start

# The events that are reported: a counter, and the direction in which it moves.
_EVENTS = {"kills": (KILLS, 1), "shots": (AMMO, -1), "damage": (HEALTH, -1)}


@torch.no_grad()
def measure_fidelity(world: World, episodes: list[Episode], seed: int) -> dict[str, dict]:
    """Each step starts from the real past, and samples its own events as the env does.

    PSNR is of the mean squared error over all frames: a mean of each frame's PSNR would reward
    the easy ones, and be infinite for copying.
    """
    scenario = world.manifest.scenario
    size = (scenario.height, scenario.width)
    errors: dict[str, np.ndarray] = defaultdict(lambda: np.zeros((2, 2)))
    forecasts, changes = [], []
    with progress("Fidelity", len(episodes)) as report:
        for done, episode in enumerate(episodes, 1):
            frames, actions = episode.frames(), episode.array("actions").astype(np.int64)
            counters = episode.variables(scenario.counter_variables)
            drawn = len(frames) - 1  # steps that have a next frame
            states = states_along(world, frames, actions[:drawn], counters[: len(frames)])
            before = Start(*(x[: len(actions)] for x in states))
            taken = torch.from_numpy(actions).to(states.latents.device)
            forecasts.append(_forecast(world.reward_head, before, taken).cpu().numpy())
            changes.append(np.diff(counters, axis=0))

            simulator = Simulator(
                world, len(actions), world.manifest.sampling, "episode", None, size
            )
            simulator.seed(range(seed, seed := seed + len(actions)))
            simulator.reset(start=before)
            redrawn = world.autoencoder.decode(states.latents[:, -1].to(world.autoencoder.dtype))
            guesses = {
                "world": simulator.step(taken).picture[:drawn].cpu().numpy(),
                "copy_last_frame": frames[:-1],
                "autoencoder": to_frames(redrawn, size)[1:].cpu().numpy(),
            }
            masks = object_masks(episode)[1:]
            for name, guess in guesses.items():
                error = np.square(guess.astype(np.float32) - frames[1:])
                errors[name] += [[error.sum(), error.size], [error[masks].sum(), 3 * masks.sum()]]
            report(done, "episodes")
    return {
        "psnr": {
            name: {"frame": _psnr(*e[0]), "objects": _psnr(*e[1])} for name, e in errors.items()
        },
        "events": _calibration(np.concatenate(forecasts), np.concatenate(changes)),
    }


def average_precision(scores: np.ndarray, truth: np.ndarray) -> float | None:
    hits = truth[np.argsort(-scores, kind="stable")]
    precision = hits.cumsum() / np.arange(1, len(hits) + 1)
    return float(precision[hits].mean()) if hits.any() else None


def _psnr(squared_error: float, count: float) -> float | None:
    return float(10 * np.log10(255**2 * count / squared_error)) if squared_error else None


def _forecast(head: RewardHead, states: Start, actions: Tensor) -> Tensor:
    """[N, events, 2]: each event's chance and expected size, before any of the step is known."""
    context = Context(
        states.latents, torch.cat([states.actions, actions[:, None]], 1), states.counters
    )
    belief = head.belief(states.memory, head.look(context))
    # Each counter depends on those before it, so sum over all that they could do.
    paths = [(torch.zeros_like(states.counters), torch.ones_like(actions).float())]
    chances = []
    for counter in range(len(COUNTERS)):
        longer, total = [], belief.new_zeros((), dtype=torch.float32)
        for changes, weight in paths:
            joint = weight[:, None] * head.change_logits(belief, changes, counter).float().softmax(
                1
            )
            total = total + joint
            for value, chance in zip(head.change_table[counter], joint.T, strict=False):
                longer.append((changes.index_fill(1, actions.new_tensor([counter]), value), chance))
        paths = longer
        chances.append(total)
    results = []
    for counter, direction in _EVENTS.values():
        sizes = (direction * head.change_table[counter, : chances[counter].shape[1]]).clamp(min=0)
        results.append(chances[counter] @ torch.stack([sizes > 0, sizes], 1).float())
    return torch.stack(results, 1)


def _calibration(forecasts: np.ndarray, changes: np.ndarray) -> dict[str, dict[str, float | None]]:
    results = {}
    for (name, (counter, direction)), forecast in zip(
        _EVENTS.items(), forecasts.swapaxes(0, 1), strict=True
    ):
        sizes = (direction * changes[:, counter]).clip(0)
        results[name] = {
            "predicted_per_100_steps": 100 * float(forecast[:, 1].mean()),
            "true_per_100_steps": 100 * float(sizes.mean()),
            "average_precision": average_precision(forecast[:, 0], sizes > 0),
        }
    return results
