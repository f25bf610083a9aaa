"""One step of a batch of games: walk, sense, decide, and move."""

import itertools
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from neural_doom_env.kernels.fields import FOCUS, OBJECT_EVENT, SHIFT, SKILLS
from neural_doom_env.kernels.launchers import choose_all, move_all, sense_all, walk_all
from neural_doom_env.kernels.networks.dynamics import GROUP, SCRATCH_TABLES, decide_all
from neural_doom_env.kernels.networks.products import scratch
from neural_doom_env.worlds.mapped.dynamics import (
    OBJECT_CHOICES,
    PLAYER_CHOICES,
    BaseDynamics,
    Tokens,
)
from neural_doom_env.worlds.mapped.packing import packed_dynamics
from neural_doom_env.worlds.mapped.rules import Rules, Vocabulary
from neural_doom_env.worlds.mapped.state import Events, Games, Maps, Senses

# For each choice: which of the Events it fills, and from which column.
_COLUMNS = {
    name: (table, column)
    for table, choices in enumerate((PLAYER_CHOICES, OBJECT_CHOICES))
    for name, column in zip(choices, itertools.accumulate([0, *choices.values()]), strict=False)
} | {"target": (2, SHIFT.target), "speed": (2, SHIFT.speed)}


class Base(NamedTuple):
    vocabulary: Vocabulary
    rules: tuple[Rules, ...]
    dynamics: BaseDynamics

    def rules_at(self, skill: int) -> Rules:
        return self.rules[SKILLS[skill]]


class Dice(NamedTuple):
    """[B]"""

    seeds: np.ndarray
    draws: np.ndarray
    temperatures: np.ndarray


def _places(table: Any) -> tuple[Any, ...]:
    """The games and places of its tokens. A GPU takes them all, since to count them would wait."""
    if isinstance(table, np.ndarray):
        return tuple(map(np.ascontiguousarray, np.nonzero(table >= 0)))
    every = torch.arange(table.numel(), device=table.device)
    return every // table.shape[1], every % table.shape[1]


def tokens_of(senses: Senses) -> tuple[Tokens, tuple[Any, ...], tuple[Any, ...]]:
    """With where they were, of objects and of sectors."""
    objects, movers = _places(senses.focus), _places(senses.movers)
    parts = (
        *(senses.player_codes, senses.player_numbers),
        *(objects[0], senses.object_codes[objects], senses.object_numbers[objects]),
        *(senses.mover_codes[movers], senses.mover_numbers[movers]),
        *(senses.player_places, senses.object_places[objects]),
    )
    return Tokens(*map(torch.as_tensor, parts)), objects, movers


class Sampled:
    """The torch module's choices, drawn into `events`. It keeps what a forecast needs."""

    def __init__(self, dynamics: BaseDynamics, senses: Senses, dice: Dice, events: Events) -> None:
        self._dynamics, self._dice, self._events = dynamics, dice, events
        self.tokens, objects, movers = tokens_of(senses)
        self.chances = dict[str, Tensor]()
        games = torch.arange(len(dice.seeds), device=self.tokens.player_codes.device)
        self._where = (games, 0 * games, 0), (*objects, 1), (*movers, 1 + FOCUS)
        blame, *self.vectors = dynamics(self.tokens, self)  # the player's and the objects'
        places = tuple(map(torch.as_tensor, objects))
        torch.as_tensor(events.objects)[..., OBJECT_EVENT.blame][places] = blame

    def among(self, name: str, logits: Tensor) -> Tensor:
        (table, column), options = _COLUMNS[name], self._dynamics.options(name)
        chosen, own = logits.new_empty(len(logits), dtype=torch.int64), self._where[table]
        choose_all(logits, options, own, self._dice, self._events[table], column, chosen)
        self.chances[name] = logits  # now that the kernel has been at them
        return chosen

    def shift(self, targets: Tensor, speeds: Tensor) -> None:
        self.among("target", targets)
        self.among("speed", speeds)


def _decide(dynamics: BaseDynamics, senses: Senses, dice: Dice, events: Events) -> None:
    net, rows = packed_dynamics(dynamics), min(GROUP, len(dice.seeds)) * FOCUS
    tables = scratch(SCRATCH_TABLES, rows, net.widest)
    decide_all(net, senses, dice, events, tables, np.empty((3, rows, 3), np.int64))


def step(
    dynamics: BaseDynamics,
    rules: Rules,
    maps: Maps,
    games: Games,
    presses: np.ndarray,
    dice: Dice,
    senses: Senses,
    events: Events,
    in_torch: bool = False,
) -> Sampled | None:
    """In place. `presses` are [B, BUTTON]; `senses` and `events` are overwritten. Tensors need the
    network to run `in_torch`, and so does a forecast."""
    walk_all(maps, rules, games, presses)
    sense_all(maps, rules, games, senses)
    with torch.no_grad():
        decided = (Sampled if in_torch else _decide)(dynamics, senses, dice, events)
    move_all(maps, rules, games, senses, events)
    return decided
