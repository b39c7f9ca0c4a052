"""Cox's proportional hazards regression, by Newton's method."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from wsitools.survival.outcomes import Outcomes

Ties = Literal["efron", "breslow"]

_MAX_STEPS = 50
_MAX_HALVINGS = 30
_TOLERANCE = 1e-11
# Scores further than this below the highest would underflow to an empty risk set.
_LOWEST_SCORE = -300.0


class PartialLikelihood:
    """The log partial likelihood of fixed outcomes, as a function of the patients' scores.

    With strata, a risk set holds the patients of one stratum.
    """

    def __init__(self, outcomes: Outcomes, ties: Ties = "efron") -> None:
        strata = np.zeros(len(outcomes), int) if outcomes.strata is None else outcomes.strata
        # By stratum and then latest first, so that those at risk at a death begin its stratum.
        key = strata * len(outcomes) + np.unique(-outcomes.time, return_inverse=True)[1]
        self._order = np.argsort(key, kind="stable")
        self._deaths = self._order[outcomes.event[self._order]]
        deaths = key[self._deaths]
        self._last_at_risk = np.searchsorted(key[self._order], deaths, side="right") - 1
        first = np.searchsorted(deaths, key)
        in_stratum = np.append(strata[self._deaths], -1)[first] == strata
        self._first_death_at_risk = np.where(in_stratum, first, len(deaths))
        self._stratum_starts = np.flatnonzero(np.diff(strata[self._order])) + 1
        self._earliest_deaths = np.flatnonzero(np.diff(strata[self._deaths][::-1])) + 1
        _, self._tie_start, self._tie, tied = np.unique(
            deaths, return_index=True, return_inverse=True, return_counts=True
        )
        # Efron (1977): the k-th of d tied deaths finds k/d of each of them already gone.
        position = np.arange(len(deaths)) - self._tie_start[self._tie]
        self._efron_fraction = position / tied[self._tie] * (ties == "efron")
        self._event = outcomes.event

    def value(self, score: np.ndarray) -> float:
        score = _shifted(score)
        return float(score[self._deaths].sum() - np.log(self._over_risk_sets(np.exp(score))).sum())

    def gradient(self, score: np.ndarray) -> np.ndarray:
        """The derivative by each patient's score: observed less expected deaths."""
        return self._event - self._expected(np.exp(_shifted(score)))

    def information(self, x: np.ndarray, score: np.ndarray) -> np.ndarray:
        """The negative second derivative by the coefficients of `x`."""
        hazard = np.exp(_shifted(score))
        means = (self._over_risk_sets(x.T * hazard) / self._over_risk_sets(hazard)).T
        weighted = x * np.sqrt(self._expected(hazard))[:, None]
        return weighted.T @ weighted - means.T @ means

    def _over_risk_sets(self, values: np.ndarray) -> np.ndarray:
        """Sums along the last axis, one for each death."""
        sums = _cumsum(values[..., self._order], self._stratum_starts)[..., self._last_at_risk]
        if self._efron_fraction.any():
            tied = np.add.reduceat(values[..., self._deaths], self._tie_start, axis=-1)
            sums -= self._efron_fraction * tied[..., self._tie]
        return sums

    def _expected(self, hazard: np.ndarray) -> np.ndarray:
        jumps = 1 / self._over_risk_sets(hazard)
        at_deaths = _cumsum(jumps[::-1], self._earliest_deaths)[::-1]
        cumulative_hazard = np.append(at_deaths, 0.0)[self._first_death_at_risk]
        tie_correction = np.bincount(self._tie, jumps * self._efron_fraction)
        cumulative_hazard[self._deaths] -= tie_correction[self._tie]
        return hazard * cumulative_hazard


@dataclass(frozen=True)
class CoxFit:
    coefficients: np.ndarray
    information: np.ndarray
    """Penalty included. Its inverse is the covariance of the coefficients."""


def fit_cox(
    x: np.ndarray,
    outcomes: Outcomes,
    penalty: float | np.ndarray = 0.0,
    ties: Ties = "efron",
    towards: float | np.ndarray = 0.0,
) -> CoxFit:
    """Maximise the log partial likelihood less `sum(penalty * (coefficients - towards)**2) / 2`.

    Constant and repeated columns do no harm. An unpenalised column that separates the deaths
    from the rest gets a large, finite coefficient.
    """
    x = x - x.mean(axis=0, dtype=float)
    likelihood = PartialLikelihood(outcomes, ties)
    ridge = np.broadcast_to(np.asarray(penalty, float), x.shape[1])
    # Too small to move the optimum, in any unit; it only keeps each step solvable.
    damping = np.diag(1e-10 * np.where(x.any(axis=0), (x**2).sum(axis=0), 1.0))

    def objective(beta: np.ndarray) -> float:
        return likelihood.value(x @ beta) - float(ridge @ (beta - towards) ** 2) / 2

    beta = np.zeros(x.shape[1])
    best = objective(beta)
    for _ in range(_MAX_STEPS):
        score = x @ beta
        information = likelihood.information(x, score) + np.diag(ridge) + damping
        gradient = x.T @ likelihood.gradient(score) - ridge * (beta - towards)
        step = np.linalg.solve(information, gradient)
        if gradient @ step < _TOLERANCE * (1 + abs(best)):
            return CoxFit(beta + step, information)
        for _ in range(_MAX_HALVINGS):
            if (reached := objective(beta + step)) > best:
                break
            step /= 2
        else:
            break
        beta, best = beta + step, reached
    return CoxFit(beta, information)


def baseline_hazard(score: np.ndarray, outcomes: Outcomes) -> tuple[np.ndarray, np.ndarray]:
    """The times of deaths, and Breslow's cumulative hazard at each for a score of 0, pooled."""
    times, deaths = np.unique(outcomes.time[outcomes.event], return_counts=True)
    order = np.argsort(outcomes.time)
    at_risk = np.exp(score)[order][::-1].cumsum()[::-1]
    return times, (deaths / at_risk[np.searchsorted(outcomes.time[order], times)]).cumsum()


def _shifted(score: np.ndarray) -> np.ndarray:
    return np.maximum(score - score.max(), _LOWEST_SCORE)


def _cumsum(values: np.ndarray, restarts: np.ndarray) -> np.ndarray:
    """Running sums along the last axis, which begin again at each of `restarts`."""
    if len(restarts) == 0:
        return np.cumsum(values, axis=-1)
    return np.concatenate([run.cumsum(axis=-1) for run in np.split(values, restarts, -1)], axis=-1)
