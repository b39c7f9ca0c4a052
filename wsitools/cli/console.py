"""Standard error: one-line messages, and progress bars on a terminal."""

import logging
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from wsitools import progress

if TYPE_CHECKING:
    from rich.progress import Progress

log = logging.getLogger("wsitools")


class _Messages(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say(record.getMessage(), one_line=record.levelno > logging.DEBUG)


program = "wsitools"


def erase_bar() -> None:
    """A worker process may be drawing one on the line where we are about to print."""
    if sys.stderr.isatty() and os.environ.get("TERM", "dumb") != "dumb":
        os.write(sys.stderr.fileno(), b"\r\x1b[K")


def say(message: object, one_line: bool = True) -> None:
    text = " ".join(line.strip() for line in str(message).splitlines()) if one_line else message
    erase_bar()
    print(f"{program}: {text}", file=sys.stderr, flush=True)


def start(name: str, verbose: bool) -> None:
    global program
    program = name
    log.handlers, log.propagate = [_Messages()], False
    log.setLevel(logging.DEBUG if verbose else logging.WARNING)
    if sys.stderr.isatty():
        progress.display = _Bars().task


class _Bars:
    def __init__(self) -> None:
        self._bars: Progress | None = None

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return _Bars, ()  # A worker process draws bars of its own.

    @contextmanager
    def task(self, label: str, total: int) -> Iterator[progress.Advance]:
        from rich import progress as rich
        from rich.console import Console

        outermost = self._bars is None
        bars = self._bars = self._bars or rich.Progress(
            rich.TextColumn("{task.description}", markup=False),
            rich.BarColumn(),
            rich.MofNCompleteColumn(),
            rich.TimeRemainingColumn(),
            rich.TextColumn("{task.fields[note]}", markup=False),
            console=Console(stderr=True),
            transient=True,
            redirect_stdout=False,
        )
        bars.start()
        task = bars.add_task(label, total=total, note="")
        try:
            yield lambda steps=1, note="": bars.update(task, advance=steps, note=note)
        finally:
            bars.remove_task(task)
            if outermost:
                bars.stop()
                self._bars = None
