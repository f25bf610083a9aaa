"""A batch of games in the base: their maps, random numbers, rewards, resets and snapshots."""

import dataclasses
import functools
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
from neural_doom_env.kernels.fields import (
    BUTTONS,
    COUNTER,
    KIND,
    OBJECT,
    PLAYER,
)
from neural_doom_env.kernels.launchers import conclude_all, observe_all
from neural_doom_env.kernels.noise import as_int64
from neural_doom_env.manifest import Sampling
from neural_doom_env.model.context import History
from neural_doom_env.objects import MOST_DETAILED, STATE_SIZE, kind_code, nearest
from neural_doom_env.scenario import KILLS, POSE, Scenario
from neural_doom_env.simulator import TEMPERATURES, Outputs
from neural_doom_env.support.hardware import expect_large_tensors
from neural_doom_env.support.limits import check_memory
from neural_doom_env.support.slices import divide, run_all
from neural_doom_env.worlds.mapped.artist import Artist, Canvas
from neural_doom_env.worlds.mapped.atlas import Atlas
from neural_doom_env.worlds.mapped.following import Follower
from neural_doom_env.worlds.mapped.forecast import forecast
from neural_doom_env.worlds.mapped.scripts.script import Script, standing
from neural_doom_env.worlds.mapped.state import (
    Games,
    blank_events,
    blank_senses,
    joined,
    rows_of,
    with_rows,
)
from neural_doom_env.worlds.mapped.step import Base, Dice, step
from neural_doom_env.worlds.mapped.terms import BASE_VARIABLES, terms_of

_SLICE = 512  # games that a thread steps at a time
_UNITS = np.array([1, 1, 1, 180 / np.pi, 1, 1, 1, 180 / np.pi], np.float32)  # of the player's pose


class Setting(NamedTuple):
    """What is played. Two simulators with the same can share a snapshot."""

    content: str  # hashes of the world, and of any WAD of a user's
    scenario: Scenario
    maps: Sequence[Any]
    skill: int


class State(NamedTuple):
    """Tensors [B], but for the counters [B, 3]. With its `Games`, all there is to a batch."""

    places: Tensor  # in the list of maps
    counters: Tensor
    steps: Tensor
    ended: Tensor
    seeds: Tensor
    draws: Tensor  # how many times the seed has been drawn from
    expected: Tensor  # [B, 4]: the last step's chances and surprise, if the simulator `forecasts`


@dataclasses.dataclass(frozen=True)
class Snapshot:
    setting: Setting
    state: State
    games: Games
    canvas: Canvas | None


