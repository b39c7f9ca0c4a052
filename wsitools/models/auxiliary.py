"""What auxiliary columns teach: the clinical risk, as far as the features show it."""

from collections.abc import Mapping

import numpy as np

from wsitools.cohort.covariates import Covariates
from wsitools.survival.cox import fit_cox
from wsitools.survival.outcomes import Outcomes

Auxiliary = Mapping[str, np.ndarray]
"""Clinical columns, not yet encoded, with an entry for each of some outcomes."""

_CLINICAL_PENALTY = 5.0
_PENALTIES = np.logspace(1, -5, 21)
"""As shares of the columns' sum of squares."""


def clinical_risk(auxiliary: Auxiliary, outcomes: Outcomes) -> np.ndarray:
    clinical, _ = standardised(Covariates.fit(auxiliary).transform(auxiliary), outcomes)
    return clinical @ fit_cox(clinical, outcomes, _CLINICAL_PENALTY).coefficients


def fit_auxiliary(
    centred: np.ndarray, to_columns: np.ndarray | None, auxiliary: Auxiliary, outcomes: Outcomes
) -> tuple[np.ndarray, np.ndarray]:
    """Weights for the features by ridge regression, and its leave-one-out predictions.

    Every patient has a clinical risk, dead or not, so it takes far fewer patients to learn.
    The penalty is on the standardised features, or on the columns that `to_columns` makes of them.
    """
    from sklearn.linear_model import RidgeCV

    x, scale = standardised(centred, outcomes)
    if to_columns is not None:
        x = within_strata(centred, outcomes) @ to_columns
    target = clinical_risk(auxiliary, outcomes)
    if not (target.any() and x.any()):
        return np.zeros(len(scale)), np.zeros(len(x))
    ridge = RidgeCV(_PENALTIES * (x**2).sum(), store_cv_results=True).fit(x, target)
    # It keeps squared errors. A left-out error has the sign of the error in training.
    squares = ridge.cv_results_[:, ridge.cv_results_.mean(axis=0).argmin()]
    shift = np.sign(target - ridge.predict(x)) * np.sqrt(squares)
    weights = ridge.coef_ * scale if to_columns is None else to_columns @ ridge.coef_
    stratum_levels = centred @ weights - x @ ridge.coef_
    return weights, target - shift + stratum_levels


def within_strata(x: np.ndarray, outcomes: Outcomes) -> np.ndarray:
    centred = x.astype(float)
    for rows in outcomes.by_stratum():
        centred[rows] -= centred[rows].mean(axis=0)
    return centred


def standardised(x: np.ndarray, outcomes: Outcomes) -> tuple[np.ndarray, np.ndarray]:
    """Centred within each stratum; and each column's factor, which is 0 if it is constant."""
    centred = within_strata(x, outcomes)
    deviations = centred.std(axis=0)
    varies = deviations > 1e-9 * np.abs(x).max(axis=0)
    scale = np.divide(1, deviations, out=np.zeros(len(varies)), where=varies)
    return centred * scale, scale
