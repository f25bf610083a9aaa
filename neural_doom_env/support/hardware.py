"""Which device and number format to use, and a description of the machine for results."""

import ctypes
import os
import platform
from pathlib import Path

import torch

from neural_doom_env.errors import UserError, check_choice

_DTYPES = {"float32": torch.float32, "bfloat16": torch.bfloat16, "float16": torch.float16}

_LEAST_BF16_GAMES = 16  # a CPU takes longer to set up a smaller bf16 product than it saves


def may_use_cuda(device: str | torch.device) -> bool:
    """Found without starting CUDA, after which a process can no longer fork."""
    kind, _, index = str(device).partition(":")
    if kind not in ("auto", "cuda") or (index and not index.isdecimal()):
        return False
    return int(index or 0) < torch.cuda.device_count()


def pick_device(device: str | torch.device) -> torch.device:
    if may_use_cuda(device) and torch.cuda._is_in_bad_fork():
        raise UserError(
            "this process was forked after CUDA had started, so it cannot use the GPU. Use "
            'gym.make_vec\'s own batch, or give an async one vector_kwargs={"context": "spawn"}'
        )
    if device == "auto":
        device = "cuda" if torch.cuda.is_available() else "cpu"
    try:
        chosen = torch.device(device)
    except (RuntimeError, TypeError):
        raise UserError(
            f"device must be 'auto' or a torch device such as 'cpu' or 'cuda:0', not {device!r}"
        ) from None
    try:
        return torch.empty(0, device=chosen).device  # with its index filled in
    except (AssertionError, RuntimeError, ImportError) as error:
        reason = str(error).splitlines()[0][:120]
        raise UserError(
            f"device '{device}' is not available here ({reason}): use 'cpu' or 'auto'"
        ) from None


def has_bf16(device: torch.device) -> bool:
    """Whether the hardware does bf16 itself. Emulated, it is over ten times slower than fp32."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= 8
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()


def pick_dtype(
    dtype: str | torch.dtype, device: torch.device, games: int = _LEAST_BF16_GAMES
) -> torch.dtype:
    name = str(dtype).removeprefix("torch.")
    check_choice("dtype", name, ("auto", *_DTYPES))
    if name == "auto":
        pays = device.type != "cpu" or games >= _LEAST_BF16_GAMES
        return torch.bfloat16 if pays and has_bf16(device) else torch.float32
    return _DTYPES[name]


def expect_large_tensors() -> None:
    """Free one large block, as any big tensor would. glibc then reuses smaller ones.

    Otherwise it maps a step's scratch tensors afresh every time, which takes a third of the step.
    """
    torch.empty(2**25 - 2**16, dtype=torch.uint8, device="cpu")  # it ignores 32 MiB and more


def keep_freed_memory() -> None:
    """Stop glibc from handing big tensors back to the system, only to fault them in again.

    It changes the whole process, so commands call it and the library never does.
    """
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3
        ctypes.CDLL(None).mallopt(trim_threshold, 2**30)
        ctypes.CDLL(None).mallopt(mmap_threshold, 2**25)  # the most that it takes


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def describe(device: torch.device) -> str:
    name = platform.processor() or platform.machine()
    if (cpuinfo := Path("/proc/cpuinfo")).exists():
        lines = cpuinfo.read_text().splitlines()
        name = next((line.split(": ")[1] for line in lines if line.startswith("model name")), name)
    bf16 = "with" if has_bf16(torch.device("cpu")) else "no"
    text = f"{name}, {cores()} cores, {torch.backends.cpu.get_cpu_capability()}, {bf16} bf16"
    if device.type == "cuda":
        text = f"{torch.cuda.get_device_name(device)}; {text}"
    return f"{text}; torch {torch.__version__}"
