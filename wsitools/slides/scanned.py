"""Slides in the formats that OpenSlide knows."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import openslide

from wsitools.errors import WsitoolsError
from wsitools.slides.resolution import Resolution
from wsitools.slides.slide import Level, Plane, Slide, coarsest, over_glass
from wsitools.slides.stored_tiles import StoredLevel, stored_levels
from wsitools.slides.tiff import open_tiff, require_one_image, tag_resolution

# Other vendors overlap their tiles, or place several images in one plane.
_PLAIN_GRID_VENDORS = ("aperio", "generic-tiff", "philips")
_CACHE_BYTES = 128 << 20  # A row of stored tiles, so that the next row of ours finds them.


class ScannedSlide(Slide):
    """OpenSlide gives the geometry, and the pixels of any level that we cannot decode."""

    def __init__(self, path: Path, vendor: str) -> None:
        self.path, self.format = path, vendor
        try:
            self._handle = openslide.OpenSlide(path)
        except openslide.OpenSlideError as error:
            cause = str(error).removeprefix(f"Reading {path}: ")
            raise WsitoolsError(
                f"OpenSlide cannot read this {vendor} slide ({cause}); "
                "copy it again if it is incomplete, or export it as SVS"
            ) from error
        self._handle.set_cache(openslide.OpenSlideCache(_CACHE_BYTES))
        sizes, downsamples = self._handle.level_dimensions, self._handle.level_downsamples
        self.levels = [Level(*size, d) for size, d in zip(sizes, downsamples, strict=True)]
        self.resolution = Resolution(*map(self._number, ("mpp-x", "mpp-y", "objective-power")))
        self.bounds = (
            int(self._number("bounds-x") or 0),
            int(self._number("bounds-y") or 0),
            int(self._number("bounds-width") or sizes[0][0]),
            int(self._number("bounds-height") or sizes[0][1]),
        )
        self._stored: dict[int, StoredLevel] = {}
        self._file = path.open("rb", buffering=0)
        if vendor in _PLAIN_GRID_VENDORS:
            with open_tiff(path) as tiff:
                self._stored = stored_levels(tiff, self._file.fileno(), self.levels, vendor)
                if vendor == "generic-tiff":
                    require_one_image(tiff)
                    self.resolution = tag_resolution(tiff)
                # libtiff would turn each stored tile in its place, and scramble the picture.
                turned = tiff.pages.first.tags.valueof("Orientation", 1) != 1
                if turned and len(self._stored) < len(self.levels):
                    raise WsitoolsError("is stored turned or mirrored; export it upright")

    def _number(self, name: str) -> float | None:
        text = self._handle.properties.get(f"openslide.{name}")
        return float(text) if text else None

    def plane(self, downsample: float) -> Plane:
        index = coarsest([level.downsample for level in self.levels], downsample)
        if index in self._stored:
            return self._stored[index].plane(downsample)
        return Plane(self.levels[index].downsample, partial(self._reader, index))

    def _reader(
        self, index: int, corners: np.ndarray, side: int
    ) -> Callable[[int, int], np.ndarray]:
        scale = self.levels[index].downsample

        def square(x: int, y: int) -> np.ndarray:
            corner = round(x * scale), round(y * scale)
            try:
                return over_glass(np.asarray(self._handle.read_region(corner, index, (side, side))))
            except openslide.OpenSlideError as error:
                raise WsitoolsError(
                    f"is corrupt, or not 8-bit ({error}); copy, scan or export it again"
                ) from error

        return square

    def close(self) -> None:
        self._handle.close()
        self._file.close()
