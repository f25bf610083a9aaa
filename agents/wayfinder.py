"""What a level's teacher is told and paid: the way to the exit, and the monsters that it can see.

The exit alone is too far to be found by chance. The way is planned from the map.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from neural_doom_env.evaluation.guide import Route
from neural_doom_env.objects import (
    GROUP,
    MISSILE,
    MONSTER,
    X,
    Z,
    direction,
    nearest,
    seen_along,
)

_BEHIND, _AHEAD = 6, 10  # points of the way, among which the player is sought
_LOOKS = (0, 3, 7)  # points that it is told of
_NEAREST, _OFF_THE_WAY = 10, 128
_POINT_WORTH, _HEALTH_WORTH, _EXIT_WORTH = 0.1, 0.03, 5  # in kills

HINTS = 4 * len(_LOOKS) + 3


class Wayfinder:
    def __init__(self, route: Route, games: int, device: torch.device) -> None:
        self.route, self.points = route, torch.tensor(route.points, device=device).float()
        self.targets = torch.cat([self.points[:-1, :2], self.points.new_tensor(route.switch)[None]])
        self.last = len(self.points) - 1
        self.here = torch.zeros(games, dtype=torch.int64, device=device)
        self.stuck, self.health = self.here.float(), self.here.float()

    def advance(self, info: dict[str, Any], went_on: Tensor, terminated: Tensor) -> Tensor:
        """Follow a step, or a reset where `went_on` [B] is 0 -> what the step is worth [B]."""
        steps = torch.arange(-_BEHIND, _AHEAD, device=self.here.device)
        near = (self.here[:, None] * went_on[:, None].long() + steps).clamp(0, self.last)
        distance, best = (self.points[near, :2] - info["pose"][:, None, :2]).norm(dim=-1).min(1)
        here = near.gather(1, best[:, None])[:, 0].where(distance < _OFF_THE_WAY, self.here)
        health = info["health"].clamp(min=0).float()
        worth = _POINT_WORTH * (here - self.here) + _HEALTH_WORTH * (health - self.health)
        self.stuck = (self.stuck + 1) * (here == self.here) * went_on
        self.here, self.health = here, health
        return (worth + _EXIT_WORTH * (terminated & (health > 0))) * went_on

    def hints(self, pose: Tensor) -> Tensor:
        """[B, HINTS]"""
        ahead = self.here[:, None] + self.here.new_tensor(_LOOKS)
        offsets = self.targets[ahead.clamp(max=self.last)] - pose[:, None, :2]
        seen = seen_along(offsets, direction(pose[:, None, 2].deg2rad())).flatten(1)
        clocks = torch.stack([self.here / self.last, self.stuck / 3, self.stuck / 12], 1)
        return torch.cat([seen / 24, seen / 96, clocks], 1).tanh()

    def in_sight(self, objects: Tensor, pose: Tensor) -> Tensor:
        """Rows as in `info` -> the near monsters and missiles that no wall hides."""
        group = objects[..., GROUP, None]
        rows = nearest(objects * ((group == MONSTER) | (group == MISSILE)), pose, _NEAREST)
        games = (x.numpy(force=True) for x in (self.here, pose, rows[..., X : Z + 1]))
        seen = np.array([self.route.sees(*x) for x in zip(*games, strict=True)])
        return rows * torch.from_numpy(seen).to(rows.device)[..., None]
