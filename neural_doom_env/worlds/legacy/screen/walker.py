"""Where a step takes the player: momentum, walls and doors, learned from recorded positions."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from neural_doom_env.worlds.legacy.screen.conditioning import SlotEmbedding, look_up
from neural_doom_env.worlds.legacy.screen.event_head import pick
from neural_doom_env.worlds.legacy.screen.floor_plan import (
    CELL,
    CLOCK,
    POSITION,
    STRIDE,
    FloorPlan,
    rotate,
)

_MODES = 3  # a door is open or shut: the mean stride would be neither
_CHANNELS, _PROBES = 6, 3
_PLAN_GAIN = 6


class Walker(nn.Module):
    trodden: Tensor  # [cells] bool: where recorded players have stood

    def __init__(
        self, corner: list[int], cells: list[int], num_actions: int, actions: int, width: int
    ) -> None:
        super().__init__()
        self.plan = FloorPlan(corner, cells, _CHANNELS)
        self.register_buffer("trodden", torch.ones(cells[0] * cells[1], dtype=torch.bool))
        self.pushes = SlotEmbedding(2, num_actions + 1, 2)
        self.actions = SlotEmbedding(actions, num_actions + 1, width)
        self.momentum = nn.Parameter(torch.tensor(0.6))
        self.ahead = nn.Linear(_PROBES * _CHANNELS + 4, width)
        self.layers = nn.ModuleList(nn.Linear(width, width) for _ in range(3))
        self.out = nn.Linear(width, 4 * _MODES)

    def forward(self, place: Tensor, heading: Tensor, actions: Tensor) -> tuple[Tensor, ...]:
        """The modes' logits [B, modes], strides [B, modes, 2] and spreads [B, modes]."""
        position, last = place[:, POSITION], place[:, STRIDE]
        pushed = rotate(CELL * self.pushes(actions[:, -2:]).float(), heading)
        free = self.momentum.float() * last + pushed
        along = torch.linspace(0, 1, _PROBES, device=place.device)[:, None]
        ground = self.plan(position[:, None] + along * free.detach()[:, None]).flatten(1)
        known = torch.cat([_PLAN_GAIN * ground, free / CELL, last / CELL], 1)
        x = self.ahead(known.to(self.out.weight.dtype)) + self.actions(actions) / 4
        for layer in self.layers:
            x = x + layer(F.gelu(x))
        out = self.out(F.gelu(x)).float().unflatten(1, (_MODES, 4))
        strides = free[:, None] + CELL * out[..., :2]
        return out[..., 2], strides, 0.3 + (1 + out[..., 3]).clamp(max=4).exp()

    def step(
        self, place: Tensor, heading: Tensor, actions: Tensor, uniform: Tensor, temperature: float
    ) -> Tensor:
        """The next place, with `uniform` [B].

        The world knows nothing of ground that no recorded player has trodden. So a stride onto it
        keeps only its longer axis, or its shorter, or stops.
        """
        logits, strides, _ = self(place, heading, actions)
        mode = pick(logits, uniform, temperature)
        stride = strides.gather(1, mode[:, None, None].expand(-1, 1, 2))
        stride = stride * (stride.norm(dim=2, keepdim=True) > 1)  # or a player at rest would creep
        longer = stride * (stride.abs() > stride.abs().flip(2))
        options = torch.cat([stride, longer, stride - longer, 0 * stride], 1)
        allowed = look_up(self.trodden, self.plan.cell_of(place[:, None, POSITION] + options))
        first = (allowed[:, :-1].cumsum(1) == 0).sum(1)
        stride = options.gather(1, first[:, None, None].expand(-1, 1, 2))[:, 0]
        return torch.cat([place[:, POSITION] + stride, stride, place[:, CLOCK] + 1], 1)
