"""Which patients each fit of a cross-validation is kept from."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from wsitools.errors import UsageError, WsitoolsError
from wsitools.files.headers import HELD_OUT_PART
from wsitools.files.sheets import examples
from wsitools.models.study import Study, filled_values
from wsitools.options import Option, under
from wsitools.survival.folds import assign_folds

FOLD_OPTIONS = under(
    "Folds",
    Option(
        "folds",
        str,
        "How many, or the column of --labels that has each patient's. A column of train and"
        " test is one split.",
        "N|COLUMN",
    ),
    Option("repeats", int, "Do it all N times, with other folds.", low=1, high=1000),
    Option(
        "group_by",
        str,
        "Keep patients who agree in this column, such as site, in one fold.",
        "COLUMN",
    ),
    Option(
        "permutations",
        int,
        "Do it all N more times with shuffled outcomes, and add the exact p-value of the C-index"
        " as permutation_p.",
        low=1,
        high=100_000,
    ),
)
_TRAINING_PART = re.compile("(?i)(?<![a-z])(train|development|derivation|discovery)")


class Split(NamedTuple):
    repeat: int
    fold: str
    held_out: np.ndarray
    """Whether each patient is kept out of training, and scored."""
    names: np.ndarray
    """Each patient's fold. One split of train, val and test holds out two."""


@dataclass(frozen=True)
class FoldDesign:
    count: int | None
    """None where `column` names the folds."""
    column: str | None
    """The column of the labels that the folds depend on."""
    repeats: int

    @classmethod
    def of(cls, folds: str, group_by: str | None, repeats: int) -> Self:
        if "" in (folds, group_by):  # As from an unset shell variable.
            raise UsageError("--folds or --group-by is empty; give it a value, or leave it out")
        if not folds.removeprefix("-").isdecimal():
            if group_by:
                raise UsageError("--folds COLUMN fixes the folds already; leave out --group-by")
            return cls(None, folds, repeats)
        if int(folds) < 2:
            raise UsageError("--folds must be at least 2")
        return cls(int(folds), group_by, repeats)

    @property
    def columns(self) -> list[str]:
        return [self.column] if self.column else []

    def groups(self, study: Study) -> list[str] | None:
        """Each patient's value in `column`."""
        patients = [patient.name for patient in study.cohort.patients]
        return filled_values(study.labels, self.column, patients) if self.column else None

    def splits(self, study: Study, event: np.ndarray) -> list[Split]:
        """As many, whatever the events that they balance."""
        groups, repeats = self.groups(study), range(self.repeats)
        if self.count is not None:
            patients = [patient.name for patient in study.cohort.patients]
            seed = study.cohort.settings.seed
            return _each_fold(
                [1 + assign_folds(patients, event, self.count, seed, n, groups) for n in repeats]
            )
        names = np.array(groups)
        if len(parts := sorted(set(names.tolist()))) < 2:
            raise WsitoolsError(f"{self.column} is the same for all patients, so it makes no folds")
        training, held_out = (
            np.array([bool(part.search(name)) for name in names])
            for part in (_TRAINING_PART, HELD_OUT_PART)
        )
        if not (training | held_out).any():
            return _each_fold([names] * self.repeats)
        if (training == held_out).any() or not training.any():
            raise WsitoolsError(
                f"{self.column} has {examples(parts, 8)}; for one split write train, and test or"
                " val, and choose the patients with --where"
            )
        if not held_out.any():
            raise WsitoolsError(
                f"{self.column} marks no patient as test or val, so nobody is scored"
            )
        return [Split(repeat + 1, "test", held_out, names) for repeat in repeats]


def _each_fold(folds: Sequence[np.ndarray]) -> list[Split]:
    """`folds` has, for each repeat, the fold of each patient."""
    return [
        Split(repeat, str(name), assigned == name, assigned)
        for repeat, assigned in enumerate(folds, start=1)
        for name in np.unique(assigned)
    ]
