"""The error for a mistake that the user can mend, and the checks that raise it."""

from collections.abc import Collection
from numbers import Integral


class UserError(ValueError):
    """Bad input. The command line prints its message, without a traceback, and exits with 2."""


def check_choice(name: str, value: object, choices: Collection[object]) -> None:
    if value not in tuple(choices):
        raise UserError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")


def is_whole(value: object) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool)


def check_count(name: str, value: int, least: int = 1) -> None:
    if not is_whole(value) or value < least:
        raise UserError(f"{name} must be a whole number, {least} or more, not {value!r}")
