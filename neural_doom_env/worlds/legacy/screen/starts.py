"""The recorded states that episodes start from. Nothing else of a recording is in a world."""

from typing import NamedTuple

import torch
from torch import Tensor

from neural_doom_env.worlds.legacy.screen.boxes import FIELDS
from neural_doom_env.worlds.legacy.screen.conditioning import Context


class Start(NamedTuple):
    """A batch of states for a world to go on from."""

    latents: Tensor  # [N, K, C, H, W]
    actions: Tensor  # [N, A - 1]: the steps before, oldest first
    counters: Tensor  # [N, 3]
    memory: Tensor  # [N, M]: the reward head's
    heading: Tensor  # [N]
    objects: Tensor  # [N, most objects, FIELDS]
    place: Tensor  # [N, PLACE_FIELDS], or [N, 0] without an atlas

    def context(self, action: Tensor) -> Context:
        """What is known before the step that takes `action` [N]."""
        actions = torch.cat([self.actions, action[:, None]], 1)
        return Context(self.latents, actions, self.counters, self.heading, self.objects, self.place)


def unpack(tensors: dict[str, Tensor]) -> Start:
    count = len(tensors["memory"])  # headings and objects came with format 2, and places with 3
    return Start(
        tensors["latents"] * tensors["latent_step"].float(),
        tensors["actions"].long(),
        tensors["counters"].long(),
        tensors["memory"].float(),
        tensors.get("heading", torch.zeros(count)).long(),
        tensors.get("objects", torch.zeros(count, 0, FIELDS)).long(),
        tensors.get("place", torch.zeros(count, 0)),
    )
