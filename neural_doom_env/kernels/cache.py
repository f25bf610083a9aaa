"""Numba's cache on disk, where there is a folder for it, and never stale."""

import contextlib
import functools
import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from numba import int64, njit
from numba.extending import overload, register_jitable


@functools.cache
def _digest(folder: Path) -> str:
    """Of its sources, and of those that all kernels share."""
    paths = sorted({*folder.glob("*.py"), *Path(__file__).parent.glob("*.py")})
    return hashlib.sha256(b"".join(map(Path.read_bytes, paths))).hexdigest()[:12]


def compiled(function: Callable[..., Any], **options: Any) -> Any:
    # Numba watches only a function's own file, and would miss a constant or a helper in another.
    # It names its cache after the function.
    function.__qualname__ += f"_{_digest(Path(function.__code__.co_filename).parent)}"
    kernel = njit(nogil=True, error_model="numpy", **options)(function)
    with contextlib.suppress(RuntimeError):  # no folder is writable
        kernel.enable_caching()
    return kernel


# For kernels that allocate nothing, and so need count no references to their arrays; and for the
# functions that only they call, which stay plain Python. The two must agree in that.
launcher: Any = functools.partial(compiled, _nrt=False)
inner: Any = register_jitable(error_model="numpy", _nrt=False)
# Where a call's many arrays would take longer to pass than its work.
inlined: Any = register_jitable(error_model="numpy", _nrt=False, forceinline=True)
whole: Any = int64  # a table's number as an index


def each(count: int) -> range:
    """The work items of this thread. On a CPU it has them all."""
    return range(count)


overload(each, target="cpu", strict=False)(lambda count: each)
