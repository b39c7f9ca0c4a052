"""The code that only a GPU reaches, run on a pretend one and compared with the CPU."""

import numpy as np
import pandas as pd
import pytest
import torch

import wsitools
from tests.support.bag_cohorts import planted
from tests.support.pretend_gpu import pretend_gpu
from wsitools.files.tables import TileTable
from wsitools.stages.pipeline import complete
from wsitools.stages.settings import Settings

EXACT = {"precision": "float32", "jobs": 1}


def test_the_pretend_gpu_refuses_mixed_devices():
    with pretend_gpu(), pytest.raises(RuntimeError, match="one device"):
        torch.ones(2, device="cuda") + torch.ones(2)


def test_the_pretend_gpu_hides_its_memory_from_numpy():
    with pretend_gpu(), pytest.raises(TypeError, match="cannot see"):
        (torch.ones(2).to("cuda") * 2).numpy()


def test_the_stages_give_the_cpus_numbers_on_the_chosen_gpu(scans):
    def run(device):
        settings = Settings(encoder="tissue", stain="macenko", max_tiles=3, device=device, **EXACT)
        table = complete(scans / "a.svs", ["embed", "tissuemap"], settings)
        return np.hstack([table["features"], table["tissue_prob"]])

    with pretend_gpu() as gpu:
        found = run("cuda:1")
    assert gpu.operations and set(map(str, gpu.current)) == {"cuda:1"}
    np.testing.assert_allclose(found, run("cpu"), atol=2e-2)


def risks(inputs, labels, device, **options):
    model = wsitools.train(inputs, labels=labels, device=device, epochs=1, **EXACT, **options)
    return wsitools.predict(model, inputs, device=device, **EXACT)["risk"]


@pytest.mark.parametrize("step_tiles", [0, 10])
@pytest.mark.parametrize("method", ["deepattnmisl", "deepdismisl", "abmil", "deepmisl", "meanpool"])
def test_a_bag_network_trains_as_on_the_cpu(method, step_tiles):
    bags, outcomes, _ = planted(8, tiles=12, width=4)
    tables = [TileTable(name, {"features": bag}) for name, bag in bags.items()]
    labels = pd.DataFrame({"patient": list(bags), "time": outcomes.time, "event": outcomes.event})
    options = {"method": method, "step_tiles": step_tiles}
    with pretend_gpu() as gpu:
        found = risks(tables, labels, "cuda", **options)
    assert gpu.operations
    np.testing.assert_allclose(found, risks(tables, labels, "cpu", **options), atol=1e-3)


def test_a_network_on_pixels_trains_as_on_the_cpu(scans):
    tables = wsitools.tile(scans, max_tiles=3)
    labels = pd.DataFrame({"patient": list("abc"), "time": [1, 2, 3], "event": 1})
    with pretend_gpu() as gpu:
        found = risks(tables, labels, "cuda", method="deepconvsurv")
    assert gpu.operations
    np.testing.assert_allclose(
        found, risks(tables, labels, "cpu", method="deepconvsurv"), atol=1e-2
    )
