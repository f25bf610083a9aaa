"""A `Kernel` on CUDA: Numba compiles the same function, and it runs on torch's memory and stream.

Most work items have a block of one thread, since games branch too differently to share a warp.
"""

import contextlib
import functools
from pathlib import Path
from typing import Any

import torch
from numba import cuda
from numba.extending import overload
from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map_only

from neural_doom_env.kernels.cache import digest
from neural_doom_env.kernels.launch import Kernel, each, spread

_BLOCKS_A_PROCESSOR = 32  # as many as it can hold
_THREADS_A_PROCESSOR = 512  # to hide the wait for memory. Each has 128 registers, and spills little
_WARP = 32


def _each(count: int) -> range:
    items = cuda.blockDim.y
    return range(cuda.blockIdx.x * items + cuda.threadIdx.y, count, cuda.gridDim.x * items)


def _spread(first: int, end: int) -> range:
    return range(first + (cuda.threadIdx.x - first) % cuda.blockDim.x, end, cuda.blockDim.x)


overload(each, target="cuda", strict=False)(lambda count: _each)
overload(spread, target="cuda", strict=False)(lambda first, end: _spread)


@functools.cache
def _compiled(kernel: Kernel) -> Any:
    kernel.function.__qualname__ += f"_{digest(Path(__file__).parent)}"  # its cache's name
    threads = max(kernel.threads * kernel.items, _WARP)
    own = cuda.jit(kernel.function, launch_bounds=(threads, _THREADS_A_PROCESSOR // threads))
    with contextlib.suppress(RuntimeError):  # no folder is writable
        own.enable_caching()
    return own


def launch(kernel: Kernel, arguments: tuple[Any, ...]) -> None:
    """It never waits, so a CUDA graph can capture it."""
    device = tree_leaves(arguments[0])[0].device
    blocks = _BLOCKS_A_PROCESSOR * torch.cuda.get_device_properties(device).multi_processor_count
    with torch.cuda.device(device), cuda.gpus[device.index]:
        stream = cuda.external_stream(torch.cuda.current_stream().cuda_stream)
        tables = tree_map_only(Tensor, lambda x: cuda.as_cuda_array(x, sync=False), arguments)
        _compiled(kernel)[blocks, (kernel.threads, kernel.items), stream](*tables)
