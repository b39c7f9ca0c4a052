"""What a model of several cancers teaches beside its risk: which directions of the features matter.

Cancers disagree on whether a look is good or bad, far more than on which looks count. So these
directions have no sign. They only set where a later model's ridge penalty is light.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from wsitools.cohort.cohort import known_means
from wsitools.models.auxiliary import Auxiliary, clinical_risk, standardised
from wsitools.models.heads.ridge import principal_components
from wsitools.survival.cox import fit_cox
from wsitools.survival.folds import inner_folds
from wsitools.survival.outcomes import Outcomes

_COMPONENTS = 128
_FEWEST_DEATHS = 2
_FOLDS = 5
_STRATUM_PENALTY, _ADAPTED_PENALTY = 5.0, 8.0
"""On columns whose variances sum to 1."""
_SHARES = {"features": 0.4, "risks": 0.6, "strata": 0.3}
"""Of the variance of the columns that `basis` gives."""
_HALVING_SHARE = 0.005
"""A direction with this share of the differences between sites keeps half its variance."""


def fit_directions(
    features: np.ndarray, outcomes: Outcomes, auxiliary: Auxiliary, sites: Sequence[str]
) -> dict[str, np.ndarray]:
    """The features' `scale`, and three matrices with a column for each direction.

    `risks` spans each stratum's own regressions, of survival and of the clinical risk. `strata`
    spans the differences between strata, and `sites` those between the hospitals of one stratum.
    """
    x, scale = standardised(np.nan_to_num(features - known_means(features)), outcomes.pooled())
    risks, means, site_offsets = [], [], []
    for rows in outcomes.by_stratum():
        means.append(x[rows].mean(axis=0))
        own, own_sites = x[rows] - means[-1], np.asarray(sites)[rows]
        if len(names := np.unique(own_sites)) > 1:
            groups = (own[own_sites == name] for name in names)
            site_offsets += [group.sum(axis=0) / np.sqrt(len(group)) for group in groups]
        if outcomes.event[rows].sum() >= _FEWEST_DEATHS:
            columns = {name: values[rows] for name, values in auxiliary.items()}
            risks += _regressions(own * _to_unit(own), outcomes[rows], columns)
    strata_are_sites = all(sites) and not site_offsets
    found = {"risks": risks, "strata": [] if strata_are_sites else means, "sites": site_offsets}
    spans = {name: np.reshape(rows, (-1, len(scale))) for name, rows in found.items()}
    return {"scale": scale} | {name: _span(rows) for name, rows in spans.items()}


def _regressions(x: np.ndarray, outcomes: Outcomes, auxiliary: Auxiliary) -> list[np.ndarray]:
    components, axes = _leading(x)
    weights = [fit_cox(components, outcomes, _STRATUM_PENALTY, "breslow").coefficients]
    if auxiliary:  # Ridge regression, on columns that are uncorrelated.
        squares = (components**2).sum(axis=0) + _STRATUM_PENALTY
        weights.append(clinical_risk(auxiliary, outcomes) @ components / squares)
    return [axes @ each for each in weights]


def basis(directions: Mapping[str, np.ndarray], centred: np.ndarray) -> np.ndarray:
    """Takes features to columns on which a plain ridge penalty follows the directions."""
    sites = directions["sites"]
    squares = (sites**2).sum(axis=0)
    kept = (1 + squares / (_HALVING_SHARE * squares.sum())) ** -0.5
    damping = sites * (1 - kept) / squares
    damped = centred * directions["scale"]
    damped -= damped @ damping @ sites.T
    parts = {"features": damped} | {name: damped @ directions[name] for name in ("risks", "strata")}
    sizes = [_to_unit(part) * np.sqrt(_SHARES[name]) for name, part in parts.items()]
    factors = np.repeat(sizes, [part.shape[1] for part in parts.values()])
    joined = np.hstack(list(parts.values())) * factors
    # And back again, never through a matrix of features by features.
    axes = _leading(joined)[1] * factors[:, None] * _to_unit(joined)
    own, projected = np.split(axes, [len(sites)])
    axes = own + np.hstack([directions["risks"], directions["strata"]]) @ projected
    return (axes - damping @ (sites.T @ axes)) * directions["scale"][:, None]


def fit_adapted(
    centred: np.ndarray, to_columns: np.ndarray, outcomes: Outcomes, seed: int | None
) -> tuple[np.ndarray, np.ndarray]:
    """Weights for the features by ridge Cox regression; with a `seed`, out-of-fold risks too."""
    x, unseen = centred @ to_columns, np.zeros(len(centred))

    def fitted(rows: np.ndarray) -> np.ndarray:
        return fit_cox(x[rows], outcomes[rows], _ADAPTED_PENALTY, "breslow").coefficients

    for inner, others in () if seed is None else inner_folds(outcomes.event, _FOLDS, seed):
        unseen[others] = (x[others] - x[inner].mean(axis=0)) @ fitted(inner)
    return to_columns @ fitted(np.arange(len(x))), unseen


def _to_unit(x: np.ndarray) -> float:
    """What brings the sum of the columns' variances to 1, unless there is none."""
    return float(x.var(axis=0).sum() or 1) ** -0.5


def _leading(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The first principal components, and their axes."""
    components, squares = (each[..., -_COMPONENTS:] for each in principal_components(x))
    return components, x.T @ components / squares


def _span(rows: np.ndarray) -> np.ndarray:
    """Orthogonal columns with the rows' sums of squares and products, and no row of their own."""
    components, axes = _leading(rows)
    return axes * np.linalg.norm(components, axis=0)
