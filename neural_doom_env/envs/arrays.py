"""The simulator's tensors as the kind of array that the user asked for."""

import importlib.util
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from neural_doom_env.errors import UserError, check_choice


def converter(output: str, device: torch.device, copy: bool) -> Callable[[Tensor], Any]:
    """Without `copy`, the result may share the simulator's memory."""
    check_choice("output", output, ("numpy", "torch", "cupy"))
    if output == "numpy":
        return lambda tensor: tensor.to("cpu", copy=copy).numpy()
    if output == "torch":
        return lambda tensor: tensor.to(copy=copy)
    if device.type != "cuda" or not importlib.util.find_spec("cupy"):
        raise UserError('output="cupy" needs a CUDA device, and the extra cuda12 or cuda13')
    import cupy

    return lambda tensor: cupy.from_dlpack(tensor.to(copy=copy))
