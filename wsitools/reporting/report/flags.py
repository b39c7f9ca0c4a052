"""Results that a reader should know of before quoting any number, each as a plain sentence."""

from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from wsitools.evaluation.flags import flags_of
from wsitools.evaluation.scores import CHANCE
from wsitools.evaluation.wording import interval_text, p_text
from wsitools.reporting.report.cohorts import DEVELOPMENT, TRAINING, VALIDATION, method_in
from wsitools.reporting.report.references import METHODS
from wsitools.reporting.report.results import Results
from wsitools.reporting.report.vocabulary import Vocabulary, listed
from wsitools.survival.comparison import HIGH, LOW

if TYPE_CHECKING:
    from wsitools.models.model import Model

LEVEL = 0.05
# For checks that are made many times over, so that one would fail by chance alone.
STRICT_LEVEL = 0.01
FEWEST_EVENTS, EVENTS_A_COEFFICIENT = 100, 10
MOST_INCOMPLETE = 0.1


class Flag(NamedTuple):
    cohort: str
    """Empty for the study as a whole."""
    text: str
    section: str
    """The id of the part of the page that shows it."""


def find_flags(results: Sequence[Results], words: Vocabulary, model: "Model | None") -> list[Flag]:
    flags = [Flag("", text, "patients") for text in _design(results, model)]
    for each in results:
        by_section = [
            ("methods", _other_model(each, words, model)),
            ("patients", _unfamiliar(each, model)),
            ("discrimination", _discrimination(each, results)),
            ("groups", flags_of(each.comparison)),
            ("calibration", _calibration(each, words)),
            ("cox", _cox(each, words)),
            ("subgroups", _subgroups(each)),
            ("patients", _numbers(each, words)),
        ]
        flags += [Flag(each.name, text, section) for section, own in by_section for text in own]
    return flags


def _design(results: Sequence[Results], model: "Model | None") -> Iterator[str]:
    used = [*(each.cohort.rows.strata for each in results), model and model.outcome.get("strata")]
    strata = next(filter(None, used), None)
    for each in results:
        if each.cohort.role == TRAINING:
            seen = f"The model was trained on patients of {each.cohort.phrase}"
            yield f"{seen}, so those results are too good."
        if strata and not each.cohort.rows.strata:
            yield (
                f"The risks compare only within each {strata}, but this page pools them in"
                f" {each.cohort.phrase}, which lacks that column. Add it to the clinical table."
            )
    for one, other in combinations(results, 2):
        if shared := one.cohort.shares(other.cohort):
            yield (
                f"{one.name} and {other.name} share {shared} patients, so neither is an independent"
                " check of the other."
            )
    if len({each.cohort.rows.method for each in results}) > 1:
        methods = listed(f"{each.cohort.rows.method} in {each.name}" for each in results)
        yield f"The cohorts were scored by methods of different names: {methods}."
    if not any(each.cohort.role == VALIDATION for each in results):
        yield "There is no validation cohort: these results may not hold at another hospital."


def _other_model(results: Results, words: Vocabulary, model: "Model | None") -> Iterator[str]:
    if model is None:
        return
    method, trained_for = method_in(results.cohort.rows.method), model.describe().get("endpoint")
    start = "These risks are not from the model that the methods describe"
    if method in METHODS and method != model.method:
        yield f"{start}: they are from {method}, and it is {model.method}."
    elif _split_elsewhere(results, model.median_risk):
        yield f"{start}: their groups are not split at its median."
    if trained_for and words.endpoint not in (None, trained_for):
        yield f"The model was trained for {trained_for}, but is judged on {words.endpoint}."


def _split_elsewhere(results: Results, median: float) -> bool:
    """A model's own risks are high exactly where they exceed its median."""
    sheet, own = results.cohort.rows.table.sheet, _own_rows(results)
    if "group" not in sheet or "fold" in sheet:
        return False
    risks, groups = sheet.numbers("risk")[own], np.array(sheet.text("group"))[own]
    contradicts = np.where(risks > median, groups == LOW, groups == HIGH)
    return bool((contradicts & ~np.isclose(risks, median, rtol=1e-4, atol=1e-3)).any())


def _unfamiliar(results: Results, model: "Model | None") -> Iterator[str]:
    """As `predict` warns, by the model's own limit."""
    sheet = results.cohort.rows.table.sheet
    limit = model.arrays.get("familiarity.cohort_limit") if model else None
    if limit is None or "distance" not in sheet:
        return
    if (median := np.median(sheet.numbers("distance")[_own_rows(results)])) > limit:
        yield (
            "The input is unlike the training data, as with another stain or scanner: the median"
            f" distance from it is {median:.1f}, where 1 is usual."
        )


