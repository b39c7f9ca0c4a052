import json
import os
import subprocess
import time
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import wsitools
from tests.support.bag_cohorts import planted, write_bags, write_csv, write_labels
from tests.support.pretend_gpu import pretend_gpu
from tests.support.shell import PROGRAM
from wsitools.files.tables import SlideRecord, TileTable
from wsitools.models.crossval import keys

CROSSVAL = "crossval bags --labels labels.csv --method meanfeature --folds 3 --jobs 1 --penalty 1"
NETWORK = CROSSVAL.replace("--penalty 1", "--method meanpool --epochs 1 --no-linear-path")
INTERRUPTED = 130


def saved_files():
    return list(Path().glob(".wsitools-*.folds"))


@pytest.fixture
def refitted(run, fits):
    """Interrupts a command after two folds; then counts the folds that the next one fits."""

    def refitted(first, second=None, between=lambda: None):
        fits.limit = 2
        run(f"{first} -o risks.csv", status=INTERRUPTED)
        between()
        fits.limit = None
        run(f"{second or first} -o risks.csv")
        return len(fits) - 2

    return refitted


def test_a_run_that_was_killed_gives_the_same_bytes_from_the_missing_fits(run, fits):
    command = f"{CROSSVAL} --head ridge-cox,weibull-aft --at 0.1 --permutations 9"
    process = subprocess.Popen([PROGRAM, *command.split(), "--jobs", "2", "-o", "risks.csv"])
    while process.poll() is None and sum(p.read_text().count("\n") for p in saved_files()) < 4:
        time.sleep(0.002)
    process.kill()
    assert process.wait() == -9 and not Path("risks.csv").exists()
    kept = len(list(map(json.loads, saved_files()[0].read_text().strip().splitlines())))
    run(f"{command} -o risks.csv")
    assert len(fits) == 3 * 10 - kept
    run(f"{command} -o whole.csv")
    assert Path("risks.csv").read_bytes() == Path("whole.csv").read_bytes()


def test_nothing_but_the_output_is_left(refitted, study):
    assert refitted(CROSSVAL) == 1
    assert {path.name for path in study.iterdir()} == {"bags", "labels.csv", "risks.csv"}


@pytest.mark.parametrize("output", ["", "-o /dev/null"])
def test_a_stream_saves_nothing(run, fits, monkeypatch, output):
    monkeypatch.setattr(keys, "_hash", None)  # Nor does it wait for a hash of the features.
    fits.limit = 2
    run(f"{CROSSVAL} {output}", status=INTERRUPTED)
    assert saved_files() == []


def test_a_line_that_was_cut_short_is_fitted_again(refitted):
    def cut():
        os.truncate(saved_files()[0], saved_files()[0].stat().st_size - 5)

    assert refitted(CROSSVAL, between=cut) == 2


@pytest.mark.parametrize(
    ("more", "count"),
    [
        ("--repeats 2", 4),
        ("--permutations 1", 4),
        ("--name other", 1),
        ("--seed 1", 3),
        ("--penalty 2", 3),
        ("--head weibull-aft", 3),
        ("--covariates age", 3),
        ("--auxiliary grade", 3),
        ("--strata site", 3),
        ("--group-by site", 3),
        ("--folds 4", 4),
        ("--at 0.1", 3),
        ("--censor-at 0.5", 3),
        ("--where age>41", 3),
    ],
)
def test_only_options_that_bear_on_a_fold_redo_it(refitted, more, count):
    assert refitted(CROSSVAL, f"{CROSSVAL} {more}") == count


@pytest.mark.parametrize("column", ["time", "age", "grade"])
def test_one_changed_cell_of_the_labels_redoes_every_fold(refitted, column):
    def change():
        header, first, *others = (r.split(",") for r in Path("labels.csv").read_text().split())
        first[header.index(column)] = "41.5"
        Path("labels.csv").write_text("".join(",".join(r) + "\n" for r in [header, first, *others]))

    assert refitted(f"{CROSSVAL} --covariates age --auxiliary grade", between=change) == 3


@pytest.mark.parametrize("ours", [False, True])
def test_one_changed_feature_redoes_every_fold(refitted, ours):
    features = np.random.default_rng(0).normal(size=(60_000, 5)).astype(np.float32)
    slide = SlideRecord("p0007.svs", "7" * 32, 0.5, 0.5, (0, 0, 9, 9)) if ours else None
    recipe = {"tile": {"size": 224, "mpp": 0.5}} if ours else {}

    def change():
        features[31_234, 3] += 1
        TileTable("p0007", {"features": features}, slide, recipe).save("bags/p0007.npz")

    for path in Path("bags").iterdir():
        TileTable(path.stem, dict(np.load(path)), None, recipe).save(path)
    change()
    assert refitted(CROSSVAL, between=change) == 3


def test_one_changed_cell_of_a_feature_table_redoes_every_fold(refitted):
    x = np.random.default_rng(0).normal(size=30)

    def change():
        x[3] += 1
        write_csv(Path("x.csv"), patient=[f"p{n:04}" for n in range(30)], x=x)

    change()
    assert refitted("crossval x.csv --labels labels.csv --folds 3 --jobs 1", between=change) == 3


def test_another_prior_under_the_same_name_redoes_every_fold(refitted):
    def train(seed):
        bags, outcomes, _ = planted(30, tiles=12, width=5, seed=seed)
        bags = {f"other-{name}": bag for name, bag in bags.items()}
        labels = write_labels(Path("others.csv"), bags, outcomes)
        folder = write_bags(Path("others"), bags)
        wsitools.train(folder, labels=labels, method="meanfeature", output="prior.npz")

    train(1)
    assert refitted(f"{CROSSVAL} --prior prior.npz", between=lambda: train(2)) == 3


def test_another_version_of_the_code_redoes_every_fold(refitted, monkeypatch):
    def upgrade():
        Path("next").mkdir()
        Path("next/__init__.py").write_text("__version__ = '0.1.0'")
        monkeypatch.setattr(wsitools, "__file__", "next/__init__.py")

    assert refitted(CROSSVAL, between=upgrade) == 3


@pytest.mark.parametrize(("precision", "count"), [("float32", 1), ("bfloat16", 3)])
def test_a_network_resumes_only_in_the_same_precision(refitted, precision, count):
    assert refitted(f"{NETWORK} --precision float32", f"{NETWORK} --precision {precision}") == count


def test_a_network_resumes_only_on_the_same_device(refitted):
    command = f"{NETWORK} --precision float32 --device"
    with ExitStack() as stack:
        plug_in = partial(stack.enter_context, pretend_gpu())
        assert refitted(f"{command} cpu", f"{command} cuda", plug_in) == 3
