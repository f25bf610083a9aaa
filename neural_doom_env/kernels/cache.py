"""Numba's cache on disk, where there is a folder for it, and never stale."""

import contextlib
import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from numba import njit

_SOURCES = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
_DIGEST = hashlib.sha256(_SOURCES).hexdigest()[:12]


def compiled(function: Callable[..., Any]) -> Any:
    # Numba watches only a function's own file, and would miss a constant or a helper in another.
    # It names its cache after the function.
    function.__qualname__ += f"_{_DIGEST}"
    kernel = njit(nogil=True, error_model="numpy")(function)
    with contextlib.suppress(RuntimeError):  # no folder is writable
        kernel.enable_caching()
    return kernel
