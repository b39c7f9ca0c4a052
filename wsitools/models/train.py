"""Training a model on a whole cohort."""

import json
import logging
from contextlib import closing, suppress
from functools import reduce
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from wsitools import __version__
from wsitools.cohort.cohort import feature_width
from wsitools.cohort.guards import (
    covariate_ranges,
    feature_ranges,
    fuller_recipe,
    name_hashes,
    patient_hashes,
)
from wsitools.errors import Failures, OnFailure, UsageError, WsitoolsError
from wsitools.files.names import SLIDE_SUFFIXES
from wsitools.files.output import OUTPUT, SKIP_BAD, Output, opened, output_path, refuse_terminal
from wsitools.files.tables import FOREIGN_TILES, TileTable
from wsitools.models.directions import fit_directions
from wsitools.models.familiarity import fit_familiarity
from wsitools.models.fitting import IGNORED_NETWORK, fit
from wsitools.models.methods.learner import nested
from wsitools.models.model import Model
from wsitools.models.study import STUDY_OPTIONS, Study, read_study
from wsitools.options import takes
from wsitools.seeds import generator
from wsitools.stages.areafeat import foreign_step
from wsitools.stages.sources import Inputs, load

log = logging.getLogger(__name__)


@takes(OUTPUT, SKIP_BAD, *STUDY_OPTIONS)
def train(
    inputs: "Inputs | None" = None,
    *,
    output: Output = None,
    skip_bad: bool = False,
    on_failure: OnFailure = None,
    **options: Any,
) -> Model:
    """Fit a survival model.

    Parameters
    ----------
    inputs : str, Path, TileTable, DataFrame, or a list of them
        Slides, tile tables, .h5, .pt or .npy features, or folders of them; or feature tables.
        The method clinical needs none.
    labels : str, Path or DataFrame
        The clinical table, with patient, time and event (1 = died).
    prior : Model, str or Path, optional
        Start from this model, trained on other patients with the same encoder.
    output : str, Path or binary stream, optional
        Also save the model there.

    Returns
    -------
    Model
        For `predict`; ``model.save(path)`` stores it. It records how its training tables were
        made, so that new slides are treated alike.

    References
    ----------
    .. [1] Yao et al., "Whole slide images based cancer survival prediction using attention guided
           deep multiple instance learning networks", Medical Image Analysis, 2020.
    .. [2] "Colorectal cancer survival prediction using deep distribution based multiple-instance
           learning".
    .. [3] "A novel deep learning-based algorithm combining histopathological features with tissue
           areas to predict colorectal cancer survival from whole-slide images".
    """
    if len(options.get("method", ())) > 1 or len(options.get("head", ())) > 1:
        raise UsageError("a model has one method and one head; 'crossval' compares several")
    refuse_terminal(output)
    if (path := output_path(output)) and _is_slide_or_table(path):  # As after `-o bags/*.npz`.
        raise UsageError(f"{path} is a slide or a tile table; write the model to another file")
    failures = Failures(on_failure, skip_bad)
    with opened(output) as stream:
        study = read_study(inputs, output, options, failures)
        if copy := study.copy():
            log.warning("%s", copy)
        model = train_model(study)
        if stream:
            model.write(stream)
    return failures.finish(model)


def _is_slide_or_table(path: Path) -> bool:
    with suppress(WsitoolsError, OSError):
        is_slide = path.suffix.lower() in SLIDE_SUFFIXES
        return path.is_file() and (is_slide or isinstance(load(path), TileTable))
    return False


def _sites(study: Study) -> list[str]:
    """Each patient's hospital; empty where neither the labels nor a barcode tell it."""
    with suppress(WsitoolsError):
        return study.labels.values("site", [patient.name for patient in study.cohort.patients])
    return [""] * len(study.cohort)


def train_model(study: Study) -> Model:
    cohort, outcomes, (chosen,) = study.cohort, study.outcomes, study.methods
    stages, options, (head,) = chosen.method.stages, chosen.options, chosen.heads
    rows = np.arange(len(cohort))
    with (
        closing(chosen.method.load()(cohort, options)) as learner,
        threadpool_limits(cohort.settings.jobs, "blas"),
    ):
        rng = generator(options.seed, "train")
        fitted = fit(learner, [head], rows, outcomes, rng, auxiliary=study.auxiliary)
        profiles = learner.profile()
    if fitted.ignores_network:
        log.warning(IGNORED_NETWORK, chosen.name, "this model's risks")
    listed = study.labels.slides_by_patient()
    names = {mark for p in cohort.patients for mark in name_hashes(p, listed.get(p.name, ()))}
    outcome = study.labels.description | {"columns": study.labels.outcome_columns}
    clinical = chosen.name == "clinical"
    seen = {
        mark
        for row in rows.tolist()
        for mark in patient_hashes(cohort, row, clinical, training=True)
    }
    # Among the options, so that a release that would leave them out refuses the model.
    teachers: dict[str, Any] = {"auxiliary": list(study.auxiliary)} if study.auxiliary else {}
    if prior := study.prior:
        teachers["prior"] = f"{prior.method} on {prior.patients} patients"
        seen, names = seen | prior.seen, names | prior.seen_names
        if cohort.prior_directions:
            teachers["adapted"] = f"to the prior's strata of {prior.outcome['strata']}"
    directions = {}
    if study.strata:
        outcome["strata"] = study.strata
        if chosen.method.can_be_guided and len(outcomes.by_stratum()) > 1:
            directions = fit_directions(profiles, outcomes, study.auxiliary, _sites(study))
    arrays = {
        **nested("method", fitted.arrays),
        **nested("head", fitted.heads[head]),
        **{n: a for name, own in fitted.regressions.items() for n, a in nested(name, own).items()},
        **nested("directions", directions),
        **nested("guidance", fitted.guidance.get(head, {})),
        **nested("prior", prior.as_prior() if prior else {}),
        **nested("familiarity", fit_familiarity(profiles) if profiles.size else {}),
        "seen": np.array(sorted(seen), dtype=np.uint64),
        "seen_names": np.array(sorted(names), dtype=np.uint64),
        **nested("calibration", fitted.calibrations.get(head, {})),
        **nested("range", covariate_ranges(cohort.covariates)),
        "outcome": np.array(json.dumps(outcome | {"censor_at": study.labels.censor_at})),
    }
    tables = [table for patient in cohort.patients for table in patient.tables]
    if study.areas_edition:
        arrays["areas_edition"] = np.array(study.areas_edition)
    if cohort.columns:
        arrays["feature_ranges"] = feature_ranges(cohort)
    if "tissuemap" in stages:
        steps = (foreign_step(table) for patient in cohort.patients for table in patient.tables)
        arrays["foreign_step"] = np.array(next(filter(None, steps), 0.0))
    table = reduce(fuller_recipe, tables) if tables else None
    recipe, origins = (table.recipe, table.origins) if table else ({}, {})
    return Model(
        {name: np.asarray(array) for name, array in arrays.items()},
        chosen.name,
        head,
        vars(options) | teachers,
        study.one_slide,
        recipe={stage: recipe[stage] for stage in (*stages, FOREIGN_TILES) if stage in recipe},
        origins={stage: origins[stage] for stage in stages if stage in origins},
        columns=list(cohort.columns),
        width=feature_width(table, stages) if table else 0,
        covariates=fitted.covariates.to_json() if fitted.covariates else None,
        median_risk=fitted.medians[head],
        patients=len(cohort),
        events=int(outcomes.event.sum()),
        version=__version__,
    )
