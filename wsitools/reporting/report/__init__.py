"""The public function `report`: a study's results on one page, with what a paper needs."""

import hashlib
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from wsitools.cohort.labels import LABEL_OPTIONS
from wsitools.durations import Duration
from wsitools.errors import UsageError, WsitoolsError
from wsitools.evaluation.risks import (
    ALLOW_SEEN,
    STRATA,
    MethodRows,
    endpoint_of,
    horizon_in,
    read_risks,
    time_unit_of,
)
from wsitools.evaluation.wording import TimeScale
from wsitools.files.output import OUTPUT, Output
from wsitools.files.sheets import read_sheet
from wsitools.options import Option, takes
from wsitools.stages.sources import Inputs, is_one_input
from wsitools.survival.bootstrap import BOOTSTRAPS

if TYPE_CHECKING:
    from wsitools.files.sheets import SheetSource
    from wsitools.models.model import Model
    from wsitools.reporting.report.page import Report


@takes(
    Option(
        "output",
        object,
        "Write the page here. DIR/ also gets each table as CSV and each figure as PDF.",
        "FILE|DIR/",
        flags=OUTPUT.flags,
    ),
    Option(
        "adjust",
        str,
        "The covariates of the clinical baseline and the Cox table, such as age,stage.",
        "COLUMN,...",
        is_list=True,
    ),
    Option(
        "by",
        str,
        "Subgroups, besides hospitals.",
        "COLUMN,...",
        default_text="those of --adjust",
        is_list=True,
    ),
    Option("model", object, "The file from 'train', which the methods then describe.", "FILE"),
    Option(
        "method",
        str,
        "The method to report on. Others appear only in the table of C-indices.",
        "NAME",
        default_text="that of --model, else the first that the most cohorts have",
    ),
    Option(
        "horizon",
        Duration,
        "The times for the AUC, calibration and survival, such as 3y,5y.",
        "T,...",
        default_text="those of the predicted survival, else the median time of the events",
        is_list=True,
    ),
    Option(
        "cut",
        str,
        "Make the risk groups within each cohort.",
        default_text="the column group, or else the median",
        choices=("median", "tertiles", "quartiles"),
    ),
    replace(STRATA, default_text="that of crossval --strata, or of --model"),
    Option("title", str, "The page's title.", "TEXT"),
    Option("bootstraps", int, "Resamples for each interval.", "N", low=100, high=100_000),
    Option("seed", int, "Fixes the resamples, and the clinical baseline's folds.", "N", low=0),
    ALLOW_SEEN,
    LABEL_OPTIONS[0],
    Option(
        "validation_labels",
        object,
        "The clinical table for the risks that have no folds, where --labels lacks those patients.",
        "TABLE",
        heading=LABEL_OPTIONS[0].heading,
    ),
    *LABEL_OPTIONS[1:],
)
def report(
    risks: Inputs,
    *,
    output: Output = None,
    adjust: Sequence[str] = (),
    by: Sequence[str] = (),
    model: "str | os.PathLike[str] | Model | None" = None,
    method: str | None = None,
    horizon: Sequence[str | float] = (),
    cut: Literal["median", "tertiles", "quartiles"] | None = None,
    strata: str | None = None,
    title: str | None = None,
    bootstraps: int = BOOTSTRAPS,
    seed: int = 0,
    validation_labels: "SheetSource | None" = None,
    **options: Any,
) -> "Report":
    """Write a study's results as one self-contained HTML page.

    Parameters
    ----------
    risks : str, Path, DataFrame, or a list of them
        From `crossval` for the development cohort, and from `predict` for validation cohorts.
    model : str, Path or Model, optional
        From `train`. The methods then describe it.
    output : str, Path or binary stream, optional
        Write the page there. A folder, such as "report/", gets report.html, each table as CSV
        and each figure as PDF.

    Returns
    -------
    Report
        With the page as ``html``, the flagged results as ``flags``, and ``tables``, a DataFrame
        for each name. A notebook shows the page.

    References
    ----------
    .. [1] McShane et al., "Reporting recommendations for tumor marker prognostic studies
           (REMARK)", J Natl Cancer Inst, 2005.
    .. [2] Collins et al., "TRIPOD+AI statement", BMJ, 2024.
    """
    from wsitools.reporting.report.cohorts import sort_into_cohorts, stratified
    from wsitools.reporting.report.destination import Destination
    from wsitools.reporting.report.page import make_report
    from wsitools.reporting.report.results import Analysis, analyse
    from wsitools.reporting.report.vocabulary import Vocabulary

    given: list[Any] = [risks] if is_one_input(risks) or _is_path(risks) else list(risks)  # type: ignore[arg-type]
    inputs = [*given, options.get("labels"), validation_labels, model]
    destination = Destination(output, inputs)
    loaded = _model(model)
    trained_within = loaded.outcome.get("strata") if loaded else None
    methods = stratified(_read(given, validation_labels, options), strata, trained_within)
    unit = time_unit_of(methods)
    horizons = sorted({horizon_in(Duration(each), unit) for each in horizon})
    analysis = Analysis(adjust, by, horizons, cut, bootstraps, seed)
    cohorts = sort_into_cohorts(methods, method, loaded.method if loaded else None)
    results = analyse(cohorts, analysis)
    scale = TimeScale.of(unit, max(rows.outcomes.time.max() for rows in methods))
    words = Vocabulary(endpoint_of(methods), scale)
    page = make_report(
        results, analysis, words, loaded, title, list(_hashes(inputs)), destination.is_folder
    )
    destination.write(page)
    return page


def _is_path(given: object) -> bool:
    return isinstance(given, str | os.PathLike)


def _model(model: "str | os.PathLike[str] | Model | None") -> "Model | None":
    if model is None:
        return None
    from wsitools.models.model import Model, load_model

    if not isinstance(model, str | os.PathLike | Model):
        raise UsageError(f"a {type(model).__name__} is not a model; give a path or a Model")
    return model if isinstance(model, Model) else load_model(model)


def _read(
    risks: list[Any], validation_labels: "SheetSource | None", options: Mapping[str, Any]
) -> list[MethodRows]:
    if validation_labels is None:
        methods = read_risks(risks, None, options)
    else:
        has_folds = ["fold" in read_sheet(each) for each in risks]
        development, validation = (
            [each for each, has in zip(risks, has_folds, strict=True) if has is wanted]
            for wanted in (True, False)
        )
        if not validation:
            raise UsageError("--validation-labels needs risks from predict; add them, or drop it")
        methods = read_risks(development, None, options) if development else []
        methods += read_risks(validation, None, {**options, "labels": validation_labels})
    units = {rows.labels.time_unit or "an unknown unit" for rows in methods}
    if len(units) > 1:
        raise WsitoolsError(
            f"the tables' times are in {' and '.join(sorted(units))}; give them all in one unit,"
            " and name it with --time-unit"
        )
    if len(endpoints := {rows.labels.endpoint for rows in methods} - {None}) > 1:
        named = " and ".join(sorted(map(str, endpoints)))
        raise WsitoolsError(f"the tables mix {named}; make a report for each endpoint")
    return methods


def _hashes(inputs: Sequence[Any]) -> Iterator[tuple[str, str]]:
    """Each file's name, without its folder, and what sha256sum prints for it."""
    for path in dict.fromkeys(Path(each) for each in inputs if _is_path(each)):
        if path.is_file():
            with path.open("rb") as stream:
                yield path.name, hashlib.file_digest(stream, "sha256").hexdigest()
