"""Risk tables sorted into cohorts, and who was left out of each."""

import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import PurePath

import numpy as np

from wsitools.errors import UsageError, WsitoolsError
from wsitools.evaluation.predictions import Predictions
from wsitools.evaluation.risks import MethodRows, seen_patients
from wsitools.files.sheets import DATAFRAME, examples
from wsitools.survival.regression import Variable

MAX_COHORTS = 8
DEVELOPMENT, VALIDATION, TRAINING = "Development", "Validation", "Training"


@dataclass(frozen=True)
class ScoredCohort:
    """Patients whom one or more methods scored."""

    name: str
    role: str
    """Development has out-of-fold risks, and training the risks of a model that saw them."""
    rows: MethodRows
    """Of the method that the report is about, for the patients who have its risk."""
    predictions: Predictions
    others: list[Predictions]

    @property
    def phrase(self) -> str:
        """For the middle of a sentence."""
        return f"the {self.role.lower()} cohort{self.name.removeprefix(self.role)}"

    def shares(self, other: "ScoredCohort") -> int:
        return len(_identities(self.rows) & _identities(other.rows))


@dataclass(frozen=True)
class FlowStage:
    """A box of the patient flow."""

    name: str
    patients: int
    excluded: list[tuple[str, int]]
    """Reasons and counts, for those who do not reach the next stage."""
    events: int | None = None


def stratified(
    methods: Sequence[MethodRows], column: str | None, of_model: str | None
) -> list[MethodRows]:
    """By `column`, or else as crossval wrote. Other tables follow suit if the labels allow."""
    methods = [rows.stratified(column) for rows in methods]
    usual = next((rows.strata for rows in methods if rows.strata), of_model)
    for number, rows in enumerate(methods):
        if usual and not rows.strata:
            with suppress(WsitoolsError):  # They lack the column, which is flagged.
                methods[number] = rows.stratified(usual)
    return methods


def sort_into_cohorts(
    methods: Sequence[MethodRows], method: str | None, of_model: str | None
) -> list[ScoredCohort]:
    """Development first. Methods of one role that share most of their patients are one cohort.

    The report is about `method`, or else the method of the model, or else the most usual one.
    """
    found: list[tuple[str, list[MethodRows]]] = []
    for rows in methods:
        role = DEVELOPMENT if rows.is_out_of_fold() else VALIDATION
        role = TRAINING if seen_patients(rows) else role
        alike = (own for kind, own in found if kind == role and _mostly_shared(own[0], rows))
        if (own := next(alike, None)) is None:
            found.append((role, own := []))
        own.append(rows)
    if len(found) > MAX_COHORTS:
        raise WsitoolsError(
            f"these tables hold {len(found)} cohorts, and a report takes at most {MAX_COHORTS};"
            " give fewer, or join tables of one method"
        )
    found.sort(key=lambda each: (DEVELOPMENT, TRAINING, VALIDATION).index(each[0]))
    named = [_named_plainly(own) for _, own in found]
    chosen = method or _usual_method(named, of_model)
    if not any(rows.method == chosen for own in named for rows in own):
        held = list(dict.fromkeys(rows.method for own in named for rows in own))
        raise UsageError(
            f"--method {method} is not in these tables, which have {examples(held, 8)}"
        )
    roles = [role for role, _ in found]
    names = _cohort_names(roles, [own[0] for own in named])
    return [_cohort(*each, chosen) for each in zip(names, roles, named, strict=True)]


