"""What the commands that write tile tables have in common."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Annotated, TypeGuard

import typer

from wsitools.cli.batch import BatchOptions, run_batch, settled
from wsitools.cli.streams import (
    Source,
    binary_output,
    is_standard,
    output_folder,
    print_path,
    refuse_terminal,
    sources,
)
from wsitools.cli.workers import Child, Work
from wsitools.errors import UsageError
from wsitools.files.names import FEATURE_FILE_SUFFIXES, SHEET_SUFFIXES, SLIDE_SUFFIXES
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
        if self.output is None or is_standard(path := Path(self.output)):
            return None
        if path.suffix.lower() in SLIDE_SUFFIXES + SHEET_SUFFIXES + FEATURE_FILE_SUFFIXES:
            raise UsageError(f"the output is an NPZ, which must not be named {path.name}")
        return path


def on_one_input(
    work: Work, inputs: Sequence[str] | None, file: Path | None, batch: BatchOptions
) -> None:
    """Run `work` on the only input of a command that has no output folder."""
    if batch.shard or batch.scheduler:
        raise UsageError("--shard and --scheduler need an output folder: -o DIR/")
    refuse_terminal(file)
    found = list(islice(sources(inputs), 2))
    if len(found) > 1:
        raise UsageError("several inputs need an output folder: -o DIR/")
    with Child() as child:
        for source in found:
            settled(source, child.attempt(work, source))


def is_mergeable(file: Path | None) -> TypeGuard[Path]:
    """Standard output, devices and pipes hold no table."""
    return file is not None and (file.is_file() or not file.exists())


def print_table(table: TileTable, device: Path | None) -> None:
    with binary_output(device) as stream:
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
    else:
        into_file = partial(_into_file, file=target.file, stage=stage, settings=settings)
        on_one_input(into_file, inputs, target.file, batch)


def _into_file(source: Source, file: Path | None, stage: str, settings: Settings) -> None:
    if is_mergeable(file):
        complete_into(file, source, [stage], settings)
    else:
        print_table(complete(source, [stage], settings), file)
