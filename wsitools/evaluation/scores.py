"""Methods scored within folds, with bootstrap intervals and paired differences."""

import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from wsitools.errors import WsitoolsError
from wsitools.evaluation.predictions import Fold, Predictions
from wsitools.survival.bootstrap import (
    BOOTSTRAPS,
    bootstrap_z,
    fraction_interval,
    percentile_interval,
    resampled,
)
from wsitools.survival.calibration import Calibration, calibration
from wsitools.survival.kaplan_meier import Censoring
from wsitools.survival.metrics import Pairs, concordant_fraction, harrell_pairs
from wsitools.survival.outcomes import Outcomes
from wsitools.survival.uncertainty import Estimate, variance_inflation

log = logging.getLogger(__name__)

CHANCE = 0.5


@dataclass(frozen=True)
class Scores:
    patients: int
    events: int
    c_index: Estimate
    uno_c: Estimate
    auc: Estimate
    calibration: Calibration | None
    """None without predicted survival at this horizon."""


@dataclass(frozen=True)
class Evaluation:
    """One method at one horizon."""

    method: str
    horizon: float
    overall: Scores
    """Over the pairs of patients within each fold of each repeat."""
    folds: list[tuple[Fold, Scores]]
    difference: Estimate
    """In Harrell's C, from the first method, on the patients that both scored."""
    uncorrected_p: float
    """The difference's, with the patients taken as independent."""
    out_of_fold: bool


def score_methods(
    methods: Sequence[Predictions],
    horizons: Sequence[float] = (),
    bootstraps: int = BOOTSTRAPS,
    seed: int = 0,
) -> list[Evaluation]:
    """Each method at each horizon.

    The horizons default to those of the predicted survival or, if there is none, to the median
    time of death among the first method's patients.
    """
    extended = list(map(_alive_at_the_end, methods))
    for method in extended:
        _check_folds(method)
    first = methods[0].outcomes
    predicted = sorted({horizon for method in methods for horizon in method.survival})
    horizons = horizons or predicted or [float(np.median(first.time[first.event]))]
    if predicted and set(predicted).isdisjoint(horizons):
        log.warning(
            "survival was predicted at %s, so it is not scored at this --horizon",
            ", ".join(f"{horizon:g}" for horizon in predicted),
        )
    scorers = [_Scorer(method, horizons, bootstraps, seed) for method in extended]
    evaluations = []
    for scorer in scorers:
        method = scorer.predictions
        paired = (Estimate(), math.nan) if scorer is scorers[0] else _difference(scorer, scorers[0])
        for horizon in horizons:
            overall, folds = scorer.scores_at(horizon)
            if math.isnan(overall.auc.value):
                log.warning(
                    "%s has no AUC at %g, which needs deaths by then and patients followed longer;"
                    " change --horizon",
                    *(method.method, horizon),
                )
            evaluations.append(
                Evaluation(method.method, horizon, overall, folds, *paired, method.out_of_fold)
            )
    return evaluations


def _alive_at_the_end(method: Predictions) -> Predictions:
    """Those censored at the last time outlive it, so that --horizon may equal --censor-at."""
    time, event = method.outcomes.time, method.outcomes.event
    later = np.where(~event & (time == time.max()), time * (1 + 1e-9), time)
    return replace(method, outcomes=Outcomes(later, event, method.outcomes.strata))


