"""A sketch of the level from any place, as a latent, by casting rays over a learned floor plan.

As in Doom, a column of the picture follows from what its ray passes and where it ends. The sketch
has no monsters, shots or numbers: the denoiser draws the frame, and takes it as a guide.
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from neural_doom_env.worlds.legacy.screen.bearings import screen_offsets
from neural_doom_env.worlds.legacy.screen.conditioning import look_up
from neural_doom_env.worlds.legacy.screen.floor_plan import (
    CELL,
    CLOCK,
    POSITION,
    STRIDE,
    FloorPlan,
    rotate,
)
from neural_doom_env.worlds.legacy.screen.layout import soft_bins

FINE_CELL = 4  # map units. A near wall's stripes blur if its distance is out by more

_GROUND = 4  # channels that a ray reads all along its way
_RAYS = 2  # to a column
_LEAPS = 32
_NEAREST, _FURTHEST = math.log(12), math.log(1100)
_LOOK_GAIN = 6  # few frames see a cell, so it must learn in few steps
_DISTANCE_WAVES, _TEXTURE_OCTAVES = 6, 4
_GAITS = (5, 2.5, 16, 8)  # in steps: the periods at which a walker's view and weapon bob


class Scenery(nn.Module):
    rays: Tensor
    clearance: Tensor  # [rows, columns] uint8: how far each fine cell is from any wall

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
        fine = [count * CELL // FINE_CELL for count in reversed(cells)]
        self.register_buffer("clearance", torch.zeros(fine, dtype=torch.uint8))

        waves = 2 * (2 * _DISTANCE_WAVES + 2 * _TEXTURE_OCTAVES)
        self.path = nn.Linear(_RAYS * (depths * (1 + _GROUND) + waves + looks + 2), width)
        self.wall = nn.Linear(_RAYS * (looks + 2), width)
        self.stance = nn.Linear(looks + 2 * len(_GAITS) + 1, 2 * width)
        self.position = nn.Parameter(torch.zeros(columns, width))
        self.blocks = nn.ModuleList(
            nn.Sequential(nn.Linear(width, width), nn.ReLU(), nn.Linear(width, width))
            for _ in range(blocks)
        )
        self.out = nn.Linear(width, channels * rows)
        with torch.no_grad():
            self.out.weight.mul_(0.1)

    def forward(self, place: Tensor, heading: Tensor) -> Tensor:
        """From `place` [B, PLACE_FIELDS] at `heading` [B] -> [B, C, H, W]."""
        here, device = place[:, None, POSITION], place.device
        rays = rotate(self.rays.float().expand(len(here), -1, -1), heading)
        length = self.cast(place, rays)[..., None].clamp(min=8)
        ends = here + rays * length
        looks = _LOOK_GAIN * self.looks(torch.cat([ends, here], 1))
        wall = torch.cat([looks[:, :-1], rays], 2)

        # What lies past the end counts a little, since a railing ends a ray but not the view.
        far = torch.linspace(_NEAREST, _FURTHEST, self.depths, device=device).exp()
        ground = self.ground((here[:, None] + rays[:, :, None] * far[:, None]).flatten(1, 2))
        passed = ground.unflatten(1, (-1, self.depths)) * (1.5 + 2.5 * (far < length))[..., None]

        rates = torch.arange(1, _DISTANCE_WAVES + 1, device=device) ** 1.43
        tiles = math.tau / 256 * 2 ** torch.arange(_TEXTURE_OCTAVES, device=device)
        angles = [length.log() * rates, 50 / length * rates, (ends[..., None] * tiles).flatten(2)]
        waves = torch.cat(angles, 2)
        distance = 2 * soft_bins(length[..., 0].log(), _NEAREST, _FURTHEST, self.depths)
        path = torch.cat([distance, passed.flatten(2), wall, waves.sin(), waves.cos()], 2)

        dtype, columns = self.position.dtype, (len(here), len(self.position), -1)
        stance = torch.cat([looks[:, -1], _gait(place)], 1).to(dtype)
        shift, scale = self.stance(stance)[:, None].chunk(2, 2)
        x = self.path(path.view(columns).to(dtype)) + self.position.to(shift.dtype)
        x = torch.addcmul(shift, x, 1 + scale + self.wall(wall.view(columns).to(dtype)))
        for block in self.blocks:
            x = x + block(F.layer_norm(x, x.shape[2:]))
        return self.out(x).mT.float().unflatten(1, self.latent_shape[:2])

    def cast(self, place: Tensor, rays: Tensor) -> Tensor:
        """How many times each of `rays` [B, N, 2] fits before a wall [B, N].

        Each leap is as long as the clearance, so it passes through none.
        """
        (rows, columns), (left, bottom) = self.clearance.shape, self.ground.corner
        x, y = (place[:, :1] - left) / FINE_CELL, (place[:, 1:2] - bottom) / FINE_CELL
        (across, up), norm = (rays / FINE_CELL).unbind(2), rays.norm(dim=2)
        length = torch.zeros_like(norm)
        for _ in range(_LEAPS):
            column = x.addcmul(across, length).clamp_(0, columns - 1).long()
            row = y.addcmul(up, length).clamp_(0, rows - 1).long()
            length = length + look_up(self.clearance, column.add_(row, alpha=columns)) / norm
        return length


def _gait(place: Tensor) -> Tensor:
    """[B, 2 * gaits + 1]: the phases of walking, which are stronger at speed."""
    phases = torch.cat([place[:, CLOCK] * (math.tau / period) for period in _GAITS], 1)
    effort = (place[:, STRIDE].norm(dim=1, keepdim=True).clamp(max=36) / 32).square()
    return 2 * effort * F.pad(torch.cat([phases.sin(), phases.cos()], 1), (0, 1), value=1.0)
