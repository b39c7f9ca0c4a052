"""From the inputs of `predict` to a risk for each patient."""

import logging
import os
import sys
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np

from wsitools.cohort.cohort import Cohort, Patient
from wsitools.cohort.conditions import WHERE, chosen_patients
from wsitools.cohort.feature_tables import FIRST_EDITION, areas_edition, sheet_patients
from wsitools.cohort.patients import (
    PATIENT_COL,
    PATIENTS,
    PatientTable,
    read_patients,
    tumour_patients,
)
from wsitools.cohort.slides import PatientReader, slides_by_patient
from wsitools.durations import Duration
from wsitools.errors import Failures, OnFailure, UsageError, WsitoolsError
from wsitools.files.headers import MADE_WITH, RISK_COLUMNS, SEEN, TIME_UNIT, column_key
from wsitools.files.output import (
    OUTPUT,
    SKIP_BAD,
    Output,
    Rows,
    as_dataframe,
    csv_output,
    refuse_overwriting,
)
from wsitools.files.sheets import SheetSource, examples, read_sheet
from wsitools.files.tables import STAGES
from wsitools.models.calibration import AT, horizons, survival, survival_columns
from wsitools.models.fitting import MIN_DEATHS_TO_CALIBRATE, risk_group
from wsitools.models.model import Model, Prediction, load_model
from wsitools.options import Option, flag, takes
from wsitools.stages.cluster import add_clusters
from wsitools.stages.recipes import difference, requested
from wsitools.stages.settings import STAGE_OPTIONS, Settings, spelled_out
from wsitools.stages.sources import Inputs, Source, is_sheet, patient_sources
from wsitools.stages.store import save, table_path
from wsitools.threads import usable_cores

log = logging.getLogger(__name__)

_COLUMNS = (*RISK_COLUMNS, SEEN, "tiles", "distance")
_FEWEST_IN_A_COHORT = 10
_FAR_OUTSIDE = "{} is far outside the training values; check its unit, or give --extrapolate"