class _Scorer:
    """Counts one method's pairs, as observed and in resamples of the patients.

    A patient is drawn for all repeats at once. Arrays of pairs have the axes fold, concordant or
    comparable, and resample.
    """

    def __init__(
        self, predictions: Predictions, horizons: Sequence[float], bootstraps: int, seed: int
    ) -> None:
        self.predictions, self._bootstraps, self._seed = predictions, bootstraps, seed
        outcomes = predictions.outcomes
        self._groups = [
            (number, fold.members[rows], Pairs(outcomes[fold.members[rows]], fold.risk[rows]))
            for number, fold in enumerate(predictions.folds)
            for rows in outcomes[fold.members].by_stratum()
        ]
        # From a whole stratum, since a fold has too few patients to estimate censoring well.
        self._censoring = {
            horizon: [(rows, Censoring(outcomes[rows], horizon)) for rows in outcomes.by_stratum()]
            for horizon in horizons
        }
        self.harrell, *timed = resampled(self._count, len(outcomes), bootstraps, seed)
        self._timed = {
            horizon: timed[2 * n : 2 * n + 2] for n, horizon in enumerate(self._censoring)
        }

    def among(self, patients: np.ndarray) -> "_Scorer":
        if len(patients) == len(self.predictions.patients):
            return self
        return _Scorer(self.predictions.among(patients), (), self._bootstraps, self._seed)

    def scores_at(self, horizon: float) -> tuple[Scores, list[tuple[Fold, Scores]]]:
        """Overall, and for each fold."""
        method = self.predictions
        everyone = np.arange(len(method.patients))
        by_fold = np.stack([self.harrell, *self._timed[horizon]], axis=1)
        survival = method.survival.get(horizon)
        overall = self._scores(everyone, by_fold.sum(axis=0), survival, horizon, method.out_of_fold)
        if len(method.folds) == 1:
            return overall, [(method.folds[0], overall)]
        folds = []
        for fold, pairs in zip(method.folds, by_fold, strict=True):
            own = None if survival is None else survival[[method.repeats.index(fold.repeat)]]
            # No patient of a fold trained its model, so alone it needs no correction.
            folds.append((fold, self._scores(fold.members, pairs, own, horizon, False)))
        return overall, folds

    def _scores(
        self,
        members: np.ndarray,
        pairs: np.ndarray,
        survival: np.ndarray | None,
        horizon: float,
        out_of_fold: bool,
    ) -> Scores:
        outcomes = self.predictions.outcomes[members]
        c_index, uno_c, auc = (
            fraction_interval(values, variance_inflation(out_of_fold, bootstrap_z(values, CHANCE)))
            for values in map(concordant_fraction, pairs)
        )
        calibrated = None
        if survival is not None:
            calibrated = calibration(
                outcomes.pooled(),
                survival[:, members],
                horizon,
                out_of_fold,
                self._bootstraps,
                self._seed,
            )
        return Scores(len(outcomes), int(outcomes.event.sum()), c_index, uno_c, auc, calibrated)

    def _count(self, copies: np.ndarray) -> np.ndarray:
        """Harrell's pairs; and then for each horizon Uno's and the AUC's."""
        weights = {horizon: np.empty(copies.shape) for horizon in self._censoring}
        for horizon, strata in self._censoring.items():
            for rows, censoring in strata:
                weights[horizon][:, rows] = censoring.weights(copies.take(rows, axis=1))
        counts = np.zeros((1 + 2 * len(weights), len(self.predictions.folds), 2, len(copies)))
        for fold, members, pairs in self._groups:
            by_death = pairs.by_death(own := copies.T[members].T)
            found = [pairs.harrell(by_death)]
            for horizon in weights:
                theirs = weights[horizon].T[members].T
                found += pairs.uno(by_death, horizon, theirs), pairs.auc(own, horizon, theirs)
            counts[:, fold] += found
        return counts


def _check_folds(method: Predictions) -> None:
    pairs = [harrell_pairs(method.outcomes[fold.members], fold.risk) for fold in method.folds]
    name, unusable = method.method, np.array(pairs)[:, 1, 0] == 0
    cause = "no death that another patient outlived"
    cause += "" if method.outcomes.strata is None else " in the same stratum"
    if unusable.all():
        where, remedy = ("any fold", "use fewer folds")
        if len(unusable) == 1 or not method.outcomes.event.any():
            where, remedy = ("the cohort", "check the column of events")
        raise WsitoolsError(f"{name} has no C-index: there is {cause} in {where}; {remedy}")
    if unusable.any():
        log.warning(
            "%s: left out %d of %d folds, with %s", name, sum(unusable), len(unusable), cause
        )


def _difference(method: _Scorer, first: _Scorer) -> tuple[Estimate, float]:
    """With its uncorrected p-value."""
    names = method.predictions.method, first.predictions.method
    shared = np.intersect1d(method.predictions.patients, first.predictions.patients)
    if len(shared) == 0:
        log.warning("%s is not compared with %s: they share no patient", *names)
        return Estimate(), math.nan
    if len(shared) < max(len(method.predictions.patients), len(first.predictions.patients)):
        log.warning("%s is compared with %s on the %d patients they share", *names, len(shared))
    method, first = method.among(shared), first.among(shared)
    ours, theirs = method.predictions.outcomes, first.predictions.outcomes
    if not (np.allclose(ours.time, theirs.time) and np.array_equal(ours.event, theirs.event)):
        log.warning("%s is not compared with %s: their outcomes differ; give --labels", *names)
        return Estimate(), math.nan
    if list(map(list, ours.by_stratum())) != list(map(list, theirs.by_stratum())):
        log.warning("%s is not compared with %s: their strata differ; give --strata", *names)
        return Estimate(), math.nan
    c_indices, inflations = [], []
    for scorer in (method, first):
        c_indices.append(concordant_fraction(scorer.harrell.sum(axis=0)))
        # A difference has no better side, but inherits the excess of a method below chance.
        for z in (None, bootstrap_z(c_indices[-1], CHANCE)):
            inflations.append(variance_inflation(scorer.predictions.out_of_fold, z))
    differences = c_indices[0] - c_indices[1]
    corrected = percentile_interval(differences, max(inflations))
    return corrected, percentile_interval(differences).p_value
