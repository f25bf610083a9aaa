"""From a scenario to its script: record, count what can be counted, and fit the rest."""

from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from neural_doom_env.data.telemetry import Telemetry
from neural_doom_env.game.config_file import Game
from neural_doom_env.kernels.fields import COUNTER, LINE
from neural_doom_env.training import loop
from neural_doom_env.training.mapped.episode import Episode, each
from neural_doom_env.training.mapped.examples import Examples
from neural_doom_env.training.mapped.scripts import kinds as new_kinds
from neural_doom_env.training.mapped.scripts.arrivals import measure_arrivals
from neural_doom_env.training.mapped.scripts.examples import (
    examples_of,
    in_its_terms,
    note_shots,
    size_harms,
)
from neural_doom_env.training.mapped.scripts.recording import Recorder, record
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
from neural_doom_env.worlds.mapped.terms import terms_of

_BATCH_SIZE, _LEARNING_RATE = 256, 0.005
_SPREAD = 0.1  # of a weight's change, before any recording is seen
_HELD_OUT, _JUDGED = 10, 4096  # one episode in so many; and steps that are drawn from those
_SHARES = (1.0, 0.8, 0.6, 0.4, 0.2)
_FILM_SHARE = 20  # one real step in so many is kept for new kinds' looks
_FIRST_FILM = 2**19  # its number


class Learned(NamedTuple):
    kinds: dict[str, NewKind]
    dynamics: ScriptDynamics
    changes: Changes
    script: Script
    real_steps: int
    goals: int  # episodes that the script ended


class ScriptStage(DynamicsStage):
    name = "script"

    def __init__(
        self,
        dynamics: ScriptDynamics,
        examples: tuple[Examples, Examples],
        referee: Referee,
        features: Tensor,
        outcomes: Tensor,
    ) -> None:
        super().__init__(dynamics, *examples)
        self.referee, self._features, self._outcomes = referee, features, outcomes

    def batch(self, size: int, rng: np.random.Generator, validation: bool) -> Any:
        rows = torch.from_numpy(rng.integers(len(self._outcomes), size=4 * size))
        return super().batch(size, rng, validation), self._features[rows], self._outcomes[rows]

    def forward(self, batch: Any) -> dict[str, Tensor]:
        dynamics: Any = self.dynamics
        losses = self.score(*batch[0])[0]
        losses["referee"] = F.cross_entropy(self.referee(batch[1]), batch[2])
        losses["change"] = dynamics.size() / (2 * _SPREAD**2 * len(self._outcomes))
        return losses | {"loss": torch.stack(list(losses.values())).sum()}

    @torch.no_grad()
    def temper(self) -> None:
        """Keep as much of the changes as the held-out episodes bear out. Where a script leaves
        Doom's monsters alone, the base knows them better than a short recording can."""
        dynamics: Any = self.dynamics
        batch = self._examples[1].batch(_JUDGED, np.random.default_rng(0), even=True)
        wholes = [(x, x.clone()) for x in dynamics.fine_changes()]

        def loss(share: float) -> float:
            for own, whole in wholes:
                own.copy_(share * whole)
            return float(sum(self.score(*batch)[0].values()))

        loss(min(_SHARES, key=loss))


def learn_script(
    base: Base, artist: Artist, game: Game, run: Path, budget: int, steps: int, seed: int
) -> Learned:
    """`game` is as its config has it."""
    terms = terms_of(game.scenario, has_script=True)
    with closing(Recorder(game, terms.skill, seed)) as recorder:
        recorded = record(recorder, run / "episodes", budget - budget // _FILM_SHARE)
    likes, filmed = _likes(base, artist, game, recorded, budget // _FILM_SHARE, seed)
    kinds = new_kinds.number_kinds(base, recorded, likes)
    base = with_kinds(base, kinds)
    dynamics: Any = base.dynamics
    episodes: list[Any] = in_its_terms(base, recorded)

    changes = new_kinds.measure_changes(base.rules_at(terms.skill), episodes)
    base = base._replace(rules=tuple(map(changes.to, base.rules)))
    arrivals = measure_arrivals(episodes)
    for episode in episodes:
        episode.infer_last_ends(base.rules_at(terms.skill))
    if arrivals.refills[0, COUNTER.bullets :].any():
        note_shots(base, episodes)
    cast = np.setdiff1d(each(episodes, lambda x: np.unique(x.kind)), [0]).astype(np.int32)
    torch.manual_seed(seed)
    dynamics.box.copy_(_box(episodes[0]))
    referee, features, outcomes = measure_referee(episodes, cast, dynamics.box, terms)

    training = [x for n, x in enumerate(episodes, 1) if n % _HELD_OUT]
    held = episodes[_HELD_OUT - 1 :: _HELD_OUT] or training
    size_harms(base, episodes)
    examples = examples_of(base, training), examples_of(base, held)
    stage = ScriptStage(dynamics, examples, referee, features, outcomes)
    schedule = Schedule(steps, _BATCH_SIZE, _LEARNING_RATE)
    loop.fit(stage, schedule, run, seed, loop.new_accelerator(cpu=True))
    stage.temper()

    own = count_slots(episodes), cast, collect_starts(episodes), arrivals, referee, dynamics.box
    goals = sum(x.header.ending == "exit" for x in episodes)
    script = Script(recorder.variables, *own)
    return Learned(kinds, dynamics, changes, script, len(outcomes) + filmed, goals)


def _likes(
    base: Base,
    artist: Artist,
    game: Game,
    recorded: Sequence[Telemetry],
    budget: int,
    seed: int,
) -> tuple[dict[str, tuple[int, int]], int]:
    """For each new kind but their corpses; and the real steps that it took to film them."""
    unknown = new_kinds.unknown_kinds(base, recorded)
    unknown = {x: own for x, own in unknown.items() if x not in (f"Dead{y}" for y in unknown)}
    if not unknown:
        return {}, 0
    with closing(Recorder(game, recorded[0].header.skill, seed, labels=True)) as recorder:
        films = recorder.films(_FIRST_FILM, budget)
    match = new_kinds.Matcher(base, artist, recorder.name, films)
    return {name: match(name, category) for name, category in unknown.items()}, budget


def _box(episode: Episode) -> Tensor:
    corners = episode.layout.lines[:, : LINE.front].reshape(-1, 2)
    low, high = corners.min(0), corners.max(0)
    return torch.from_numpy(np.stack([high + low, high - low + 1]) / 2)