@as_dataframe
@takes(
    OUTPUT,
    SKIP_BAD,
    replace(PATIENTS, help="Gives each slide's patient, and the model's covariates."),
    PATIENT_COL,
    WHERE,
    AT,
    Option("name", str, "Write this in the column 'method'.", "TEXT"),
    Option(
        "new_patients",
        bool,
        "These are other people, though they share names or numbers with the training patients.",
    ),
    Option("extrapolate", bool, "Accept numbers far outside those of the training patients."),
    Option("one_slide", bool, "Draw one slide a patient, as a model trained so always does."),
    Option(
        "tiles",
        Path,
        "Write each slide's table there, with the attention or tile score as 'score'.",
        "DIR/",
    ),
    Option("force", bool, "With --tiles, replace another model's scores."),
    *STAGE_OPTIONS,
)
def predict(
    model: Model | str | os.PathLike[str] | bytes,
    inputs: "Inputs | None" = None,
    *,
    output: Output = None,
    patients: "SheetSource | None" = None,
    patient_col: str | None = None,
    where: Sequence[str] = (),
    at: Sequence[str | float] = (),
    name: str | None = None,
    new_patients: bool = False,
    extrapolate: bool = False,
    one_slide: bool = False,
    tiles: str | os.PathLike[str] | None = None,
    force: bool = False,
    skip_bad: bool = False,
    on_failure: OnFailure = None,
    **options: Any,
) -> Rows:
    """Give each patient a risk.

    Parameters
    ----------
    model : Model, str or Path
        From `train`, or the file that it was saved in.
    inputs : str, Path, TileTable, DataFrame, or a list of them
        Of the kind that the model was trained on. Slides are treated as its training slides were,
        and tables that were made another way are refused.
    output : str, Path or binary stream, optional
        Also write the result there, as CSV.

    Returns
    -------
    pandas.DataFrame
        A row for each patient: ``patient``, ``method``, ``risk`` (higher means earlier death),
        ``group`` (high or low), ``seen`` (1 if the patient was in training), ``tiles``, and
        ``distance`` from the training data (1 is usual). With ``at=["3y", "5y"]``, also
        ``survival_3y`` and ``survival_5y``.

    References
    ----------
    .. [1] Tipping and Bishop, "Probabilistic principal component analysis", J R Stat Soc B, 1999.
    """
    trained = model if isinstance(model, Model) else load_model(model)
    settings = Settings.of(options | {"seed": trained.chosen.options.seed})
    settings = settings.in_edition_of(trained.recipe)
    _refuse_options(trained, settings, one_slide, tiles is not None)
    times = _horizons(trained, at)
    # A bare survival_60 means nothing to a table in another unit.
    is_bare = any(Duration(time).unit is None for time in at)
    unit = {TIME_UNIT: own} if is_bare and (own := trained.outcome.get(TIME_UNIT)) else {}
    label = name or trained.chosen.label(trained.head, trained.covariate_columns)
    table = None if patients is None else read_patients(patients, patient_col)
    if folder := Path(tiles) if tiles else None:
        folder.mkdir(parents=True, exist_ok=True)
    failures, distances, namesakes = Failures(on_failure, skip_bad), {}, []
    job = _Job(
        trained,
        settings,
        table,
        patient_col,
        one_slide,
        folder,
        force,
        failures,
        where,
        new_patients,
        extrapolate,
    )
    with csv_output(output, [*_COLUMNS, *survival_columns(at), *unit], failures) as rows:
        found = patient_sources(inputs, failures, trained.method == "clinical" and bool(table))
        refuse_overwriting(output, [*found, patients, model])
        has_tiles = bool(found) and not is_sheet(found[0])
        for made in job.predictions(found):
            patient, group = made.patient.name, risk_group(made.risk, trained.median_risk)
            count, distance = made.patient.tiles if has_tiles else None, round(made.distance, 3)
            if by_name := made.same_name and not made.seen:
                namesakes.append(patient)
            chances = survival(trained.calibration, made.risk, times) if times else []
            seen = int(made.seen or by_name)
            rows.add(
                [patient, label, made.risk, group, seen, count, distance, *chances, *unit.values()]
            )
            if not np.isnan(distance):
                distances[patient] = distance
    if namesakes:
        log.warning(
            "%d patients have the names of training patients (%s), and so seen=1; if they are"
            " other people, as when two cohorts are both numbered from 1, give --new-patients",
            *(len(namesakes), examples(namesakes)),
        )
    _warn_of_unfamiliar(distances, trained)
    return failures.finish(rows)


def _horizons(model: Model, at: Sequence[str | float]) -> list[float]:
    if not at:
        return []
    if not model.calibration:
        raise UsageError(
            "--at needs a calibrated model, and this one gives only risks; train it again, on"
            f" patients with at least {MIN_DEATHS_TO_CALIBRATE} events"
        )
    unit = model.outcome.get("time_unit")
    if unit is None and any(Duration(time).unit for time in at):
        raise UsageError(
            "the model does not know the unit of its training times; give --at a bare number in"
            " that unit, or train it again with --time-unit"
        )
    return horizons(at, unit, float(model.calibration["follow_up"]))


def _refuse_options(model: Model, settings: Settings, one_slide: bool, score_tiles: bool) -> None:
    method = model.chosen.method
    if score_tiles and not method.has_network:
        raise UsageError(f"{model.method} gives tiles no scores; leave out --tiles")
    if unused := settings.unused([] if model.columns else method.stages):
        raise UsageError(f"{flag(unused[0])} does nothing for this model; leave it out")
    if one_slide and model.columns:
        raise UsageError("--one-slide does nothing for a CSV; leave it out")
    asked = {s: model.recipe.get(s, {}) | requested(s, settings) for s in method.stages}
    if how := difference(model.recipe, asked, asked):
        raise UsageError(f"the model was trained with {how}; leave the option out")


def _warn_of_unfamiliar(distances: dict[str, float], model: Model) -> None:
    if not distances:
        return
    limit, usual = model.arrays["familiarity.limit"], model.arrays["familiarity.cohort_limit"]
    cause = "(another stain, scanner or organ?), so the risks mean little"
    median = np.median(list(distances.values()))
    if len(distances) >= _FEWEST_IN_A_COHORT and median > usual:
        log.warning(
            "the cohort is unlike the training data %s; median distance %.1f", cause, median
        )
    if far := sorted((n for n in distances if distances[n] > limit), key=lambda n: -distances[n]):
        log.warning(
            "far outside the training data %s, with distance over %.1f: %s (%d of %d patients)",
            *(cause, limit, examples(far, 20), len(far), len(distances)),
        )


