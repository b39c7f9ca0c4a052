"""Work shared among copies of this process, which inherit its memory and its maps of files."""

import multiprocessing
import os
import signal
import sys
from collections.abc import Callable, Generator, Sequence
from contextlib import nullcontext, suppress
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import Any

from wsitools.errors import WsitoolsError
from wsitools.stages.workers import prepare_worker, reply_to


def can_fork() -> bool:
    return sys.platform == "linux" and not multiprocessing.current_process().daemon


def map_forked(
    work: Callable[[Any], Any], items: Sequence[Any], workers: int
) -> Generator[Any, None, None]:
    """The results, in the order that they are finished.

    Threads do not survive a fork, so `work` must compute on one. The standard pools will not do:
    one cannot stop a worker, and the other waits for ever on one that was killed.
    """
    context, waiting = multiprocessing.get_context("fork"), iter(items)
    processes: dict[Any, Any] = {}
    working = set()

    def give_next(pipe: Any) -> None:
        with suppress(StopIteration, ConnectionError):  # A dead worker shows when it is read.
            item = next(waiting)
            working.add(pipe)
            pipe.send(item)

    try:
        for _ in range(workers):
            pipe, their_end = context.Pipe()
            process = context.Process(target=_serve, args=(work, their_end, os.getpid()))
            process.start()
            processes[pipe] = process
            their_end.close()
            give_next(pipe)
        while working:
            for pipe in wait(list(working)):  # type: ignore[assignment]
                working.remove(pipe)
                reply = _reply(pipe, processes[pipe])
                give_next(pipe)
                yield reply.result()
    finally:
        for process in processes.values():
            process.kill()
        for pipe, process in processes.items():
            process.join()
            pipe.close()


def _serve(work: Callable[[Any], Any], pipe: Connection, parent: int) -> None:
    prepare_worker(lambda label, total: nullcontext(lambda steps=1, note="": None), parent)
    while True:
        pipe.send(reply_to(work, pipe.recv(), Path()))


def _reply(pipe: Any, process: Any) -> Any:
    try:
        return pipe.recv()
    except (EOFError, ConnectionError):
        process.join()
        status = process.exitcode
        how = str(signal.strsignal(-status) if status < 0 else f"status {status}").lower()
        raise WsitoolsError(
            f"the process that fitted a fold died ({how}); if memory ran out, lower --jobs"
        ) from None
