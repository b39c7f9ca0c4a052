"""Work shared among threads, with its results in order."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


def map_ahead(
    function: Callable[[Item], Result],
    items: Iterable[Item],
    threads: int,
    prepare_thread: Callable[[], None] | None = None,
) -> Iterator[Result]:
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
