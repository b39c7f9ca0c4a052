"""A slide to a table of tiles: a regular grid, kept where there is tissue, inside any regions."""

import hashlib
import logging
import math
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import cv2
import numpy as np

from wsitools.errors import UsageError, WsitoolsError
from wsitools.files.names import slide_name
from wsitools.files.tables import Recipe, SlideRecord, TileTable
from wsitools.seeds import generator
from wsitools.slides.identity import short_identity, slide_identity, slide_place
from wsitools.slides.mask import MASK_MPP, Masks, tissue_and_ink
from wsitools.stages.pixels import locate_slide, require_unchanged
from wsitools.stages.recipes import recorded, requested
from wsitools.stages.settings import Settings, spelled_out

if TYPE_CHECKING:
    from wsitools.slides.slide import Slide

MAX_GRID_TILES = 4_000_000
MAX_SLIDE_MM = 200
_MAX_MASK_PIXELS = 40_000_000

log = logging.getLogger(__name__)


class Overview(NamedTuple):
    """A slide within its bounds, at the tissue mask's resolution."""

    rgb: np.ndarray
    masks: Masks
    downsample: float
    """The level-0 pixels that one of its pixels spans."""


class Tiling(NamedTuple):
    table: TileTable
    overview: Overview | None
    """None if no tissue had to be looked for."""
    inside: np.ndarray
    """For each cell of the grid, whether it is inside the regions."""


def tile_slide(path: Path, settings: Settings) -> TileTable:
    table, overview, inside = lay_tiles(path, settings)
    if not len(table):
        log.warning("%s: %s", path, why_no_tiles(overview, inside))
    return table


def lay_tiles(path: Path, settings: Settings) -> Tiling:
    from wsitools.slides.reading import open_slide

    settings = settings.with_defaults("tile")
    recipe, name = requested("tile", settings), slide_name(path)
    _require_regions(settings)
    with open_slide(path, recipe) as slide:
        record = SlideRecord(
            slide_place(path),
            slide_identity(path),
            slide.resolution.required(path, settings.assume_mpp, settings.force_mpp),
            slide.resolution.mpp,
            slide.bounds,
        )
        grid = _Grid.over(record, recipe)
        inside, details = _inside_regions(name, grid, recipe, settings.regions)
        overview = None
        if inside.size and recipe["min_tissue"] > 0:
            overview = slide_overview(slide, record.mpp, recipe["edition"], settings.jobs)
    require_unchanged(path, record)
    on_tissue = _on_tissue(overview, grid, recipe["min_tissue"]) if overview else True
    coords = grid.corners(inside & on_tissue)
    if 0 < recipe["max_tiles"] < len(coords):
        draw = generator(recipe["seed"], "tiles", short_identity(record.identity))
        coords = coords[np.sort(draw.choice(len(coords), recipe["max_tiles"], replace=False))]
    made = {"tile": recorded("tile", settings)}
    return Tiling(TileTable(name, {"coords": coords}, record, made, details), overview, inside)


def tile_again(table: TileTable, settings: Settings) -> TileTable:
    """From the table's slide. What `settings` leave out of the tiling is as it was."""
    path = locate_slide(table, settings.slides)
    if table.slide and not (settings.assume_mpp or settings.force_mpp):
        settings = replace(settings, force_mpp=table.slide.mpp)
    settings = settings.following(spelled_out({"tile": table.recipe["tile"]}), {})
    if settings.regions is True:
        settings = replace(settings, regions=regions_path(table) or True)
    return tile_slide(path, settings)


def regions_path(table: TileTable) -> Path | None:
    """The file of the regions that the table was made inside."""
    path = table.details.get("tile", {}).get("regions")
    return Path(path) if path else None


def is_redrawn(table: TileTable, settings: Settings) -> bool:
    """Whether the regions that `settings` name keep other tiles than the table's regions did."""
    if not (table.slide and regions_path(table) and isinstance(settings.regions, Path)):
        return False
    recipe = spelled_out(table.recipe)["tile"]
    _, now = _inside_regions(table.name, _Grid.over(table.slide, recipe), recipe, settings.regions)
    if now["tile"]["inside"] == table.details["tile"].get("inside"):
        return False
    return not np.array_equal(tile_again(table, settings)["coords"], table["coords"])


