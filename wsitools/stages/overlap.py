"""What lets two threads of a worker process each work on an input.

A signal reaches only the main thread. The others cannot be unwound, so it tidies up for them.
"""

import logging
import os
import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import NoReturn

from wsitools import progress

uninterrupted = threading.RLock()
"""`exit_cleanly` waits for the thread that holds this."""
_open: list[ExitStack] = []
_showing = threading.RLock()


@contextmanager
def closed_on_exit() -> Iterator[ExitStack]:
    """A stack that is closed at the end of the block, or else by `exit_cleanly`."""
    _open.append(stack := ExitStack())
    try:
        yield stack
    finally:
        with uninterrupted:
            _open.remove(stack)
            stack.close()


def exit_cleanly() -> NoReturn:
    """At once, too: unloading torch would take a second."""
    try:
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, signal.SIG_IGN)  # A process group gets it twice.
        uninterrupted.acquire()
        for stack in _open[::-1]:
            stack.close()
    finally:
        os._exit(1)


@contextmanager
def only_bar(display: progress.Display, label: str, total: int) -> Iterator[progress.Advance]:
    """A task of `display`, which appears once the other thread shows none."""
    bar: progress.Advance | None = None
    unshown = 0

    def advance(steps: int = 1, note: str = "") -> None:
        nonlocal bar, unshown
        unshown += steps
        if not bar and _showing.acquire(blocking=False):
            held.callback(_showing.release)
            bar = drawn.enter_context(display(label, total))
        if bar:
            bar(unshown, note)
            unshown = 0

    with ExitStack() as held, closed_on_exit() as drawn:
        advance(0)
        yield advance


class _Messages(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self.by_thread: dict[int, list[tuple[int, str]]] = {}

    def emit(self, record: logging.LogRecord) -> None:
        # What a pool's thread says goes with the input that has been at work longest.
        oldest = next(iter(self.by_thread.values()), [])
        kept = self.by_thread.get(threading.get_ident(), oldest)
        kept.append((record.levelno, record.getMessage()))


_messages = _Messages()


@contextmanager
def kept_messages(log: logging.Logger) -> Iterator[list[tuple[int, str]]]:
    """Gives the list that gets the level and text of all that this thread logs in the block."""
    log.handlers, log.propagate = [_messages], False
    log.setLevel(logging.DEBUG)
    try:
        yield _messages.by_thread.setdefault(threading.get_ident(), [])
    finally:
        del _messages.by_thread[threading.get_ident()]
