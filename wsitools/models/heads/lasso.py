"""Cox regression with the lasso or the elastic net."""

import warnings
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import islice

import numpy as np

from wsitools.models.heads.ridge import fit_ridge, lbfgs
from wsitools.models.heads.training import MIN_RIDGE, CoxLoss, Head, TrainingSet
from wsitools.models.heads.tuning import PENALTY, best_step, loss_scorer, penalty_path
from wsitools.options import Option

_PENALTIES_AT_ONCE = 5
"""Tuning seldom reaches the weak penalties, which are the slow ones."""


def fit_elastic_net(training: TrainingSet, l1_ratio: float) -> dict[str, np.ndarray]:
    x, unpenalised = training.x, training.unpenalised
    if unpenalised.all():
        return fit_ridge(training)
    slope = CoxLoss(training.outcomes)(x @ training.covariate_weights(training.rows))[1]
    # The path starts with a column already in, so that no fit gives everyone the same risk.
    strongest = 0.95 * max(np.abs(slope @ x)[~unpenalised].max(), MIN_RIDGE) / len(x) / l1_ratio
    series = penalty_path(training, strongest, 0.85, strongest / 300)

    def path(rows: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        weights = training.covariate_weights(rows)
        for first in range(0, len(series), _PENALTIES_AT_ONCE):
            penalties = series[first : first + _PENALTIES_AT_ONCE]
            solved = _by_coxnet(training, rows, penalties, l1_ratio)
            for step, penalty in enumerate(penalties):
                if step < len(solved):
                    weights = solved[step]
                else:
                    weights = _by_lbfgs(training, rows, penalty, l1_ratio, weights)
                yield weights, x @ weights

    step = len(series) - 1
    if training.options.penalty is None:
        step = best_step(training, path, loss_scorer(training, CoxLoss))[0]
    # Coxnet starts afresh at each run of penalties, so it can skip the runs before the last.
    last_run = series[step - step % _PENALTIES_AT_ONCE : step + 1]
    if len(solved := _by_coxnet(training, training.rows, last_run, l1_ratio)) == len(last_run):
        weights = solved[-1]
    else:
        weights, _ = next(islice(path(training.rows), step, None))
    return {"weights": weights, "penalty": np.array(series[step])}


def _by_coxnet(
    training: TrainingSet, rows: np.ndarray, penalties: list[float], l1_ratio: float
) -> list[np.ndarray]:
    """The weights at as many of the first penalties as Coxnet reaches.

    It takes no covariates: without `MIN_RIDGE`, a category that has no deaths makes it overflow.
    Nor does it know strata.
    """
    if training.unpenalised.any() or training.outcomes.strata is not None:
        return []
    from sksurv.linear_model import CoxnetSurvivalAnalysis
    from sksurv.util import Surv

    outcomes = training.outcomes[rows]
    tolerance = 1e-14 if len(rows) == len(training.x) else 1e-9
    coxnet = CoxnetSurvivalAnalysis(
        alphas=penalties, l1_ratio=l1_ratio, tol=tolerance, copy_X=False
    )
    with warnings.catch_warnings(action="error"), suppress(ArithmeticError, ValueError, Warning):
        coxnet.fit(training.x[rows], Surv.from_arrays(outcomes.event, outcomes.time))
        return list(coxnet.coef_.T)
    return []


def _by_lbfgs(
    training: TrainingSet, rows: np.ndarray, penalty: float, l1_ratio: float, start: np.ndarray
) -> np.ndarray:
    """With each weight's sign fixed, the penalty is smooth and the signs are bounds."""
    loss, weights = CoxLoss(training.outcomes[rows]), start.copy()
    x, total = training.x[rows], np.where(training.unpenalised, 0, penalty * len(rows))
    l1, l2 = l1_ratio * total, np.maximum((1 - l1_ratio) * total, MIN_RIDGE)
    tolerance = 1e-6 if len(rows) == len(training.x) else 1e-2
    for attempt in range(50):
        gradient = loss(x @ weights)[1] @ x
        entering = (weights == 0) & (np.abs(gradient) > l1 + tolerance)
        if attempt and not entering.any():
            break
        used = entering | (weights != 0) | training.unpenalised
        signs = np.sign(np.where(entering, -gradient, weights))[used] * (l1[used] > 0)
        objective = partial(_objective, loss, x[:, used], l1[used] * signs, l2[used])
        bounds = [(0, None) if s > 0 else (None, 0) if s < 0 else (None, None) for s in signs]
        if bounds:
            weights[used] = lbfgs(objective, weights[used], tolerance, bounds=bounds)
    return weights


def _objective(
    loss: CoxLoss, x: np.ndarray, signed_l1: np.ndarray, l2: np.ndarray, weights: np.ndarray
) -> tuple[float, np.ndarray]:
    value, slope = loss(x @ weights)
    return value + (signed_l1 + l2 * weights / 2) @ weights, slope @ x + signed_l1 + l2 * weights


L1_RATIO = Option(
    "l1_ratio", float, "The lasso's share of enet-cox's penalty.", "F", 0.5, low=0.01, high=1
)
LASSO_COX = Head(lambda training: fit_elastic_net(training, 1.0), (PENALTY,))
ENET_COX = Head(
    lambda training: fit_elastic_net(training, training.options.l1_ratio), (PENALTY, L1_RATIO)
)
