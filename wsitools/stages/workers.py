"""Where the work on an input runs: in a worker process, which may crash."""

import atexit
import ctypes
import io
import logging
import multiprocessing
import os
import pickle
import signal
import sys
import threading
import time
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import count
from multiprocessing.connection import Connection
from pathlib import Path
from typing import IO, Any, NamedTuple, Self

from wsitools import progress
from wsitools.errors import STOPS_THE_RUN, WsitoolsError, explain
from wsitools.stages import overlap

log = logging.getLogger("wsitools")

Work = Callable[[Any], Any]
"""Takes one input. It is sent to other processes, so it is a module's function or a partial."""

may_fork = False
"""A fork spares the imports, but only the command line knows that no library has threads."""

_GRACE_SECONDS = 10
_INPUTS_AT_ONCE = 2
"""While one is in the network, the one before it is written, and then the next is made ready."""
_M_TOP_PAD, _M_MMAP_THRESHOLD = -2, -3  # from malloc.h
_one_at_a_time = threading.Lock()


class Reply(NamedTuple):
    """What came of one input in another process."""

    value: Any = None
    error: Exception | None = None
    messages: tuple[tuple[int, str], ...] = ()
    unforeseen: bool = False
    """Whether the error may have left the process unfit for more, as one of CUDA's does."""

    def result(self) -> Any:
        for level, text in self.messages:
            log.log(level, "%s", text)
        if self.error:
            raise self.error
        return self.value


def reply_to(work: Work, source: Any, directory: Path) -> Reply:
    with _one_at_a_time:  # A Dask worker may have threads, but each task uses all its cores.
        return _reply(work, source, directory)


def _reply(work: Work, source: Any, directory: Path) -> Reply:
    with overlap.kept_messages(log) as messages:
        try:
            os.chdir(directory)
            reply = Reply(work(source))
        except STOPS_THE_RUN as error:
            reply = Reply(error=error)
        except Exception as error:
            foreseen = isinstance(error, WsitoolsError | OSError)
            reply = Reply(error=WsitoolsError(explain(error)), unforeseen=not foreseen)
    return reply._replace(messages=tuple(messages))


def crashed(how: str) -> Reply:
    cause = f"the process that read it crashed ({how}); the file may be corrupt, or memory ran out"
    return Reply(error=WsitoolsError(cause), unforeseen=True)


@dataclass
class _Task:
    source: Any
    reply: Reply | None = None


class Worker:
    """One process for all inputs, so that networks load once; a new one follows a crash."""

    def __init__(self) -> None:
        self._process: Any = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._stop()

    def run(self, work: Work, source: Any) -> Any:
        return self.reply(work, source).result()

    def reply(self, work: Work, source: Any) -> Reply:
        self._send(None, work, source)
        return self._receive()[1]

    def replies(self, work: Work, sources: Iterable[Any]) -> Iterator[tuple[Any, Reply]]:
        """In order, with the work on each input overlapping that on the next.

        None among `sources` stands for a wait for the next, in which replies still go out.
        """
        in_order: deque[_Task] = deque()
        running: dict[int, _Task] = {}
        numbers = count()

        def answered() -> Iterator[tuple[Any, Reply]]:
            while in_order and (reply := in_order[0].reply):
                yield in_order.popleft().source, reply

        for source in sources:
            if source is not None:
                in_order.append(_Task(source))
                running[number := next(numbers)] = in_order[-1]
                self._send(number, work, source)
            if len(running) == _INPUTS_AT_ONCE or (running and self._connection.poll()):
                self._settle_one(work, running)
            yield from answered()
        while running:
            self._settle_one(work, running)
            yield from answered()

    def _settle_one(self, work: Work, running: dict[int, _Task]) -> None:
        number, reply = self._receive()
        if number is not None and not reply.unforeseen:
            running.pop(number).reply = reply
            return
        # Either input may be to blame, or neither, if memory ran out only for both together.
        for task in running.values():
            task.reply = self.reply(work, task.source)
        running.clear()

    def _send(self, number: int | None, work: Work, source: Any) -> None:
        """Without a number, the input has the process to itself."""
        if not self._process:
            self._start()
        with suppress(ConnectionError):  # It has crashed, as the wait for its reply will show.
            self._connection.send((number, work, source, Path.cwd()))

    def _receive(self) -> tuple[int | None, Reply]:
        try:
            with _as_file(self._connection, "rb") as stream:
                number, reply = pickle.load(stream)
        except (EOFError, OSError, pickle.UnpicklingError):
            self._process.join(_GRACE_SECONDS)
            status = self._process.exitcode or 0
            how = str(signal.strsignal(-status) if status < 0 else status).lower()
            number, reply = None, crashed(how)
        if reply.unforeseen:
            self._stop()
        return number, reply

    def _start(self) -> None:
        has_threads = "torch" in sys.modules or threading.active_count() > 1
        if may_fork and not has_threads and sys.platform == "linux":
            context = multiprocessing.get_context("fork")
        else:
            from loky.backend import get_context

            context = get_context("loky")  # Unlike spawn, it does not run the user's script again.
        self._connection, theirs = multiprocessing.Pipe()
        process = context.Process(target=_serve, args=(theirs, progress.display, os.getpid()))
        with theirs:  # Left open here, it would make us wait for ever on a worker that has died.
            process.start()
        self._process = process
        atexit.register(self._stop)  # Or Python would wait at its exit for a forgotten worker.

    def _stop(self) -> None:
        if process := self._process:
            self._process = None
            atexit.unregister(self._stop)
            process.terminate()
            process.join(_GRACE_SECONDS)
            if process.exitcode is None:
                os.kill(process.pid, signal.SIGKILL)
                process.join()
            self._connection.close()


