import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.networks import outputs
from wsitools.errors import WsitoolsError
from wsitools.vision.catalog import find_encoder
from wsitools.vision.inference import prepare_inference
from wsitools.vision.preprocessing import TYPICAL_HUES, apply_stain, estimate_macenko

GLASS = np.full((30, 64, 64, 3), 240, np.uint8)


def amounts():
    """Of two stains, each of them pure in a tenth of the pixels, with 99th percentiles of 1."""
    rng = np.random.default_rng(0)
    drawn = rng.uniform(0.5, 1.005, (2, 64, 64, 2))
    drawn[:, :6, :, 0] = drawn[:, -6:, :, 1] = 0
    return drawn


def stained(hues, strengths):
    density = amounts() * strengths @ (hues / np.linalg.norm(hues, axis=1, keepdims=True))
    return (240 * np.exp(-density) - 1).round().astype(np.uint8)


def normalised(tiles, stain):
    return apply_stain(torch.tensor(tiles).float(), torch.tensor(stain.matrix).float()).numpy()


@settings(derandomize=True, max_examples=25, deadline=None)
@given(st.floats(0.55, 0.75), st.floats(0.3, 0.6), st.floats(0.9, 1.8), st.floats(0.9, 1.5))
def test_planted_stains_become_the_typical_ones(red, blue, haematoxylin, eosin):
    tiles = stained(np.array([[red, 0.7, 0.35], [0.25, 0.9, blue]]), [haematoxylin, eosin])
    expected = stained(TYPICAL_HUES, [1.9705, 1.0308])
    assert np.abs(normalised(tiles, estimate_macenko(tiles)) - expected).mean() < 3


def test_glass_has_no_say_and_stays_glass():
    tiles = stained(TYPICAL_HUES, [1, 1.5])
    stain = estimate_macenko(np.concatenate([GLASS, tiles, 0 * GLASS]))
    np.testing.assert_array_equal(stain.matrix, estimate_macenko(tiles).matrix)
    np.testing.assert_allclose(normalised(GLASS, stain), GLASS, atol=2)
    np.testing.assert_allclose(normalised(tiles, estimate_macenko(GLASS)), tiles, atol=1e-3)


def test_grey_is_refused():
    with pytest.raises(WsitoolsError, match="--stain none"):
        estimate_macenko(stained(np.ones((2, 3)), [1, 1]))


def test_the_loop_applies_it():
    tiles = np.pad(
        stained(TYPICAL_HUES[:, ::-1], [1, 1]), [(0, 0), (24, 24), (24, 24), (0, 0)], "wrap"
    )
    stain = estimate_macenko(tiles)
    network = prepare_inference(find_encoder("tissue"), "cpu", "float32")
    inside = np.concatenate(list(network.run([tiles], stain)))
    before = outputs(network, normalised(tiles, stain).round().astype(np.uint8))
    never = outputs(network, tiles)
    assert np.abs(inside - before).mean() < np.abs(inside - never).mean() / 5
