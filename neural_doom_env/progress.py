"""The progress bar of every long job."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress, TextColumn

Report = Callable[[int, str], None]

console = Console(stderr=True)  # stdout is kept for results

_LOG_SECONDS = 30


@contextmanager
def progress(title: str, total: int) -> Iterator[Report]:
    """Yield `report(done, note)`. Without a terminal, it prints a line now and then."""
    columns = (
        *Progress.get_default_columns(),
        MofNCompleteColumn(),
        TextColumn("{task.fields[note]}"),
    )
    with Progress(*columns, console=console, disable=not console.is_terminal) as bar:
        task = bar.add_task(title, total=total, note="")
        logged = time.monotonic()

        def report(done: int, note: str) -> None:
            nonlocal logged
            bar.update(task, completed=done, note=note)
            if bar.disable and time.monotonic() - logged > _LOG_SECONDS:
                logged = time.monotonic()
                console.print(f"{title}: {done}/{total} {note}", soft_wrap=True, markup=False)

        yield report
