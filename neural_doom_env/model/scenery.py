"""A sketch of the level from any place, as a latent, by casting rays over a learned floor plan.

As in Doom, a column of the picture follows from what its ray passes and where it ends. The sketch
has no monsters, shots or numbers: the denoiser draws the frame, and takes it as a guide.
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from neural_doom_env.model.bearings import screen_offsets
from neural_doom_env.model.floor_plan import FloorPlan, rotate

# The channels of `ground`. The first is the distance to a wall, and below zero inside one.
CLEARANCE, FLOOR, TRODDEN, _ = range(_GROUND := 4)
CLEARANCE_UNIT = 128  # map units

_RAYS = 2  # to a column
_NEAREST, _FURTHEST = 12, 1100
_LOOK_GAIN = 6  # few frames see a cell, so it must learn in few steps
_WAVES = 6  # of a wall's distance, which sets the size of its stripes


class Scenery(nn.Module):
    rays: Tensor

    def __init__(
        self,
        latent_shape: tuple[int, int, int],
        corner: list[int],
        cells: list[int],
        looks: int,
        depths: int,
        width: int,
        blocks: int,
    ) -> None:
        super().__init__()
        channels, rows, columns = self.latent_shape = latent_shape
        self.ground, self.looks = (FloorPlan(corner, cells, n) for n in (_GROUND, looks))
        self.depths, left = depths, -screen_offsets(_RAYS * columns)
        self.register_buffer("rays", torch.stack([torch.ones_like(left), left], 1))
        self.path = nn.Linear(_RAYS * (depths * _GROUND + 2 * _WAVES + looks + 2), width)
        self.wall = nn.Linear(_RAYS * (looks + 2), width)
        self.underfoot = nn.Linear(looks, width)
        self.position = nn.Parameter(torch.zeros(columns, width))
        self.blocks = nn.ModuleList(
            nn.Sequential(nn.Linear(width, width), nn.ReLU(), nn.Linear(width, width))
            for _ in range(blocks)
        )
        self.out = nn.Linear(width, channels * rows)
        with torch.no_grad():
            self.out.weight.mul_(0.1)

    def forward(self, position: Tensor, heading: Tensor) -> Tensor:
        """From `position` [B, 2] at `heading` [B] -> [B, C, H, W]."""
        here, device = position[:, None], position.device
        far = torch.linspace(math.log(_NEAREST), math.log(_FURTHEST), self.depths, device=device)
        rays = rotate(self.rays.float().expand(len(here), -1, -1), heading)
        points = here[:, None] + rays[:, :, None] * far.exp()[:, None]
        ground = self.ground(points.flatten(1, 2)).unflatten(1, (-1, self.depths))

        # Far samples lie far apart, so there a ray ends softly: its length must not jump.
        hardness = CLEARANCE_UNIT / (1 + 0.04 * far.exp())
        alive = (ground[..., CLEARANCE] * hardness).sigmoid().cummin(2).values
        ends = F.pad(alive[..., :-1], (1, 0), value=1.0) - F.pad(alive[..., :-1], (0, 1))
        length = (ends * far).sum(2, keepdim=True)  # its logarithm
        looks = _LOOK_GAIN * self.looks(torch.cat([here + rays * length.detach().exp(), here], 1))

        wall = torch.cat([looks[:, :-1], rays], 2)
        waves = length * torch.arange(1, _WAVES + 1, device=device) ** 1.43
        # What lies past the end counts a little, since a railing ends a ray but not the view.
        passed = (ground[..., FLOOR:] * (0.9 + 3 * alive.detach())[..., None]).flatten(2)
        path = torch.cat([3 * ends, passed, wall, waves.sin(), waves.cos()], 2)

        dtype, columns = self.position.dtype, (len(here), len(self.position), -1)
        x = self.path(path.view(columns).to(dtype)) + self.underfoot(looks[:, -1:].to(dtype))
        x = (x + self.position.to(x.dtype)) * (1 + self.wall(wall.view(columns).to(dtype)))
        for block in self.blocks:
            x = x + block(F.layer_norm(x, x.shape[2:]))
        return self.out(x).mT.float().unflatten(1, self.latent_shape[:2])
