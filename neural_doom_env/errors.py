"""The project's errors, and the checks for mistakes that a user can mend."""

from collections.abc import Collection
from numbers import Integral


class UserError(ValueError):
    """Bad input. The command line prints its message, without a traceback, and exits with 2."""


class EngineCrash(RuntimeError):
    """ViZDoom's process has died in mid-episode."""


def check_choice(name: str, value: object, choices: Collection[object]) -> None:
    if value not in tuple(choices):
        raise UserError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")


def is_whole(value: object) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool)


def check_count(name: str, value: int, least: int = 1, most: int | None = None) -> None:
    if not is_whole(value) or value < least:
        raise UserError(f"{name} must be a whole number, {least} or more, not {value!r}")
    if most is not None and value > most:
        raise UserError(f"{name} must be at most {most:,}, not {value:,}")
