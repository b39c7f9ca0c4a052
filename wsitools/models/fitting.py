"""Fits a method with its covariates and heads, and turns the fit into risks."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from wsitools.cohort.covariates import Covariates
from wsitools.errors import WsitoolsError
from wsitools.models.auxiliary import Auxiliary
from wsitools.models.calibration import fit_calibration
from wsitools.models.guidance import (
    Regressions,
    fit_guidance,
    fit_teachers,
    guided_risks,
    teachers_risks,
)
from wsitools.models.heads import NothingVaries, fit_head, predict_head
from wsitools.models.methods.ensemble import CROSS_FOLDS
from wsitools.models.methods.learner import Arrays, Learner
from wsitools.models.mixing import spread, standard
from wsitools.models.selection import NO_HEAD
from wsitools.survival.comparison import HIGH, LOW
from wsitools.survival.cox import fit_cox
from wsitools.survival.folds import inner_folds
from wsitools.survival.outcomes import Outcomes

RisksByHead = dict[str, np.ndarray]

MIN_DEATHS = 2
MIN_DEATHS_TO_CALIBRATE = 10
INNER_FOLDS = 5
IGNORED_NETWORK = "%s added nothing to the covariates and got no weight, so they alone give %s"


@dataclass(frozen=True)
class Fitted:
    arrays: Arrays
    covariates: Covariates | None
    heads: Mapping[str, Arrays]
    """All of them on the one fit in `arrays`."""
    out_of_fold: np.ndarray | None = None
    """The method's own risks of the training patients, if it cross-fits."""
    medians: Mapping[str, float] = field(default_factory=dict)
    """By head, the risk that parts the low group from the high."""
    calibrations: Mapping[str, Arrays] = field(default_factory=dict)
    """By head; empty with too few deaths."""
    regressions: Regressions = field(default_factory=dict)
    guidance: Mapping[str, Arrays] = field(default_factory=dict)
    """By head, the weights of its risk and the teachers'; empty without teachers."""

    @property
    def ignores_network(self) -> bool:
        """Whether the covariates alone give the risk, as the network added nothing to them."""
        return NO_HEAD in self.heads and self.heads[NO_HEAD]["weights"][0] == 0

    def outputs(self, learner: Learner, rows: np.ndarray) -> np.ndarray:
        """What `risks` takes: the method's features or risk, the covariates, and any teachers."""
        outputs = _joined(learner.apply(self.arrays, rows), self.covariates, learner, rows)
        if self.guidance:
            return np.hstack([outputs, teachers_risks(self.regressions, learner, rows)])
        return outputs

    def risks(self, head: str, outputs: np.ndarray) -> np.ndarray:
        if not self.guidance:
            return self._own_risks(head, outputs)
        own, teachers = np.hsplit(outputs, [1 - len(self.guidance[head]["weights"])])
        risks = np.column_stack([self._own_risks(head, own), teachers])
        return guided_risks(self.guidance[head], risks)

    def _own_risks(self, head: str, outputs: np.ndarray) -> np.ndarray:
        if head != NO_HEAD:
            return predict_head(self.heads[head], outputs)
        return (outputs * self.heads[head]["weights"]).sum(axis=1)


def fit(
    learner: Learner,
    heads: Sequence[str],
    rows: np.ndarray,
    outcomes: Outcomes,
    rng: np.random.Generator,
    calibrate: bool = True,
    auxiliary: Auxiliary | None = None,
) -> Fitted:
    """Fit on `rows`, whose outcomes and auxiliary columns are given.

    A model ranks the patients that it has memorised too well. So the calibration, the median, and
    its weight beside covariates or teachers all come from risks that models fitted on inner folds
    give to patients they did not see.
    """
    fitted, outputs = _fit_once(learner, heads, rows, outcomes, rng, {})
    is_guided = bool(auxiliary) or learner.cohort.prior_risks is not None
    needs_unseen = (calibrate or is_guided) and outcomes.event.sum() >= MIN_DEATHS_TO_CALIBRATE
    unseen = {}
    if NO_HEAD in heads and outputs.shape[1] > 1:
        network = _out_of_fold(learner, fitted, outputs, rows, outcomes, rng)[NO_HEAD]
        unseen_outputs = np.column_stack([network, outputs[:, 1:]])
        fitted = replace(fitted, heads={NO_HEAD: {"weights": _blend(unseen_outputs, outcomes)}})
        unseen = {NO_HEAD: fitted.risks(NO_HEAD, unseen_outputs)} if needs_unseen else {}
    elif needs_unseen:
        with suppress(NothingVaries):  # A rare category may lie in one inner fold.
            unseen = _out_of_fold(learner, fitted, outputs, rows, outcomes, rng)
    own = {head: fitted.risks(head, outputs) for head in heads}
    if is_guided:
        fitted, own, unseen = _guided(fitted, own, unseen, learner, rows, outcomes, auxiliary or {})
    medians = {
        head: _median(unseen[head], own[head]) if unseen else float(np.median(own[head]))
        for head in heads
    }
    calibrations = {head: fit_calibration(risks, outcomes) for head, risks in unseen.items()}
    return replace(fitted, medians=medians, calibrations=calibrations)


