"""Keeping new work in the edition of the tables that it joins.

An edition is a tissue mask, built-in weights and a focus check. Tables of two editions do not mix,
so a job that adds slides to an older folder must go on in that folder's edition.
"""

from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from pathlib import Path

import numpy as np

from wsitools.errors import WsitoolsError
from wsitools.files.tables import TileTable, read_table
from wsitools.stages.pipeline import complete
from wsitools.stages.recipes import requested
from wsitools.stages.settings import Settings, edition_of
from wsitools.stages.sources import Piped, Source, load
from wsitools.stages.tile import tile_again

_MOST_FILES_TRIED = 20
_last_found: dict[Path, Path] = {}
"""By folder. Each new slide of a batch asks again, and a folder of thousands is slow to list."""


def joining(tables: Iterable[object], settings: Settings) -> Settings:
    """`settings` in the edition of the first of `tables` that has one."""
    for table in tables:
        if isinstance(table, TileTable) and edition_of(table.recipe):
            return settings.in_edition_of(table.recipe)
    return settings


def edition_table(folder: Path) -> Iterator[TileTable]:
    """The table that gives the folder its edition, if there is one. Nothing is read until asked."""
    for path in _candidates(folder):
        with suppress(WsitoolsError, OSError):  # A model, say.
            if path.is_file() and edition_of((table := read_table(path)).recipe):
                _last_found[folder] = path
                yield table
                return


def _candidates(folder: Path) -> Iterator[Path]:
    if folder in _last_found:
        yield _last_found[folder]
    yield from sorted(folder.glob("[!.]*.npz"))[:_MOST_FILES_TRIED]


def is_other_edition(table: TileTable, edition: int | None) -> bool:
    return edition is not None and edition_of(table.recipe) not in (None, edition)


def in_edition(
    source: Source, edition: int | None, stages: Collection[str], settings: Settings
) -> TileTable:
    """A table made again from its slide in `edition`, with those of `stages` that it has."""
    table = load(source)
    assert isinstance(table, TileTable)
    settings = replace(settings, edition=edition).remaking(table)
    try:
        again = tile_again(table, settings)
    except WsitoolsError as error:
        how = f"--edition {edition_of(table.recipe)}, not {edition}"
        raise WsitoolsError(
            f"was made with {how}, and cannot be made again here ({error}); or make it with"
            f" --edition {edition}"
        ) from error
    held = [stage for stage in stages if stage in table.stages]
    same_tiles = np.array_equal(again["coords"], table["coords"])
    if "embed" in held and same_tiles and requested("embed", settings) == table.recipe.get("embed"):
        features = {"features": table["features"]}
        again = again.with_stage("embed", features, table.recipe["embed"], table.details["embed"])
    return complete(again, held, settings)


def as_for_folder(source: Source, folder: Path, settings: Settings) -> TileTable | Path:
    """`source`, loaded. The command that piped a table in could not know the folder's edition."""
    loaded = load(source)
    if isinstance(source, Piped) and isinstance(loaded, TileTable):
        edition = joining(chain(edition_table(folder), [loaded]), settings).usual_edition
        if edition < (edition_of(loaded.recipe) or 0) and not (settings.edition or settings.force):
            return in_edition(loaded, edition, loaded.stages, settings)
    return loaded
