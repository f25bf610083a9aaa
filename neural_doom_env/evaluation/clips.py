"""Recorded episodes as a world's states, and the world's own version of what followed."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch

from neural_doom_env.checkpoint import World
from neural_doom_env.data.episode import Episode
from neural_doom_env.errors import UserError
from neural_doom_env.kernels.frames import to_frames
from neural_doom_env.model.legacy.context import states_along
from neural_doom_env.model.legacy.starts import Start
from neural_doom_env.objects import POSE
from neural_doom_env.scenario import HEALTH
from neural_doom_env.simulator import Simulator
from neural_doom_env.support.slices import slice_sizes


class Replay(NamedTuple):
    """An episode, a row for each frame. The last has no action, unless that action ended it."""

    frames: np.ndarray
    actions: np.ndarray
    states: Start

    def at(self, rows: np.ndarray | slice) -> Start:
        return Start(*(x[rows] for x in self.states))


def replay(world: World, episode: Episode) -> Replay:
    frames, actions = episode.frames(), episode.array("actions").astype(np.int64)
    counters = episode.counters(world.manifest.scenario)[: len(frames)]
    poses = episode.variables(POSE)[: len(frames)]
    states = states_along(world, frames, actions[: len(frames) - 1], counters, poses)
    return Replay(frames, actions, states)


def choose_clips(
    episodes: list[Episode], count: int, steps: int, rng: np.random.Generator
) -> Iterator[tuple[Episode, np.ndarray]]:
    """Episodes, and the first frames of their clips. Any run of `steps` steps is as likely."""
    room = np.array([max(episode.header.frames - steps, 0) for episode in episodes])
    if not room.any():
        raise UserError(f"no held-out episode lasts {steps} steps: record more")
    for episode, firsts, taken in zip(
        episodes, room, rng.multinomial(count, room / room.sum()), strict=True
    ):
        if taken:
            yield episode, np.sort(rng.choice(firsts, taken, replace=taken > firsts))


def simulate(world: World, games: int, seed: int, start: Start | None = None) -> Simulator:
    size = (world.manifest.scenario.height, world.manifest.scenario.width)
    simulator = Simulator(world, games, world.manifest.sampling, "episode", None, size)
    simulator.seed(range(seed, seed + games))
    simulator.reset(start=start)
    return simulator


def step_alive(simulator: Simulator, actions: np.ndarray, least_health: int = 1) -> np.ndarray:
    """The next frames. A dream that is set beside a real clip must last as long."""
    simulator.state.counters[:, HEALTH].clamp_(min=least_health)
    simulator.state.ended.fill_(False)
    return simulator.step(torch.from_numpy(actions)).picture.cpu().numpy().copy()


def dream(world: World, start: Start, actions: np.ndarray, seed: int) -> np.ndarray:
    """From `start`, with `actions` [B, T] -> frames [B, T, H, W, 3]."""
    simulator = simulate(world, len(actions), seed, start)
    return np.stack([step_alive(simulator, action) for action in actions.T.copy()], 1)


@torch.no_grad()
def redraw(world: World, states: Start) -> np.ndarray:
    """The real frames of `states` through the autoencoder: the best that the world could draw."""
    autoencoder = world.autoencoder
    size = min(slice_sizes(world.manifest, world.autoencoder.device).frames, 32)
    parts = zip(states.latents[:, -1].split(size), states.heading.split(size), strict=True)
    frames = [to_frames(autoencoder.decode(x.to(autoencoder.dtype), 1, to)) for x, to in parts]
    return torch.cat(frames).cpu().numpy()
