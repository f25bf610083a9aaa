"""A caller's torch modes stop at an env's door, so that a seed gives one episode under all."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch

_PROCESS = os.getpid()
_BACKENDS: Any = torch.backends

# Each may round fp32 products to fewer bits. cuDNN's convolutions do so unless told not to.
_PRECISIONS = (_BACKENDS.mkldnn.matmul, _BACKENDS.mkldnn.conv, _BACKENDS.cuda.matmul)


@contextmanager
def plain_torch() -> Iterator[None]:
    """torch as it is when imported, but without gradients. It also works as a decorator."""
    if os.getpid() != _PROCESS and torch.get_num_threads() > 1:
        torch.set_num_threads(1)  # OpenMP's threads do not survive a fork, and it would hang
    with ExitStack() as stack:
        stack.enter_context(torch.inference_mode(False))  # or the state could never change again
        stack.enter_context(torch.no_grad())
        for device in ("cpu", "cuda"):
            if torch.is_autocast_enabled(device):
                stack.enter_context(torch.autocast(device, enabled=False))
        if torch.get_default_device().type != "cpu":
            stack.enter_context(torch.device("cpu"))

        # The rest belong to the whole process, so they are touched only where they differ.
        if (dtype := torch.get_default_dtype()) != torch.float32:
            stack.callback(torch.set_default_dtype, dtype)
            torch.set_default_dtype(torch.float32)
        if torch.are_deterministic_algorithms_enabled():  # a step is, but cuBLAS would refuse it
            warns = torch.is_deterministic_algorithms_warn_only_enabled()
            stack.callback(torch.use_deterministic_algorithms, True, warn_only=warns)
            torch.use_deterministic_algorithms(False)
        for backend in _PRECISIONS:
            if backend.fp32_precision not in ("none", "ieee"):
                stack.callback(setattr, backend, "fp32_precision", backend.fp32_precision)
                backend.fp32_precision = "ieee"
        if not _BACKENDS.mkldnn.enabled:
            stack.callback(setattr, _BACKENDS.mkldnn, "enabled", False)
            _BACKENDS.mkldnn.enabled = True
        yield
