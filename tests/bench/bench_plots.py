"""`plot` on a slide of 50,000 tiles."""

import math
from collections.abc import Iterable
from functools import partial
from itertools import repeat
from pathlib import Path

import cv2
import imagecodecs
import numpy as np
import tifffile

from tests.bench.harness import Row, run_wsitools, seconds
from wsitools.demo.cohort import SyntheticPatient
from wsitools.demo.slides import draw_tissue
from wsitools.demo.textures import TISSUES
from wsitools.files.tables import TileTable, write_table
from wsitools.stages.settings import Settings
from wsitools.stages.tile import tile_slide

COLUMNS, ROWS = 322, 224


def large_slide(path: Path, layout: np.ndarray) -> Path:
    """Only its levels at 16× and 64× hold `layout`; the finer ones repeat one stored tile."""
    rows, columns = layout.shape
    overview = np.zeros((rows * 14, columns * 14, 3), np.uint8)
    for tissue in TISSUES:
        where = (layout == tissue).repeat(14, 0).repeat(14, 1)
        texture = draw_tissue([[tissue] * 7] * 7, 8)
        overview[where] = np.tile(texture, (rows // 7, columns // 7, 1))[where]
    stored = bytes(imagecodecs.jpeg_encode(np.full((256, 256, 3), 200, np.uint8)))
    options = {
        "tile": (256, 256),
        "photometric": "ycbcr",
        "compression": "jpeg",
        "description": "Aperio Image Library\n|MPP = 0.5",
        "metadata": None,
    }
    with tifffile.TiffWriter(path) as tiff:
        for side in (224, 56):
            shape = rows * side, columns * side
            tiles = repeat(stored, math.prod(math.ceil(length / 256) for length in shape))
            tiff.write(tiles, shape=(*shape, 3), dtype=np.uint8, **options)
        for level in (overview, cv2.resize(overview, None, None, 0.25, 0.25, cv2.INTER_AREA)):
            tiff.write(level, **options | {"photometric": "rgb"})
    return path


def large_table(work: Path, scale: float = 1) -> TileTable:
    """Classes, clusters and scores follow the layout, with one tile in ten at random."""
    layout = SyntheticPatient("large", 0.5).layout(
        round(scale * COLUMNS / 14), round(scale * ROWS / 14)
    )
    table = tile_slide(large_slide(work / "large.svs", layout), Settings())
    random = np.random.default_rng(0)
    columns, rows = table["coords"].T // 224
    tissue = np.searchsorted(TISSUES, layout[rows, columns])
    stray = random.random(len(table)) < 0.1
    tissue[stray] = random.integers(len(TISSUES), size=stray.sum())
    score = random.normal(tissue == TISSUES.index("TUM"), 0.2).astype(np.float32)
    classes = {"tissue": tissue, "tissue_classes": np.array(TISSUES)}
    table = table.with_stage("tissuemap", classes, {}).with_stage(
        "cluster", {"cluster": tissue}, {}
    )
    return table.with_stage("score", {"score": score}, {})


def rows(work: Path) -> Iterable[Row]:
    table, path = large_table(work), work / "large.npz"
    with path.open("wb") as stream:
        write_table(stream, table)
    for options, output in (
        ("--show mask", "plot.png"),
        ("--show tissue", "plot.png"),
        ("--show score", "plot.pdf"),
        ("--show slide,tissue,areas,score", "plot.png"),
        ("--show score --gallery", "plot.png"),
        ("--show tissue", "plot.geojson"),
    ):
        plot = partial(run_wsitools, "plot", path, *options.split(), "-o", work / output)
        work_done = f"`plot {options} -o {output}`, {len(table):,} tiles"
        yield Row(work_done, seconds(plot), target="under 5 s")
