"""A checksum beside each table of a recording, since safetensors has none of its own."""

import zlib
from pathlib import Path
from typing import Any

import numpy as np

from neural_doom_env.errors import UserError

_SUFFIX = ".crc32"


def with_checksums(tables: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    tables = {name: np.ascontiguousarray(x) for name, x in tables.items()}
    return tables | {name + _SUFFIX: _checksum(x) for name, x in tables.items()}


def read_table(file: Any, name: str, path: Path) -> np.ndarray:
    """From an open safetensors file. Those of earlier releases have no checksums."""
    table, key = file.get_tensor(name), name + _SUFFIX
    if key in file.keys() and not np.array_equal(file.get_tensor(key), _checksum(table)):  # noqa: SIM118
        raise UserError(f"{path} is damaged: its {name} do not match their checksum")
    return table


def _checksum(table: np.ndarray) -> np.ndarray:
    return np.array([zlib.crc32(table.tobytes())], np.uint32)
