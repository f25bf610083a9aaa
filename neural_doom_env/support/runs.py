"""An output folder belongs to one run: the same command resumes it, and any other is refused.

A folder of version 1 has no digests of its inputs, so it resumes with a warning. A `transfer` in
one needs `--steps`, `--bullet-price 0` and `--constant-rate`, for the learner that it began with.
"""

import warnings
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import filelock
import msgspec
import torch

from neural_doom_env.errors import UserError, is_out_of_room
from neural_doom_env.support.storage import PARTIAL, Record, atomic, digest, read_json, write_json

FORMAT_VERSION = 2
RUN_FILE = "run.json"


class Run(Record, frozen=True):
    format_version: int
    command: str
    settings: dict[str, Any]
    inputs: dict[str, str] | None = None  # a digest of each one's content; since format 2


@contextmanager
def claim(
    folder: Path, command: str, settings: dict[str, Any], inputs: dict[str, Any] | None = None
) -> Iterator[None]:
    """Hold `folder` for the run that `settings` describe.

    `inputs` stand for the content of all that it reads: a path can come to hold something else.
    """
    digests = {name: digest(content) for name, content in (inputs or {}).items()}
    run = Run(FORMAT_VERSION, command, msgspec.json.decode(msgspec.json.encode(settings)), digests)
    _check_free(folder, run)  # before the lock file, so that a refusal leaves no trace
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock = filelock.FileLock(folder / ".lock", blocking=False).acquire()
    except filelock.Timeout:
        raise UserError(f"another process is writing to {folder}") from None
    except OSError as error:
        if is_out_of_room(error):
            raise
        raise UserError(f"cannot write to {folder}: {error.strerror}") from None
    with lock:
        _check_free(folder, run)
        for stale in folder.rglob(f"{PARTIAL}*"):  # of a killed run
            stale.unlink()
        if not (folder / RUN_FILE).exists():
            write_json(folder / RUN_FILE, run)
        elif digests and read_json(folder / RUN_FILE, Run, FORMAT_VERSION).inputs is None:
            warnings.warn(
                f"An earlier release began {folder} and kept no note of its inputs. If the "
                f"{' or '.join(digests)} has changed since, choose another --out.",
                stacklevel=3,
            )
        yield


def _check_free(folder: Path, run: Run) -> None:
    if not (folder / RUN_FILE).exists():
        if folder.is_dir() and any(not path.name.startswith(".") for path in folder.iterdir()):
            raise UserError(f"{folder} already holds other files: choose another --out")
        return
    old = read_json(folder / RUN_FILE, Run, FORMAT_VERSION)
    if old.command != run.command:
        raise UserError(f"{folder} already holds a `{old.command}` run: choose another --out")
    changed = [name for name, value in run.settings.items() if old.settings.get(name) != value]
    if changed:
        raise UserError(
            f"{folder} already holds a run with a different {', '.join(changed)} "
            f"(see its {RUN_FILE}): choose another --out"
        )
    noted = run.inputs if old.inputs is None else old.inputs
    if changed := [name for name, x in (run.inputs or {}).items() if (noted or {}).get(name) != x]:
        raise UserError(
            f"the {' and the '.join(changed)} changed after the run in {folder} began: "
            "choose another --out"
        )


def save_state(path: Path, state: dict[str, Any]) -> None:
    """Resume state is private to its run, and no promise to later releases."""
    with atomic(path) as partial, partial.open("wb") as file:
        try:
            torch.save(state, file)
        except RuntimeError as error:  # torch hides a full disk behind an error of its own
            raise (error.__context__ or error) from None


def load_state(path: Path) -> dict[str, Any] | None:
    if not path.exists():
        return None
    try:
        with zipfile.ZipFile(path) as archive:  # torch writes checksums, and never reads them
            if archive.testzip() is None:
                return torch.load(path, map_location="cpu", weights_only=True)
    except zipfile.BadZipFile:
        pass
    raise UserError(f"{path} is damaged: delete it, and the same command does that part again")


def is_in_a_run(path: Path) -> bool:
    """Whether a run's folder, a world or a recording holds it."""
    marks = (RUN_FILE, "manifest.json", "recording.json")
    return any((folder / mark).exists() for folder in path.resolve().parents for mark in marks)
