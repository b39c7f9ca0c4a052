import logging
import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from wsitools.cli.batch import each
from wsitools.cli.options import Output
from wsitools.cli.patient_slides import PatientReader, slides_by_patient
from wsitools.cli.streams import Source, csv_output, is_sheet
from wsitools.cli.study import patient_sources
from wsitools.cli.study_options import PatientInputs, StageOptions
from wsitools.errors import UsageError, WsitoolsError
from wsitools.files.models import read_model
from wsitools.files.patients import PatientTable, read_patients
from wsitools.files.risks import RISK_COLUMNS, SEEN, risk_group
from wsitools.files.sheets import examples, read_sheet
from wsitools.methods.cohort import Cohort, Patient
from wsitools.methods.model import Prediction, Predictor
from wsitools.methods.scored_tables import scored_tables
from wsitools.methods.sheet_rows import sheet_patients
from wsitools.stages.settings import Settings
from wsitools.stages.store import save, table_path

log = logging.getLogger(__name__)

_COLUMNS = (*RISK_COLUMNS, SEEN, "tiles", "distance")
_FEWEST_IN_A_COHORT = 10


@dataclass(frozen=True)
class _Job:
    predictor: Predictor
    settings: Settings
    table: PatientTable | None
    tiles: Path | None
    force: bool

    def of_sheets(self, found: Sequence[Source], patient_col: str | None) -> list[Prediction]:
        model = self.predictor.model
        sheets = [read_sheet(source, model.columns) for source in found]
        patients = sheet_patients(sheets, model.columns, self.table, patient_col)
        if self.table is None and self.predictor.covariates and len(sheets) == 1:
            return replace(self, table=PatientTable(sheets[0], patient_col)).together(patients)
        return self.together(patients)

    def of_slides(self, found: Sequence[Source], one_slide: bool) -> Iterator[Prediction]:
        predictor, slides = self.predictor, slides_by_patient(found, self.table)
        covariates = self._covariates(list(slides))
        rows = {name: row for row, name in enumerate(slides)}

        def alone(patient: Patient) -> Prediction:
            if patient.is_empty or not self._listed(patient.name):
                return Prediction(patient)
            own = {name: values[[rows[patient.name]]] for name, values in covariates.items()}
            (prediction,) = predictor.predict(
                Cohort([patient], self.settings, (), own), bool(self.tiles)
            )
            if folder := self.tiles:
                for table, stages in scored_tables(predictor, prediction):
                    each(
                        [table.name],
                        lambda _: save(table, table_path(folder, table), stages, self.force),
                    )  # noqa: B023
            return prediction

        model = predictor.model
        reader = PatientReader(
            predictor.method.stages,
            self.settings,
            one_slide or model.one_slide,
            model.recipe,
            model.origins,
            predictor.check,
        )
        for patient in reader.read(slides):
            if patient.is_empty:
                log.warning("%s has no tissue, and so no risk", patient.name)
            yield from each([patient], alone)

    def together(self, patients: Sequence[Patient]) -> list[Prediction]:
        """For rows of numbers, whose arithmetic is the same alone or among others."""
        columns = self.predictor.model.columns
        if empty := [patient.name for patient in patients if columns and patient.is_empty]:
            log.warning(
                "%d patients have no values, and so no risk: %s", len(empty), examples(empty)
            )
        usable = [p for p in patients if not (columns and p.is_empty) and self._listed(p.name)]
        cohort = Cohort(usable, self.settings, columns, self._covariates([p.name for p in usable]))
        made = {p.patient.name: p for p in self.predictor.predict(cohort)} if usable else {}
        return [made.get(patient.name, Prediction(patient)) for patient in patients]

    def _covariates(self, patients: Sequence[str]) -> dict[str, np.ndarray]:
        if not (columns := self.predictor.covariates):
            return {}
        if self.table is None or (
            missing := [c for c in columns if c not in self.table.sheet and c != "site"]
        ):
            needed = ", ".join(columns if self.table is None else missing)
            raise UsageError(f"the model needs {needed}; give a table that has it with --patients")
        return self.table.covariates(columns, patients)

    def _listed(self, patient: str) -> bool:
        """Filling in every covariate would pass off an average patient's risk as this one's."""
        if self.predictor.covariates and self.table and not self.table.rows_of(patient):
            log.error(
                "%s is not in %s; add a row with the covariates", patient, self.table.sheet.name
            )
            return False
        return True


