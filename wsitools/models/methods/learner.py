"""The interface that every method implements."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from wsitools.cohort.cohort import Cohort
from wsitools.options import Options
from wsitools.survival.outcomes import Outcomes

Arrays = Mapping[str, np.ndarray]


@dataclass(frozen=True)
class Fit:
    arrays: Arrays
    """All that was learned. A method that feeds a head includes `names`, a text for each of its
    features, and may include `cuts`, each feature's cut-point or NaN."""
    features: np.ndarray | None = None
    """What to fit the head on, in place of `apply` on the training patients."""
    unseen: np.ndarray | None = None
    """Which training patients the method kept from its networks, for the head to tune on."""
    unpenalised: np.ndarray | None = None
    """Which of the features the head must not penalise."""
    out_of_fold: np.ndarray | None = None
    """From a method that cross-fits, each training patient's risk from the fits without them."""


class Learner(ABC):
    """A method, bound to a cohort. `rows` are positions in `cohort.patients`.

    The constructor does the work that needs no outcomes, once for all folds. What it makes of one
    patient must not depend on the others: `predict` builds a learner for each patient alone.
    """

    score_kind = "score"
    """What `score_tiles` gives: "attention", "score" (higher is riskier) or "selected"."""
    concurrent_fits = 1
    """How many processes fit at once, and so share the memory that one fit may take."""

    def __init__(self, cohort: Cohort, options: Options) -> None:
        self.cohort = cohort
        self.options = options

    def check_trainable(self) -> None:  # noqa: B027
        """Raise now what `fit` would, whatever its patients."""

    @abstractmethod
    def fit(self, rows: np.ndarray, outcomes: Outcomes, rng: np.random.Generator) -> Fit:
        """Learn from these patients only; `outcomes` has an entry for each of `rows`."""

    @abstractmethod
    def apply(self, arrays: Arrays, rows: np.ndarray) -> np.ndarray:
        """A risk for each patient or, from a method that feeds a head, a row of features."""

    @abstractmethod
    def profile(self) -> np.ndarray:
        """A row for each patient that sums up the input, to tell unfamiliar input by."""

    def score_tiles(self, arrays: Arrays, row: int) -> np.ndarray:
        """A score for each tile of the patient's tables, in order; NaN for a tile not used."""
        raise NotImplementedError

    def close(self) -> None:  # noqa: B027
        """Release what the constructor made, such as temporary files."""


def nested(prefix: str, arrays: Arrays) -> dict[str, np.ndarray]:
    return {f"{prefix}.{name}": array for name, array in arrays.items()}


def part(prefix: str, arrays: Arrays) -> dict[str, np.ndarray]:
    """The inverse of `nested`."""
    start = f"{prefix}."
    return {name.removeprefix(start): arrays[name] for name in arrays if name.startswith(start)}


def percentile_ranks(
    sizes: np.ndarray, percentiles: Sequence[float], neighbours: int
) -> np.ndarray:
    """From a column of bag sizes, bags × percentiles × neighbours ranks, 0 being the lowest."""
    centres = np.rint(np.array(percentiles) / 100 * (sizes - 1)).astype(int)
    # At either end the window slides inwards, so that it holds as many different tiles.
    starts = np.minimum(centres - neighbours // 2, sizes - neighbours).clip(min=0)
    return np.minimum(starts[:, :, None] + np.arange(neighbours), sizes[:, :, None] - 1)
