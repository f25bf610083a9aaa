"""From a step's sampled changes to its counters, its reward and its ending, in any world."""

import torch
from torch import Tensor

from neural_doom_env.manifest import Manifest
from neural_doom_env.scenario import AMMO, MOST_COUNT


class Ledger:
    def __init__(self, manifest: Manifest, device: torch.device) -> None:
        self.scenario = manifest.scenario
        self.most = torch.tensor(manifest.counter_limits, device=device)
        if not self.scenario.is_doom:
            self.most = self.most.float().where(self.most < MOST_COUNT, torch.inf)

    def settle(
        self,
        counters: Tensor,
        changes: Tensor,
        last_tics: Tensor | None = None,
        goal: Tensor | None = None,
    ) -> tuple[Tensor, Tensor]:
        """Add `changes` [B, 3] to `counters` in place -> reward [B], terminated [B]."""
        after = (counters + changes).minimum(self.most.maximum(counters))  # a context may be above
        if self.scenario.is_doom:
            after[:, AMMO].clamp_(min=0)
        outcome = self.scenario.outcome(counters, after, last_tics, goal)
        counters.copy_(after)
        return outcome
