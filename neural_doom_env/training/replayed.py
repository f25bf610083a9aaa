"""A training step as one CUDA graph. Networks as small as ours would wait for their launches."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map_only


class Replayed:
    """`work`, for batches of one shape. It must never wait for the device, and must be safe to
    repeat. Its random numbers follow torch's seed, as they would without a graph."""

    def __init__(self, work: Callable[[Any], Any], batch: Any, device: torch.device) -> None:
        self._batch = tree_map_only(Tensor, lambda x: x.to(device, copy=True), batch)
        self._graph, side = torch.cuda.CUDAGraph(), torch.cuda.Stream()
        torch.cuda.synchronize()
        with torch.cuda.stream(side):
            work(self._batch)  # libraries allocate and tune on their first calls
        with torch.cuda.graph(self._graph, stream=side, capture_error_mode="thread_local"):
            self._result = work(self._batch)

    def __call__(self, batch: Any) -> Any:
        """The next call overwrites its result."""
        for own, given in zip(tree_leaves(self._batch), tree_leaves(batch), strict=True):
            own.copy_(given, non_blocking=True)
        self._graph.replay()
        return self._result
