"""Steps per second and peak memory of a vector env."""

import sys
import time

import numpy as np
import psutil
import torch
from gymnasium.vector import VectorEnv

_WARM_UP_STEPS = 3


def steps_per_second(envs: VectorEnv, seconds: float) -> float:
    """With random actions and resets included. The device finishes before the clock stops."""
    rng = np.random.default_rng(0)
    actions = rng.integers(envs.single_action_space.n, size=(64, envs.num_envs))  # type: ignore[attr-defined]
    envs.reset(seed=0)
    for action in actions[:_WARM_UP_STEPS]:
        envs.step(action)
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
