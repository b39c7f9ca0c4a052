"""Packs the standardised tiles of many patients into one batch, from memory or from their files."""

import threading
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from wsitools.cohort.cohort import Patient
from wsitools.files.tables import CACHED_VALUES
from wsitools.models.methods.learner import Arrays

BATCH_VALUES = {"cpu": 1 << 22, "cuda": 1 << 27}
"""Feature values in a batch: on the CPU, packing more costs more than it saves."""
_BLOCK_VALUES = BATCH_VALUES | {"cpu": 1 << 19}


def fit_scaling(patients: Sequence[Patient]) -> dict[str, np.ndarray]:
    """What standardises the tiles' features, with every patient counting alike."""
    means, variances = np.stack([patient.moments() for patient in patients], axis=1)
    spread = np.sqrt(means.var(axis=0) + variances.mean(axis=0))
    # A feature that is all but dead in training must not explode when a new slide wakes it.
    alive = spread > 1e-6 * np.abs(means).max(axis=0)
    floor = 0.01 * np.median(spread[alive]) if alive.any() else 1.0
    scale = alive / np.maximum(spread, floor)
    return {"mean": means.mean(axis=0).astype(np.float32), "scale": scale.astype(np.float32)}


@dataclass(frozen=True)
class Batch:
    features: Tensor
    """The tiles of each patient in turn, and then perhaps rows of padding."""
    sizes: np.ndarray
    """Each patient's number of tiles."""
    clusters: np.ndarray | None = None

    def tensor(self, values: np.ndarray) -> Tensor:
        return torch.as_tensor(values, device=self.features.device)

    def owners(self) -> np.ndarray:
        return np.repeat(np.arange(len(self.sizes)), self.sizes)

    def starts(self) -> np.ndarray:
        return np.cumsum(self.sizes) - self.sizes

    def slots(self) -> Tensor:
        """Which places of a matrix with a row for each patient hold a tile."""
        return self.tensor(np.arange(self.sizes.max()) < self.sizes[:, None])

    def by_patient(self, values: Tensor, padding: float) -> Tensor:
        """One value a tile, as a matrix with a row for each patient."""
        slots = self.slots()
        return values.new_full(slots.shape, padding).masked_scatter(slots, values)


def _widened(features: np.ndarray, device: torch.device | str = "cpu") -> Tensor:
    """In float32, perhaps without a copy. torch widens float16 many times faster than NumPy."""
    dtype = np.float16 if features.dtype == np.float16 else np.float32
    return torch.from_numpy(np.require(features, dtype, ["C", "A", "W"])).to(device).float()


def whole_bag(patient: Patient, scratch: threading.local) -> np.ndarray:
    """In float32, until this thread's next call: fresh memory takes longer than the reading."""
    values = patient.tiles * patient.width
    if len(getattr(scratch, "values", ())) < values:
        scratch.values = np.empty(values, np.float32)
    bag, start = scratch.values[:values].reshape(patient.tiles, -1), 0
    for block in patient.blocks(CACHED_VALUES):
        bag[start : start + len(block)] = _widened(block).numpy()
        start += len(block)
    return bag


class Bags:
    """Whole bags. `rows` are positions among `patients`."""

    def __init__(
        self,
        patients: Sequence[Patient],
        clusters: Sequence[np.ndarray] | None,
        scaling: Arrays,
        device: torch.device,
    ) -> None:
        self.patients, self.clusters, self.device = patients, clusters, device
        self.mean, self.scale = (torch.tensor(scaling[n], device=device) for n in ("mean", "scale"))
        self.sizes = np.array([patient.tiles for patient in patients])

    def split(self, rows: np.ndarray, sizes: np.ndarray | None = None) -> list[np.ndarray]:
        """The rows in order, in runs that are small enough to pack, if bags have these `sizes`."""
        tiles = (self.sizes if sizes is None else sizes)[rows]
        ends = np.cumsum(tiles) * len(self.mean) // BATCH_VALUES[self.device.type]
        return [rows] if ends[-1] == 0 else np.split(rows, np.flatnonzero(np.diff(ends)) + 1)

    def pack(self, rows: np.ndarray, layer: Callable[[Tensor], Tensor] = lambda x: x) -> Batch:
        """With the tiles put through `layer` a block at a time, while they are in the cache."""
        size = _BLOCK_VALUES[self.device.type]
        blocks: Iterable[np.ndarray] = (
            block for row in rows for block in self.patients[row].blocks(size)
        )
        if self.sizes[rows].max() * len(self.mean) < size:  # Small bags go together.
            blocks = [np.concatenate(list(blocks))]
        features = torch.cat([layer(self.standardised(block)) for block in blocks])
        clusters = np.concatenate([self.clusters[row] for row in rows]) if self.clusters else None
        return Batch(features, self.sizes[rows], clusters)

    def standardised(self, features: np.ndarray) -> Tensor:
        return (_widened(features, self.device) - self.mean).mul_(self.scale)
