"""Make the coming batches while a device is busy with this one."""

from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")


def fetched(
    fetch: Callable[[int], T], steps: Iterable[int], ahead: int
) -> Generator[T, None, None]:
    """`fetch(step)` for each step in order, begun up to `ahead` steps early."""
    if not ahead:
        yield from map(fetch, steps)
        return
    coming: deque[Future[T]] = deque()
    with ThreadPoolExecutor(1) as fetcher:  # one, since a table on disk has one read position
        for step in steps:
            coming.append(fetcher.submit(fetch, step))
            if len(coming) > ahead:
                yield coming.popleft().result()
        for future in coming:
            yield future.result()
