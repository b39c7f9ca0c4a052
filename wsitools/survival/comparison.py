"""Patients split into groups, and the groups' survival compared."""

import logging
import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from wsitools.survival.cox import fit_cox
from wsitools.survival.cutpoints import optimal_cutpoint
from wsitools.survival.kaplan_meier import Curve, kaplan_meier, logrank
from wsitools.survival.outcomes import Outcomes
from wsitools.survival.proportional_hazards import proportional_hazards_p
from wsitools.survival.uncertainty import Estimate, risk_ratio, variance_inflation, wald, z_score

log = logging.getLogger(__name__)

Cut = Literal["median", "tertiles", "quartiles", "optimal"] | float
LOW, INTERMEDIATE, HIGH = "low", "intermediate", "high"
_QUANTILE_GROUPS = {"tertiles": [LOW, INTERMEDIATE, HIGH], "quartiles": ["Q1", "Q2", "Q3", "Q4"]}


@dataclass(frozen=True)
class Grouping:
    """Which group each patient is in."""

    names: list[str]
    """The first is the reference."""
    group: np.ndarray
    """For each patient, an index into `names`."""
    cuts: tuple[float, ...] = ()
    """Between each group and the next."""
    within_folds: bool = False
    """Whether `cuts` are quantiles within folds, not values."""
    searched_p: float | None = None
    """The corrected log-rank p-value, where the cut was chosen by these patients' outcomes."""
    out_of_fold: bool = False
    by_training_median: bool = False
    scores: np.ndarray | None = None
    """The numbers behind the groups, with a standard deviation of 1."""

    @property
    def cut_name(self) -> str:
        return "cut_quantile" if self.within_folds else "cut"

    def cut_of(self, name: str) -> float:
        """The cut below this group; for the first group, the one above it."""
        return self.cuts[max(self.names.index(name) - 1, 0)] if self.cuts else math.nan


@dataclass(frozen=True)
class GroupSurvival:
    """One group's curve, and how it differs from the reference group."""

    name: str
    patients: int
    events: int
    curve: Curve
    hazard_ratio: Estimate
    adjusted: Estimate
    adjusted_patients: int
    restricted_mean: float
    restricted_mean_difference: Estimate


@dataclass(frozen=True)
class Comparison:
    method: str
    grouping: Grouping
    groups: list[GroupSurvival]
    p_value: float
    """The log-rank test's, corrected for folds and for a search for the cut."""
    uncorrected_p: float
    ph_p: float
    """The test of proportional hazards between the groups."""
    horizon: float
    """Where the restricted means end."""
    per_deviation: Estimate
    """The hazard ratio for one standard deviation of the numbers behind the groups."""
    adjusted_per_deviation: Estimate
    strata: str | None = None
    """What the tests and hazard ratios were stratified by. Curves and their means are pooled."""


def split_at_cut(
    values: np.ndarray, outcomes: Outcomes, cut: Cut, out_of_fold: bool = False
) -> Grouping | None:
    """Values above a cut are in the higher group. None where there is no optimal cut."""
    names, searched_p = [LOW, HIGH], None
    if cut == "optimal":
        best = optimal_cutpoint(values, outcomes, out_of_fold)
        if best is None:
            return None
        cuts, searched_p = [best.value], best.p_value
    elif isinstance(cut, str):
        names = _QUANTILE_GROUPS.get(cut, names)
        quantiles = np.quantile(values, np.arange(1, len(names)) / len(names))
        # Where many share the highest value, as in a column of 0 and 1, they are the last group.
        below_highest = values[values < values.max()].max(initial=values.min())
        cuts = np.where(quantiles == values.max(), below_highest, quantiles).tolist()
    else:
        cuts = [cut]
    group = np.searchsorted(cuts, values)
    return Grouping(names, group, tuple(cuts), searched_p=searched_p, out_of_fold=out_of_fold)


