"""Kaplan-Meier curves and the log-rank test, with the conventions of R's survival package."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from wsitools.survival.outcomes import Outcomes
from wsitools.survival.uncertainty import Z_95, Estimate, chi_square_p


@dataclass(frozen=True)
class Curve:
    """A step at each time when someone died or was censored."""

    time: np.ndarray
    at_risk: np.ndarray
    deaths: np.ndarray
    censored: np.ndarray
    survival: np.ndarray
    low: np.ndarray
    high: np.ndarray
    """With `low`, Greenwood's 95% interval on the log scale; NaN once nobody is left alive."""

    def at_risk_at(self, times: np.ndarray) -> np.ndarray:
        return np.append(self.at_risk, 0)[np.searchsorted(self.time, times)]

    def reaches(self, time: float) -> bool:
        """Whether survival is known until then: someone was followed so long, or all have died."""
        return bool(time <= self.time[-1] or self.survival[-1] == 0)

    def survival_at(self, time: float) -> Estimate:
        if not self.reaches(time):
            return Estimate()
        step = np.searchsorted(self.time, time, side="right") - 1
        if step < 0:
            return Estimate(1.0, 1.0, 1.0)
        return Estimate(*(float(values[step]) for values in (self.survival, self.low, self.high)))

    def restricted_mean(self, horizon: float) -> tuple[float, float]:
        """The mean time alive up to `horizon`, the area under the curve, and its variance."""
        if not self.reaches(horizon):
            return math.nan, math.nan
        within = self.time <= horizon
        widths = np.diff(self.time[within], prepend=0, append=horizon)
        areas = widths * np.append(1, self.survival[within])
        area_after = np.cumsum(areas[::-1])[::-1][1:]
        greenwood = self.deaths / self.at_risk / np.maximum(self.at_risk - self.deaths, 1)
        return float(areas.sum()), float(area_after**2 @ greenwood[within])

    def median(self) -> float:
        """NaN if it is not reached. Where the curve is flat at 0.5, the midpoint, as in R."""
        reached = self.time[self.survival < 0.5 + 1e-9]
        passed = self.time[self.survival < 0.5 - 1e-9]
        if len(reached) == 0:
            return math.nan
        return float(reached[0] + passed[0]) / 2 if len(passed) else float(reached[0])


def kaplan_meier(outcomes: Outcomes) -> Curve:
    time = np.unique(outcomes.time)
    at_risk, deaths, censored = _counts(outcomes, time)
    survival = np.cumprod(1 - deaths / at_risk)
    survivors = np.where(at_risk > deaths, at_risk - deaths, np.nan)
    spread = np.exp(Z_95 * np.sqrt(np.cumsum(deaths / at_risk / survivors)))
    low, high = survival / spread, np.minimum(survival * spread, 1)
    return Curve(time, at_risk, deaths, censored, survival, low, high)


def uncensored_chance(outcomes: Outcomes) -> np.ndarray:
    """Each patient's probability of being uncensored at their time, by reverse Kaplan-Meier."""
    time, step = np.unique(outcomes.time, return_inverse=True)
    at_risk, deaths, censored = _counts(outcomes, time)
    return np.cumprod(1 - censored / np.maximum(at_risk - deaths, 1))[step]


class Censoring:
    """Weights that make up for the patients who were censored before a horizon."""

    def __init__(self, outcomes: Outcomes, horizon: float) -> None:
        time, event = outcomes.time, outcomes.event
        early = np.flatnonzero(time <= horizon)
        # Deaths come before the censorings of their day.
        self._early = early[np.lexsort((~event[early], time[early]))]
        self._censored = np.flatnonzero(~event[self._early])
        steps = np.searchsorted(time[self._early[self._censored]], time, side="right")
        self._steps = np.where(event | (time > horizon), steps, -1)

    def weights(self, copies: np.ndarray) -> np.ndarray:
        """How many patients each one stands for, in each resample.

        That is 0 for those censored by the horizon, and else the inverse chance of being still
        uncensored at their death or at the horizon. `copies[b, i]` counts patient i in resample b.
        """
        leaving = copies.take(self._early, axis=1)
        gone, censored = (
            each.take(self._censored, axis=1) for each in (leaving.cumsum(axis=1), leaving)
        )
        at_risk = copies.sum(axis=1, keepdims=True) - gone + censored
        uncensored = np.cumprod(1 - censored / np.maximum(at_risk, 1), axis=1)
        uncensored = np.pad(uncensored, [(0, 0), (1, 1)], constant_values=[(0, 0), (1, 0)])
        # The chance is 0, and gives no weight, where the last time has both deaths and censoring.
        return (1 / np.where(uncensored > 0, uncensored, np.inf)).take(self._steps, axis=1)


class LogRank(NamedTuple):
    statistic: float = math.nan
    degrees: int = 0
    """0 where the data cannot tell the groups apart."""
    z: float = math.nan
    """The last group's excess of deaths, in standard errors."""

    def p_value(self, inflation: float = 1.0) -> float:
        return chi_square_p(self.statistic, self.degrees, inflation)


def logrank(groups: list[Outcomes]) -> LogRank:
    """The test of equal survival in all groups, within each stratum."""
    by_stratum = [groups]
    if strata := [group.strata for group in groups if group.strata is not None]:
        by_stratum = [
            [group[own == stratum] for group, own in zip(groups, strata, strict=True)]
            for stratum in np.unique(np.concatenate(strata))
        ]
    excesses, variances = zip(*map(_excess_deaths, by_stratum), strict=True)
    excess, variance = np.sum(excesses, axis=0), np.sum(variances, axis=0)
    sizes, directions = np.linalg.eigh(variance)
    # The excesses add up to 0, and so do those of any groups that share no stratum with the rest.
    informative = sizes > 1e-10 * max(sizes.max(), 1)
    if not informative.any():
        return LogRank()
    statistic = ((excess @ directions)[informative] ** 2 / sizes[informative]).sum()
    last = np.flatnonzero(np.diag(variance) > 1e-12)[-1]
    z = excess[last] / np.sqrt(variance[last, last])
    return LogRank(float(statistic), int(informative.sum()), float(z))


def _excess_deaths(groups: list[Outcomes]) -> tuple[np.ndarray, np.ndarray]:
    """Each group's observed less expected deaths, and their covariance."""
    time = np.unique(np.concatenate([group.time for group in groups]))
    at_risk, deaths, _ = np.array([_counts(group, time) for group in groups], float).swapaxes(0, 1)
    everyone, all_deaths = at_risk.sum(axis=0), deaths.sum(axis=0)
    share = at_risk / everyone
    weighted = share * all_deaths * (everyone - all_deaths) / np.maximum(everyone - 1, 1)
    variance = np.diag(weighted.sum(axis=1)) - weighted @ share.T
    return (deaths - share * all_deaths).sum(axis=1), variance


def _counts(outcomes: Outcomes, time: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """At risk, dead and censored at each of `time`, which holds every patient's time."""
    step = np.searchsorted(time, outcomes.time)
    leaving = np.bincount(step, minlength=len(time))
    deaths = np.bincount(step[outcomes.event], minlength=len(time))
    return np.cumsum(leaving[::-1])[::-1], deaths, leaving - deaths
