"""The report's tables. Each holds numbers, and is shown both on the page and as CSV."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from wsitools.evaluation.wording import interval_text, number_text, p_number, p_text
from wsitools.files.output import Rows, rounded
from wsitools.reporting.report.results import BASELINE, THRESHOLDS, Results
from wsitools.reporting.report.vocabulary import Vocabulary, listed
from wsitools.survival.calibration import Calibration
from wsitools.survival.kaplan_meier import kaplan_meier
from wsitools.survival.outcomes import Outcomes
from wsitools.survival.regression import FEWEST_EVENTS, Term, Variable
from wsitools.survival.uncertainty import Estimate

_MOST_LEVELS, _MOST_ACROSS = 12, 8
_MISSING = "not recorded"


class Column(NamedTuple):
    name: str
    """In the CSV, where an estimate adds NAME_low and NAME_high."""
    heading: str = ""
    """On the page, which leaves out a column without one."""
    form: str = ""
    """A format for numbers, or p for a p-value."""
    group: str = ""
    """A heading over several columns."""

    def text(self, cell: Any) -> str:
        if isinstance(cell, Estimate):
            return interval_text(cell, self.form)
        if isinstance(cell, float):
            if self.form == "p":
                return p_number(cell)
            return "" if math.isnan(cell) else format(cell, self.form).replace("-", "−")
        return "" if cell is None else str(cell)


class PageRow(NamedTuple):
    cells: dict[str, Any]
    """By column. On the page, the cohort heads its rows."""
    style: str = ""


@dataclass(frozen=True)
class PageTable:
    columns: list[Column]
    rows: list[PageRow]
    notes: list[str] = field(default_factory=list)

    @property
    def shown(self) -> list[Column]:
        return [column for column in self.columns if column.heading]

    @property
    def column_groups(self) -> list[tuple[str, int]]:
        """Each heading over the shown columns, and how many it spans."""
        return [(name, len(list(own))) for name, own in groupby(c.group for c in self.shown)]

    def as_rows(self) -> Rows:
        flat = [dict(_flattened(row.cells)) for row in self.rows]
        held = {name for row in flat for name in row}
        wanted = (each.name + end for each in self.columns for end in ("", "_low", "_high"))
        rows = Rows([name for name in wanted if name in held])
        rows.add(*([row.get(name) for name in rows.columns] for row in flat))
        return rows


def _flattened(cells: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    for name, cell in cells.items():
        if isinstance(cell, Estimate):
            yield from zip((name, f"{name}_low", f"{name}_high"), rounded(*cell[:3]), strict=True)
        else:
            yield name, rounded(cell)[0] if isinstance(cell, float) else cell


def make_tables(
    results: Sequence[Results], words: Vocabulary, bootstraps: int
) -> dict[str, PageTable]:
    """By the name of its CSV file. A table without rows is left out."""
    tables = {
        "flow": _flow(results),
        "baseline": _baseline(results, words),
        "discrimination": _discrimination(results, words, bootstraps),
        "calibration": _calibration(results, words),
        "calibration_groups": _plain(_calibration_groups(results)),
        "decision_curves": _plain(_decision_curves(results)),
        "risk_groups": _risk_groups(results, words),
        "cox": _cox(results, words),
        "subgroups": _plain(_subgroups(results)),
        "hospitals": _hospitals(results, words),
    }
    return {name: table for name, table in tables.items() if table.rows}


def _plain(rows: Iterable[dict[str, Any]]) -> PageTable:
    """The numbers behind a figure."""
    found = list(map(PageRow, rows))
    return PageTable([Column(name) for row in found[:1] for name in row.cells], found)


def _flow(results: Sequence[Results]) -> PageTable:
    return _plain(
        {"cohort": each.name, "step": step, "patients": count}
        for each in results
        for stage in each.flow
        for step, count in [
            (stage.name, stage.patients),
            *((f"excluded: {reason}", count) for reason, count in stage.excluded),
        ]
    )


def _baseline(results: Sequence[Results], words: Vocabulary) -> PageTable:
    """Cohorts stand side by side or, where a page is too narrow for that, one under another."""
    stacked = sum(1 + len(each.comparison.groups) for each in results) > _MOST_ACROSS
    columns = [Column("cohort"), Column("characteristic", " "), Column("level")]
    rows: list[PageRow] = []
    for block in [[each] for each in results] if stacked else [list(results)]:
        cells: dict[tuple[str, str], dict[str, str]] = {}
        for each in block:
            groups = {"All": np.ones(len(each.risk_group), bool)}
            for group in each.comparison.groups:
                groups[words.group(group.name)] = each.risk_group == group.name
            for heading, members in groups.items():
                beside = Column(f"{each.name}: {heading}", heading, group=each.name)
                columns.append(column := Column(heading, heading) if stacked else beside)
                for key, text in _characteristics(each, members, words):
                    cells.setdefault(key, {})[column.name] = text
        rows += _characteristic_rows(cells, {"cohort": block[0].name} if stacked else {})
    note = "Counts (%), or medians (first to third quartile). Follow-up is by reverse Kaplan-Meier."
    return PageTable(list(dict.fromkeys(columns)), rows, [note])


def _characteristic_rows(
    cells: dict[tuple[str, str], dict[str, str]], shared: dict[str, str]
) -> Iterator[PageRow]:
    """`cells` are by characteristic and level, and then by column."""
    for name in dict.fromkeys(name for name, _ in cells):
        levels = sorted((level for own, level in cells if own == name), key=_MISSING.__eq__)
        if "" not in levels:
            yield PageRow({**shared, "characteristic": name})
        for level in levels:
            if level != _MISSING or set(cells[name, level].values()) != {"0"}:
                own = {**shared, "characteristic": name, "level": level, **cells[name, level]}
                yield PageRow(own, "level" if level else "")


def _characteristics(
    results: Results, members: np.ndarray, words: Vocabulary
) -> Iterator[tuple[tuple[str, str], str]]:
    outcomes = results.cohort.rows.outcomes[members]
    yield ("Patients", ""), str(len(outcomes))
    yield (words.events.capitalize(), ""), _share(outcomes.event.sum(), len(outcomes))
    yield (f"Median follow-up{words.in_unit}", ""), words.bare_time(median_follow_up(outcomes))
    for variable in results.characteristics:
        name = words.column(variable.name)
        yield from (((name, level), text) for level, text in _described(variable[members]))


def median_follow_up(outcomes: Outcomes) -> float:
    """By reverse Kaplan-Meier; NaN where too few are censored."""
    return kaplan_meier(Outcomes(outcomes.time, ~outcomes.event)).median()


def _described(variable: Variable) -> Iterator[tuple[str, str]]:
    known = variable.values[variable.known]
    if len(variable.levels) > _MOST_LEVELS:
        yield "", f"{len(np.unique(known))} values"
    elif variable.levels:
        for level, members in zip(variable.levels, variable.members(), strict=True):
            yield level, _share(members.sum(), len(known))
    elif len(known):
        low, median, high = map(number_text, np.quantile(known, [0.25, 0.5, 0.75]))
        yield "", f"{median} ({low}{' to ' if known.min() < 0 else '–'}{high})"
    yield _MISSING, str(len(variable.values) - len(known))


def _share(count: int, total: int) -> str:
    return f"{count} ({count / total:.0%})" if total else "0"


def _discrimination(results: Sequence[Results], words: Vocabulary, bootstraps: int) -> PageTable:
    horizons = list(dict.fromkeys(each.horizon for each in results[0].evaluations))
    rows = []
    for each in results:
        by_method: dict[str, dict[str, Any]] = {}
        for scored in each.evaluations:
            cells = by_method.setdefault(scored.method, {"cohort": each.name})
            cells |= {"method": scored.method, "c_index": scored.overall.c_index}
            cells |= {"patients": scored.overall.patients, "events": scored.overall.events}
            cells[f"auc_{words.suffix(scored.horizon)}"] = scored.overall.auc
            if not math.isnan(scored.difference.value):
                cells |= {
                    "difference": scored.difference,
                    "difference_p": scored.difference.p_value,
                }
        main = each.cohort.rows.method
        rows += [PageRow(cells, "main" * (name == main)) for name, cells in by_method.items()]
    columns = [Column("cohort"), Column("method", "Model"), Column("patients"), Column("events")]
    columns.append(Column("c_index", "C-index", ".3f"))
    notes = ["With 95% intervals. A C-index or AUC of 0.5 is chance, and 1 is perfect."]
    if any("difference" in row.cells for row in rows):
        against = "baseline" if results[0].baseline_source else "first"
        columns.append(Column("difference", f"Difference from {against}", "+.3f"))
        columns.append(Column("difference_p", "p", "p"))
        notes.append(f"P-values come from resampling, and stop at {2 / (bootstraps + 1):.1g}.")
    columns += [
        Column(f"auc_{words.suffix(at)}", f"AUC, {words.time(at)}", ".2f") for at in horizons
    ]
    if results[0].baseline_source:
        covariates = listed(results[0].cox.adjusted_for)
        notes.append(f"The {BASELINE.lower()} is a Cox model of {covariates}.")
        notes += dict.fromkeys(map(_baseline_note, results))
    for each in results:
        if not math.isnan(p_value := each.cohort.rows.permutation_p(each.cohort.predictions)):
            notes.append(f"In {each.name}, the permutation test gives {p_text(p_value)}.")
    return PageTable(columns, rows, [*notes, *_strata_notes(results, "C-indices and AUCs")])


def _strata_notes(results: Sequence[Results], figures: str) -> list[str]:
    return [
        f"In {each.cohort.phrase}, {figures} are stratified by {each.cohort.rows.strata}."
        for each in results
        if each.cohort.rows.strata
    ]


def _baseline_note(results: Results) -> str:
    if results.baseline_source is None or results.baseline_source is results.cohort:
        return f"In {results.cohort.phrase} it is cross-validated."
    return f"For validation it is fitted on {results.baseline_source.phrase}."


def _calibration(results: Sequence[Results], words: Vocabulary) -> PageTable:
    rows = []
    for each in results:
        for absolute in each.absolute:
            horizon = absolute.evaluation.horizon
            figures = absolute.evaluation.overall.calibration or Calibration()
            cells = {"cohort": each.name, "at": words.time(horizon), "horizon": horizon}
            rows.append(PageRow(cells | vars(figures) | {"calibration_slope": figures.slope}))
    columns = [
        *(Column("cohort"), Column("at", "At"), Column("horizon")),
        Column("observed_over_expected", "Observed / expected", ".2f"),
        Column("calibration_slope", "Calibration slope", ".2f"),
        Column("brier", "Brier score", ".3f"),
        Column("brier_gain", "Gain over Kaplan-Meier", "+.0%"),
    ]
    note = (
        "With 95% intervals. Observed / expected and the slope should be 1; a slope under 1 means"
        " predictions that are too extreme. The gain is the share by which the Brier score is lower"
        " than that of one Kaplan-Meier estimate for everyone."
    )
    return PageTable(columns, rows, [note])


def _calibration_groups(results: Sequence[Results]) -> Iterator[dict[str, Any]]:
    for each in results:
        for absolute in each.absolute:
            where = {"cohort": each.name, "horizon": absolute.evaluation.horizon}
            yield from (where | group._asdict() for group in absolute.groups)


def _decision_curves(results: Sequence[Results]) -> Iterator[dict[str, Any]]:
    for each in results:
        for absolute in each.absolute:
            where = {"cohort": each.name, "horizon": absolute.evaluation.horizon}
            for strategy, benefits in absolute.net_benefit.items():
                for threshold, benefit in zip(THRESHOLDS, benefits, strict=True):
                    own = {"strategy": strategy, "threshold": threshold, "net_benefit": benefit}
                    yield where | own


def _risk_groups(results: Sequence[Results], words: Vocabulary) -> PageTable:
    horizons = list(dict.fromkeys(each.horizon for each in results[0].evaluations))
    rows, notes = [], ["With 95% intervals."]
    for each in results:
        for index, group in enumerate(each.comparison.groups):
            cells: dict[str, Any] = {"cohort": each.name, "group": words.group(group.name)}
            cells |= {"patients": group.patients, "events": group.events}
            cells |= {
                f"survival_{words.suffix(at)}": group.curve.survival_at(at) for at in horizons
            }
            cells["hazard_ratio"] = group.hazard_ratio if index else "reference"
            if index:
                gained = group.restricted_mean_difference
                cells["rmst_difference"] = Estimate(*map(words.scale.shown, gained[:3]))
                cells |= {"logrank_p": each.comparison.p_value, "ph_p": each.comparison.ph_p}
            rows.append(PageRow(cells))
    ends = listed(dict.fromkeys(words.time(each.comparison.horizon) for each in results))
    notes.append(f"RMST is the restricted mean survival time, up to {ends}.")
    notes += _strata_notes(results, "hazard ratios and tests")
    columns = [
        *(Column("cohort"), Column("group", "Group"), Column("patients", "Patients")),
        Column("events", words.events.capitalize()),
        *(
            Column(f"survival_{words.suffix(at)}", f"Survival, {words.time(at)}", ".0%")
            for at in horizons
        ),
        Column("hazard_ratio", "Hazard ratio", ".2f"),
        Column("rmst_difference", f"RMST difference{words.in_unit}", "+.2f"),
        *(Column("logrank_p"), Column("ph_p")),
    ]
    return PageTable(columns, rows, notes)


def _cox(results: Sequence[Results], words: Vocabulary) -> PageTable:
    rows = []
    notes = ["With 95% intervals. PH is the test of proportional hazards, of the whole variable."]
    notes += _strata_notes(results, "the models")
    adjusted = bool(results[0].cox.covariates)
    for each in results:
        for term in each.cox.terms:
            name = words.column(term.variable.name)
            cells = {"cohort": each.name, "term": f"{name}, per {term.per}", **_ratios(term)}
            if term.is_reference:
                rows.append(PageRow({"cohort": each.name, "term": name, "ph_p": term.ph_p}))
                cells |= dict.fromkeys(("hazard_ratio", "adjusted_hazard_ratio"), "reference")
            cells |= {"term": name, "level": term.level} if term.level else {"ph_p": term.ph_p}
            rows.append(
                PageRow(cells, "level" if term.level else "main" * (term is each.cox.feature[0]))
            )
        if adjusted:
            risk, test = each.cox.feature[0], each.cox.added
            notes.append(
                f"{each.name}: the multivariable model has {risk.adjusted_patients} patients and"
                f" {risk.adjusted_events} {words.events}; the likelihood-ratio test of what the"
                f" risk adds gives {p_text(test.p_value)}."
            )
    columns = [Column("cohort"), Column("term", "Term"), Column("level")]
    columns += [Column("patients", "Patients"), Column("events", words.events.capitalize())]
    alone = "Univariable" * adjusted
    columns += [Column("hazard_ratio", "Hazard ratio", ".2f", alone), Column("p", "p", "p", alone)]
    if adjusted:
        columns.append(Column("adjusted_hazard_ratio", "Hazard ratio", ".2f", "Multivariable"))
        columns.append(Column("adjusted_p", "p", "p", "Multivariable"))
    return PageTable([*columns, Column("ph_p", "PH p", "p")], rows, notes)


def _subgroups(results: Sequence[Results]) -> Iterator[dict[str, Any]]:
    for each in results:
        for subgroups in each.cox.subgroups:
            test = {"interaction_p": subgroups.interaction.p_value}
            for name, [term] in subgroups.terms.items():
                where = {"cohort": each.name, "by": subgroups.by, "subgroup": name}
                yield where | _ratios(term) | test


def _hospitals(results: Sequence[Results], words: Vocabulary) -> PageTable:
    rows = [
        PageRow({"cohort": each.name, **own._asdict()})
        for each in results
        for own in each.hospitals
    ]
    columns = [
        *(Column("cohort"), Column("hospital", "Hospital"), Column("patients", "Patients")),
        Column("events", words.events.capitalize()),
        Column("mean_risk", "Mean risk, SD", "+.2f"),
        Column("c_index", "C-index", ".2f"),
    ]
    note = (
        f"Hospitals with fewer than {FEWEST_EVENTS} {words.events} are taken together. The mean"
        " risk is in standard deviations from the cohort's. The C-index compares patients of one"
        " hospital only, so a model that has learned to tell hospitals apart gains nothing in it."
    )
    return PageTable(columns, rows, [note])


def _ratios(term: Term) -> dict[str, Any]:
    return {
        "patients": term.patients,
        "events": term.events,
        "hazard_ratio": term.hazard_ratio,
        "p": term.hazard_ratio.p_value,
        "adjusted_hazard_ratio": term.adjusted,
        "adjusted_p": term.adjusted.p_value,
    }
