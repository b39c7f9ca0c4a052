"""From a table back to its slide's pixels."""

import os
from collections import defaultdict
from collections.abc import Generator
from contextlib import closing
from functools import lru_cache
from pathlib import Path

import numpy as np

from wsitools.errors import WsitoolsError
from wsitools.files.tables import SlideRecord, TileTable
from wsitools.slides.companions import is_series_folder
from wsitools.slides.identity import same_slide, slide_identity
from wsitools.stages.settings import Settings

MAX_MAGNIFICATION = 2.2
"""How far a slide's pixels may be enlarged: beyond 10× to 20×, a network would see only blur."""
_MAX_BATCH_BYTES = 128 << 20


def is_slide(path: Path, record: SlideRecord) -> bool:
    present = path.is_file() or is_series_folder(path)
    return present and same_slide(slide_identity(path), record.identity)


def require_unchanged(path: Path, record: SlideRecord) -> None:
    if not is_slide(path, record):
        raise WsitoolsError("changed while it was being read; try again once it is fully copied")


@lru_cache(maxsize=1)
def _files_by_name(folder: Path) -> dict[str, list[Path]]:
    files = defaultdict(list)
    for parent, folders, names in os.walk(folder):
        for name in (*names, *folders):
            files[name].append(Path(parent, name))
    return files


def locate_slide(table: TileTable, folder: Path | None) -> Path:
    """The slide that `table` was made from: where it was, or anywhere under `folder`."""
    if table.slide is None:
        raise WsitoolsError(
            "does not name its slide, as another program wrote it; give the slide itself"
        )
    recorded = Path(table.slide.path)
    moved = _files_by_name(folder).get(recorded.name, []) if folder else []
    if folder and not any(path.exists() for path in (*moved, recorded)):
        _files_by_name.cache_clear()  # It may have moved again since the folder was listed.
        moved = _files_by_name(folder).get(recorded.name, [])
    for path in (*moved, recorded):
        if is_slide(path, table.slide):
            return path
    if changed := next((path for path in (*moved, recorded) if path.exists()), None):
        raise WsitoolsError(
            f"its slide {changed} has changed since the table was made; start again from the slide"
        )
    raise WsitoolsError(
        f"its slide is no longer at {recorded}"
        + (f", nor under {folder}" if folder else "")
        + "; name the folder that holds it with --slides"
    )


def read_tiles(
    table: TileTable, rows: np.ndarray | None, settings: Settings, batch_size: int = 64
) -> Generator[np.ndarray, None, None]:
    """Yield the tiles of `rows` (None for all), in order, as uint8 N×size×size×3 RGB batches."""
    from wsitools.slides.reading import open_slide, read_squares

    path = locate_slide(table, settings.slides)
    assert table.slide is not None and table.extent is not None
    coords = table["coords"] if rows is None else table["coords"][rows]
    size, mpp = table.recipe["tile"]["size"], table.recipe["tile"]["mpp"]
    if len(coords) and table.slide.mpp > mpp * MAX_MAGNIFICATION:
        raise WsitoolsError(
            f"is too coarse, at {table.slide.mpp:g} µm/px, for tiles at {mpp:g} µm/px; "
            "use a finer scan or raise --mpp"
        )
    batch_size = max(1, min(batch_size, _MAX_BATCH_BYTES // (3 * size * size)))
    with (
        open_slide(path, table.recipe["tile"]) as slide,
        closing(
            read_squares(slide, coords, table.extent, size, batch_size, settings.jobs)
        ) as tiles,
    ):
        yield from tiles
    require_unchanged(path, table.slide)
