"""What TIFF files say of themselves."""

import logging
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import tifffile

from wsitools.errors import WsitoolsError
from wsitools.slides.resolution import Resolution

MAGIC = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_TILE_STARTS = (b"\xff\xd8", b"\xff\x4f")  # JPEG and JPEG 2000
_MICRONS_IN_TAG_UNIT = {2: 25_400.0, 3: 10_000.0, 4: 1_000.0, 5: 1.0}
_MICRONS_IN_OME_UNIT = {"nm": 1e-3, "µm": 1.0, "um": 1.0, "mm": 1e3}

# Its complaints would repeat, over several lines, what we check and report ourselves.
logging.getLogger("tifffile").setLevel(logging.CRITICAL)


@contextmanager
def open_tiff(path: Path) -> Iterator[tifffile.TiffFile]:
    """Open a TIFF that is all there."""
    try:
        with tifffile.TiffFile(path) as tiff:
            if not _is_whole(tiff):
                raise tifffile.TiffFileError("its index does not match its data")
            yield tiff
    except (ValueError, IndexError, RuntimeError, struct.error, ElementTree.ParseError) as error:
        raise WsitoolsError(
            f"is cut short or damaged ({error}); if it is still being copied, try again later"
        ) from error


def _is_whole(tiff: tifffile.TiffFile) -> bool:
    file = tiff.filehandle
    used, empty = set(), set()
    for page in tiff.pages:
        offsets, lengths = np.array(page.dataoffsets), np.array(page.databytecounts)
        if (offsets + lengths).max(initial=0) > file.size:
            return False
        used.update(offsets[lengths > 0].tolist())
        empty.update(offsets[lengths == 0].tolist())
    for offset in empty - used:  # A tile that is said to be empty, and is not, would be a hole.
        file.seek(offset)
        if file.read(2) in _TILE_STARTS:
            return False
    file.seek(tiff.pages.next_page_offset or 0)
    return len(tiff.pages) > 0 and file.read(tiff.tiff.offsetsize) == bytes(tiff.tiff.offsetsize)


def require_one_image(tiff: tifffile.TiffFile) -> None:
    """Only the first image is read, so any others must be its levels, label or thumbnail."""
    first, *others = tiff.series
    if any(other.size > first.size / 3 for other in others):
        raise WsitoolsError("holds several images; export each to a file of its own")


def tag_resolution(tiff: tifffile.TiffFile) -> Resolution:
    """From the OME description where there is one, else from the resolution tags."""
    if tiff.ome_metadata:
        pixels = ElementTree.fromstring(tiff.ome_metadata).find(".//{*}Pixels")
        if pixels is not None and pixels.get("PhysicalSizeX"):
            x, y = (
                float(pixels.get(f"PhysicalSize{axis}", 0))
                * _MICRONS_IN_OME_UNIT.get(pixels.get(f"PhysicalSize{axis}Unit", "µm"), 0)
                for axis in "XY"
            )
            return Resolution(x, y)
    page = tiff.pages.first
    microns = _MICRONS_IN_TAG_UNIT.get(page.resolutionunit, 0)
    ratios = (page.tags.valueof(f"{axis}Resolution", (0, 0)) for axis in "XY")
    return Resolution(*(microns * units / pixels if pixels else None for pixels, units in ratios))
