"""Out-of-fold risks: each patient's comes from a fit that saw nothing of that patient."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from typing import Any

import numpy as np

from wsitools import progress
from wsitools.errors import Failures, OnFailure
from wsitools.files.headers import CROSSVAL_COLUMNS, PERMUTATION_COLUMNS, STRATA_COLUMNS
from wsitools.files.output import OUTPUT, SKIP_BAD, Output, Rows, as_dataframe, csv_output
from wsitools.models.calibration import AT, survival_columns
from wsitools.models.crossval.cluster import SCHEDULER, ClusterFitter, shared_files
from wsitools.models.crossval.fitter import MOST_WORKERS, Fitter
from wsitools.models.crossval.plan import FoldResult, Plan, Task
from wsitools.models.crossval.saved import SavedFolds
from wsitools.models.crossval.splits import FOLD_OPTIONS, FoldDesign
from wsitools.models.fitting import IGNORED_NETWORK
from wsitools.models.study import STUDY_OPTIONS, Study, read_study
from wsitools.options import JOBS, Option, takes
from wsitools.stages.sources import Inputs
from wsitools.survival.metrics import concordant_fraction

log = logging.getLogger(__name__)

_NAME = Option(
    "name",
    str,
    "Write this in the column 'method'; before the method, if there are several.",
    "TEXT",
)
_JOBS = replace(
    JOBS,
    help="Folds fitted at once, each on one thread; and threads for reading the input.",
    default_text=f"the usable cores or a few more, and at most {MOST_WORKERS} folds",
)
_OTHER_OPTIONS = (_JOBS if option is JOBS else option for option in STUDY_OPTIONS)


@as_dataframe
@takes(OUTPUT, SKIP_BAD, _NAME, AT, *FOLD_OPTIONS, *_OTHER_OPTIONS, SCHEDULER)
def crossval(
    inputs: "Inputs | None" = None,
    *,
    output: Output = None,
    name: str | None = None,
    at: Sequence[str | float] = (),
    folds: int | str = 5,
    repeats: int = 1,
    group_by: str | None = None,
    permutations: int = 0,
    scheduler: str | None = None,
    skip_bad: bool = False,
    on_failure: OnFailure = None,
    **options: Any,
) -> Rows:
    """Give each patient a risk from a model that never saw them, by cross-validation.

    Parameters
    ----------
    inputs, labels, prior : as for `train`
        `method` and `head` may be lists, which are compared on the same folds.
    folds : int or str
        How many folds, or the column of `labels` that has each patient's. A column of train and
        test is one split.
    output : str, Path or binary stream, optional
        Also write the result there, as CSV. With a path, a call that was interrupted resumes from
        its finished folds.

    Returns
    -------
    pandas.DataFrame
        ``patient``, ``method``, ``risk``, ``group``, ``repeat``, ``fold``, ``time`` and
        ``event``, for `evaluate` and `km`. Risks of different folds are not on one scale. Then
        come any ``survival_3y`` and the like, ``permutation_p``, ``strata`` and ``stratum``,
        ``time_unit`` and ``endpoint``.

    References
    ----------
    .. [1] Simon et al., "Using cross-validation to evaluate predictive accuracy of survival risk
           classifiers based on high-dimensional data", Brief Bioinform, 2011.
    """
    design, failures = FoldDesign.of(str(folds), group_by, repeats), Failures(on_failure, skip_bad)
    saved = SavedFolds(output)
    with csv_output(output, CROSSVAL_COLUMNS, failures) as rows:
        if scheduler:
            inputs, options = shared_files(inputs, options, failures)
        study = read_study(inputs, output, options, failures, design.columns)
        plan = Plan(study, design, at)
        fitter = ClusterFitter(scheduler, plan, inputs, options) if scheduler else Fitter(plan)
        with closing(fitter):
            results = _results(plan.tasks(permutations), fitter, saved)
        rows.columns += [
            *survival_columns(at),
            *PERMUTATION_COLUMNS * bool(permutations),
            *STRATA_COLUMNS * bool(study.strata),
            *study.labels.description,
        ]
        # Only at the end: 'evaluate' could not tell a run that stopped from one with fewer folds.
        rows.add(*_rows(plan, results, name, permutations))
    saved.remove()
    return failures.finish(rows)


def _results(
    tasks: Sequence[Task], fitter: Fitter | ClusterFitter, saved: SavedFolds
) -> dict[Task, FoldResult]:
    keys = fitter.keys if saved.path else []
    results = saved.read(keys)
    missing = [task for task in tasks if task not in results]
    log.info("%d of %d folds are left to fit", len(missing), len(tasks))
    with progress.task("folds", len(missing)) as advance, closing(fitter.run(missing)) as finished:
        for task, result, reusable in finished:
            results[task] = result
            if reusable:
                saved.add(keys, task, result)
            advance()
    return results


def _rows(
    plan: Plan, results: Mapping[Task, FoldResult], name: str | None, permutations: int
) -> Iterator[list[object]]:
    study, strata = plan.study, _strata_cells(plan.study)
    described = study.labels.description.values()
    several = sum(len(chosen.heads) for chosen in study.methods) > 1
    for method, chosen in enumerate(study.methods):
        real, *shuffled = (
            [results[Task(method, shuffle, split)] for split in range(len(plan.splits))]
            for shuffle in range(1 + permutations)
        )
        if ignored := sum(result.ignores_network for result in real):
            log.warning(IGNORED_NETWORK, chosen.name, f"{ignored} of {len(real)} folds' risks")
        for head in chosen.heads:
            label = chosen.label(head, study.cohort.covariates)
            label = f"{name}/{label}" if name and several else name or label
            p = _p_value(head, real, shuffled) if permutations else []
            for split, result in zip(plan.splits, real, strict=True):
                held_out = np.flatnonzero(split.held_out).tolist()
                for row, (risk, group, *chances) in zip(held_out, result.cells[head], strict=True):
                    patient, fold = study.cohort.patients[row].name, str(split.names[row])
                    outcome = study.outcomes.time[row], int(study.outcomes.event[row])
                    more = *chances, *p, *strata.get(patient, ()), *described
                    yield [patient, label, risk, group, split.repeat, fold, *outcome, *more]


def _strata_cells(study: Study) -> dict[object, tuple[str, str]]:
    """By patient. They make `evaluate` and `cox` compare within the same strata."""
    if not study.strata:
        return {}
    names = [patient.name for patient in study.cohort.patients]
    values = study.labels.values(study.strata, names)
    return {name: (study.strata, value) for name, value in zip(names, values, strict=True)}


def _p_value(
    head: str, real: Sequence[FoldResult], shuffled: Sequence[Sequence[FoldResult]]
) -> list[float]:
    """The real outcomes count as one more shuffle, which makes the test exact.

    The C-index goes with it, so that `evaluate` can tell when rows have been left out since.
    """
    pairs = np.array([[fold.pairs[head] for fold in folds] for folds in (real, *shuffled)])
    observed, *null = concordant_fraction(pairs.sum(axis=1).T).tolist()
    return [(1 + sum(not each < observed for each in null)) / (1 + len(null)), observed]
