"""Numba's cache on disk, where there is a folder for it, and never stale."""

import contextlib
import functools
import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from numba import int64, njit
from numba.extending import register_jitable


@functools.cache
def digest(folder: Path) -> str:
    """Of its sources, and of those that all kernels share."""
    paths = sorted({*folder.glob("*.py"), *Path(__file__).parent.glob("*.py")})
    return hashlib.sha256(b"".join(map(Path.read_bytes, paths))).hexdigest()[:12]


def compiled(function: Callable[..., Any], **options: Any) -> Any:
    # Numba watches only a function's own file, and would miss a constant or a helper in another.
    # It names its cache after the function.
    function.__qualname__ += f"_{digest(Path(function.__code__.co_filename).parent)}"
    kernel = njit(nogil=True, error_model="numpy", **options)(function)
    with contextlib.suppress(RuntimeError):  # no folder is writable
        kernel.enable_caching()
    return kernel


# For functions that only kernels call, which stay plain Python. Kernels allocate nothing, and so
# count no references to their arrays. The two must agree in that.
inner: Any = register_jitable(error_model="numpy", _nrt=False)
# Where a call's many arrays would take longer to pass than its work.
inlined: Any = register_jitable(error_model="numpy", _nrt=False, forceinline=True)
# For sums and maxima, which fill a CPU's vectors only if their order is free.
unordered: Any = register_jitable(
    error_model="numpy", _nrt=False, fastmath={"reassoc", "contract", "nnan", "nsz"}
)
whole: Any = int64  # a table's number as an index
