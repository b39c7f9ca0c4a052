"""Where inputs come from, and where outputs go."""

import io
import itertools
import os
import sys
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from wsitools.cli import console
from wsitools.errors import UsageError, WsitoolsError
from wsitools.files.atomic import atomic_write
from wsitools.files.csv_writer import CsvWriter
from wsitools.files.names import SHEET_SUFFIXES, SLIDE_SUFFIXES, TABLE_SUFFIXES, slide_name
from wsitools.files.npz import ZIP_MAGIC
from wsitools.files.tables import read_table
from wsitools.slides.identity import slide_identity

_MAX_PATH_BYTES = 4096
_PNG_MAGIC = b"\x89PNG"  # Alone among images, its first line has no NUL.


class Piped(bytes):
    """The whole of an NPZ or a sheet that came through standard input or another pipe."""

    def __str__(self) -> str:
        return "standard input"


Source = Path | Piped


def is_sheet(source: Source) -> bool:
    if isinstance(source, Path):
        return source.suffix.lower() in SHEET_SUFFIXES
    if not source.startswith(ZIP_MAGIC):
        return True
    stream = io.BytesIO(source)
    return zipfile.is_zipfile(stream) and "xl/workbook.xml" in zipfile.ZipFile(stream).namelist()


def sources(
    inputs: Sequence[str] | None, sheets: bool = False, folder: Path | None = None
) -> Iterator[Source]:
    """Each input as it arrives. `sheets` lets a pipe hold a CSV.

    With an output `folder`, having no input is no error.
    """
    if (not inputs or "-" in inputs) and sys.stdin.isatty():
        raise UsageError("no input: name some files, or pipe them in; see --help")
    for text in inputs or ["-"]:
        if text == "-":
            yield from _piped(sys.stdin.buffer, sheets, folder)
        elif Path(text).is_fifo():
            with Path(text).open("rb") as stream:
                yield from _piped(stream, sheets, folder)
        else:
            yield from _expanded(Path(text), folder)


def _piped(stream: BinaryIO, sheets: bool, folder: Path | None) -> Iterator[Source]:
    start = b""
    while (line := stream.readline(_MAX_PATH_BYTES)) and not line.strip():
        start += line
    if not line:
        if folder is None:
            raise WsitoolsError("standard input is empty; did the command before this one fail?")
    elif line.startswith(ZIP_MAGIC) or (sheets and not _names_a_file(line)):
        yield Piped(start + line + stream.read())
    else:
        for text in filter(bytes.strip, itertools.chain([line], stream)):
            if b"\0" in text or text.startswith(_PNG_MAGIC):
                raise WsitoolsError(
                    "standard input holds neither an NPZ nor paths, one a line; "
                    "give a slide by its path"
                )
            yield from _expanded(_path(text), folder)


def _path(line: bytes) -> Path:
    return Path(os.fsdecode(line).rstrip("\r\n").removeprefix("\ufeff"))


def _names_a_file(line: bytes) -> bool:
    path = _path(line)
    return os.path.exists(path) or path.suffix.lower() in SLIDE_SUFFIXES + TABLE_SUFFIXES  # noqa: PTH110 (never raises)


def _expanded(path: Path, output: Path | None) -> list[Path]:
    if not os.path.isdir(path):  # noqa: PTH112 (never raises)
        return [path]
    entries = sorted(p for p in path.iterdir() if not p.name.startswith("."))
    files = [p for p in entries if not (p.is_dir() or p.is_fifo())]
    slides = [p for p in files if p.suffix.lower() in SLIDE_SUFFIXES]
    tables = {slide_name(p): p for p in reversed(files) if p.suffix.lower() in TABLE_SUFFIXES}
    found = {p for p in files if p.suffix.lower() in TABLE_SUFFIXES}
    # A slide beside its table counts once: as the table, unless that is stale or being made.
    remaking = output is not None and output.resolve() == path.resolve()
    for slide in slides:
        table = tables.get(slide_name(slide))
        if table is None or remaking or _is_stale(table, slide):
            found.add(slide)
            found.discard(table)
    subfolders = [p for p in entries if p.is_dir() and not (output and p.samefile(output))]
    if not found and (output is None or subfolders):
        remedy = f"; for its subfolders, pipe in 'find {path} -name ...'" if subfolders else ""
        console.fail(path, WsitoolsError(f"holds no slides or tables{remedy}"))
    return sorted(found)


def _is_stale(table: Path, slide: Path) -> bool:
    try:
        record = read_table(table).slide
        return record is not None and record.identity != slide_identity(slide)
    except (WsitoolsError, OSError):
        return False  # Whoever reads it next reports that.


def output_folder(output: str | None) -> Path | None:
    """The folder that `-o` names, made if need be; None if it names a file or nothing."""
    if output is None or not (output.endswith(os.sep) or Path(output).is_dir()):
        return None
    Path(output).mkdir(parents=True, exist_ok=True)
    return Path(output)


def is_standard(path: Path | None) -> bool:
    return path is None or str(path) in ("-", "/dev/stdout")


def refuse_terminal(path: Path | None) -> None:
    """Call before the work, where the output will be binary."""
    if is_standard(path) and sys.stdout.isatty():
        raise UsageError("the output is binary: pipe it, redirect it, or name it with -o")


@contextmanager
def binary_output(path: Path | None) -> Iterator[BinaryIO]:
    refuse_terminal(path)
    with _opened(path) as stream:
        yield stream


@contextmanager
def _opened(path: Path | None) -> Iterator[BinaryIO]:
    if path is None or is_standard(path):
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
    else:
        with atomic_write(path) as stream:
            yield stream


class _NothingToWrite(Exception):
    pass


@contextmanager
def csv_output(path: Path | None, header: Sequence[str]) -> Iterator[CsvWriter]:
    """Rows reach standard output at once. If every input fails, an older file stays."""
    if path is not None and path.suffix.lower() in (*SLIDE_SUFFIXES, *TABLE_SUFFIXES, ".xlsx"):
        raise UsageError(f"the output is a CSV, which must not be named {path.name}")
    try:
        with _opened(path) as stream:
            writer = CsvWriter(stream, header)
            yield writer
            if console.messages.failed and not writer.started:
                raise _NothingToWrite
            writer.writerows([])
    except _NothingToWrite:
        pass


def print_path(path: Path) -> None:
    sys.stdout.buffer.write(os.fsencode(path) + b"\n")
    sys.stdout.buffer.flush()
