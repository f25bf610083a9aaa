"""Steps per second and peak memory of a vector env."""

import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import psutil
import torch
from gymnasium.vector import VectorEnv

from neural_doom_env.simulator import STEPS_BEFORE_TRACING

_WARM_UP_STEPS = 3


def settle(envs: VectorEnv, seconds: float) -> None:
    """Step until a CPU has traced the step and the allocator is calm, but not for long."""
    envs.reset(seed=0)
    end = time.perf_counter() + 3 * seconds
    for _ in range(STEPS_BEFORE_TRACING + _WARM_UP_STEPS):
        if time.perf_counter() < end:
            envs.step(np.zeros(envs.num_envs, int))


@contextmanager
def busy_process() -> Iterator[None]:
    """A neighbour that keeps one core busy. It also ends if this process is killed."""
    spin = "import os; parent = os.getppid(); print(flush=True)\nwhile os.getppid() == parent: pass"
    command = [sys.executable, "-ISc", spin]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        try:
            assert process.stdout and process.stdout.readline()
            yield
        finally:
            process.kill()


def steps_per_second(
    envs: VectorEnv, seconds: float, actions_on: torch.device | None = None
) -> float:
    """With random actions, and resets included. The device finishes before the clock stops."""
    rng = np.random.default_rng()  # or short turns would all repeat the same few actions
    actions: Any = rng.integers(envs.single_action_space.n, size=(64, envs.num_envs))  # type: ignore[attr-defined]
    if actions_on:
        actions = torch.as_tensor(actions, device=actions_on)
    float(envs.step(actions[-1])[1][0])
    steps, start = 0, time.perf_counter()
    while steps == 0 or time.perf_counter() - start < seconds:
        reward = envs.step(actions[steps % len(actions)])[1]
        steps += 1
    float(reward[0])
    return steps * envs.num_envs / (time.perf_counter() - start)


def memory_in_use(device: torch.device) -> int:
    """Bytes, now: torch's on a GPU, and otherwise the whole process's."""
    if device.type == "cuda":
        return torch.cuda.memory_reserved(device)
    return psutil.Process().memory_info().rss


def peak_memory(device: torch.device) -> int:
    """Bytes, since the process began: torch's on a GPU, and otherwise the whole process's."""
    if device.type == "cuda":
        return torch.cuda.max_memory_reserved(device)
    if sys.platform == "win32":
        return psutil.Process().memory_info().peak_wset
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (
        1 if sys.platform == "darwin" else 1024
    )
