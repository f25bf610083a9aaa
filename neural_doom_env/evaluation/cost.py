"""Where a step's time and arithmetic go, and how fast the machine can multiply matrices."""

import time
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves
from torch.utils.flop_counter import FlopCounterMode

from neural_doom_env.kernels.noise import draw
from neural_doom_env.simulator import STEPS_BEFORE_TRACING, Simulator
from neural_doom_env.worlds.choices import Sampled
from neural_doom_env.worlds.pixels.world import PixelStepper

_PEAK_SIDES = {"cpu": (256, 512, 1024), "cuda": (4096, 8192)}


class Operations(TorchDispatchMode):
    """Counts those that do any work, and the bytes that they read and write. Views do none."""

    count = moved = 0

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        if not func.is_view and "empty" not in func.__name__:
            self.count += 1
            self.moved += sum(
                x.nbytes for x in tree_leaves((args, result)) if isinstance(x, Tensor)
            )
        return result


@torch.no_grad()
def step_costs(simulator: Simulator, seconds: float) -> dict[str, dict[str, float]]:
    """Each part of a step alone, and then the whole, for one game of the simulator's batch."""
    threads = simulator.threads
    simulator.use_threads(1)  # the counter sees nothing of other threads, or of a replayed graph
    simulator.use_graph(False)
    simulator.reset()
    state, device = simulator.state, simulator.device
    action = torch.zeros_like(state.steps)
    stepper, parts = simulator.stepper, dict[str, Callable[[], Any]]()
    uniform, noise = draw(state.seeds, state.draws, stepper.uniforms, stepper.normals)
    if isinstance(stepper, PixelStepper):
        parts = {
            "events": lambda: stepper.head.decide(state.games, Sampled(uniform, 1.0)),
            "denoiser": lambda: stepper.painter(state.games, noise),
            "decoder": simulator.render,
        }
    parts["whole_step"] = lambda: simulator.step(action)
    costs = {}
    for name, part in parts.items():
        with FlopCounterMode(display=False) as counter, Operations() as operations:
            part()
        costs[name] = {
            "flops": counter.get_total_flops() / simulator.games,
            "bytes": operations.moved / simulator.games,
            "operations": operations.count,
        }
    simulator.use_threads(threads)
    for _ in range(STEPS_BEFORE_TRACING):  # or recording the step would be timed
        simulator.step(action)
    for name, part in parts.items():
        costs[name]["seconds"] = _seconds_per_call(part, device, seconds) / simulator.games
    return costs


def matmul_peak(device: torch.device, dtype: torch.dtype, seconds: float) -> float:
    """FLOP/s of the fastest of a few square matrix products."""

    def rate(side: int) -> float:
        x = torch.full((side, side), 0.01, dtype=dtype, device=device)
        return 2 * side**3 / _seconds_per_call(lambda: x @ x, device, seconds / len(sides))

    sides = _PEAK_SIDES.get(device.type, _PEAK_SIDES["cpu"])
    return max(map(rate, sides))


def _seconds_per_call(call: Callable[[], Any], device: torch.device, seconds: float) -> float:
    def clock() -> float:
        torch.zeros((), device=device).item()  # waits for the device
        return time.perf_counter()

    call()
    calls, start, now = 0, clock(), 0.0
    while now < start + seconds:
        call()
        calls, now = calls + 1, clock()
    return (now - start) / calls
