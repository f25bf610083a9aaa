"""The project's errors, and the checks for mistakes that a user can mend."""

import difflib
import errno
from collections.abc import Collection
from numbers import Integral


class UserError(ValueError):
    """Bad input. The command line prints its message, without a traceback, and exits with 2."""


class EngineCrash(RuntimeError):
    """ViZDoom's process has died in mid-episode."""


def check_choice(name: str, value: object, choices: Collection[object]) -> None:
    if value not in tuple(choices):
        listed = ", ".join(map(repr, choices))
        raise UserError(
            f"{name} must be one of {listed}, not {value!r}{suggestion(value, choices)}"
        )


def suggestion(value: object, choices: Collection[object]) -> str:
    """To end a message with, if the `value` looks like a slip."""
    alike = difflib.get_close_matches(
        str(value)[:80], [x for x in choices if isinstance(x, str)], 1
    )
    return f". Did you mean {alike[0]!r}?" if alike else ""


def is_whole(value: object) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool)


def check_count(name: str, value: int, least: int = 1, most: int | None = None) -> None:
    if not is_whole(value) or value < least:
        raise UserError(f"{name} must be a whole number, {least} or more, not {value!r}")
    if most is not None and value > most:
        raise UserError(f"{name} must be at most {most:,}, not {value:,}")


def check_seed(seed: int) -> None:
    check_count("--seed", seed, least=0, most=2**63 - 1)


def is_out_of_memory(error: BaseException) -> bool:
    """torch says so with a RuntimeError, in other words on each device."""
    words = ("out of memory", "can't allocate memory", "not enough memory")
    return isinstance(error, MemoryError) or any(each in str(error) for each in words)


def is_out_of_room(error: BaseException | None) -> bool:
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
