"""The public function `km`: the survival of risk groups."""

import logging
import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from wsitools.cohort.labels import LABEL_OPTIONS
from wsitools.durations import Duration
from wsitools.errors import UsageError
from wsitools.evaluation.flags import flags_of
from wsitools.evaluation.groups import compare_groups
from wsitools.evaluation.risks import (
    ALLOW_SEEN,
    PLOT,
    STRATA,
    TITLE,
    endpoint_of,
    horizon_in,
    read_risks,
    time_unit_of,
)
from wsitools.files.output import OUTPUT, Output, Rows, as_dataframe, csv_output, rounded
from wsitools.options import Option, takes
from wsitools.stages.sources import Inputs
from wsitools.survival.comparison import Comparison, Cut

if TYPE_CHECKING:
    from wsitools.files.figures import Canvas

log = logging.getLogger(__name__)

_ADJUSTED = "adjusted_hazard_ratio adjusted_hr_low adjusted_hr_high adjusted_p"
_RMST_DIFFERENCE = "rmst_difference rmst_difference_low rmst_difference_high rmst_difference_p"
_CURVES = (
    *("method", "group", "time", "at_risk", "events", "censored"),
    *("survival", "survival_low", "survival_high"),
)


@as_dataframe
@takes(
    OUTPUT,
    Option(
        "column",
        str,
        "Split by this column of the risks or of the labels. Text gives a group for each value.",
        "NAME",
        default_text="group, or risk if there is none or --cut is given",
    ),
    Option(
        "cut",
        str,
        "Where to split a column of numbers: median, tertiles, quartiles, optimal, or a number,"
        " above which values are high.",
        "WHERE",
        default_text="median",
    ),
    Option(
        "adjust",
        str,
        "Add the hazard ratio adjusted for these columns, such as age,stage.",
        "COLUMN,...",
        is_list=True,
    ),
    Option(
        "horizon",
        Duration,
        "The time up to which restricted mean survival is taken, such as 5y.",
        "T",
        default_text="the last time that every group's curve reaches",
    ),
    STRATA,
    Option("curves", bool, "Give the curves, a row a step, not the summary."),
    PLOT,
    TITLE,
    Option("max_time", Duration, "End the figure's axis here. The statistics do not change.", "T"),
    ALLOW_SEEN,
    *LABEL_OPTIONS,
)
def km(
    risks: Inputs,
    *,
    output: Output = None,
    column: str | None = None,
    cut: str | float | None = None,
    adjust: Sequence[str] = (),
    horizon: float | str | None = None,
    strata: str | None = None,
    curves: bool = False,
    plot: "Canvas | None" = None,
    title: str | None = None,
    max_time: float | str | None = None,
    **options: Any,
) -> Rows:
    """Compare risk groups by Kaplan-Meier curves, hazard ratios and the log-rank test.

    Parameters
    ----------
    risks : str, Path, DataFrame, or a list of them
        As for `evaluate`, or a feature table with `column`.
    plot : str, Path or matplotlib.figure.Figure, optional
        Also draw the curves, in a .pdf, .png or .svg file or on an empty figure.
    output : str, Path or binary stream, optional
        Also write the result there, as CSV.

    Returns
    -------
    pandas.DataFrame
        A row for each method and group: ``median_survival``, the ``hazard_ratio`` to the first
        group with its 95% interval, ``logrank_p``, ``ph_p`` for proportional hazards, the
        restricted mean survival ``rmst`` with its difference, and ``flags`` in plain words.
        Intervals and p-values are corrected where the table has folds. With `curves`, a row for
        each step.

    References
    ----------
    .. [1] Kaplan and Meier, "Nonparametric estimation from incomplete observations", JASA, 1958.
    .. [2] Hothorn and Lausen, "On the exact distribution of maximally selected rank statistics",
           Comput Stat Data Anal, 2003.
    .. [3] Grambsch and Therneau, "Proportional hazards tests and diagnostics based on weighted
           residuals", Biometrika, 1994.
    """
    where = _parse_cut(None if cut is None else str(cut))
    if adjust and curves and plot is None:
        raise UsageError("--curves gives no hazard ratio to adjust; leave out it or --adjust")
    methods = [rows.stratified(strata) for rows in read_risks(risks, output, options)]
    unit = time_unit_of(methods)
    until = None if horizon is None else horizon_in(Duration(horizon), unit)
    comparisons = compare_groups(methods, column, where, adjust, until)
    summary = [row for each in comparisons for row in _group_rows(each, comparisons, bool(adjust))]
    with csv_output(output, _CURVES if curves else list(summary[0])) as rows:
        if plot is not None:
            from wsitools.evaluation.km_figure import plot_km

            end = None if max_time is None else Duration(max_time)
            endpoint = endpoint_of(methods)
            plot_km(plot, comparisons, unit, adjust, endpoint=endpoint, title=title, max_time=end)
        for comparison in comparisons:
            for flag in flags_of(comparison):
                log.warning("%s: %s", comparison.method, flag)
        if curves:
            rows.add(*(row for each in comparisons for row in _curve_rows(each)))
        else:
            rows.add(*(list(row.values()) for row in summary))
    return rows


def _parse_cut(text: str | None) -> Cut | None:
    match text:
        case None | "median" | "tertiles" | "quartiles" | "optimal":
            return text
    with suppress(ValueError):
        if math.isfinite(number := float(text)):
            return number
    raise UsageError(
        f"--cut {text} is not a cut; give median, tertiles, quartiles, optimal or a number such"
        " as 0.5"
    )


def _group_rows(
    comparison: Comparison, everyone: list[Comparison], adjusted: bool
) -> Iterator[dict[str, object]]:
    """With the columns that any of `everyone` needs."""
    grouping, groupings = comparison.grouping, [each.grouping for each in everyone]
    flags = " ".join(flags_of(comparison))
    for group in comparison.groups:
        row: dict[str, object] = {
            "method": comparison.method,
            "group": group.name,
            "patients": group.patients,
            "events": group.events,
            **_cells("median_survival", group.curve.median()),
            **_cells("hazard_ratio hr_low hr_high", *group.hazard_ratio[:3]),
            **_cells("logrank_p", comparison.p_value),
            **dict.fromkeys(sorted({each.cut_name for each in groupings if each.cuts})),
        }
        if grouping.cuts:
            row[grouping.cut_name] = grouping.cut_of(group.name)
        if adjusted:
            row |= _cells(_ADJUSTED, *group.adjusted)
            row["adjusted_patients"] = group.adjusted_patients
        if any(each.out_of_fold or each.searched_p is not None for each in groupings):
            row |= _cells("uncorrected_p", comparison.uncorrected_p)
        row |= {
            **_cells("ph_p rmst", comparison.ph_p, group.restricted_mean),
            "horizon": comparison.horizon,
            **_cells(_RMST_DIFFERENCE, *group.restricted_mean_difference),
            "flags": flags,
        }
        if any(each.strata for each in everyone):
            row["strata"] = comparison.strata
        yield row


def _cells(names: str, *figures: float) -> dict[str, float]:
    return dict(zip(names.split(), rounded(*figures), strict=True))


def _curve_rows(comparison: Comparison) -> Iterator[list[object]]:
    for group in comparison.groups:
        curve = group.curve
        counts = zip(curve.time, curve.at_risk, curve.deaths, curve.censored, strict=True)
        shares = zip(curve.survival, curve.low, curve.high, strict=True)
        for count, share in zip(counts, shares, strict=True):
            yield [comparison.method, group.name, *count, *rounded(*share)]
