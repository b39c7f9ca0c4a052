"""How well predicted chances of being alive at a horizon match what happened."""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np

from wsitools.survival.bootstrap import (
    BOOTSTRAPS,
    fraction_interval,
    percentile_interval,
    resampled,
)
from wsitools.survival.cox import fit_cox
from wsitools.survival.kaplan_meier import Censoring
from wsitools.survival.outcomes import Outcomes
from wsitools.survival.uncertainty import Estimate, is_bounded, variance_inflation, wald

# A predicted 0 or 1 has an infinite log cumulative hazard.
_SMALLEST_CHANCE = 1e-12


@dataclass(frozen=True)
class Calibration:
    brier: Estimate = Estimate()  # noqa: RUF009
    """The mean squared error, weighted for censoring (Graf et al., Stat Med 1999)."""
    brier_km: float = math.nan
    """That of giving everyone the cohort's Kaplan-Meier estimate."""
    brier_gain: Estimate = Estimate()  # noqa: RUF009
    """1 - brier / brier_km."""
    slope: Estimate = Estimate()  # noqa: RUF009
    """Under 1 where the predictions are too extreme."""
    observed_over_expected: Estimate = Estimate()  # noqa: RUF009
    """Above 1 where more died than predicted."""


def calibration(
    outcomes: Outcomes,
    survival: np.ndarray,
    horizon: float,
    out_of_fold: bool = False,
    bootstraps: int = BOOTSTRAPS,
    seed: int = 0,
) -> Calibration:
    """`survival` has a value for each patient, or a row of them for each repeat, NaN if unknown.

    Repeats are scored apart and then averaged: their mean would be an ensemble's prediction.
    """
    survival = np.atleast_2d(survival)
    known = ~np.isnan(survival).all(axis=0)
    outcomes, survival = outcomes[known], survival[:, known]
    if not (outcomes.time > horizon).any():
        return Calibration()
    errors = partial(_errors, Censoring(outcomes, horizon), outcomes.time > horizon, survival)
    brier, brier_km, gain, observed_over_expected = resampled(
        errors, len(outcomes), bootstraps, seed
    )
    inflation = variance_inflation(out_of_fold)
    ratio, low, high, _ = percentile_interval(observed_over_expected, inflation)
    return Calibration(
        brier=fraction_interval(brier, inflation),
        brier_km=float(brier_km[0]),
        brier_gain=percentile_interval(gain, inflation),
        slope=_slope(outcomes, survival, horizon, inflation),
        observed_over_expected=Estimate(ratio, max(low, 0.0), high),
    )


def _errors(
    censoring: Censoring, alive: np.ndarray, survival: np.ndarray, copies: np.ndarray
) -> np.ndarray:
    """For each resample: Brier score, Kaplan-Meier's, the gain, and observed over expected."""
    weight = copies * censoring.weights(copies) / len(alive)
    brier = weight @ np.nanmean((alive - survival) ** 2, axis=0)
    # The weighted share of the living is the Kaplan-Meier estimate.
    living, dead = weight @ alive, weight @ ~alive
    observed = np.where(dead > 0, 1 - living, 0)
    brier_km = living * observed**2 + dead * (1 - observed) ** 2
    expected = copies @ np.nanmean(1 - survival, axis=0) / len(alive)
    gain = 1 - brier / np.where(brier_km > 0, brier_km, np.nan)
    figures = np.array([brier, brier_km, gain, observed / np.where(expected > 0, expected, np.nan)])
    return np.where(living > 0, figures, np.nan)


def _slope(outcomes: Outcomes, survival: np.ndarray, horizon: float, inflation: float) -> Estimate:
    """Cox's coefficient of the predicted log cumulative hazard, over deaths up to the horizon."""
    early = Outcomes(outcomes.time, outcomes.event & (outcomes.time <= horizon))
    log_hazards = np.log(-np.log(survival.clip(_SMALLEST_CHANCE, 1 - _SMALLEST_CHANCE)))
    slopes, variances = [], []
    for log_hazard in log_hazards:
        known = ~np.isnan(log_hazard)
        if early.event[known].any() and np.ptp(log_hazard[known]) > 0:
            fit = fit_cox(log_hazard[known, None], early[known])
            slopes.append(fit.coefficients[0])
            variances.append(1 / fit.information[0, 0])
    if not slopes or not is_bounded(max(variances)):
        return Estimate()
    return Estimate(*wald(np.mean(slopes), np.mean(variances), inflation)[:3])
