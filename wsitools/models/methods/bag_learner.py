"""What the networks on bags of tile features share: training, ensembles and scoring."""

import math
import threading
from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import count, takewhile

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

from wsitools.cohort.cohort import LARGE_BAG_VALUES, Cohort, Patient
from wsitools.models.methods.bags import Bags, Batch, fit_scaling, whole_bag
from wsitools.models.methods.ensemble import ensemble_risks, fit_ensemble, training_parts
from wsitools.models.methods.learner import Arrays, Fit, Learner, nested, part
from wsitools.models.methods.sampling import TrainingBags
from wsitools.models.methods.training import (
    batches,
    restore,
    train,
    training_device,
    training_dtype,
    weights_of,
)
from wsitools.options import Options
from wsitools.stages.kmeans import cluster_means
from wsitools.survival.outcomes import Outcomes
from wsitools.vision.devices import use_threads

_JOINT_OUTPUTS = 1024
"""Networks share one product for their first layers, up to this many outputs a tile."""
_KEPT_VALUES = 1 << 26
"""Feature values that a step may hold for its backward pass, beside those that stay in memory."""


class TileLinear(nn.Linear):
    """Computes in the type of its input, which in training may be bfloat16."""

    def forward(self, input: Tensor) -> Tensor:
        return functional.linear(input, self.weight.to(input.dtype), self.bias.to(input.dtype))


class BagNetwork(nn.Module):
    """`forward` takes a `Batch`, and gives a risk for each of its patients."""

    first: TileLinear | None
    """The layer that takes the features."""
    keeps_every_tile = True
    """Whether the backward pass needs all the tiles' features."""

    def tile_scores(self, batch: Batch) -> Tensor:
        raise NotImplementedError


