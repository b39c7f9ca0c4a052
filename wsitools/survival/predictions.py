"""One method's risks for a cohort, kept apart by the model that gave them."""

from dataclasses import dataclass, replace

import numpy as np

from wsitools.survival.outcomes import Outcomes


@dataclass(frozen=True)
class Fold:
    """The patients whom one model scored. Risks compare within a fold, not between folds."""

    repeat: str
    name: str
    members: np.ndarray
    """Indexes of patients, each at most once."""
    risk: np.ndarray


@dataclass(frozen=True)
class Predictions:
    method: str
    patients: np.ndarray
    """Names, sorted."""
    outcomes: Outcomes
    folds: list[Fold]

    def among(self, patients: np.ndarray) -> "Predictions":
        kept = np.isin(self.patients, patients)
        renumbered = np.cumsum(kept) - 1
        folds = [
            replace(fold, members=renumbered[fold.members[stay]], risk=fold.risk[stay])
            for fold in self.folds
            if (stay := kept[fold.members]).any()
        ]
        return Predictions(self.method, self.patients[kept], self.outcomes[kept], folds)

    def scores(self) -> np.ndarray:
        """One number a patient: the risk or, with several folds, its mean quantile in its fold."""
        members = np.concatenate([fold.members for fold in self.folds])
        pooled = len(self.folds) > 1
        values = np.concatenate([_quantiles(f.risk) if pooled else f.risk for f in self.folds])
        means = np.bincount(members, values) / np.bincount(members)
        # Equal means must stay equal, in whatever order they were summed.
        return means.round(12) if pooled else means


def _quantiles(risk: np.ndarray) -> np.ndarray:
    _, rank, tied = np.unique(risk, return_inverse=True, return_counts=True)
    return (np.cumsum(tied) - tied / 2)[rank] / len(risk)
