"""Every step of some recordings, as the network senses it and with what came of it; kept small."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from neural_doom_env.data import telemetry
from neural_doom_env.kernels.fields import (
    CAUSES,
    LAUNCHER,
    MOVER_CODES,
    OBJECT_CODES,
    PLAYER_CODES,
    SKILLS,
    WEAPON_CLOCK,
    columns,
)
from neural_doom_env.training.mapped.episode import UNKNOWN, Episode
from neural_doom_env.training.mapped.outcomes import Outcomes
from neural_doom_env.training.mapped.replay import Replay, Truths
from neural_doom_env.worlds.mapped.dynamics import Tokens
from neural_doom_env.worlds.mapped.rules import Rules

Tables = dict[str, np.ndarray]

_OF_STEPS = ("player_codes", "player_numbers", "player_places", "player")
_OF_OBJECTS = ("object_codes", "object_numbers", "object_places", "objects")
_OF_MOVERS = ("mover_codes", "mover_numbers", "shifts")
_PLAYER, _OBJECT, _MOVER = (columns(" ".join(x)) for x in (PLAYER_CODES, OBJECT_CODES, MOVER_CODES))


class Terms(NamedTuple):
    """In which a recording is put."""

    kinds: list[tuple[str, str]]
    rules: tuple[Rules, ...]
    options: Tables


def replayed(paths: list[Path], terms: Terms) -> Tables:
    """Without any episode that has a kind too rare to be among the terms."""
    recorded = (x for x in map(telemetry.load, paths) if set(x.header.kinds) <= set(terms.kinds))
    episodes = [Episode(x, terms.kinds) for x in recorded]
    parts = replay_tables(episodes, terms.rules, terms.options)
    levels = [x.header.level for x in episodes]
    return _joined(parts) | {
        "line_specials": np.unique([x.special for level in levels for x in level.lines]),
        "sector_specials": np.unique([x.special for level in levels for x in level.sectors]),
    }


def replay_tables(
    episodes: Sequence[Episode], rules: tuple[Rules, ...], options: Tables
) -> list[Tables]:
    parts = list[Tables]()
    for skill, own_rules in enumerate(rules):
        if own := [x for x in episodes if SKILLS[x.header.skill] == skill]:
            replay = Replay(own, own_rules)
            labels = [Outcomes(x, rules).labels(options) for x in replay.episodes]
            parts += (_packed(*x[1:]) for x in replay.examples(labels, options))
    return parts


def _packed(tokens: Tokens, truths: Truths) -> Tables:
    tables = {name: x.numpy() for name, x in tokens._asdict().items()}
    counts = np.bincount(tables.pop("object_games"), minlength=len(truths.player))
    small = {k: x.astype(np.int16 if "codes" in k else np.float16) for k, x in tables.items()}
    return small | truths._asdict() | {"counts": counts}


def _joined(parts: list[Tables]) -> Tables:
    """It empties them as it goes, so that little is held twice."""
    return {name: np.concatenate([x.pop(name) for x in parts]) for name in list(parts[0])}


class Examples:
    """A step's objects are a run of rows. Sectors depend on neither, so they are drawn apart.

    Rare situations are drawn more often. That goes by what is sensed, and so biases no chance. A
    further draw for the player's sake hides what its objects did, or that would be learned by rote.
    """

    def __init__(self, parts: list[Tables]) -> None:
        self.tables = tables = _joined(parts)
        self._firsts, codes = np.r_[0, tables["counts"].cumsum()], tables["player_codes"]
        crosses = self._any(tables["object_codes"][:, _OBJECT.crossing] > 1)
        may_hit = self._any(tables["object_codes"][:, _OBJECT.rival] > 0)
        may_hit &= codes[:, _PLAYER.shot] // WEAPON_CLOCK >= LAUNCHER
        plain = np.where(tables["counts"], 1, 0.4) + 2 * crosses + 15 * may_hit
        steps = plain + 4 * codes[:, [_PLAYER.used, _PLAYER.crossed]].any(1)
        steps += codes[:, _PLAYER.asked] > 0
        floors = codes[:, _PLAYER.ground] * len(SKILLS) + codes[:, _PLAYER.skill]
        may_burn = (codes[:, _PLAYER.ground] > 0) & (codes[:, _PLAYER.ground] % 8 == 0)
        steps += 400 * may_burn * np.bincount(floors)[floors] ** -0.5
        cause, starter = (tables["mover_codes"][:, x] for x in (_MOVER.cause, _MOVER.starter))
        alike = np.where(cause, cause, CAUSES + starter)
        movers = np.bincount(alike)[alike] ** -0.5 * np.where(cause, 4, 1)
        self._sums, self._shown = (steps.cumsum(), movers.cumsum()), plain / steps

    def _any(self, of_objects: np.ndarray) -> np.ndarray:
        """For each step, whether any of its objects is so."""
        return np.diff(np.r_[0, of_objects.cumsum()][self._firsts]) > 0

    def __len__(self) -> int:
        return len(self.tables["counts"])

    def batch(
        self, size: int, rng: np.random.Generator, even: bool = False
    ) -> tuple[Tokens, Truths]:
        """With `even`, every step is as likely."""
        steps, movers = (
            sums.searchsorted(rng.random(size * bool(len(sums))) * sums[-1:].sum())
            for sums in self._sums
        )
        steps = rng.integers(len(self), size=size) if even else steps
        counts = self.tables["counts"][steps]
        games = np.repeat(np.arange(size), counts)
        objects = np.arange(counts.sum()) + (self._firsts[steps] + counts - counts.cumsum())[games]
        parts: dict[str, Any] = {"object_games": torch.from_numpy(games)}
        for names, rows in ((_OF_STEPS, steps), (_OF_OBJECTS, objects), (_OF_MOVERS, movers)):
            parts |= {name: _widened(self.tables[name][rows]) for name in names}
        is_hidden = rng.random(size) * (not even) > self._shown[steps]
        parts["objects"][torch.from_numpy(is_hidden[games])] = UNKNOWN
        return Tokens(*map(parts.__getitem__, Tokens._fields)), Truths(
            *(parts[name] for name in Truths._fields)
        )


def _widened(table: np.ndarray) -> Tensor:
    x = torch.from_numpy(table)
    return x.float() if x.is_floating_point() else x.int() if x.dtype == torch.int16 else x.long()
