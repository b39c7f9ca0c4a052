"""Plain PNG, JPEG and TIFF images, which are decoded whole."""

from collections.abc import Callable
from functools import cached_property
from pathlib import Path

import cv2
import numpy as np
import simplejpeg
from PIL import Image, UnidentifiedImageError

from wsitools.errors import WsitoolsError
from wsitools.slides import tiff as tiffs
from wsitools.slides.resolution import Resolution
from wsitools.slides.slide import GLASS, Level, Plane, Slide, over_glass

MAX_PIXELS = 500_000_000
_GREY, _RGB, _YCBCR = 1, 2, 6
_JPEG = 7
_UNSPECIFIED = 0  # An extra sample that is not alpha.

Image.MAX_IMAGE_PIXELS = None  # MAX_PIXELS takes its place, with a clearer message.


def _damaged(error: Exception) -> WsitoolsError:
    return WsitoolsError(f"is cut short or damaged ({error}); copy it again")


class PlainImage(Slide):
    def __init__(self, path: Path) -> None:
        self.path = path
        with path.open("rb") as stream:
            is_tiff = stream.read(4) in tiffs.MAGIC
        width, height = self._read_tiff_header() if is_tiff else self._read_picture_header()
        if width * height > MAX_PIXELS:
            raise WsitoolsError(
                f"is a plain image of {width}×{height} pixels, past the limit of {MAX_PIXELS:,}; "
                "convert it to a tiled TIFF (vips tiffsave --tile --pyramid)"
            )
        self.levels = [Level(width, height, 1.0)]
        self.bounds = 0, 0, width, height

    def _read_tiff_header(self) -> tuple[int, int]:
        with tiffs.open_tiff(self.path) as tiff:
            tiffs.require_one_image(tiff)
            self.format, self.resolution = "tiff", tiffs.tag_resolution(tiff)
            return tiff.pages.first.imagewidth, tiff.pages.first.imagelength

    def _read_picture_header(self) -> tuple[int, int]:
        try:
            with Image.open(self.path, formats=("PNG", "JPEG")) as image:
                self.format = str(image.format).lower()
                dots = image.info.get("dpi", ())
                self.resolution = Resolution(*(25_400 / float(n) if n else None for n in dots))
                return image.size
        except UnidentifiedImageError as error:
            raise WsitoolsError(
                "is not a slide that OpenSlide opens, nor a PNG, JPEG or TIFF image, nor a table"
            ) from error
        except (OSError, SyntaxError, ValueError) as error:
            raise _damaged(error) from error

    @cached_property
    def _pixels(self) -> np.ndarray:
        pixels = self._decode_tiff() if self.format == "tiff" else self._decode_picture()
        if pixels.dtype == np.uint16:
            if pixels.ndim == 3 and pixels.max() < 1 << 14:
                raise WsitoolsError("uses only a part of its 16 bits; export it as 8-bit RGB")
            pixels = (pixels >> 8).astype(np.uint8)
        if pixels.ndim == 2:
            return cv2.cvtColor(pixels, cv2.COLOR_GRAY2RGB)
        return over_glass(pixels) if pixels.shape[2] == 4 else pixels

    def _decode_tiff(self) -> np.ndarray:
        with tiffs.open_tiff(self.path) as tiff:
            page, series = tiff.pages.first, tiff.series[0]
            colours = (_GREY, _RGB, _YCBCR) if page.compression == _JPEG else (_GREY, _RGB)
            if page.photometric not in colours:  # A palette, CMYK and the like.
                return self._decode_picture()
            samples = series.size // (page.imagewidth * page.imagelength)
            if series.dtype not in (np.uint8, np.uint16) or samples not in (1, 3, 4):
                raise WsitoolsError(
                    f"holds {samples} channels of {series.dtype}; export it as an 8-bit RGB image"
                )
            whole = series if set(series.axes) <= set("YXCS") else page
            pixels = whole.asarray()
            planar = not whole.axes.startswith("YX")
            pixels = np.moveaxis(pixels, 0, -1) if planar else pixels
            padded = pixels.ndim == 3 and page.extrasamples == (_UNSPECIFIED,)
            return np.ascontiguousarray(pixels[..., :3] if padded else pixels)

    def _decode_picture(self) -> np.ndarray:
        try:
            if self.format == "jpeg":  # Pillow would paint over a corrupt stretch without a word.
                return simplejpeg.decode_jpeg(self.path.read_bytes(), strict=True)
            with Image.open(self.path) as image:
                ready = image.mode in ("RGB", "I;16") and not image.has_transparency_data
                return np.asarray(image if ready else image.convert("RGBA"))
        except (OSError, SyntaxError, ValueError) as error:
            raise _damaged(error) from error

    def plane(self, downsample: float) -> Plane:
        return Plane(1.0, self._reader)

    def _reader(self, corners: np.ndarray, side: int) -> Callable[[int, int], np.ndarray]:
        pixels = self._pixels

        def square(x: int, y: int) -> np.ndarray:
            part = pixels[max(y, 0) : max(y + side, 0), max(x, 0) : max(x + side, 0)]
            if part.shape[:2] == (side, side):
                return part
            padded = np.full((side, side, 3), GLASS, np.uint8)
            padded[max(-y, 0) :, max(-x, 0) :][: part.shape[0], : part.shape[1]] = part
            return padded

        return square

    def close(self) -> None:
        vars(self).pop("_pixels", None)
