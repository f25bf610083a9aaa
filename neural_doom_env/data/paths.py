"""Ways through a level on a grid, for the scripted players. No world uses them."""

import heapq

import numpy as np
from scipy.spatial import KDTree

from neural_doom_env.kernels.cache import compiled
from neural_doom_env.kernels.fields import LINE
from neural_doom_env.kernels.launchers import sectors_at
from neural_doom_env.worlds.mapped.layout import Layout

CELL = 16
BODY, STEP, HEADROOM = 15, 24, 56  # what a player believes of its own body
_ELBOW_ROOM = 30


class Paths:
    def __init__(self, layout: Layout) -> None:
        lines = layout.lines[:, : LINE.front]
        self.corner, end = lines.reshape(-1, 2).min(0), lines.reshape(-1, 2).max(0)
        axes = map(np.arange, self.corner + CELL / 2, end + CELL, (CELL, CELL))
        middles = np.stack(np.meshgrid(*axes, indexing="ij"), -1, dtype=np.float32)
        self.shape, self.places = middles.shape[:2], middles.reshape(-1, 2)
        self.sector = np.zeros(len(self.places), int)
        sectors_at(tuple(layout), self.places, self.sector)
        sides = layout.lines[:, [LINE.front, LINE.back, LINE.stops_all]].astype(int)
        self.cost = np.where(self.sector < 0, np.inf, 1.0)
        touches = [np.stack([np.arange(len(self.sector)), self.sector], 1)]
        for line, (*sectors, is_fence) in zip(lines, sides.tolist(), strict=True):
            cells, gap = self._beside(line)
            if is_fence or min(sectors) < 0:
                self.cost[cells[gap < BODY]] = np.inf
                self.cost[cells] = self.cost[cells].clip(3)
            else:
                touches += [np.c_[cells, np.full(len(cells), x)][gap < BODY] for x in sectors]
        self._cells, self._touched = np.concatenate(touches).T

    def _beside(self, line: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The cells near a line, and how large a square body fits in each."""
        ends = line.reshape(2, 2)
        first = ((ends.min(0) - _ELBOW_ROOM - self.corner) // CELL).clip(0).astype(int)
        last = ((ends.max(0) + _ELBOW_ROOM - self.corner) // CELL + 1).astype(int)
        cells = np.arange(len(self.places)).reshape(self.shape)[*map(slice, first, last)].ravel()
        along, offset = ends[1] - ends[0], self.places[cells] - ends.mean(0)
        across = abs(offset @ [along[1], -along[0]]) / abs(along).sum()
        gap = np.maximum((abs(offset) - abs(along) / 2).max(1), across)
        return cells[gap < _ELBOW_ROOM], gap[gap < _ELBOW_ROOM]

    def cell(self, places: np.ndarray) -> np.ndarray:
        index = ((places - self.corner) // CELL).astype(int)
        return np.ravel_multi_index(tuple(index.T), self.shape, mode="clip")

    def search(
        self,
        start: np.ndarray,
        now: np.ndarray,
        lowest: np.ndarray,
        highest: np.ndarray,
        obstacles: np.ndarray,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each cell's distance from `start`, and the cell before it on the way.

        `lowest` and `highest` [sectors, 2] bound the floors and ceilings, which are as `now`.
        `obstacles` are [N, 2].
        """
        low, lintel = np.full(len(self.places), -np.inf), np.full(len(self.places), np.inf)
        np.maximum.at(low, self._cells, lowest[self._touched, 0])
        np.minimum.at(lintel, self._cells, highest[self._touched, 1])
        high = np.maximum(low, highest[self.sector, 0])
        is_awkward = (high > low) | (low > lowest[self.sector, 0] + STEP)  # a lift, or a brink
        cost = np.where(lintel - low < HEADROOM, np.inf, self.cost + 8 * is_awkward)
        cost += 16 * (now[:, 1] - now[:, 0] < HEADROOM)[self.sector]  # a door takes time
        around = CELL * np.mgrid[-2:3, -2:3].reshape(2, -1).T
        cost[self.cell((obstacles[:, None] + around).reshape(-1, 2))] += 12
        return _dijkstra(int(self.cell(start)), self.shape[1], cost, low, high)

    def lengths_from(self, start: np.ndarray, heights: np.ndarray) -> np.ndarray:
        """Of each cell's way, in map units. One too near a wall has its nearest neighbour's."""
        cells = self.search(start, heights, heights, heights, np.zeros((0, 2)))[1]
        lengths, is_reached = np.zeros(len(cells)), cells >= 0
        for _ in range(len(cells)):  # each pass takes the ways a cell farther
            steps = np.hypot(*(self.places - self.places[cells]).T)
            if np.array_equal(lengths, lengths := (lengths[cells] + steps) * is_reached):
                break
        nearest = KDTree(self.places[is_reached]).query(self.places)[1]
        return lengths[is_reached][nearest]

    def way(self, before: np.ndarray, goal: int) -> np.ndarray:
        """The places [N, 2] that lead to the cell `goal`."""
        cells = [goal]
        while before[cells[-1]] >= 0:
            cells.append(before[cells[-1]])
        return self.places[cells[::-1]]


@compiled
def _dijkstra(
    start: int, rows: int, cost: np.ndarray, low: np.ndarray, high: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    distance, before = np.full(len(cost), np.inf), np.full(len(cost), -1)
    distance[start], queue = 0, [(0.0, start)]
    while queue:
        so_far, cell = heapq.heappop(queue)
        for move in range(9 if so_far <= distance[cell] else 0):
            dx, dy = move // 3 - 1, move % 3 - 1
            other = (cell + dx * rows + dy) % len(cost)
            total = so_far + cost[other] * np.hypot(dx, dy) + 20 * (low[other] > low[cell] + STEP)
            if total < distance[other] and low[other] <= high[cell] + STEP:
                distance[other], before[other] = total, cell
                heapq.heappush(queue, (total, other))
    return distance, before
