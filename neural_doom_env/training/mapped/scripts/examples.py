"""A script's recording, as the base senses it."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from neural_doom_env.data.telemetry import Telemetry
from neural_doom_env.kernels.fields import TARGETS
from neural_doom_env.support.jobs import shares
from neural_doom_env.training.mapped.episode import Episode, each
from neural_doom_env.training.mapped.examples import Examples, replay_tables
from neural_doom_env.training.mapped.outcomes import Outcomes
from neural_doom_env.training.mapped.pictures.retelling import kinds_of
from neural_doom_env.training.mapped.scripts.episode import ScriptEpisode
from neural_doom_env.training.mapped.trainer import Recorded
from neural_doom_env.worlds.mapped.dynamics import BaseDynamics
from neural_doom_env.worlds.mapped.step import Base

_SHARE = 128  # episodes that are replayed side by side
_FORESEEN = 0.05  # the least chance that the base gave a harm that it saw coming
_JUDGED = 2**13  # steps
_SOME, _SAME = 20, 1.3  # wounds; and a ratio of their sizes that the network itself makes up for


def in_its_terms(base: Base, recorded: Sequence[Telemetry]) -> list[ScriptEpisode]:
    kinds = kinds_of(base, recorded)
    return [ScriptEpisode(x, kinds) for x in recorded]


def examples_of(base: Base, episodes: Sequence[Episode]) -> Examples:
    options = {x: base.dynamics.options(x).numpy() for x in base.dynamics.out}
    alike = shares(sorted(episodes, key=lambda x: len(x.presses)), _SHARE)
    return Examples([x for own in alike for x in replay_tables(own, base.rules, options)])


class _Harms(Recorded):
    """For the steps with a harm that the base saw coming: its size, and the size expected."""

    def among(self, name: str, logits: Tensor) -> Tensor:
        chosen = super().among(name, logits)
        if name == "harm":
            rows = (chosen > 0) & (logits[:, 0].exp() < 1 - _FORESEEN)
            self.real, self.expected = chosen[rows], logits[rows, 1:].softmax(1)
        return chosen


@torch.no_grad()
def _harm_factor(dynamics: BaseDynamics, examples: Examples) -> float:
    """How much harder the player is hit than in Doom itself."""
    tokens, truths = examples.batch(_JUDGED, np.random.default_rng(0), even=True)
    dynamics(tokens, seen := _Harms(truths, tokens.mover_numbers[:, :TARGETS], dynamics.speeds))
    sizes = dynamics.options("harm")[:, 0]
    if len(seen.real) * min(len(examples) / _JUDGED, 1) < _SOME:
        return 1
    factor = float(sizes[seen.real].sum() / (seen.expected @ sizes[1:]).sum())
    return factor if max(factor, 1 / factor) > _SAME else 1


def size_harms(base: Base, episodes: Sequence[Episode]) -> None:
    """Scale the sizes among which it chooses, and move each to the mean of those it stands for."""
    sizes = base.dynamics.options("harm")[:, 0].numpy()
    sizes *= _harm_factor(base.dynamics, examples_of(base, episodes[: len(episodes) // 2 + 1]))
    harms = each(episodes, lambda x: Outcomes(x, base.rules).values["harm"][:, 0])
    harms = harms[(harms > 0) & (harms < 2 * sizes[-1])]
    nearest = abs(harms[:, None] - sizes[1:]).argmin(1) + 1
    for option in np.unique(nearest):
        sizes[option] = harms[nearest == option].mean()
    sizes[1:] = sizes[1:].round().clip(1)
