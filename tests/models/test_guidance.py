"""--prior and --auxiliary."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge
from sklearn.model_selection import LeaveOneOut, cross_val_predict

import wsitools
from tests.support.bag_cohorts import write_bags
from tests.support.in_process import commands
from wsitools.errors import WsitoolsError
from wsitools.files.tables import TileTable
from wsitools.models import auxiliary as regression
from wsitools.survival.cox import fit_cox
from wsitools.survival.metrics import concordance
from wsitools.survival.outcomes import Outcomes

WIDTH = 40
DIRECTION = np.random.default_rng(0).normal(size=WIDTH) / np.sqrt(WIDTH)


def cohort(patients, seed, effect=0.7, names="{seed}-{number:04}"):
    """Features and labels. The features show the grade, and the grade gives the hazard."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(patients, WIDTH))
    grade = x @ DIRECTION + rng.normal(0, 0.3, patients)
    death, last_seen = rng.exponential(np.exp(-effect * grade)), rng.exponential(1, patients)
    names = [names.format(seed=seed, number=number) for number in range(patients)]
    labels = {"time": np.minimum(death, last_seen), "event": death <= last_seen, "grade": grade}
    features = pd.DataFrame(x).add_prefix("x").assign(patient=names)
    return features, pd.DataFrame({"patient": names, **labels, "age": rng.normal(60, 9, patients)})


def as_bags(features, recipe=None):
    rows = features.set_index("patient").iterrows()
    made = {"embed": recipe} if recipe else {}
    return [TileTable(n, {"features": np.tile(row, (2, 1))}, recipe=made) for n, row in rows]


def trained(features, labels, **options):
    return wsitools.train(features, labels=labels, **options)


def risks(model, inputs):
    return wsitools.predict(model, inputs)["risk"].to_numpy()


FEATURES, LABELS = cohort(120, 1)
NEW, NEW_LABELS = cohort(1000, 2)


def c_index(model):
    return concordance(Outcomes(NEW_LABELS["time"], NEW_LABELS["event"]), risks(model, NEW))


@pytest.fixture(scope="module")
def prior():
    return trained(*cohort(800, 3))


def gain(head="ridge-cox", **teachers):
    taught, alone = (trained(FEATURES, LABELS, head=head, **each) for each in (teachers, {}))
    return c_index(taught) - c_index(alone)


def test_auxiliary_columns_teach_a_model_that_predicts_without_them():
    assert gain(auxiliary="grade,age") > 0.02


@pytest.mark.parametrize("head", ["ridge-cox", "lasso-cox", "weibull-aft"])
def test_a_good_prior_helps(prior, head):
    assert gain(head, prior=prior) > 0.02


@pytest.mark.parametrize("effect", [0, -0.7])
def test_a_useless_or_harmful_prior_costs_little(effect):
    bad, costs = trained(*cohort(400, 4, effect)), []
    for features, labels in (cohort(150, seed) for seed in range(10, 13)):
        costs += [
            c_index(trained(features, labels)) - c_index(trained(features, labels, prior=bad))
        ]
    assert np.mean(costs) < 0.01


def test_the_auxiliary_risks_of_training_patients_are_left_out_ones(monkeypatch):
    monkeypatch.setattr(regression, "_PENALTIES", np.array([0.01, 0.01]))
    x, grade = FEATURES.iloc[:, :WIDTH].to_numpy(), LABELS[["grade"]].to_numpy()
    outcomes = Outcomes(LABELS["time"], LABELS["event"])
    _, left_out = regression.fit_auxiliary(
        x - x.mean(axis=0), None, {"grade": grade[:, 0]}, outcomes
    )
    x, grade = ((each - each.mean(axis=0)) / each.std(axis=0) for each in (x, grade))
    target = grade @ fit_cox(grade, outcomes, 5.0).coefficients
    expected = cross_val_predict(Ridge(0.01 * x.size), x, target, cv=LeaveOneOut())
    np.testing.assert_allclose(left_out, expected, atol=1e-8)


