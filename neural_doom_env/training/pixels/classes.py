"""The options of a choice, from the values that a recording has."""

import numpy as np
import torch
from torch import Tensor

MOST_CLASSES = 64

_ROUNDS = 12  # of k-means


def representatives(values: np.ndarray) -> list[float]:
    """All the values that occur, or the means of groups of like size. So a rare one has its own."""
    values = values.astype(np.float64)
    chosen = np.unique(values.round(6))
    if len(chosen) > MOST_CLASSES:
        sizes = np.arcsinh(values / np.median(np.abs(values[values != 0])))
        groups = (sizes * (MOST_CLASSES - 2) / np.ptp(sizes)).round()
        chosen = np.array([values[groups == group].mean() for group in np.unique(groups)])
    return chosen.round(6).tolist()


def commonest(values: Tensor, most: int, width: float) -> Tensor:
    """Values [N, D] -> the middles of the `most` fullest cells of that `width` [K, D]."""
    if not len(values):
        return values.new_zeros(1, values.shape[1])
    cells = (values / width).round().long().numpy()
    _, cell, counts = np.unique(
        cells @ 2 ** (24 * np.arange(cells.shape[1])), return_inverse=True, return_counts=True
    )
    fullest = np.sort(np.argsort(-counts, kind="stable")[:most])
    return torch.stack([values[cell == each].median(0).values for each in fullest])


def centres(points: Tensor, count: int) -> Tensor:
    """Points [N, D] -> the middles of `count` clusters: k-means, begun far apart."""
    generator, sizes = torch.Generator().manual_seed(0), points.square().sum(1)
    chosen, gaps = [points.new_zeros(points.shape[1])], sizes
    while len(chosen) < count:
        chosen.append(points[torch.multinomial(gaps + 1e-9, 1, generator=generator)[0]])
        gaps = gaps.minimum(sizes - 2 * points @ chosen[-1] + chosen[-1].square().sum()).clamp(
            min=0
        )
    middles = torch.stack(chosen)
    for _ in range(_ROUNDS):
        nearest = torch.addmm(middles.square().sum(1), points, middles.T, alpha=-2).argmin(1)
        members = 1 + nearest.bincount(minlength=count)  # and the middle itself, so never 0
        middles = middles.index_add(0, nearest, points) / members[:, None]
    return middles