class BagLearner(Learner):
    least_epochs, least_steps = 10, 250
    """The default length of training. A small cohort needs more epochs to take as many steps."""

    def __init__(self, cohort: Cohort, options: Options) -> None:
        super().__init__(cohort, options)
        self.width = cohort.patients[0].width
        values = self.width * sum(patient.tiles for patient in cohort.patients) / len(cohort)
        self._is_large = values >= LARGE_BAG_VALUES
        usual = self.usual_step_tiles() if self._is_large else 0
        self.step_tiles = usual if options.step_tiles is None else options.step_tiles
        surveyed = cohort.survey(partial(self._surveyed, threading.local()))
        clusters, self.centres = zip(*surveyed, strict=True)
        self.clusters = None if clusters[0] is None else clusters
        self.device = training_device(cohort.settings, threaded=self._is_large)

    def _surveyed(
        self, scratch: threading.local, patient: Patient
    ) -> tuple[np.ndarray | None, np.ndarray | None]:
        """From one reading: the clusters and, if training will sample the bag, their means."""
        use_threads(1)
        features = whole_bag(patient, scratch)
        means, clusters = patient.moments(features)[:1], self.cluster(patient, features)
        if not 0 < self.step_tiles < len(features):
            return clusters, None
        return clusters, means if clusters is None else cluster_means(features, clusters)

    def usual_step_tiles(self) -> int:
        """For large bags."""
        return 1024

    def cluster(self, patient: Patient, features: np.ndarray) -> np.ndarray | None:
        return None

    @abstractmethod
    def build(self) -> BagNetwork: ...

    def fit(self, rows: np.ndarray, outcomes: Outcomes, rng: np.random.Generator) -> Fit:
        parts = training_parts(outcomes, self.options)
        dtype = training_dtype(self.cohort.settings, self.device)
        arrays = fit_scaling([self.cohort.patients[row] for row in rows])
        arrays |= self._trained(rows, outcomes, arrays, parts, dtype, rng)
        if len(parts[0]) == len(rows) and not self.options.linear_path:
            return Fit(arrays)
        # These only set scales and weights, so large bags may be scored as they were trained.
        scored_in = dtype if self._is_large else torch.float32
        risks = self._member_risks(arrays, rows, scored_in).double().numpy()
        means = self._mean_features(rows) if self.options.linear_path else None
        ensemble, out_of_fold = fit_ensemble(risks, means, outcomes, parts, self.options.seed)
        own = ensemble_risks(ensemble, risks, means)
        return Fit(arrays | nested("ensemble", ensemble), own, out_of_fold=out_of_fold)

    def _trained(
        self,
        rows: np.ndarray,
        outcomes: Outcomes,
        scaling: Arrays,
        parts: Sequence[np.ndarray],
        dtype: torch.dtype,
        rng: np.random.Generator,
    ) -> dict[str, np.ndarray]:
        """The weights of a network for each of `parts`, which are positions among `rows`."""
        centres = [self.centres[row] for row in rows]
        whole = self.bags(rows, scaling)
        bags = TrainingBags(whole, centres, self.step_tiles, dtype, rng, self.concurrent_fits)
        arrays: dict[str, np.ndarray] = {}
        for member, own in enumerate(parts):
            steps = len(batches(own, self.options.batch_size))
            usual = max(self.least_epochs, math.ceil(self.least_steps / steps))
            options = self.options.replace(epochs=self.options.epochs or usual)
            risks = partial(_risks, bags, own)
            network = train(self.build, risks, outcomes[own], options, rng, self.device)
            arrays |= nested(str(member), weights_of(network))
        return arrays

    def apply(self, arrays: Arrays, rows: np.ndarray) -> np.ndarray:
        risks = self._member_risks(arrays, rows)
        if ensemble := part("ensemble", arrays):
            return ensemble_risks(ensemble, risks.double().numpy(), self._mean_features(rows))
        return risks.mean(dim=0).double().numpy()

    @torch.no_grad()
    def _member_risks(
        self, arrays: Arrays, rows: np.ndarray, dtype: torch.dtype = torch.float32
    ) -> Tensor:
        """Networks × patients."""
        members, bags = self.members(arrays), self.bags(rows, arrays)
        runs, risks, first = bags.split(np.arange(len(rows))), [], members[0].first
        together = max(1, _JOINT_OUTPUTS // first.out_features) if first else len(members)
        for start in range(0, len(members), together):
            score = _jointly(members[start : start + together], bags, dtype)
            risks.append(torch.cat([score(run) for run in runs], dim=1))
        return torch.cat(risks).cpu()

    def _mean_features(self, rows: np.ndarray) -> np.ndarray:
        return np.stack([self.cohort.patients[row].moments()[0] for row in rows])

    @torch.no_grad()
    def score_tiles(self, arrays: Arrays, row: int) -> np.ndarray:
        batch = self.bags(np.array([row]), arrays).pack(np.array([0]))
        scores = [network.tile_scores(batch) for network in self.members(arrays)]
        return torch.stack(scores).mean(dim=0).cpu().numpy()

    def profile(self) -> np.ndarray:
        return self.cohort.mean_features()

    def bags(self, rows: np.ndarray, scaling: Arrays) -> Bags:
        clusters = [self.clusters[row] for row in rows] if self.clusters else None
        return Bags([self.cohort.patients[row] for row in rows], clusters, scaling, self.device)

    def members(self, arrays: Arrays) -> list[BagNetwork]:
        stored = takewhile(bool, (part(str(member), arrays) for member in count()))
        return [restore(self.build(), weights).to(self.device) for weights in stored]


def _jointly(
    networks: Sequence[BagNetwork], bags: Bags, dtype: torch.dtype
) -> Callable[[np.ndarray], Tensor]:
    """From rows to each network's risks, in one reading. The networks lose their first layers."""
    firsts = [network.first for network in networks if network.first]
    if not firsts:
        return lambda rows: _each_on(networks, [bags.pack(rows)] * len(networks))
    weight = torch.cat([first.weight for first in firsts]).to(dtype)
    bias = torch.cat([first.bias for first in firsts]).to(dtype)
    for network in networks:
        network.first = nn.Identity()  # type: ignore[assignment]

    def score(rows: np.ndarray) -> Tensor:
        batch = bags.pack(rows, lambda tiles: functional.linear(tiles.to(dtype), weight, bias))
        parts = batch.features.chunk(len(networks), dim=1)
        return _each_on(networks, [replace(batch, features=part.contiguous()) for part in parts])

    return score


def _each_on(networks: Sequence[BagNetwork], batches: Sequence[Batch]) -> Tensor:
    return torch.stack([network(batch) for network, batch in zip(networks, batches, strict=True)])


def _risks(
    bags: TrainingBags, trained_on: np.ndarray, network: BagNetwork, items: np.ndarray
) -> Tensor:
    def run(rows: np.ndarray, _: Tensor | None = None) -> Tensor:
        return network(bags.pack(rows, chosen))

    rows, chosen = trained_on[items], bags.choose()
    runs = bags.whole.split(rows, bags.sizes)
    if len(runs) == 1:
        return run(rows)
    are_few = bags.sizes[rows].sum() * len(bags.whole.mean) <= _KEPT_VALUES
    if are_few or bags.all_fit or not network.keeps_every_tile:
        return torch.cat([run(rows) for rows in runs])
    # Bags this large are read again for the backward pass, so as not to hold a batch of them.
    # The tensor tells `checkpoint` which device's dropout to replay.
    return torch.cat([checkpoint(run, rows, bags.whole.mean, use_reentrant=False) for rows in runs])
