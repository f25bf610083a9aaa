"""The tables of a batch of games in the base, and its step: on a CPU's threads, or on a GPU."""

import copy
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch

from neural_doom_env.kernels.fields import BUTTONS
from neural_doom_env.kernels.graph import checked_graph
from neural_doom_env.kernels.launch import placed
from neural_doom_env.kernels.launchers import (
    begin_all,
    choose_starts_all,
    conclude_all,
    observe_all,
)
from neural_doom_env.kernels.scripts.launchers import script_all
from neural_doom_env.objects import STATE_SIZE
from neural_doom_env.scenario import COUNTERS
from neural_doom_env.simulator import Outputs
from neural_doom_env.support.limits import check_memory
from neural_doom_env.support.slices import divide, run_all
from neural_doom_env.worlds.mapped.artist import Artist
from neural_doom_env.worlds.mapped.atlas import Atlas
from neural_doom_env.worlds.mapped.dynamics import BaseDynamics
from neural_doom_env.worlds.mapped.forecast import forecast
from neural_doom_env.worlds.mapped.rules import Rules
from neural_doom_env.worlds.mapped.scripts.script import Script
from neural_doom_env.worlds.mapped.state import (
    Games,
    Maps,
    blank_events,
    blank_senses,
    rows_of,
    widened,
)
from neural_doom_env.worlds.mapped.step import Dice, step
from neural_doom_env.worlds.mapped.terms import Terms

EVERY = slice(None)
_SLICE = 512  # games that a thread steps at a time
_TABLES = ("games", "canvas", "state", "outputs", "given", "_senses", "_events", "_script")


class State(NamedTuple):
    """Tables [B], but for the counters [B, 3]. With its `Games`, all there is to a batch."""

    places: Any  # in the list of maps
    counters: Any
    steps: Any
    ended: Any
    seeds: Any
    draws: Any  # how many times the seed has been drawn from
    expected: Any  # [B, 4]: the last step's chances and surprise, if the batch `forecasts`


class Given(NamedTuple):
    """What a step is told. Tables [B], but for the buttons [B, BUTTON]."""

    buttons: Any
    frame_temperature: Any
    event_temperature: Any
    fresh: Any  # whether it starts anew,
    chosen: Any  # and from which row of the starts
    every: Any  # true


class Fixed(NamedTuple):
    """What no step changes."""

    dynamics: BaseDynamics
    rules: Rules
    maps: Maps
    starts: Games


