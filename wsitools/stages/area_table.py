"""The public function `areafeat`: a row of areas for each slide."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from wsitools.errors import Failures, OnFailure, UsageError, WsitoolsError
from wsitools.files.headers import MADE_WITH
from wsitools.files.names import (
    default_patient,
)
from wsitools.files.output import (
    OUTPUT,
    SKIP_BAD,
    Output,
    Rows,
    as_dataframe,
    csv_output,
    output_path,
)
from wsitools.files.tables import Recipe, TileTable, read_table
from wsitools.options import Option, takes
from wsitools.stages.areafeat import (
    AREA_FEATURES,
    OneGrid,
    area_features,
    extended_features,
    foreign_step,
    require_area_grid,
)
from wsitools.stages.batch import BATCH_OPTIONS, BatchRunner
from wsitools.stages.editions import edition_table, joining
from wsitools.stages.pipeline import complete
from wsitools.stages.recipes import difference, unlike
from wsitools.stages.settings import (
    RUN_OPTIONS,
    TILE_OPTIONS,
    TISSUEMAP_OPTIONS,
    Settings,
    edition_of,
)
from wsitools.stages.sources import Inputs, Source, load

log = logging.getLogger(__name__)


@as_dataframe
@takes(
    OUTPUT,
    SKIP_BAD,
    Option(
        "extended",
        bool,
        "Add each class's share of the tissue and its area in mm², and tumor_stroma_ratio, which"
        " is TUM / (TUM + STR).",
    ),
    *TISSUEMAP_OPTIONS,
    *TILE_OPTIONS,
    *RUN_OPTIONS,
    *BATCH_OPTIONS,
)
def areafeat(
    inputs: Inputs,
    *,
    output: Output = None,
    extended: bool = False,
    skip_bad: bool = False,
    on_failure: OnFailure = None,
    **options: Any,
) -> Rows:
    """Measure tumour, lymphocyte and stroma areas, classifying the tiles first if need be.

    Parameters
    ----------
    inputs : str, Path, TileTable, or a list of them
        Slides, tile tables, or folders of them.
    output : str, Path or binary stream, optional
        Also write the result there, as CSV.

    Returns
    -------
    pandas.DataFrame
        A row for each slide: ``slide``, ``patient``, ``max_tumor_area``,
        ``lymphocyte_inside_tumor``, ``lymphocyte_around_tumor``, ``around_inside_ratio`` and
        ``total_stroma_area``. Areas count tiles 112 µm wide, and are NaN without tissue. The
        last column, ``made_with``, lets a model refuse areas of another edition.

    References
    ----------
    .. [1] "A novel deep learning-based algorithm combining histopathological features with tissue
           areas to predict colorectal cancer survival from whole-slide images".
    """
    if "max_tiles" in options:
        raise UsageError("areas cannot be measured on a sample of tiles; leave out --max-tiles")
    failures, grid = Failures(on_failure, skip_bad), OneGrid()
    with csv_output(output, ["slide", "patient", *AREA_FEATURES], failures) as rows:
        batch = BatchRunner(inputs, failures, options)
        results: Iterable[Any] = _measured(batch, Settings.of(options), extended)
        usual = None
        if output is None or output_path(output):  # Nobody is waiting for the first rows.
            results = list(results)
            usual = _most_usual([areas for _, areas in results])
        for source, areas in results:
            usual = usual or areas
            edition = edition_of(usual.recipe) or 1
            mark = {MADE_WITH: f"edition {edition}"} if edition > 1 else {}
            rows.columns[2:] = *usual.features, *mark  # The classes are known only now.
            if cause := areas.complaint(usual) or grid.difference(areas.slide, areas.foreign_step):
                failures.add(source, cause)
            else:
                values = *areas.features.values(), *mark.values()
                rows.add([areas.slide, default_patient(areas.slide), *values])
    return failures.finish(rows)


class _SlideAreas(NamedTuple):
    slide: str
    features: dict[str, float]
    recipe: Recipe
    foreign_step: float | None

    def complaint(self, other: "_SlideAreas") -> str | None:
        """Why these areas do not belong in one table with the other's, if they do not."""
        how = "other tissue classes" if list(self.features) != list(other.features) else None
        if "tissuemap" in self.recipe and "tissuemap" in other.recipe:
            how = how or difference(self.recipe, other.recipe, ["tile", "tissuemap"])
        (grid := OneGrid()).difference(other.slide, other.foreign_step)
        return unlike(how, other.slide) if how else grid.difference(self.slide, self.foreign_step)


def _measured(
    batch: BatchRunner, settings: Settings, extended: bool
) -> Iterator[tuple[Source, Any]]:
    first = [table.recipe for table in islice(_listed_tables(batch.inputs), 1)]
    work = partial(_measure, settings=settings, extended=extended, like=first)
    for source, areas in batch.results(work):
        first[:] = first or [areas.recipe]
        yield source, areas


def _listed_tables(inputs: object) -> Iterator[TileTable]:
    """Those with an edition. Inputs that come through a pipe are not waited for."""
    for given in inputs if isinstance(inputs, list | tuple) else ():
        if isinstance(given, str | Path) and Path(given).is_dir():
            yield from edition_table(Path(given))
        elif isinstance(given, TileTable) or str(given).endswith(".npz"):
            with suppress(WsitoolsError, OSError):  # It is reported in its turn.
                table = given if isinstance(given, TileTable) else read_table(Path(given))
                yield from [table] if edition_of(table.recipe) else ()


def _most_usual(measured: list[_SlideAreas]) -> _SlideAreas | None:
    """One made as most were, so that an odd table that sorts first is the one that fails."""
    kinds: list[list[_SlideAreas]] = []
    for areas in measured:
        if alike := next((kind for kind in kinds if not areas.complaint(kind[0])), None):
            alike.append(areas)
        else:
            kinds.append([areas])
    return max(kinds, key=len)[0] if kinds else None


def _measure(source: Source, settings: Settings, extended: bool, like: list[Recipe]) -> _SlideAreas:
    """A slide takes the edition of the other inputs, or else of the tables beside it."""
    loaded = load(source)
    if isinstance(loaded, Path):
        beside = edition_table(loaded.parent)
        settings = settings.in_edition_of(like[0]) if like else joining(beside, settings)
        # Before minutes go on classifying tiles of no use.
        tiling = settings.with_defaults("tile").given("tile")
        require_area_grid(tiling["size"], tiling["mpp"])
    table = complete(loaded, ["tissuemap"], settings)
    foreign_mpp = settings.force_mpp or settings.assume_mpp
    features = area_features(table, foreign_mpp)
    if extended:
        features |= extended_features(table, foreign_mpp)
    log.info("%s: %d tiles", source, len(table))
    return _SlideAreas(table.name, features, table.recipe, foreign_step(table))
