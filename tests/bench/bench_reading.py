"""Reading tiles, beside one OpenSlide `read_region` a tile on as many threads."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import openslide
from PIL import Image

from tests.bench.harness import Row, seconds
from tests.bench.large_slides import large_slide
from wsitools.slides.reading import usable_cores
from wsitools.stages.pixels import read_tiles
from wsitools.stages.settings import Settings
from wsitools.stages.tile import tile

CASES = [
    *(("RGB JPEG 30", mpp, share) for share in (1, 0.05) for mpp in (0.5, 0.25, 0.2325)),
    *(
        (kind, mpp, 1)
        for kind in ("RGB JPEG 70", "YCbCr JPEG 70", "JPEG 2000")
        for mpp in (0.5, 0.25)
    ),
]


def read_region(slide, corner, extent):
    region = slide.read_region(corner, 0, (extent, extent)).convert("RGB")
    return np.asarray(region.resize((224, 224), Image.Resampling.BILINEAR))


def compared(work, encoding, mpp, share, jobs):
    down = 72 if share < 1 else 4 if encoding == "JPEG 2000" else 12
    path = large_slide(work, mpp, 72, down, encoding)
    table = tile(path, Settings(min_tissue=0, max_tiles=round(72 * down * share)))

    def ours():
        for _ in read_tiles(table, None, Settings(jobs=jobs)):
            pass

    def theirs():
        corners, extent = table["coords"].tolist(), round(table.extent)
        with openslide.OpenSlide(path) as slide, ThreadPoolExecutor(jobs) as pool:
            for _ in pool.map(lambda corner: read_region(slide, corner, extent), corners):
                pass

    taken = seconds(ours, 3)
    return Row(
        f"read {encoding}, {mpp} µm/px, {share:.0%} of tiles, {jobs} thread{'s' * (jobs > 1)}",
        taken,
        "OpenSlide per tile",
        seconds(theirs, 2),
        "2×" if encoding == "JPEG 2000" else "6×",
        f"{len(table) / taken:,.0f} tiles/s",
    )


def rows(work):
    for encoding, mpp, share in CASES:
        yield compared(work, encoding, mpp, share, 1)
    for mpp in (0.5, 0.25):
        yield compared(work, "RGB JPEG 30", mpp, 1, usable_cores())
