"""Where straight paths over a level's map first meet a line that stops them."""

from typing import NamedTuple

from torch import Tensor

# A ray's numbers. It takes up the heights from LOW to HIGH, which both RISE along its length.
RAY_SIZE = 8
X, Y, DX, DY, LOW, HIGH, RISE, DROP = range(RAY_SIZE)
# A body is also stopped by a fence, and by a floor that lies over DROP below LOW. Sight has DROP 0.
NO_DROP = 1e5
CLEAR = 2.0  # the share of a ray that meets nothing


class Plan(NamedTuple):
    lines: Tensor  # [L, 4]: x1, y1, x2, y2
    sides: Tensor  # [L, 3] int64: the sectors on its right and left, or -1; and 1 for a fence


def cast(plan: Plan, heights: Tensor, rays: Tensor) -> tuple[Tensor, Tensor]:
    """Floors and ceilings [B, sectors, 2] and rays [B, N, RAY_SIZE] -> two of [B, N].

    They are the share of each ray that is free, and the face that stops it, or -1. Line n has the
    faces 2n, on its right, and 2n + 1.
    """
    lines, sides = plan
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
    return first, face.where(first < CLEAR, -1)
