"""Networks that pool tile embeddings: DeepAttnMISL (Yao et al. 2020), ABMIL and DeepMISL."""

from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from wsitools.cohort.cohort import Cohort, Patient
from wsitools.errors import UsageError
from wsitools.models.methods.bag_learner import BagLearner, BagNetwork, TileLinear
from wsitools.models.methods.bags import Batch
from wsitools.options import Options
from wsitools.stages.cluster import phenotypes

HIDDEN = 32
ATTENDING = ("attention", "gated")


class Attention(nn.Module):
    """The logit of each instance's attention (Ilse et al. 2018)."""

    def __init__(self, width: int, gated: bool) -> None:
        super().__init__()
        self.hidden = nn.Linear(width, HIDDEN)
        self.gate = nn.Linear(width, HIDDEN) if gated else None
        self.logit = nn.Linear(HIDDEN, 1, bias=False)

    def forward(self, instances: Tensor) -> Tensor:
        hidden = self.hidden(instances).tanh()
        if self.gate is not None:
            hidden = hidden * self.gate(instances).sigmoid()
        return self.logit(hidden).squeeze(-1)


def risk_layers(width: int) -> nn.Module:
    return nn.Sequential(
        nn.Linear(width, HIDDEN), nn.ReLU(), nn.Dropout(0.5), nn.Linear(HIDDEN, 1), nn.Flatten(-2)
    )


class EmbeddingNetwork(BagNetwork):
    def __init__(self, width: int, options: Options) -> None:
        super().__init__()
        self.options = options
        layers = () if vars(options).get("attend_input") else options.layers
        self.first = TileLinear(width, layers[0]) if layers else None
        self.deeper = nn.ModuleList(TileLinear(*sizes) for sizes in pairwise(layers))
        self.embedding_width = layers[-1] if layers else width
        self.risk = risk_layers(self.embedding_width)

    def embed(self, batch: Batch) -> Tensor:
        """The paper's 1×1 convolutions: the same linear layers on every tile."""
        if self.first is None:
            return batch.features.float()
        tiles = self.first(batch.features).relu_()
        for layer in self.deeper:
            tiles = layer(tiles).relu_()
        return tiles.float()

    def phenotypes(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """Each patient's pooled embedding of each cluster, and which clusters have tiles."""
        shape = len(batch.sizes), self.options.clusters
        places = self.places(batch)
        counts = np.bincount(places, minlength=shape[0] * shape[1])
        pooled = functional.embedding_bag(
            batch.tensor(np.argsort(places, kind="stable")),
            self.embed(batch),
            batch.tensor(np.cumsum(counts) - counts),
            mode=self.options.cluster_pool,
        )
        return pooled.view(*shape, -1), batch.tensor(counts.reshape(shape) > 0)

    def places(self, batch: Batch) -> np.ndarray:
        """Each tile's cluster, numbered through the whole batch."""
        return batch.owners() * self.options.clusters + batch.clusters


def mean_of_present(values: Tensor, present: Tensor) -> Tensor:
    return (present / present.sum(dim=1, keepdim=True)).unsqueeze(1).bmm(values).squeeze(1)


class ClusterAttentionNetwork(EmbeddingNetwork):
    def __init__(self, width: int, options: Options) -> None:
        super().__init__(width, options)
        attends = options.pool in ATTENDING
        self.attention = Attention(options.layers[-1], options.pool == "gated") if attends else None

    def forward(self, batch: Batch) -> Tensor:
        clusters, present = self.phenotypes(batch)
        if self.attention is not None:
            weights = self.attention(clusters).where(present, -torch.inf).softmax(dim=1)
            return self.risk(weights.unsqueeze(1).bmm(clusters).squeeze(1))
        if self.options.pool == "max":
            # An empty cluster is all zeros, which never beats the output of a ReLU.
            return self.risk(clusters.amax(dim=1))
        return self.risk(mean_of_present(clusters, present))

    def tile_scores(self, batch: Batch) -> Tensor:
        clusters, present = self.phenotypes(batch)
        if self.attention is None:
            scores = self.risk(clusters)
        else:
            scores = self.attention(clusters).where(present, -torch.inf).softmax(dim=1)
        return scores.flatten()[self.places(batch)]


class TileAttentionNetwork(EmbeddingNetwork):
    def __init__(self, width: int, options: Options) -> None:
        super().__init__(width, options)
        self.attention = Attention(self.embedding_width, options.pool == "gated")

    def weights(self, batch: Batch, tiles: Tensor) -> Tensor:
        return batch.by_patient(self.attention(tiles), -torch.inf).softmax(dim=1)[batch.slots()]

    def forward(self, batch: Batch) -> Tensor:
        tiles = self.embed(batch)
        weights = self.weights(batch, tiles)
        pooled = functional.embedding_bag(
            torch.arange(len(weights), device=tiles.device),
            tiles,
            batch.tensor(batch.starts()),
            mode="sum",
            per_sample_weights=weights,
        )
        return self.risk(pooled)

    def tile_scores(self, batch: Batch) -> Tensor:
        return self.weights(batch, self.embed(batch))


class LocalGlobalNetwork(EmbeddingNetwork):
    """Averages the risk of the mean cluster (global) and the mean risk of the clusters (local)."""

    def __init__(self, width: int, options: Options) -> None:
        super().__init__(width, options)
        self.local_risk = risk_layers(options.layers[-1])

    def forward(self, batch: Batch) -> Tensor:
        clusters, present = self.phenotypes(batch)
        local = mean_of_present(self.local_risk(clusters).unsqueeze(2), present).squeeze(1)
        return (local + self.risk(mean_of_present(clusters, present))) / 2

    def tile_scores(self, batch: Batch) -> Tensor:
        return self.local_risk(self.phenotypes(batch)[0]).flatten()[self.places(batch)]


class DeepAttnMisl(BagLearner):
    def __init__(self, cohort: Cohort, options: Options) -> None:
        if options.step_tiles and options.step_tiles < options.clusters:
            raise UsageError(f"--step-tiles must be 0, or at least the {options.clusters} clusters")
        super().__init__(cohort, options)
        if vars(options).get("pool") in ATTENDING:
            self.score_kind = "attention"

    def usual_step_tiles(self) -> int:
        if self.options.cluster_pool == "max":
            return super().usual_step_tiles()
        return 5 * self.options.clusters

    def cluster(self, patient: Patient, features: np.ndarray) -> np.ndarray:
        options = self.options
        parts = phenotypes(
            patient.tables, options.clusters, options.algorithm, options.seed, features
        )
        return np.concatenate(parts).astype(np.int16)

    def build(self) -> BagNetwork:
        return ClusterAttentionNetwork(self.width, self.options)


class DeepMisl(DeepAttnMisl):
    def build(self) -> BagNetwork:
        return LocalGlobalNetwork(self.width, self.options)


class AbMil(BagLearner):
    score_kind = "attention"

    def build(self) -> BagNetwork:
        return TileAttentionNetwork(self.width, self.options)
