"""rays.py as loops, which Numba compiles. `Terrain.check` has checked every index."""

import numpy as np

from neural_doom_env.kernels.cache import compiled
from neural_doom_env.kernels.rays import CLEAR

Array = np.ndarray
Single = np.float32


@compiled
def cast(lines: Array, sides: Array, heights: Array, rays: Array, out: Array) -> None:
    """Fill `out` [B, N, 2]. `lines` are [4, L], so that the search for crossings vectorizes."""
    x1, y1, along_x, along_y = lines[0], lines[1], lines[2] - lines[0], lines[3] - lines[1]
    flags = np.zeros(-(-len(x1) // 8) * 8, np.uint8)
    words = flags.view(np.uint64)  # nearly all are 0, and so eight are skipped at once
    for game in range(len(rays)):
        for number in range(rays.shape[1]):
            x, y, dx, dy, low, high, rise, drop = rays[game, number]
            if dx == 0 and dy == 0:
                out[game, number, 0], out[game, number, 1] = CLEAR, -1
                continue
            for n in range(len(x1)):
                to_x, to_y = x1[n] - x, y1[n] - y
                slant = dx * along_y[n] - dy * along_x[n]
                half, size = Single(0.5) * slant, abs(slant)
                flags[n] = (abs(to_x * along_y[n] - to_y * along_x[n] - half) <= abs(half)) & (
                    abs(to_x * dy - to_y * dx - half) < Single(0.5001) * size
                )
            first, face = Single(CLEAR), -1
            for word in range(len(words)):
                for n in range(8 * word, 8 * word + 8 * (words[word] != 0)):
                    if not flags[n]:
                        continue
                    slant = dx * along_y[n] - dy * along_x[n]
                    share = ((x1[n] - x) * along_y[n] - (y1[n] - y) * along_x[n]) / slant
                    right, left = heights[game, sides[n, 0]], heights[game, sides[n, 1]]
                    sill, lintel = max(right[0], left[0]), min(right[1], left[1])
                    if share < first and (
                        min(sides[n, 0], sides[n, 1]) < 0
                        or sill > low + rise * share
                        or lintel < high + rise * share
                        or lintel <= sill
                        or (drop > 0 and (sides[n, 2] > 0 or min(right[0], left[0]) < low - drop))
                    ):
                        first, face = share, 2 * n + (slant > 0)
            out[game, number, 0], out[game, number, 1] = first, face
