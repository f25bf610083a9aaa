"""One source for a CPU and a GPU. A kernel is a plain function, and runs where its tables are.

It loops over `each` of its work items, which are mostly games. Within one, it may `spread` a loop
over threads. Those never wait for each other, so no pass may read what another writes.
"""

import functools
import logging
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from numba.core import event
from numba.extending import overload
from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map_only

from neural_doom_env.kernels.cache import compiled


def each(count: int) -> range:
    """The work items of this block of threads. On a CPU, one thread has them all."""
    return range(count)


def spread(first: int, end: int) -> range:
    """The passes of this thread. In every loop of a work item, it has the same numbers."""
    return range(first, end)


overload(each, target="cpu", strict=False)(lambda count: each)
overload(spread, target="cpu", strict=False)(lambda first, end: spread)


class Kernel:
    """If its first table is NumPy's, all must be. Otherwise any may be a tensor."""

    def __init__(self, function: Callable[..., None], threads: int = 1, items: int = 1) -> None:
        """On a GPU, each work item has so many `threads`. Those that all take the same branches may
        share a block, so many `items` at a time."""
        self.function, self.threads, self.items = function, threads, items
        self.on_cpu = compiled(function, _nrt=False)

    def __call__(self, *arguments: Any) -> None:
        first = arguments[0]
        if isinstance(first[0] if isinstance(first, tuple) else first, np.ndarray):
            self.on_cpu(*arguments)
        else:
            RUNNERS[tree_leaves(first)[0].device.type](self, arguments)


class _Notice(event.Listener):
    """Without it, a first episode would seem to hang."""

    def on_start(self, compiling: event.Event) -> None:
        if compiling.data["dispatcher"].py_func.__name__ == "begin_all":
            logging.getLogger(__name__).warning(
                "Neural Doom is compiling its kernels, which takes a minute or two the first time."
            )

    def on_end(self, _: event.Event) -> None:
        pass


event.register("numba:compile", _Notice())


def launcher(threads: int = 1, items: int = 1) -> Callable[[Callable[..., None]], Kernel]:
    return functools.partial(Kernel, threads=threads, items=items)


def placed(tables: Any, device: torch.device | None) -> Any:
    """With tensors in place of their arrays. With no device, they stay NumPy's."""
    if device is None:
        return tables
    return tree_map_only(np.ndarray, lambda x: torch.tensor(x, device=device), tables)


def device_of(table: Any) -> torch.device | None:
    return table.device if isinstance(table, Tensor) else None


def new_table(like: Any, shape: tuple[int, ...], dtype: str = "float32") -> Any:
    """Zeros, with as many rows as another table and in the same place."""
    if isinstance(like, Tensor):
        return like.new_zeros(len(like), *shape, dtype=getattr(torch, dtype))
    return np.zeros((len(like), *shape), dtype)


def on_host(tables: Any) -> Any:
    return tree_map_only(Tensor, lambda x: x.numpy(force=True), tables)


def _run_on_cuda(kernel: Kernel, arguments: tuple[Any, ...]) -> None:
    from neural_doom_env.kernels.gpu.cuda import launch

    launch(kernel, arguments)


RUNNERS: dict[str, Callable[[Kernel, tuple[Any, ...]], None]] = {
    "cpu": lambda kernel, arguments: kernel.on_cpu(*on_host(arguments)),
    "cuda": _run_on_cuda,
}
