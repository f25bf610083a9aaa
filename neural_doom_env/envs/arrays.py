"""The simulator's tensors as the kind of array that the user asked for."""

import functools
import importlib.util
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from neural_doom_env.errors import UserError, check_choice


def check_output(output: str, device: torch.device) -> None:
    check_choice("output", output, ("numpy", "torch", "cupy"))
    if output == "cupy" and (device.type != "cuda" or not importlib.util.find_spec("cupy")):
        raise UserError('output="cupy" needs a CUDA device, and the extra cuda12 or cuda13')


def converter(output: str, copy: bool) -> Callable[[Tensor], Any]:
    """Without `copy`, the result may share the simulator's memory."""
    return functools.partial(_convert, output, copy)  # which, unlike a lambda, can be pickled


def _convert(output: str, copy: bool, tensor: Tensor) -> Any:
    if output == "numpy":
        if tensor.is_cuda:  # into pinned memory it copies several times as fast
            pinned = torch.empty(tensor.shape, dtype=tensor.dtype, pin_memory=True)
            return pinned.copy_(tensor).numpy()
        array = tensor.cpu().numpy()
        return array.copy() if copy else array  # torch's copy would wake threads
    if output == "torch":
        return tensor.to(copy=copy)
    import cupy

    return cupy.from_dlpack(tensor.to(copy=copy))
