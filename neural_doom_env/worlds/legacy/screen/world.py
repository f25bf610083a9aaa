"""A screen-space world's networks, and one step of it."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from neural_doom_env.kernels.frames import shrink_for, to_frames
from neural_doom_env.manifest import Manifest, Sampling
from neural_doom_env.worlds.interface import View
from neural_doom_env.worlds.ledger import Ledger
from neural_doom_env.worlds.legacy.screen.atlas import Atlas
from neural_doom_env.worlds.legacy.screen.autoencoder import PATCH, Autoencoder
from neural_doom_env.worlds.legacy.screen.bearings import FULL_TURN
from neural_doom_env.worlds.legacy.screen.conditioning import Context, Events
from neural_doom_env.worlds.legacy.screen.context import start_from_context
from neural_doom_env.worlds.legacy.screen.denoiser import Denoiser
from neural_doom_env.worlds.legacy.screen.event_head import EventHead
from neural_doom_env.worlds.legacy.screen.floor_plan import own_stride
from neural_doom_env.worlds.legacy.screen.mover import Happening
from neural_doom_env.worlds.legacy.screen.reward_head import RewardHead
from neural_doom_env.worlds.legacy.screen.ring_head import RingHead
from neural_doom_env.worlds.legacy.screen.sampler import Sampler
from neural_doom_env.worlds.legacy.screen.stable_diffusion import StableAutoencoder, StableDenoiser
from neural_doom_env.worlds.legacy.screen.starts import Start
from neural_doom_env.worlds.legacy.screen.student import Student
from neural_doom_env.worlds.legacy.screen.tracker import Tracker
from neural_doom_env.worlds.pixels.past import push

NETWORKS: dict[str, list[Any]] = {
    "autoencoder": [Autoencoder, StableAutoencoder],
    "denoiser": [Denoiser, StableDenoiser],
    "reward_head": [RewardHead, RingHead],
    "student": [Student],
    "tracker": [Tracker],
    "atlas": [Atlas],
}


@dataclasses.dataclass(eq=False)
class World:
    manifest: Manifest
    autoencoder: Autoencoder | StableAutoencoder
    denoiser: Denoiser | StableDenoiser
    reward_head: EventHead
    starts: dict[str, Start]
    student: Student | None = None
    tracker: Tracker | None = None
    atlas: Atlas | None = None

    def start_from(self, context: Mapping[str, Any]) -> Start:
        return start_from_context(self, context)

    def check(self) -> None:
        """Raise ValueError if its parts do not fit each other."""
        _check_agreement(self.manifest, self.starts)

    def encode(self, pixels: Tensor) -> Tensor:
        return self.autoencoder.encode(pixels)

    def decode(self, latents: Tensor) -> Tensor:
        return to_frames(self.autoencoder.decode(latents))

    def stepper(self, sampling: Sampling, pictures: bool = True) -> "ScreenStepper":
        """It thinks in pictures, so it always has them."""
        return ScreenStepper(self, sampling)


class ScreenStepper:
    is_static = True

    def __init__(self, world: World, sampling: Sampling) -> None:
        self.world, self.sampling, self.scenario = world, sampling, world.manifest.scenario
        like = world.starts["episode"].latents
        self.ledger = Ledger(world.manifest, like.device)
        self.sampler = Sampler(
            world.denoiser, sampling.denoising_steps, sampling.guidance, sampling.context_noise
        )
        self.student = world.student if sampling.denoising_steps == 1 else None
        deciders = (world.reward_head, world.tracker, world.atlas, world.reward_head.referee)
        self._shares = [network.random_numbers if network else 0 for network in deciders]
        self.uniforms = sum(self._shares)
        frames = [1 + like.shape[1]] if sampling.context_noise else []
        self._noise_shape = (*frames, *world.manifest.latent_shape)
        self.normals = self.student.random_numbers if self.student else math.prod(self._noise_shape)

    def advance(
        self,
        games: Start,
        action: Tensor,
        uniform: Tensor,
        noise: Tensor,
        event_temperature: Tensor | float,
        expected: Tensor | None = None,
    ) -> tuple[Tensor, Tensor]:
        assert event_temperature == self.sampling.event_temperature  # it has one for all games
        context = games.context(action)
        events, memory = self.next_events(games, context, uniform)
        latent = self.next_latent(context, events, noise)
        reward, terminated = self.ledger.settle(games.counters, events.changes, *events.verdict[:2])
        if not self.scenario.has_formula:
            _, goal, reward = events.verdict
            terminated = terminated | goal

        push(games.latents, latent, terminated)  # an ending repeats the last frame
        games.actions.copy_(context.actions[:, 1:])
        games.memory.copy_(memory)
        games.objects.copy_(events.objects)
        turn = self.world.reward_head.turn(context.actions)
        games.heading.add_(turn * ~terminated).remainder_(FULL_TURN)
        if self.world.atlas:
            games.place.copy_(events.place)
        return reward, terminated

    def next_events(self, games: Start, context: Context, uniform: Tensor) -> tuple[Events, Tensor]:
        """From `uniform` [B, uniforms]: the step's events, and the head's memory after them."""
        head, tracker, atlas = self.world.reward_head, self.world.tracker, self.world.atlas
        for_head, for_tracker, for_atlas, for_referee = uniform.split(self._shares, 1)
        temperature, turn = self.sampling.event_temperature, head.turn(context.actions)
        belief = head.perceive(games.memory, context)
        events = Events(*head.sample(belief, for_head, temperature), games.objects)
        if atlas:
            place = atlas.walker.step(
                games.place, games.heading, context.actions, for_atlas[:, 0], temperature
            )
            scenery = atlas.scenery(place, games.heading + turn)
            events = events._replace(place=place, scenery=scenery)
        if tracker:
            turns, age = torch.stack([head.turn(games.actions), turn], 1), head.age(games.memory)
            stride = own_stride(events.place, games.heading) if atlas else None
            step = Happening(context.actions, turns, events.changes, games.heading, age, stride)
            objects = tracker.move(games.objects, events.arrivals, step, for_tracker, temperature)
            events = events._replace(objects=objects)
        if head.referee:
            review = head.review(belief, context, events.changes)
            events = events._replace(verdict=head.referee.sample(review, for_referee, temperature))
        return events, head.remember(belief, events.changes)

    def next_latent(self, context: Context, events: Events, noise: Tensor) -> Tensor:
        """From `noise` [B, normals], by the student in one step or by the denoiser in several."""
        if self.student:
            latent = self.student(context, events, noise)
        else:
            noise = noise.unflatten(1, self._noise_shape)
            latent = self.sampler.draw(context, events, noise)
        if self.world.atlas and self.sampling.anchor:
            return latent.lerp(events.scenery, self.sampling.anchor)
        return latent

    def draw(self, games: Start, view: View) -> Tensor:
        if isinstance(view, str):
            return games.latents[:, -1]
        shrink = shrink_for(PATCH, (self.scenario.height, self.scenario.width), view)
        autoencoder = self.world.autoencoder
        latents = games.latents[:, -1].to(autoencoder.scale.dtype)
        return to_frames(autoencoder.decode(latents, shrink, games.heading), view)

    def details(self, games: Start) -> dict[str, Tensor]:
        return {}  # it has no map

    def drifting(self, games: Start) -> Tensor:
        return games.latents[:, -1]


def _check_agreement(manifest: Manifest, starts: dict[str, Start]) -> None:
    scenario, shape = manifest.scenario, manifest.latent_shape
    start, placed = starts["episode"], manifest.atlas is not None
    wanted = {
        "latent_shape": list(shape),
        "num_actions": len(scenario.actions),
        "context_frames": start.latents.shape[1],
        "context_actions": start.actions.shape[1] + 1,
        "most_objects": start.objects.shape[1],
        "scenery": placed,
        "placed": placed,
    }
    for role, network in manifest.networks.items():
        config = network.config
        for name, value in wanted.items():
            if config.get("teacher", config).get(name, value) != value:
                raise ValueError(f"the {role}'s {name} does not fit the rest")
    if shape[2] * PATCH != scenario.width or not 0 <= shape[1] * PATCH - scenario.height < 64:
        raise ValueError("the latents are not the screen's")
    if any(not len(start.latents) or start.latents.shape[2:] != shape for start in starts.values()):
        raise ValueError("the start states have other latents")
    if not scenario.has_unit_rewards and not manifest.networks["reward_head"].config.get(
        "referee_config"
    ):
        raise ValueError("the scenario needs a head with a referee")
