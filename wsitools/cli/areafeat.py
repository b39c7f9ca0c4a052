from functools import partial
from pathlib import Path
from typing import Annotated, NamedTuple

import typer

from wsitools.cli import console
from wsitools.cli.batch import BatchOptions, run_batch
from wsitools.cli.options import Inputs, Output, RunOptions, TileOptions, TissueOptions, settings
from wsitools.cli.streams import Source, csv_output
from wsitools.errors import UsageError, WsitoolsError
from wsitools.files.names import default_patient
from wsitools.files.tables import Recipe
from wsitools.stages.areafeat import (
    AREA_FEATURES,
    area_features,
    extended_features,
    require_area_grid,
)
from wsitools.stages.pipeline import complete, load
from wsitools.stages.recipes import difference
from wsitools.stages.settings import Settings


class _Measured(NamedTuple):
    slide: str
    features: dict[str, float]
    recipe: Recipe


def _measure(source: Source, asked: Settings, extended: bool) -> _Measured:
    loaded = load(source)
    if isinstance(loaded, Path):  # Before minutes go on classifying tiles of no use.
        tiling = asked.with_defaults("tile").given("tile")
        require_area_grid(tiling["size"], tiling["mpp"])
    table = complete(loaded, ["tissuemap"], asked)
    foreign_mpp = asked.force_mpp or asked.assume_mpp
    features = area_features(table, foreign_mpp)
    if extended:
        features |= extended_features(table, foreign_mpp)
    console.log.info("%s: %d tiles", source, len(table))
    return _Measured(table.name, features, table.recipe)


def _incomparable(new: _Measured, first: _Measured) -> str | None:
    if list(new.features) != list(first.features):
        return "other classes"
    if "tissuemap" in new.recipe and "tissuemap" in first.recipe:
        return difference(new.recipe, first.recipe, ["tile", "tissuemap"])
    return None


def run(
    *,
    inputs: Inputs = None,
    output: Output = None,
    extended: Annotated[
        bool,
        typer.Option(
            "--extended",
            help="Add each class's share of the tissue and its area in mm², and "
            "tumor_stroma_ratio, which is TUM / (TUM + STR).",
        ),
    ] = False,
    tissue: TissueOptions,
    tiling: TileOptions,
    running: RunOptions,
    batch: BatchOptions,
) -> None:
    """Measure tumour, lymphocyte and stroma areas.

    Prints a CSV row for each slide as it finishes, tiling and classifying it first if need be.
    Areas are counted in tiles 112 µm wide (224 px at 0.5 µm/px), after closing the tumour and
    stroma masks with a 5×5 square:

        max_tumor_area           the largest 8-connected piece of tumour
        lymphocyte_inside_tumor  lymphocyte tiles in any piece
        lymphocyte_around_tumor  lymphocyte tiles outside, within 20 tiles
        around_inside_ratio      (around + 1) / (inside + 1)
        total_stroma_area        all the stroma

    A slide without tissue has empty values. A sample of tiles or another tile width has no valid
    areas, and is refused; so is a table made another way than the rows before it.

    Examples:
        wsitools areafeat slides/demo-01.svs > one.csv
        wsitools areafeat bags/ --extended -o extended.csv
    """
    if tiling.max_tiles:
        raise UsageError("a sample of tiles has no areas; leave out --max-tiles")
    work = partial(_measure, asked=settings(tissue, tiling, running), extended=extended)
    header = ["slide", "patient", *AREA_FEATURES]
    first = None
    with csv_output(output, header) as writer:
        for source, measured in run_batch(inputs, work, batch):
            first = first or measured
            header[2:] = first.features  # The classes are known only now.
            if how := _incomparable(measured, first):
                cause = f"was made with {how} as {first.slide} was; make all tables alike"
                console.fail(source, WsitoolsError(cause))
                continue
            patient = default_patient(measured.slide)
            writer.writerow([measured.slide, patient, *measured.features.values()])
