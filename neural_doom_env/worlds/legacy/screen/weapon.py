"""When the weapon fires, from the last shots, pulls of the trigger and actions.

It is kept from the picture, in which a drawn pistol is too vague to tell when it can fire again.
"""

import torch
from torch import Tensor, nn

from neural_doom_env.scenario import AMMO
from neural_doom_env.worlds.legacy.screen.conditioning import Context

_ACTIONS = 3


class Weapon(nn.Module):
    def __init__(self, history: int, num_actions: int, width: int) -> None:
        super().__init__()
        self.classes = num_actions + 1
        self.layers = nn.Sequential(
            nn.Linear(history + _ACTIONS * self.classes + 1, width),
            nn.ReLU(),
            nn.Linear(width, width),
            nn.ReLU(),
            nn.Linear(width, width),
        )

    def forward(self, history: Tensor, context: Context) -> Tensor:
        """The last steps' shots and pulls [B, history] -> features [B, width]."""
        classes = torch.arange(self.classes, device=history.device)
        actions = (context.actions[:, -_ACTIONS:, None] == classes).flatten(1)
        flags = torch.cat([actions, context.counters[:, AMMO, None] <= 0], 1)
        return self.layers(torch.cat([history, 3 * flags.to(history.dtype)], 1))
