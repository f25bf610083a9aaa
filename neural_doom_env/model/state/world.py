"""A mapped world, and one step of it. It has no pictures, so it is seen as a state."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from neural_doom_env.errors import UserError
from neural_doom_env.kernels.fused import FusedKernels, Kernels
from neural_doom_env.manifest import Manifest, Sampling
from neural_doom_env.model.interface import View
from neural_doom_env.model.ledger import Ledger
from neural_doom_env.model.state.choices import Sampled
from neural_doom_env.model.state.dynamics import Dynamics
from neural_doom_env.model.state.games import (
    FACING,
    FIELDS,
    ID,
    KIND,
    PLACE,
    Games,
    after,
    begin,
    newcomers,
)
from neural_doom_env.objects import MOST_DETAILED, measure, nearest


@dataclasses.dataclass(eq=False)
class MappedWorld:
    manifest: Manifest
    dynamics: Dynamics
    starts: dict[str, Games]

    def start_from(self, context: Mapping[str, Any]) -> Games:
        raise UserError("a context is read from frames, and this world has no pictures")

    def check(self) -> None:
        """Raise ValueError if its parts do not fit each other."""
        config, scenario = self.dynamics.config, self.manifest.scenario
        if (config["num_actions"], config["frame_skip"]) != (
            len(scenario.actions),
            scenario.frame_skip,
        ) or not scenario.has_formula:
            raise ValueError("the dynamics are another game's")
        zeros = torch.zeros(1, 2), torch.zeros(1), torch.zeros(1, config["slots"], FIELDS)
        wanted = [(x.shape[1:], x.dtype) for x in begin(torch.zeros(1, 3).long(), *zeros)]
        for games in self.starts.values():
            kinds, counts = games.objects[..., KIND], {len(x) for x in games}
            if [(x.shape[1:], x.dtype) for x in games] != wanted or len(counts) > 1 or 0 in counts:
                raise ValueError("the start states have other shapes")
            if not ((kinds >= 0) & (kinds < config["num_kinds"])).all():
                raise ValueError("the start states have other kinds of object")

    def stepper(self, sampling: Sampling) -> "MappedStepper":
        return MappedStepper(self, sampling)


class MappedStepper:
    normals = 0

    def __init__(self, world: MappedWorld, sampling: Sampling) -> None:
        self.dynamics, self.temperature = world.dynamics, sampling.event_temperature
        self.manifest, self.uniforms = world.manifest, world.dynamics.random_numbers
        self.ledger = Ledger(world.manifest, world.dynamics.device)
        self.kernels: Kernels | FusedKernels = Kernels()

    def advance(
        self, games: Games, action: Tensor, uniform: Tensor, noise: Tensor
    ) -> tuple[Tensor, Tensor]:
        events = self.dynamics(games, action, Sampled(uniform, self.temperature))
        following = after(games, action, events, newcomers(games, events))
        for mine, new in zip(games[1:], following[1:], strict=True):
            mine.copy_(new)
        last_tics = events.last_tics.clamp(min=1)
        return self.ledger.settle(games.counters, events.changes, last_tics, events.last_tics > 0)

    def draw(self, games: Games, view: View) -> Tensor:
        if view != "state":
            self.manifest.check_draws("render()")
        return measure(*self._map(games), games.counters)

    def details(self, games: Games) -> dict[str, Tensor]:
        objects, pose = self._map(games)
        return {"pose": pose, "objects": nearest(objects, pose, MOST_DETAILED)}

    def drifting(self, games: Games) -> Tensor:
        return games.place

    def _map(self, games: Games) -> tuple[Tensor, Tensor]:
        """The objects [B, slots, COLUMNS] and the pose [B, 3], as the real game gives them."""
        objects = games.objects
        group, code, height = torch.embedding(
            self.dynamics.kinds, objects[..., KIND].long()
        ).unbind(-1)
        (x, y), (cos, sin) = objects[..., PLACE].unbind(-1), objects[..., FACING].unbind(-1)
        angle = torch.atan2(sin, cos).rad2deg().remainder(360)
        pose = torch.cat([games.place, games.angle.rad2deg()[:, None]], 1)
        return torch.stack([group, code, objects[..., ID], x, y, height, angle], -1), pose
