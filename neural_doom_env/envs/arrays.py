"""The simulator's tensors as the kind of array that the user asked for."""

import functools
import importlib.util
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from neural_doom_env.errors import UserError, check_choice


def converter(output: str, device: torch.device, copy: bool) -> Callable[[Tensor], Any]:
    """Without `copy`, the result may share the simulator's memory."""
    check_choice("output", output, ("numpy", "torch", "cupy"))
    if output == "cupy" and (device.type != "cuda" or not importlib.util.find_spec("cupy")):
        raise UserError('output="cupy" needs a CUDA device, and the extra cuda12 or cuda13')
    return functools.partial(_convert, output, copy)  # which, unlike a lambda, can be pickled


def _convert(output: str, copy: bool, tensor: Tensor) -> Any:
    if output == "numpy":
        return tensor.to("cpu", copy=copy).numpy()
    if output == "torch":
        return tensor.to(copy=copy)
    import cupy

    return cupy.from_dlpack(tensor.to(copy=copy))
