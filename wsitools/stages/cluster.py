"""Phenotypes: clusters of one patient's tiles, over all the patient's slides."""

import hashlib
import json
import threading
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from wsitools.errors import WsitoolsError
from wsitools.files.tables import TileTable
from wsitools.options import SEED, Option, defaults
from wsitools.seeds import generator
from wsitools.stages.kmeans import kmeans, largest_first
from wsitools.stages.recipes import contradiction, difference

K = Option("k", int, "Clusters a patient.", "N", 10, low=1, high=1000)
ALGORITHM = Option(
    "algorithm", str, "How to cluster.", default="kmeans", choices=("kmeans", "spectral")
)
DEFAULT_CLUSTERING = defaults([K, ALGORITHM, SEED])
MAX_SPECTRAL_TILES = 50_000
_SPECTRAL_NEIGHBOURS = 10
_one_at_a_time = threading.Lock()
"""Threads share the filters of warnings."""


def grouping(tables: Sequence[TileTable]) -> dict[str, object]:
    """Which slides are clustered together, and a hash of how their features were made."""
    made = sorted(
        json.dumps(
            [t.identity, t.extent, t.recipe.get("tile"), t.recipe.get("embed")], sort_keys=True
        )
        for t in tables
    )
    fingerprint = hashlib.sha256("".join(made).encode()).hexdigest()[:24]
    return {"slides": sorted(table.name for table in tables), "fingerprint": fingerprint}


def holds_clusters(tables: Sequence[TileTable], k: int, algorithm: str | None) -> bool:
    """Whether the `cluster` columns come from one clustering of exactly these slides."""
    recipe = tables[0].recipe.get("cluster", {})
    if recipe.get("k") != k or algorithm not in (None, recipe.get("algorithm")):
        return False
    together = grouping(tables)
    return all(
        "cluster" in t
        and t.recipe.get("cluster") == recipe
        and t.details.get("cluster") == together
        for t in tables
    )


def phenotypes(
    tables: Sequence[TileTable],
    k: int,
    algorithm: str | None,
    seed: int,
    features: np.ndarray | None = None,
) -> list[np.ndarray]:
    """Each table's cluster numbers: its column where that is valid, else worked out here.

    With no `algorithm`, a column made by either will do. Give the `features` of all the tables, in
    order, if they are at hand.
    """
    if holds_clusters(tables, k, algorithm):
        return [table["cluster"] for table in tables]
    return _labels(tables, k, algorithm or "kmeans", seed, features)


def add_clusters(tables: Sequence[TileTable], k: int, algorithm: str, seed: int) -> list[TileTable]:
    """One patient's tables, with `cluster` added."""
    recipe, together = {"k": k, "algorithm": algorithm, "seed": seed}, grouping(tables)
    return [
        table.with_stage("cluster", {"cluster": labels}, recipe, together)
        for table, labels in zip(tables, _labels(tables, k, algorithm, seed), strict=True)
    ]


def with_clusters(
    tables: Sequence[TileTable], given: Mapping[str, Any], force: bool
) -> list[TileTable] | None:
    """One patient's tables with new clusters; None if those that they hold will do."""
    held = [table.recipe["cluster"] for table in tables if "cluster" in table.recipe]
    recipe = {**DEFAULT_CLUSTERING, **next(iter(held), {}), **given}
    how = next(filter(None, (contradiction(made, recipe) for made in held)), None)
    if how and not force:
        raise WsitoolsError(f"was already clustered with {how}; give --force to cluster it again")
    if not how and holds_clusters(tables, recipe["k"], recipe["algorithm"]):
        return None
    return add_clusters(tables, **recipe)


def _labels(
    tables: Sequence[TileTable],
    k: int,
    algorithm: str,
    seed: int,
    features: np.ndarray | None = None,
) -> list[np.ndarray]:
    labels = [np.empty(0, np.int64)] * len(tables)
    order = sorted((i for i, t in enumerate(tables) if len(t)), key=lambda i: tables[i].identity)
    if not order:
        return labels
    first = tables[order[0]]
    for table in (tables[i] for i in order[1:]):
        mismatch = difference(table.recipe, first.recipe, ("tile", "embed"))
        if mismatch or table.stored("features").shape[1] != first.stored("features").shape[1]:
            raise WsitoolsError(
                f"{table.name} and {first.name} are of one patient, and were made differently "
                f"({mismatch or 'their features differ in number'}); embed them alike"
            )
    if features is None or order != sorted(order):
        bags = [tables[i]["features"] for i in order]
        features = bags[0] if len(bags) == 1 else np.concatenate(bags)
    rng = generator(seed, "cluster")
    spectral = algorithm == "spectral" and len(features) > k + 1
    joined = _spectral(features, k, rng) if spectral else kmeans(features, k, rng)
    parts = np.split(joined, np.cumsum([len(tables[i]) for i in order])[:-1])
    for index, part in zip(order, parts, strict=True):
        labels[index] = part
    return labels


def _spectral(features: np.ndarray, k: int, rng: np.random.Generator) -> np.ndarray:
    if len(features) > MAX_SPECTRAL_TILES:
        raise WsitoolsError(
            f"{len(features):,} tiles are past the limit of {MAX_SPECTRAL_TILES:,} for spectral "
            "clustering; use kmeans, or sample with --max-tiles"
        )
    from sklearn.cluster import SpectralClustering

    clustering = SpectralClustering(
        k,
        affinity="nearest_neighbors",
        n_neighbors=max(2, min(_SPECTRAL_NEIGHBOURS, len(features) // k)),
        assign_labels="cluster_qr",
        random_state=int(rng.integers(2**31)),
    )
    with _one_at_a_time, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Distinct tissues often leave the graph in pieces.
        return largest_first(clustering.fit_predict(np.asarray(features, np.float32)))
