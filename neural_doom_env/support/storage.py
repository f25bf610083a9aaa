"""Files that survive a crash, and strict, versioned JSON."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

import msgspec

from neural_doom_env.errors import UserError

T = TypeVar("T")

PARTIAL = ".partial-"


class Record(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Base of everything stored as JSON: an unknown or mistyped field is an error."""


class _Versioned(msgspec.Struct):
    format_version: int


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a hidden path to write to; it replaces `path` only once it is whole."""
    partial = path.with_name(PARTIAL + path.name)
    try:
        yield partial
        with partial.open("r+b") as file:
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_bytes(path: Path, data: bytes) -> None:
    with atomic(path) as partial:
        partial.write_bytes(data)


def to_json(value: object) -> bytes:
    return msgspec.json.format(msgspec.json.encode(value)) + b"\n"


def write_json(path: Path, value: object) -> None:
    write_bytes(path, to_json(value))


def parse_json(data: bytes | str, kind: type[T], version: int, source: Path) -> T:
    """Decode a stored record. Its version is read first: a newer file is not a damaged one."""
    if isinstance(data, bytes):
        data = data.removeprefix(b"\xef\xbb\xbf")  # the byte-order mark of Windows editors
    try:
        found = msgspec.json.decode(data, type=_Versioned).format_version
        if found > version:
            raise UserError(
                f"{source} has format version {found}, and this release reads up to {version}: "
                "upgrade neural-doom"
            )
        return msgspec.json.decode(data, type=kind)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise UserError(f"{source} is damaged: {error}") from None


def read_json(path: Path, kind: type[T], version: int, most_bytes: int = 2**28) -> T:
    if not path.is_file():
        raise UserError(f"{path} is missing")
    if path.stat().st_size > most_bytes:
        raise UserError(f"{path} is over the limit of {most_bytes // 2**20} MiB")
    return parse_json(path.read_bytes(), kind, version, path)


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def check_hash(path: Path, wanted: str | None) -> None:
    if not path.is_file():
        raise UserError(f"{path} is missing")
    if sha256(path) != wanted:
        raise UserError(f"{path} is truncated or changed: its SHA-256 is not the one on record")


def digest(value: object) -> str:
    """A short name for anything that can be stored as JSON."""
    return hashlib.sha256(msgspec.json.encode(value, order="sorted")).hexdigest()[:16]


def check_room(path: Path) -> None:
    """Raise the system's own error if `path` cannot grow: ffmpeg and HDF5 do not pass it on."""
    with path.open("ab", buffering=0) as file:
        size = file.tell()
        try:
            file.write(bytes(2**16))  # which may come up short, without an error
            file.write(b"\0")
        finally:
            file.truncate(size)
