"""Work shared among threads, with its results in order."""

import os
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


def usable_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def map_ahead(
    function: Callable[[Item], Result],
    items: Iterable[Item],
    threads: int,
    prepare_thread: Callable[[], None] | None = None,
) -> Generator[Result, None, None]:
    """Unlike `Executor.map`, it takes only a few items ahead, so memory stays bounded."""
    waiting: deque[Future[Result]] = deque()
    pool = ThreadPoolExecutor(threads, initializer=prepare_thread)
    try:
        for item in items:
            waiting.append(pool.submit(function, item))
            if len(waiting) > 2 * threads:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
