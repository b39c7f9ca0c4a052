"""A run that goes partly wrong keeps what earlier runs made."""

import resource
import signal
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import wsitools
from tests.support import shell
from tests.support.bag_cohorts import planted, write_bags, write_labels
from wsitools.cohort import holding
from wsitools.errors import InputsFailed, SetupError, WsitoolsError
from wsitools.files.tables import TileTable
from wsitools.models.methods.pixels import sample
from wsitools.models.methods.tabular import MeanFeature
from wsitools.stages import dask_cluster

BAGS, OUTCOMES, _ = planted(12, tiles=6, width=3)
OPTIONS = {"labels": "labels.csv", "method": "meanfeature"}
THREE = pd.DataFrame({"patient": list("abc"), "time": [1, 2, 3], "event": 1})


@pytest.fixture
def one_bad(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_bags(Path("bags"), BAGS)
    write_labels(Path("labels.csv"), list(BAGS), OUTCOMES)
    wsitools.train("bags", output="model.npz", **OPTIONS)
    Path("bags/p0003.npz").write_bytes(b"PK\x03\x04 cut short")
    Path("old").write_text("kept")


@pytest.mark.parametrize("function", ["train", "crossval"])
def test_nothing_is_fitted_after_a_failure(one_bad, function, monkeypatch):
    monkeypatch.delattr(MeanFeature, "summarise")
    with pytest.raises(InputsFailed, match="p0003"):
        getattr(wsitools, function)("bags", output="old", **OPTIONS)
    assert Path("old").read_text() == "kept"


def test_the_command_names_the_way_on(one_bad):
    line = "train bags --labels labels.csv --method meanfeature -o old"
    assert "--skip-bad" in shell.wsitools(*line.split(), status=1).stderr.splitlines()[1]


def test_skip_bad_trains_on_the_rest(one_bad):
    wsitools.train("bags", output="old", skip_bad=True, **OPTIONS)
    assert wsitools.load_model("old").patients == 11


@pytest.mark.parametrize(("skip_bad", "lines"), [(False, 1), (True, 12)])
def test_partial_rows_replace_a_file_only_on_request(one_bad, skip_bad, lines):
    wsitools.predict("model.npz", "bags", output="old", skip_bad=skip_bad, on_failure=str)
    assert len(Path("old").read_text().splitlines()) == lines


def test_an_odd_table_that_sorts_first_is_the_one_that_fails():
    def table(name, classes):
        arrays = {
            "coords": np.eye(2) * 224,
            "tissue": np.arange(2),
            "tissue_classes": np.array(classes),
        }
        return TileTable(name, arrays)

    usual, failures = ["TUM", "LYM", "STR"], []
    tables = [table("a", [*usual, "FAT"]), table("b", usual), table("c", usual)]
    areas = wsitools.areafeat(tables, extended=True, on_failure=failures.append)
    assert areas["slide"].tolist() == ["b", "c"] and [each.name for each in failures] == ["a"]


def test_open_files_do_not_grow_with_the_cohort(tmp_path):
    bags, outcomes, _ = planted(90, tiles=4, width=3)
    for name, bag in bags.items():
        np.savez(tmp_path / f"{name}.npz", features=bag, large=np.zeros(40_000))
    write_labels(tmp_path / "y.csv", list(bags), outcomes)

    def few_files():
        resource.setrlimit(resource.RLIMIT_NOFILE, (40, 40))

    line = "train . --labels y.csv --method meanfeature --penalty 1"
    done = shell.wsitools(*line.split(), cwd=tmp_path, preexec_fn=few_files)
    assert wsitools.load_model(done.stdout).patients == 90


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_a_full_temporary_folder_is_named(monkeypatch):
    monkeypatch.setattr(holding, "HELD_BYTES", 0)
    monkeypatch.setattr(tempfile, "TemporaryFile", lambda: Path("/dev/full").open("wb"))  # noqa: SIM115
    with pytest.raises(SetupError, match=r"No space left on device\); set TMPDIR"):
        holding.Spill().held(TileTable("a", {"features": np.ones((2, 2))}))


def test_a_moved_slide_is_found_out_before_any_method_trains(scans):
    tables = wsitools.tile(scans)
    (scans / "b.svs").unlink()
    with pytest.raises(InputsFailed, match="b: its slide is no longer at"):
        wsitools.crossval(tables, labels=THREE, method="deepconvsurv", folds=3)


def test_a_crash_in_a_pixel_method_names_the_slide(scans, monkeypatch):
    monkeypatch.setattr(sample, "partial", lambda *_, **__: _Crash())
    with pytest.raises(WsitoolsError, match=r"^a: the process that read it crashed \(killed\)"):
        wsitools.train(scans, labels=THREE, method="deepconvsurv")


class _Crash:
    """Kills the process that unpickles it."""

    def __reduce__(self):
        return signal.raise_signal, (signal.SIGKILL,)


@pytest.mark.parametrize(("lost", "cause"), [(0, "lost the connection"), (1, "has no workers")])
def test_a_lost_scheduler_or_last_worker_ends_the_run(tmp_path, monkeypatch, lost, cause):
    distributed = pytest.importorskip("distributed")
    monkeypatch.setattr(dask_cluster, "MAX_SECONDS_WITHOUT_WORKERS", 0)
    local = "--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"
    dask, file = Path(shell.PROGRAM).with_name("dask"), tmp_path / "scheduler.json"
    processes = [
        subprocess.Popen([dask, *role, *local, "--scheduler-file", file], stderr=subprocess.DEVNULL)
        for role in (["scheduler", "--port", "0"], ["worker", "--nthreads", "1", "--no-nanny"])
    ]
    try:
        with distributed.Client(scheduler_file=file, timeout=120) as client:
            client.wait_for_workers(1, timeout=120)
            address = client.scheduler.address
        replies = dask_cluster.on_cluster(address, time.sleep, [0, 600])
        next(replies)
        processes[lost].kill()
        with pytest.raises(SetupError, match=cause):
            next(replies)
    finally:
        for process in processes:
            process.kill()
            process.wait()
