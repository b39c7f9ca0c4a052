"""What the networks on bags of tile features share: scaling, training, ensembles, scoring."""

import math
from abc import abstractmethod
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

from wsitools.methods.bags import Bags, Batch
from wsitools.methods.cohort import Cohort
from wsitools.methods.learner import Arrays, Fit, Learner, nested, part
from wsitools.methods.options import Options
from wsitools.methods.training import batches, restore, train, training_device, weights_of
from wsitools.survival.outcomes import Outcomes

THREADED_FROM_VALUES = 1 << 17


class StandardisedLinear(nn.Linear):
    """A linear layer on standardised input. It scales its weights, which are fewer than tiles."""

    mean: Tensor
    scale: Tensor

    def __init__(self, width: int, outputs: int) -> None:
        super().__init__(width, outputs)
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("scale", torch.ones(width))

    def standardise(self, moments: np.ndarray) -> None:
        """Set the scaling from `Patient.moments`, with every patient counting alike."""
        means, variances = moments[:, 0], moments[:, 1]
        spread = np.sqrt(means.var(axis=0) + variances.mean(axis=0))
        # A feature that is all but dead in training must not explode when a new slide wakes it.
        alive = spread > 1e-6 * np.abs(means).max(axis=0)
        floor = 0.01 * np.median(spread[alive]) if alive.any() else 1.0
        self.mean.copy_(torch.from_numpy(means.mean(axis=0)))
        self.scale.copy_(torch.from_numpy(alive / np.maximum(spread, floor)))

    def forward(self, input: Tensor) -> Tensor:
        weight = self.weight * self.scale
        return functional.linear(input, weight, self.bias.addmv(weight, self.mean, alpha=-1))


class BagNetwork(nn.Module):
    """`forward` takes a `Batch`, and gives a risk for each of its patients."""

    first: StandardisedLinear
    keeps_every_tile = True
    """Whether the backward pass needs all the tiles' features."""

    def tile_scores(self, batch: Batch) -> Tensor:
        raise NotImplementedError


class BagLearner(Learner):
    least_epochs, least_steps = 10, 250
    """The default length of training. A small cohort needs more epochs to take as many steps."""

    def __init__(self, cohort: Cohort, options: Options) -> None:
        super().__init__(cohort, options)
        values = np.mean([patient.tiles * patient.moments.shape[1] for patient in cohort.patients])
        # Threads only slow the arithmetic of small bags.
        self.device = training_device(cohort.settings, bool(values >= THREADED_FROM_VALUES))
        self.bags = Bags(cohort.patients, self.device, self.cluster())

    def cluster(self) -> list[np.ndarray] | None:
        return None

    @abstractmethod
    def build(self) -> BagNetwork: ...

    def fit(self, rows: np.ndarray, outcomes: Outcomes, rng: np.random.Generator) -> Fit:
        moments = np.stack([self.cohort.patients[row].moments for row in rows])

        def build() -> BagNetwork:
            network = self.build()
            network.first.standardise(moments)
            return network

        steps = len(batches(rows, self.options.batch_size))
        epochs = self.options.epochs or max(self.least_epochs, math.ceil(self.least_steps / steps))
        arrays: dict[str, np.ndarray] = {}
        for member in range(self.options.ensemble):
            network = train(
                build,
                lambda network, items: self._risks(network, rows[items]),
                outcomes,
                replace(self.options, epochs=epochs),
                rng,
                self.device,
            )
            arrays |= nested(str(member), weights_of(network))
        return Fit(arrays)

    @torch.no_grad()
    def apply(self, arrays: Arrays, rows: np.ndarray) -> np.ndarray:
        members = self._members(arrays)
        risks = [
            torch.stack([network(batch) for network in members]).mean(dim=0)
            for batch in map(self.bags.pack, self.bags.split(rows))
        ]
        return torch.cat(risks).cpu().double().numpy()

    @torch.no_grad()
    def score_tiles(self, arrays: Arrays, row: int) -> np.ndarray:
        batch = self.bags.pack(np.array([row]))
        scores = [network.tile_scores(batch) for network in self._members(arrays)]
        return torch.stack(scores).mean(dim=0).cpu().numpy()

    def profile(self) -> np.ndarray:
        return self.cohort.mean_features()

    def _members(self, arrays: Arrays) -> list[BagNetwork]:
        return [
            restore(self.build(), part(str(member), arrays)).to(self.device)
            for member in range(self.options.ensemble)
        ]

    def _risks(self, network: BagNetwork, rows: np.ndarray) -> Tensor:
        def run(rows: np.ndarray) -> Tensor:
            return network(self.bags.pack(rows))

        runs = list(self.bags.split(rows))
        if self.bags.resident is None and network.keeps_every_tile and len(runs) > 1:
            # Bags this large are read again for the backward pass, so as not to hold them all.
            # The weight tells `checkpoint` which device's dropout to replay.
            return torch.cat(
                [
                    checkpoint(lambda r, _: run(r), rows, network.first.weight, use_reentrant=False)
                    for rows in runs
                ]
            )
        return torch.cat([run(rows) for rows in runs])