class Batch:
    """Its tables are NumPy's, until it is moved `to` a device. A step overwrites them."""

    device, denoising_steps, repeats = torch.device("cpu"), 1, 1

    def __init__(
        self,
        games: int,
        dynamics: BaseDynamics,
        rules: Rules,
        terms: Terms,
        atlas: Atlas,
        forecasts: bool,
        artist: Artist | None,
        script: Script | None,
        own_starts: Games | None,
    ) -> None:
        """Its `own_starts` are all of the first map, and take the place of the maps' own."""
        self.terms, self.atlas, self.forecasts, self.artist = terms, atlas, forecasts, artist
        self._own, self._script = (dynamics, rules), script and script.tables(games)
        self.own_starts = own_starts
        self._placed: Fixed | None = None
        self._threads, self._graphs = torch.get_num_threads(), dict[Any, Any]()
        first, drawn = rows_of(self.fixed.starts, [0]), artist.blank(1) * 2 if artist else ()
        each = [(x.shape, x.itemsize) for x in (*first, *blank_senses(1), *drawn)]
        check_memory(games, each, self.device)

        def table(dtype: type, *shape: int, value: int = 0) -> np.ndarray:
            return np.full((games, *shape), value, dtype)

        self.games, self.canvas = rows_of(first, table(int)), artist and artist.blank(games)
        self._senses, self._events = blank_senses(games), blank_events(games)
        counters, expected = table(int, len(COUNTERS)), table(np.float32, 4)
        self.state = State._make(
            (table(int), counters, *map(table, (int, bool, int, int)), expected)
        )
        outputs: Any = table(np.float32, STATE_SIZE), *map(table, (np.float32, bool, bool))
        self.outputs, heats = Outputs(*outputs), (table(np.float32, value=1) for _ in range(2))
        buttons, every = table(np.float32, len(BUTTONS)), table(bool, value=1)
        self.given = Given._make((buttons, *heats, table(bool), table(int), every))

    def to(self, device: torch.device, dtype: torch.dtype = torch.float32) -> None:
        """Its tables become tensors, and its networks run in torch, the pictures' in that `dtype`.
        All its maps are laid out now, so that no step needs the host."""
        self.atlas.rows(range(self.atlas.size), np.zeros(0))
        dynamics, *tables = self.fixed
        self.games = widened(self.games, self.fixed.starts)
        self._placed = Fixed(copy.deepcopy(dynamics).to(device), *placed(tables, device))
        for name in _TABLES:
            setattr(self, name, placed(getattr(self, name), device))
        self.artist = self.artist and self.artist.on(device, dtype)
        self.device, self._threads = device, 1

    def place(self, tables: Any) -> Any:
        """From the host to where its own are."""
        return placed(tables, self.device if self._placed else None)

    @property
    def fixed(self) -> Fixed:
        starts = self.own_starts or self.atlas.starts
        return self._placed or Fixed(*self._own, self.atlas.maps, starts)

    @property
    def choices(self) -> int:
        """How many ways there are to start."""
        return len(self.own_starts.row) if self.own_starts else self.atlas.size

    @property
    def graph(self) -> Callable[[], None] | None:
        return next(iter(self._graphs.values()), None)

    def drop_graph(self) -> None:
        self._graphs = {}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_graphs": {}}

    def step(self) -> None:
        """Each game holds its buttons for so many `repeats` of the base's own step. One that had
        ended starts anew instead."""
        key = self.repeats, self.denoising_steps, self.games.objects.shape, self.games.spent.shape
        if self.device.type == "cuda" and key not in self._graphs:
            self.drop_graph()
            written: Any = [*self.games, *self.state, *self.outputs, *(self.canvas or ())]
            self._graphs[key] = checked_graph(self._step_all, written)
        (self._graphs.get(key) or self._step_all)()

    def _step_all(self) -> None:
        state, fresh, chosen = self.state, self.given.fresh, self.given.chosen
        fresh[:] = state.ended
        if self._placed or fresh.any():
            choose_starts_all(state.seeds, state.draws, self.choices, chosen)
            if not self.own_starts:
                state.places[:] += (chosen - state.places) * fresh
            if not (self.own_starts or self._placed):  # on a device, a place is its own row
                chosen[fresh] = self.atlas.rows(chosen[fresh].tolist(), self.games.row)
                self.games = widened(self.games, self.atlas.starts)
        self.on_threads(self._step)

    def on_threads(self, work: Callable[[slice], None]) -> None:
        games = len(self.games.row)
        slices = divide(games, games if self._placed else _SLICE, self._threads)
        run_all([functools.partial(work, x) for x in slices], min(self._threads, len(slices)))

    def _step(self, rows: slice) -> None:
        dynamics, rules, maps, starts = self.fixed
        own: Any = self.games, self.state, self.outputs, self.given, self._senses, self._events
        games, state, out, given, senses, events = (rows_of(x, rows) for x in own)
        dice = Dice(state.seeds, state.draws, given.event_temperature)
        told = given.buttons, dice, senses, events, self.forecasts or bool(self._placed)
        out.reward[:], out.terminated[:], out.truncated[:] = 0, False, False
        for _ in range(self.repeats):
            if (decided := step(dynamics, rules, maps, games, *told)) and self.forecasts:
                expected, ended = map(torch.as_tensor, (state.expected, state.ended[:, None]))
                expected.copy_(expected.where(ended, forecast(dynamics, rules, games, decided)))
            if self._script:
                ruling, arrivals, scratch = self._script
                results = scratch[rows], out.reward, state.expected
                script_all(maps, rules, games, ruling, arrivals, dice, events, *results)
            conclude_all(maps, rules, games, self.terms, events, state, out)
        if self._placed or given.fresh.any():
            self.begin(rows, starts)
        self.observe(rows, given.every)
        self.draw(rows, ~out.terminated)  # Doom draws nothing after an ending

    def begin(self, rows: slice, starts: Games) -> None:
        """Those of the `rows` that it is `given` as fresh."""
        given, own = rows_of(self.given, rows), (rows_of(x, rows) for x in (self.games, self.state))
        begin_all(starts, given.chosen, given.fresh, *own)
        if self.canvas:
            rows_of(self.canvas, rows).forget(given.fresh)

    def observe(self, rows: slice, wanted: Any) -> None:
        shown = self.state.counters[rows], self.outputs.picture[rows]
        observe_all(self.fixed.rules, rows_of(self.games, rows), wanted, self.terms.ammo, *shown)

    def draw(self, rows: slice, wanted: Any) -> None:
        if self.artist and self.canvas:
            own = self.state.seeds, self.state.draws, self.given.frame_temperature
            games, dice = rows_of(self.games, rows), rows_of(Dice(*own), rows)
            canvas = rows_of(self.canvas, rows)
            _, rules, maps, _ = self.fixed
            self.artist.draw(rules, maps, games, dice, canvas, self.denoising_steps, wanted)
