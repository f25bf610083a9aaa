"""Where straight paths over a level's map first meet a line that stops them.

`reference` is in torch. On a CPU a compiled twin takes its place, as one operation for a trace.
"""

import functools
import threading
import warnings
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

# A ray's numbers. It takes up the heights from LOW to HIGH, which both RISE along its length.
RAY_SIZE = 8
X, Y, DX, DY, LOW, HIGH, RISE, DROP = range(RAY_SIZE)
# A body is also stopped by a fence, and by a floor that lies over DROP below LOW. Sight has DROP 0.
NO_DROP = 1e5
CLEAR = 2.0  # the share of a ray that meets nothing

_checking = threading.Lock()


class Plan(NamedTuple):
    lines: Tensor  # [L, 4]: x1, y1, x2, y2
    sides: Tensor  # [L, 3] int64: the sectors on its right and left, or -1; and 1 for a fence


def cast(plan: Plan, heights: Tensor, rays: Tensor) -> tuple[Tensor, Tensor]:
    """Floors and ceilings [B, sectors, 2] and rays [B, N, RAY_SIZE] -> two of [B, N].

    They are the share of each ray that is free, and the face that stops it, or -1. Line n has the
    faces 2n, on its right, and 2n + 1.
    """
    kernel = torch.ops.neural_doom.cast if _is_compiled(rays) else reference
    out = kernel(*plan, heights, rays.detach())
    return out[..., 0], out[..., 1].long()


def reference(lines: Tensor, sides: Tensor, heights: Tensor, rays: Tensor) -> Tensor:
    x, y, dx, dy, low, high, rise, drop = rays[..., None].unbind(2)
    (along_x, along_y), to_x, to_y = (
        (lines[:, 2:] - lines[:, :2]).T,
        lines[:, 0] - x,
        lines[:, 1] - y,
    )
    slant = dx * along_y - dy * along_x
    share, part = (to_x * along_y - to_y * along_x) / slant, (to_x * dy - to_y * dx) / slant
    both = heights.index_select(1, sides[:, :2].clamp(min=0).flatten()).unflatten(1, (-1, 2))
    floors, ceilings = both[:, None].unbind(-1)
    sill, lintel = floors.amax(-1), ceilings.amin(-1)
    stops = (sill > low + rise * share) | (lintel < high + rise * share) | (lintel <= sill)
    stops |= (sides[:, :2] < 0).any(1)
    stops |= (drop > 0) & ((sides[:, 2] > 0) | (floors.amin(-1) < low - drop))
    stops &= (share >= 0) & (share <= 1) & ((part - 0.5).abs() <= 0.5001)
    first, line = share.where(stops, CLEAR).min(-1)
    face = 2 * line + (slant.gather(2, line[..., None])[..., 0] > 0)
    return torch.stack([first, face.where(first < CLEAR, -1).float()], -1)


def compiled(lines: Tensor, sides: Tensor, heights: Tensor, rays: Tensor) -> Tensor:
    from neural_doom_env.kernels import rays_cpu  # slow to import

    out = rays.new_empty(*rays.shape[:2], 2)
    rays_cpu.cast(*(x.contiguous().numpy() for x in (lines.T, sides, heights, rays, out)))
    return out


torch.library.define("neural_doom::cast", "(Tensor a, Tensor b, Tensor c, Tensor d) -> Tensor")
torch.library.impl("neural_doom::cast", "cpu", compiled)


def _is_compiled(rays: Tensor) -> bool:
    with _checking:
        return rays.is_cpu and _passes_its_check()


def stray_share(seed: int) -> float:
    """How many of some random rays the compiled twin ends elsewhere than the reference."""
    rng = np.random.default_rng(seed)
    lines, heights = rng.uniform(-99, 99, (30, 4)), rng.uniform([0, 30], [40, 99], (3, 5, 2))
    sides = rng.integers([0, -1, 0], [5, 5, 2], (30, 3))
    rays = rng.uniform([-60] * 4 + [0, 30, -20, -40], [60] * 6 + [20, 40], (3, 99, RAY_SIZE))
    tables = [torch.tensor(x, device="cpu") for x in (lines, sides, heights, rays)]
    tables = [x.float() if x.is_floating_point() else x for x in tables]
    return float(((compiled(*tables) - reference(*tables)).abs() > 1e-3).any(-1).float().mean())


@functools.cache
def _passes_its_check() -> bool:
    try:
        if (share := stray_share(1)) > 0.01:
            raise ValueError(f"{share:.0%} of them differ")
    except Exception as error:  # a compiler can fail in any way, and none is fatal
        warnings.warn(f"The compiled rays failed their check; using torch's: {error}", stacklevel=2)
        return False
    return True
