"""Random choices from `random.random` alone, the one method that Python promises not to change."""

import random
from collections.abc import Sequence
from typing import TypeVar

T = TypeVar("T")


class Dice:
    def __init__(self, seed: int) -> None:
        self._next = random.Random(seed).random

    def between(self, low: float, high: float) -> float:
        return low + (high - low) * self._next()

    def whole(self, least: int, most: int) -> int:
        return least + int((most + 1 - least) * self._next())

    def chance(self, share: float) -> bool:
        return self._next() < share

    def pick(self, options: Sequence[T]) -> T:
        return options[self.whole(0, len(options) - 1)]

    def weighted(self, weights: dict[T, int]) -> T:
        return self.pick([option for option, weight in weights.items() for _ in range(weight)])
