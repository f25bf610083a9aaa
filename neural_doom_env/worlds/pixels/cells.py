"""Pictures as square cells, one for each place of a latent."""

from torch import Tensor

CELL = 8  # pixels a side


def to_cells(pictures: Tensor, side: int) -> Tensor:
    """[B, H, W, C] -> [B, H / side, W / side, side, side, C]"""
    return pictures.unflatten(1, (-1, side)).unflatten(3, (-1, side)).transpose(2, 3)


def from_cells(cells: Tensor) -> Tensor:
    return cells.transpose(2, 3).flatten(3, 4).flatten(1, 2)
