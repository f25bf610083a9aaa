"""Encoded episodes laid end to end, and the windows that training cuts from them."""

import dataclasses
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from neural_doom_env.data.episode import CHUNK, Episode
from neural_doom_env.data.motion import headings
from neural_doom_env.data.objects import arrivals
from neural_doom_env.data.rows import Rows, cached_rows
from neural_doom_env.data.tracks import Tracks, tracks
from neural_doom_env.kernels.frames import to_pixels
from neural_doom_env.model.legacy.autoencoder import Autoencoder
from neural_doom_env.model.legacy.bearings import FULL_TURN
from neural_doom_env.model.legacy.boxes import FIELDS, MOST_ARRIVALS
from neural_doom_env.model.legacy.conditioning import SLOTS_PER_COLUMN, Context, Events
from neural_doom_env.model.legacy.floor_plan import PLACE_FIELDS, places_along
from neural_doom_env.model.legacy.referee import Verdict
from neural_doom_env.scenario import Scenario

_POSITION = ("POSITION_X", "POSITION_Y", "POSITION_Z")


@dataclasses.dataclass(frozen=True)
class Layout:
    """How much of the past a window holds, and the names that its events use."""

    scenario: Scenario
    context_frames: int
    context_actions: int
    object_names: list[str]
    most_objects: int
    placed: bool = False  # whether the world has an atlas


