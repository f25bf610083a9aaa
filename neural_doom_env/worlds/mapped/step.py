"""One step of a batch of games: walk, sense, decide, and move."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from neural_doom_env.buttons import Action
from neural_doom_env.kernels.fields import BUTTONS, FOCUS, MOVERS
from neural_doom_env.kernels.launchers import move_all, sense_all, walk_all
from neural_doom_env.worlds.mapped.dynamics import (
    OBJECT_CHOICES,
    PLAYER_CHOICES,
    BaseDynamics,
    Tokens,
)
from neural_doom_env.worlds.mapped.rules import Rules, Vocabulary
from neural_doom_env.worlds.mapped.state import Events, Games, Maps, Senses

UNIFORMS = len(PLAYER_CHOICES) + FOCUS * len(OBJECT_CHOICES) + MOVERS  # for each game, in a step

_COLDEST = 1e-6


class Base(NamedTuple):
    vocabulary: Vocabulary
    rules: Rules
    dynamics: BaseDynamics


def buttons_of(actions: tuple[Action, ...]) -> np.ndarray:
    """Each action's, as bits."""
    return np.array([sum(1 << BUTTONS.index(x) for x in action) for action in actions])


def tokens_of(senses: Senses) -> tuple[Tokens, tuple[np.ndarray, ...], tuple[np.ndarray, ...]]:
    """Only those that stand for something; and where they were, of objects and of sectors."""
    objects, movers = np.nonzero(senses.focus >= 0), np.nonzero(senses.movers >= 0)
    parts = (
        *(senses.player_codes, senses.player_numbers),
        *(objects[0], senses.object_codes[objects], senses.object_numbers[objects]),
        *(movers[0], senses.mover_codes[movers], senses.gaps[movers]),
    )
    return Tokens(*map(torch.from_numpy, parts)), objects, movers


class Sampled:
    """Each choice of each token has its own place in its game's `uniform` [B, UNIFORMS]."""

    def __init__(
        self,
        uniform: Tensor,
        temperature: Tensor,
        objects: tuple[np.ndarray, ...],
        movers: tuple[np.ndarray, ...],
    ) -> None:
        own, theirs, shifts = uniform.split(
            [len(PLAYER_CHOICES), FOCUS * len(OBJECT_CHOICES), MOVERS], 1
        )
        theirs, temperature = (
            theirs.unflatten(1, (FOCUS, -1)),
            temperature.clamp(min=_COLDEST)[:, None],
        )
        self._luck = dict[str, tuple[Tensor, Tensor]]()
        for names, numbers, heat in (
            (PLAYER_CHOICES, own, temperature),
            (OBJECT_CHOICES, theirs[objects], temperature[objects[0]]),
            (("shift",), shifts[movers][:, None], temperature[movers[0]]),
        ):
            self._luck |= {
                name: (x, heat) for name, x in zip(names, numbers.split(1, 1), strict=True)
            }

    def among(self, name: str, logits: Tensor, options: Tensor) -> Tensor:
        uniform, temperature = self._luck[name]
        sums = (logits / temperature).softmax(1).cumsum(1)
        return torch.searchsorted(sums, uniform * sums[:, -1:])[:, 0]


@torch.inference_mode()
def step(
    base: Base,
    maps: Maps,
    games: Games,
    buttons: np.ndarray,
    uniform: Tensor,
    temperature: Tensor,
    senses: Senses,
    events: Events,
) -> None:
    """In place. `buttons` and `temperature` are [B]; `senses` and `events` are overwritten."""
    walk_all(maps, base.rules, games, buttons)
    sense_all(maps, base.rules, games, senses)
    tokens, objects, movers = tokens_of(senses)
    choices = Sampled(uniform, temperature, objects, movers)
    own, theirs, shifts = base.dynamics(tokens, choices)
    events.player[:], events.objects[objects], events.shifts[movers] = (
        own.numpy(),
        theirs.numpy(),
        shifts.numpy(),
    )
    move_all(maps, base.rules, games, senses, events)
