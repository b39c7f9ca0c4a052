"""Saving the tiles inside a pathologist's regions as labelled patches, to train a classifier."""

import glob
import io
import logging
import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from wsitools.errors import Failures, OnFailure, UsageError, WsitoolsError
from wsitools.files.atomic import atomic_write
from wsitools.files.output import OUTPUT
from wsitools.files.tables import OUT_OF_FOCUS, TileTable
from wsitools.options import Option, takes
from wsitools.seeds import generator
from wsitools.stages.batch import BatchRunner, OnWritten
from wsitools.stages.overlap import uninterrupted
from wsitools.stages.pipeline import complete
from wsitools.stages.pixels import locate_slide, read_tiles
from wsitools.stages.settings import MIN_FOCUS, REGIONS, RUN_OPTIONS, TILE_OPTIONS, Settings
from wsitools.stages.sources import Inputs, Source
from wsitools.threads import map_ahead, usable_cores
from wsitools.vision.catalog import CLASSIFIER
from wsitools.vision.patches import class_number

log = logging.getLogger(__name__)

_PATCH_NAME = re.compile(r"tile_x-?\d+_y-?\d+\.png")
_TILING = ("min_tissue", "assume_mpp", "force_mpp", "edition")


@takes(
    replace(
        REGIONS,
        help="QuPath GeoJSON, or ASAP or Aperio XML, with a class for each region. In DIR, each"
        " slide has a file of its own name.",
        required=True,
        heading="Options",
    ),
    replace(OUTPUT, metavar="DIR", help="Write DIR/CLASS/SLIDE/*.png.", required=True),
    Option("max_patches", int, "The most of one class from one slide.", low=1),
    CLASSIFIER,
    MIN_FOCUS,
    *(option for option in TILE_OPTIONS if option.name in _TILING),
    *RUN_OPTIONS,
)
def classifier_patches(
    inputs: Inputs,
    *,
    regions: str | Path,
    output: str | Path,
    max_patches: int = 100,
    on_written: OnWritten = None,
    on_failure: OnFailure = None,
    **options: Any,
) -> list[Path]:
    """Save the tiles inside annotated regions as patches, in a folder for each class.

    Parameters
    ----------
    inputs : str, Path, TileTable, or a list of them
        Slides, tile tables, or folders of them.
    output : str or Path
        The folder to give to `train_classifier` or `check_classifier`. A slide's earlier patches
        in it are replaced.
    on_written : callable, optional
        Gets each folder of patches as soon as it is complete.

    Returns
    -------
    list of Path
        The folders written, one for each class of each slide.

    References
    ----------
    .. [1] Bankhead et al., "QuPath: Open source software for digital pathology image analysis",
           Sci Rep, 2017.
    """
    if not isinstance(output, str | Path) or Path(output).is_file():
        raise UsageError("patches go into a folder; give -o DIR")
    failures, written = Failures(on_failure), []
    work = partial(
        save_patches,
        place=Path(regions),
        folder=Path(output),
        most=max_patches,
        settings=Settings.of(options),
    )
    for _, folders in BatchRunner(inputs, failures, options | {"regions": Path(regions)}).results(
        work
    ):
        for folder in folders:
            written.append(folder)
            if on_written:
                on_written(folder)
    return failures.finish(written)


def save_patches(
    source: Source, place: Path, folder: Path, most: int, settings: Settings
) -> list[Path]:
    table = complete(source, ["tile"], settings)
    locate_slide(table, settings.slides)
    if not table.name or Path(table.name).name != table.name or table.name.startswith("."):
        raise WsitoolsError(f"{table.name!r} cannot be a folder's name; rename the slide")
    names, drawn = _annotated(table, place)
    inside = names != ""
    if "tissue" not in table:  # Only the tiles inside need a class.
        table = replace(table, arrays={"coords": table["coords"][inside]})
        names, drawn, inside = names[inside], drawn[inside], inside[inside]
    table = complete(table, ["tissuemap"], settings)
    classes = table["tissue_classes"].tolist()
    called = table["tissue_classes"][table["tissue"]]
    folders = {name: _folder_name(name, classes) for name in set(names[inside])}
    labels = np.array([folders.get(name, "") for name in names], object)
    labels[(called == OUT_OF_FOCUS) | (names == "Out of focus")] = ""
    if (labels == "").all():
        raise WsitoolsError("the tiles in its regions are out of focus; see --min-focus")
    corrected = labels != called
    # Corrections first, then what was drawn, then the map as it was exported.
    chance = generator(settings.seed, "patches", table.name).random(len(table))
    order = np.lexsort((chance, ~drawn, ~corrected))
    chosen = [order[labels[order] == label][:most] for label in set(folders.values())]
    rows = np.sort(np.concatenate(chosen))
    paths = [
        folder / label / table.name / f"tile_x{x}_y{y}.png"
        for label, (x, y) in zip(labels[rows], table["coords"][rows], strict=True)
    ]
    tiles = chain.from_iterable(read_tiles(table, rows, settings))
    images = map_ahead(_as_png, tiles, settings.jobs or usable_cores())
    for path, image in zip(paths, images, strict=True):
        path.parent.mkdir(parents=True, exist_ok=True)
        with uninterrupted, atomic_write(path) as stream:
            stream.write(image)
    for earlier in set(folder.glob(f"*/{glob.escape(table.name)}/*.png")) - set(paths):
        if _PATCH_NAME.fullmatch(earlier.name):  # Or a redrawn tile would have two classes.
            earlier.unlink()
    log.info("%s: %d patches, %d of them corrections", source, len(rows), corrected[rows].sum())
    return sorted({path.parent for path in paths})


def _as_png(tile: np.ndarray) -> bytes:
    Image.fromarray(tile).save(stream := io.BytesIO(), "PNG", compress_level=1)
    return stream.getvalue()


def _annotated(table: TileTable, place: Path) -> tuple[np.ndarray, np.ndarray]:
    """The class of each tile's region, or "", and whether a person drew that region."""
    from wsitools.slides.regions import (
        ALWAYS_EXCLUDED,
        read_regions,
        region_file,
        region_of_tiles,
        tiles_inside,
    )

    assert table.slide and table.extent
    path = region_file(place, table.name)
    found = read_regions(path, table.slide.bounds)
    regions = [region for region in found if region.names]
    if not regions:
        raise WsitoolsError(f"the regions of {path} have no class; give each one, such as Tumor")
    owners = region_of_tiles(regions, table["coords"], table.extent)
    unused = len(found) - len(regions)
    for index, region in enumerate(regions):
        if region.names[0].casefold() in ALWAYS_EXCLUDED:
            owners[tiles_inside(region.shape, table["coords"], table.extent)] = -1
        elif not region.is_ours and index not in owners:
            unused += 1
    if (owners < 0).all():
        raise WsitoolsError(
            f"no region of {path} holds the centre of a tile of tissue; draw larger"
        )
    if unused:
        log.warning(
            "%s: %d regions gave no patch, having no class or holding no tile's centre",
            path,
            unused,
        )
    names = np.array([region.names[0] for region in regions] + [""])
    drawn = np.array([not region.is_ours for region in regions] + [False])
    return names[owners], drawn[owners]


def _folder_name(name: str, classes: Sequence[str]) -> str:
    """The classifier's own name for the class if it has one, as a single, visible folder."""
    number = class_number(name, classes)
    return re.sub(r"^\.|[/\\\x00-\x1f]", "_", name if number is None else classes[number])
