"""A random search, for the state whose sketch is most like a frame."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

_TRIES = 24


def search(
    guesses: Tensor,
    error: Callable[[Tensor], Tensor],
    spread: Sequence[float],
    keep: int,
    rng: torch.Generator,
) -> Tensor:
    """The `keep` best of `guesses` [N, D], each then nudged about in ever smaller steps."""
    guesses = guesses[error(guesses).argsort(stable=True)[:keep]]
    for share in (1, 0.5, 0.25):
        nudges = torch.randn(len(guesses), _TRIES, len(spread), generator=rng)
        nudges[:, 0] = 0
        tries = guesses[:, None] + (share * torch.tensor(spread) * nudges).to(guesses.device)
        least, best = error(tries.flatten(0, 1)).view(len(tries), -1).min(1)
        guesses = tries[torch.arange(len(tries)), best][least.argsort(stable=True)]
    return guesses
