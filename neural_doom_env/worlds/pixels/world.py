"""A pixels world, and one step of it: the head samples its events, and the denoiser draws it."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from neural_doom_env.kernels.frames import shrink_for, to_frames, to_pixels
from neural_doom_env.manifest import Manifest, Sampling
from neural_doom_env.scenario import COUNTERS, Scenario
from neural_doom_env.support.slices import slice_sizes
from neural_doom_env.worlds.choices import Sampled
from neural_doom_env.worlds.context import checked_history
from neural_doom_env.worlds.interface import View
from neural_doom_env.worlds.ledger import Ledger
from neural_doom_env.worlds.pixels.autoencoder import CellAutoencoder, cells_in
from neural_doom_env.worlds.pixels.cells import CELL
from neural_doom_env.worlds.pixels.column_student import ColumnStudent
from neural_doom_env.worlds.pixels.denoiser import ColumnDenoiser, strides_of
from neural_doom_env.worlds.pixels.head import PixelHead, memories
from neural_doom_env.worlds.pixels.past import EVENTS, HISTORY, Log, Past, push
from neural_doom_env.worlds.pixels.stable_diffusion import StableAutoencoder, UnetDenoiser
from neural_doom_env.worlds.pixels.student import ColumnDrawer
from neural_doom_env.worlds.sampler import DDIM


@dataclasses.dataclass(eq=False)
class PixelWorld:
    manifest: Manifest
    autoencoder: CellAutoencoder | StableAutoencoder
    denoiser: ColumnDenoiser | UnetDenoiser
    reward_head: PixelHead
    starts: dict[str, Past]
    student: ColumnDrawer | ColumnStudent | UnetDenoiser | None = None

    def start_from(self, context: Mapping[str, Any]) -> Past:
        """A context has no rewards, so where no formula gives them, they count as 0."""
        scenario, at_start = self.manifest.scenario, self.starts["episode"].counters[0].tolist()
        frames, actions, counters, *_ = checked_history(context, scenario, at_start)
        states = self.states_along(frames, actions, counters, np.zeros(len(actions)))
        return Past(*(x[-1:] for x in states))

    @torch.no_grad()
    def states_along(
        self, frames: np.ndarray, actions: np.ndarray, counters: np.ndarray, rewards: np.ndarray
    ) -> Past:
        """Frames [T, H, W, 3] and counters [T, 3], with the T - 1 steps between -> all T states."""
        device, config = self.reward_head.device, self.denoiser.config
        parts = torch.tensor(frames).split(slice_sizes(self.manifest, device).frames)
        latents = torch.cat([self.encode(to_pixels(x.to(device))) for x in parts])
        latents = torch.cat([latents[:1].expand(config["context_frames"] - 1, -1, -1, -1), latents])
        past = latents.unfold(0, config["context_frames"], 1).movedim(-1, 1)
        rewards = rewards * (not self.manifest.scenario.has_formula)
        own = log_of(self.manifest.scenario, actions, counters, rewards, len(frames))
        log = Log(*(x.to(device) for x in own.sliding(strides_of(self.denoiser))))
        states = log.at(log.age, past, max(config["context_actions"], HISTORY))
        after = memories(self.reward_head.sense(states.acting(log.actions)), len(frames))
        return states._replace(memory=torch.cat([0 * after[:1], after[:-1]]))

    def encode(self, pixels: Tensor) -> Tensor:
        return self.autoencoder.encode(pixels.to(self.autoencoder.scale.dtype)).float()

    def decode(self, latents: Tensor) -> Tensor:
        return to_frames(self.autoencoder.decode(latents.to(self.autoencoder.scale.dtype)))

    def check(self) -> None:
        """Raise ValueError if its parts do not fit each other."""
        scenario, shape = self.manifest.scenario, list(self.manifest.latent_shape)
        size = [scenario.height, scenario.width]
        wanted = {"latent_shape": shape, "num_actions": len(scenario.actions), "size": size}
        wanted |= {x: self.denoiser.config[x] for x in ("context_frames", "context_actions")}
        wanted |= {"height": scenario.height}
        for role, network in self.manifest.networks.items():
            config = network.config.get("teacher", network.config)
            if misfits := [name for name, x in wanted.items() if config.get(name, x) != x]:
                raise ValueError(f"the {role}'s {misfits[0]} does not fit the rest")
        if isinstance(self.student, ColumnDrawer) and (
            self.student.config["width"] != self.denoiser.config.get("width")
        ):
            raise ValueError("the student does not fit its denoiser")
        if shape[2] != cells_in(scenario.width) or not 0 <= shape[1] * CELL - scenario.height < 64:
            raise ValueError("the latents are not the screen's")
        config = self.denoiser.config
        sizes = [
            (len(COUNTERS),),
            (config["context_frames"], *shape),
            (max(config["context_actions"], HISTORY),),
            (HISTORY, EVENTS),
            (),
            (self.reward_head.config["memory_width"],),
            (),
        ]
        for past in self.starts.values():
            counts, actions = {len(x) for x in past}, past.actions
            if [x.shape[1:] for x in past] != sizes or len(counts) > 1 or 0 in counts:
                raise ValueError("the start states have other shapes")
            if not ((actions >= 0) & (actions <= len(scenario.actions))).all():
                raise ValueError("the start states have other actions")

    def stepper(self, sampling: Sampling, pictures: bool = True) -> "PixelStepper":
        """It thinks in pictures, so it always has them."""
        return PixelStepper(self, sampling)


def as_counters(scenario: Scenario, values: Tensor) -> Tensor:
    return values.long() if scenario.is_doom else values.float()


def log_of(
    scenario: Scenario, actions: np.ndarray, counters: np.ndarray, rewards: np.ndarray, frames: int
) -> Log:
    """One episode's. A frame that no step follows gets zeros."""
    events = np.c_[np.diff(counters, axis=0), rewards]
    actions, events = np.append(actions, 0), np.vstack([events, np.zeros(EVENTS)])
    counts, taken, happened = (torch.tensor(x[:frames]) for x in (counters, actions, events))
    age, slid = torch.arange(frames), torch.zeros(frames)
    return Log(as_counters(scenario, counts), taken.long(), happened.float(), age, slid)


