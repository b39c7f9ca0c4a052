"""k-means that does its searching in a few principal directions."""

import numpy as np

_DIRECTIONS = 48
_SKETCH_ROWS = 1024
_STARTS = 4
_SEARCH_STEPS = 50
_POLISH_STEPS = 2


def kmeans(points: np.ndarray, k: int, rng: np.random.Generator) -> np.ndarray:
    """Labels from 0, the largest cluster first; fewer than k if points are few."""
    points = np.asarray(points, np.float32)
    if not len(points):
        return np.empty(0, np.int64)
    mean = points.mean(axis=0)
    reduced = _principal_part(points, mean, rng)
    searches = (_lloyd(reduced, _spread_seeds(reduced, k, rng)) for _ in range(_STARTS))
    labels, _ = min(searches, key=lambda search: search[1])
    for _ in range(_POLISH_STEPS):
        labels = nearest(points, _centres(points, labels))
    return largest_first(labels)


def cluster_means(points: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """A row for each number up to the highest label; zeros for one that no point has."""
    means = np.zeros((labels.max() + 1, points.shape[1]), points.dtype)
    means[np.bincount(labels) > 0] = _centres(points, labels)
    return means


def nearest(points: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """The index of each point's nearest centre."""
    # Measured from the centres' mean, since float32 loses small distances far from the origin.
    mean = centres.mean(axis=0)
    offsets = centres - mean
    thresholds = offsets @ mean + 0.5 * np.einsum("kd,kd->k", offsets, offsets)
    return (points @ offsets.T - thresholds).argmax(axis=1)


def largest_first(labels: np.ndarray) -> np.ndarray:
    return np.argsort(np.argsort(-np.bincount(labels), kind="stable"))[labels]


def _principal_part(points: np.ndarray, mean: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    if min(points.shape) <= 4 * _DIRECTIONS:
        return points - mean
    sketch = points[rng.permutation(len(points))[:_SKETCH_ROWS]] - mean
    basis = rng.standard_normal((points.shape[1], _DIRECTIONS), np.float32)
    for _ in range(2):
        basis = sketch.T @ np.linalg.qr(sketch @ basis).Q
    basis = np.linalg.qr(basis).Q
    return points @ basis - mean @ basis


def _centres(points: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """The means of the clusters that have members."""
    counts = np.bincount(labels)
    used = np.flatnonzero(counts)
    members = (used[:, None] == labels).astype(np.float32)
    return members @ points / counts[used, None].astype(np.float32)


def _spread_seeds(points: np.ndarray, k: int, rng: np.random.Generator) -> np.ndarray:
    """Greedy k-means++ (Arthur and Vassilvitskii 2007): of a few far points, take the best."""
    norms = np.einsum("nd,nd->n", points, points)

    def distances(rows: np.ndarray) -> np.ndarray:
        return np.maximum(norms[rows, None] - 2 * points[rows] @ points.T + norms, 0)

    chosen = rng.integers(len(points), size=1)
    gaps = distances(chosen)[0]
    for _ in range(min(k, len(points)) - 1):
        reach = gaps.cumsum(dtype=np.float64)
        candidates = np.searchsorted(reach, rng.random(2 + int(np.log(k))) * reach[-1])
        after = np.minimum(gaps, distances(candidates))
        best = after.sum(axis=1).argmin()
        chosen, gaps = np.append(chosen, candidates[best]), after[best]
    return points[chosen]


def _lloyd(points: np.ndarray, centres: np.ndarray) -> tuple[np.ndarray, float]:
    """Labels, and their inertia less a constant."""
    labels = nearest(points, centres)
    for _ in range(_SEARCH_STEPS):
        before, labels = labels, nearest(points, _centres(points, labels))
        if np.count_nonzero(before != labels) <= len(points) // 500:
            break
    centres, counts = _centres(points, labels), np.bincount(labels)
    return labels, -float(counts[counts > 0] @ np.einsum("kd,kd->k", centres, centres))