def patient_flow(
    cohort: ScoredCohort, cohorts: Sequence[ScoredCohort], covariates: Sequence[Variable]
) -> list[FlowStage]:
    """From everyone in the tables to those who have all the covariates."""
    labels, scored = cohort.rows.labels, cohort.rows.table.rows.keys()
    absent = labels.rows.keys() - scored
    elsewhere = {p for each in cohorts if each.rows.labels is labels for p in each.rows.table.rows}
    unscored = [("in another cohort", len(absent & elsewhere))]
    # A fault in the row of a patient who takes no part must not stop the report.
    with suppress(WsitoolsError):
        unscored += [(each.reason, each.count) for each in labels.exclusions(absent - elsewhere)]
    unscored.append(("no slide, or no risk", len(absent) - sum(count for _, count in unscored)))
    excluded = [(each.reason, each.count) for each in labels.exclusions(scored)]
    labelled = len(scored) - sum(count for _, count in excluded)
    empty = " or ".join(filter(None, ["risk", cohort.rows.strata]))
    excluded.append((f"{empty} left empty", labelled - len(cohort.rows.patients)))
    names = {name.casefold() for name in (*labels.rows, *scored)}
    for reason, _ in (*unscored, *excluded):  # A column of full names or record numbers
        if (column := reason.partition("=")[0].rstrip("!")) in labels.sheet:
            cells = set(labels.sheet.text(column))
            names |= {cell.casefold() for cell in cells if 2 * len(cells) > len(labels.rows)}

    died = cohort.rows.outcomes.event
    complete, lacking = np.ones(len(died), bool), []
    for covariate in covariates:
        lacking.append((f"no {covariate.name} recorded", int((complete & ~covariate.known).sum())))
        complete &= covariate.known
    listed = "listed" if scored - labels.rows.keys() else "in the clinical table"
    stages = [
        FlowStage(listed, len(absent) + len(scored), _tidied(unscored, names)),
        FlowStage("in the risk table", len(scored), _tidied(excluded, names)),
    ]
    stages = [stage for stage in stages if stage.excluded]
    stages.append(FlowStage("analysed", len(died), _tidied(lacking, names), int(died.sum())))
    if not complete.all():
        patients, events = int(complete.sum()), int(died[complete].sum())
        stages.append(FlowStage("in the multivariable model", patients, [], events))
    return stages


def _tidied(reasons: list[tuple[str, int]], names: set[str]) -> list[tuple[str, int]]:
    """Without the empty ones, or the names that a --where lists."""
    counts: Counter[str] = Counter()
    for reason, count in reasons:
        values = [value.strip().casefold() for value in reason.partition("=")[2].split(",")]
        has_names = names.intersection(values) and not {"<", ">"}.intersection(reason)
        counts["left out by name" if has_names else reason] += count
    return [(reason, count) for reason, count in counts.items() if count]


def _identities(rows: MethodRows) -> set[tuple[str, float]]:
    """Two hospitals may both number their patients from 1, so the time must agree too."""
    return set(zip(rows.patients.tolist(), rows.outcomes.time.tolist(), strict=True))


def _mostly_shared(one: MethodRows, other: MethodRows) -> bool:
    smaller = min(len(one.patients), len(other.patients))
    return 2 * len(_identities(one) & _identities(other)) > smaller


def _named_plainly(methods: list[MethodRows]) -> list[MethodRows]:
    """A method is named by its file only where one cohort has it twice."""
    plain = [rows.method.removesuffix(f" ({rows.table.sheet.name})") for rows in methods]
    return [
        replace(rows, method=f"{name} ({_file_name(rows)})" if plain.count(name) > 1 else name)
        for rows, name in zip(methods, plain, strict=True)
    ]


def method_in(label: str) -> str:
    """Such as meanfeature, for meanfeature/rsf+age."""
    return re.split(r"[/+ ]", label)[0]


def _usual_method(cohorts: list[list[MethodRows]], of_model: str | None) -> str:
    """The first of those that the most cohorts have, but the clinical model only if it is alone."""
    counts = Counter(rows.method for methods in cohorts for rows in methods)

    def preference(label: str) -> tuple[bool, bool, int]:
        return method_in(label) == of_model, method_in(label) != "clinical", counts[label]

    return max(counts, key=preference)


def _cohort_names(roles: list[str], methods: list[MethodRows]) -> list[str]:
    names = [
        f"{role} ({PurePath(_file_name(rows)).stem})"
        if roles.count(role) > 1 and not rows.table.sheet.name.startswith(DATAFRAME)
        else role
        for role, rows in zip(roles, methods, strict=True)
    ]
    return [
        f"{role} {roles[: index + 1].count(role)}" if names.count(name) > 1 else name
        for index, (role, name) in enumerate(zip(roles, names, strict=True))
    ]


def _cohort(name: str, role: str, methods: list[MethodRows], chosen: str) -> ScoredCohort:
    wanted = (
        chosen if any(rows.method == chosen for rows in methods) else _usual_method([methods], None)
    )
    rows = next(rows for rows in methods if rows.method == wanted)
    found = rows.with_survival()
    others = [other.with_survival() for other in methods if other is not rows]
    kept = np.isin(rows.patients, found.patients)
    rows = replace(rows, patients=rows.patients[kept], outcomes=rows.outcomes[kept])
    return ScoredCohort(name, role, rows, found, others)


def _file_name(rows: MethodRows) -> str:
    return PurePath(rows.table.sheet.name).name
