"""Work shared among copies of this process, which inherit its memory and its maps of files."""

import logging
import multiprocessing
import os
import re
import signal
import sys
from collections import deque
from collections.abc import Callable, Generator, Sequence
from contextlib import nullcontext, suppress
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import Any

from wsitools.errors import WsitoolsError
from wsitools.stages.workers import Reply, prepare_worker, reply_to

log = logging.getLogger(__name__)

_WATCH_SECONDS = 0.05


def can_fork() -> bool:
    return sys.platform == "linux" and not multiprocessing.current_process().daemon


def map_forked(
    work: Callable[[Any], Any], items: Sequence[Any], workers: int, room: int
) -> Generator[Any, None, None]:
    """The results, in the order that they are finished.

    While the workers together add more than `room` bytes to our memory, the one that began last
    is stopped, and its item waits for another. Threads do not survive a fork, so `work` must
    compute on one.
    """
    waiting, inherited = deque(items), _own_bytes(os.getpid())
    working: dict[_Fork, Any] = {}

    def give_next(fork: _Fork) -> None:
        if waiting:
            working[fork] = waiting.popleft()
            fork.send(working[fork])
        else:
            fork.stop()

    try:
        for _ in range(workers):
            give_next(_Fork(work))
        while working:
            ready = wait([fork.pipe for fork in working], _WATCH_SECONDS)
            for fork in [fork for fork in working if fork.pipe in ready]:
                reply = fork.receive()
                del working[fork]
                give_next(fork)
                yield reply.result()
            added = sum(_own_bytes(fork.pid) - inherited for fork in working)
            if added > room and len(working) > 1:
                fork, item = working.popitem()
                fork.stop()
                waiting.appendleft(item)
                log.info("to save memory, folds now run %d at a time", len(working))
    finally:
        for fork in working:
            fork.stop()


class _Fork:
    """The standard pools will not do: neither can stop one worker, and carry on."""

    def __init__(self, work: Callable[[Any], Any]) -> None:
        context = multiprocessing.get_context("fork")
        self.pipe, their_end = context.Pipe()
        arguments = work, their_end, os.getpid()
        self._process = context.Process(target=_serve, args=arguments, daemon=True)
        self._process.start()
        self.pid = self._process.pid or 0
        their_end.close()

    def send(self, item: Any) -> None:
        with suppress(ConnectionError):  # Its death shows in `receive`.
            self.pipe.send(item)

    def receive(self) -> Reply:
        try:
            return self.pipe.recv()
        except (EOFError, ConnectionError):
            self._process.join()
            status = self._process.exitcode or 0
            how = str(signal.strsignal(-status) if status < 0 else f"status {status}").lower()
            raise WsitoolsError(
                f"the process that fitted a fold died ({how}); if memory ran out, lower --jobs"
            ) from None

    def stop(self) -> None:
        self._process.kill()
        self._process.join()
        self.pipe.close()


def _serve(work: Callable[[Any], Any], pipe: Connection, parent: int) -> None:
    prepare_worker(lambda label, total: nullcontext(lambda steps=1, note="": None), parent)
    while True:
        pipe.send(reply_to(work, pipe.recv(), Path()))


def _own_bytes(pid: int) -> int:
    """In memory, and not of a file; 0 for a process that has died."""
    with suppress(OSError):
        if found := re.search(rb"RssAnon:\s+(\d+) kB", Path(f"/proc/{pid}/status").read_bytes()):
            return 1024 * int(found[1])
    return 0
