"""From the engine to a base's dynamics: record, measure its rules, replay, and fit the network."""

import functools
import itertools
import math
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from neural_doom_env.data import telemetry
from neural_doom_env.kernels.fields import FLOOR_TARGETS, NEVER, PLAYER_CODES, SKILLS, TARGETS
from neural_doom_env.support.jobs import run_jobs, shares
from neural_doom_env.training import loop
from neural_doom_env.training.mapped.collect import COUNTS, collect, episode_path
from neural_doom_env.training.mapped.episode import UNKNOWN, Episode, by_liveliness
from neural_doom_env.training.mapped.examples import Examples, Terms, replayed
from neural_doom_env.training.mapped.measure import measure_rules
from neural_doom_env.training.mapped.outcomes import Outcomes, find_options
from neural_doom_env.training.mapped.replay import Truths
from neural_doom_env.training.presets import Schedule
from neural_doom_env.worlds.mapped.dynamics import (
    OBJECT_CHOICES,
    PLAYER_CHOICES,
    BaseDynamics,
    Tokens,
    situations,
)
from neural_doom_env.worlds.mapped.rules import Vocabulary
from neural_doom_env.worlds.mapped.step import Base
from neural_doom_env.worlds.surprise import learn_the_usual

WIDTH = 96
_BATCH_SIZE, _LEARNING_RATE = 2048, 0.008
_WEIGHT_DECAY = 0.12  # with a tenth of it, the loss spikes and the held-out loss rises
_SHARE = 100  # episodes that a worker records or replays at a time
_MEASURED = 800  # the first of each kind give the rules
_HELD_OUT = 25  # one episode in so many
_USUAL_STEPS = 16  # batches of them


class Recorded:
    """Chooses what really happened, and sums each choice's loss."""

    def __init__(self, truths: Any, gaps: Tensor, speeds: Tensor) -> None:
        self._truths, self._gaps, self._speeds = truths, gaps, speeds
        labels = (*truths.player.unbind(1), *truths.objects.unbind(1))
        self._labels = dict(zip(PLAYER_CHOICES | OBJECT_CHOICES, labels, strict=True))
        self.losses = dict[str, Tensor]()

    def among(self, name: str, logits: Tensor) -> Tensor:
        labels = self._labels[name]
        loss = F.cross_entropy(logits, labels, ignore_index=UNKNOWN, reduction="sum")
        self.losses[name] = loss / len(self._truths.player)
        return labels * (labels != UNKNOWN)

    def shift(self, targets: Tensor, speeds: Tensor) -> None:
        """Options coincide until a sector nears its target, and any of the nearest is right."""
        truths, is_floor = self._truths.shifts, torch.arange(1 + TARGETS) <= FLOOR_TARGETS
        rise, lift = truths.nan_to_num()[..., None].unbind(1)
        own, other = rise.where(is_floor, lift)[..., None], lift.where(is_floor, rise)[..., None]
        shifts = F.pad(self._gaps, (1, 0))[..., None].clamp(-self._speeds, self._speeds)
        errors = (shifts - own).abs() + other.abs()
        is_right = errors <= errors.amin((1, 2), keepdim=True) + 0.01
        chances = [x.log_softmax(1).clamp(min=NEVER / 2).exp() for x in (targets, speeds)]
        right = torch.einsum("mt,mts,ms->m", chances[0], is_right.float(), chances[1]).log()
        self.losses["shift"] = -right[~truths[:, 0].isnan()].sum() / len(truths)


class DynamicsStage(loop.Stage):
    name = "dynamics"

    def __init__(self, dynamics: BaseDynamics, training: Examples, validation: Examples) -> None:
        super().__init__()
        self.dynamics, self._examples = dynamics, (training, validation)

    def batch(self, size: int, rng: np.random.Generator, validation: bool) -> Any:
        return self._examples[validation].batch(size, rng)

    def forward(self, batch: tuple[Tokens, Truths]) -> dict[str, Tensor]:
        losses = self.score(*batch)[0]
        return losses | {"loss": torch.stack(list(losses.values())).sum()}

    def score(self, tokens: Tokens, truths: Truths) -> tuple[dict[str, Tensor], Tensor, Tensor]:
        choices = Recorded(truths, tokens.mover_numbers[:, :TARGETS], self.dynamics.speeds)
        _, player, objects = self.dynamics(tokens, choices)
        return choices.losses, player, objects


