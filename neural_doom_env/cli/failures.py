"""How a command ends when it cannot go on: with one line, and nothing left lying about."""

import os
import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

from neural_doom_env.errors import UserError, is_out_of_memory, is_out_of_room

# A scheduler's stop, and a closed terminal. Python's default for both skips all clean-up.
_STOPS = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]


class Stopped(KeyboardInterrupt):
    """Its argument is the signal's number."""


class Failure(NamedTuple):
    message: str
    status: int


def explain(error: BaseException) -> Failure | None:
    """None for a fault of ours, whose traceback is wanted."""
    if isinstance(error, UserError):
        return Failure(str(error), 2)
    if isinstance(error, KeyboardInterrupt):
        number = error.args[0] if isinstance(error, Stopped) else signal.SIGINT
        return Failure("stopped. The same command carries on.", 128 + number)
    if isinstance(error, FloatingPointError):
        return Failure(f"{error}. The last good state is kept.", 1)
    if is_out_of_memory(error):
        reason = next(iter(str(error).splitlines()), "")[:200]
        return Failure(f"out of memory ({reason}). Try fewer games or a smaller batch.", 1)
    if isinstance(error, OSError) and is_out_of_room(error):
        return Failure(f"{error.strerror}. With room, the same command carries on.", 1)
    if isinstance(error, OSError) and error.strerror:  # the system's, such as a read-only folder
        return Failure(error.strerror + (f": {error.filename}" if error.filename else ""), 1)
    # Libraries wrap such errors in their own, or trip over what the first one left.
    return explain(error.__context__) if error.__context__ else None


@contextmanager
def tidy_stops() -> Iterator[None]:
    ours, report = os.getpid(), threading.excepthook

    def stop(number: int, _: object) -> None:
        signal.signal(number, signal.SIG_DFL)  # a second one does not wait
        if os.getpid() != ours:  # a forked worker
            signal.raise_signal(number)
        raise Stopped(number)

    def report_faults(failure: Any) -> None:
        if not is_out_of_room(failure.exc_value):  # TensorBoard's writer raises it again in ours
            report(failure)

    with ExitStack() as stack:
        for number in _STOPS if threading.current_thread() is threading.main_thread() else ():
            if signal.getsignal(number) == signal.SIG_DFL:  # and not ignored, as by nohup
                stack.callback(signal.signal, number, signal.signal(number, stop))
        stack.callback(setattr, threading, "excepthook", report)
        threading.excepthook = report_faults
        yield
