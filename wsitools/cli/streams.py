"""Standard input, and other pipes: one NPZ, a CSV, or paths, one a line."""

import itertools
import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import BinaryIO

from wsitools.cli import console
from wsitools.errors import NoInput, UsageError, WsitoolsError
from wsitools.files.names import SLIDE_SUFFIXES, TABLE_SUFFIXES
from wsitools.files.npz import ZIP_MAGIC
from wsitools.stages.batch import FromPipe
from wsitools.stages.sources import Piped

_MAX_PATH_BYTES = 4096
_PNG_MAGIC = b"\x89PNG"  # Alone among images, its first line has no NUL.


class _AtTerminal(NoInput, UsageError):
    pass


def read_inputs(arguments: Sequence[str] | None, sheets: bool = False) -> Iterable[Path | Piped]:
    """Each input as it arrives; a list, if none is a pipe. `sheets` lets a pipe hold a CSV."""
    if arguments and not any(text == "-" or Path(text).is_fifo() for text in arguments):
        return list(map(Path, arguments))
    return FromPipe(_arriving(arguments, sheets))


def _arriving(arguments: Sequence[str] | None, sheets: bool) -> Iterator[Path | Piped]:
    stdin = sys.stdin  # Held here, or Python aborts at exit, closing it under a waiting thread.
    if (not arguments or "-" in arguments) and stdin.isatty():
        raise _AtTerminal("no input: name some files, or pipe them in; see --help")
    for text in arguments or ["-"]:
        if text == "-":
            yield from _piped(stdin.buffer, sheets)
        elif Path(text).is_fifo():
            with Path(text).open("rb") as stream:
                yield from _piped(stream, sheets)
        else:
            yield Path(text)


def _piped(stream: BinaryIO, sheets: bool) -> Iterator[Path | Piped]:
    start = b""
    while (line := stream.readline(_MAX_PATH_BYTES)) and not line.strip():
        start += line
    if not line or line.startswith(ZIP_MAGIC) or (sheets and not _names_a_file(line)):
        yield Piped(start + line + stream.read() if line else b"")
        return
    for text in filter(bytes.strip, itertools.chain([line], stream)):
        if b"\0" in text or text.startswith(_PNG_MAGIC):
            raise WsitoolsError(
                "standard input holds neither an NPZ nor a list of paths; give a slide by its path"
            )
        yield _path(text)


def _path(line: bytes) -> Path:
    return Path(os.fsdecode(line).rstrip("\r\n").removeprefix("\ufeff"))


def _names_a_file(line: bytes) -> bool:
    path = _path(line)
    return os.path.exists(path) or path.suffix.lower() in SLIDE_SUFFIXES + TABLE_SUFFIXES  # noqa: PTH110 (never raises)


def print_path(path: Path) -> None:
    console.erase_bar()
    sys.stdout.buffer.write(os.fsencode(path) + b"\n")
    sys.stdout.buffer.flush()
