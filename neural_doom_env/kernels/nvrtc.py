"""What each CUDA kernel costs a thread, from NVRTC. It is CuPy's compiler, and needs no GPU."""

import ctypes
import importlib.util
import re
from pathlib import Path

from neural_doom_env.kernels.fused import KERNEL_NAMES, source

_FIGURES = {
    "registers": r"Used (\d+) registers",
    "stack_bytes": r"(\d+) bytes stack frame",
    "spilled_bytes": r"(\d+) bytes spill stores",
}


def kernel_costs(architecture: str) -> dict[str, dict[str, int]] | None:
    """By kernel. None without NVIDIA's wheel of NVRTC, which torch's CUDA builds bring."""
    spec = importlib.util.find_spec("nvidia")
    folders = (spec.submodule_search_locations or []) if spec else []
    if not (found := [x for folder in folders for x in Path(folder).glob("*/lib/libnvrtc.so.*")]):
        return None
    nvrtc, program, size = ctypes.CDLL(str(found[0])), ctypes.c_void_p(), ctypes.c_size_t()
    nvrtc.nvrtcCreateProgram(ctypes.byref(program), source().encode(), None, 0, None, None)
    options = [f"--gpu-architecture={architecture}".encode(), b"--ptxas-options=-v"]
    failed = nvrtc.nvrtcCompileProgram(program, len(options), (ctypes.c_char_p * 2)(*options))
    nvrtc.nvrtcGetProgramLogSize(program, ctypes.byref(size))
    nvrtc.nvrtcGetProgramLog(program, buffer := ctypes.create_string_buffer(size.value))
    nvrtc.nvrtcDestroyProgram(ctypes.byref(program))
    log = buffer.value.decode()
    if failed:
        raise RuntimeError(f"NVRTC cannot compile the kernels: {log}")
    reports = {name: log.partition(f"entry function '{name}'")[2] for name in KERNEL_NAMES}
    return {
        name: {figure: int(re.findall(pattern, text)[0]) for figure, pattern in _FIGURES.items()}
        for name, text in reports.items()
    }
