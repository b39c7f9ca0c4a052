"""Reading a tiled TIFF directly, decoding each stored tile once."""

import os
import struct
import threading
from functools import partial

import numpy as np
import tifffile

from wsitools.errors import WsitoolsError
from wsitools.slides.codecs import Jpeg, Jpeg2000
from wsitools.slides.slide import GLASS, Level, Plane, coarsest

_JPEG, _JPEG2000_YCBCR, _JPEG2000_RGB = 7, 33003, 33005
_RGB, _YCBCR = 2, 6


def _codec(page: tifffile.TiffPage) -> Jpeg | Jpeg2000 | None:
    if (page.bitspersample, page.samplesperpixel, page.planarconfig) != (8, 3, 1):
        return None
    if page.compression == _JPEG and page.photometric in (_RGB, _YCBCR):
        return Jpeg(page.jpegtables, ycbcr=page.photometric == _YCBCR)
    if page.compression in (_JPEG2000_YCBCR, _JPEG2000_RGB):
        return Jpeg2000(ycbcr=page.compression == _JPEG2000_YCBCR)
    return None


class StoredLevel:
    def __init__(
        self, page: tifffile.TiffPage, codec: Jpeg | Jpeg2000, descriptor: int, level: Level
    ) -> None:
        self.level = level
        self.tile_width, self.tile_height = page.tilewidth, page.tilelength
        self.across = -(-page.imagewidth // page.tilewidth)
        self._codec, self._descriptor = codec, descriptor
        self._offsets, self._lengths = page.dataoffsets, page.databytecounts

    def plane(self, downsample: float) -> Plane:
        shrinks = [s for s in (1, 2, 4, 8) if self.tile_width % s == self.tile_height % s == 0]
        shrink = shrinks[coarsest([self.level.downsample * s for s in shrinks], downsample)]
        return Plane(self.level.downsample * shrink, partial(_Squares, self, shrink))

    def decode(self, index: int, shrink: int) -> np.ndarray:
        shape = self.tile_height // shrink, self.tile_width // shrink, 3
        try:
            if self._lengths[index] == 0:  # The scanner skipped this part of the glass.
                return np.full(shape, GLASS, np.uint8)
            data = os.pread(self._descriptor, self._lengths[index], self._offsets[index])
            pixels = self._codec(data, self.tile_width, self.tile_height, shrink)
            if pixels.shape != shape or pixels.dtype != np.uint8:
                raise ValueError("it has the wrong size")
        except (ValueError, LookupError, RuntimeError, struct.error) as error:
            row, column = divmod(index, self.across)
            x = round(column * self.tile_width * self.level.downsample)
            y = round(row * self.tile_height * self.level.downsample)
            raise WsitoolsError(
                f"has a corrupt tile at x={x}, y={y} ({error}); copy or scan it again"
            ) from error
        return pixels


def stored_levels(
    tiff: tifffile.TiffFile, descriptor: int, levels: list[Level], vendor: str
) -> dict[int, StoredLevel]:
    """Those of OpenSlide's levels that we can decode, by their index."""
    pages = [p for p in tiff.pages if isinstance(p, tifffile.TiffPage) and p.is_tiled]
    if len(pages) != len(levels):
        return {}
    pages.sort(key=lambda page: -page.imagewidth)
    stored = {}
    for index, (page, level) in enumerate(zip(pages, levels, strict=True)):
        # Philips pads its levels, so a page may be larger than what OpenSlide shows of it.
        covers = page.imagewidth >= level.width and page.imagelength >= level.height
        if covers and (codec := _codec(page)):
            stored[index] = StoredLevel(page, codec, descriptor, level)
        if vendor == "aperio" and 0 in page.databytecounts:
            break  # Coarser tiles over an empty one may be garbage, which OpenSlide redraws.
    return stored


class _Pending:
    """A stored tile that some squares still need."""

    __slots__ = ("lock", "pixels")

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.pixels: np.ndarray | None = None


class _Squares:
    """Cuts squares from stored tiles, each of which is kept from its first use to its last."""

    def __init__(self, stored: StoredLevel, shrink: int, corners: np.ndarray, side: int) -> None:
        self._stored, self._shrink, self._side = stored, shrink, side
        self._tile_width = stored.tile_width // shrink
        self._tile_height = stored.tile_height // shrink
        # Past the level's edge, stored tiles hold padding of any colour.
        self._width, self._height = stored.level.width // shrink, stored.level.height // shrink
        self._lock = threading.Lock()
        self._pending: dict[int, _Pending] = {}
        self._uses = self._count_uses(corners)

    def _count_uses(self, corners: np.ndarray) -> list[int]:
        limit = self._width, self._height
        tile = np.array([self._tile_width, self._tile_height])
        start, stop = np.clip(corners, 0, limit), np.clip(corners + self._side, 0, limit)
        inside = (stop > start).all(axis=1)
        (left, top), (right, bottom) = (start[inside] // tile).T, (-(-stop[inside] // tile)).T
        edges = np.zeros((-(-self._height // self._tile_height) + 1, self._stored.across + 1), int)
        for rows, columns, sign in (
            (top, left, 1),
            (top, right, -1),
            (bottom, left, -1),
            (bottom, right, 1),
        ):
            np.add.at(edges, (rows, columns), sign)
        return edges.cumsum(0).cumsum(1)[:-1, :-1].ravel().tolist()

    def _take(self, index: int) -> np.ndarray:
        with self._lock:
            pending = self._pending.pop(index, None) or _Pending()
            self._uses[index] -= 1
            if self._uses[index] > 0:
                self._pending[index] = pending
        with pending.lock:
            if pending.pixels is None:
                pending.pixels = self._stored.decode(index, self._shrink)
            return pending.pixels

    def __call__(self, x: int, y: int) -> np.ndarray:
        side = self._side
        square = np.empty((side, side, 3), np.uint8)
        if x < 0 or y < 0 or x + side > self._width or y + side > self._height:
            square.fill(GLASS)
        columns = _spans(x, side, self._tile_width, self._width)
        for row, from_rows, to_rows in _spans(y, side, self._tile_height, self._height):
            for column, from_columns, to_columns in columns:
                pixels = self._take(row * self._stored.across + column)
                square[to_rows, to_columns] = pixels[from_rows, from_columns]
        return square


def _spans(start: int, length: int, tile: int, limit: int) -> list[tuple[int, slice, slice]]:
    """Along one axis: each tile that a run crosses, with the parts of the tile and the run."""
    spans = []
    position, stop = max(start, 0), min(start + length, limit)
    while position < stop:
        index, offset = divmod(position, tile)
        count = min(tile - offset, stop - position)
        into = position - start
        spans.append((index, slice(offset, offset + count), slice(into, into + count)))
        position += count
    return spans
