"""Recorded episodes as a world's states, and the world's own version of what followed."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch

from neural_doom_env.checkpoint import EitherWorld
from neural_doom_env.data.episode import Episode
from neural_doom_env.data.steps import Steps, follow
from neural_doom_env.errors import UserError
from neural_doom_env.model.interface import Games
from neural_doom_env.model.legacy.context import states_along
from neural_doom_env.model.mapped import MappedWorld
from neural_doom_env.model.pixels.world import PixelWorld
from neural_doom_env.scenario import HEALTH, POSE
from neural_doom_env.simulator import Simulator
from neural_doom_env.support.slices import slice_sizes

_AT_ONCE = 32
_REVIVED = 25  # health. A mapped game stands still while it ends, so it must not end again at once


class Replay(NamedTuple):
    """An episode, a row for each frame. The last has no action, unless that action ended it."""

    frames: np.ndarray
    actions: np.ndarray
    states: Games

    def at(self, rows: np.ndarray | slice) -> Games:
        return self.states._make(x[rows] for x in self.states)


@torch.no_grad()
def replay(world: EitherWorld, episode: Episode) -> Replay:
    frames, actions = episode.frames(), episode.array("actions").astype(np.int64)
    if isinstance(world, MappedWorld):
        return _mapped_replay(world, episode, frames, actions)
    counters = episode.counters(world.manifest.scenario)[: len(frames)]
    if isinstance(world, PixelWorld):
        steps, rewards = len(frames) - 1, episode.array("rewards")
        states = world.states_along(frames, actions[:steps], counters, rewards[:steps])
        return Replay(frames, actions, states)
    poses = episode.variables(POSE)[: len(frames)]
    return Replay(
        frames, actions, states_along(world, frames, actions[: len(frames) - 1], counters, poses)
    )


def recorded_steps(world: MappedWorld, episodes: list[Episode]) -> Steps:
    """As this world's states and events, on the CPU."""
    manifest, slots = world.manifest, world.dynamics.config["slots"]
    return follow(episodes, manifest.scenario, manifest.object_names, slots, world.terrain)


def _mapped_replay(
    world: MappedWorld, episode: Episode, frames: np.ndarray, actions: np.ndarray
) -> Replay:
    device, artist = world.dynamics.device, world.artist()
    games: Games = recorded_steps(world, [episode]).games
    if len(frames) > len(actions):  # there is a state before each step, and none after the last
        frames, actions = frames[:-1], actions[:-1]
    parts = zip(
        *(x.to(device).split(_AT_ONCE) for x in (torch.tensor(frames), *games)), strict=True
    )
    seen = [artist.seen(games._make(state), pictures) for pictures, *state in parts]
    return Replay(frames, actions, games._make(map(torch.cat, zip(*seen, strict=True))))


def choose_clips(
    episodes: list[Episode], count: int, steps: int, rng: np.random.Generator
) -> Iterator[tuple[Episode, np.ndarray]]:
    """Episodes, and the first frames of their clips. Any run of `steps` steps is as likely."""
    room = np.array([max(episode.header.steps - steps, 0) for episode in episodes])
    if not room.any():
        raise UserError(f"no held-out episode lasts {steps} steps: record more")
    for episode, firsts, taken in zip(
        episodes, room, rng.multinomial(count, room / room.sum()), strict=True
    ):
        if taken:
            yield episode, np.sort(rng.choice(firsts, taken, replace=taken > firsts))


def simulate(world: EitherWorld, games: int, seed: int, start: Games | None = None) -> Simulator:
    size = (world.manifest.scenario.height, world.manifest.scenario.width)
    simulator = Simulator(world, games, world.manifest.sampling, "episode", None, size)
    simulator.seed(range(seed, seed + games))
    simulator.reset(start=start)
    return simulator


def step_alive(simulator: Simulator, actions: np.ndarray, least_health: int = 1) -> np.ndarray:
    """The next frames. A dream that is set beside a real clip must last as long."""
    health = simulator.state.counters[:, HEALTH]
    if isinstance(simulator.world, MappedWorld):
        health.masked_fill_(health <= 0, _REVIVED)
    if simulator.scenario.is_doom:
        health.clamp_(min=least_health)
    simulator.state.ended.fill_(False)
    return simulator.step(torch.from_numpy(actions)).picture.cpu().numpy().copy()


def dream(world: EitherWorld, start: Games, actions: np.ndarray, seed: int) -> np.ndarray:
    """From `start`, with `actions` [B, T] -> frames [B, T, H, W, 3]."""
    simulator = simulate(world, len(actions), seed, start)
    return np.stack([step_alive(simulator, action) for action in actions.T.copy()], 1)


@torch.no_grad()
def redraw(world: EitherWorld, states: Games) -> np.ndarray:
    """The frames of `states`. For real ones, that is the best that the world could draw."""
    scenario, stepper = world.manifest.scenario, world.stepper(world.manifest.sampling)
    size = min(slice_sizes(world.manifest, world.autoencoder.device).frames, _AT_ONCE)
    parts = zip(*(x.split(size) for x in states), strict=True)
    frames = [stepper.draw(states._make(x), (scenario.height, scenario.width)) for x in parts]
    return torch.cat(frames).cpu().numpy()
