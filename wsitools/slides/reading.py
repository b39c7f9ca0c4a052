"""Reading many squares of a slide, in threads that run ahead of whoever uses them."""

from collections.abc import Generator, Iterator
from contextlib import closing

import cv2
import numpy as np

from wsitools.slides.slide import Slide
from wsitools.threads import map_ahead, usable_cores

_SQUARES_PER_JOB = 16
# Up to this ratio cubic interpolation hardly aliases, at a quarter of the cost of averaging.
_MAX_CUBIC_RATIO = 1.25


def read_squares(
    slide: Slide,
    corners: np.ndarray,
    extent: float,
    size: int,
    batch_size: int = 64,
    jobs: int | None = None,
) -> Generator[np.ndarray, None, None]:
    """Yield uint8 batches, N×size×size×3, of the squares of side `extent` at `corners`.

    Both are in level-0 pixels. Memory is least where corners come row by row.
    """
    cv2.setNumThreads(0)  # Our threads already fill the cores.
    plane = slide.plane(extent / size)
    side = max(1, round(extent / plane.downsample))
    scaled = np.rint(np.asarray(corners) / plane.downsample).astype(np.int64).reshape(-1, 2)
    square_at = plane.reader(scaled, side)
    interpolation = cv2.INTER_CUBIC if side <= size * _MAX_CUBIC_RATIO else cv2.INTER_AREA

    def parts() -> Iterator[tuple[np.ndarray, np.ndarray, int]]:
        for start in range(0, len(scaled), batch_size):
            positions = scaled[start : start + batch_size]
            batch = np.empty((len(positions), size, size, 3), np.uint8)
            yield from (
                (batch, positions, first) for first in range(0, len(batch), _SQUARES_PER_JOB)
            )

    def fill(part: tuple[np.ndarray, np.ndarray, int]) -> np.ndarray | None:
        """Gives the batch if this is its last part."""
        batch, positions, first = part
        rows = slice(first, first + _SQUARES_PER_JOB)
        for square, (x, y) in zip(batch[rows], positions[rows].tolist(), strict=True):
            cv2.resize(square_at(x, y), (size, size), square, interpolation=interpolation)
        return batch if rows.stop >= len(batch) else None

    with closing(map_ahead(fill, parts(), jobs or usable_cores())) as filled:
        yield from (batch for batch in filled if batch is not None)
