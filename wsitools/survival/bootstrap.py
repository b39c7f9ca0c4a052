"""Resamples of the patients, and percentile intervals from a statistic's values in them."""

import math
from collections.abc import Callable

import numpy as np

from wsitools.seeds import generator
from wsitools.survival.uncertainty import Estimate, z_score
from wsitools.threads import map_ahead, usable_cores

BOOTSTRAPS = 1000
# Resamples are drawn in batches that fit the processor's cache, yet share the cost of sorting.
_COUNTS_A_BATCH, _FEWEST_A_BATCH = 1 << 18, 20
_MOST_THREADS = 4
"""Each holds a batch, and one thread must draw for them all."""


def resampled(
    statistic: Callable[[np.ndarray], np.ndarray], patients: int, bootstraps: int, seed: int
) -> np.ndarray:
    """Along the last axis, the statistic as observed and then in each resample.

    `statistic` takes `copies`, where `copies[b, i]` counts patient i in resample b, and gives
    the resamples on its last axis. They depend only on the seed and the number of patients, which
    pairs them between methods.
    """
    random = generator(seed, "bootstrap")
    batch = max(_FEWEST_A_BATCH, _COUNTS_A_BATCH // patients)
    draws = (
        random.integers(patients, size=(min(batch, bootstraps - start), patients))
        for start in range(0, bootstraps, batch)
    )
    observed = statistic(np.ones((1, patients), np.int32))
    threads = min(usable_cores(), _MOST_THREADS)
    values = map_ahead(lambda drawn: statistic(_copies(drawn)), draws, threads)
    return np.concatenate([observed, *values], axis=-1)


def percentile_interval(values: np.ndarray, inflation: float = 1.0) -> Estimate:
    """From `resampled`. The p-value is twice the share of resamples on the other side of 0."""
    observed, draws = float(values[0]), _defined_draws(values)
    if math.isnan(observed) or len(draws) == 0:
        return Estimate(observed)
    draws = draws + (draws - observed) * (math.sqrt(inflation) - 1)
    low, high = np.quantile(draws, [0.025, 0.975]).tolist()
    other_side = int(min(np.sum(draws <= 0), np.sum(draws >= 0)))
    return Estimate(observed, low, high, min(1.0, 2 * (other_side + 1) / (len(draws) + 1)))


def fraction_interval(values: np.ndarray, inflation: float = 1.0) -> Estimate:
    """For a statistic that lies between 0 and 1, as its widened interval must."""
    value, low, high = np.clip(percentile_interval(values, inflation)[:3], 0, 1).tolist()
    return Estimate(value, low, high)


def bootstrap_z(values: np.ndarray, null: float) -> float:
    """How many standard errors the observed value lies above `null`."""
    draws = _defined_draws(values)
    return z_score(values[0] - null, draws.var()) if len(draws) else math.nan


def _defined_draws(values: np.ndarray) -> np.ndarray:
    return values[1:][np.isfinite(values[1:])]


def _copies(drawn: np.ndarray) -> np.ndarray:
    resamples, patients = drawn.shape
    drawn += patients * np.arange(resamples)[:, None]
    return np.bincount(drawn.ravel(), minlength=drawn.size).reshape(drawn.shape).astype(np.int32)
