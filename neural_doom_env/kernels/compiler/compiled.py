"""Where a function runs as a `Program`: on a CPU, once the compiler has passed its check."""

import contextlib
import functools
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

LANES = 16
_FEW = 3  # games, which go faster one by one

_building, _local = threading.Lock(), threading.local()


def is_uncompiled() -> bool:
    return getattr(_local, "is_off", False)


@contextlib.contextmanager
def uncompiled() -> Iterator[None]:
    """In this thread, torch runs every network itself, where it can be watched."""
    before, _local.is_off = is_uncompiled(), True
    try:
        yield
    finally:
        _local.is_off = before


class Compiled:
    """A function of tensors [B, ...], whose every other input is fixed by its first call.

    A game's results are the same to the bit in a batch of any size, and torch's to about 1e-4.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function, self.programs = function, dict[Any, Callable[..., Any]]()

    def __call__(self, *tensors: Tensor) -> Any:
        first = tensors[0]
        if type(first) is not Tensor or not first.is_cpu or is_uncompiled():
            return self._function(*tensors)
        lanes = LANES if first.shape[0] > _FEW else 1
        key = lanes, *((x.shape[1:], x.dtype) for x in tensors)
        if key not in self.programs:
            with _building, uncompiled():
                if key not in self.programs:
                    self.programs[key] = self._build(tensors, lanes)
        return self.programs[key](*tensors)

    def _build(self, tensors: Sequence[Tensor], lanes: int) -> Callable[..., Any]:
        try:
            return _checked_compiler(lanes)(self._function, tensors, lanes)
        except Exception as error:  # a compiler can fail in any way, and none is fatal
            warnings.warn(f"The step was not compiled; using torch's: {error}", stacklevel=3)
            return self._function


def over_games(function: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """`Compiled`, for a function of one NamedTuple of tensors."""

    @functools.cache
    def compiled(kind: Any) -> Compiled:
        return Compiled(lambda *fields: function(kind(*fields)))

    return lambda games: compiled(games.__class__)(*games)


@functools.cache
def _checked_compiler(lanes: int) -> Callable[..., Any]:
    from neural_doom_env.kernels.compiler.program import Program  # a GPU needs no LLVM

    rng = torch.Generator().manual_seed(0)
    x, weight = (torch.randn(size, 21, generator=rng) for size in (lanes + 2, 9))

    def example(x: Tensor) -> Tensor:
        layer = F.gelu(F.linear(x, weight / 4)).softmax(1) + x[:, :9].cos().tanh()
        return layer.gather(1, x[:, :9].topk(4, largest=False).indices)

    if not torch.allclose(Program(example, [x], lanes)(x), example(x), atol=1e-3):
        raise ValueError("it failed its check")
    return Program
