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

from neural_doom_env.errors import UserError
from neural_doom_env.game.maps.records import Map
from neural_doom_env.game.maps.things import checked_things
from neural_doom_env.kernels.fields import (
    COUNTER,
    GOES,
    KIND,
    OBJECT,
    PLAYER,
    PLAYER_EVENT,
    TICS,
)
from neural_doom_env.kernels.noise import as_int64, draw
from neural_doom_env.manifest import Sampling
from neural_doom_env.objects import MOST_DETAILED, STATE_SIZE, kind_code, measure, nearest
from neural_doom_env.scenario import HEALTH, KILLS, Scenario
from neural_doom_env.simulator import TEMPERATURES, Outputs
from neural_doom_env.support.slices import divide, run_all
from neural_doom_env.worlds.mapped.atlas import Atlas
from neural_doom_env.worlds.mapped.state import (
    Games,
    blank_events,
    blank_senses,
    joined,
    rows_of,
    with_rows,
)
from neural_doom_env.worlds.mapped.step import UNIFORMS, Base, buttons_of, step
from neural_doom_env.worlds.mapped.terms import terms_of

_LAST_TICS = (1 + TICS) / 2  # an ending cuts its step short, at a tic that the base does not know
_SLICE = 512  # games that a thread steps at a time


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


@dataclasses.dataclass(frozen=True)
class Snapshot:
    setting: Setting
    state: State
    games: Games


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
    ) -> None:
        self.base, self.setting, self.max_steps = base, setting, max_steps or 2**62
        self._terms = terms_of(setting.scenario)
        self.atlas, self.sampling = Atlas(base, read, setting.skill, games), Sampling(1)
        self.games = joined([self.atlas.start(0, np.zeros(0))] * games)
        self._senses, self._events = blank_senses(games), blank_events(games)
        self._buttons, self._threads = buttons_of(setting.scenario.actions), torch.get_num_threads()
        self._codes = np.array([kind_code(name) for name in base.vocabulary.kinds], np.float32)
        self._temperatures = {name: torch.ones(games) for name in TEMPERATURES}
        zeros, flags = (
            torch.zeros(4, games, dtype=torch.int64),
            torch.zeros(3, games, dtype=torch.bool),
        )
        self.state = State(zeros[0], zeros.new_zeros(games, 3), zeros[1], flags[0], *zeros[2:])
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
        """Advance each game by its action [B]. One that had ended starts anew instead."""
        ended, buttons = self.state.ended.clone(), self._buttons[actions.numpy()]
        slices = divide(len(ended), _SLICE, self._threads)
        jobs = [functools.partial(self._step, rows, buttons[rows]) for rows in slices]
        run_all(jobs, min(self._threads, len(jobs)))
        if ended.any():
            for output in self.outputs[1:]:
                output.masked_fill_(ended, 0)
            self.reset(ended)
        return self.outputs

    def _step(self, rows: slice, buttons: np.ndarray) -> None:
        state, out = rows_of(self.state, rows), rows_of(self.outputs, rows)
        games, events = rows_of(self.games, rows), rows_of(self._events, rows)
        uniform = draw(state.seeds, state.draws, UNIFORMS, 0)[0]
        heat, senses = self._temperatures["event_temperature"][rows], rows_of(self._senses, rows)
        step(self.base, self.atlas.maps, games, buttons, uniform, heat, senses, events)
        kills = state.counters[:, KILLS].clone()
        self._observe(rows)
        state.steps.add_(1)
        state.draws.add_(1)
        died = state.counters[:, HEALTH] <= 0
        exits = torch.from_numpy(events.player[:, PLAYER_EVENT.goes] == GOES.out) & ~died
        out.reward.copy_(self._reward(state.counters[:, KILLS] - kills, died, exits, state.steps))
        out.terminated.copy_(died | exits)
        out.truncated.copy_((state.steps >= self.max_steps) & ~out.terminated)
        state.ended.copy_(out.terminated | out.truncated)

    def _reward(self, kills: Tensor, died: Tensor, exits: Tensor, steps: Tensor) -> Tensor:
        terms, scenario = self._terms, self.setting.scenario
        tics = TICS - scenario.spare_tics * (steps == (scenario.max_steps or 0))
        reward = terms.kill_reward * kills + terms.death_reward * died + terms.exit_reward * exits
        return reward + terms.tic_reward * torch.where(died | exits, _LAST_TICS, tics)

    def reset(
        self,
        mask: Tensor | None = None,
        places: Sequence[int | None] | None = None,
        things: Any = None,
    ) -> None:
        """Begin new episodes where `mask` [B] is set. A refusal moves no game."""
        state = self.state
        games = np.flatnonzero(torch.ones_like(state.ended) if mask is None else mask).tolist()
        given = ((game, places[game] if places else None) for game in games)
        if not (chosen := [self._draw_map(game) if x is None else x for game, x in given]):
            return
        starts = self._starts(chosen, things)
        new = joined([starts[place] for place in chosen])
        new.player[:, PLAYER.now] += round(self._terms.late_tics / TICS)
        new.player[:, PLAYER.frozen] -= self._terms.late_tics
        self.games, state.places[games] = with_rows(self.games, games, new), torch.tensor(chosen)
        state.steps[games], state.ended[games] = 0, False
        state.draws[games] += 1
        self._observe(games)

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
        seed, draws = int(self.state.seeds[game]) % 2**64, int(self.state.draws[game])
        return int(
            np.random.default_rng((seed, 0, draws) if draws else seed).integers(
                len(self.setting.maps)
            )
        )

    def clone(self) -> Snapshot:
        return Snapshot(
            self.setting, State(*map(torch.clone, self.state)), Games(*map(np.copy, self.games))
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

    def details(self) -> dict[str, Tensor]:
        objects, pose = self._map(slice(None))
        return {"pose": pose, "objects": nearest(objects, pose, MOST_DETAILED)}

    def _observe(self, rows: Any) -> None:
        counters = self.games.counters[rows].astype(np.int64)
        column = self.base.rules.ammo[counters[:, COUNTER.weapon]].astype(int)
        column = np.full_like(column, self._terms.ammo) if self._terms.ammo else column
        ammo = counters[np.arange(len(counters)), column] * (column > 0)
        shown = torch.from_numpy(np.c_[ammo, counters[:, [COUNTER.kills, COUNTER.health]]])
        self.state.counters[rows], self.outputs.picture[rows] = (
            shown,
            measure(*self._map(rows), shown),
        )

    def _map(self, rows: Any) -> tuple[Tensor, Tensor]:
        """The objects [B, slots, COLUMNS] and the pose [B, 3], as the real game gives them."""
        own, pose = (
            self.games.objects[rows],
            self.games.player[rows][:, [PLAYER.x, PLAYER.y, PLAYER.angle]],
        )
        kind, objects = own[..., OBJECT.kind].astype(int), np.empty((*own.shape[:2], 7), np.float32)
        objects[..., 0], objects[..., 1] = (
            self.base.rules.kinds[kind, KIND.group],
            self._codes[kind],
        )
        objects[..., 2:] = own[..., OBJECT.id : OBJECT.slope]
        for table in (objects, pose):
            table[..., -1] = np.degrees(table[..., -1])
        return torch.from_numpy(objects), torch.from_numpy(pose)
