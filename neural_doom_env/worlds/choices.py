"""The dynamics decide a step by a row of choices. Dreaming samples them, and training scores them.

They are classes: a regression would smear a rare kill into a trickle that an agent can farm.
"""

from typing import Protocol

from torch import Tensor

_TIE = 1e-5
_COLDEST = 1e-6
_NEVER = -50.0  # a log chance. With less, exp takes a slow path


class Choices(Protocol):
    def among(self, name: str, logits: Tensor, options: Tensor) -> tuple[Tensor, Tensor]:
        """Logits [..., K] and options [..., K, D] -> an index [...], and its option [..., D]."""

    def exactly(self, name: str, value: Tensor) -> None:
        """Note a number [..., D] that is not left to chance."""

    def situation(self, game: Tensor) -> None:
        """Note the game's vector [B, W], once it has met the objects and before its luck."""


def tempered(logits: Tensor, temperature: Tensor | float) -> Tensor:
    """Logits [B, ..., K] at one temperature, or at each game's [B]."""
    if isinstance(temperature, Tensor):
        return logits / temperature.clamp(min=_COLDEST).view(-1, *[1] * (logits.ndim - 1))
    return logits if temperature == 1 else logits / max(temperature, _COLDEST)


def _option(options: Tensor, index: Tensor) -> tuple[Tensor, Tensor]:
    options = options.expand(*index.shape, -1, -1)
    where = index[..., None, None].expand(*index.shape, 1, options.shape[-1])
    return index, options.gather(-2, where).squeeze(-2)


class Sampled:
    """Takes its random numbers from `uniform` [B, N], in order. A temperature may be [B]."""

    def __init__(self, uniform: Tensor, temperature: Tensor | float) -> None:
        self.uniform, self.temperature = uniform, temperature

    def among(self, name: str, logits: Tensor, options: Tensor) -> tuple[Tensor, Tensor]:
        count = logits.shape[1] if logits.ndim == 3 else 1
        uniform, self.uniform = self.uniform[:, :count], self.uniform[:, count:]
        sums = tempered(logits, self.temperature).softmax(-1).cumsum(-1)
        return _option(options, (sums < uniform.reshape_as(sums[..., :1]) * sums[..., -1:]).sum(-1))

    def exactly(self, name: str, value: Tensor) -> None:
        pass

    def situation(self, game: Tensor) -> None:
        pass


class Recorded:
    """Chooses what really happened, and sums each choice's loss.

    `truths` has each one's value [..., D] and where it is known [...]. Elsewhere it takes the
    likeliest option, so that a later choice cannot tell what the recording left out.
    """

    def __init__(self, truths: dict[str, tuple[Tensor, Tensor]]) -> None:
        self.truths, self.losses = truths, dict[str, Tensor]()

    def among(self, name: str, logits: Tensor, options: Tensor) -> tuple[Tensor, Tensor]:
        truth, known = self.truths[name]
        error = (options - truth[..., None, :]).square().sum(-1)
        least, index = error.min(-1)
        # Options can coincide, as all large medkits do at full health. Any of them is right.
        right = logits.log_softmax(-1).masked_fill(error > least[..., None] + _TIE, _NEVER)
        self._add(name, -right.logsumexp(-1), known)
        return _option(options, index.where(known, logits.argmax(-1)))

    def exactly(self, name: str, value: Tensor) -> None:
        truth, known = self.truths[name]
        self._add(name, ((value - truth).square().sum(-1) + 0.01).sqrt() / 2, known)

    def situation(self, game: Tensor) -> None:
        self.game = game

    def _add(self, name: str, loss: Tensor, known: Tensor) -> None:
        self.losses[name] = (loss * known).sum() / len(loss)
