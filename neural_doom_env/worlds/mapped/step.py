"""One step of a batch of games: walk, sense, decide, and move."""

import itertools
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from neural_doom_env.kernels.fields import (
    FOCUS,
    LONG_AGO,
    OBJECT,
    OBJECT_EVENT,
    PLAYER,
    SHIFT,
    SKILLS,
    TARGETS,
)
from neural_doom_env.kernels.launchers import choose_all, move_all, sense_all, walk_all
from neural_doom_env.worlds.mapped.dynamics import (
    OBJECT_CHOICES,
    PLAYER_CHOICES,
    BaseDynamics,
    Tokens,
)
from neural_doom_env.worlds.mapped.rules import Rules, Vocabulary
from neural_doom_env.worlds.mapped.state import Events, Games, Maps, Senses

# For each choice: which of the Events it fills, and from which column.
_COLUMNS = {
    name: (table, column)
    for table, choices in enumerate((PLAYER_CHOICES, OBJECT_CHOICES))
    for name, column in zip(choices, itertools.accumulate([0, *choices.values()]), strict=False)
}
_TARGETS = np.arange(1 + TARGETS, dtype=np.float32)[:, None]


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


def tokens_of(
    senses: Senses, games: Games
) -> tuple[Tokens, tuple[np.ndarray, ...], tuple[np.ndarray, ...]]:
    """Only those that stand for something; and where they were, of objects and of sectors."""
    objects, movers = np.nonzero(senses.focus >= 0), np.nonzero(senses.movers >= 0)
    parts = (
        *(senses.player_codes, senses.player_numbers),
        *(objects[0], senses.object_codes[objects], senses.object_numbers[objects]),
        *(senses.mover_codes[movers], senses.mover_numbers[movers]),
        games.player[:, [PLAYER.x, PLAYER.y, PLAYER.now]] - np.array([0, 0, LONG_AGO], np.float32),
        games.objects[objects[0], senses.focus[objects]][:, [OBJECT.x, OBJECT.y, OBJECT.lives]],
    )
    return Tokens(*map(torch.from_numpy, parts)), objects, movers


class Sampled:
    """Choices, drawn into `events`. It keeps what a forecast needs."""

    vectors: list[Tensor]  # the player's and the objects'

    def __init__(
        self, dynamics: BaseDynamics, games: Games, senses: Senses, dice: Dice, events: Events
    ) -> None:
        self._dynamics, self._dice, self._events = dynamics, dice, events
        self.tokens, self.objects, movers = tokens_of(senses, games)
        self.chances = dict[str, Tensor]()
        players = np.arange(len(dice.seeds)), np.zeros_like(dice.seeds)
        self._where = [  # each choice of each token has a random number of its own
            np.stack([rows, places, (first + places) * len(OBJECT_EVENT)], 1)
            for (rows, places), first in ((players, 0), (self.objects, 1), (movers, 1 + FOCUS))
        ]

    def among(self, name: str, logits: Tensor) -> Tensor:
        self.chances[name] = logits  # once the kernel has been at them
        return self._choose(logits, self._dynamics.options(name).numpy(), *_COLUMNS[name])

    def shift(self, targets: Tensor, speeds: Tensor) -> None:
        self._choose(targets, _TARGETS, 2, SHIFT.target)
        self._choose(speeds, self._dynamics.speeds.numpy()[:, None], 2, SHIFT.speed)

    def _choose(self, logits: Tensor, options: np.ndarray, table: int, column: int) -> Tensor:
        where, chosen = self._where[table], np.empty(len(logits), np.int64)
        choose_all(logits.numpy(), options, where, self._dice, self._events[table], column, chosen)
        return torch.from_numpy(chosen)


@torch.inference_mode()
def step(
    dynamics: BaseDynamics,
    rules: Rules,
    maps: Maps,
    games: Games,
    presses: np.ndarray,
    dice: Dice,
    senses: Senses,
    events: Events,
) -> Sampled:
    """In place. `presses` are [B, BUTTON]; `senses` and `events` are overwritten."""
    walk_all(maps, rules, games, presses)
    sense_all(maps, rules, games, senses)
    choices = Sampled(dynamics, games, senses, dice, events)
    blame, *choices.vectors = dynamics(choices.tokens, choices)
    events.objects[*choices.objects, OBJECT_EVENT.blame] = blame.numpy()
    move_all(maps, rules, games, senses, events)
    return choices
