import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score

from wsitools.files.tables import TileTable
from wsitools.stages.cluster import add_clusters, holds_clusters
from wsitools.stages.kmeans import cluster_means, kmeans


def blobs(rows, width, spread, seed=0):
    rng = np.random.default_rng(seed)
    truth = rng.integers(6, size=rows)
    points = 50 + rng.normal(size=(6, width))[truth] + spread * rng.normal(size=(rows, width))
    return points.astype(np.float32), truth


@pytest.mark.parametrize(("rows", "width"), [(60, 192), (1500, 20), (1500, 512)])
def test_inertia_is_within_one_percent_of_scikit_learn(rows, width):
    points, _ = blobs(rows, width, spread=2)
    labels = kmeans(points, 10, np.random.default_rng(0))
    inertia = ((points - cluster_means(points, labels)[labels]) ** 2).sum()
    assert inertia < 1.01 * KMeans(10, random_state=0).fit(points).inertia_


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.lists(st.integers(0, 4), max_size=15), st.integers(1, 12))
def test_few_and_repeated_points(values, k):
    labels = kmeans(np.array(values).reshape(-1, 1), k, np.random.default_rng(0))
    assert len(set(labels)) == min(k, len(set(values)))
    assert (np.diff(np.bincount(labels)) <= 0).all()


@pytest.mark.parametrize("algorithm", ["kmeans", "spectral"])
def test_a_patients_slides_are_clustered_together_in_any_order(algorithm):
    points, truth = blobs(300, 30, spread=0.1)
    parts = {"a": points[:200], "b": points[200:], "blank": points[:0]}
    tables = [TileTable(name, {"features": part}) for name, part in parts.items()]
    done = add_clusters(tables, 6, algorithm, 0)
    assert adjusted_rand_score(truth, np.concatenate([t["cluster"] for t in done])) == 1
    backwards = add_clusters(tables[::-1], 6, algorithm, 0)
    np.testing.assert_array_equal(backwards[2]["cluster"], done[0]["cluster"])
    assert holds_clusters(done, 6, None)
    assert not holds_clusters(done, 5, None) and not holds_clusters(done[:1], 6, None)
