"""The reward head: distributions over a step's ammo, kills, health, and objects coming into view.

It holds the world's only long memory, because these are what depends on things out of sight.
"""

import functools
from collections.abc import Callable

import torch
import torch.nn.functional as F
from diffusers.configuration_utils import register_to_config
from torch import Tensor, nn

from neural_doom_env.model.aim import Aim
from neural_doom_env.model.arrivals import Arrivals
from neural_doom_env.model.autoencoder import PATCH
from neural_doom_env.model.bearings import FULL_TURN, screen_bearings
from neural_doom_env.model.boxes import MOST_ARRIVALS, SIZES
from neural_doom_env.model.conditioning import (
    SLOTS_PER_COLUMN,
    Context,
    CounterEmbedding,
    SlotEmbedding,
    to_columns,
    without_kills,
)
from neural_doom_env.model.event_head import Belief, EventHead, one_step_later
from neural_doom_env.model.recurrence import Recurrence
from neural_doom_env.model.ring import Ring
from neural_doom_env.scenario import COUNTERS

TURN_ACTIONS = 3  # a held turn speeds up, so a step's turn depends on the actions before it

_CLOCKS = 8
_SWEEP_BINS = 256

Recur = Callable[[Tensor], Tensor]  # a recurrent cell's inputs -> its new state


class RingHead(EventHead):
    """Its memory is the episode's age, the last changes, a flat state and the ring's sectors."""

    turns: Tensor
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
    ) -> None:
        super().__init__(change_values, width, dropout)
        channels, rows, columns = latent_shape
        slots, slot_width = SLOTS_PER_COLUMN * columns, 2 * sector_width
        self.random_numbers = len(COUNTERS) + 2 * MOST_ARRIVALS
        self._memory_parts = [1, len(COUNTERS), memory_width, sectors * sector_width]
        self.register_buffer("turns", torch.zeros([num_actions + 1] * TURN_ACTIONS).long())
        self.register_buffer("slot_bearings", screen_bearings(slots))
        self.register_buffer("column_bearings", screen_bearings(columns))

        self.column = nn.Sequential(
            nn.Linear(channels * rows, 3 * column_width),
            nn.GELU(),
            nn.Linear(3 * column_width, column_width),
            nn.GELU(),
        )
        self.screen = nn.Linear(columns * column_width, width)
        self.actions = SlotEmbedding(TURN_ACTIONS, num_actions + 1, width)
        self.counters = CounterEmbedding(width)
        self.happened = CounterEmbedding(width)
        self.clock = nn.Linear(_CLOCKS, width)

        self.intent = nn.Linear(width, slot_width)
        self.aim = Aim(PATCH * columns, arrival_classes // SIZES, slot_width, sector_width)

        self.ring = Ring(sectors, sector_width)
        self.sight = nn.Linear(column_width, sector_width)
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
        self.arrivals = Arrivals(slots, arrival_classes, slot_width)

    def turn(self, actions: Tensor) -> Tensor:
        return self.turns[actions[:, -TURN_ACTIONS:].unbind(1)]

    def perceive(self, memory: Tensor, context: Context) -> Belief:
        age, changes, flat, ring = memory.split(self._memory_parts, 1)
        return self._believe(
            context,
            age,
            changes,
            functools.partial(self.ring.cell.step, state=ring),
            functools.partial(self.flat.step, state=flat),
        )

    def beliefs(self, context: Context, changes: Tensor, lengths: list[int]) -> Belief:
        """`perceive` for every step of several episodes at once, whose steps come end to end."""
        age = torch.cat([torch.arange(length, device=changes.device) for length in lengths])
        cells = (functools.partial(c.unroll, first=age == 0) for c in (self.ring.cell, self.flat))
        return self._believe(
            context, age[:, None].float(), one_step_later(changes, lengths), *cells
        )

    def remember(self, belief: Belief, changes: Tensor) -> Tensor:
        age, _, flat, ring = belief.memory.split(self._memory_parts, 1)
        return torch.cat([age + 1, changes, flat, ring], 1)

    def memories(self, context: Context, changes: Tensor, lengths: list[int]) -> Tensor:
        after = self.remember(self.beliefs(context, changes, lengths), changes)
        return one_step_later(after, lengths)

    def sample_arrivals(self, belief: Belief, uniform: Tensor, temperature: float) -> Tensor:
        return self.arrivals.sample(belief.detail, uniform, temperature)

    def _believe(
        self, context: Context, age: Tensor, changes: Tensor, ring_cell: Recur, flat_cell: Recur
    ) -> Belief:
        dtype = self.mix.weight.dtype
        columns = self.column(to_columns(context.latents[:, -1].to(dtype)))
        clocks = (-age / 2 ** torch.arange(1, _CLOCKS + 1, device=age.device)).exp()
        x = self.happened(changes) + self.clock(clocks.to(dtype))

        # Older actions would tell who is playing, and a good player's luck would rub off on any.
        actions = self.actions(context.actions[:, -TURN_ACTIONS:])
        target, sights, bearings = self.aim(context.objects, self.intent(actions))

        # The last step's changes go to the sector ahead, where a shot lands.
        sights = torch.cat([sights, self.sight(columns), self.ahead(changes)[:, None]], 1)
        fixed = F.pad(self.column_bearings, (0, 1)).expand(len(bearings), -1)
        bearings = context.heading[:, None] + torch.cat([bearings, fixed], 1)
        now = self.broadcast(x)[:, None]
        sectors = ring_cell(self.ring.spread(sights, bearings) + now)
        ring = sectors.to(dtype)

        threats = F.gelu(self.threat(ring + now))
        x = x + self.threats(torch.cat([threats.sum(1) / 8, threats.amax(1), target], 1))
        x = x + self.screen(columns.flatten(1)) + self.counters(without_kills(context.counters))
        flat = flat_cell(F.layer_norm(x, x.shape[1:]))
        x = x + actions
        x = x + self.mix(F.gelu(x))
        summary = x + self.recall(torch.cat([F.gelu(x), self.drop(flat.to(dtype))], 1))

        memory = torch.cat([age, changes, flat, sectors.flatten(1)], 1)
        return Belief(summary, self._slots(context, ring, summary), memory)

    def _slots(self, context: Context, ring: Tensor, summary: Tensor) -> Tensor:
        """[B, slots, D]: what is known of each direction that the next frame will show."""
        sweep = self.turn(context.actions)[:, None] + self.slot_bearings  # from today's heading
        around = self.neighbours(torch.cat([ring.roll(1, 1), ring, ring.roll(-1, 1)], 2))
        x = self.ring.read(around, context.heading[:, None] + sweep) + self.slot
        x = x + self.sweep(sweep % FULL_TURN * _SWEEP_BINS // FULL_TURN)
        return F.gelu(x + self.slot_summary(F.gelu(summary))[:, None])
