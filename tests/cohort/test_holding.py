import os
import pickle
import tracemalloc
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest

import wsitools
from tests.support.bag_cohorts import planted, write_labels
from wsitools.cohort import holding
from wsitools.cohort.cohort import Patient
from wsitools.errors import SetupError, WsitoolsError
from wsitools.files.mapping import MappedRows
from wsitools.files.tables import TileTable
from wsitools.stages.sources import load

FEATURES = np.random.default_rng(0).normal(size=(1501, 100)).astype(np.float32)
LAYOUTS = {
    "contiguous": (True, {}),
    "float16": (True, {"dtype": "f2"}),
    "big-endian": (True, {"dtype": ">f4"}),
    "a row a chunk, as CLAM and TRIDENT": (True, {"chunks": (1, 100), "maxshape": (None, 100)}),
    "a last chunk that is part full": (True, {"chunks": (32, 100)}),
    "a batch of one": (True, {"shape": (1, 1501, 100), "chunks": (1, 7, 100)}),
    "chunks of half rows": (False, {"chunks": (32, 50)}),
    "compressed": (False, {"chunks": (32, 100), "compression": "gzip"}),
    "shuffled bytes": (False, {"chunks": (32, 100), "shuffle": True}),
}


def write_h5(path, features=FEATURES, file_options=None, **layout):
    with h5py.File(path, "w", **file_options or {}) as file:
        file["other"] = np.arange(3, dtype=np.uint8)
        file.create_dataset("features", data=features, **layout)
    return path


def assert_as_h5py_reads_it(path, is_mapped):
    with h5py.File(path) as file:
        expected = file["features"][()].reshape(FEATURES.shape)
    table, rows = load(path, in_place=True), np.array([0, 33, 1500])
    assert isinstance(table.stored("features"), MappedRows) == is_mapped
    np.testing.assert_array_equal(table["features"], expected)
    np.testing.assert_array_equal(table.stored("features")[rows], expected[rows])
    assert table.identity == TileTable("a", {"features": expected}).identity


@pytest.mark.parametrize("libver", ["earliest", "latest"])
@pytest.mark.parametrize("name", LAYOUTS)
def test_features_left_in_an_h5_are_those_that_h5py_reads(name, libver, tmp_path):
    is_mapped, layout = LAYOUTS[name]
    path = write_h5(tmp_path / "a.h5", file_options={"libver": libver}, **layout)
    assert_as_h5py_reads_it(path, is_mapped)


def test_so_are_those_after_a_user_block_or_with_rows_never_written(tmp_path):
    path = write_h5(tmp_path / "a.h5", file_options={"userblock_size": 512}, chunks=(1, 100))
    assert_as_h5py_reads_it(path, False)
    with h5py.File(path, "w") as file:
        file.create_dataset("features", FEATURES.shape, "f4", chunks=(1, 100))[5:] = FEATURES[5:]
    assert_as_h5py_reads_it(path, False)


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_a_float16_that_is_not_finite_is_found_in_the_last_row(value, tmp_path):
    features = FEATURES.astype(np.float16)
    features[0, :2] = np.finfo(np.float16).max, np.finfo(np.float16).min
    assert len(load(write_h5(tmp_path / "a.h5", features), in_place=True)) == 1501
    features[-1, -1] = value
    with pytest.raises(WsitoolsError, match="NaN or infinity"):
        len(load(write_h5(tmp_path / "b.h5", features), in_place=True))


def test_a_patients_tiles_are_numbered_through_slides_of_any_format(tmp_path):
    np.save(tmp_path / "b.npy", np.asfortranarray(FEATURES + 1))
    np.savez(tmp_path / "c.npz", features=FEATURES + 2)
    paths = write_h5(tmp_path / "a.h5", chunks=(1, 100)), tmp_path / "b.npy", tmp_path / "c.npz"
    tables = [holding.left_in_file(load(path, in_place=True)) for path in paths]
    assert all(isinstance(table.stored("features"), MappedRows) for table in tables)
    expected, tiles = np.vstack([FEATURES + n for n in range(3)]), np.array([0, 1500, 3002, 4502])
    for patient in (Patient("p", tables), Patient("p", pickle.loads(pickle.dumps(tables)))):
        np.testing.assert_array_equal(patient.features(), expected)
        np.testing.assert_array_equal(patient.features(tiles), expected[tiles])
        np.testing.assert_allclose(patient.moments(), [expected.mean(0), expected.var(0)], 1e-4)


