"""Reading many squares of a slide, in threads that run ahead of whoever uses them."""

import os
from collections import deque
from collections.abc import Generator
from concurrent.futures import Future, ThreadPoolExecutor

import cv2
import numpy as np

from wsitools.slides.slide import Slide

_SQUARES_PER_JOB = 16
# Up to this ratio cubic interpolation hardly aliases, at a quarter of the cost of averaging.
_MAX_CUBIC_RATIO = 1.25


def usable_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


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
    jobs = jobs or usable_cores()
    cv2.setNumThreads(0)  # Our threads already fill the cores.
    plane = slide.plane(extent / size)
    side = max(1, round(extent / plane.downsample))
    scaled = np.rint(np.asarray(corners) / plane.downsample).astype(np.int64).reshape(-1, 2)
    square_at = plane.reader(scaled, side)
    interpolation = cv2.INTER_CUBIC if side <= size * _MAX_CUBIC_RATIO else cv2.INTER_AREA

    def fill(squares: np.ndarray, positions: np.ndarray) -> None:
        for square, (x, y) in zip(squares, positions.tolist(), strict=True):
            cv2.resize(square_at(x, y), (size, size), square, interpolation=interpolation)

    per_job = min(batch_size, _SQUARES_PER_JOB)
    batches_ahead = max(2, -(-2 * jobs * per_job // batch_size))
    ahead: deque[tuple[np.ndarray, list[Future[None]]]] = deque()

    def oldest() -> np.ndarray:
        batch, futures = ahead.popleft()
        for future in futures:
            future.result()
        return batch

    pool = ThreadPoolExecutor(jobs, "reader")
    try:
        for start in range(0, len(scaled), batch_size):
            positions = scaled[start : start + batch_size]
            batch = np.empty((len(positions), size, size, 3), np.uint8)
            parts = (slice(i, i + per_job) for i in range(0, len(batch), per_job))
            ahead.append((batch, [pool.submit(fill, batch[p], positions[p]) for p in parts]))
            if len(ahead) > batches_ahead:
                yield oldest()
        while ahead:
            yield oldest()
    finally:
        pool.shutdown(cancel_futures=True)