def learn_dynamics(
    run: Path, scale: float, steps: int, workers: int, seed: int
) -> tuple[Base, int]:
    """-> it, and how many real steps were recorded."""
    terms, training, validation = _prepare(_record(run / "episodes", scale, workers), workers)
    schedule = Schedule(steps, _BATCH_SIZE, _LEARNING_RATE, _WEIGHT_DECAY)
    return train_base(terms, training, validation, schedule, run, seed), len(training) + len(
        validation
    )


def _record(folder: Path, scale: float, workers: int) -> list[list[Path]]:
    """Those of each kind."""
    folder.mkdir(exist_ok=True)
    numbers = {kind: range(math.ceil(count * scale)) for kind, count in COUNTS.items()}
    jobs = [
        functools.partial(collect, folder, x, own)
        for x in numbers
        for own in shares(numbers[x], _SHARE)
    ]
    run_jobs("Recording", jobs, workers)
    paths = ([episode_path(folder, kind, n) for n in own] for kind, own in numbers.items())
    return [[path for path in own if path.exists()] for own in paths]


def _prepare(kinds: list[list[Path]], workers: int) -> tuple[Terms, Examples, Examples]:
    """The examples are for training, and for validation."""
    measured = [path for own in kinds for path in own[:_MEASURED]]
    [terms] = run_jobs("Measuring", [functools.partial(measure_terms, measured)], workers)
    paths = list(itertools.chain(*kinds))
    held = paths[::_HELD_OUT]
    del paths[::_HELD_OUT]
    jobs = (
        [functools.partial(replayed, x, terms) for x in shares(own, _SHARE)]
        for own in (paths, held)
    )
    training, validation = (Examples(run_jobs("Replaying", own, workers)) for own in jobs)
    return terms, training, validation


def measure_terms(paths: list[Path]) -> Terms:
    recorded = [telemetry.load(path) for path in paths]
    kinds = by_liveliness({kind for x in recorded for kind in x.header.kinds})
    episodes = [Episode(x, kinds) for x in recorded]
    rules = measure_rules(episodes, kinds)
    return Terms(kinds, rules, find_options([Outcomes(x, rules) for x in episodes], episodes))


def train_base(
    terms: Terms, training: Examples, validation: Examples, schedule: Schedule, run: Path, seed: int
) -> Base:
    torch.manual_seed(seed)
    sizes = {name: len(terms.options[name]) for name in PLAYER_CHOICES | OBJECT_CHOICES}
    dynamics = BaseDynamics(sizes, WIDTH)
    for name, values in terms.options.items():
        own = dynamics.speeds if name == "speeds" else dynamics.options(name)
        own.copy_(torch.from_numpy(values))
    stage = DynamicsStage(dynamics, training, validation)
    loop.fit(stage, schedule, run, seed, loop.new_accelerator(cpu=True))
    dynamics.requires_grad_(False)
    usual = training.batch(_USUAL_STEPS * schedule.batch_size, np.random.default_rng(seed), True)
    learn_the_usual(dynamics, situations(*stage.score(*usual)[1:], usual[0]))

    skills = np.unique(training.tables["player_codes"][:, list(PLAYER_CODES).index("skill")])
    vocabulary = Vocabulary(
        ("", *(name for name, _ in terms.kinds)),
        tuple(np.unique(training.tables["line_specials"]).tolist()),
        tuple(np.unique(training.tables["sector_specials"]).tolist()),
        tuple(skill for skill, own in SKILLS.items() if own in skills),
    )
    return Base(vocabulary, terms.rules, dynamics)
