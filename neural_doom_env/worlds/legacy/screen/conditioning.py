"""What the reward head and the denoiser are told about a step, and how they embed it."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from neural_doom_env.scenario import COUNTERS, KILLS

SLOTS_PER_COLUMN = 2  # an object's arrival is placed to half a latent cell

_NOTHING = torch.zeros(0)


class Context(NamedTuple):
    """What is known before a step. Oldest first; an episode's first frame pads its past."""

    latents: Tensor  # [B, K, C, H, W]
    actions: Tensor  # [B, A], ending with this step's; `num_actions` stands for "none yet"
    counters: Tensor  # [B, 3]
    heading: Tensor  # [B]: on a level's map; in an arena, the turn since the first frame
    objects: Tensor  # [B, most objects, FIELDS]: those in view
    place: Tensor = _NOTHING  # [B, PLACE_FIELDS] in a world with an atlas, and otherwise [B, 0]


class Events(NamedTuple):
    """What happens in a step. It is sampled first, and then drawn."""

    changes: Tensor  # [B, 3], to the counters
    arrivals: Tensor  # [B, slots]: the class of an object that comes into view there, or 0
    objects: Tensor  # [B, K, FIELDS]: where the objects in view end up
    place: Tensor = _NOTHING  # [B, PLACE_FIELDS], after it. These two are empty without an atlas
    scenery: Tensor = _NOTHING  # [B, C, H, W]: the atlas's sketch of the view after the step
    verdict: tuple[Tensor, ...] = ()  # the referee's, in a world that has one


class SlotEmbedding(nn.Module):
    """Indices [..., slots] -> [..., width]: the sum of one table's row for each slot."""

    def __init__(self, slots: int, classes: int, width: int) -> None:
        super().__init__()
        self.classes = classes
        self.table = nn.Embedding(slots * classes, width)
        nn.init.normal_(self.table.weight, std=slots**-0.5)

    def forward(self, indices: Tensor) -> Tensor:
        offsets = torch.arange(
            0, indices.shape[-1] * self.classes, self.classes, device=indices.device
        )
        return self.table(indices + offsets).sum(-2)


class CounterEmbedding(nn.Module):
    """Counters or their changes [..., 3] -> [..., width]. Zero stands well apart from one."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.project = nn.Linear(4 * len(COUNTERS), width)

    def forward(self, values: Tensor) -> Tensor:
        x = values.to(self.project.weight.dtype)
        return self.project(torch.cat([x / 50, x.asinh() / 2, x.clamp(0, 1), x.clamp(-1, 0)], -1))


def without_kills(counters: Tensor) -> Tensor:
    """The score is not in the picture, so the denoiser never sees it."""
    return counters * (torch.arange(len(COUNTERS), device=counters.device) != KILLS)


def to_columns(latents: Tensor) -> Tensor:
    """[B, ..., W] -> [B, W, D]: one token for each column of the screen."""
    return latents.flatten(1, -2).transpose(1, 2).contiguous()  # or a Linear copies its weights


def look_up(table: Tensor, indices: Tensor) -> Tensor:
    """`table.take(indices)`, which the `mps` device lacks."""
    return table.flatten().index_select(0, indices.flatten()).view_as(indices)
