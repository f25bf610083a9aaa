"""A recording's episodes end to end, as a pixels world learns from them. It reads no telemetry."""

import copy
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from neural_doom_env.data.episode import CHUNK, Episode
from neural_doom_env.data.rows import Rows, cached_rows
from neural_doom_env.kernels.frames import to_pixels
from neural_doom_env.scenario import Scenario
from neural_doom_env.support.jobs import shares
from neural_doom_env.worlds.pixels.head import SEEN_FRAMES
from neural_doom_env.worlds.pixels.past import HISTORY, Log, Past
from neural_doom_env.worlds.pixels.world import log_of

_CHUNKS = 64
_AFTERMATH = 128  # steps after a reward


class Step(NamedTuple):
    past: Past  # `told`
    target: Tensor  # the next latent

    def after(self, latents: Tensor, drawn: Tensor) -> "Step":
        """With a `drawn` latent after those `latents` as its past, unless it begins an episode."""
        own = torch.cat([latents[:, 1:], drawn[:, None].detach()], 1)
        begins = (self.past.age == 1).view(-1, 1, 1, 1, 1)
        return self._replace(past=self.past._replace(latents=self.past.latents.where(begins, own)))


class Run(NamedTuple):
    past: Past  # `acting`
    outcomes: Tensor  # [B, 5]: the head's CHOICES
    known: Tensor  # [B]: whether a step follows the frame


def outcomes_of(episode: Episode, scenario: Scenario) -> np.ndarray:
    """[steps, 5]: each step's value of the head's CHOICES. A formula's reward is not learned."""
    header, tics = episode.header, episode.array("tics")
    last_tics, rewards = np.zeros(header.steps), episode.array("rewards").copy()
    if header.frames == header.steps:
        last_tics[-1] = tics[-1].clip(1, scenario.frame_skip)
    if header.ending == "timeout":  # a world learns whole steps, and cuts the last one itself
        rewards[-1] += scenario.living_reward * (scenario.frame_skip - tics[-1])
    changes = np.diff(episode.counters(scenario), axis=0)
    return np.c_[changes, last_tics, rewards * (not scenario.has_formula)]


class Timeline:
    """A row for each frame. The latents stay on disk, so memory hardly depends on the recording."""

    def __init__(
        self, episodes: list[Episode], latents: Rows, scenario: Scenario, frames: int, actions: int
    ) -> None:
        """A state has so many `frames` and `actions`."""
        self.latents, self.frames, self.actions = latents, frames, max(actions, HISTORY)
        logs, endings, lengths = [], [], [episode.header.frames for episode in episodes]
        for episode, length in zip(episodes, lengths, strict=True):
            outcomes, counters = outcomes_of(episode, scenario), episode.counters(scenario)
            taken = episode.array("actions")
            logs.append(log_of(scenario, taken, counters, outcomes[:, -1], length))
            endings.append(np.append(outcomes[:, 3], -1)[:length])
        self.log = Log(*map(torch.cat, zip(*logs, strict=True)))
        self.last_tics = torch.tensor(np.concatenate(endings)).float()  # -1 where no step follows
        self._drawn = self.log.age[1:].nonzero()[:, 0]  # the rows that have a next frame
        self._held: Tensor | None = None
        # Whoever has just scored is the likeliest to show how. That is known before a step, so to
        # draw such steps more often biases none of its chances.
        paid = np.r_[0, (self.log.events[:, -1] > 0).numpy().cumsum()]
        follows = paid[self._drawn] > paid[(self._drawn - _AFTERMATH).clamp(min=0)]
        self._sums = np.where(follows, max(len(follows) / max(follows.sum(), 1) - 1, 1), 1).cumsum()

    def on(self, device: torch.device) -> "Timeline":
        """A GPU holds all of it, if that leaves it room to train."""
        twin, size = copy.copy(self), 2 * math.prod(self.latents.shape)
        if device.type != "cuda" or size > torch.cuda.mem_get_info(device)[0] / 4:
            device = torch.device("cpu")
        twin.log = Log(*(x.to(device) for x in self.log))
        twin.last_tics, twin._drawn = self.last_tics.to(device), self._drawn.to(device)
        twin._held = None
        if device.type == "cuda":
            twin._held = torch.from_numpy(self.latents[np.arange(len(self.latents))]).to(device)
        return twin

    def windows(self, count: int, steps: int, rng: np.random.Generator) -> list[Step]:
        """Steps that follow each other, into the next episode where one ends. If rewards are
        learned, at least half of the windows begin soon after one."""
        firsts = self._sums.searchsorted(rng.random(count) * self._sums[-1])
        places = firsts + np.arange(steps)[:, None]
        rows, log = self._drawn[self._placed(places.ravel() % len(self._drawn))], self.log
        past = self.states(rows).acting(log.actions[rows])
        told = past.told(log.events[rows], log.counters[rows + 1], log.slid[rows + 1])
        parts = (*told, self._read(rows + 1))
        return [
            Step(Past(*x[:-1]), x[-1]) for x in zip(*(x.split(count) for x in parts), strict=True)
        ]

    def runs(self, count: int, steps: int, rng: np.random.Generator) -> Run:
        """So many runs of `steps` rows, each through any endings."""
        total, log = len(self.last_tics), self.log
        rows = self._placed(
            (rng.integers(total, size=(count, 1)) + np.arange(steps)).ravel() % total
        )
        both = self._context(rows, min(self.frames, SEEN_FRAMES))
        events, last_tics = log.events[rows], self.last_tics[rows]
        outcomes = torch.cat([events[:, :3], last_tics[:, None], events[:, 3:]], 1)
        past = log.at(rows, both, self.actions).acting(log.actions[rows])
        return Run(past, outcomes, last_tics >= 0)

    def states(self, rows: Tensor) -> Past:
        """They have no memory."""
        return self.log.at(rows, self._context(rows, self.frames), self.actions)

    def _context(self, rows: Tensor, frames: int) -> Tensor:
        back = torch.arange(frames - 1, -1, -1, device=rows.device).minimum(
            self.log.age[rows, None]
        )
        return self._read(rows[:, None] - back)

    def _placed(self, rows: np.ndarray) -> Tensor:
        return torch.from_numpy(rows).to(self._drawn.device, non_blocking=True)

    def _read(self, rows: Tensor) -> Tensor:
        if self._held is not None:
            return self._held[rows].float()
        return torch.from_numpy(self.latents[rows.numpy()]).float()


@torch.no_grad()
def _encode(autoencoder: Any, episodes: list[Episode]) -> Iterator[np.ndarray]:
    """A GPU is waited for only once in many chunks."""
    places = [(x, start) for x in episodes for start in range(0, x.header.frames, CHUNK)]
    device = autoencoder.device
    for share in shares(places, _CHUNKS):
        frames = (torch.from_numpy(x.frames(start, start + CHUNK)) for x, start in share)
        pixels = (to_pixels(x.to(device, non_blocking=device.type == "cuda")) for x in frames)
        yield torch.cat([autoencoder.encode(x) for x in pixels]).half().cpu().numpy()


def cached_latents(autoencoder: Any, episodes: list[Episode], path: Path) -> Rows:
    """The latents of all `episodes` [frames, C, H, W], read from `path`, which is made once."""
    frames = sum(episode.header.frames for episode in episodes)
    chunks = _encode(autoencoder, episodes)
    return cached_rows(chunks, (frames, *autoencoder.config["latent_shape"]), path, "Encoding")