def compare_survival(
    method: str,
    grouping: Grouping,
    outcomes: Outcomes,
    covariates: np.ndarray | None = None,
    horizon: float | None = None,
) -> Comparison:
    """Patients whose row of `covariates` holds NaN are left out of the adjusted hazard ratios.

    `horizon` defaults to the last time that every group's curve reaches.
    """
    present, group = np.unique(grouping.group, return_inverse=True)
    names = [grouping.names[index] for index in present]
    members = [outcomes[group == index] for index in range(len(names))]
    if len(names) == 1:
        log.warning(
            "%s: all %d patients fall in the group %s, so nothing is compared; try another --cut",
            *(method, len(outcomes), names[0]),
        )
    indicators = np.eye(len(names))[group, 1:]
    unadjusted = _hazard_ratios(indicators, outcomes, grouping.out_of_fold)
    _warn_of_unbounded(method, names, unadjusted, "hazard ratio")
    adjusted, complete = [Estimate()] * len(names), np.zeros(len(outcomes), bool)
    if covariates is not None:
        complete = ~np.isnan(covariates).any(axis=1)
        adjusted = _hazard_ratios(indicators, outcomes, grouping.out_of_fold, covariates)
        _warn_of_unbounded(method, names, adjusted, "adjusted hazard ratio")

    curves = [kaplan_meier(own) for own in members]
    horizon = _restricted_mean_horizon(method, names, curves, horizon)
    means = [curve.restricted_mean(horizon) for curve in curves]
    differences = [Estimate(), *(_difference(own, means[0], grouping) for own in means[1:])]
    test = logrank(members)
    p_value = test.p_value(variance_inflation(grouping.out_of_fold, test.z))
    if grouping.searched_p is not None:
        p_value = grouping.searched_p
        # Wald's p-values are not corrected for the search for the cut.
        adjusted, differences = (
            [each._replace(p_value=math.nan) for each in own] for own in (adjusted, differences)
        )
    groups = [
        GroupSurvival(
            name=names[index],
            patients=len(members[index]),
            events=int(members[index].event.sum()),
            curve=curves[index],
            hazard_ratio=unadjusted[index],
            adjusted=adjusted[index],
            adjusted_patients=int(complete[group == index].sum()),
            restricted_mean=means[index][0],
            restricted_mean_difference=differences[index],
        )
        for index in range(len(names))
    ]
    return Comparison(
        method=method,
        grouping=grouping,
        groups=groups,
        p_value=p_value,
        uncorrected_p=test.p_value(),
        ph_p=_proportional_hazards_p(indicators, outcomes),
        horizon=horizon,
        per_deviation=_per_deviation(grouping, outcomes, None),
        adjusted_per_deviation=(
            Estimate() if covariates is None else _per_deviation(grouping, outcomes, covariates)
        ),
    )


def _hazard_ratios(
    x: np.ndarray, outcomes: Outcomes, out_of_fold: bool, covariates: np.ndarray | None = None
) -> list[Estimate]:
    """1 for the reference, and then the ratio for each column of `x`."""
    columns = x.shape[1]
    if columns == 0:
        return [Estimate()]
    if covariates is not None:
        complete = ~np.isnan(covariates).any(axis=1)
        x, outcomes = np.hstack([x, covariates])[complete], outcomes[complete]
    fit = fit_cox(x, outcomes)
    variances = np.diag(np.linalg.inv(fit.information))
    ratios = [risk_ratio(fit.coefficients[i], variances[i], out_of_fold) for i in range(columns)]
    return [Estimate(1.0), *ratios]


def _proportional_hazards_p(indicators: np.ndarray, outcomes: Outcomes) -> float:
    columns = range(indicators.shape[1])
    return proportional_hazards_p(indicators, outcomes, [columns])[0] if columns else math.nan


def _per_deviation(
    grouping: Grouping, outcomes: Outcomes, covariates: np.ndarray | None
) -> Estimate:
    if grouping.scores is None or not grouping.scores.any():
        return Estimate()
    return _hazard_ratios(grouping.scores[:, None], outcomes, grouping.out_of_fold, covariates)[1]


def _warn_of_unbounded(method: str, names: list[str], ratios: list[Estimate], kind: str) -> None:
    others = zip(names[1:], ratios[1:], strict=True)
    if unbounded := [name for name, ratio in others if math.isnan(ratio.value)]:
        log.warning(
            "%s: cannot estimate the %s of %s against %s; a group may have no deaths",
            *(method, kind, ", ".join(unbounded), names[0]),
        )


def _restricted_mean_horizon(
    method: str, names: list[str], curves: list[Curve], horizon: float | None
) -> float:
    ends = [float(curve.time[-1]) for curve in curves]
    latest = max(end for end in ends if all(curve.reaches(end) for curve in curves))
    if horizon is None:
        return latest
    if short := [n for n, curve in zip(names, curves, strict=True) if not curve.reaches(horizon)]:
        log.warning(
            "%s: no restricted mean survival for %s, where nobody was followed until %g; give"
            " --horizon %g or less",
            *(method, ", ".join(short), horizon, latest),
        )
    return horizon


def _difference(
    own: tuple[float, float], reference: tuple[float, float], grouping: Grouping
) -> Estimate:
    difference, variance = own[0] - reference[0], own[1] + reference[1]
    # A higher risk should mean a shorter life.
    inflation = variance_inflation(grouping.out_of_fold, z_score(-difference, variance))
    return wald(difference, variance, inflation)
