"""Where the work on one input runs: in a child process that may crash, or on a Dask cluster."""

import logging
import os
import queue
import signal
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from logging.handlers import BufferingHandler
from multiprocessing import get_context, parent_process
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any, NamedTuple, Self

from wsitools.cli import console
from wsitools.errors import SetupError, UsageError, WsitoolsError
from wsitools.files.atomic import Busy

Work = Callable[[Any], Any]
"""Takes one input. It is sent to other processes, so it is a module's function or a partial."""

_GRACE_SECONDS = 10
_CONNECT_SECONDS = 20
_one_at_a_time = threading.Lock()


class Outcome(NamedTuple):
    value: Any = None
    error: Exception | None = None
    messages: tuple[tuple[int, str], ...] = ()
    unforeseen: bool = False
    """Whether the error may have left the process unfit for more, as one of CUDA's does."""


def attempt(work: Work, source: Any) -> Outcome:
    try:
        return Outcome(work(source))
    except (SetupError, Busy, BrokenPipeError) as error:
        return Outcome(error=error)
    except Exception as error:
        return Outcome(
            error=WsitoolsError(console.explain(error)),
            unforeseen=not isinstance(error, WsitoolsError | OSError),
        )


def _attempt_elsewhere(work: Work, source: Any, directory: Path) -> Outcome:
    """`attempt`, with its messages kept for the process that asked."""
    with _one_at_a_time:  # A Dask worker may have threads, but each task uses all its cores.
        kept = BufferingHandler(sys.maxsize)
        console.log.handlers, console.log.propagate = [kept], False
        console.log.setLevel(logging.DEBUG)
        outcome = attempt(os.chdir, directory)
        if not outcome.error:
            outcome = attempt(work, source)
        return outcome._replace(messages=tuple((r.levelno, r.getMessage()) for r in kept.buffer))


class Child:
    """One process for all inputs, so that networks load once; a new one follows a crash."""

    def __init__(self) -> None:
        self._process: BaseProcess | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        if process := self._process:
            self._process = None
            process.terminate()
            process.join(_GRACE_SECONDS)
            process.kill()
            self._connection.close()

    def attempt(self, work: Work, source: Any) -> Outcome:
        process = self._process or self._start()
        try:
            self._connection.send((work, source, Path.cwd()))
            outcome: Outcome = self._connection.recv()
        except (EOFError, OSError):
            process.join(_GRACE_SECONDS)
            status = process.exitcode or 0
            self.__exit__()
            cause = signal.strsignal(-status) if status < 0 else f"status {status}"
            return Outcome(error=_crash(str(cause).lower()))
        if outcome.unforeseen:
            self.__exit__()
        return outcome

    def _start(self) -> BaseProcess:
        # A fork spares the imports, but is safe only before any library has started threads.
        pristine = "torch" not in sys.modules and threading.active_count() == 1
        context: Any = get_context("fork" if pristine and sys.platform == "linux" else "spawn")
        self._connection, theirs = context.Pipe()
        with theirs:
            self._process = process = context.Process(target=_serve, args=(theirs,))
            process.start()
        return process


def _crash(cause: str) -> WsitoolsError:
    return WsitoolsError(
        f"the process that read it died ({cause}); the file may be corrupt, or memory short"
    )


def _end_with_parent() -> None:
    parent = parent_process()
    assert parent is not None
    parent.join()  # Returns after kill -9 too.
    os._exit(1)


def _serve(connection: Connection) -> None:
    threading.Thread(target=_end_with_parent, daemon=True).start()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent hears Ctrl-C, and ends us.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    console.show_progress()
    try:
        while True:
            connection.send(_attempt_elsewhere(*connection.recv()))
    finally:
        os._exit(0)  # Files are in place and locks released; unloading torch would take a second.


def on_cluster(address: str, work: Work, sources: Iterable[Any]) -> Iterator[tuple[Any, Outcome]]:
    """Submit inputs as they arrive, and yield their outcomes in the same order."""
    try:
        import distributed
    except ImportError:
        raise UsageError("--scheduler needs Dask: pip install 'distributed>=2025.1'") from None
    logging.getLogger("distributed").setLevel(logging.CRITICAL)
    try:
        client = distributed.Client(address, timeout=_CONNECT_SECONDS)
    except (OSError, ValueError) as error:
        raise WsitoolsError(
            f"no Dask scheduler answers at {address}; start one with 'dask scheduler'"
        ) from error
    submitted: queue.SimpleQueue[Any] = queue.SimpleQueue()
    directory = Path.cwd()

    def submit_all() -> None:
        try:
            for source in sources:
                future = client.submit(_attempt_elsewhere, work, source, directory, pure=False)
                submitted.put((source, future))
            submitted.put(None)
        except Exception as error:
            submitted.put(error)

    with client:
        if not client.nthreads():
            console.log.warning("%s has no workers yet; waiting for 'dask worker'", address)
        threading.Thread(target=submit_all, daemon=True).start()
        while (item := submitted.get()) is not None:
            if isinstance(item, Exception):
                raise item
            source, future = item
            try:
                yield source, future.result()
            except distributed.KilledWorker:
                yield source, Outcome(error=_crash("on several workers"))