def _guided(
    fitted: Fitted,
    own: RisksByHead,
    unseen: RisksByHead,
    learner: Learner,
    rows: np.ndarray,
    outcomes: Outcomes,
    auxiliary: Auxiliary,
) -> tuple[Fitted, RisksByHead, RisksByHead]:
    """The fit, its training risks and its out-of-fold risks, each with the teachers added."""
    regressions, left_out = fit_teachers(learner, rows, outcomes, auxiliary, bool(unseen))
    teachers = teachers_risks(regressions, learner, rows)
    own = {head: np.column_stack([own[head], teachers]) for head in own}
    unseen = {head: np.column_stack([unseen[head], left_out]) for head in unseen}
    guidance = {
        head: fit_guidance(own[head], unseen.get(head), outcomes, learner.cohort) for head in own
    }
    return (
        replace(fitted, regressions=regressions, guidance=guidance),
        {head: guided_risks(guidance[head], own[head]) for head in own},
        {head: guided_risks(guidance[head], unseen[head]) for head in unseen},
    )


def _fit_once(
    learner: Learner,
    heads: Sequence[str],
    rows: np.ndarray,
    outcomes: Outcomes,
    rng: np.random.Generator,
    tuned: Mapping[str, dict[str, float]],
) -> tuple[Fitted, np.ndarray]:
    """Also gives the outputs for `rows`. A network is not yet blended with the covariates."""
    if outcomes.event.sum() < MIN_DEATHS:
        raise WsitoolsError(
            f"{outcomes.event.sum()} of the {len(rows)} training patients died, and a model needs"
            f" at least {MIN_DEATHS} deaths; check the event column, or add patients"
        )
    columns = {name: values[rows] for name, values in learner.cohort.covariates.items()}
    covariates = Covariates.fit(columns) if columns else None
    learned = learner.fit(rows, outcomes, rng)
    own = learner.apply(learned.arrays, rows) if learned.features is None else learned.features
    outputs = _joined(own, covariates, learner, rows)
    if outputs.shape[1] == 0:
        raise NothingVaries("the covariates are the same for all training patients; name others")
    if NO_HEAD in heads:
        network_alone = {NO_HEAD: {"weights": np.eye(outputs.shape[1])[0]}}
        return Fitted(learned.arrays, covariates, network_alone, learned.out_of_fold), outputs

    unpenalised = np.arange(outputs.shape[1]) >= own.shape[1]
    if learned.unpenalised is not None:
        unpenalised[: own.shape[1]] = learned.unpenalised
    fit_one = partial(fit_head, x=outputs, outcomes=outcomes, unpenalised=unpenalised)
    seed, options = int(rng.integers(2**31)), vars(learner.options)
    fitted_heads = {
        head: fit_one(head, options=options | tuned.get(head, {}), seed=seed, unseen=learned.unseen)
        for head in heads
    }
    return Fitted(learned.arrays, covariates, fitted_heads), outputs


def _out_of_fold(
    learner: Learner,
    whole: Fitted,
    whole_outputs: np.ndarray,
    rows: np.ndarray,
    outcomes: Outcomes,
    rng: np.random.Generator,
) -> RisksByHead:
    """Each patient's risk from a fit without them, on the scale of the `whole` fit.

    Two fits are put on one scale by the mean and spread of the risks of their training patients.
    """
    if whole.out_of_fold is not None:
        return {NO_HEAD: whole.out_of_fold}
    folds = CROSS_FOLDS if hasattr(learner.options, "epochs") else INNER_FOLDS
    # Tuning each inner fit again would take six times as long.
    tuned = {
        h: {"penalty": float(a["penalty"])} for h, a in whole.heads.items() if a.get("penalty")
    }
    scores = {head: np.empty(len(rows)) for head in whole.heads}
    for inner, unseen in inner_folds(outcomes.event, folds, learner.options.seed):
        fitted, outputs = _fit_once(learner, list(scores), rows[inner], outcomes[inner], rng, tuned)
        unseen_outputs = fitted.outputs(learner, rows[unseen])
        for head in scores:
            usual, risks = fitted.risks(head, outputs), fitted.risks(head, unseen_outputs)
            scores[head][unseen] = standard(risks, usual)
    wholes = {head: whole.risks(head, whole_outputs) for head in scores}
    return {head: wholes[head].mean() + spread(wholes[head]) * scores[head] for head in scores}


def _median(unseen: np.ndarray, own: np.ndarray) -> float:
    """Where many patients share a risk, as with stage alone, they must all fall on one side."""
    median = float(np.median(unseen))
    levels, counts = np.unique(own, return_counts=True)
    nearest = np.abs(levels - median).argmin()
    if counts[nearest] == 1:
        return median
    balance = np.abs(counts.cumsum() / len(own) - 0.5)
    return float(levels[balance.argmin()])


def risk_group(risk: float, threshold: float) -> str:
    """Empty for a patient without a risk."""
    return HIGH if risk > threshold else LOW if risk <= threshold else ""


def _joined(
    own: np.ndarray, covariates: Covariates | None, learner: Learner, rows: np.ndarray
) -> np.ndarray:
    if covariates is None:
        return np.column_stack([own])
    columns = {name: values[rows] for name, values in learner.cohort.covariates.items()}
    return np.column_stack([own, covariates.transform(columns)])


def _blend(outputs: np.ndarray, outcomes: Outcomes) -> np.ndarray:
    """Cox weights for a network's risk, which is the first of `outputs`, and the covariates."""
    weights = fit_cox(outputs, outcomes).coefficients
    if weights[0] <= 0 or not np.ptp(outputs[:, 0]):
        return np.append(0.0, fit_cox(outputs[:, 1:], outcomes).coefficients)
    return weights