def test_a_test_patients_auxiliary_columns_are_never_read():
    labels = LABELS.assign(part=LABELS.index % 2)
    altered = labels.assign(grade=labels["grade"].where(labels["part"] == 0, -9 * labels["grade"]))
    before, after = (
        wsitools.crossval(FEATURES, labels=each, auxiliary="grade", folds="part")["risk"]
        for each in (labels, altered)
    )
    assert before[60:].equals(after[60:]) and not before[:60].equals(after[:60])


def test_outcomes_shuffled_with_their_auxiliary_columns_give_chance(prior):
    scores = []
    for seed in range(12):
        shuffled = LABELS.sample(frac=1, random_state=seed).assign(patient=list(LABELS["patient"]))
        found = wsitools.crossval(
            FEATURES, labels=shuffled, auxiliary="grade", prior=prior, folds=2
        )
        scores.append(wsitools.evaluate(found, bootstraps=0)["c_index"][0])
    assert np.mean(scores) == pytest.approx(0.5, abs=0.035)


def test_permutations_keep_each_outcome_with_its_auxiliary_columns(monkeypatch):
    pairs = set()

    def spy(centred, to_columns, auxiliary, outcomes):
        pairs.update(zip(auxiliary["grade"], outcomes.time, strict=True))
        return regression.fit_auxiliary(centred, to_columns, auxiliary, outcomes)

    monkeypatch.setattr("wsitools.models.guidance.fit_auxiliary", spy)
    wsitools.crossval(FEATURES, labels=LABELS, auxiliary="grade", folds=2, permutations=2, jobs=1)
    assert len(pairs) == len(LABELS)


def test_teachers_keep_a_model_as_well_calibrated(prior):
    def worst_fifth(**teachers):
        predicted = wsitools.predict(trained(*cohort(400, 5), **teachers), NEW, at=0.5)
        errors = predicted["survival_0.5"] - np.exp(-0.5 * np.exp(0.7 * NEW_LABELS["grade"]))
        fifths = np.array_split(errors.to_numpy()[predicted["risk"].argsort()], 5)
        return max(abs(fifth.mean()) for fifth in fifths)

    assert worst_fifth(auxiliary="grade", prior=prior) < worst_fifth() + 0.01


def test_a_stored_model_holds_its_prior_and_the_priors_prior(prior, tmp_path):
    model = trained(FEATURES, LABELS, prior=trained(*cohort(60, 6), prior=prior), auxiliary="grade")
    model.save(tmp_path / "model.npz")
    stored = wsitools.load_model(tmp_path / "model.npz")
    assert stored.prior.prior.patients == prior.patients
    np.testing.assert_array_equal(risks(stored, NEW), risks(model, NEW))


def test_the_coefficients_add_up_to_the_risk(prior):
    model = trained(FEATURES, LABELS, prior=prior)
    weights = {name: weight for name, weight, _ in model.coefficients()}
    columns = NEW.assign(**{"prior risk": risks(prior, NEW)})[list(weights)]
    assert np.ptp(columns @ np.array(list(weights.values())) - risks(model, NEW)) < 1e-5


def test_the_priors_patients_count_as_seen(prior):
    theirs = cohort(800, 3)[0][:5]
    renamed = theirs.assign(patient=list("abcde"))
    model = trained(FEATURES, LABELS, prior=prior)
    assert wsitools.predict(model, renamed)["seen"].all()
    assert wsitools.predict(model, NEW[:5].assign(patient=theirs["patient"]))["seen"].all()


@pytest.mark.parametrize("command", [wsitools.crossval, wsitools.train])
@pytest.mark.parametrize(
    ("theirs", "ours", "same_features"),
    [("a{number}", "b{number}", True), ("TCGA-AA-{number:04}", "TCGA-AA-{number:04}", False)],
)
def test_a_prior_that_saw_a_patient_is_refused(command, theirs, ours, same_features):
    prior = trained(*cohort(30, 7, names=theirs))
    features, labels = cohort(30, 7 if same_features else 8, names=ours)
    with pytest.raises(WsitoolsError, match="trained on 30 of these 30 patients"):
        command(features, labels=labels, prior=prior, new_patients=True)


