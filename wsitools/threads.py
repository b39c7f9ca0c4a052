"""Work shared among threads, with its results in order."""

import math
import os
import sys
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


_CGROUPS, _OWN_CGROUPS = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")


def usable_cores() -> int:
    """Those that we may run on, or fewer if Slurm or a container grants fewer."""
    own = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    slurm = os.environ.get("SLURM_CPUS_PER_TASK", "")
    return min(filter(None, [own or 1, slurm.isdecimal() and int(slurm), *_quotas(_OWN_CGROUPS)]))


@cache
def _quotas(own_cgroups: Path) -> list[int]:
    """In cores, of our control group and of each above it, in version 2 or 1."""
    found = []
    for line in own_cgroups.read_text().splitlines() if own_cgroups.exists() else ():
        _, controllers, name = line.split(":", 2)
        if controllers and "cpu" not in controllers.split(","):
            continue
        files = ("cpu.cfs_quota_us", "cpu.cfs_period_us") if controllers else ("cpu.max",)
        group = Path(name.lstrip("/"))
        for level in (group, *group.parents):
            folder = _CGROUPS / ("cpu" if controllers else "") / level
            with suppress(OSError, ValueError):  # No such file, or "max".
                quota, period = map(int, " ".join((folder / f).read_text() for f in files).split())
                found += [math.ceil(quota / period)] if quota > 0 else []
    return found


@contextmanager
def one_thread() -> Iterator[None]:
    """For BLAS and torch, whose sums round differently as threads divide them."""
    from threadpoolctl import threadpool_limits

    with threadpool_limits(1, "blas"), ExitStack() as stack:
        if torch := sys.modules.get("torch"):
            stack.callback(torch.set_num_threads, torch.get_num_threads())
            torch.set_num_threads(1)
        yield


def map_on(
    pool: Executor, function: Callable[[Item], Result], items: Iterable[Item], threads: int
) -> Generator[Result, None, None]:
    """Unlike `Executor.map`, it takes only a few items ahead, so memory stays bounded."""
    waiting: deque[Future[Result]] = deque()
    try:
        for item in items:
            waiting.append(pool.submit(function, item))
            if len(waiting) > 2 * threads:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
    finally:
        wait([future for future in waiting if not future.cancel()])


def map_ahead(
    function: Callable[[Item], Result], items: Iterable[Item], threads: int
) -> Generator[Result, None, None]:
    """`map_on`, with threads of its own."""
    with ThreadPoolExecutor(threads) as pool:
        yield from map_on(pool, function, items, threads)
