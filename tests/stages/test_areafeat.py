import itertools
import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from wsitools.errors import WsitoolsError
from wsitools.files.tables import SlideRecord, TileTable
from wsitools.stages.areafeat import area_features, extended_features

CLASSES = np.array(["BACK", "LYM", "STR", "TUM"])


def near(cells, reach):
    steps = range(-reach, reach + 1)
    return {(x + dx, y + dy) for x, y in cells for dx in steps for dy in steps}


def closed(cells):
    grown = near(cells, 2)
    return {cell for cell in grown if near([cell], 2) <= grown}


def largest_piece(cells):
    largest, left = 0, set(cells)
    while left:
        front, size = {left.pop()}, 0
        while front:
            size += len(front)
            front = near(front, 1) & left
            left -= front
        largest = max(largest, size)
    return largest


def brute_force(tissue):
    lym, stroma, tumor = ({cell for cell, c in tissue.items() if c == i} for i in (1, 2, 3))
    tumor = closed(tumor)
    inside = len(lym & tumor)
    around = sum(any(max(abs(x - a), abs(y - b)) <= 20 for a, b in tumor) for x, y in lym - tumor)
    return [largest_piece(tumor), inside, around, (around + 1) / (inside + 1), len(closed(stroma))]


def table(tissue, mpp=0.5, origin=(0, 0), own=True, **tiling):
    arrays = {
        "coords": np.rint(np.array(list(tissue)) * 112 / mpp).astype(int) + origin,
        "tissue": np.array(list(tissue.values())),
        "tissue_classes": CLASSES,
    }
    if not own:
        return TileTable("a", arrays)
    recipe = {"tile": {"size": 224, "mpp": 0.5, "min_tissue": 0.25, "max_tiles": 0} | tiling}
    return TileTable("a", arrays, SlideRecord("a.svs", "1", mpp, mpp, (0, 0, 1, 1)), recipe)


@settings(derandomize=True, max_examples=40, deadline=None)
@given(
    seed=st.integers(0, 1000),
    mpp=st.sampled_from([0.5, 0.499, 0.2325, 0.2527]),
    own=st.booleans(),
    origin=st.tuples(st.integers(0, 9999), st.integers(0, 9999)),
)
def test_features_equal_brute_force(seed, mpp, own, origin):
    rng = np.random.default_rng(seed)
    tumor_share = rng.choice([0, 0.02, 0.1, 0.4])
    tissue = {
        (x, y): 3 if x < 22 and rng.random() < tumor_share else rng.choice(3, p=[0.7, 0.2, 0.1])
        for x, y in itertools.product(range(55), range(14))
        if rng.random() < 0.8
    }
    assert list(area_features(table(tissue, mpp, origin, own)).values()) == brute_force(tissue)


def test_the_reach_round_the_tumour_is_20_tiles():
    tissue = {(0, 0): 3, (20, 20): 1, (21, 0): 1}
    assert area_features(table(tissue))["lymphocyte_around_tumor"] == 1


def test_no_tissue_is_empty_and_never_zero():
    empty = TileTable("a", {"coords": np.empty((0, 2), int)})
    assert all(map(math.isnan, area_features(empty).values()))


def test_extended():
    found = extended_features(table({(0, 0): 3, (1, 0): 3, (2, 0): 3, (3, 0): 2, (4, 0): 0}, 0.25))
    assert found["TUM_share"] == found["tumor_stroma_ratio"] == 0.75
    assert found["TUM_mm2"] == pytest.approx(3 * 0.112**2)


@pytest.mark.parametrize(
    ("tiling", "cause"), [({"max_tiles": 2}, "sample"), ({"size": 256}, "112 µm wide, not 128")]
)
def test_tables_without_valid_areas(tiling, cause):
    with pytest.raises(WsitoolsError, match=cause):
        area_features(table({(0, 0): 3, (1, 0): 3}, **tiling))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"coords": np.array([[0, 0], [224, 0], [500, 224]])}, "regular grid"),
        ({"coords": np.array([[0, 0], [224, 0], [224, 0]])}, "twice"),
        ({"coords": np.array([[0, 0], [224, 0], [224 * 10**6, 224 * 10**6]])}, "limit"),
        ({"tissue_classes": np.array(["BACK", "fat", "STR", "TUM"])}, "no class LYM"),
    ],
)
def test_bad_tables_of_other_programs(change, cause):
    good = table({(0, 0): 3, (1, 0): 3, (2, 0): 3}, own=False)
    with pytest.raises(WsitoolsError, match=cause):
        area_features(TileTable("a", {**good.arrays, **change}))
