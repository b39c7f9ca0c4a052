"""Packs the tiles of many patients into one batch, from memory or from their files."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from wsitools.methods.cohort import Patient
from wsitools.methods.spill import RESIDENT_BYTES

BATCH_VALUES = {"cpu": 1 << 21, "cuda": 1 << 27}
"""Feature values in a batch: on the CPU, packing more costs more than it saves."""


@dataclass(frozen=True)
class Batch:
    features: Tensor
    """The tiles of each patient in turn."""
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


class Bags:
    def __init__(
        self,
        patients: Sequence[Patient],
        device: torch.device,
        clusters: Sequence[np.ndarray] | None = None,
    ) -> None:
        self.patients, self.device, self.clusters = patients, device, clusters
        self.sizes = np.array([patient.tiles for patient in patients])
        self.width = patients[0].moments.shape[1]
        size = 4 * self.width * int(self.sizes.sum())
        room = torch.cuda.mem_get_info(device)[0] // 2 if device.type == "cuda" else RESIDENT_BYTES
        self.resident = [self._read(row) for row in range(len(patients))] if size <= room else None

    def split(self, rows: np.ndarray) -> Iterator[np.ndarray]:
        """The rows in order, in runs that are small enough to pack."""
        ends = np.cumsum(self.sizes[rows]) * self.width // BATCH_VALUES[self.device.type]
        yield from np.split(rows, np.flatnonzero(np.diff(ends)) + 1)

    def pack(self, rows: np.ndarray) -> Batch:
        bags = [self.resident[row] if self.resident else self._read(row) for row in rows.tolist()]
        return Batch(
            bags[0] if len(bags) == 1 else torch.cat(bags),
            self.sizes[rows],
            np.concatenate([self.clusters[row] for row in rows]) if self.clusters else None,
        )

    def _read(self, row: int) -> Tensor:
        features = torch.from_numpy(np.array(self.patients[row].features(), order="C"))
        return features.to(self.device).float()
