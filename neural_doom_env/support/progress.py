"""The progress bar of every long job."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress, TextColumn
from rich.status import Status
from rich.text import Text

Report = Callable[[int, str], None]

# stdout is kept for results. Text may hold a user's path, so none of it is markup.
console = Console(stderr=True, markup=False, emoji=False)

_LOG_SECONDS = 30


def status(text: str) -> Status:
    return console.status(Text(text))


@contextmanager
def progress(title: str, total: int) -> Iterator[Report]:
    """Yield `report(done, note)`. Without a terminal, it prints a line now and then."""
    columns = (
        TextColumn("{task.description}", markup=False),
        *Progress.get_default_columns()[1:],
        MofNCompleteColumn(),
        TextColumn("{task.fields[note]}", markup=False),
    )
    with Progress(*columns, console=console, disable=not console.is_terminal) as bar:
        task = bar.add_task(title, total=total, note="")
        logged = time.monotonic()

        def report(done: int, note: str) -> None:
            nonlocal logged
            bar.update(task, completed=done, note=note)
            if bar.disable and time.monotonic() - logged > _LOG_SECONDS:
                logged = time.monotonic()
                console.print(f"{title}: {done}/{total} {note}", soft_wrap=True)

        yield report
