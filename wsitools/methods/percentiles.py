"""Which tiles stand for each percentile of a bag's scores."""

from collections.abc import Sequence

import numpy as np


def percentile_ranks(
    sizes: np.ndarray, percentiles: Sequence[float], neighbours: int
) -> np.ndarray:
    """From a column of bag sizes, bags × percentiles × neighbours ranks, 0 being the lowest."""
    centres = np.rint(np.array(percentiles) / 100 * (sizes - 1)).astype(int)
    # At either end the window slides inwards, so that it holds as many different tiles.
    starts = np.minimum(centres - neighbours // 2, sizes - neighbours).clip(min=0)
    return np.minimum(starts[:, :, None] + np.arange(neighbours), sizes[:, :, None] - 1)