def _own_rows(results: Results) -> list[int]:
    rows = results.cohort.rows
    return [row for patient in rows.patients for row in rows.table.rows[patient]]


def _discrimination(results: Results, everyone: Sequence[Results]) -> Iterator[str]:
    c_index, difference = results.evaluation.overall.c_index, results.evaluation.difference
    figure = f"the C-index is {interval_text(c_index)}"
    if c_index.high < CHANCE:
        yield f"Patients with a higher risk did better, not worse: {figure}."
    elif c_index.low <= CHANCE:
        yield f"The risk does not rank patients clearly better than chance: {figure}."
    if results.baseline_source and difference.high < 0:
        baseline = results.evaluations[0].overall.c_index.value
        yield (
            f"The clinical baseline ranks patients better than the risk does: a C-index of"
            f" {baseline:.2f} against {c_index.value:.2f} ({p_text(difference.p_value)})."
        )
    first = everyone[0]
    developed = first.evaluation.overall.c_index.value
    if first.cohort.role == DEVELOPMENT != results.cohort.role and c_index.high < developed:
        start = f"The model does worse than in {first.cohort.phrase}"
        yield f"{start}: {figure}, down from {developed:.2f}."


def _calibration(results: Results, words: Vocabulary) -> Iterator[str]:
    sentences: dict[str, list[str]] = {}
    for absolute in results.absolute:
        if (figures := absolute.evaluation.overall.calibration) is None:
            continue
        ratio, slope = figures.observed_over_expected, figures.slope
        for holds, estimate, start in (
            (ratio.low > 1, ratio, f"There were more {words.events} than predicted"),
            (ratio.high < 1, ratio, f"There were fewer {words.events} than predicted"),
            (slope.high < 1, slope, "The predicted probabilities are too extreme"),
            (slope.low > 1, slope, "The predicted probabilities are too close together"),
        ):
            name = "observed over expected" if estimate is ratio else "the calibration slope"
            if holds:
                own = f"{interval_text(estimate)} at {words.time(absolute.evaluation.horizon)}"
                sentences.setdefault(f"{start}: {name} is", []).append(own)
    yield from (f"{start} {listed(own)}." for start, own in sentences.items())


def _cox(results: Results, words: Vocabulary) -> Iterator[str]:
    table = results.cox
    if table.covariates and table.added.p_value >= LEVEL:
        yield (
            f"The risk is not shown to add anything to {listed(table.adjusted_for)}"
            f" ({p_text(table.added.p_value)})."
        )
    for name, term in {term.variable.name: term for term in table.terms}.items():
        is_risk = term is table.feature[0]
        if term.ph_p < (LEVEL if is_risk else STRICT_LEVEL):
            yield (
                f"The hazard ratio of {'the ' * is_risk}{name} changes over time"
                f" ({p_text(term.ph_p)}), so the one given is an average over this follow-up."
            )
    coefficients = sum(not term.is_reference for term in table.terms)
    events = table.feature[0].adjusted_events
    if table.covariates and events < EVENTS_A_COEFFICIENT * coefficients:
        yield (
            f"The multivariable model has {events} {words.events} for {coefficients} coefficients,"
            f" under {EVENTS_A_COEFFICIENT} for each, so its hazard ratios are unstable."
        )


def _subgroups(results: Results) -> Iterator[str]:
    for subgroups in results.cox.subgroups:
        p_value = subgroups.interaction.p_value
        if p_value < LEVEL / len(results.cox.subgroups):
            by = "hospital" if subgroups.by == results.hospital_column else subgroups.by
            yield f"The risk's hazard ratio differs by {by} (interaction {p_text(p_value)})."


def _numbers(results: Results, words: Vocabulary) -> Iterator[str]:
    risk = results.cox.feature[0]
    if risk.events < FEWEST_EVENTS:
        yield (
            f"There are only {risk.events} {words.events}. With fewer than {FEWEST_EVENTS},"
            " estimates are imprecise, those of calibration most of all."
        )
    if (lacking := risk.patients - risk.adjusted_patients) > MOST_INCOMPLETE * risk.patients:
        yield (
            f"{lacking} of {risk.patients} patients lack a covariate, and the multivariable model"
            " leaves them out, which can bias it."
        )
