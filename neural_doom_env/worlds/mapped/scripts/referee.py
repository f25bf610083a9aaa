"""A script's referee, as it is learned and stored. `kernels.scripts.referee` runs it."""

import numpy as np
import torch
from torch import Tensor, nn

from neural_doom_env.kernels.fields import KINDS
from neural_doom_env.kernels.scripts.referee import EVENTS, FEATURES, Ruling
from neural_doom_env.worlds.mapped.dynamics import Block

_WIDTH = 32


class Referee(nn.Module):
    weights: Tensor
    options: Tensor

    def __init__(self, kinds: int, tallies: int, outcomes: int) -> None:
        super().__init__()
        self.register_buffer("weights", torch.zeros(EVENTS + kinds, tallies))
        self.register_buffer("options", torch.zeros(outcomes, 1 + tallies))
        self.read = nn.Linear(FEATURES + 2 * kinds, _WIDTH)
        self.block, self.out = Block(_WIDTH), nn.Linear(_WIDTH, outcomes)

    def forward(self, features: Tensor) -> Tensor:
        """-> logits [N, outcomes]"""
        return self.out(self.block(self.read(features)))

    def ruling(self, cast: np.ndarray, box: Tensor) -> Ruling:
        roles = np.full(KINDS, -1, np.int32)
        roles[cast] = range(len(cast))
        own = self.read, self.block.wide, self.block.back, self.out
        layers = tuple(torch.cat([x.bias[None], x.weight.T]).numpy(force=True) for x in own)
        return Ruling(
            roles, box.numpy().ravel(), layers, self.weights.numpy(), self.options.numpy()
        )
