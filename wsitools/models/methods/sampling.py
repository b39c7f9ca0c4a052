"""The tiles that a training step reads: of a large bag, a small sample with the bag's means."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from wsitools.models.methods.bags import Bags, Batch

SAMPLES = 4
"""Of each bag, for the steps to choose from."""
RESIDENT_BYTES = 1 << 30
"""Of standardised features in training. A step reads those beyond it from their files."""
_PADDING = 64
"""The CPU compiles a bfloat16 product for each new shape, so batches come in few lengths."""


class Sample(NamedTuple):
    features: Tensor
    clusters: np.ndarray


def sample_tiles(clusters: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """The positions, in order, of `count` tiles, shared among the clusters as evenly as can be.

    So a rare kind of tile, which a plain sample would often miss, is in every sample.
    """
    shuffled = rng.permutation(len(clusters))
    by_cluster = shuffled[np.argsort(clusters[shuffled], kind="stable")]
    sizes = np.bincount(clusters)
    turns = np.arange(len(clusters)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    return np.sort(by_cluster[np.argpartition(turns, count - 1)[:count]])


class TrainingBags:
    """A sample depends on `rng`, its bag and its number, and not on whether memory holds it.

    A sample has `step_tiles` tiles; 0 leaves every bag whole. `centres` has, for each bag that is
    sampled, the mean feature of each of its clusters.
    """

    def __init__(
        self,
        whole: Bags,
        centres: Sequence[np.ndarray | None],
        step_tiles: int,
        dtype: torch.dtype,
        rng: np.random.Generator,
        concurrent_fits: int = 1,
    ) -> None:
        self.whole, self._centres, self._dtype = whole, centres, dtype
        self.sizes = whole.sizes.clip(max=step_tiles) if step_tiles else whole.sizes
        # A generator of its own leaves the networks' starts and batches as they are with all tiles.
        (self._rng,) = rng.spawn(1)
        self._seed = int(self._rng.integers(2**63))
        self._samples = np.where(self.sizes < whole.sizes, SAMPLES, 1)
        self._padding = whole.mean.new_zeros(_PADDING, len(whole.mean), dtype=dtype)
        self._resident: dict[tuple[int, int], Sample] = {}
        needed = int(self.sizes @ self._samples)
        room = _room(whole.device) // concurrent_fits // self._padding[0].nbytes
        self.all_fit = needed <= room
        # In one piece: kept among each step's temporaries, samples would pin twice the memory.
        self._free = self._padding.new_empty(min(needed, room), len(whole.mean))

    def choose(self) -> np.ndarray:
        """For a step, the number of each bag's sample."""
        return self._rng.integers(self._samples)

    def pack(self, rows: np.ndarray, chosen: np.ndarray) -> Batch:
        keys = zip(rows.tolist(), chosen[rows].tolist(), strict=True)
        samples = [self._resident.get(key) or self._sample(*key) for key in keys]
        sizes, parts = self.sizes[rows], [sample.features for sample in samples]
        if len(parts) > 1:
            parts = [torch.cat([*parts, self._padding[: -int(sizes.sum()) % _PADDING]])]
        return Batch(parts[0], sizes, np.concatenate([sample.clusters for sample in samples]))

    def _sample(self, row: int, number: int) -> Sample:
        whole, centres = self.whole, self._centres[row]
        patient = whole.patients[row]
        clusters = whole.clusters[row] if whole.clusters else np.zeros(patient.tiles, np.int8)
        if centres is None:
            features = whole.standardised(patient.features())
        else:
            rng = np.random.default_rng([self._seed, row, number])
            tiles = sample_tiles(clusters, self.sizes[row], rng)
            features, clusters = whole.standardised(patient.features(tiles)), clusters[tiles]
            _move_to(features, clusters, whole.standardised(centres))
        if (count := len(features)) > len(self._free):
            return Sample(features.to(self._dtype), clusters)
        # Without `data`, autograd would take this for a change to the samples before it.
        kept, self._free = self._free[:count].data.copy_(features), self._free[count:]
        self._resident[row, number] = Sample(kept, clusters)
        return self._resident[row, number]


def _move_to(features: Tensor, clusters: np.ndarray, centres: Tensor) -> None:
    """Shift each cluster's tiles to its true mean, which removes most of the noise of sampling."""
    members = np.arange(len(centres))[:, None] == clusters
    is_member = torch.as_tensor(members, dtype=torch.float32, device=features.device)
    means = is_member @ features / is_member.sum(dim=1, keepdim=True).clamp(min=1)
    features.addmm_(is_member.T, centres - means)


def _room(device: torch.device) -> int:
    if device.type != "cuda":
        return RESIDENT_BYTES
    torch.cuda.empty_cache()  # The last fold's bags would count as in use.
    return torch.cuda.mem_get_info(device)[0] // 2
