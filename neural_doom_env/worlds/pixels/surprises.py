"""What is new in each column of a frame, as one of a few hundred classes.

A small diffusion model tends to make rare things rarer, such as a monster that comes into view. So
that is sampled first, and the denoiser is told of it as it is of a step's events.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

_FAINT = 100.0  # a column's summed squares, about a far monster's


def softened(departures: Tensor) -> Tensor:
    """[..., D], with large ones shrunk, or a near monster's poses would take all the classes."""
    return departures * (departures.square().sum(-1, keepdim=True) / _FAINT + 1) ** -0.25


def choose_in_turn(hidden: Tensor, beside: Tensor, odds: nn.Module, noise: Tensor) -> Tensor:
    """[B, columns, W], [N, W] and normal `noise` [B, columns] -> classes [B, columns].

    Each column knows the choice to its left, or a monster would come into view in slivers.
    """
    chosen = [noise.new_zeros(len(noise), dtype=torch.int64)]
    for x, share in zip(hidden.unbind(1), torch.special.ndtr(noise).unbind(1), strict=True):
        sums = odds((x + torch.embedding(beside, chosen[-1])).relu_()).float().softmax(1).cumsum(1)
        chosen.append((sums < share[:, None] * sums[:, -1:]).sum(1))
    return torch.stack(chosen[1:], 1)


class Surprises(nn.Module):
    usual: Tensor  # [N, D]: departures from the guess, `softened`, from the smallest to the largest

    def __init__(self, count: int, size: int, width: int) -> None:
        super().__init__()
        self.register_buffer("usual", torch.zeros(count, size))
        self.hint, self.beside = nn.Linear(size, width, bias=False), nn.Linear(size, width)
        self.odds_in = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, width))
        self.odds = nn.Linear(width, count)

    def sample(self, tokens: Tensor, noise: Tensor) -> Tensor:
        """More noise picks rarer ones."""
        return choose_in_turn(self.odds_in(tokens), self.beside(self.usual), self.odds, noise)

    def follow(self, tokens: Tensor, departures: Tensor) -> tuple[Tensor, Tensor]:
        """The classes that are nearest to the real `departures` [B, columns, D], and their loss."""
        with torch.no_grad():
            chosen = torch.cdist(softened(departures), self.usual[None]).argmin(2)
        left = torch.embedding(self.beside(self.usual), F.pad(chosen[:, :-1], (1, 0)))
        logits = self.odds((self.odds_in(tokens) + left).relu())
        return chosen, F.cross_entropy(logits.flatten(0, 1), chosen.flatten())