class Timeline:
    """Row i is a frame, and the step taken from it. Only a few numbers a row are in memory.

    An episode that was cut short ends in a frame with no step. One that ended in death or a goal
    ends in a step with no next frame, which can train the reward head only.
    """

    def __init__(
        self, episodes: list[Episode], latents: Any, layout: Layout, scratch: Path | None = None
    ) -> None:
        self.latents, self.layout, length = latents, layout, len(latents)
        self.sceneries: Any = np.zeros((length, 0), np.float16)  # until there is an atlas
        frames = np.array([episode.header.frames for episode in episodes])
        self.episode_steps = np.array([episode.header.steps for episode in episodes])
        self.episode_starts = frames.cumsum() - frames
        self.first = np.repeat(self.episode_starts, frames)  # each row's episode starts here
        self.frames_left = np.concatenate([np.arange(n, dtype=np.int32)[::-1] for n in frames])

        self.actions = np.zeros(length, np.int16)
        self.headings = np.zeros(length, np.int32)
        self.places = np.zeros((length, PLACE_FIELDS * layout.placed), np.float32)
        self.floors = np.zeros(length * layout.placed, np.float32)
        self.counters = np.zeros((length, 3), np.int32)
        self.changes = np.zeros_like(self.counters)
        self.rewards = np.zeros(length, np.float32)
        self.last_tics = np.zeros(length, np.int8)  # of a step that ends the game; otherwise 0
        self.goals = np.zeros(length, bool)

        count, slots = layout.most_objects, SLOTS_PER_COLUMN * latents.shape[-1]
        shapes = ((slots,), (count, FIELDS), (MOST_ARRIVALS, FIELDS), (count + MOST_ARRIVALS, 3))
        self._sights = [Rows.scratch((length, *shape), np.int16, scratch) for shape in shapes]
        for episode, start in zip(episodes, self.episode_starts, strict=True):
            self._note(episode, start)
            arrived = np.zeros((episode.header.frames, slots), np.int16)
            arrived[: episode.header.steps] = arrivals(episode, layout.object_names, slots, count)
            followed = tracks(episode, layout.object_names, count, slots)
            for table, part in zip(
                self._sights, (arrived, *map(np.asarray, followed)), strict=True
            ):
                table.append(part)

    def _note(self, episode: Episode, start: int) -> None:
        header, scenario = episode.header, self.layout.scenario
        drawn, steps = slice(start, start + header.frames), slice(start, start + header.steps)
        counters = episode.counters(scenario)
        self.counters[drawn] = counters[: header.frames]
        self.headings[drawn] = headings(episode, scenario.roams)[: header.frames]
        if self.layout.placed:
            position = episode.variables(_POSITION)[: header.frames]
            self.places[drawn], self.floors[drawn] = places_along(position[:, :2]), position[:, 2]
        self.actions[steps], self.rewards[steps] = (
            episode.array("actions"),
            episode.array("rewards"),
        )
        self.changes[steps] = np.diff(counters, axis=0)
        if header.ending == "timeout":  # a world learns whole steps, and cuts the last one itself
            missing = scenario.frame_skip - episode.array("tics")[-1]
            self.rewards[steps.stop - 1] += scenario.living_reward * missing
        if header.frames == header.steps:
            self.last_tics[steps.stop - 1] = episode.array("tics")[-1].clip(1, scenario.frame_skip)
            self.goals[steps.stop - 1] = header.ending == "goal"

    def latent(self, rows: np.ndarray) -> Tensor:
        return torch.from_numpy(self.latents[rows]).float()

    def context(self, rows: np.ndarray, frames: int | None = None) -> Context:
        """What is known before the steps `rows`. It never reaches into another episode."""
        first = self.first[rows, None]
        past = rows[:, None] + np.arange(1 - (frames or self.layout.context_frames), 1)
        latents = self.latent(np.maximum(past, first))
        counters, heading, objects = _whole(rows, self.counters, self.headings, self._sights[1])
        place = torch.from_numpy(self.places[rows])
        return Context(latents, self.action_history(rows), counters, heading, objects, place)

    def action_history(self, rows: np.ndarray) -> Tensor:
        past = rows[:, None] + np.arange(1 - self.layout.context_actions, 1)
        none = len(self.layout.scenario.actions)
        known = past >= self.first[rows, None]
        return torch.from_numpy(np.where(known, self.actions[past.clip(0)], none)).long()

    def events(self, rows: np.ndarray, scenery: bool = True) -> Events:
        changes, arrived = _whole(rows, self.changes, self._sights[0])
        drawn = rows + (self.frames_left[rows] > 0)  # an ending repeats its frame
        place = torch.from_numpy(self.places[drawn])
        sketch = torch.from_numpy(self.sceneries[drawn if scenery else drawn[:0]]).float()
        return Events(changes, arrived, _whole(drawn, self._sights[1])[0], place, sketch)

    def verdicts(self, rows: np.ndarray) -> Verdict:
        last_tics, goal, reward = (
            torch.from_numpy(x[rows]) for x in (self.last_tics, self.goals, self.rewards)
        )
        return Verdict(last_tics.long(), goal, reward)

    def turns(self, rows: np.ndarray) -> np.ndarray:
        """How far the steps `rows`, which must have a next frame, turn the player."""
        turns = self.headings[rows + 1].astype(np.int64) - self.headings[rows]
        return (turns + FULL_TURN // 2) % FULL_TURN - FULL_TURN // 2

    def tracks(self, rows: np.ndarray) -> Tracks:
        return Tracks(*_whole(rows, *self._sights[1:]))

    def episode_rows(self, episode: int) -> np.ndarray:
        return self.episode_starts[episode] + np.arange(self.episode_steps[episode])


def _whole(rows: np.ndarray, *tables: Any) -> list[Tensor]:
    return [torch.from_numpy(table[rows]).long() for table in tables]


@torch.no_grad()
def encode_episode(autoencoder: Autoencoder, episode: Episode) -> Iterator[np.ndarray]:
    """Yield the episode's latents as fp16, a chunk at a time."""
    for start in range(0, episode.header.frames, CHUNK):
        frames = torch.from_numpy(episode.frames(start, start + CHUNK)).to(autoencoder.device)
        yield autoencoder.encode(to_pixels(frames)).half().cpu().numpy()


def cached_latents(autoencoder: Autoencoder, episodes: list[Episode], path: Path) -> Rows:
    """The latents of all `episodes` [frames, C, H, W], read from `path`, which is made once."""
    shape = (
        sum(episode.header.frames for episode in episodes),
        *autoencoder.config["latent_shape"],
    )
    chunks = (chunk for episode in episodes for chunk in encode_episode(autoencoder, episode))
    return cached_rows(chunks, shape, path, "Encoding")