def test_shared_numbering_needs_new_patients():
    prior = trained(*cohort(30, 7, names="{number}"))
    features, labels = cohort(30, 8, names="{number}")
    with pytest.raises(WsitoolsError, match="give --new-patients"):
        wsitools.crossval(features, labels=labels, prior=prior)
    assert len(wsitools.crossval(features, labels=labels, prior=prior, new_patients=True)) == 30


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        (as_bags(FEATURES, {"encoder": "other"}), "does not match the training data of the prior"),
        (as_bags(FEATURES.iloc[:, 1:], {"encoder": "one"}), "39 features a tile, not 40"),
    ],
)
def test_a_prior_of_other_features_is_refused(inputs, message):
    features, labels = cohort(30, 7)
    prior = trained(as_bags(features, {"encoder": "one"}), labels, method="meanfeature")
    with pytest.raises(WsitoolsError, match=message):
        trained(inputs, LABELS, method="meanfeature", prior=prior)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"auxiliary": "relapse"}, "named like an outcome"),
        ({"auxiliary": "twin"}, "repeats the time or the event"),
        ({"auxiliary": "age", "covariates": "age"}, "in both --covariates and --auxiliary"),
        ({"auxiliary": "age", "method": "clinical", "covariates": "grade"}, "does nothing"),
        ({"new_patients": True}, "goes with --prior"),
        ({"prior": ""}, "is empty"),
    ],
)
def test_unfit_options_are_refused(options, message):
    with pytest.raises(WsitoolsError, match=message):
        trained(FEATURES, LABELS.assign(relapse=0, twin=2 * LABELS["time"]), **options)


def test_a_prior_of_other_columns_is_refused(prior):
    with pytest.raises(WsitoolsError, match="give the same input"):
        trained(FEATURES.iloc[:, 1:], LABELS, prior=prior)


def test_a_prior_that_needs_covariates_is_refused():
    with pytest.raises(WsitoolsError, match="the prior needs age"):
        trained(FEATURES, LABELS, prior=trained(*cohort(30, 7), covariates="age"))


def test_the_clinical_baseline_gets_no_teachers(prior):
    options = {"labels": LABELS, "covariates": "age", "folds": 2}
    plain = wsitools.crossval(FEATURES, method="clinical", **options)
    taught = {"method": "clinical,table", "prior": prior, "auxiliary": "grade"}
    beside = wsitools.crossval(FEATURES, **taught, **options)
    assert beside["risk"][: len(plain)].equals(plain["risk"])


def test_with_too_few_deaths_to_weigh_the_teachers_there_is_still_a_model(prior):
    labels = LABELS.assign(event=LABELS.index < 3)
    assert risks(trained(FEATURES, labels, prior=prior, auxiliary="grade"), NEW).std() > 0


def test_a_model_is_refused_whose_prior_is_of_a_later_release(prior, tmp_path):
    model = trained(FEATURES, LABELS, prior=prior)
    meta = replace(prior, options={"unheard_of": 1}).as_prior()["meta"]
    replace(model, arrays={**model.arrays, "prior.meta": meta}).save(tmp_path / "model.npz")
    with pytest.raises(WsitoolsError, match="upgrade wsitools"):
        wsitools.load_model(tmp_path / "model.npz")


def test_networks_take_both_teachers_from_the_command_line(tmp_path, capfd, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, (features, labels) in {"theirs": cohort(150, 3, 2), "ours": cohort(80, 1, 2)}.items():
        write_bags(tmp_path / name, {bag.name: bag["features"] for bag in as_bags(features)})
        labels.to_csv(f"{name}.csv", index=False)
    run, quick = commands(capfd), "--epochs 1 --jobs 1"
    run(f"train theirs --labels theirs.csv --method meanpool {quick} -o prior.npz")
    run(f"train ours --labels ours.csv -k 2 --prior prior.npz --auxiliary grade {quick} -o own.npz")
    (tmp_path / "prior.npz").unlink()
    facts = wsitools.load_model("own.npz").describe()
    assert float(facts["prior_weight"]) > 0.1 and float(facts["auxiliary_weight"]) > 0.1
    (row,) = run("predict own.npz theirs/3-0000.npz").rows
    assert row["seen"] == "1" and np.isfinite(float(row["risk"]))
