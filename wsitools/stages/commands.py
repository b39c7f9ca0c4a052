"""The public functions that take slides to tile tables."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from wsitools.errors import Failures, OnFailure, UsageError
from wsitools.files.names import (
    FEATURE_FILE_SUFFIXES,
    SHEET_SUFFIXES,
    SLIDE_SUFFIXES,
)
from wsitools.files.output import (
    OUTPUT,
    Output,
    opened,
    output_folder,
    output_path,
)
from wsitools.files.tables import TileTable, read_table, write_table
from wsitools.options import JOBS, SEED, Option, flag, takes
from wsitools.stages.batch import BATCH_OPTIONS, BatchRunner, OnWritten
from wsitools.stages.pipeline import complete
from wsitools.stages.settings import (
    EMBED_OPTIONS,
    MIN_FOCUS,
    RUN_OPTIONS,
    SLIDES,
    TILE_OPTIONS,
    TISSUEMAP_OPTIONS,
    Settings,
)
from wsitools.stages.sources import Inputs, Source, load
from wsitools.stages.store import complete_into, table_path
from wsitools.stages.workers import Work

TABLE_OUTPUT = (
    replace(
        OUTPUT,
        metavar="FILE|DIR/",
        help="Write or merge into FILE, or into DIR/SLIDE.npz for each input, printing its path"
        " when it is complete. Finished tables are skipped.",
    ),
    Option("force", bool, "Replace a stage that was made with other options."),
)


@takes(*TABLE_OUTPUT, *TILE_OPTIONS, SEED, JOBS, SLIDES, *BATCH_OPTIONS)
def tile(
    inputs: Inputs,
    *,
    output: Output = None,
    on_written: OnWritten = None,
    on_failure: OnFailure = None,
    **options: Any,
) -> Any:
    """Find the tissue and lay a grid of tiles on it.

    Parameters
    ----------
    inputs : str, Path, TileTable, or a list of them
        Slides, tile tables, or folders of them.
    output : str, Path or binary stream, optional
        A file to write or merge into, or a folder that gets SLIDE.npz for each input. A folder
        must exist or end in a slash. Finished tables are skipped.
    on_written : callable, optional
        Gets the path of each table in an `output` folder as soon as it is complete.

    Returns
    -------
    TileTable, or list
        A table with ``coords``, each tile's top left corner in level-0 pixels. A list or folder
        of inputs gives a list of tables; an `output` folder gives the list of their paths.

    References
    ----------
    .. [1] Goode et al., "OpenSlide: a vendor-neutral software foundation for digital pathology",
           J Pathol Inform, 2013.
    """
    return run_stages(["tile"], inputs, output, on_written, Failures(on_failure), options)


@takes(
    *TABLE_OUTPUT,
    *EMBED_OPTIONS,
    Option(
        "tissuemap",
        bool,
        "Also give each tile a tissue class, as 'tissuemap' does, from one read of the slide.",
        heading=MIN_FOCUS.heading,
    ),
    *TISSUEMAP_OPTIONS,
    *TILE_OPTIONS,
    *RUN_OPTIONS,
    *BATCH_OPTIONS,
)
def embed(
    inputs: Inputs,
    *,
    output: Output = None,
    tissuemap: bool = False,
    on_written: OnWritten = None,
    on_failure: OnFailure = None,
    **options: Any,
) -> Any:
    """Give each tile a feature vector, tiling the slide first if need be.

    Parameters
    ----------
    inputs, output, on_written : as for `tile`
        Options that are left out are taken from the input table.

    Returns
    -------
    TileTable, or list
        As for `tile`, with ``features``: a float32 row for each tile. With `tissuemap`, also
        the columns of the function `tissuemap`.

    References
    ----------
    .. [1] Macenko et al., "A method for normalizing histology slides for quantitative analysis",
           ISBI, 2009.
    """
    for option in () if tissuemap else TISSUEMAP_OPTIONS:
        if option.name in options:
            raise UsageError(f"{flag(option.name)} is for tissue classes; add --tissuemap")
    stages = ["embed", "tissuemap"] if tissuemap else ["embed"]
    return run_stages(stages, inputs, output, on_written, Failures(on_failure), options)


@takes(*TABLE_OUTPUT, *TISSUEMAP_OPTIONS, *TILE_OPTIONS, *RUN_OPTIONS, *BATCH_OPTIONS)
def tissuemap(
    inputs: Inputs,
    *,
    output: Output = None,
    on_written: OnWritten = None,
    on_failure: OnFailure = None,
    **options: Any,
) -> Any:
    """Give each tile a tissue class, tiling the slide first if need be.

    Parameters
    ----------
    inputs, output, on_written : as for `tile`
        Options that are left out are taken from the input table.

    Returns
    -------
    TileTable, or list
        As for `tile`, with ``tissue_classes``, the names; ``tissue``, each tile's index into
        them; and ``tissue_prob``, its probability of each.

    References
    ----------
    .. [1] Kather et al., "Multi-class texture analysis in colorectal cancer histology",
           Sci Rep, 2016.
    """
    return run_stages(["tissuemap"], inputs, output, on_written, Failures(on_failure), options)


def run_stages(
    stages: Sequence[str],
    inputs: Inputs,
    output: Output,
    on_written: OnWritten,
    failures: Failures,
    options: Mapping[str, Any],
) -> Any:
    batch, settings = BatchRunner(inputs, failures, options), Settings.of(options)
    if folder := output_folder(output):
        work = partial(into_folder, folder=folder, stages=stages, settings=settings)
        return failures.finish(batch.written(partial(work, wait=False), folder, on_written, work))
    one = partial(into_file, file=table_file(output), stages=stages, settings=settings)
    return failures.finish(
        batch.in_memory(one) if output is None else one_table(batch, one, output)
    )


def table_file(output: Output) -> Path | None:
    """The file to merge into. Streams, devices and named pipes hold no table."""
    path = output_path(output)
    if path and path.suffix.lower() in SLIDE_SUFFIXES + SHEET_SUFFIXES + FEATURE_FILE_SUFFIXES:
        raise UsageError(f"the output is an NPZ file, so do not name it {path.name}")
    return path if path and (path.is_file() or not path.exists()) else None


def one_table(batch: BatchRunner, work: Work, output: Output) -> TileTable | None:
    """`work` gives the file that it merged into, or a table for us to write."""
    made = batch.only_result(work, output)
    if isinstance(made, TileTable):
        with opened(output) as stream:
            if stream:
                write_table(stream, made)
    return read_table(made) if isinstance(made, Path) else made


def into_file(source: Source, file: Path | None, stages: Sequence[str], settings: Settings) -> Any:
    if file is None:
        return complete(source, stages, settings)
    complete_into(file, source, stages, settings)
    return file


def into_folder(
    source: Source, folder: Path, stages: Sequence[str], settings: Settings, wait: bool = True
) -> Path:
    loaded = load(source)
    path = table_path(folder, loaded)
    complete_into(path, source, stages, settings, wait)
    return path
