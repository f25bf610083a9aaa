"""A world under examination: recorded episodes as its states, and its own version of what followed.

The measures know no more of a world than this.
"""

import abc
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from neural_doom_env.data.episode import Episode
from neural_doom_env.errors import UserError
from neural_doom_env.scenario import HEALTH, Scenario
from neural_doom_env.simulator import Simulator
from neural_doom_env.support.slices import slice_sizes
from neural_doom_env.worlds.interface import Games

REVIVED = 25  # health, so that a game that was to end does not end again at once

_AT_ONCE = 32


class Replay(NamedTuple):
    """An episode, a row for each frame. The last has no action, unless that action ended it."""

    frames: np.ndarray
    actions: np.ndarray
    states: Games

    def at(self, rows: np.ndarray | slice) -> Games:
        return self.states._make(x[rows] for x in self.states)


class Subject(abc.ABC):
    scenario: Scenario
    device: torch.device
    object_names: list[str]  # that it knows, or none for all
    has_map: bool
    has_student: bool

    @abc.abstractmethod
    def replay(self, episode: Episode) -> Replay: ...

    @abc.abstractmethod
    def simulate(self, games: int, seed: int, start: Games | None = None) -> Any:
        """A simulator that draws frames."""

    @abc.abstractmethod
    def step_alive(self, simulator: Any, actions: np.ndarray, least_health: int = 1) -> np.ndarray:
        """The next frames. A dream that is set beside a real clip must last as long."""

    @abc.abstractmethod
    def draw_true_steps(
        self,
        episode: Episode,
        real: Replay,
        rows: np.ndarray,
        generator: torch.Generator,
        teacher_steps: int | None = None,
    ) -> np.ndarray:
        """The frames that follow `rows`, given what happened, so that no luck is in them. Without
        `teacher_steps`, they are sampled as in the env."""

    @abc.abstractmethod
    def parts(self, states: Games) -> dict[str, np.ndarray]:
        """Their frames as some of its parts alone draw them, such as its "autoencoder"."""

    @abc.abstractmethod
    def outcomes(self, states: Games, actions: np.ndarray, draws: int, seed: int) -> np.ndarray:
        """[draws, N, 4]: each step's changes to the counters, and any learned reward."""

    def draw_episode(self, episode: Episode, real: Replay, seed: int) -> np.ndarray:
        """All frames but the first, given what happened."""
        rows, generator = np.arange(len(real.frames) - 1), self.generator(seed)
        return self.draw_true_steps(episode, real, rows, generator)

    def own_measures(self, episodes: list[Episode], seed: int) -> dict[str, Any]:
        """Those that only its kind has."""
        return {}

    def generator(self, seed: int) -> torch.Generator:
        return torch.Generator(self.device).manual_seed(seed)

    def dream(self, start: Games, actions: np.ndarray, seed: int) -> np.ndarray:
        """From `start`, with `actions` [B, T] -> frames [B, T, H, W, 3]."""
        simulator = self.simulate(len(actions), seed, start)
        return np.stack([self.step_alive(simulator, action) for action in actions.T.copy()], 1)


class OwnSubject(Subject):
    """A world that has networks of its own."""

    def __init__(self, world: Any) -> None:
        self.world, manifest = world, world.manifest
        self.scenario, self.object_names = manifest.scenario, manifest.object_names
        self.device, self.has_map = world.autoencoder.device, bool(manifest.dynamics)
        self.has_student, self._size = (
            bool(world.student),
            (self.scenario.height, self.scenario.width),
        )
        self._at_once = min(slice_sizes(manifest, self.device).frames, _AT_ONCE)

    @abc.abstractmethod
    def _draw_next(
        self, episode: Episode, real: Replay, rows: np.ndarray, noise: Any, steps: int
    ) -> np.ndarray:
        """`noise` gives so many normal numbers for each row. With 0 `steps`, the student draws."""

    @abc.abstractmethod
    def _decide(self, states: Games, actions: Tensor, uniform: Any) -> Tensor:
        """One draw of `outcomes`. `uniform` gives so many random numbers for each step."""

    def simulate(self, games: int, seed: int, start: Games | None = None) -> Simulator:
        sampling = self.world.manifest.sampling
        simulator = Simulator(self.world, games, sampling, "episode", None, self._size)
        simulator.seed(range(seed, seed + games))
        simulator.reset(start=start)
        return simulator

    def step_alive(self, simulator: Any, actions: np.ndarray, least_health: int = 1) -> np.ndarray:
        health = simulator.state.counters[:, HEALTH]
        if self.has_map:
            health.masked_fill_(health <= 0, REVIVED)
        if self.scenario.is_doom:
            health.clamp_(min=least_health)
        simulator.state.ended.fill_(False)
        return simulator.step(torch.from_numpy(actions)).picture.cpu().numpy().copy()

    @torch.no_grad()
    def draw_true_steps(
        self,
        episode: Episode,
        real: Replay,
        rows: np.ndarray,
        generator: torch.Generator,
        teacher_steps: int | None = None,
    ) -> np.ndarray:
        own = self.world.manifest.sampling.denoising_steps
        steps = teacher_steps or (0 if own == 1 and self.has_student else own)

        def draw(part: np.ndarray) -> np.ndarray:
            def noise(count: int) -> Tensor:
                return torch.randn(len(part), count, generator=generator, device=self.device)

            return self._draw_next(episode, real, part, noise, steps)

        parts = np.split(rows, range(self._at_once, len(rows), self._at_once))
        return np.concatenate(list(map(draw, parts)))

    @torch.no_grad()
    def redraw(self, states: Games) -> np.ndarray:
        """The frames of `states`. For real ones, that is the best that the world could draw."""
        stepper = self.world.stepper(self.world.manifest.sampling)
        parts = zip(*(x.split(self._at_once) for x in states), strict=True)
        return torch.cat([stepper.draw(states._make(x), self._size) for x in parts]).cpu().numpy()

    def parts(self, states: Games) -> dict[str, np.ndarray]:
        return {"autoencoder": self.redraw(states)}

    @torch.no_grad()
    def outcomes(self, states: Games, actions: np.ndarray, draws: int, seed: int) -> np.ndarray:
        generator, taken = self.generator(seed), torch.from_numpy(actions).to(self.device)

        def uniform(count: int) -> Tensor:
            return torch.rand(len(taken), count, generator=generator, device=self.device)

        drawn = [self._decide(states, taken, uniform).float() for _ in range(draws)]
        return torch.stack(drawn).cpu().numpy()


def choose_clips(
    episodes: list[Episode], count: int, steps: int, rng: np.random.Generator
) -> Iterator[tuple[Episode, np.ndarray]]:
    """Episodes, and the first frames of their clips. Any run of `steps` steps is as likely."""
    # A script's world takes a goal and its ending for one step, where the engine may take two.
    lengths = (x.header.steps - (x.header.ending == "goal") for x in episodes)
    room = np.array([max(length - steps, 0) for length in lengths])
    if not room.any():
        raise UserError(f"no held-out episode lasts {steps} steps: record more")
    for episode, firsts, taken in zip(
        episodes, room, rng.multinomial(count, room / room.sum()), strict=True
    ):
        if taken:
            yield episode, np.sort(rng.choice(firsts, taken, replace=taken > firsts))
