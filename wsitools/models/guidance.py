"""Adds to a method's risk what a prior model and auxiliary columns have to teach.

Each teacher gives a risk from the input alone, and all the risks are weighed against each other.
"""

from collections.abc import Mapping

import numpy as np

from wsitools.cohort.cohort import Cohort, known_means
from wsitools.models.auxiliary import Auxiliary, fit_auxiliary, within_strata
from wsitools.models.directions import basis, fit_adapted
from wsitools.models.methods.learner import Arrays, Learner
from wsitools.models.mixing import Belief, mixing_weights, spread
from wsitools.survival.outcomes import Outcomes

Regressions = Mapping[str, Arrays]
"""By teacher, the `mean` and `weights` that give its risk from the learner's profile."""

TEACHERS = ("prior", "auxiliary", "adapted")
"""The last is there only if the prior has directions."""
_BELIEFS = (Belief(0.3, 0.2, least=0.2), Belief(0.05, 0.15), Belief(1.0, 0.4))
"""For a standard deviation of the method's risk, one of the prior's, and the auxiliary risk, which
is a log hazard ratio already. A prior must earn its weight, since it may be useless here."""
_BELIEFS_WITH_ADAPTED = (
    Belief(0.2, 0.2, least=0.15),
    Belief(0.05, 0.1),
    Belief(0.8, 0.4),
    Belief(0.8, 0.25, least=0.3),
)
"""The adapted risk, a log hazard ratio too, holds much of what the others know."""


def fit_teachers(
    learner: Learner, rows: np.ndarray, outcomes: Outcomes, auxiliary: Auxiliary, cross_fit: bool
) -> tuple[Regressions, np.ndarray]:
    """The regressions, and `teachers_risks` as they are for patients who were left out."""
    directions, features = learner.cohort.prior_directions, learner.profile()[rows]
    mean = np.nan_to_num(known_means(features))
    centred, fits, to_columns = np.nan_to_num(features - mean), {}, None
    if directions:
        to_columns = basis(directions, within_strata(centred, outcomes))
        seed = learner.options.seed if cross_fit else None
        fits["adapted"] = fit_adapted(centred, to_columns, outcomes, seed)
    if auxiliary:
        fits["auxiliary"] = fit_auxiliary(centred, to_columns, auxiliary, outcomes)
    regressions = {name: {"mean": mean, "weights": weights} for name, (weights, _) in fits.items()}
    unseen = teachers_risks(regressions, learner, rows)
    for name, (_, left_out) in fits.items():
        unseen[:, TEACHERS.index(name)] = left_out
    return regressions, unseen


def teachers_risks(regressions: Regressions, learner: Learner, rows: np.ndarray) -> np.ndarray:
    """A column for each of `TEACHERS`; zeros for a prior or an auxiliary risk that is absent."""
    risks = np.zeros((len(rows), len(TEACHERS) - ("adapted" not in regressions)))
    if learner.cohort.prior_risks is not None:
        risks[:, 0] = learner.cohort.prior_risks[rows]
    for name, regression in regressions.items():
        centred = np.nan_to_num(learner.profile()[rows] - regression["mean"])
        risks[:, TEACHERS.index(name)] = (centred * regression["weights"]).sum(axis=1)
    return risks


def fit_guidance(
    risks: np.ndarray, unseen: np.ndarray | None, outcomes: Outcomes, cohort: Cohort
) -> dict[str, np.ndarray]:
    """Both have a column for the method and one for each teacher; `unseen` is out of fold."""
    beliefs = list(_BELIEFS_WITH_ADAPTED if cohort.prior_directions else _BELIEFS)
    if cohort.covariates:  # No teacher stands in for them.
        beliefs[0] = _BELIEFS[0]
    units = np.array([spread(risks[:, 0]), spread(risks[:, 1]), 1, 1][: len(beliefs)])
    weights = np.array([belief.mean for belief in beliefs])
    if unseen is not None:
        weights = mixing_weights(unseen / units, outcomes, beliefs)
    weights[1:] *= np.ptp(risks[:, 1:], axis=0) > 0
    return {"weights": weights / units, "mean": risks.mean(axis=0), "units": units}


def guided_risks(guidance: Arrays, risks: np.ndarray) -> np.ndarray:
    return ((risks - guidance["mean"]) * guidance["weights"]).sum(axis=1)
