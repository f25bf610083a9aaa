"""From recordings to a base: measure its rules, replay them into examples, and fit the network."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from accelerate import Accelerator
from torch import Tensor

from neural_doom_env.data import telemetry
from neural_doom_env.support.progress import progress, status
from neural_doom_env.training import loop
from neural_doom_env.training.mapped.collect import SCENARIO
from neural_doom_env.training.mapped.episode import UNKNOWN, Episode, by_liveliness
from neural_doom_env.training.mapped.measure import measure_rules
from neural_doom_env.training.mapped.outcomes import Outcomes, find_options
from neural_doom_env.training.mapped.replay import Replay, Truths
from neural_doom_env.training.presets import Schedule
from neural_doom_env.worlds.mapped.dynamics import (
    NEVER,
    OBJECT_CHOICES,
    PLAYER_CHOICES,
    BaseDynamics,
    Tokens,
)
from neural_doom_env.worlds.mapped.rules import Rules, Vocabulary
from neural_doom_env.worlds.mapped.step import Base, buttons_of

WIDTH = 96
SKILLS = (2, 3, 4)  # they differ only in which things are there

_REPLAYED = 128  # episodes at once
_HELD_OUT = 25  # one episode in so many


class Examples:
    """Every step of some episodes, kept small. A step's objects and sectors are runs of rows."""

    def __init__(
        self,
        episodes: list[Episode],
        outcomes: list[Outcomes],
        rules: Rules,
        options: dict[str, np.ndarray],
    ) -> None:
        own, parts = dict(zip(episodes, outcomes, strict=True)), []
        episodes = sorted(episodes, key=lambda x: len(x.actions))
        with progress("Replaying", len(episodes)) as report:
            for first in range(0, len(episodes), _REPLAYED):
                replay = Replay(
                    episodes[first : first + _REPLAYED], rules, buttons_of(SCENARIO.actions)
                )
                labels = [own[x].labels(options) for x in replay.episodes]
                parts += [self._packed(*step) for step in replay.examples(labels, options)]
                report(first + len(labels), "")
        self._tables = {name: np.concatenate([x[name] for x in parts]) for name in parts[0]}
        self._firsts = {
            x: np.r_[0, self._tables[x].cumsum()] for x in ("object_games", "mover_games")
        }

    @staticmethod
    def _packed(tokens: Tokens, truths: Truths) -> dict[str, np.ndarray]:
        tables = {name: x.numpy() for name, x in tokens._asdict().items()}
        tables = {
            name: x.astype(np.float16 if x.dtype == np.float32 else np.int16)
            for name, x in tables.items()
        }
        counts = {
            x: np.bincount(tables[x], minlength=len(truths.player))
            for x in ("object_games", "mover_games")
        }
        return tables | counts | truths._asdict()

    def batch(self, size: int, rng: np.random.Generator) -> tuple[Tokens, Truths]:
        steps, rows, games = rng.integers(len(self._tables["player"]), size=size), {}, {}
        for name, firsts in self._firsts.items():
            counts = self._tables[name][steps]
            games[name] = np.repeat(np.arange(size), counts)
            rows[name[0]] = (
                np.arange(counts.sum()) + (firsts[steps] + counts - counts.cumsum())[games[name]]
            )
        rows |= {"p": steps, "g": rows["m"], "s": rows["m"]}

        def part(name: str) -> Any:
            x = torch.from_numpy(
                games[name] if name in games else self._tables[name][rows[name[0]]]
            )
            return (
                x.float()
                if x.is_floating_point()
                else x.int()
                if x.dtype == torch.int16
                else x.long()
            )

        return Tokens(*map(part, Tokens._fields)), Truths(*map(part, Truths._fields))


class Recorded:
    """Chooses what really happened, and sums each choice's loss."""

    def __init__(self, truths: Any) -> None:
        self._shifts, self._games, self.losses = (
            truths.shifts,
            len(truths.player),
            dict[str, Tensor](),
        )
        labels = (*truths.player.unbind(1), *truths.objects.unbind(1))
        self._labels = dict(zip(PLAYER_CHOICES | OBJECT_CHOICES, labels, strict=True))

    def among(self, name: str, logits: Tensor, options: Tensor) -> Tensor:
        if name in self._labels:
            labels = self._labels[name]
            loss = torch.nn.functional.cross_entropy(
                logits, labels, ignore_index=UNKNOWN, reduction="sum"
            )
            index = labels * (labels != UNKNOWN)
        else:  # a sector's options coincide until it nears a target, and any of them is right
            errors = (options - self._shifts.nan_to_num()[:, None]).abs().sum(-1)
            least, index = errors.min(1)
            right = logits.log_softmax(1).masked_fill(errors > least[:, None], NEVER).logsumexp(1)
            loss = -right[~self._shifts[:, 0].isnan()].sum()
        self.losses[name] = loss / self._games
        return index


class DynamicsStage(loop.Stage):
    name = "dynamics"

    def __init__(self, dynamics: BaseDynamics, training: Examples, validation: Examples) -> None:
        super().__init__()
        self.dynamics, self._examples = dynamics, (training, validation)

    def batch(self, size: int, rng: np.random.Generator, validation: bool) -> Any:
        return self._examples[validation].batch(size, rng)

    def forward(self, batch: tuple[Tokens, Truths]) -> dict[str, Tensor]:
        self.dynamics(batch[0], choices := Recorded(batch[1]))
        return choices.losses | {"loss": torch.stack(list(choices.losses.values())).sum()}


def train_base(paths: list[Path], schedule: Schedule, run: Path, seed: int) -> tuple[Base, int]:
    """-> it, and how many real steps it has seen."""
    with status("Measuring the recordings"):
        recorded = [telemetry.load(path) for path in paths]
        kinds = by_liveliness({kind for x in recorded for kind in x.header.kinds})
        episodes = [Episode(x, kinds) for x in recorded]
        rules = measure_rules(episodes, kinds, buttons_of(SCENARIO.actions))
        outcomes = [Outcomes(x, rules) for x in episodes]
        options = find_options(outcomes, episodes)
    is_held = np.arange(len(episodes)) % _HELD_OUT == 0
    training, validation = (
        Examples([episodes[n] for n in own], [outcomes[n] for n in own], rules, options)
        for own in map(np.flatnonzero, (~is_held, is_held))
    )
    torch.manual_seed(seed)
    dynamics = BaseDynamics({x: len(options[x]) for x in PLAYER_CHOICES | OBJECT_CHOICES}, WIDTH)
    for name, values in options.items():
        dynamics.get_buffer(name if name == "speeds" else f"{name}_options").copy_(
            torch.from_numpy(values)
        )
    loop.fit(
        DynamicsStage(dynamics, training, validation), schedule, run, seed, Accelerator(cpu=True)
    )
    levels = [x.header.level for x in episodes]
    vocabulary = Vocabulary(
        ("", *(name for name, _ in kinds)),
        tuple(sorted({x.special for level in levels for x in level.lines})),
        tuple(sorted({x.special for level in levels for x in level.sectors})),
        SKILLS,
    )
    return Base(vocabulary, rules, dynamics.requires_grad_(False)), sum(
        len(x.actions) for x in episodes
    )
