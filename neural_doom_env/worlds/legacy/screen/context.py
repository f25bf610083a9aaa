"""Turn real frames, actions and variables into a state that the world can go on from."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor

from neural_doom_env.kernels.frames import to_pixels
from neural_doom_env.support.slices import slice_sizes
from neural_doom_env.worlds.context import checked_history
from neural_doom_env.worlds.legacy.screen.bearings import FULL_TURN, from_degrees
from neural_doom_env.worlds.legacy.screen.conditioning import Context
from neural_doom_env.worlds.legacy.screen.floor_plan import places_along
from neural_doom_env.worlds.legacy.screen.starts import Start

if TYPE_CHECKING:
    from neural_doom_env.worlds.legacy.screen.world import World


def start_from_context(world: World, context: Mapping[str, Any]) -> Start:
    """The state at the last of the given frames, as a batch of one."""
    history = checked_history(
        context, world.manifest.scenario, world.starts["episode"].counters[0].tolist()
    )
    return Start(*(x[-1:] for x in states_along(world, *history[:4])))


@torch.no_grad()
def states_along(
    world: World,
    frames: np.ndarray,
    actions: np.ndarray,
    counters: np.ndarray,
    poses: np.ndarray | None = None,
) -> Start:
    """Frames [T, H, W, 3], the actions between them [T - 1], counters [T, 3] -> all T states.

    Where the player walks, `poses` [T, 3] are the engine's x, y and angle. Without them the world
    reckons the player's path from the actions, and from an episode's start.
    """
    like, autoencoder, head = world.starts["episode"], world.autoencoder, world.reward_head

    def tensor(array: np.ndarray) -> Tensor:
        return torch.from_numpy(array.copy()).to(like.latents.device)

    def windows(sequence: Tensor, padding: Tensor, size: int) -> Tensor:
        padded = torch.cat([padding.expand(size - 1, *padding.shape[1:]), sequence])
        return padded.unfold(0, size, 1).movedim(-1, 1)

    at_once = min(slice_sizes(world.manifest, world.autoencoder.device).frames, 64)
    pixels = (
        to_pixels(chunk).to(autoencoder.scale.dtype) for chunk in tensor(frames).split(at_once)
    )
    latents = torch.cat([autoencoder.encode(chunk) for chunk in pixels]).float()
    # The step from the last frame is still to come: its action and changes here are never used.
    taken, known = tensor(np.append(actions, 0)).long(), tensor(counters).long()
    none = taken.new_full((1,), len(world.manifest.scenario.actions))
    history = windows(taken, none, like.actions.shape[1] + 1)
    turns = head.turn(history)
    heading = (like.heading[0] + turns.cumsum(0) - turns) % FULL_TURN
    place = like.place[:1].repeat(len(frames), 1)
    if poses is not None and world.manifest.scenario.roams:
        heading = tensor(from_degrees(poses[:, 2].astype(np.float64)))
        place = tensor(places_along(poses[:, :2])) if world.atlas else place
    elif world.atlas:
        for row in range(len(frames) - 1):
            now, likeliest = slice(row, row + 1), (place[:1, 0], 0.0)
            place[row + 1] = world.atlas.walker.step(
                place[now], heading[now], history[now], *likeliest
            )[0]
    no_objects = like.objects[:1].expand(len(frames), -1, -1)  # none, without a tracker
    objects = world.tracker.find(latents) if world.tracker else no_objects
    past = windows(latents, latents[:1], like.latents.shape[1])
    context = Context(past, history, known, heading, objects, place)
    memory = head.memories(context, known.diff(dim=0, append=known[-1:]), [len(frames)])
    return Start(past, history[:, :-1], known, memory.float(), heading, objects, place)
