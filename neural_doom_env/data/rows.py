"""A table on disk, read a few rows at a time.

A memory map would do the same, but every page that it touches counts against a job's memory.
"""

import math
import tempfile
import weakref
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from neural_doom_env.errors import UserError
from neural_doom_env.support.progress import progress
from neural_doom_env.support.storage import atomic


class Rows:
    def __init__(self, file: Any, shape: tuple[int, ...], dtype: Any) -> None:
        self.shape, self._file, self._dtype = shape, file, np.dtype(dtype)
        self._size = math.prod(shape[1:]) * self._dtype.itemsize
        weakref.finalize(self, file.close)

    @classmethod
    def scratch(cls, shape: tuple[int, ...], dtype: Any, folder: Path | None) -> "Rows":
        """A table to `append` to, which goes when the process does."""
        return cls(tempfile.TemporaryFile(dir=folder), shape, dtype)

    def append(self, rows: np.ndarray) -> None:
        self._file.write(rows.astype(self._dtype).tobytes())

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: np.ndarray) -> np.ndarray:
        wanted = np.ravel(rows)
        out = np.empty((len(wanted), self._size), np.uint8)
        firsts = np.flatnonzero(np.diff(wanted, prepend=-2) != 1).tolist()  # of each run
        for first, last in zip(firsts, [*firsts[1:], len(wanted)], strict=False):
            self._file.seek(int(wanted[first]) * self._size)
            if self._file.readinto(out[first:last].reshape(-1)) < (last - first) * self._size:
                raise IndexError(f"row {wanted[last - 1]} is not among {len(self)}")
        flat = np.frombuffer(out, self._dtype) if out.size else np.zeros(0, self._dtype)
        return flat.reshape(*np.shape(rows), *self.shape[1:])


def cached_rows(
    chunks: Iterator[np.ndarray], shape: tuple[int, ...], path: Path, title: str
) -> Rows:
    """The fp16 table that `chunks` make up, read from `path`, which is made once."""
    if not path.exists():
        with (
            atomic(path) as partial,
            partial.open("wb") as file,
            progress(title, shape[0]) as report,
        ):
            done = 0
            for chunk in chunks:
                file.write(chunk.tobytes())
                report(done := done + len(chunk), "frames")
    if path.stat().st_size != 2 * math.prod(shape):
        raise UserError(f"{path} is damaged: delete it, and the same command makes it again")
    return Rows(path.open("rb", buffering=0), shape, np.float16)
