"""From a scenario's episodes to its script: count what can be counted, and fit the rest."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from accelerate import Accelerator
from torch import Tensor

from neural_doom_env.data.telemetry import Telemetry
from neural_doom_env.game.config_file import Game
from neural_doom_env.kernels.fields import COUNTER, LINE
from neural_doom_env.training import loop
from neural_doom_env.training.mapped.episode import Episode, each
from neural_doom_env.training.mapped.examples import Examples
from neural_doom_env.training.mapped.replay import note_shots
from neural_doom_env.training.mapped.scripts import kinds as new_kinds
from neural_doom_env.training.mapped.scripts.arrivals import measure_arrivals
from neural_doom_env.training.mapped.scripts.examples import (
    examples_of,
    in_its_terms,
    size_harms,
)
from neural_doom_env.training.mapped.scripts.recording import Watched
from neural_doom_env.training.mapped.scripts.starts import collect_starts, count_slots
from neural_doom_env.training.mapped.scripts.tallies import measure_referee
from neural_doom_env.training.mapped.trainer import DynamicsStage
from neural_doom_env.training.presets import Schedule
from neural_doom_env.worlds.mapped.artist import Artist
from neural_doom_env.worlds.mapped.scripts.dynamics import ScriptDynamics
from neural_doom_env.worlds.mapped.scripts.files import Changes, NewKind, with_kinds
from neural_doom_env.worlds.mapped.scripts.referee import Referee
from neural_doom_env.worlds.mapped.scripts.script import Script
from neural_doom_env.worlds.mapped.step import Base
from neural_doom_env.worlds.mapped.terms import BASE_VARIABLES, terms_of

_BATCH_SIZE, _LEARNING_RATE = 256, 0.005
_SPREAD = 0.06  # of a weight's change, before any recording is seen
_HELD_OUT = 25  # one episode in so many


class Lesson(NamedTuple):
    steps: int
    batch_size: int | None
    accumulate: int
    seed: int
    accelerator: Accelerator


class Earlier(NamedTuple):
    """A script to go on from."""

    kinds: dict[str, NewKind]
    base: Base
    changes: Changes
    script: Script
    real_steps: int


class Learned(NamedTuple):
    kinds: dict[str, NewKind]
    base: Base  # with its kinds, its rules and its dynamics
    changes: Changes
    script: Script


class ScriptStage(DynamicsStage):
    name = "script"

    def __init__(
        self,
        dynamics: ScriptDynamics,
        examples: tuple[Examples, Examples],
        referee: Referee,
        features: Tensor,
        outcomes: Tensor,
        evidence: int,
    ) -> None:
        """`evidence` is all the real steps that it has learned from."""
        super().__init__(dynamics, *examples)
        self.referee, self._features, self._outcomes = referee, features, outcomes
        self._evidence = evidence

    def batch(self, size: int, rng: np.random.Generator, validation: bool) -> Any:
        rows = torch.from_numpy(rng.integers(len(self._outcomes), size=4 * size))
        return super().batch(size, rng, validation), self._features[rows], self._outcomes[rows]

    def forward(self, batch: Any) -> dict[str, Tensor]:
        dynamics: Any = self.dynamics
        losses = self.score(*batch[0])[0]
        losses["referee"] = F.cross_entropy(self.referee(batch[1]), batch[2])
        losses["change"] = dynamics.size() / (2 * _SPREAD**2 * self._evidence)
        return losses | {"loss": torch.stack(list(losses.values())).sum()}


def learn_script(
    base: Base,
    artist: Artist,
    game: Game,
    map_name: str,
    recorded: Sequence[Telemetry],
    films: Iterable[Watched],
    earlier: Earlier | None,
    run: Path,
    lesson: Lesson,
) -> Learned:
    """`game` is as its config has it. The `films` are read only if it has new kinds. An `earlier`
    script that saw more real steps keeps all that is counted, and only its dynamics learn."""
    terms, steps = terms_of(game.scenario, has_script=True), sum(len(x.presses) for x in recorded)
    if earlier and lesson.steps and new_kinds.unknown_kinds(earlier.base, recorded):
        earlier = None
    if earlier:
        kinds, base = earlier.kinds, earlier.base
    else:
        likes = _likes(base, artist, map_name, recorded, films)
        base = with_kinds(base, kinds := new_kinds.number_kinds(base, recorded, likes))
    if earlier and not lesson.steps:
        rules = tuple(map(earlier.changes.to, base.rules))
        return Learned(kinds, base._replace(rules=rules), earlier.changes, earlier.script)
    wiser = earlier if earlier and earlier.real_steps > steps else None
    dynamics: Any = base.dynamics
    episodes: list[Any] = in_its_terms(base, recorded)

    usual = base.rules_at(terms.skill)
    changes = wiser.changes if wiser else new_kinds.measure_changes(usual, episodes)
    base = base._replace(rules=tuple(map(changes.to, base.rules)))
    arrivals = measure_arrivals(episodes)
    for episode in episodes:
        episode.infer_last_ends(base.rules_at(terms.skill))
    if arrivals.refills[0, COUNTER.bullets :].any():
        note_shots(base, episodes)
    cast = np.setdiff1d(each(episodes, lambda x: np.unique(x.kind)), [0]).astype(np.int32)
    torch.manual_seed(lesson.seed)
    dynamics.box.copy_(_box(episodes[0]))
    referee, features, outcomes = measure_referee(episodes, cast, dynamics.box, terms)

    training = [x for n, x in enumerate(episodes, 1) if n % _HELD_OUT]
    held = episodes[_HELD_OUT - 1 :: _HELD_OUT] or training
    if not earlier:
        size_harms(base, episodes)
    examples = examples_of(base, training), examples_of(base, held)
    evidence = max(steps, earlier.real_steps if earlier else 0)
    stage = ScriptStage(dynamics, examples, referee, features, outcomes, evidence)
    schedule = Schedule(lesson.steps, lesson.batch_size or _BATCH_SIZE, _LEARNING_RATE)
    loop.fit(stage, schedule, run, lesson.seed, lesson.accelerator, lesson.accumulate)

    variables = tuple(x for x in game.scenario.variables if x not in BASE_VARIABLES)
    own = count_slots(episodes), cast, collect_starts(episodes), arrivals, referee, dynamics.box
    return Learned(kinds, base, changes, wiser.script if wiser else Script(variables, *own))


def _likes(
    base: Base,
    artist: Artist,
    map_name: str,
    recorded: Sequence[Telemetry],
    films: Iterable[Watched],
) -> dict[str, tuple[int, int]]:
    """For each new kind but their corpses."""
    unknown = new_kinds.unknown_kinds(base, recorded)
    unknown = {x: own for x, own in unknown.items() if x not in (f"Dead{y}" for y in unknown)}
    if not unknown:
        return {}
    match = new_kinds.Matcher(base, artist, map_name, list(films))
    return {name: match(name, category) for name, category in unknown.items()}


def _box(episode: Episode) -> Tensor:
    corners = episode.layout.lines[:, : LINE.front].reshape(-1, 2)
    low, high = corners.min(0), corners.max(0)
    return torch.from_numpy(np.stack([high + low, high - low + 1]) / 2)
