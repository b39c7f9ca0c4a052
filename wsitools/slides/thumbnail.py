"""A small picture of a slide's scanned area."""

import numpy as np

from wsitools import progress
from wsitools.slides.reading import read_squares
from wsitools.slides.slide import Slide

_BLOCK_SIDE = 1024  # In the pixels that are read, which bounds memory without a pyramid too.


def thumbnail(slide: Slide, downsample: float, jobs: int | None = None) -> np.ndarray:
    """RGB whose pixel (0, 0) is the corner of `slide.bounds`, each `downsample` pixels wide."""
    left, top, width, height = slide.bounds
    shape = max(1, round(height / downsample)), max(1, round(width / downsample))
    size = round(_BLOCK_SIDE * slide.plane(downsample).downsample / downsample)
    size = max(1, min(size, _BLOCK_SIDE, max(shape)))
    places = [(x, y) for y in range(0, shape[0], size) for x in range(0, shape[1], size)]
    corners = np.array(places) * downsample + (left, top)
    picture = np.empty((*shape, 3), np.uint8)
    blocks = read_squares(slide, corners, size * downsample, size, batch_size=1, jobs=jobs)
    with progress.task(f"survey {slide.path.name}", len(places)) as advance:
        for (x, y), (block,) in zip(places, blocks, strict=True):
            part = picture[y : y + size, x : x + size]
            part[:] = block[: part.shape[0], : part.shape[1]]
            advance()
    return picture
