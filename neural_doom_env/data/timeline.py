"""Encoded episodes laid end to end, and the windows that training cuts from them."""

import dataclasses
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from neural_doom_env.data.episode import CHUNK, Episode
from neural_doom_env.data.motion import headings
from neural_doom_env.data.objects import arrivals
from neural_doom_env.data.tracks import Tracks, tracks
from neural_doom_env.kernels.frames import to_pixels
from neural_doom_env.model.autoencoder import Autoencoder
from neural_doom_env.model.bearings import FULL_TURN
from neural_doom_env.model.boxes import FIELDS, MOST_ARRIVALS
from neural_doom_env.model.conditioning import SLOTS_PER_COLUMN, Context, Events
from neural_doom_env.model.floor_plan import PLACE_FIELDS, places_along
from neural_doom_env.progress import progress
from neural_doom_env.scenario import Scenario
from neural_doom_env.storage import atomic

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
    """Row i is a frame, and the step taken from it. Only latents and sceneries stay on disk.

    An episode that was cut short ends in a frame with no step. One that ended in death ends in a
    step with no next frame, which can train the reward head only.
    """

    def __init__(self, episodes: list[Episode], latents: np.ndarray, layout: Layout) -> None:
        self.latents, self.layout = latents, layout
        self.sceneries = np.zeros((len(latents), 0), np.float16)  # until there is an atlas
        frames = np.array([episode.header.frames for episode in episodes])
        self.episode_steps = np.array([episode.header.steps for episode in episodes])
        self.episode_starts = frames.cumsum() - frames
        self.first = np.repeat(self.episode_starts, frames)  # each row's episode starts here
        self.frames_left = np.repeat(frames.cumsum(), frames) - np.arange(frames.sum()) - 1

        slots = SLOTS_PER_COLUMN * latents.shape[-1]
        self.actions = np.zeros(len(latents), np.int64)
        self.headings = np.zeros_like(self.actions)
        self.places = np.zeros((len(latents), PLACE_FIELDS * layout.placed), np.float32)
        self.floors = np.zeros(len(latents) * layout.placed, np.float32)
        self.counters = np.zeros((len(latents), 3), np.int64)
        self.changes = np.zeros_like(self.counters)
        self.arrivals = np.zeros((len(latents), slots), np.int16)
        count = layout.most_objects
        shapes = ((count, FIELDS), (MOST_ARRIVALS, FIELDS), (count + MOST_ARRIVALS, 3))
        self._tracks = [np.zeros((len(latents), *shape), np.int16) for shape in shapes]
        for episode, start in zip(episodes, self.episode_starts, strict=True):
            counters = episode.variables(layout.scenario.counter_variables)
            drawn = slice(start, start + episode.header.frames)
            self.counters[drawn] = counters[: episode.header.frames]
            self.headings[drawn] = headings(episode, layout.scenario.is_level)[
                : episode.header.frames
            ]
            if layout.placed:
                position = episode.variables(_POSITION)[: episode.header.frames]
                self.places[drawn], self.floors[drawn] = (
                    places_along(position[:, :2]),
                    position[:, 2],
                )
            steps = slice(start, start + episode.header.steps)
            self.actions[steps] = episode.array("actions")
            self.changes[steps] = np.diff(counters, axis=0)
            self.arrivals[steps] = arrivals(episode, layout.object_names, slots)
            followed = tracks(episode, layout.object_names, count, slots)
            for whole, part in zip(self._tracks, followed, strict=True):
                whole[drawn] = part.numpy()

    def latent(self, rows: np.ndarray) -> Tensor:
        return torch.from_numpy(self.latents[rows]).float()

    def context(self, rows: np.ndarray, frames: int | None = None) -> Context:
        """What is known before the steps `rows`. It never reaches into another episode."""
        first = self.first[rows, None]
        past = rows[:, None] + np.arange(1 - (frames or self.layout.context_frames), 1)
        latents = self.latent(np.maximum(past, first))
        known = (self.counters, self.headings, self.places)
        counters, heading, place = (torch.from_numpy(x[rows]) for x in known)
        objects = self.tracks(rows).objects
        return Context(latents, self.action_history(rows), counters, heading, objects, place)

    def action_history(self, rows: np.ndarray) -> Tensor:
        past = rows[:, None] + np.arange(1 - self.layout.context_actions, 1)
        none = len(self.layout.scenario.actions)
        known = past >= self.first[rows, None]
        return torch.from_numpy(np.where(known, self.actions[past.clip(0)], none))

    def events(self, rows: np.ndarray) -> Events:
        changes, arrived = (torch.from_numpy(x[rows]).long() for x in (self.changes, self.arrivals))
        drawn = rows + (self.frames_left[rows] > 0)  # an ending repeats its frame
        place, scenery = (torch.from_numpy(x[drawn]).float() for x in (self.places, self.sceneries))
        return Events(changes, arrived, self.tracks(drawn).objects, place, scenery)

    def turns(self, rows: np.ndarray) -> np.ndarray:
        """How far the steps `rows`, which must have a next frame, turn the player."""
        turns = self.headings[rows + 1] - self.headings[rows]
        return (turns + FULL_TURN // 2) % FULL_TURN - FULL_TURN // 2

    def tracks(self, rows: np.ndarray) -> Tracks:
        return Tracks(*(torch.from_numpy(x[rows]).long() for x in self._tracks))

    def episode_rows(self, episode: int) -> np.ndarray:
        return self.episode_starts[episode] + np.arange(self.episode_steps[episode])


@torch.no_grad()
def encode_episode(autoencoder: Autoencoder, episode: Episode) -> Iterator[np.ndarray]:
    """Yield the episode's latents as fp16, a chunk at a time."""
    for start in range(0, episode.header.frames, CHUNK):
        frames = torch.from_numpy(episode.frames(start, start + CHUNK)).to(autoencoder.device)
        yield autoencoder.encode(to_pixels(frames)).half().cpu().numpy()


def cached_latents(autoencoder: Autoencoder, episodes: list[Episode], path: Path) -> np.ndarray:
    """The latents of all `episodes` [frames, C, H, W], mapped from `path`, which is made once."""
    shape = (
        sum(episode.header.frames for episode in episodes),
        *autoencoder.config["latent_shape"],
    )
    chunks = (chunk for episode in episodes for chunk in encode_episode(autoencoder, episode))
    return cached_rows(chunks, shape, path, "Encoding")


def cached_rows(
    chunks: Iterator[np.ndarray], shape: tuple[int, ...], path: Path, title: str
) -> np.ndarray:
    """The fp16 array that `chunks` make up, mapped from `path`, which is made once."""
    if not path.exists():
        with (
            atomic(path) as partial,
            partial.open("wb") as file,
            progress(title, shape[0]) as report,
        ):
            done = 0
            for chunk in chunks:
                file.write(chunk.tobytes())
                report(done := done + len(chunk), "frames")
    return np.asarray(np.memmap(path, np.float16, "r", shape=shape))
