"""A batch of games in the base as an env uses it: seeds, actions, resets and snapshots."""

import copy
import dataclasses
import secrets
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import msgspec
import numpy as np
import torch
from torch import Tensor

from neural_doom_env.buttons import presses
from neural_doom_env.errors import UserError
from neural_doom_env.game.maps.records import Map
from neural_doom_env.game.maps.things import checked_things
from neural_doom_env.kernels.fields import BUTTONS
from neural_doom_env.kernels.launch import device_of, on_host
from neural_doom_env.kernels.launchers import choose_starts_all
from neural_doom_env.kernels.noise import as_int64
from neural_doom_env.manifest import Sampling
from neural_doom_env.scenario import Scenario
from neural_doom_env.simulator import Outputs
from neural_doom_env.worlds.context import History
from neural_doom_env.worlds.mapped.artist import Artist
from neural_doom_env.worlds.mapped.atlas import Atlas
from neural_doom_env.worlds.mapped.batch import EVERY, Batch, State
from neural_doom_env.worlds.mapped.canvas import Canvas
from neural_doom_env.worlds.mapped.following import Follower
from neural_doom_env.worlds.mapped.moments import Moments
from neural_doom_env.worlds.mapped.readings import Readings
from neural_doom_env.worlds.mapped.screen import resized
from neural_doom_env.worlds.mapped.scripts.script import Script
from neural_doom_env.worlds.mapped.state import Games, joined, rows_of, widened, with_rows
from neural_doom_env.worlds.mapped.step import Base
from neural_doom_env.worlds.mapped.terms import terms_of


class Setting(NamedTuple):
    """What is played. Two simulators with the same can share a snapshot."""

    content: str  # hashes of the world, and of any WAD of a user's
    scenario: Scenario
    maps: Sequence[Any]
    skill: int


@dataclasses.dataclass(frozen=True)
class Snapshot:
    """It is on the host, so any device can restore it."""

    setting: Setting
    state: State
    games: Games
    canvas: Canvas | None


