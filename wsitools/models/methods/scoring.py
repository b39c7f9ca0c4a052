"""Networks that give each tile one score: DeepDisMISL and its baselines."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn

from wsitools.models.methods.bag_learner import BagLearner, BagNetwork, TileLinear
from wsitools.models.methods.bags import Batch
from wsitools.models.methods.learner import percentile_ranks
from wsitools.options import Options

Ranks = Callable[[np.ndarray], np.ndarray]
"""From a column of bag sizes to the ranks, counted from the lowest score, that each bag gives."""


class PercentileAttention(nn.Module):
    """Weighs the percentiles against each other; the neighbours at one share its weight."""

    def __init__(self, percentiles: int, neighbours: int) -> None:
        super().__init__()
        self.shape = percentiles, neighbours
        self.logits = nn.Sequential(
            nn.Linear(percentiles * neighbours, 32), nn.Tanh(), nn.Linear(32, percentiles)
        )

    def forward(self, scores: Tensor) -> Tensor:
        weights = self.logits(scores).softmax(dim=1) * self.shape[0]
        return (scores.unflatten(1, self.shape) * weights.unsqueeze(2)).flatten(1)


class ScoringNetwork(BagNetwork):
    """Scores the tiles, sums up each patient's scores, and turns the summary into a risk."""

    first: TileLinear

    def __init__(self, width: int, inputs: int) -> None:
        super().__init__()
        self.first = TileLinear(width, 128)
        self.second = TileLinear(128, 1)
        self.risk = nn.Sequential(
            nn.Linear(inputs, 128), nn.ReLU(), nn.Linear(128, 64), nn.ReLU(), nn.Linear(64, 1)
        )
        self._start_monotone()

    @torch.no_grad()
    def _start_monotone(self) -> None:
        """Start with nearly equal scores, and a risk that is about their mean.

        From random weights the ranks pull against each other, and a risk that lies in a few tiles
        is seldom found before the patients are memorised. This also makes high scores the risky.
        """
        self.first.weight.mul_(0.1)
        self.second.bias.zero_()
        layers = [layer for layer in self.risk if isinstance(layer, nn.Linear)]
        for layer in layers:
            layer.weight.uniform_(0, 2 / layer.in_features)
        layers[0].bias.uniform_(-0.5, 1)

    def score(self, features: Tensor) -> Tensor:
        return self.second(self.first(features).relu_()).squeeze(1).float()

    def summary(self, batch: Batch) -> Tensor:
        totals = batch.by_patient(self.score(batch.features), 0).sum(dim=1, keepdim=True)
        return totals / batch.tensor(batch.sizes[:, None])

    def forward(self, batch: Batch) -> Tensor:
        return self.risk(self.summary(batch)).squeeze(1)

    def tile_scores(self, batch: Batch) -> Tensor:
        return self.score(batch.features)


class RankingNetwork(ScoringNetwork):
    """Its summary is the scores at given ranks."""

    keeps_every_tile = False

    def __init__(self, width: int, ranks: Ranks, options: Options) -> None:
        super().__init__(width, ranks(np.ones((1, 1), int)).shape[1])
        self.ranks, self.bag_size = ranks, options.bag_size
        if vars(options).get("percentile_attention"):
            self.risk.insert(0, PercentileAttention(len(options.percentiles), options.neighbours))

    def summary(self, batch: Batch) -> Tensor:
        sizes = batch.sizes[:, None]
        # Resampling a bag repeats or skips its tiles evenly on average, so stretch the ranks.
        stretched = np.full_like(sizes, self.bag_size) if self.bag_size else sizes
        ranks = self.ranks(stretched).clip(0, stretched - 1)
        ranks = (2 * ranks + 1) * sizes // (2 * stretched)

        # Only the chosen tiles need gradients. Where they are few, scoring them twice is cheaper.
        few_chosen = torch.is_grad_enabled() and 2 * ranks.size < sizes.sum()
        with torch.set_grad_enabled(torch.is_grad_enabled() and not few_chosen):
            scores = self.score(batch.features)
        # NaN, from training that has diverged, would sort after the padding.
        order = _ascending(batch.by_patient(scores.detach().nan_to_num(), torch.inf))
        chosen = order.gather(1, batch.tensor(ranks)) + batch.tensor(batch.starts()[:, None])
        if few_chosen:
            return self.score(batch.features[chosen.flatten()]).view_as(chosen)
        return scores[chosen]


def _ascending(scores: Tensor) -> Tensor:
    """NumPy sorts five times faster than torch does on the CPU."""
    return (
        scores.argsort(stable=True)
        if scores.is_cuda
        else torch.from_numpy(scores.numpy().argsort())
    )


class ScoringLearner(BagLearner):
    least_epochs, least_steps = 4, 60


class DeepDisMisl(ScoringLearner):
    def usual_step_tiles(self) -> int:
        return 0  # No sample has the bag's highest and lowest scores.

    def build(self) -> BagNetwork:
        return RankingNetwork(self.width, self.ranks, self.options)

    def ranks(self, sizes: np.ndarray) -> np.ndarray:
        ranks = percentile_ranks(sizes, self.options.percentiles, self.options.neighbours)
        return ranks.reshape(len(sizes), -1)


class MesoNet(DeepDisMisl):
    def ranks(self, sizes: np.ndarray) -> np.ndarray:
        steps = np.arange(self.options.top)
        return np.hstack([np.tile(steps, (len(sizes), 1)), sizes - 1 - steps])


class MaxPool(DeepDisMisl):
    def ranks(self, sizes: np.ndarray) -> np.ndarray:
        return sizes - 1 - np.arange(self.options.top)


class MeanPool(ScoringLearner):
    def build(self) -> BagNetwork:
        return ScoringNetwork(self.width, 1)