def _predictor(path: str) -> Predictor:
    try:
        return Predictor(read_model(sys.stdin.buffer.read() if path == "-" else Path(path)))
    except WsitoolsError as error:
        raise WsitoolsError(f"{'standard input' if path == '-' else path}: {error}") from error


def _tell_unfamiliar(distances: dict[str, float], predictor: Predictor) -> None:
    if not distances:
        return
    limit, usual = predictor.familiarity["limit"], predictor.familiarity["cohort_limit"]
    cause = "(another stain, scanner or organ?), so their risks mean little"
    if far := sorted((n for n in distances if distances[n] > limit), key=lambda n: -distances[n]):
        log.warning(
            "%d of %d patients lie far outside the training data %s; distance is over %.1f for %s",
            *(len(far), len(distances), cause, limit, examples(far, 20)),
        )
    median = np.median(list(distances.values()))
    if len(distances) >= _FEWEST_IN_A_COHORT and usual < median <= limit:
        log.warning(
            "these patients as a whole are unlike the training data %s; their median distance is"
            " %.1f, against 1",
            cause,
            median,
        )


def run(
    *,
    model: Annotated[str, typer.Argument(metavar="MODEL", help="A file from 'train', or -.")],
    inputs: PatientInputs = None,
    output: Output = None,
    patients: Annotated[
        Path | None,
        typer.Option(
            metavar="TABLE", help="Gives each slide's patient, and the model's covariates."
        ),
    ] = None,
    patient_col: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="The column that names the patient.")
    ] = None,
    one_slide: Annotated[
        bool,
        typer.Option(
            "--one-slide", help="Draw one slide a patient, as a model trained so always does."
        ),
    ] = False,
    tiles: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR/",
            help="Write each slide's table there, with the attention or tile score as 'score'.",
        ),
    ] = None,
    force: Annotated[
        bool, typer.Option("--force", help="With --tiles, replace another model's scores.")
    ] = False,
    stages: StageOptions,
) -> None:
    """Give each patient a risk.

    Slides are treated as the model's training slides were, with its seed, and tables made another
    way are refused. A model trained on a CSV takes a CSV. Prints a row for each patient:

        patient, method
        risk      higher means earlier death; empty without tissue
        group     high or low, by the median risk in training
        seen      1 if the model was trained on this patient
        tiles     how many tiles the patient has
        distance  from the training data; 1 is usual for a training patient

    Patients far outside the training data are named on standard error. A patient's risk does not
    depend on who else is in the call. If one of a patient's slides fails, the patient has no row.

    Examples:
        wsitools predict model.npz slides/demo-01.svs
        wsitools predict model.npz bags/ --tiles scored/ -o predicted.csv
    """
    predictor = _predictor(model)
    learned = predictor.model
    if tiles and not predictor.method.scores_tiles:
        raise UsageError(f"{learned.method} gives tiles no scores; leave out --tiles")
    if unused := stages.unused([] if learned.columns else predictor.method.stages):
        raise UsageError(f"{unused[0]} does nothing for this model; leave it out")
    settings = replace(stages.settings(), seed=predictor.options.seed)
    predictor.refuse_contradiction(settings)
    table = read_patients(patients, patient_col) if patients else None
    job = _Job(predictor, settings, table, tiles, force)

    with csv_output(output, _COLUMNS) as writer:
        found = patient_sources(inputs, optional=learned.method == "clinical" and bool(table))
        predictions: Iterable[Prediction]
        if table and not found:
            predictions = job.together([Patient(name) for name in sorted(table.rows)])
        elif is_sheet(found[0]) and (learned.columns or not predictor.method.stages):
            predictions = job.of_sheets(found, patient_col)
        elif not is_sheet(found[0]) and not learned.columns:
            if tiles:
                tiles.mkdir(parents=True, exist_ok=True)
            predictions = job.of_slides(found, one_slide)
        else:
            wanted = (
                f"a CSV with {examples(learned.columns)}"
                if learned.columns
                else "slides or tile tables"
            )
            raise WsitoolsError(
                f"{found[0]}: the model takes what it was trained on; give {wanted}"
            )

        distances = {}
        for made in predictions:
            patient, known = made.patient, not np.isnan(made.risk)
            writer.writerow(
                [
                    *(
                        patient.name,
                        learned.method,
                        made.risk,
                        risk_group(made.risk, learned.median_risk),
                    ),
                    *(
                        made.seen,
                        patient.tiles if found and not is_sheet(found[0]) else None,
                        round(made.distance, 3),
                    ),
                ]
            )
            if known and not np.isnan(made.distance):
                distances[patient.name] = made.distance
    _tell_unfamiliar(distances, predictor)
