"""A gated memory whose gates depend on its input alone."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn


class Recurrence(nn.Module):
    """The state is fp32 in any dtype: bf16 would round a slow memory's small steps away."""

    def __init__(self, input_width: int, width: int) -> None:
        super().__init__()
        self.project = nn.Linear(input_width, 2 * width)
        with torch.no_grad():  # time scales of 2 to 100 steps
            self.project.bias[:width] = torch.linspace(0, 4.5, width)

    def step(self, x: Tensor, state: Tensor) -> Tensor:
        """Inputs [B, ..., D] and the state [B, M] -> the new state [B, ..., width]."""
        keep, new = self._gates(x)
        return torch.addcmul(new, keep, state.reshape(keep.shape))

    def unroll(self, x: Tensor, first: Tensor) -> Tensor:
        """The state after each input [N, ..., D]. Episodes begin where `first` [N] is set."""
        return scan(*self._gates(x), first)

    def _gates(self, x: Tensor) -> tuple[Tensor, Tensor]:
        keep, value = self.project(F.gelu(x)).float().chunk(2, -1)
        keep = keep.sigmoid()
        return keep, (1 - keep) * value


def scan(keep: Tensor, new: Tensor, first: Tensor) -> Tensor:
    """state[t] = keep[t] * state[t - 1] + new[t]"""
    keep, states = keep * ~first.view(-1, *[1] * (keep.ndim - 1)), new.clone()
    rows = states.unbind()
    for before, row, kept in zip(rows, rows[1:], keep[1:], strict=False):
        row.addcmul_(kept, before)
    return states
