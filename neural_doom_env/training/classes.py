"""The options of a choice, from the values that a recording has."""

import numpy as np
import torch
from torch import Tensor

MOST_CLASSES = 64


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
