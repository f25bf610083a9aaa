"""Share jobs between processes, and show how far they have come."""

import multiprocessing
import operator
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import torch

from neural_doom_env.support.progress import progress


def shares(whole: Any, size: int) -> list[Any]:
    return [whole[first : first + size] for first in range(0, len(whole), size)]


def run_jobs(title: str, jobs: Sequence[Callable[[], Any]], workers: int) -> list[Any]:
    """With one worker, in this process."""
    spawn, results = multiprocessing.get_context("spawn"), []
    with (
        ProcessPoolExecutor(workers, spawn, torch.set_num_threads, (1,)) as pool,
        progress(title, len(jobs)) as report,
    ):
        for result in map(operator.call, jobs) if workers == 1 else pool.map(operator.call, jobs):
            results.append(result)
            report(len(results), "")
    return results
