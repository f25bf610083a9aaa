"""How many games a device steps at a time, and how a CPU's cores share them.

torch splits each operation between its threads, which then wait for each other. A step's
operations are many and small, so beside one busy process it is mostly waiting. Here each thread
takes whole games through the whole step instead, and they meet once.
"""

import functools
import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from typing import NamedTuple

import torch

from neural_doom_env.manifest import Manifest

# A CPU's caches hold this many games, and its memory stays flat.
_CPU_GAMES, _CPU_FRAMES, _CPU_BYTES = 128, 64, 4 * 2**30
_LEAST_GAMES = 4  # of a thread: fewer take hardly less time
_GPU_SHARE = 4  # a step's scratch tensors get a quarter of the memory
DRY_RUN_BYTES = 80 * 2**30  # the GPU that the meta device stands for

# Scratch bytes for each pixel of a game, with room to spare in fp32.
_SMALL_BYTES, _STABLE_BYTES = 256, 4096


class Sizes(NamedTuple):
    games: int  # stepped at a time
    frames: int  # encoded or decoded at a time


def is_large(world: Manifest) -> bool:
    return bool(world.autoencoder and world.autoencoder.architecture == "StableAutoencoder")


def slice_sizes(world: Manifest, device: torch.device, pixels: int = 0) -> Sizes:
    """They follow from the device's whole memory, not from what is free, so results repeat.

    `pixels` are a frame's, where it is drawn larger than the world's own.
    """
    scenario = world.scenario
    own = scenario.height * scenario.width
    each = own * (_STABLE_BYTES if is_large(world) else _SMALL_BYTES)
    if device.type in ("cuda", "meta"):
        is_real = device.type == "cuda"
        total = torch.cuda.get_device_properties(device).total_memory if is_real else DRY_RUN_BYTES
        fit = max(total // _GPU_SHARE // each, 1)
        return Sizes(fit, max(fit * own // max(own, pixels), 1))
    fit = max(_CPU_BYTES // each, 1)
    return Sizes(min(fit, _CPU_GAMES), min(fit, _CPU_FRAMES))


def divide(games: int, most: int, threads: int) -> list[slice]:
    """Even slices of `most` games or fewer, and as many for each thread."""
    threads = max(min(threads, games // _LEAST_GAMES), 1)
    count = min(-(-games // (most * threads)) * threads, games)
    return [slice(games * i // count, games * (i + 1) // count) for i in range(count)]


def run_all(jobs: Sequence[Callable[[], object]], threads: int) -> None:
    """Run each job on one of `threads` threads, in which torch starts no others."""
    if threads == 1:
        for job in jobs:
            job()
        return
    started = [_pool(threads, os.getpid()).submit(job) for job in jobs]
    try:
        for future in started:
            future.result()
    finally:  # after Ctrl-C too, nothing may go on writing
        wait(started)


@functools.cache
def _pool(threads: int, _process: int) -> ThreadPoolExecutor:
    """One for each process, since threads do not survive a fork."""
    callers, everyone = torch.get_num_threads(), threading.Barrier(threads)

    def work_alone() -> None:
        torch.get_num_threads()  # a thread's first call sets it to the process's number
        torch.set_num_threads(1)
        everyone.wait()

    pool = ThreadPoolExecutor(threads, "neural-doom")
    for future in [pool.submit(work_alone) for _ in range(threads)]:
        future.result()
    torch.set_num_threads(callers)  # each thread has its own, but the last one set is the default
    return pool