@pytest.mark.skipif(not Path("/proc/self/smaps").exists(), reason="needs Linux")
def test_reading_leaves_no_page_of_the_file_with_the_process(tmp_path):
    table = load(write_h5(tmp_path / "pages.h5", chunks=(1, 100)), in_place=True)
    assert table["features"].any()
    after = Path("/proc/self/smaps").read_text().partition(str(tmp_path / "pages.h5"))[2]
    assert after.partition("Rss:")[2].split()[0] == "0"


def test_a_file_that_is_written_to_stops_the_run_and_one_that_is_replaced_does_not(tmp_path):
    kept, changed = (load(write_h5(tmp_path / f"{name}.h5"), in_place=True) for name in "ab")
    write_h5(tmp_path / "new", -FEATURES).replace(tmp_path / "a.h5")
    np.testing.assert_array_equal(kept["features"], FEATURES)
    os.truncate(tmp_path / "b.h5", 10)
    with pytest.raises(SetupError, match=r"b\.h5 was changed during the run"):
        changed["features"]


def test_compressed_tables_are_not_kept_and_their_unused_columns_not_read(tmp_path, monkeypatch):
    monkeypatch.setattr(holding, "HELD_BYTES", 0)
    bags, outcomes, _ = planted(30, tiles=1500, width=100)
    paths = [tmp_path / f"{name}.npz" for name in bags]
    for path, bag in zip(paths, bags.values(), strict=True):
        np.savez_compressed(path, features=bag, info=np.array([{}]))
    labels = pd.read_csv(write_labels(tmp_path / "y.csv", bags, outcomes))
    options = {"labels": labels, "method": "meanfeature"}
    wsitools.predict(wsitools.train(paths[:12], **options), paths[0])  # Imports take memory too.
    tracemalloc.start()
    wsitools.predict(wsitools.train(paths, jobs=1, **options), paths, jobs=1)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < sum(bag.nbytes for bag in bags.values()) / 2


def test_features_past_the_limit_move_to_disk(monkeypatch):
    monkeypatch.setattr(holding, "HELD_BYTES", 100)
    spill, features = holding.Spill(), np.arange(20, dtype=np.float32).reshape(5, 4)
    first, second = (spill.held(TileTable(name, {"features": features})) for name in "ab")
    assert first["features"] is features and isinstance(second.stored("features"), MappedRows)
    np.testing.assert_array_equal(second["features"], features)
    assert spill.held(second) is second


def test_files_train_as_arrays_do_and_a_users_edits_to_a_mapped_table_count(tmp_path):
    bags, outcomes, _ = planted(12, tiles=1500, width=100)
    options = {"labels": write_labels(tmp_path / "labels.csv", bags, outcomes), "epochs": 2}
    paths, edited = [], []
    for name, bag in bags.items():
        paths.append(write_h5(tmp_path / f"{name}.h5", bag, chunks=(1, 100)))
        np.savez(tmp_path / f"{name}.npz", features=-bag)
        edited.append(load(tmp_path / f"{name}.npz"))
        edited[-1]["features"][:] *= -1
    from_files, from_tables = (wsitools.train(each, **options) for each in (paths, edited))
    assert from_files.checksum == from_tables.checksum
    np.testing.assert_array_equal(edited[-1]["features"], bag)


def test_large_tables_predicted_side_by_side_get_the_risks_that_each_gets_alone(tmp_path):
    bags, outcomes, _ = planted(7, tiles=4000, width=100)
    paths = [write_h5(tmp_path / f"{name}.h5", bag) for name, bag in bags.items()]
    model = wsitools.train(paths, labels=write_labels(tmp_path / "y.csv", bags, outcomes), epochs=1)
    write_h5(paths[3], bags["p0003"] * np.nan)
    failed = []
    together = wsitools.predict(model, paths, jobs=2, on_failure=failed.append)
    tables = [TileTable(name, {"features": bag}) for name, bag in bags.items() if name != "p0003"]
    assert together.equals(wsitools.predict(model, tables)) and len(failed) == 1
