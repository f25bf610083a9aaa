"""A CUDA step on torch's meta device, which has shapes and no numbers: counts, and no timings."""

import copy
import dataclasses
import weakref
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_leaves

from neural_doom_env.evaluation.cost import Operations
from neural_doom_env.kernels.launch import RUNNERS, Kernel
from neural_doom_env.manifest import Sampling
from neural_doom_env.simulator import Simulator
from neural_doom_env.worlds.interface import View
from neural_doom_env.worlds.mapped.simulator import MapSimulator

META = torch.device("meta")


class Memory(Operations):
    """Also follows the bytes of all the tensors that are made under it."""

    held, peak, refuses_the_host = 0, 0, False

    def __init__(self) -> None:
        super().__init__()
        self._known = weakref.WeakSet[torch.UntypedStorage]()

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = super().__torch_dispatch__(func, types, args, kwargs)
        tables = (x for x in tree_leaves((args, kwargs, result)) if getattr(x, "shape", ()))
        if self.refuses_the_host and len({x.is_cpu for x in tables}) > 1:
            raise RuntimeError(f"{func} was given a table of the host's")
        self._known.update(_storages((args, kwargs)))
        for storage in _storages(result):
            if storage not in self._known:
                self._known.add(storage)
                self._take(storage.nbytes())
                weakref.finalize(storage, self._take, -storage.nbytes())
        return result

    def _take(self, size: int) -> None:
        self.held += size
        self.peak = max(self.peak, self.held)


def _storages(values: Any) -> list[torch.UntypedStorage]:
    return [x.untyped_storage() for x in tree_leaves(values) if isinstance(x, Tensor)]


@torch.no_grad()
def count_step(world: Any, games: int, sampling: Sampling, view: View) -> dict[str, int]:
    """One step's launches, the bytes that they are given, and the most that is held at once."""
    with Memory() as memory:
        simulator = Simulator(_without_numbers(world), games, sampling, "episode", None, view)
        actions = torch.zeros_like(simulator.state.steps)
        for _ in range(2):  # the first also makes tables that are kept
            memory.count = memory.moved = 0
            simulator.step(actions)
    return {"launches": memory.count, "bytes_moved": memory.moved, "peak_bytes": memory.peak}


@torch.no_grad()
def count_base_step(simulator: MapSimulator, dtype: torch.dtype) -> dict[str, int]:
    """The same for the base. It raises if the step reads a number or a table of the host's, which
    no CUDA graph could hold."""

    def launch(_: Kernel, arguments: tuple[Any, ...]) -> None:
        if any(isinstance(x, np.ndarray) for x in tree_leaves(arguments)):
            raise RuntimeError("a kernel was given a table of the host's")
        memory.count += 1
        memory.moved += sum(x.nbytes() for x in set(_storages(arguments)))

    RUNNERS[META.type] = launch
    with Memory() as memory:
        simulator.to(META, dtype)
        memory.count, memory.moved, memory.refuses_the_host = 0, 0, True
        simulator.batch.step()
    return {"launches": memory.count, "bytes_moved": memory.moved, "peak_bytes": memory.peak}


def _without_numbers(world: Any) -> Any:
    networks: Any = {
        name: nn.Module.to(copy.deepcopy(getattr(world, name)), META)
        for name in world.manifest.networks
    }
    starts = {kind: x._make(part.to(META) for part in x) for kind, x in world.starts.items()}
    return dataclasses.replace(world, starts=starts, **networks)
