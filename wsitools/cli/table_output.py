"""What the commands that write tile tables have in common."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Annotated

import typer

from wsitools.cli.batch import BatchOptions, each, run_batch
from wsitools.cli.streams import (
    Source,
    binary_output,
    output_folder,
    print_path,
    refuse_terminal,
    sources,
)
from wsitools.errors import UsageError
from wsitools.files.tables import TileTable, write_table
from wsitools.stages.pipeline import complete, load
from wsitools.stages.settings import Settings
from wsitools.stages.store import complete_into, table_path


@dataclass(frozen=True)
class TableOutput:
    output: Annotated[
        str | None,
        typer.Option(
            "-o",
            "--output",
            metavar="FILE|DIR/",
            help="Write or merge into FILE, or into DIR/SLIDE.npz for each input, printing its "
            "path when it is complete. Finished tables are skipped.",
        ),
    ] = None
    force: Annotated[
        bool, typer.Option("--force", help="Replace a stage that was made with other settings.")
    ] = False

    @property
    def file(self) -> Path | None:
        return None if self.output in (None, "-", "/dev/stdout") else Path(str(self.output))


def only_source(
    inputs: Sequence[str] | None, target: TableOutput, batch: BatchOptions
) -> list[Source]:
    """The one input of a command that has no output folder, or none if that input is reported."""
    refuse_terminal(target.file)
    if batch.shard or batch.scheduler:
        raise UsageError("--shard and --scheduler need an output folder: -o DIR/")
    found = list(islice(sources(inputs), 2))
    if len(found) > 1:
        raise UsageError("several inputs need an output folder: -o DIR/")
    return found


def print_table(table: TileTable) -> None:
    with binary_output(None) as stream:
        write_table(stream, table)


def into_folder(
    source: Source, folder: Path, stages: Collection[str], settings: Settings, wait: bool
) -> Path:
    loaded = load(source)
    path = table_path(folder, loaded)
    complete_into(path, loaded, stages, settings, wait)
    return path


def write_stage(
    stage: str,
    inputs: Sequence[str] | None,
    target: TableOutput,
    batch: BatchOptions,
    settings: Settings,
) -> None:
    if folder := output_folder(target.output):
        work = partial(into_folder, folder=folder, stages=[stage], settings=settings)
        eagerly, patiently = partial(work, wait=False), partial(work, wait=True)
        for _, path in run_batch(inputs, eagerly, batch, folder, patiently):
            print_path(path)
    elif file := target.file:
        each(
            only_source(inputs, target, batch), lambda s: complete_into(file, s, [stage], settings)
        )
    else:
        each(
            only_source(inputs, target, batch),
            lambda s: print_table(complete(s, [stage], settings)),
        )
