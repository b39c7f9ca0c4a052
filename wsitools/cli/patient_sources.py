"""The inputs of the commands that work by patient, and so wait for all of them."""

import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Annotated

import typer

from wsitools.cli.streams import Source, is_sheet, sources
from wsitools.errors import UsageError, WsitoolsError

PatientInputs = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="INPUT",
        help="Slides, tile tables, .h5 or .pt feature files, or folders of them; or CSVs of"
        " features. With none, or -, standard input holds one NPZ, a CSV, or paths, one a line.",
    ),
]


def refuse_overwriting(output: Path | None, inputs: Iterable[Source | None]) -> None:
    if output and output.is_file():
        for source in inputs:
            if isinstance(source, Path) and source.exists() and source.samefile(output):
                raise UsageError(f"{output} is an input too; write to another file")


def patient_sources(inputs: Sequence[str] | None, optional: bool) -> list[Source]:
    """All CSVs, or none. They are `optional` for the method clinical, which has its own table."""
    if optional and not inputs and (sys.stdin.isatty() or not sys.stdin.buffer.peek(1)):  # type: ignore[union-attr]
        return []
    found = list(sources(inputs, sheets=True))
    if not found:
        raise WsitoolsError("there is no input to read")
    if len(set(map(is_sheet, found))) > 1:
        sheet = next(filter(is_sheet, found))
        raise UsageError(f"{sheet} is a CSV among slides or tables; give one kind of input")
    return found
