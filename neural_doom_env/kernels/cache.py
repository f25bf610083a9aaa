"""Numba's cache on disk, where there is a folder for it, and never stale."""

import contextlib
import functools
import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from numba import int32, njit
from numba.extending import register_jitable

_SOURCES = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
_DIGEST = hashlib.sha256(_SOURCES).hexdigest()[:12]


def compiled(function: Callable[..., Any], **options: Any) -> Any:
    # Numba watches only a function's own file, and would miss a constant or a helper in another.
    # It names its cache after the function.
    function.__qualname__ += f"_{_DIGEST}"
    kernel = njit(nogil=True, error_model="numpy", **options)(function)
    with contextlib.suppress(RuntimeError):  # no folder is writable
        kernel.enable_caching()
    return kernel


# For kernels that allocate nothing, and so need count no references to their arrays; and for the
# functions that only they call, which stay plain Python. The two must agree in that.
launcher: Any = functools.partial(compiled, _nrt=False)
inner: Any = register_jitable(error_model="numpy", _nrt=False)
whole: Any = int32  # a table's number as an index