def slide_overview(slide: "Slide", mpp: float, edition: int, jobs: int | None) -> Overview:
    from wsitools.slides.reading import thumbnail

    _, _, width, height = slide.bounds
    downsample = max(1, MASK_MPP / mpp, math.sqrt(width * height / _MAX_MASK_PIXELS))
    rgb = thumbnail(slide, downsample, jobs)
    return Overview(rgb, tissue_and_ink(rgb, mpp * downsample, edition), downsample)


class _Grid(NamedTuple):
    bounds: tuple[int, int, int, int]
    step: float
    shape: tuple[int, int]

    @classmethod
    def over(cls, slide: SlideRecord, recipe: dict[str, Any]) -> "_Grid":
        _, _, width, height = slide.bounds
        step = recipe["size"] * recipe["mpp"] / slide.mpp
        # Whole tiles only, to the nearest pixel.
        columns, rows = int((width + 0.5) / step), int((height + 0.5) / step)
        _check_size(max(width, height) * slide.mpp / 1000, rows * columns, slide.mpp)
        return cls(slide.bounds, step, (rows, columns))

    def corners(self, cells: np.ndarray) -> np.ndarray:
        offsets = np.rint(np.argwhere(cells)[:, ::-1] * self.step).astype(np.int64)
        return offsets + np.array(self.bounds[:2])


def _require_regions(settings: Settings) -> None:
    if settings.regions is True:
        raise UsageError("the model was trained inside regions; give them with --regions FILE|DIR")
    if not settings.regions and (settings.region_class or settings.region_exclude):
        raise UsageError("classes of regions need the regions; give --regions FILE|DIR")


def _inside_regions(
    name: str, grid: _Grid, recipe: dict[str, Any], place: Path | bool | None
) -> tuple[np.ndarray, Recipe]:
    """The grid's cells that are inside, and what the table notes of them."""
    everywhere = np.ones(grid.shape, bool)
    if not isinstance(place, Path):
        return everywhere, {}
    from wsitools.slides.regions import chosen_area, region_file, tiles_inside

    path = region_file(place, name)
    area = chosen_area(path, grid.bounds, recipe["region_class"], recipe["region_exclude"])
    inside = tiles_inside(area, grid.corners(everywhere), grid.step).reshape(grid.shape)
    digest = hashlib.sha256(inside.tobytes()).hexdigest()[:16]
    return inside, {"tile": {"regions": str(path.resolve()), "inside": digest}}


def _on_tissue(overview: Overview, grid: _Grid, least: float) -> np.ndarray:
    bottom, right = (max(1, round(count * grid.step / overview.downsample)) for count in grid.shape)
    gridded = overview.masks.tissue[:bottom, :right].astype(np.float32)
    share = cv2.resize(gridded, grid.shape[::-1], interpolation=cv2.INTER_AREA)
    return share >= least * (1 - 1e-4)  # Sums of float32 fall short of 1.


def why_no_tiles(overview: Overview | None, inside: np.ndarray) -> str:
    if not inside.size:
        return "is smaller than one tile"
    if not inside.any():
        return "its regions are too small to hold the centre of any tile"
    if inside.all() or not (overview and overview.masks.tissue.any()):
        return "no H&E tissue found (--min-tissue 0 keeps every tile)"
    return "no tissue lies inside its regions; were they drawn on another slide?"


def _check_size(millimetres: float, tiles: int, mpp: float) -> None:
    if millimetres > MAX_SLIDE_MM:
        raise WsitoolsError(
            f"would be {millimetres:,.0f} mm long at {mpp:g} µm/px, past the limit of "
            f"{MAX_SLIDE_MM} mm; give its true resolution with --force-mpp"
        )
    if tiles > MAX_GRID_TILES:
        raise WsitoolsError(
            f"would have a grid of {tiles:,} tiles, past the limit of {MAX_GRID_TILES:,}; "
            "raise --size or --mpp"
        )
