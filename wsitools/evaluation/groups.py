"""The groups that a table puts its patients in: by its column `group`, a category or a cut."""

import logging
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from wsitools.cohort.covariates import Covariates, is_known
from wsitools.cohort.patients import PatientTable
from wsitools.errors import WsitoolsError
from wsitools.evaluation.risks import MethodRows, named_by, natural_order
from wsitools.files.sheets import examples
from wsitools.survival.comparison import (
    HIGH,
    INTERMEDIATE,
    LOW,
    Comparison,
    Cut,
    Grouping,
    compare_survival,
    split_at_cut,
)
from wsitools.survival.cutpoints import MIN_SHARE

log = logging.getLogger(__name__)

MAX_GROUPS = 40
_RISK_LEVELS = {LOW: 0, INTERMEDIATE: 1, "medium": 1, HIGH: 2}


def compare_groups(
    methods: Sequence[MethodRows],
    column: str | None,
    cut: Cut | None,
    adjust: Sequence[str] = (),
    horizon: float | None = None,
) -> list[Comparison]:
    """Uses the column `group` unless `column` or `cut` is given, and else cuts `risk`."""
    comparisons = []
    for everyone in named_by(column, methods):
        rows, grouping = group_patients(everyone, column, cut)
        covariates = _covariates(rows, adjust) if adjust else None
        comparison = compare_survival(rows.method, grouping, rows.outcomes, covariates, horizon)
        comparisons.append(replace(comparison, strata=rows.strata))
    return comparisons


def group_patients(
    rows: MethodRows, column: str | None, cut: Cut | None
) -> tuple[MethodRows, Grouping]:
    """The patients who have a group, and their groups."""
    sheet = rows.table.sheet
    if column is None:
        column = "group" if cut is None and "group" in sheet else "risk"
        if column not in sheet:
            raise sheet.lacks("column 'risk'", "name the column to split by with --column")
    table = rows.table_with(column)
    is_code = column.lower() in ("group", "site")
    if cut is not None or (not is_code and table.is_numeric(column)):
        return _by_cut(rows, column, "median" if cut is None else cut)
    if _holds_risk_groups(rows, column):
        return _by_vote(rows)
    return _by_category(rows, table, column)


def _holds_risk_groups(rows: MethodRows, column: str) -> bool:
    sheet = rows.table.sheet
    if column.lower() != "group" or "group" not in sheet or "risk" not in sheet:
        return False
    return {cell.lower() for cell in sheet.text("group")} <= {LOW, HIGH, ""}


def _by_vote(rows: MethodRows) -> tuple[MethodRows, Grouping]:
    """The group of most of a patient's rows; in a draw, the side of the median they lie on."""
    cells = rows.table.sheet.text("group")
    votes = np.array([{LOW: -1, HIGH: 1, "": 0}[cell.lower()] for cell in cells])
    scored = ~np.isnan(rows.table.sheet.numbers("risk")) & (votes != 0)
    rows = rows.having(np.array([scored[rows.table.rows[p]].any() for p in rows.patients]), "risk")
    lead = np.array([votes[rows.table.rows[patient]].sum() for patient in rows.patients])
    found = rows.predictions()
    scores = found.scores()
    high = np.where(lead == 0, scores > np.median(scores), lead > 0)
    return rows, Grouping(
        [LOW, HIGH],
        high.astype(int),
        out_of_fold=found.out_of_fold,
        by_training_median=True,
        scores=found.standard_scores(),
    )


def _by_cut(rows: MethodRows, column: str, cut: Cut) -> tuple[MethodRows, Grouping]:
    found = rows.predictions(column)
    rows = replace(rows, patients=found.patients, outcomes=found.outcomes)
    out_of_fold = found.out_of_fold
    if len(found.folds) > 1 and not isinstance(cut, str):
        if (out_of_fold and column.lower() == "risk") or found.folds_differ():
            raise WsitoolsError(
                f"{rows.method}: each fold's {column} is on a scale of its own, so no one number"
                " cuts them all; leave out --cut, or give median, tertiles, quartiles or optimal"
            )
        found = found.pooled()
    grouping = split_at_cut(found.scores(), rows.outcomes, cut, out_of_fold)
    if grouping is None:
        raise WsitoolsError(
            f"{rows.method}: {column} has no optimal cut, which needs deaths and {MIN_SHARE:.0%} of"
            " the patients on each side, so they all fall in one group; give --cut a number"
        )
    within_folds = len(found.folds) > 1
    return rows, replace(grouping, within_folds=within_folds, scores=found.standard_scores())


def _by_category(rows: MethodRows, table: PatientTable, column: str) -> tuple[MethodRows, Grouping]:
    values = np.array(table.values(column, rows.patients.tolist()), dtype=str)
    rows, values = rows.having(is_known(values), column), values[is_known(values)].tolist()
    names = sorted(
        set(values), key=lambda name: (_RISK_LEVELS.get(name.lower(), 0), natural_order(name))
    )
    if len(names) > MAX_GROUPS:
        raise WsitoolsError(
            f"{column} has {len(names)} values ({examples(names)}), and at most {MAX_GROUPS} groups"
            " are compared; merge them, or choose another --column"
        )
    # No ratio can be taken to a group without deaths.
    with_deaths = {value for value, died in zip(values, rows.outcomes.event, strict=True) if died}
    reference = min(names, key=lambda name: name not in with_deaths)
    names.sort(key=lambda name: name != reference)
    group = np.array([names.index(value) for value in values])
    are_risks = column.lower() == "group" or {name.lower() for name in names} <= _RISK_LEVELS.keys()
    out_of_fold = are_risks and table is rows.table and rows.is_out_of_fold()
    return rows, Grouping(names, group, out_of_fold=out_of_fold)


def covariate_columns(rows: MethodRows, names: Sequence[str]) -> dict[str, np.ndarray]:
    """Each as numbers or text, from the risk table if it is there and else from the labels."""
    columns = {}
    for name in names:
        table = rows.table if name in rows.table.sheet else rows.labels
        if not table.has(name) and table.sheet is rows.table.sheet:
            raise table.sheet.lacks(f"column {name!r}", "give a table that has it with --labels")
        if name.lower() == "risk" and table is rows.table and rows.is_out_of_fold():
            raise WsitoolsError(
                "each fold's risks are on a scale of their own, so they cannot be a covariate;"
                " study the risk, and give the other column to --adjust"
            )
        columns.update(table.covariates([name], rows.patients.tolist()))
    return columns


def _covariates(rows: MethodRows, names: Sequence[str]) -> np.ndarray:
    """NaN for a patient who lacks one: a filled-in value would adjust for nothing."""
    columns = covariate_columns(rows, names)
    complete = np.all([is_known(values) for values in columns.values()], axis=0)
    if not complete.any():
        raise WsitoolsError(f"no patient has all of {', '.join(names)}; give --adjust fewer")
    if not complete.all():
        log.warning(
            "%s: the adjusted hazard ratio leaves out %d of %d patients, who lack a covariate: %s",
            *(rows.method, sum(~complete), len(complete)),
            examples(rows.patients[~complete].tolist()),
        )
    encoding = Covariates.fit({name: values[complete] for name, values in columns.items()})
    return np.where(complete[:, None], encoding.transform(columns), np.nan)
