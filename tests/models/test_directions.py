"""A prior of several strata teaches which directions of the features matter."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.linalg import fractional_matrix_power
from sksurv.linear_model import CoxPHSurvivalAnalysis
from sksurv.util import Surv

import wsitools
from wsitools.models import directions
from wsitools.survival.folds import inner_folds
from wsitools.survival.metrics import concordance
from wsitools.survival.outcomes import Outcomes

WIDTH = 80
AXES = np.linalg.qr(np.random.default_rng(0).normal(size=(WIDTH, WIDTH))).Q
LOOKS, OTHER_LOOKS, STAINS = AXES[:2], AXES[2:4], AXES[4:7]


def cancer(patients, seed, angle, looks=LOOKS, sites=6):
    """Two looks decide the hazard, each cancer in its own way. Hospitals differ in stain."""
    rng = np.random.default_rng(seed)
    site = rng.integers(sites, size=patients)
    x = rng.normal(size=(patients, WIDTH)) + (2 * rng.normal(size=(sites, 3)) @ STAINS)[site]
    risk = 0.7 * x @ (np.cos(angle) * looks[0] + np.sin(angle) * looks[1])
    death, last_seen = rng.exponential(np.exp(-risk)), rng.exponential(1, patients)
    names = [f"{seed}-{number:04}" for number in range(patients)]
    labels = {
        "time": np.minimum(death, last_seen),
        "event": death <= last_seen,
        "cancer": f"c{seed}",
    }
    labels |= {"site": [f"{seed}h{n}" for n in site], "grade": risk + rng.normal(0, 0.5, patients)}
    features = pd.DataFrame(x).add_prefix("x").assign(patient=names)
    return features, pd.DataFrame({"patient": names, **labels})


def pooled_prior(looks=LOOKS, **options):
    """The cancers' effects cancel, so that its risk alone is worth nothing."""
    cancers = [cancer(150, 100 + n, n * np.pi / 4, looks) for n in range(8)]
    features, labels = map(pd.concat, zip(*cancers, strict=True))
    options = {"strata": "cancer", "auxiliary": "grade"} | options
    return wsitools.train(features, labels=labels, **options)


@pytest.fixture(scope="module")
def prior():
    return pooled_prior()


NEW, NEW_LABELS = cancer(1000, 1, 1.0, sites=40)
FEATURES, LABELS = cancer(100, 2, 1.0)


def risks(model):
    return wsitools.predict(model, NEW)["risk"].to_numpy()


def mean_c_index(**options):
    outcomes = Outcomes(NEW_LABELS["time"], NEW_LABELS["event"])
    cohorts = (cancer(100, seed, 1.0) for seed in range(2, 6))
    models = (wsitools.train(features, labels=labels, **options) for features, labels in cohorts)
    return np.mean([concordance(outcomes, risks(model)) for model in models])


def test_directions_help_where_the_priors_risk_cannot(prior):
    arrays = {name: a for name, a in prior.arrays.items() if not name.startswith("directions.")}
    assert mean_c_index(prior=prior) > mean_c_index(prior=replace(prior, arrays=arrays)) + 0.04


def test_directions_that_do_not_matter_here_cost_little():
    assert mean_c_index(prior=pooled_prior(OTHER_LOOKS)) > mean_c_index() - 0.01


def test_the_looks_and_the_stains_are_told_apart(prior):
    for name, planted in {"risks": LOOKS, "sites": STAINS}.items():
        found = prior.arrays[f"directions.{name}"][:, -len(planted) :]
        found = found / np.linalg.norm(found, axis=0)
        assert ((planted @ found) ** 2).sum() / len(planted) > 0.7


def test_hospitals_as_strata_are_not_taken_for_what_matters():
    assert pooled_prior(strata="site").arrays["directions.strata"].shape == (WIDTH, 0)


def test_the_basis_gives_the_kernel_that_the_manual_describes(prior):
    found = {n.split(".")[1]: a for n, a in prior.arrays.items() if n.startswith("directions.")}
    x = FEATURES.iloc[:, :WIDTH].to_numpy() - FEATURES.iloc[:, :WIDTH].to_numpy().mean(axis=0)
    sites = found["sites"] @ found["sites"].T
    z = (
        x
        * found["scale"]
        @ fractional_matrix_power(np.eye(WIDTH) + 200 * sites / sites.trace(), -0.5)
    )
    kernels = [part @ part.T for part in (z, z @ found["risks"], z @ found["strata"])]
    expected = sum(share * k / k.trace() for share, k in zip((4, 6, 3), kernels, strict=True)) / 13
    columns = x @ directions.basis(found, x)
    np.testing.assert_allclose(columns @ columns.T / len(x), expected, atol=1e-9)


def test_adapted_risks_are_scikit_survivals_and_those_for_weighing_are_out_of_fold():
    x, outcomes = FEATURES.iloc[:, :5].to_numpy(), Outcomes(LABELS["time"], LABELS["event"])
    weights, unseen = directions.fit_adapted(x, np.eye(5), outcomes, seed=0)
    y, theirs = Surv.from_arrays(outcomes.event, outcomes.time), CoxPHSurvivalAnalysis(alpha=8)
    np.testing.assert_allclose(weights, theirs.fit(x, y).coef_, atol=1e-6)
    for inner, others in inner_folds(outcomes.event, 5, 0):
        expected = theirs.fit(x[inner], y[inner]).predict(x[others] - x[inner].mean(axis=0))
        np.testing.assert_allclose(unseen[others], expected, atol=1e-6)


def test_a_test_patients_outcome_never_reaches_their_risk(prior):
    labels = LABELS.assign(part=LABELS.index % 2)
    altered = labels.assign(time=labels["time"].where(labels["part"] == 0, 1 / labels["time"]))
    before, after = (
        wsitools.crossval(FEATURES, labels=each, prior=prior, auxiliary="grade", folds="part")
        for each in (labels, altered)
    )
    assert before["risk"][50:].equals(after["risk"][50:]) and not before["risk"].equals(
        after["risk"]
    )


def test_an_adapted_model_is_stored_whole_and_can_be_a_prior_itself(prior, tmp_path):
    model = wsitools.train(FEATURES, labels=LABELS, prior=prior, auxiliary="grade")
    model.save(tmp_path / "model.npz")
    np.testing.assert_array_equal(risks(wsitools.load_model(tmp_path / "model.npz")), risks(model))
    features, labels = cancer(60, 7, 1.0)
    second = wsitools.train(features, labels=labels, prior=model)
    weights = {name: weight for name, weight, _ in second.coefficients()}
    columns = NEW.assign(**{"prior risk": risks(model)})[list(weights)]
    assert np.ptp(columns @ np.array(list(weights.values())) - risks(second)) < 1e-5
    assert float(model.describe()["adapted_weight"]) >= 0.3
    assert model.coefficients()[-1][0] == "adapted risk"


@pytest.mark.parametrize("deaths", [3, 100])
def test_gaps_constants_unknown_sites_and_strata_without_deaths_still_give_risks(deaths):
    def spoiled(features):
        return features.assign(x0=0.0, x1=features["x1"].where(features.index % 3 > 0))

    features, labels = cancer(90, 8, 1.0)
    labels = labels.drop(columns="site").assign(cancer=list("abc") * 30)
    labels = labels.assign(event=labels["event"] & (labels["cancer"] != "c"))
    prior = wsitools.train(spoiled(features), labels=labels, strata="cancer")
    own = LABELS.assign(event=LABELS["event"] & (LABELS["event"].cumsum() <= deaths))
    assert risks(wsitools.train(spoiled(FEATURES), labels=own, prior=prior)).std() > 0
