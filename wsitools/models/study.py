"""What `train` and `crossval` start from: methods, a cohort and its outcomes."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any

import numpy as np

from wsitools.cohort.cohort import Cohort, Patient
from wsitools.cohort.feature_tables import areas_edition, shared_feature_columns, sheet_patients
from wsitools.cohort.guards import copied_row, copied_slide, fuller_recipe, refuse_mix
from wsitools.cohort.labels import LABEL_OPTIONS, LabelColumns, Labels, read_labels
from wsitools.cohort.outcome_leaks import refuse_endpoints, refuse_outcome_copies
from wsitools.cohort.patients import PATIENTS, read_patients, tumour_patients
from wsitools.cohort.slides import PatientReader, slides_by_patient
from wsitools.errors import Failures, UsageError, WsitoolsError
from wsitools.files.headers import column_key
from wsitools.files.output import Output, refuse_overwriting
from wsitools.files.sheets import examples, read_sheet
from wsitools.files.tables import Recipe
from wsitools.models.auxiliary import Auxiliary
from wsitools.models.heads import DEFAULT_HEAD, HEADS
from wsitools.models.methods import METHODS
from wsitools.models.model import Model
from wsitools.models.prior import Prior
from wsitools.models.selection import (
    METHOD_OPTIONS,
    WITH_HEADS,
    ChosenMethod,
    choose_methods,
    paper_value,
)
from wsitools.options import Option, flag, under
from wsitools.stages.areafeat import AREA_FEATURES
from wsitools.stages.recipes import contradiction
from wsitools.stages.settings import DEFAULTS, STAGE_OPTIONS, Settings
from wsitools.stages.sources import Inputs, SlideInput, is_sheet, patient_sources
from wsitools.survival.outcomes import Outcomes

log = logging.getLogger(__name__)

_MODEL_OPTIONS = under(
    "Model",
    Option(
        "method",
        str,
        f"{', '.join(METHODS)}.",
        "NAME",
        default_text="deepattnmisl; table for a CSV",
        choices=tuple(METHODS),
        is_list=True,
    ),
    Option(
        "head",
        str,
        f"For {WITH_HEADS}: {', '.join(HEADS)}.",
        "NAME",
        default_text=DEFAULT_HEAD,
        choices=tuple(HEADS),
        is_list=True,
    ),
    Option(
        "covariates",
        str,
        "Columns of --labels to add, unpenalised. Text becomes categories.",
        "COLUMN,...",
        is_list=True,
    ),
    Option(
        "auxiliary",
        str,
        "Columns of --labels, such as age,stage, that teach the model in training. Prediction"
        " does not need them.",
        "COLUMN,...",
        is_list=True,
    ),
    Option(
        "prior",
        object,
        "Start from this model, trained on other patients with the same encoder.",
        "MODEL.npz",
    ),
    Option(
        "new_patients",
        bool,
        "These are other people, though they share names or numbers with the prior's patients.",
    ),
    Option(
        "strata",
        str,
        "Compare patients only with those who agree in this column, such as cancer or site.",
        "COLUMN",
    ),
    Option(
        "columns",
        str,
        "The features of the method table.",
        "COLUMN,...",
        default_text="the numeric ones, less identifiers and outcomes",
        is_list=True,
    ),
    Option("one_slide", bool, "Draw one slide a patient, in place of pooling them."),
    Option("paper", bool, "Take the paper's tiles, encoder and training options as the defaults."),
)
STUDY_OPTIONS = (
    *_MODEL_OPTIONS,
    *LABEL_OPTIONS,
    *under("Labels", PATIENTS),
    *METHOD_OPTIONS.values(),
    *STAGE_OPTIONS,
)


@dataclass(frozen=True)
class Study:
    methods: list[ChosenMethod]
    cohort: Cohort
    outcomes: Outcomes
    labels: Labels
    one_slide: bool
    auxiliary: Auxiliary
    prior: Model | None
    strata: str | None
    """The column of the labels that gave those of `outcomes`."""
    areas_edition: str
    """Of a feature table with areas."""

    def copy(self) -> str | None:
        """Says which two patients have the same input, if any do."""
        return copied_slide(self.cohort) or copied_row(self.cohort)


def read_study(
    inputs: "Inputs | None",
    output: Output,
    options: Mapping[str, Any],
    failures: Failures,
    reserved: Sequence[str] = (),
) -> Study:
    """`reserved` are further columns of the labels that are needed, and must not be features."""
    # Wrong usage and wrong columns are told first, before any wait for input.
    methods = choose_methods(options["method"], options) if options.get("method") else []
    covariates, auxiliary = options.get("covariates", ()), options.get("auxiliary", ())
    strata = [options["strata"]] if "strata" in options else []
    _refuse_two_roles(covariates, auxiliary, strata)
    reserved = [*covariates, *auxiliary, *strata, *reserved]
    labels = _read_labels(options, reserved)
    refuse_endpoints([*covariates, *auxiliary, *strata, *options.get("columns", ())])
    prior = Prior.read(options["prior"]) if "prior" in options else None
    found = patient_sources(inputs, failures, optional=options.get("method") == ("clinical",))
    refuse_overwriting(output, [*found, *map(options.get, ("labels", "patients", "prior"))])
    from_sheets = bool(found) and is_sheet(found[0])
    methods = methods or choose_methods(["table" if from_sheets else "deepattnmisl"], options)
    if prior:
        prior.check_methods(methods)
    by_paper = options.get("paper") and paper_value(methods, "one_slide")
    one_slide = bool(options.get("one_slide") or by_paper)

    columns: list[str] = []
    edition = ""
    if from_sheets:
        patients, columns, edition = _from_sheets(found, methods, options, labels, reserved)
        named, outcomes = labels.match([patient.name for patient in patients], "row of features")
    elif not found:
        named, outcomes = labels.match(labels.rows)
        patients = [Patient(name) for name in named]
    elif any(chosen.name == "table" for chosen in methods):
        raise UsageError("the method table takes a CSV; for tile features, try meanfeature")
    else:
        slides = slides_by_patient(found, labels, failures)
        if all(slide.opened is None for theirs in slides.values() for slide in theirs):
            raise WsitoolsError("there is no input left to learn from")
        failures.stop_before_fitting()  # Already, if it spares hours of embedding.
        named, outcomes = labels.match(slides)
        labelled = {name: slides[name] for name in named}
        patients = _from_slides(labelled, methods, options, one_slide, failures, prior)

    failures.stop_before_fitting()
    needs_input = bool(columns or (found and not from_sheets))
    patients, outcomes = _usable(patients, named, outcomes, needs_input)
    named = [patient.name for patient in patients]
    clinical, teaching = labels.covariates(covariates, named), labels.covariates(auxiliary, named)
    cohort = Cohort(patients, Settings.of(options), columns, clinical)
    truths = [outcomes]
    if labels.censor_at is not None:
        truths.append(labels.uncensored(named))
    refuse_outcome_copies(clinical | teaching | labels.covariates(strata, named), *truths)
    if columns:
        features = np.array([patient.mean_values() for patient in patients])
        refuse_outcome_copies(dict(zip(columns, features.T, strict=True)), *truths)
    methods = [replace(chosen, from_tables=_held_clustering(cohort)) for chosen in methods]
    if strata:
        outcomes = _stratified(outcomes, labels, options["strata"], named)
    if prior:
        prior.check_cohort(cohort, labels.slides_by_patient(), options.get("new_patients", False))
        cohort = prior.model.guiding(cohort)
    model = prior.model if prior else None
    return Study(
        methods,
        cohort,
        outcomes,
        labels,
        one_slide,
        teaching,
        model,
        options.get("strata"),
        edition,
    )


def filled_values(labels: Labels, column: str, patients: Sequence[str]) -> list[str]:
    """Of a column that every patient must have."""
    values = labels.values(column, patients)
    if lacking := [name for name, value in zip(patients, values, strict=True) if not value]:
        raise WsitoolsError(
            f"{len(lacking)} patients have no {column} ({examples(lacking)}); fill it in"
        )
    return values


def _refuse_two_roles(
    covariates: Sequence[str], auxiliary: Sequence[str], strata: Sequence[str]
) -> None:
    if "" in strata:  # As from an unset shell variable.
        raise UsageError("--strata is empty; give it a column, or leave it out")
    roles = {"covariates": covariates, "auxiliary": auxiliary, "strata": strata}
    for one, other in combinations(roles, 2):
        for column in roles[one]:
            if column_key(column) in map(column_key, roles[other]):
                raise UsageError(f"{column} is in both --{one} and --{other}; keep it in one")


def _stratified(
    outcomes: Outcomes, labels: Labels, column: str, patients: Sequence[str]
) -> Outcomes:
    outcomes = Outcomes(outcomes.time, outcomes.event, filled_values(labels, column, patients))
    if len(strata := outcomes.by_stratum()) > max(1, len(outcomes) / 2):
        raise WsitoolsError(
            f"{column} has {len(strata)} values among {len(outcomes)} patients, which leaves too"
            " few to compare; give --strata a column of categories"
        )
    return outcomes


def _read_labels(options: Mapping[str, Any], needed: Sequence[str]) -> Labels:
    if "labels" not in options:
        raise UsageError("outcomes are needed; give --labels TABLE with patient, time and event")
    labels = read_labels(options["labels"], LabelColumns.of(options))
    if "patients" in options:
        column = options.get("patient_col")
        labels.add_slides(read_patients(options["patients"], column, if_present=True))
    for column in needed:
        if column_key(column) != "site":  # Barcodes may give it.
            labels.sheet.names(labels.column(column))
    return labels


def _usable(
    patients: Sequence[Patient], named: Sequence[str], outcomes: Outcomes, needs_input: bool
) -> tuple[list[Patient], Outcomes]:
    """The patients who are `named` and have something to learn from, with their outcomes."""
    by_name = {patient.name: patient for patient in patients}
    empty = [name for name in named if needs_input and name in by_name and by_name[name].is_empty]
    if empty:
        log.warning(
            "left out %d patients without tissue or values: %s", len(empty), examples(empty)
        )
    kept = by_name.keys() - set(empty)
    rows = np.flatnonzero([name in kept for name in named])
    if len(rows) == 0:
        raise WsitoolsError("no patient with a label is left; see the lines above")
    return [by_name[named[row]] for row in rows.tolist()], outcomes[rows]


def _from_sheets(
    found: Sequence[Any],
    methods: Sequence[ChosenMethod],
    options: Mapping[str, Any],
    labels: Labels,
    reserved: Sequence[str],
) -> tuple[list[Patient], list[str], str]:
    names = [chosen.name for chosen in methods]
    for name in names:
        if METHODS[name].stages and name != "areas":
            raise UsageError(f"{name} takes slides or tile tables; a CSV is for table and areas")
    if unused := Settings.of(options).unused([]) or (options.get("one_slide") and ["one_slide"]):
        raise UsageError(f"{flag(unused[0])} does nothing for a CSV; leave it out")
    sheets = [read_sheet(source, options.get("columns", ())) for source in found]
    owners = [tumour_patients(sheet, labels, options.get("patient_col")) for sheet in sheets]
    columns = list(AREA_FEATURES) if "areas" in names else []
    if "table" in names:
        taken = [*",".join(LabelColumns.of(options).named()).split(","), *reserved]
        taken += map(labels.column, reserved)
        if sheets[0].columns == labels.sheet.columns:  # One table holds both.
            taken += labels.outcome_columns
        columns = list(options.get("columns") or shared_feature_columns(sheets, taken))
        if "areas" in names and set(map(column_key, AREA_FEATURES)) - set(map(column_key, columns)):
            raise UsageError("areas needs the five area features among the columns; run it alone")
    return sheet_patients(sheets, owners, columns), columns, areas_edition(sheets, columns)


def _from_slides(
    slides: Mapping[str, Sequence[SlideInput]],
    methods: Sequence[ChosenMethod],
    options: Mapping[str, Any],
    one_slide: bool,
    failures: Failures,
    prior: Prior | None,
) -> list[Patient]:
    stages = [s for s in DEFAULTS if any(s in chosen.method.stages for chosen in methods)]
    paper = _paper_recipe(methods, stages, options) if options.get("paper") else {}
    reader = PatientReader(stages, Settings.of(options), one_slide, failures, paper, keeps_all=True)
    reader.needs_pixels = any(chosen.method.reads_pixels for chosen in methods)
    patients, first = [], None
    for patient in reader.read(slides):
        for table in patient.tables:
            refuse_mix(table, first or table, stages)
            if prior:
                prior.check_table(table)
            first = fuller_recipe(first, table)
        patients.append(patient)
    departures = (contradiction(first.recipe.get(s, {}), paper[s]) for s in paper if first)
    if how := next(filter(None, departures), None):
        log.warning("the tables differ from the paper's, and are used as they are: %s", how)
    return patients


def _paper_recipe(
    methods: Sequence[ChosenMethod], stages: Sequence[str], options: Mapping[str, Any]
) -> Recipe:
    return {
        stage: {
            name: value
            for name in DEFAULTS[stage]
            if name not in options and (value := paper_value(methods, name)) is not None
        }
        for stage in stages
    }


def _held_clustering(cohort: Cohort) -> dict[str, Any]:
    """The number of clusters and the algorithm, if all the clustered tables agree on them."""
    recipes = (t.recipe.get("cluster") for patient in cohort.patients for t in patient.tables)
    held = {(recipe["k"], recipe["algorithm"]) for recipe in recipes if recipe}
    return dict(zip(("clusters", "algorithm"), held.pop(), strict=True)) if len(held) == 1 else {}
