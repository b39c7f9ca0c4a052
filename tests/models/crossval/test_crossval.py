import shutil
from pathlib import Path

import numpy as np
import pytest

from tests.support.bag_cohorts import planted, write_bags, write_csv, write_labels
from tests.support.in_process import commands
from wsitools.models.methods.tabular import MeanFeature

BAGS, OUTCOMES, _ = planted(36, tiles=12, width=5)
PATIENTS = [f"TCGA-A{number % 6}-{number:04}" for number in range(36)]
SLIDES = [f"{patient}-01Z" for patient in PATIENTS]
CROSSVAL = "crossval bags --labels labels.csv"


@pytest.fixture
def wsitools(tmp_path, capfd, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_bags(tmp_path / "bags", dict(zip(SLIDES, BAGS.values(), strict=True)))
    write_bags(tmp_path / "bags", {f"{PATIENTS[0]}-01B": BAGS["p0000"] + 1})
    age = np.random.default_rng(0).integers(40, 80, 36)
    write_labels(tmp_path / "labels.csv", PATIENTS, OUTCOMES, age=age, part=["x", "y"] * 18)
    return commands(capfd)


def test_each_patient_comes_once_a_repeat_whatever_else_is_run(wsitools):
    options = "--covariates age --repeats 2 --folds 3"
    done = wsitools(f"{CROSSVAL} --method clinical,meanpool,meanfeature --epochs 1 {options}")
    assert [line for line in done.messages if "got no weight" not in line] == []
    assert list(done.rows[0]) == [
        "patient",
        "method",
        "risk",
        "group",
        "repeat",
        "fold",
        "time",
        "event",
    ]
    assert (
        len({(r["patient"], r["method"], r["repeat"]) for r in done.rows}) == len(done.rows) == 216
    )
    for row in done.rows:
        assert float(row["time"]) == OUTCOMES.time[PATIENTS.index(row["patient"])]
    folds = [{r["patient"]: r["fold"] for r in done.rows if r["repeat"] == n} for n in "12"]
    assert folds[0] != folds[1]
    assert wsitools(f"{CROSSVAL} --method meanfeature {options}").rows == done.rows[144:]


def test_a_fold_gets_what_train_and_predict_give_it(wsitools):
    rows = wsitools(f"{CROSSVAL} --method meanfeature --penalty 1 --folds part").rows
    training = [path for path in Path("bags").iterdir() if PATIENTS.index(path.name[:12]) % 2]
    wsitools("train --labels labels.csv --method meanfeature --penalty 1 -o m.npz", *training)
    predicted = {row["patient"]: row for row in wsitools("predict m.npz bags").rows}
    for row in rows:
        other = predicted[row["patient"]]
        assert other["seen"] == str(int(row["fold"] == "y"))
        if row["fold"] == "x":
            assert (row["risk"], row["group"]) == (other["risk"], other["group"])


def test_a_site_stays_in_one_fold(wsitools):
    rows = wsitools(f"{CROSSVAL} --method meanfeature --group-by site --folds 3").rows
    assert len({(row["patient"][:7], row["fold"]) for row in rows}) == 6


def test_heads_share_one_fit_and_are_named(wsitools, monkeypatch):
    fits, fit = [], MeanFeature.fit
    monkeypatch.setattr(MeanFeature, "fit", lambda *a: fits.append(1) or fit(*a))
    heads = "--head ridge-cox,lasso-cox"
    rows = wsitools(f"{CROSSVAL} --method meanfeature {heads} --name a --jobs 1").rows
    assert {row["method"] for row in rows} == {"a/meanfeature/ridge-cox", "a/meanfeature/lasso-cox"}
    assert len(fits) == 5 * (1 + 5)  # Each fold, and its inner folds for the median


def test_a_slide_column_joins_slides_into_patients(wsitools):
    slides = [f"s{number}" for number in range(36)]
    write_bags(Path("plain"), dict(zip(slides, BAGS.values(), strict=True)))
    write_csv(Path("x.csv"), slide=slides, patient=slides, a=[bag.mean() for bag in BAGS.values()])
    pairs = np.arange(36) // 2
    write_labels(Path("pairs.csv"), [f"{n:03}" for n in pairs], OUTCOMES[pairs], slide=slides)
    for source in ("plain --method meanfeature", "x.csv"):
        rows = wsitools(f"crossval {source} --labels pairs.csv --folds 2").rows
        assert sorted(row["patient"] for row in rows) == [f"{n:03}" for n in range(18)]


def test_one_slide_under_two_patients_is_refused(wsitools):
    shutil.copy(f"bags/{SLIDES[1]}.npz", f"bags/{SLIDES[2]}.npz")
    done = wsitools(f"{CROSSVAL} --method meanfeature", status=1)
    assert done.rows == [] and "is a copy of" in done.messages[0]


@pytest.mark.parametrize(
    ("options", "status", "cause"),
    [
        ("--folds 1", 2, "at least 2"),
        ("--folds part --group-by site", 2, "fixes the folds"),
        ("--folds 50", 1, "too few for 50 folds"),
        ("--folds nothing", 1, "no column 'nothing'"),
        ("--censor-at 1e-9", 1, "at least 2 deaths"),
        ("--method deepattnmisl,deepdismisl --paper", 2, "papers of these methods differ"),
    ],
)
def test_folds_that_cannot_be_had(wsitools, options, status, cause):
    done = wsitools(f"{CROSSVAL} --method meanfeature {options}", status=status)
    assert done.rows == [] and len(done.messages) == 1 and cause in done.messages[0]


@pytest.mark.parametrize("option", ["--folds", "--group-by"])
def test_an_empty_option_does_not_pass_for_the_default(wsitools, option):
    (message,) = wsitools(f"{CROSSVAL} {option}", "", status=2).messages
    assert "is empty" in message
