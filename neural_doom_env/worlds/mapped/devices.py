"""Where a batch of the base's games runs. A GPU must first play a few steps as the CPU does."""

import warnings
from collections.abc import Callable, Sequence
from importlib.util import find_spec
from typing import Any

import torch

from neural_doom_env.errors import UserError
from neural_doom_env.support.hardware import may_use_cuda, pick_device, pick_dtype
from neural_doom_env.worlds.mapped.atlas import SPARE_ROWS
from neural_doom_env.worlds.mapped.simulator import MapSimulator

Simulate = Callable[[int, Sequence[Any]], MapSimulator]  # so many games, on these maps

_GAMES, _STEPS = 8, 6  # of the check
_MOST_ERROR, _MOST_LEVELS = 0.02, 2.0  # in the median game: of its state, and of its mean pixel


def simulator_on(
    device: str | torch.device,
    dtype: str | torch.dtype,
    simulate: Simulate,
    games: int,
    maps: Sequence[Any],
) -> MapSimulator:
    """With "auto", one game stays on the CPU, where it is the faster and may still be forked."""
    stays = str(device) == "cpu" or (device == "auto" and not (games > 1 and may_use_cuda(device)))
    chosen = torch.device("cpu") if stays else pick_device(device)
    simulator, precision = simulate(games, maps), pick_dtype(dtype, chosen)
    if chosen.type == "cpu":
        return simulator
    if not (obstacle := _obstacle(chosen, precision, simulate, games, maps)):
        simulator.to(chosen, precision)
    elif device == "auto":
        warnings.warn(f"The base runs on the CPU, since {obstacle}.", stacklevel=2)
    else:
        raise UserError(f"the base cannot run on {device}: {obstacle}")
    return simulator


def _obstacle(
    device: torch.device, dtype: torch.dtype, simulate: Simulate, games: int, maps: Sequence[Any]
) -> str:
    if device.type != "cuda":
        return "it has kernels only for a CPU and for CUDA"
    if not find_spec("numba_cuda"):
        return "its GPU kernels need numba-cuda, which the extras cuda12 and cuda13 bring"
    if maps[games + SPARE_ROWS :]:
        return f"a GPU holds all its maps at once: give at most {games + SPARE_ROWS:,} as `maps`"
    try:
        compare_with_cpu(device, dtype, lambda: simulate(_GAMES, maps[:1]))
    except Exception as error:  # a driver or a compiler can fail in any way
        return f"its GPU kernels failed their check: {error}"
    return ""


def compare_with_cpu(
    device: torch.device, dtype: torch.dtype, simulate: Callable[[], MapSimulator]
) -> None:
    """Raise an AssertionError unless most games agree. Rounding may tip a rare choice."""
    both = simulate(), simulate()
    both[1].to(device, dtype)
    games, actions = len(both[0].games.row), len(both[0].setting.scenario.actions)
    for own in both:
        own.seed(range(games))
        own.reset()
        for step in range(_STEPS):
            own.step((torch.arange(games) + step // 2) % actions)
    errors = (both[0].outputs.picture - both[1].outputs.picture.cpu()).abs().amax(1)
    if not errors.median() < _MOST_ERROR:
        raise AssertionError(f"the states differ by {errors.median():.2f}")
    if both[0].batch.canvas:
        levels = (both[0].render() - both[1].render().cpu().float()).abs().mean((1, 2, 3))
        if not levels.median() < _MOST_LEVELS:
            raise AssertionError(f"the frames differ by {levels.median():.1f} levels")
