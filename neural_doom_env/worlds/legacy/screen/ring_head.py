"""The reward head: distributions over a step's ammo, kills, health, and objects coming into view.

It holds the world's only long memory, because these are what depends on things out of sight.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from diffusers.configuration_utils import register_to_config
from torch import Tensor, nn

from neural_doom_env.scenario import AMMO, COUNTERS
from neural_doom_env.worlds.legacy.screen.aim import Aim
from neural_doom_env.worlds.legacy.screen.arrivals import Arrivals
from neural_doom_env.worlds.legacy.screen.autoencoder import PATCH
from neural_doom_env.worlds.legacy.screen.bearings import FULL_TURN, screen_bearings
from neural_doom_env.worlds.legacy.screen.boxes import KIND, MOST_ARRIVALS, SIZES
from neural_doom_env.worlds.legacy.screen.conditioning import (
    SLOTS_PER_COLUMN,
    Context,
    CounterEmbedding,
    SlotEmbedding,
    look_up,
    to_columns,
)
from neural_doom_env.worlds.legacy.screen.event_head import Belief, EventHead, one_step_later
from neural_doom_env.worlds.legacy.screen.floor_plan import place_waves
from neural_doom_env.worlds.legacy.screen.last_seen import BINS, LastSeen
from neural_doom_env.worlds.legacy.screen.recurrence import Recurrence
from neural_doom_env.worlds.legacy.screen.referee import Referee
from neural_doom_env.worlds.legacy.screen.ring import Ring
from neural_doom_env.worlds.legacy.screen.weapon import Weapon

TURN_ACTIONS = 3  # a held turn speeds up, so a step's turn depends on the actions before it

_SHOTS = 16  # steps of ammo changes: they tell when the next bullet can leave, to the tic
_CLOCKS = 8
_PLACE_OCTAVES = 6
_SWEEP_BINS = 256
_MOST_COUNTED = 16  # objects of one kind

Recur = Callable[[Any], Tensor]  # a recurrent cell's inputs -> its new state


class RingHead(EventHead):
    """Its memory is the episode's age, the last changes, shots and pulls, and three cells' states.

    `triggers` says which actions pull the trigger. With `pickups`, ammo depends on the picture too.
    `placed` is for a world with an atlas. With no `column_width` it is blind to the picture, and
    goes by the objects alone.
    """

    turns: Tensor
    pulling: Tensor
    slot_bearings: Tensor
    column_bearings: Tensor

    @register_to_config
    def __init__(
        self,
        latent_shape: tuple[int, int, int],
        num_actions: int,
        change_values: list[list[int]],
        arrival_classes: int,
        column_width: int,
        width: int,
        memory_width: int,
        sectors: int,
        sector_width: int,
        dropout: float,
        triggers: list[bool] | None = None,  # format 2 worlds have none of these four
        pickups: bool = False,
        placed: bool = False,
        referee_config: dict[str, Any] | None = None,
    ) -> None:
        super().__init__(change_values, width, dropout)
        channels, rows, columns = latent_shape
        slots, slot_width = SLOTS_PER_COLUMN * columns, 2 * sector_width
        self.kinds = kinds = arrival_classes // SIZES
        self.random_numbers = len(COUNTERS) + 2 * MOST_ARRIVALS
        self.register_buffer("turns", torch.zeros([num_actions + 1] * TURN_ACTIONS).long())
        self.register_buffer("slot_bearings", screen_bearings(slots))
        self.register_buffer("column_bearings", screen_bearings(columns))

        self.column = _column_reader(channels * rows, column_width) if column_width else None
        self.actions = SlotEmbedding(TURN_ACTIONS, num_actions + 1, width)
        self.counters = CounterEmbedding(width)
        self.happened = CounterEmbedding(width)
        self.clock = nn.Linear(_CLOCKS, width)

        self.shots = nn.Linear(_SHOTS, width)
        self.pulls, self.pickups = _SHOTS if triggers else 0, pickups
        if triggers:
            self.register_buffer("pulling", torch.tensor(triggers).long())
        self.place = nn.Linear(4 * _PLACE_OCTAVES + 2, width) if placed else None
        self.weapon = Weapon(_SHOTS + self.pulls, num_actions, width)
        self.delay = nn.Sequential(
            nn.Linear(_SHOTS + self.pulls, slot_width), nn.GELU(), nn.Linear(slot_width, 1)
        )
        self.rules = nn.ParameterList(torch.zeros(2, len(row)) for row in change_values[1:])
        self.aim = Aim(PATCH * columns, kinds, slot_width, sector_width)

        self.ring = Ring(sectors, sector_width)
        self.sight = nn.Linear(column_width, sector_width) if column_width else None
        self.census = None if column_width else nn.Linear(kinds * _MOST_COUNTED, width)
        self.ahead = CounterEmbedding(sector_width)
        self.broadcast = nn.Linear(width, sector_width)
        self.threat = nn.Linear(sector_width, slot_width)
        self.threats = nn.Linear(3 * slot_width, width)
        self.mix = nn.Linear(width, width)
        self.flat = Recurrence(width, memory_width)
        self.recall = nn.Linear(width + memory_width, width)

        self.neighbours = nn.Linear(3 * sector_width, slot_width)
        self.slot = nn.Parameter(0.1 * torch.randn(slots, slot_width))
        self.sweep = nn.Embedding(_SWEEP_BINS, slot_width)
        nn.init.normal_(self.sweep.weight, std=0.1)
        self.slot_summary = nn.Linear(width, slot_width)
        self.compass = nn.Embedding(_SWEEP_BINS, slot_width)
        nn.init.normal_(self.compass.weight, std=0.1)
        self.last_seen = LastSeen(kinds, slot_width)
        self.arrivals = Arrivals(slots, arrival_classes, slot_width)

        if referee_config:
            self.referee = Referee(width, num_actions, placed=placed, **referee_config)

        self._cells: list[Any] = [self.flat, self.ring.cell, self.last_seen]
        states = [memory_width, sectors * sector_width, BINS * self.last_seen.channels]
        self._memory_parts = [1, len(COUNTERS) + _SHOTS, self.pulls, *states]

    def age(self, memory: Tensor) -> Tensor:
        return memory[:, 0].long()

    def turn(self, actions: Tensor) -> Tensor:
        digits = torch.arange(TURN_ACTIONS - 1, -1, -1, device=actions.device)
        return look_up(self.turns, (actions[:, -TURN_ACTIONS:] * len(self.turns) ** digits).sum(1))

    def perceive(self, memory: Tensor, context: Context) -> Belief:
        age, recent, pulls, *states = memory.split(self._memory_parts, 1)
        if self.pulls:
            pulls = torch.cat([self._pull(context), pulls[:, :-1]], 1)
        pairs = zip(self._cells, states, strict=True)
        cells = [functools.partial(cell.step, state=state) for cell, state in pairs]
        return self._believe(context, age, recent, pulls, cells)

    def beliefs(self, context: Context, changes: Tensor, lengths: list[int]) -> Belief:
        """`perceive` for every step of several episodes at once, whose steps come end to end."""
        age = torch.cat([torch.arange(length, device=changes.device) for length in lengths])
        cells = [functools.partial(cell.unroll, first=age == 0) for cell in self._cells]
        back = torch.arange(_SHOTS, device=age.device)
        earlier = (torch.arange(len(age), device=age.device)[:, None] - back).clamp(min=0)
        known, last = back <= age[:, None], one_step_later(changes, lengths)
        recent = torch.cat([last, last[earlier, AMMO] * known], 1)
        pulls = self._pull(context)[earlier, 0] * known if self.pulls else recent[:, :0]
        return self._believe(context, age[:, None].float(), recent, pulls, cells)

    def remember(self, belief: Belief, changes: Tensor) -> Tensor:
        age, recent, *states = belief.memory.split(self._memory_parts, 1)
        older = recent[:, len(COUNTERS) : -1]
        return torch.cat([age + 1, changes, changes[:, AMMO, None], older, *states], 1)

    def change_logits(self, belief: Belief, changes: Tensor, counter: int) -> Tensor:
        weapon, rest = belief.summary.chunk(2, 1)
        if counter == AMMO:
            weapon = weapon + rest if self.pickups else weapon
            return super().change_logits(belief._replace(summary=weapon), changes, counter)
        logits = super().change_logits(belief._replace(summary=rest), changes, counter)
        # A short path for near-certainties, such as no kill without a shot. It learns quickly.
        moved = (changes[:, counter - 1] != 0).long()
        return logits + 4 * self.rules[counter - 1].index_select(0, moved)

    def review(self, belief: Belief, context: Context, changes: Tensor) -> Tensor:
        """The referee's features of a step with these `changes`."""
        return self.referee(belief.summary.chunk(2, 1)[1], context, changes)

    def memories(self, context: Context, changes: Tensor, lengths: list[int]) -> Tensor:
        after = self.remember(self.beliefs(context, changes, lengths), changes)
        return one_step_later(after, lengths)

    def sample_arrivals(self, belief: Belief, uniform: Tensor, temperature: float) -> Tensor:
        return self.arrivals.sample(belief.detail, uniform, temperature)

    def _pull(self, context: Context) -> Tensor:
        return look_up(self.pulling, context.actions[:, -1:])

    def _counts(self, objects: Tensor) -> Tensor:
        """[B, D]: whether there are more than 0, 1, 2 ... of each kind in view."""
        kinds = torch.arange(1, self.kinds + 1, device=objects.device)
        counts = (objects[..., KIND, None] == kinds).sum(1)
        return (counts[..., None] > torch.arange(_MOST_COUNTED, device=objects.device)).flatten(1)

    def _columns(self, latent: Tensor, sights: Tensor) -> Tensor:
        """[B, columns, D]: what the picture adds to the objects' `sights`."""
        if self.column is None or self.sight is None:
            return sights[:, :0]
        return self.sight(self.column(to_columns(latent)))

    def _believe(
        self, context: Context, age: Tensor, recent: Tensor, pulls: Tensor, cells: Sequence[Recur]
    ) -> Belief:
        dtype, (flat_cell, ring_cell, map_cell) = self.mix.weight.dtype, cells
        clocks = (-age / 2 ** torch.arange(1, _CLOCKS + 1, device=age.device)).exp()
        changes, shots = recent.split([len(COUNTERS), _SHOTS], 1)
        x = self.happened(changes) + self.clock(clocks.to(dtype))
        if self.census:
            x = x + self.census(self._counts(context.objects).to(dtype))
        if self.place:
            x = x + self.place(2 * place_waves(context.place, _PLACE_OCTAVES).to(dtype))

        # Older actions would tell who is playing, and a good player's luck would rub off on any.
        actions = self.actions(context.actions[:, -TURN_ACTIONS:])
        shots, turn = 3 * shots.sign().to(dtype), self.turn(context.actions)[:, None]
        actions = actions + self.shots(shots)
        history = torch.cat([shots, 3 * pulls.to(dtype)], 1)
        target, sights, seen = self.aim(context, turn * (0.5 + self.delay(history).float() / 2))

        # The last step's changes go to the sector ahead, where a shot lands.
        columns = self._columns(context.latents[:, -1].to(dtype), sights)
        sights = torch.cat([sights, columns, self.ahead(changes)[:, None]], 1)
        fixed = F.pad(self.column_bearings[: columns.shape[1]], (0, 1)).expand(len(turn), -1)
        bearings = context.heading[:, None] + torch.cat([seen.bearings, fixed], 1)
        now = self.broadcast(x)[:, None]
        sectors = ring_cell(self.ring.spread(sights, bearings) + now)
        ring = sectors.to(dtype)

        threats = F.gelu(self.threat(ring + now))
        x = x + self.threats(torch.cat([threats.sum(1) / 8, threats.amax(1), target], 1))
        x = x + self.counters(context.counters)
        flat = flat_cell(F.layer_norm(x, x.shape[1:]))
        x = x + actions
        x = x + self.mix(F.gelu(x))
        summary = x + self.recall(torch.cat([F.gelu(x), self.drop(flat.to(dtype))], 1))

        places = map_cell(seen)
        memory = torch.cat([age, recent, pulls, flat, sectors.flatten(1), places.flatten(1)], 1)
        slots = self._slots(context.heading, turn, ring, places, summary)
        return Belief(torch.cat([self.weapon(history, context), summary], 1), slots, memory)

    def _slots(
        self, heading: Tensor, turn: Tensor, ring: Tensor, places: Tensor, summary: Tensor
    ) -> Tensor:
        """[B, slots, D]: what is known of each direction that the next frame will show."""
        sweep = turn + self.slot_bearings  # from today's heading
        bearings = heading[:, None] + sweep
        around = self.neighbours(torch.cat([ring.roll(1, 1), ring, ring.roll(-1, 1)], 2))
        x = self.ring.read(around, bearings) + self.last_seen.read(places, bearings) + self.slot
        x = x + self.compass(bearings % FULL_TURN * _SWEEP_BINS // FULL_TURN)
        x = x + self.sweep(sweep % FULL_TURN * _SWEEP_BINS // FULL_TURN)
        return F.gelu(x + self.slot_summary(F.gelu(summary))[:, None])


def _column_reader(inputs: int, width: int) -> nn.Module:
    return nn.Sequential(
        nn.Linear(inputs, 3 * width), nn.GELU(), nn.Linear(3 * width, width), nn.GELU()
    )