@dataclass(frozen=True)
class _Job:
    model: Model
    settings: Settings
    table: PatientTable | None
    patient_col: str | None
    one_slide: bool
    tiles: Path | None
    force: bool
    failures: Failures
    where: Sequence[str]
    new_patients: bool
    extrapolate: bool

    def predictions(self, found: Sequence[Any]) -> Iterator[Prediction]:
        """With no sources, for every patient in the table."""
        columns = self.model.columns
        if self.table and not found:
            yield from self._of_rows([Patient(name) for name in sorted(self.table.rows)])
        elif is_sheet(found[0]) and (columns or not self.model.chosen.method.stages):
            yield from self._of_sheets(found)
        elif not is_sheet(found[0]) and not columns:
            yield from self._of_slides(found)
        else:
            wanted = f"a CSV with {examples(columns)}" if columns else "slides or tile tables"
            raise WsitoolsError(f"{found[0]}: the model was trained on other input; give {wanted}")

    def _of_sheets(self, found: Sequence[SheetSource]) -> list[Prediction]:
        sheets = [read_sheet(source, self.model.columns) for source in found]
        learned = str(self.model.arrays.get("areas_edition", FIRST_EDITION))
        if (given := areas_edition(sheets, self.model.columns)) and given != learned:
            raise WsitoolsError(
                f"{sheets[0]} has areas of {given}, and the model learned those of {learned}; run"
                f" areafeat with --{learned}, and keep any column {MADE_WITH}"
            )
        owners = [tumour_patients(sheet, self.table, self.patient_col) for sheet in sheets]
        patients = sheet_patients(sheets, owners, self.model.columns)
        if self.table is None and len(sheets) == 1:  # It may hold the covariates too.
            return replace(self, table=PatientTable(sheets[0], owners[0]))._of_rows(patients)
        return self._of_rows(patients)

    def _of_rows(self, patients: Sequence[Patient]) -> list[Prediction]:
        """All at once: the arithmetic on a row of numbers is the same alone or among others."""
        chosen = set(
            chosen_patients(self.table, self.where, [patient.name for patient in patients])
        )
        patients = [p for p in patients if p.name in chosen and self._has_plausible_features(p)]
        columns, names = self.model.columns, [patient.name for patient in patients]
        covariates = self._covariates(names)
        listed = {row: patients[row] for row in self._rows_with_covariates(names, covariates)}
        if empty := [p.name for p in listed.values() if columns and p.is_empty]:
            log.warning("no values, and so no risk, for %s", examples(empty, 20))
        rows = [row for row, p in listed.items() if not (columns and p.is_empty)]
        own = {name: values[rows] for name, values in covariates.items()}
        cohort = Cohort([patients[row] for row in rows], self.settings, columns, own)
        found = self.model.predictions(cohort, by_name=not self.new_patients) if rows else []
        made = dict(zip(rows, found, strict=True))
        return [made.get(row, Prediction(patient)) for row, patient in listed.items()]

    def _has_plausible_features(self, patient: Patient) -> bool:
        if self.extrapolate or patient.is_empty or "feature_ranges" not in self.model.arrays:
            return True
        (lowest, highest), values = self.model.arrays["feature_ranges"], patient.mean_values()
        if far := list(compress(self.model.columns, (values < lowest) | (values > highest))):
            self.failures.add(patient, _FAR_OUTSIDE.format(far[0]))
        return not far

    def _of_slides(self, found: Sequence[Source]) -> Iterator[Prediction]:
        model, slides = self.model, slides_by_patient(found, self.table, self.failures)
        names = chosen_patients(self.table, self.where, list(slides))
        covariates = self._covariates(names)
        rows = {names[row]: row for row in self._rows_with_covariates(names, covariates)}
        reader = PatientReader(
            model.chosen.method.stages,
            self.settings,
            self.one_slide or model.one_slide,
            self.failures,
            spelled_out(model.recipe),
            model.origins,
            model.check,
        )
        on_features = "embed" in model.chosen.method.stages
        # One thread a patient, so that a risk is the same alone or among others.
        settings = replace(self.settings, jobs=1) if on_features else self.settings

        def predicted(patient: Patient) -> Prediction | None:
            own = {name: values[[rows[patient.name]]] for name, values in covariates.items()}
            with self.failures.catching(patient):
                return self._of_patient(Cohort([patient], settings, (), own, reader.worker))
            return None

        yield from filter(None, reader.apply(predicted, {name: slides[name] for name in rows}))
        if on_features and (torch := sys.modules.get("torch")):  # For the caller's own work.
            torch.set_num_threads(self.settings.jobs or usable_cores())

    def _of_patient(self, cohort: Cohort) -> Prediction:
        if cohort.patients[0].is_empty:
            return Prediction(cohort.patients[0])
        (prediction,) = self.model.predictions(
            cohort, self.tiles is not None, not self.new_patients
        )
        if self.tiles is not None:
            self._write_scores(prediction, self.tiles)
        return prediction

    def _write_scores(self, prediction: Prediction, folder: Path) -> None:
        assert prediction.scores is not None
        method, options = self.model.chosen.method, self.model.chosen.options
        tables, stages = list(prediction.patient.tables), ["score"]
        if method.takes("algorithm") and not any("cluster" in table for table in tables):
            tables = add_clusters(tables, options.clusters, options.algorithm, options.seed)
            stages = ["cluster", "score"]
        recipe: dict[str, object] = {
            "method": self.model.method,
            "model": self.model.checksum[:16],
            "kind": prediction.score_kind,
        }
        if method.takes("percentiles"):
            recipe["percentiles"] = list(options.percentiles)
        details: dict[str, object] = {"patient": prediction.patient.name, "risk": prediction.risk}
        if method.stages != STAGES["score"].needs:
            details["needs"] = list(method.stages)
        parts = np.split(prediction.scores, np.cumsum([len(table) for table in tables])[:-1])
        for table, scores in zip(tables, parts, strict=True):
            scored = table.with_stage(
                "score", {"score": scores.astype(np.float32)}, recipe, details
            )
            with self.failures.catching(table.name):
                save(scored, table_path(folder, scored), stages, self.force)

    def _covariates(self, patients: Sequence[str]) -> dict[str, np.ndarray]:
        columns = self.model.covariate_columns
        if self.table and all(map(self.table.has, columns)):
            return self.table.covariates(columns, patients)
        if columns:
            raise UsageError(f"the model needs {', '.join(columns)}; give them with --patients")
        return {}

    def _rows_with_covariates(
        self, patients: Sequence[str], covariates: Mapping[str, np.ndarray]
    ) -> list[int]:
        """The others fail: filling in for them would pass off an average risk as theirs."""
        encoding = self.model.fitted.covariates
        if encoding is None or self.table is None:
            return list(range(len(patients)))
        faults: dict[str, list[str]] = defaultdict(list)
        for row, patient in enumerate(patients):
            if not self.table.rows_of(patient):
                faults[f"not in {self.table.sheet.name}; add the covariates"].append(patient)
            for column, levels in encoding.levels.items():
                value = covariates[column][row]
                text = value.casefold() if isinstance(value, str) else f"{value:g}"
                is_number = levels is None and text != "nan" and not isinstance(value, str)
                if is_number and not (self.extrapolate or self.model.is_plausible(column, value)):
                    faults[_FAR_OUTSIDE.format(column)].append(patient)
                # A new site is to be expected. Otherwise it is mostly a spelling: M for MALE.
                if levels and text not in ("", "nan", *levels) and column_key(column) != "site":
                    remedy = f"write one of {examples(levels, 8)}, or nothing"
                    faults[f"{column} '{text}' was not in training; {remedy}"].append(patient)
        for fault, names in faults.items():
            self.failures.add(examples(names), fault)
        failed = {name for names in faults.values() for name in names}
        return [row for row, patient in enumerate(patients) if patient not in failed]
