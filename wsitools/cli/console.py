"""Standard error: one-line messages, and progress bars on a terminal."""

import logging
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from wsitools import progress
from wsitools.errors import WsitoolsError

if TYPE_CHECKING:
    from rich.progress import Progress

log = logging.getLogger("wsitools")


class Messages(logging.Handler):
    """Prints each record as one line, and remembers whether any was a failure."""

    def __init__(self) -> None:
        super().__init__()
        self.program = "wsitools"
        self.failed = False

    def emit(self, record: logging.LogRecord) -> None:
        self.failed |= record.levelno >= logging.ERROR
        text = record.getMessage()
        if record.levelno > logging.DEBUG:
            text = " ".join(line.strip() for line in text.splitlines())
        print(f"{self.program}: {text}", file=sys.stderr, flush=True)


messages = Messages()


def start(program: str, verbose: bool) -> None:
    messages.program, messages.failed = program, False
    log.handlers, log.propagate = [messages], False
    log.setLevel(logging.DEBUG if verbose else logging.WARNING)
    show_progress()


def show_progress() -> None:
    if sys.stderr.isatty():
        progress.show_with(_Bars().task)


def explain(error: BaseException) -> str:
    """One line for any exception."""
    if isinstance(error, WsitoolsError):
        return str(error)
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    if isinstance(error, MemoryError):
        return "out of memory; close other programs, or use fewer tiles (--max-tiles)"
    if type(error).__name__ == "OutOfMemoryError":  # torch's, which is too slow to import here
        return "out of GPU memory; free some, lower --batch-size, or give --device cpu"
    log.debug("".join(traceback.format_exception(error)))
    return f"unexpected {type(error).__name__}: {error}; please report this, with the output of -v"


def fail(name: object, error: BaseException) -> None:
    """Report that one input failed. The command goes on, and exits with status 1."""
    cause = explain(error)
    log.error("%s: %s", name, cause.removeprefix(f"{name}: "))


class _Bars:
    def __init__(self) -> None:
        self._bars: Progress | None = None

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