def _as_file(connection: Connection, mode: str) -> IO[bytes]:
    """For replies, whose features `send` and `recv` would copy three times.

    It has the least buffer that there is, so as never to read into the next reply.
    """
    raw = io.FileIO(connection.fileno(), mode, closefd=False)
    return (io.BufferedReader if mode == "rb" else io.BufferedWriter)(raw, 1)


def exit_on_sigterm() -> None:
    """As an exception, so that partial files and locks are removed on the way out."""

    def stop(*_: object) -> None:
        sys.exit(128 + signal.SIGTERM)

    def stop_again(unraisable: "sys.UnraisableHookArgs") -> None:
        if unraisable.exc_type is SystemExit:  # Python drops what is raised in a finaliser.
            signal.signal(signal.SIGALRM, stop)
            signal.setitimer(signal.ITIMER_REAL, 0.01)
        else:
            sys.__unraisablehook__(unraisable)

    signal.signal(signal.SIGTERM, stop)
    sys.unraisablehook = stop_again


def prepare_worker(display: progress.Display, parent: int) -> None:
    """The first thing that a worker process does."""

    def end_with_parent() -> None:
        while os.getppid() == parent:  # This changes after kill -9 too.
            time.sleep(0.1)
        os._exit(1)

    threading.Thread(target=end_with_parent, daemon=True).start()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent hears Ctrl-C, and ends us.
    exit_on_sigterm()
    progress.display = display


def _keep_freed_memory() -> None:
    """Or glibc gives back each batch of tiles that a thread frees, and faults in the next."""
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(_M_MMAP_THRESHOLD, 32 << 20)
        mallopt(_M_TOP_PAD, 64 << 20)


def _serve(connection: Connection, display: progress.Display, parent: int) -> None:
    sending, threads = threading.Lock(), ThreadPoolExecutor(_INPUTS_AT_ONCE)

    def answer(number: int | None, work: Work, source: Any, directory: Path) -> None:
        try:
            reply = _reply(work, source, directory)
            with sending, _as_file(connection, "wb") as stream:
                pickle.dump((number, reply), stream, protocol=5)
        except BaseException:  # As after SIGTERM. This thread's files and locks are removed by now.
            overlap.exit_cleanly()

    try:
        prepare_worker(partial(overlap.only_bar, display), parent)
        _keep_freed_memory()
        while True:
            while not connection.poll(0.1):  # A signal just before a wait does not end it.
                pass
            number, *task = connection.recv()
            if number is None:
                answer(number, *task)
            else:
                warnings.simplefilter("ignore")  # Two threads undo each other's catch_warnings.
                threads.submit(answer, number, *task)
    finally:
        overlap.exit_cleanly()
