"""Patients from CSVs of features, and the choice of the columns that are features."""

import logging
import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence

import numpy as np

from wsitools.errors import WsitoolsError
from wsitools.files import headers
from wsitools.files.patients import row_slides
from wsitools.files.sheets import Sheet, examples
from wsitools.methods.cohort import Patient
from wsitools.survival.outcomes import Outcomes

log = logging.getLogger(__name__)

_OUTCOME_NAME = re.compile(
    r"death|dead|deceased|surviv|follow.?up|last.?(contact|known|news)|vital|censor|relapse|recurr"
    r"|(?<![a-z])(time|event|os|dss|dfs|dfi|pfs|pfi|rfs)(?![a-z])",
    re.IGNORECASE,
)
_TELLING_DIGITS = 12
_FEWEST_TO_JUDGE = 10


def feature_columns(sheet: Sheet, taken: Collection[str]) -> list[str]:
    """The numeric columns that are not identifiers, outcomes or `taken` for another purpose."""
    reserved = headers.FAMILIAR | {"site", "fold", "repeat"} | set(map(headers.loose, taken))
    numeric = [
        column
        for column in dict.fromkeys(sheet.columns)
        if column and headers.loose(column) not in reserved and sheet.is_numeric(column)
    ]
    if suspects := [column for column in numeric if _OUTCOME_NAME.search(column)]:
        log.warning(
            "left out columns of %s that are named like outcomes: %s; --columns chooses",
            *(sheet.name, examples(suspects, 8)),
        )
    if len(suspects) == len(numeric):
        raise sheet.lacks("numeric feature", "name the features with --columns")
    return [column for column in numeric if column not in suspects]


def refuse_outcomes(columns: Mapping[str, np.ndarray], outcomes: Outcomes) -> None:
    """A column that is the outcome under another name would give a perfect, worthless model."""
    for name, values in columns.items():
        if values.dtype.kind == "U":
            values = np.unique(values, return_inverse=True)[1].astype(float)
        known = ~np.isnan(values)
        dead = known & outcomes.event
        if abs(_correlation(values[known], outcomes.event[known])) > 0.9999 or (
            _correlation(values[dead], outcomes.time[dead]) > 0.9999
        ):
            raise WsitoolsError(
                f"column {name} repeats the time or the event; leave it out of the model"
                " (--columns, --covariates)"
            )


def _correlation(one: np.ndarray, other: np.ndarray) -> float:
    if len(one) < _FEWEST_TO_JUDGE:
        return 0.0
    one, other = one - one.mean(), other - other.mean()
    return float(one @ other / (np.sqrt((one @ one) * (other @ other)) or 1))


def sheet_patients(
    sheets: Sequence[Sheet], owners: Sequence[Sequence[str]], columns: Sequence[str]
) -> list[Patient]:
    """By name; `owners` has the patient of each row of each sheet.

    A row of empty cells, as of a slide without tissue, is not among a patient's.
    """
    rows: dict[str, dict[object, np.ndarray]] = defaultdict(dict)
    for sheet, patients in zip(sheets, owners, strict=True):
        table = np.column_stack([np.empty((len(sheet), 0)), *map(sheet.numbers, columns)])
        for patient, slide, values in zip(patients, row_slides(sheet), table, strict=True):
            if patient:
                # A slide's row comes twice where a nightly job appends to one file.
                rows[patient][(slide, values.tobytes()) if slide else len(rows[patient])] = values
    return [_patient(name, np.array(list(rows[name].values()))) for name in sorted(rows)]


def _patient(name: str, values: np.ndarray) -> Patient:
    values = values[~np.isnan(values).all(axis=1)]
    return Patient(name, values=values, fingerprints=frozenset(_mark(name, r) for r in values))


def _mark(name: str, row: np.ndarray) -> str:
    """Rounded, to outlast a spreadsheet. Few digits may recur by chance, so they need the name."""
    text = " ".join(f"{value:.6g}" for value in row.tolist())
    digits = sum(map(text.count, "123456789"))
    return text if digits >= _TELLING_DIGITS else f"{name.casefold()} {text}"
