"""The clinical baseline: a Cox model of the covariates, scored on patients it never saw."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from wsitools.cohort.covariates import Covariates, as_categories, is_known
from wsitools.cohort.guards import covariate_ranges
from wsitools.errors import WsitoolsError
from wsitools.evaluation.predictions import Fold, Predictions
from wsitools.files.headers import column_key
from wsitools.files.sheets import examples
from wsitools.models.heads import DEFAULT_HEAD, fit_head, predict_head
from wsitools.survival.cox import baseline_hazard
from wsitools.survival.folds import assign_folds
from wsitools.survival.outcomes import Outcomes

FOLDS = 5
# A covariate that separates the deaths gives risks that would swamp the sums of hazards.
_MOST_RISK = 12
_MOST_STRANGE = 0.05
"""The share of a cohort that may have a category, or a number, that training lacked."""


@dataclass(frozen=True)
class Patients:
    """Their outcomes, and the columns that a model takes."""

    outcomes: Outcomes
    columns: Mapping[str, np.ndarray]

    def __getitem__(self, rows: np.ndarray) -> "Patients":
        columns = {name: values[rows] for name, values in self.columns.items()}
        return Patients(self.outcomes[rows], columns)


def fitted_elsewhere(
    name: str, like: Predictions, scored: Patients, training: Patients, horizons: Sequence[float]
) -> Predictions:
    """For the patients of `like`, from one model of other patients."""
    _require_alike(scored, training)
    risk, survival = _fit_and_predict(name, training, scored, horizons)
    fold = Fold("", "", np.arange(len(risk)), risk)
    by_horizon = dict(zip(horizons, survival[:, None], strict=True))
    return Predictions(name, like.patients, like.outcomes, [fold], by_horizon)


def _require_alike(scored: Patients, training: Patients) -> None:
    """Another spelling or unit would ruin the baseline, and so flatter the model beside it."""
    levels, ranges = Covariates.fit(training.columns).levels, covariate_ranges(training.columns)
    for name, values in scored.columns.items():
        known = values[is_known(values)]
        if name in ranges and values.dtype.kind != "U":
            strange = (known < ranges[name][0]) | (known > ranges[name][1])
        else:
            strange = ~np.isin(as_categories(known), levels[name] or [])
        if column_key(name) != "site" and strange.sum() > _MOST_STRANGE * len(known):
            raise WsitoolsError(
                f"{name} has values ({examples(sorted(set(as_categories(known[strange]))))}) unlike"
                " those of the development cohort; use the same spelling and unit in both"
            )


def cross_validated(
    name: str, like: Predictions, patients: Patients, horizons: Sequence[float], seed: int
) -> Predictions:
    """In the folds of `like` if it is out of fold, and else in new ones."""
    splits = [(fold.repeat, fold.name, fold.members) for fold in like.folds]
    if not like.out_of_fold:
        count = min(FOLDS, len(like.patients))
        dealt = assign_folds(like.patients.tolist(), like.outcomes.event, count, seed)
        splits = [("", str(fold), np.flatnonzero(dealt == fold)) for fold in range(count)]
    repeats = list(dict.fromkeys(repeat for repeat, _, _ in splits))
    survival = np.full((len(horizons), len(repeats), len(like.patients)), np.nan)
    folds = []
    for repeat, fold, members in splits:
        others = np.setdiff1d(np.arange(len(like.patients)), members)
        risk, chances = _fit_and_predict(name, patients[others], patients[members], horizons)
        survival[:, repeats.index(repeat), members] = chances
        folds.append(Fold(repeat, fold, members, risk))
    by_horizon = dict(zip(horizons, survival, strict=True))
    return Predictions(name, like.patients, like.outcomes, folds, by_horizon)


def _fit_and_predict(
    name: str, training: Patients, scored: Patients, horizons: Sequence[float]
) -> tuple[np.ndarray, np.ndarray]:
    """Risks as the method `clinical` gives them, and chances of survival, a row a horizon."""
    encoding = Covariates.fit(training.columns)
    x, outcomes = encoding.transform(training.columns), training.outcomes
    if not (outcomes.event.any() and np.ptp(x, axis=0).any()):
        raise WsitoolsError(
            f"{name} cannot be fitted: the patients that it learns from have no event, or are alike"
            f" in {', '.join(training.columns)}; change --adjust, or leave it out"
        )
    head = fit_head(DEFAULT_HEAD, x, outcomes, unpenalised=np.ones(x.shape[1], bool))
    risk = predict_head(head, encoding.transform(scored.columns))
    known = predict_head(head, x).clip(-_MOST_RISK, _MOST_RISK)
    times, baseline = baseline_hazard(known, outcomes)
    hazards = np.append(0, baseline)[np.searchsorted(times, horizons, side="right")]
    return risk, np.exp(-np.outer(hazards, np.exp(risk.clip(-_MOST_RISK, _MOST_RISK))))
