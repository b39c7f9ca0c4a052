"""Features cut in two where survival differs most."""

import numpy as np

from wsitools.survival.cutpoints import optimal_cutpoint
from wsitools.survival.outcomes import Outcomes


def fit_cuts(x: np.ndarray, outcomes: Outcomes) -> np.ndarray:
    """A cut for each column. One that allows no cut gets infinity, and so is always 0."""
    found = [optimal_cutpoint(column, outcomes) for column in x.T]
    return np.array([cut.value if cut else np.inf for cut in found])


def apply_cuts(x: np.ndarray, cuts: np.ndarray) -> np.ndarray:
    """1 above the cut, else 0. A column whose cut is NaN stays as it is."""
    return np.where(np.isnan(cuts), x, x > cuts)
