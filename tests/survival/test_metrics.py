import numpy as np
import pytest
from hypothesis import given, settings
from sksurv.metrics import (
    concordance_index_censored,
    concordance_index_ipcw,
    cumulative_dynamic_auc,
)

from tests.support.simulated_outcomes import D, Y, as_sksurv, simulate, tied_cohorts
from wsitools.survival.kaplan_meier import Censoring
from wsitools.survival.metrics import Pairs, concordance, concordant_fraction
from wsitools.survival.outcomes import Outcomes


def uno_pairs(pairs, copies, horizon, weights):
    return pairs.uno(pairs.by_death(copies), horizon, weights)


def at_horizon(count, outcomes, risk, horizon, copies=None):
    copies = np.ones((1, len(risk))) if copies is None else copies
    weights = Censoring(outcomes, horizon).weights(copies)
    return concordant_fraction(count(Pairs(outcomes, risk), copies, horizon, weights))


def test_harrell_matches_r():
    # concordance(y ~ marker, d, reverse = TRUE)
    assert concordance(Y, D["marker"]) == pytest.approx(0.67335339351)


@settings(derandomize=True, deadline=None)
@given(tied_cohorts())
def test_harrell_matches_counting_pairs(cohort):
    outcomes, risk = cohort
    time, event = outcomes.time, outcomes.event
    pairs = [
        (np.sign(risk[i] - risk[j]) + 1) / 2
        for i in np.flatnonzero(event)
        for j in range(len(risk))
        if time[j] > time[i] or (time[j] == time[i] and not event[j])
    ]
    expected = np.mean(pairs) if pairs else np.nan
    assert concordance(outcomes, risk) == pytest.approx(expected, nan_ok=True)


def test_weights_equal_resampling_with_scikit_survival():
    outcomes, risk = simulate(300)
    risk = risk.round(1)
    draws = np.random.default_rng(1).integers(300, size=(5, 300))
    copies = np.array([np.bincount(rows, minlength=300) for rows in draws], np.int32)
    expected = [
        concordance_index_censored(outcomes.event[rows], outcomes.time[rows], risk[rows])[0]
        for rows in draws
    ]
    pairs = Pairs(outcomes, risk)
    found = concordant_fraction(pairs.harrell(pairs.by_death(copies)))
    assert found == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize("horizon", [3, 12.5, 40])
@pytest.mark.parametrize("column", ["marker", "nodes"])
def test_uno_and_auc_match_scikit_survival(horizon, column):
    y, risk = as_sksurv(Y), D[column].astype(float)
    assert at_horizon(uno_pairs, Y, risk, horizon) == pytest.approx(
        concordance_index_ipcw(y, y, risk, tau=horizon)[0]
    )
    assert at_horizon(Pairs.auc, Y, risk, horizon) == pytest.approx(
        cumulative_dynamic_auc(y, y, risk, [horizon])[0][0]
    )


def test_resamples_of_uno_and_auc_estimate_their_own_censoring():
    draws = np.random.default_rng(2).integers(len(Y), size=(4, len(Y)))
    copies = np.array([np.bincount(rows, minlength=len(Y)) for rows in draws], np.int32)
    drawn = [(as_sksurv(Y[rows]), D["marker"][rows]) for rows in draws]
    assert at_horizon(uno_pairs, Y, D["marker"], 20, copies) == pytest.approx(
        [concordance_index_ipcw(y, y, risk, tau=20)[0] for y, risk in drawn]
    )
    assert at_horizon(Pairs.auc, Y, D["marker"], 20, copies) == pytest.approx(
        [cumulative_dynamic_auc(y, y, risk, [20])[0][0] for y, risk in drawn]
    )


def test_uno_with_a_death_at_the_very_end_of_follow_up():
    outcomes = Outcomes(np.array([1.0, 2, 2]), np.array([True, True, False]))
    assert at_horizon(uno_pairs, outcomes, np.array([2, 0, 1]), 9) == 1


def test_undefined_figures_are_nan():
    assert np.isnan(at_horizon(Pairs.auc, Y, D["marker"], Y.time.max()))
    assert np.isnan(at_horizon(uno_pairs, Y, D["marker"], 0))
    assert np.isnan(concordance(Y, np.append(D["marker"][1:], np.nan)))