class Painter:
    """Samples the next latent, from `normals` random numbers for each game."""

    def __init__(self, denoiser: Any, student: Any, sampling: Sampling) -> None:
        self.student, self.context_noise = None, sampling.context_noise
        self.ddim = DDIM(denoiser, sampling.denoising_steps, sampling.guidance)
        if student and sampling.denoising_steps == 1:  # it has learned the guidance too
            is_whole = isinstance(student, UnetDenoiser)
            self.student, self.ddim = student, DDIM(student if is_whole else denoiser, 1)
        config = denoiser.config
        self.doubt = max(self.context_noise, config.get("doubt", 0))
        frames = 1 + config["context_frames"] * bool(self.context_noise)
        self.shape = (frames, *config["latent_shape"])
        self.choices = self.shape[-1] * bool(config.get("choices"))
        self.normals = getattr(self.student, "random_numbers", self.choices + math.prod(self.shape))

    def __call__(self, past: Past, noise: Tensor) -> Tensor:
        """`past` is `told`. Guidance is on its frames, and not on its actions."""
        if isinstance(self.student, ColumnStudent):
            return self.student(past, noise)
        return self.draw(*self.prepare(past, noise))

    def prepare(self, past: Past, noise: Tensor) -> tuple[Any, Tensor, Any]:
        """-> the reading, a latent of noise, and for guidance the reading with no frames."""
        denoiser, clean, blind = self.ddim.denoiser, torch.zeros_like(past.age), None
        luck, noise = noise[:, : self.choices], noise[:, self.choices :].unflatten(1, self.shape)
        if self.context_noise:
            past = past._replace(latents=past.latents + self.context_noise * noise[:, 1:])
        if self.ddim.guidance != 1:
            blind = denoiser.read(past._replace(latents=0 * past.latents), clean)
        reading = denoiser.read(past, clean + self.doubt)
        if self.choices:
            reading = denoiser.surprised(reading, denoiser.surprises.sample(reading.tokens, luck))
        return reading, noise[:, 0].contiguous(), blind

    def draw(self, reading: Any, noise: Tensor, blind: Any) -> Tensor:
        if isinstance(self.student, ColumnDrawer):
            return self.student(noise, reading)
        return self.ddim(reading, noise, blind)


class PixelStepper:
    is_static = True

    def __init__(self, world: PixelWorld, sampling: Sampling) -> None:
        self.world, self.scenario, self.head = world, world.manifest.scenario, world.reward_head
        self.painter = Painter(world.denoiser, world.student, sampling)
        self.uniforms, self.normals = self.head.random_numbers, self.painter.normals
        self.ledger = Ledger(world.manifest, self.head.device)
        self.strides = strides_of(world.denoiser)

    def advance(
        self,
        games: Past,
        action: Tensor,
        uniform: Tensor,
        noise: Tensor,
        event_temperature: Tensor | float,
        expected: Tensor | None = None,
    ) -> tuple[Tensor, Tensor]:
        acting, before = games.acting(action), games.counters.clone()
        values, memory = self.head.decide(acting, Sampled(uniform, event_temperature))
        changes, last_tics, learned = values[:, :3], values[:, 3], values[:, 4]
        if self.scenario.is_doom:
            changes = changes.round().long()
        reward, terminated = self.ledger.settle(
            games.counters, changes, last_tics.clamp(min=1), last_tics > 0
        )
        if not self.scenario.has_formula:
            reward, died, terminated = learned, terminated, last_tics > 0
            if self.scenario.is_doom:  # another game's health may mean anything
                terminated = terminated | died
        events = torch.cat([games.counters - before, values[:, 4:]], 1)
        told = acting.told(events, games.counters, acting.slid_on(self.strides))
        # An ending repeats the last frame.
        push(games.latents, self.painter(told, noise), terminated)
        for mine, new in zip(games[2:], told._replace(memory=memory)[2:], strict=True):
            mine.copy_(new)
        return reward, terminated

    def draw(self, games: Past, view: View) -> Tensor:
        if isinstance(view, str):
            return games.latents[:, -1]
        shrink = shrink_for(CELL, (self.scenario.height, self.scenario.width), view)
        autoencoder = self.world.autoencoder
        pixels = autoencoder.decode(games.latents[:, -1].to(autoencoder.scale.dtype), shrink)
        return to_frames(pixels, view)

    def details(self, games: Past) -> dict[str, Tensor]:
        return {}  # it has no map

    def drifting(self, games: Past) -> Tensor:
        return games.latents[:, -1]
