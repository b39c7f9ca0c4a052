"""Reading tiles, beside one OpenSlide `read_region` a tile on as many threads."""

import time
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import numpy as np
import openslide
from PIL import Image

from tests.bench.harness import SHARED, Row, seconds
from tests.bench.large_slides import large_slide, tissue_block
from tests.support.vendor_slides import write_ome
from wsitools.demo.slides import write_svs
from wsitools.slides.stored_tiles import StoredLevel
from wsitools.stages.pixels import read_tiles
from wsitools.stages.settings import Settings
from wsitools.stages.tile import tile_slide
from wsitools.threads import usable_cores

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


def generated(work, encoding, mpp, share, jobs):
    down = 72 if share < 1 else 4 if encoding == "JPEG 2000" else 12
    path = large_slide(work, mpp, 72, down, encoding)
    table = tile_slide(path, Settings(min_tissue=0, max_tiles=round(72 * down * share)))
    name = f"{encoding}, {mpp} µm/px, {share:.0%} of tiles, {jobs} thread{'s' * (jobs > 1)}"
    return compared(name, table, jobs, "2×" if encoding == "JPEG 2000" else "6×")


def decoding_seconds(read):
    """The time that `read` spends inside the decoder, on one thread."""
    spent, decode = [], StoredLevel.decode

    def timed(*arguments):
        start = time.perf_counter()
        pixels = decode(*arguments)
        spent.append(time.perf_counter() - start)
        return pixels

    with mock.patch.object(StoredLevel, "decode", timed):
        read()
    return sum(spent)


def compared(name, table, jobs, target):
    path = table.slide.path

    def ours():
        for _ in read_tiles(table, None, Settings(jobs=jobs)):
            pass

    def theirs():
        corners, extent = table["coords"].tolist(), round(table.extent)
        with openslide.OpenSlide(path) as slide, ThreadPoolExecutor(jobs) as pool:
            for _ in pool.map(lambda corner: read_region(slide, corner, extent), corners):
                pass

    taken = seconds(ours, 3)
    note = f"{len(table) / taken:,.0f} tiles/s"
    if jobs == 1:
        note += f"; {min(decoding_seconds(ours) for _ in range(2)) / taken:.0%} in the decoder"
    return Row(name, taken, "OpenSlide per tile", seconds(theirs, 2), target, note)


def ome_tiff(work, planes, compression):
    """Beside the same pixels as an SVS, both through our reader."""
    rgb, settings = np.tile(tissue_block(), (3, 3, 1)), Settings(min_tissue=0, jobs=1)
    svs = write_svs(work / "beside-ome.svs", rgb, 0.5, ycbcr=True)
    options = {"compression": compression, "tile": (256, 256)}
    if compression == "jpeg":
        options["compressionargs"] = {"level": 80}  # as the SVS
    ome = write_ome(work / "a.ome.tif", rgb, planes=planes, **options)
    tables = [tile_slide(path, settings) for path in (ome, svs)]
    ours, theirs = (
        seconds(lambda t=t: sum(map(len, read_tiles(t, None, settings))), 3) for t in tables
    )
    name = f"OME-TIFF, {compression}, {'three planes' if planes else 'interleaved'}, 1 thread"
    size = ome.stat().st_size / svs.stat().st_size
    note = f"{len(tables[0]) / ours:,.0f} tiles/s; {size:.1f}× the bytes"
    return Row(name, ours, "our reader on JPEG SVS", theirs, note=note)


def rows(work):
    real = SHARED / "slides" / "CMU-1-Small-Region.svs"
    for mpp in (0.499, 0.2495):
        table = tile_slide(real, Settings(min_tissue=0, force_mpp=mpp))
        yield compared(f"{real.name}, taken as {mpp} µm/px, 1 thread", table, 1, "6×")
    for encoding, mpp, share in CASES:
        yield generated(work, encoding, mpp, share, 1)
    for mpp in (0.5, 0.25):
        yield generated(work, "RGB JPEG 30", mpp, 1, usable_cores())
    for planes, compression in [(None, "jpeg"), ("C", "jpeg"), (None, "zlib"), ("C", "zlib")]:
        yield ome_tiff(work, planes, compression)