class MapSimulator:
    """`state` and `outputs` are allocated once, and every call overwrites them."""

    device = torch.device("cpu")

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
        repeats: int = 1,
    ) -> None:
        """A call of `step` `repeats` its actions for so many of the base's own steps."""
        self.repeats = repeats
        self.base, self.rules, self.setting = base, base.rules_at(setting.skill), setting
        self._terms, self.forecasts = terms_of(setting.scenario, max_steps, bool(script)), forecasts
        self._artist, self.sampling, art = artist, Sampling(1), artist.names if artist else None
        self.atlas = Atlas(base, read, setting.skill, self._terms.late_tics, games, art)
        first, self._script = self.atlas.start(0, np.zeros(0)), script
        if script:
            self._first_states = script.first_states(first, self.atlas.maps, self.rules)
            first = rows_of(self._first_states, [0])
        self.variable_names = (*BASE_VARIABLES, *(script.variables if script else ()))
        drawn = artist.blank(1) * 2 if artist else ()  # and their copy
        each = [(x.shape, x.itemsize) for x in (*first, *blank_senses(1), *drawn)]
        check_memory(games, each, self.device)
        self.canvas = artist.blank(games) if artist else None
        expect_large_tensors()
        self.games = rows_of(first, np.zeros(games, int))
        self._senses, self._events = blank_senses(games), blank_events(games)
        self._presses = np.array(presses(BUTTONS, setting.scenario.actions), np.float32)
        self._threads = torch.get_num_threads()
        self._codes = np.array([kind_code(name) for name in base.vocabulary.kinds], np.float32)
        self._temperatures = {name: torch.ones(games) for name in TEMPERATURES}
        zeros, flags = (
            torch.zeros(4, games, dtype=torch.int64),
            torch.zeros(3, games, dtype=torch.bool),
        )
        self.state = State(
            zeros[0],
            zeros.new_zeros(games, 3),
            zeros[1],
            flags[0],
            zeros[2],
            zeros[3],
            torch.zeros(games, 4),
        )
        self.outputs = Outputs(torch.zeros(games, STATE_SIZE), torch.zeros(games), *flags[1:])
        self.seed([secrets.randbits(64) for _ in range(games)])

    def sample_with(self, sampling: Sampling) -> None:
        self.sampling = sampling

    def temperature(self, name: str) -> Tensor | float:
        """One for each game [B], or one for all."""
        values = self._temperatures[name]
        return values if (values != values[0]).any() else getattr(self.sampling, name)

    def set_temperature(self, name: str, values: Sequence[float]) -> None:
        self._temperatures[name] = torch.tensor(values)
        self.sampling = msgspec.structs.replace(self.sampling, **{name: values[0]})

    def seed(self, seeds: Sequence[int | None]) -> None:
        """Give each game a seed; one with None keeps its random numbers."""
        games = [game for game, seed in enumerate(seeds) if seed is not None]
        values = [as_int64(int(seed)) for seed in seeds if seed is not None]
        self.state.seeds[games] = torch.tensor(values, dtype=torch.int64)
        self.state.draws[games] = 0

    def step(self, actions: Tensor) -> Outputs:
        """Advance each game by its action [B], or by its presses [B, BUTTON]. One that had ended
        starts anew instead."""
        ended, given = self.state.ended.numpy().copy(), actions.numpy()
        buttons = self._presses[given] if given.ndim == 1 else given
        slices = divide(len(ended), _SLICE, self._threads)
        jobs = [functools.partial(self._step, rows, buttons[rows]) for rows in slices]
        run_all(jobs, min(self._threads, len(jobs)))
        if ended.any():
            self.reset(ended)
        return self.outputs

    def _step(self, rows: slice, buttons: np.ndarray) -> None:
        state, out = _arrays(self.state, rows), _arrays(self.outputs, rows)
        games = rows_of(self.games, rows)
        self._advance(games, state, out, buttons, rows)
        for _ in range(1, self.repeats):
            if len(going := np.flatnonzero(~state.ended)):
                some, own, more = rows_of(games, going), rows_of(state, going), rows_of(out, going)
                self._advance(some, own, more, buttons[going], rows, going)
                more.reward[:] += out.reward[going]
                for whole, part in ((games, some), (state, own), (out, more)):
                    with_rows(whole, going, part)
        observe_all(self.rules, games, self._terms.ammo, state.counters, out.picture)
        if self.canvas:
            # Doom draws nothing after an ending, so its last frame stays.
            last = rows_of(canvas := rows_of(self.canvas, rows), out.terminated)
            self._draw(rows, canvas)
            with_rows(canvas, out.terminated, last)

    def _advance(
        self,
        games: Games,
        state: Any,
        out: Any,
        buttons: np.ndarray,
        rows: slice,
        going: Any = slice(None),
    ) -> None:
        """One step of the base's own, for those of the `rows` that are `going`."""
        scratch, maps, rules = (
            slice(rows.start, rows.start + len(buttons)),
            self.atlas.maps,
            self.rules,
        )
        senses, events = rows_of(self._senses, scratch), rows_of(self._events, scratch)
        temperatures = self._temperatures["event_temperature"].numpy()[rows][going]
        dice, before = Dice(state.seeds, state.draws, temperatures), standing(games)
        decided = step(self.base.dynamics, rules, maps, games, buttons, dice, senses, events)
        further = np.zeros(1, np.float32)
        if self.forecasts:
            counters = before[:, -len(COUNTER) :].numpy()
            state.expected[:] = forecast(self.base.dynamics, rules, counters, decided).numpy()
        if self._script:
            rewards, endings = self._script.step(maps, rules, games, before, dice, events)
            further = rewards * ~state.ended
            state.expected[:, 2] += (1 - state.expected[:, 2]) * endings * self.forecasts
        conclude_all(maps, rules, games, self._terms, events, state, out)
        out.reward[:] += further
        state.counters[:, KILLS] = games.counters[:, COUNTER.kills]

    def _draw(self, rows: Any, canvas: Canvas) -> None:
        assert self._artist
        own = self.state.seeds, self.state.draws, self._temperatures["frame_temperature"]
        dice, steps = Dice(*(x.numpy()[rows] for x in own)), self.sampling.denoising_steps
        self._artist.draw(
            self.rules, self.atlas.maps, rows_of(self.games, rows), dice, canvas, steps
        )

    def _draw_first(self, games: Sequence[int]) -> None:
        if self._artist and self.canvas:
            self._draw(games, canvas := self._artist.blank(len(games)))
            with_rows(self.canvas, games, canvas)

    def reset(
        self,
        mask: Tensor | np.ndarray | None = None,
        places: Sequence[int | None] | None = None,
        things: Any = None,
        history: History | None = None,
    ) -> None:
        """Begin new episodes where `mask` [B] is set. A refusal moves no game."""
        state = _arrays(self.state, slice(None))
        games = np.flatnonzero(np.ones_like(state.ended) if mask is None else mask).tolist()
        given = ((game, places[game] if places else None) for game in games)
        if not (chosen := [self._draw_map(game) if x is None else x for game, x in given]):
            return
        if self._script and things is not None:
            raise UserError(f"{self.setting.scenario.name} has a script, which places its things")
        if self._script:
            count = len(self._first_states.row)
            drawn = [self._draw_for(game, count) * (not history) for game in games]
            starts = {x: rows_of(self._first_states, [x]) for x in set(drawn)}
        else:
            starts, drawn = self._starts(chosen, things), chosen
        if history:
            follower = Follower(self.base, self.rules, self.atlas.maps, self.setting.scenario)
            buttons = self._presses[history.actions.astype(int)]
            starts = {place: follower.after(x, history, buttons) for place, x in starts.items()}
        self.games = with_rows(self.games, games, joined([starts[x] for x in drawn]))
        state.places[games], state.steps[games], state.ended[games] = chosen, 0, False
        state.draws[games] += 1
        state.expected[games] = 0
        for game in games:
            self._observe(slice(game, game + 1))
        self._draw_first(games)

    def _starts(self, places: Sequence[Any], things: Any = None) -> dict[int, Games]:
        def change(level: Map) -> Map:
            return msgspec.structs.replace(level, things=checked_things(things, level))

        starts, in_use = {}, self.games.row
        for place in set(places):
            starts[place] = (
                self.atlas.start(place, in_use)
                if things is None
                else self.atlas.start_with(place, in_use, change)
            )
            in_use = np.r_[in_use, starts[place].row]
        return starts

    def _draw_map(self, game: int) -> int:
        """A seed's first map is the one that the real game draws."""
        return self._draw_for(game, len(self.setting.maps)) if self.setting.maps[1:] else 0

    def _draw_for(self, game: int, count: int) -> int:
        seed, draws = int(self.state.seeds[game]) % 2**64, int(self.state.draws[game])
        return int(np.random.default_rng((seed, 0, draws) if draws else seed).integers(count))

    def clone(self) -> Snapshot:
        state, games = State(*map(torch.clone, self.state)), Games(*map(np.copy, self.games))
        return Snapshot(
            self.setting, state, games, self.canvas and Canvas(*map(np.copy, self.canvas))
        )

    def restore(self, snapshot: Snapshot) -> None:
        """A snapshot of one game fills the whole batch."""
        if not isinstance(snapshot, Snapshot) or snapshot.setting != self.setting:
            raise UserError("the state must come from an env with the same world, maps and skill")
        places, games = snapshot.state.places.tolist(), len(self.state.ended)
        if len(places) not in (1, games):
            raise UserError(f"a state of {len(places)} games cannot be restored into {games}")
        starts = self._starts(places)
        rows = np.concatenate([starts[place].row for place in places])
        self.games = with_rows(self.games, slice(None), snapshot.games._replace(row=rows))
        for mine, saved in zip(self.state, snapshot.state, strict=True):
            mine.copy_(saved)
        self._observe(slice(None))
        if self.canvas and snapshot.canvas and _shapes(self.canvas) == _shapes(snapshot.canvas):
            with_rows(self.canvas, slice(None), snapshot.canvas)
        else:
            self._draw_first(range(games))

    def render(self) -> Tensor:
        """[B, HEIGHT, WIDTH, 3]"""
        if not self.canvas:
            raise UserError(
                'with obs_type="state", the base draws only if it is made with a render_mode'
            )
        return torch.tensor(self.canvas.frames)

    def variables(self, names: Sequence[str]) -> Tensor:
        """[B, names], of its `variable_names`."""
        counters, player = self.games.counters.copy(), self.games.player
        ammo = self.rules.ammo[counters[:, COUNTER.weapon, None].astype(int)].astype(int)
        shown = np.take_along_axis(counters, ammo, 1) * (ammo > 0)
        counters[:, COUNTER.weapon] -= counters[:, COUNTER.weapon] == 0  # the engine's none is -1
        parts = counters, shown, player[:, : PLAYER.last_x] * _UNITS, self.games.tallies.round()
        return torch.from_numpy(
            np.concatenate(parts, 1)[:, [*map(self.variable_names.index, names)]]
        )

    def details(self) -> dict[str, Tensor]:
        """The objects and the pose as the real game gives them, and the last step's forecast."""
        own, pose = self.games.objects, self.variables(POSE).contiguous()
        kind, objects = own[..., OBJECT.kind].astype(int), np.empty((*own.shape[:2], 7), np.float32)
        objects[..., 0], objects[..., 1] = self.rules.kinds[kind, KIND.group], self._codes[kind]
        objects[..., 2:] = own[..., OBJECT.id : OBJECT.slope]
        objects[..., -1] = np.degrees(objects[..., -1])
        near = nearest(torch.from_numpy(objects), pose, MOST_DETAILED)
        forecast = {"chances": self.state.expected[:, :3], "surprise": self.state.expected[:, 3]}
        return {"pose": pose, "objects": near} | forecast

    def _observe(self, rows: slice) -> None:
        shown, states = self.state.counters.numpy()[rows], self.outputs.picture.numpy()[rows]
        observe_all(self.rules, rows_of(self.games, rows), self._terms.ammo, shown, states)


def _arrays(tensors: Any, rows: slice) -> Any:
    return tensors._make(x.numpy()[rows] for x in tensors)


def _shapes(canvas: Canvas) -> list[tuple[int, ...]]:
    return [x.shape[1:] for x in canvas]