class MapSimulator:
    """`state` and `outputs` are tensors, which share the `batch`'s own memory."""

    render_size: tuple[int, int] | None = None  # or that at which it draws

    def __init__(
        self,
        base: Base,
        setting: Setting,
        read: Callable[[int], tuple[str, Map]],
        games: int,
        max_steps: int | None,
        forecasts: bool = False,
        artist: Artist | None = None,
        script: Script | None = None,
        moments: Moments | None = None,
    ) -> None:
        self.base, self.rules, self.setting = base, base.rules_at(setting.skill), setting
        terms = terms_of(setting.scenario, max_steps, bool(script))
        art = artist.names if artist else None
        atlas = Atlas(base, read, len(setting.maps), setting.skill, terms.late_tics, games, art)
        starts = script.first_states(atlas.starts, atlas.maps, self.rules) if script else None
        if moments:
            first = rows_of(starts or atlas.starts, [0])
            follower = Follower(base, self.rules, setting.scenario, script, atlas.maps)
            starts = joined([follower.at(first, *x) for x in zip(*moments, strict=True)])
        parts = forecasts, artist, script, starts
        self.batch = Batch(games, base.dynamics, self.rules, terms, atlas, *parts)
        self._script = script
        self.readings = Readings(base.vocabulary, self.rules, script.variables if script else ())
        self.presses = np.array(presses(BUTTONS, setting.scenario.actions), np.float32)
        self.sampling = Sampling(1)
        self.seed([secrets.randbits(64) for _ in range(games)])

    def to(self, device: torch.device, dtype: torch.dtype = torch.float32) -> None:
        self.batch.to(device, dtype)
        self.readings.to(device)
        self.presses = self.batch.place(self.presses)

    @property
    def device(self) -> torch.device:
        return self.batch.device

    @property
    def dtype(self) -> torch.dtype:
        """Of its pictures' networks, where they run in torch."""
        return self.batch.artist.dtype if self.batch.artist else torch.float32

    @property
    def games(self) -> Games:
        return self.batch.games

    @property
    def state(self) -> State:
        return State._make(map(torch.as_tensor, self.batch.state))

    @property
    def outputs(self) -> Outputs:
        return Outputs._make(map(torch.as_tensor, self.batch.outputs))

    def drop_graph(self) -> None:
        self.batch.drop_graph()

    def sample_with(self, sampling: Sampling) -> None:
        self.sampling, self.batch.denoising_steps = sampling, sampling.denoising_steps

    def temperature(self, name: str) -> Tensor | float:
        """One for each game [B], or one for all."""
        values = torch.as_tensor(getattr(self.batch.given, name))
        return values if (values != values[0]).any() else getattr(self.sampling, name)

    def set_temperature(self, name: str, values: Sequence[float]) -> None:
        getattr(self.batch.given, name)[:] = self.batch.place(np.array(values, np.float32))
        self.sampling = msgspec.structs.replace(self.sampling, **{name: values[0]})

    def seed(self, seeds: Sequence[int | None]) -> None:
        """Give each game a seed; one with None keeps its random numbers."""
        games = [game for game, seed in enumerate(seeds) if seed is not None]
        values = np.array([as_int64(int(seed)) for seed in seeds if seed is not None], np.int64)
        self.batch.state.seeds[games], self.batch.state.draws[games] = self.batch.place(values), 0

    def step(self, actions: Tensor) -> Outputs:
        """Advance each game by its action [B], or by its presses [B, BUTTON]."""
        given = actions.to(self.device) if device_of(self.presses) else actions.numpy(force=True)
        self.batch.given.buttons[:] = self.presses[given] if given.ndim == 1 else given
        self.batch.step()
        return self.outputs

    def reset(
        self,
        mask: Tensor | np.ndarray | None = None,
        places: Sequence[int | None] | None = None,
        things: Any = None,
        history: History | None = None,
    ) -> None:
        """Begin new episodes where `mask` [B] is set. A refusal moves no game."""
        batch, given = self.batch, self.batch.given
        if self._script and things is not None:
            raise UserError(f"{self.setting.scenario.name} has a script, which places its things")
        fresh = on_host(given.every if mask is None else mask)
        chosen = self._choose_starts(fresh, places)
        own_places = chosen * (not batch.own_starts)
        if not batch.own_starts:
            chosen[fresh] = batch.atlas.rows(chosen[fresh].tolist(), on_host(batch.games.row))
        starts = batch.fixed.starts
        if (things is not None or history) and fresh.any():
            wanted, chosen[fresh] = np.unique(own_places[fresh], return_inverse=True)
            starts = batch.place(
                joined([self._staged(x, things, history) for x in wanted.tolist()])
            )
        batch.games = widened(batch.games, starts)
        given.fresh[:], given.chosen[:] = batch.place((fresh, chosen))
        batch.state.places[given.fresh] = batch.place(own_places[fresh])

        def begin(rows: slice) -> None:
            batch.begin(rows, starts)
            batch.observe(rows, given.fresh[rows])
            batch.draw(rows, given.fresh[rows])

        batch.on_threads(begin)

    def _choose_starts(self, fresh: np.ndarray, places: Sequence[int | None] | None) -> np.ndarray:
        """A seed's first map is the one that the real game draws."""
        state, count = on_host(self.batch.state), self.batch.choices
        choose_starts_all(state.seeds, state.draws, count, chosen := np.zeros(len(fresh), np.int64))
        for game in np.flatnonzero(fresh).tolist() if len(self.setting.maps) > 1 else ():
            if places and (place := places[game]) is not None:
                chosen[game] = place
            elif not state.draws[game]:
                chosen[game] = np.random.default_rng(int(state.seeds[game]) % 2**64).integers(count)
        return chosen

    def _staged(self, place: int, things: Any, history: History | None) -> Games:
        """A batch of one, with these things or after this play."""

        def change(level: Map) -> Map:
            return msgspec.structs.replace(level, things=checked_things(things, level))

        atlas = self.batch.atlas
        start = rows_of(self.batch.own_starts or atlas.starts, atlas.rows([place], np.zeros(0)))
        start = start if things is None else atlas.start_with(place, change)
        if not history:
            return start
        held = on_host(self.presses)[history.actions.astype(int)]
        return self.follower().after(start, history, held)

    def follower(self) -> Follower:
        own = self.setting.scenario, self._script, self.batch.atlas.maps
        return Follower(self.base, self.rules, *own)

    def clone(self) -> Snapshot:
        own = self.batch.state, self.batch.games, self.batch.canvas
        return Snapshot(self.setting, *copy.deepcopy(on_host(own)))

    def restore(self, snapshot: Snapshot) -> None:
        """A snapshot of one game fills the whole batch."""
        if not isinstance(snapshot, Snapshot) or snapshot.setting != self.setting:
            raise UserError("the state must come from an env with the same world, maps and skill")
        batch, places, games = self.batch, snapshot.state.places.tolist(), len(self.games.row)
        if len(places) not in (1, games):
            raise UserError(f"a state of {len(places)} games cannot be restored into {games}")
        rows = np.array(batch.atlas.rows(places, np.zeros(0)), np.int32)
        batch.games = with_rows(batch.games, EVERY, snapshot.games._replace(row=rows))
        with_rows(batch.state, EVERY, snapshot.state)
        batch.observe(EVERY, batch.given.every)
        if batch.canvas and snapshot.canvas and _shapes(batch.canvas) == _shapes(snapshot.canvas):
            with_rows(batch.canvas, EVERY, snapshot.canvas)
        elif batch.canvas:
            batch.canvas.forget(batch.given.every)
            batch.draw(EVERY, batch.given.every)

    @property
    def canvas(self) -> Canvas:
        assert self.batch.canvas
        return self.batch.canvas

    def render(self) -> Tensor:
        """[B, *render_size, 3]"""
        return self.screens(self.render_size or self.canvas.frames.shape[1:3], False)

    def screens(self, size: Any, is_gray: bool) -> Tensor:
        """A copy of its frames [B, *size, 3 or 1], which its threads make."""
        frames: Any = self.canvas.frames
        empty = frames.new_empty if device_of(frames) else np.empty
        screens = empty((len(frames), *size, 1 if is_gray else 3), dtype=frames.dtype)

        def show(rows: slice) -> None:
            screens[rows] = resized(frames[rows], size, is_gray)

        self.batch.on_threads(show)
        return torch.as_tensor(screens)

    def variables(self, names: Sequence[str]) -> Tensor:
        return self.readings.variables(self.games, names)

    def details(self) -> dict[str, Tensor]:
        """The objects and the pose as the real game gives them, and the last step's forecast."""
        expected = self.state.expected
        forecast = {"chances": expected[:, :3], "surprise": expected[:, 3]}
        return self.readings.details(self.games) | forecast


def _shapes(canvas: Canvas) -> list[tuple[int, ...]]:
    return [tuple(x.shape[1:]) for x in canvas]
