"""Kaplan-Meier figures: curves, confidence bands, censoring marks and numbers at risk."""

import math
import textwrap
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from wsitools.cohort.endpoints import event_word
from wsitools.durations import Duration
from wsitools.errors import WsitoolsError
from wsitools.evaluation.flags import headlines_of
from wsitools.evaluation.wording import TimeScale, interval_text, number_text, p_text, ratio_text
from wsitools.files.figures import (
    BLUE,
    COLOURS,
    COLUMN_INCHES,
    GREEN,
    ORANGE,
    VERMILION,
    Canvas,
    drawing,
)
from wsitools.survival.comparison import HIGH, INTERMEDIATE, LOW, Comparison
from wsitools.survival.kaplan_meier import Curve
from wsitools.survival.uncertainty import Estimate

MAX_PANELS = 24
_CURVES_INCHES, _ROW_INCHES, _LINE_INCHES = 2.1, 0.15, 0.125
_LINE_STYLES = ("solid", "dashed", "dotted", "dashdot")
_RISK_COLOURS = {LOW: BLUE, INTERMEDIATE: ORANGE, HIGH: VERMILION}
_RISK_COLOURS |= {"q1": BLUE, "q2": GREEN, "q3": ORANGE, "q4": VERMILION}
_NO_BREAK = "\xa0"
_FEW_GROUPS, _LEGEND_ROWS, _LEGEND_INCHES = 4, 14, 1.2
_LABEL_WIDTH, _TITLE_WIDTH, _NOTE_WIDTH = 16, 38, 54


def plot_km(
    canvas: Canvas,
    comparisons: Sequence[Comparison],
    time_unit: str | None = None,
    adjusted_for: Sequence[str] = (),
    *,
    endpoint: str | None = None,
    title: str | None = None,
    max_time: Duration | None = None,
) -> None:
    """A panel for each comparison. `title` heads a single panel, or stands above several."""
    if len(comparisons) > MAX_PANELS:
        raise WsitoolsError(f"a figure holds at most {MAX_PANELS} methods; plot fewer at a time")
    last = max(group.curve.time[-1] for each in comparisons for group in each.groups) or 1.0
    end = max_time.to(time_unit) if max_time else last
    scale = TimeScale.of(time_unit, end, max_time.unit if max_time else None)
    across = min(len(comparisons), 2 if len(comparisons) <= 4 else 3)
    down = math.ceil(len(comparisons) / across)
    notes = [_notes(comparison, adjusted_for, scale) for comparison in comparisons]
    groups = max(len(comparison.groups) for comparison in comparisons)
    table = _ROW_INCHES * groups
    width = COLUMN_INCHES + _LEGEND_INCHES * _legend_columns_beside(groups)
    height = _CURVES_INCHES + table + _LINE_INCHES * max(map(len, notes)) + 1.1
    with drawing(canvas, width * across, height * down) as figure:
        if title and len(comparisons) > 1:
            figure.suptitle(textwrap.fill(title, _TITLE_WIDTH * across), weight="bold")
        grid = figure.add_gridspec(2 * down, across, height_ratios=[_CURVES_INCHES, table] * down)
        for index, comparison in enumerate(comparisons):
            row, column = divmod(index, across)
            curves = figure.add_subplot(grid[2 * row, column])
            _draw_axes(curves, end, scale, endpoint)
            _draw_curves(curves, comparison, endpoint)
            heading = title if title and len(comparisons) == 1 else comparison.method
            _draw_heading(curves, heading, notes[index], max(map(len, notes)))
            _draw_at_risk(figure.add_subplot(grid[2 * row + 1, column]), comparison, curves)


def _colours(comparison: Comparison) -> list[str]:
    names = [group.name.lower() for group in comparison.groups]
    if set(names) <= _RISK_COLOURS.keys():
        return [_RISK_COLOURS[name] for name in names]
    # The last colour, yellow, is too faint for a line.
    return [COLOURS[index % (len(COLOURS) - 1)] for index in range(len(names))]


def _draw_axes(axes: Axes, end: float, scale: TimeScale, endpoint: str | None) -> None:
    """Positions are in the table's unit, and only their labels in the scale's."""
    ticks = _ticks(scale.shown(end), scale.unit)
    axes.set_xticks(ticks / scale.shown(1.0), [f"{tick:g}" for tick in ticks])
    axes.set(xlim=(-0.05 * end, 1.03 * end), ylim=(0, 1.03), xlabel=scale.label)
    axes.set_ylabel(endpoint[0].upper() + endpoint[1:] if endpoint else "Survival probability")


def _draw_curves(axes: Axes, comparison: Comparison, endpoint: str | None) -> None:
    lines = []
    for index, colour in enumerate(_colours(comparison)):
        curve = comparison.groups[index].curve
        style = _LINE_STYLES[index // (len(COLOURS) - 1) % len(_LINE_STYLES)]
        time = np.append(0, curve.time)
        lines += axes.step(time, np.append(1, curve.survival), where="post", c=colour, ls=style)
        marks = curve.censored > 0
        axes.plot(curve.time[marks], curve.survival[marks], "|", c=colour, ms=3.5, mew=0.5)
        if len(comparison.groups) <= _FEW_GROUPS:
            _draw_band(axes, curve, colour)
    labels = [
        f"{_short(group.name)} ({group.events}/{group.patients})" for group in comparison.groups
    ]
    beside = _legend_columns_beside(len(lines))
    axes.legend(
        lines, labels, title=f"{event_word(endpoint).capitalize()}/patients", title_fontsize=7,
        alignment="left", loc="upper left" if beside else "best",
        bbox_to_anchor=(1, 1) if beside else None, handlelength=1.6, labelspacing=0.25,
        ncols=max(beside, 1),
    )  # fmt: skip


def _legend_columns_beside(groups: int) -> int:
    """0 where the legend fits among the curves."""
    return 0 if groups <= _FEW_GROUPS else math.ceil(groups / _LEGEND_ROWS)


def _ticks(end: float, unit: str | None) -> np.ndarray:
    # Months of a long follow-up are marked at whole years.
    step = 12 if unit == "months" and end >= 36 else 1
    locator = MaxNLocator(7, steps=[1, 2, 5, 10], integer=end / step >= 3)
    ticks = step * np.asarray(locator.tick_values(0, end / step))
    return ticks[(ticks >= 0) & (ticks <= end * (1 + 1e-9))]


def _draw_band(axes: Axes, curve: Curve, colour: str) -> None:
    # Each step is spelled out, so that the band runs up to the death that ends the curve.
    time = np.repeat(np.append(0, curve.time), 2)[1:-1]
    low, high = (np.repeat(np.append(1, bound[:-1]), 2) for bound in (curve.low, curve.high))
    axes.fill_between(time, low, high, color=colour, alpha=0.15, lw=0)


def _draw_heading(axes: Axes, method: str, notes: list[str], lines: int) -> None:
    title = textwrap.fill(method, _TITLE_WIDTH, max_lines=2, placeholder="…")
    # The empty first line parts a panel from the table of the one above.
    axes.set_title(f"\n{title}", weight="bold", pad=6 + 72 * _LINE_INCHES * lines)
    axes.annotate(
        "\n".join(notes), (0, 1), (0, 3), xycoords="axes fraction", textcoords="offset points",
        va="bottom", size=7, linespacing=1.3,
    )  # fmt: skip


def _draw_at_risk(axes: Axes, comparison: Comparison, curves: Axes) -> None:
    ticks = curves.get_xticks()
    for row, group in enumerate(comparison.groups):
        for tick, count in zip(ticks, group.curve.at_risk_at(ticks), strict=True):
            axes.text(tick, row, str(count), ha="center", va="center_baseline", size=7)
    rows = len(comparison.groups)
    axes.set(xlim=curves.get_xlim(), ylim=(rows - 0.5, -0.5), xticks=[])
    axes.set_yticks(range(rows), [_short(group.name) for group in comparison.groups])
    for label, colour in zip(axes.get_yticklabels(), _colours(comparison), strict=True):
        label.set_color(colour)
    axes.tick_params(length=0, pad=7)
    axes.spines[:].set_visible(False)
    axes.set_title("Number at risk", size=7, pad=3)


def _notes(comparison: Comparison, adjusted_for: Sequence[str], scale: TimeScale) -> list[str]:
    reference, *others = comparison.groups
    if not others:
        return ["All patients fall in one group"]
    searched = comparison.grouping.searched_p is not None
    notes = [f"Log-rank {p_text(comparison.p_value)}"]
    reasons = ["the search"] * searched + ["cross-validation"] * comparison.grouping.out_of_fold
    if reasons:
        notes[0] += f", corrected for {' and '.join(reasons)}"
    if cuts := comparison.grouping.cuts:
        within_folds = comparison.grouping.within_folds
        where = ", ".join(f"{cut:.2f}" if within_folds else number_text(cut) for cut in cuts)
        where = f"quantile {where} within folds" if within_folds else where
        notes.append(f"Cut at {where}" + (", chosen on these patients" if searched else ""))
    for group in others if len(others) < _FEW_GROUPS else []:
        pair = f"{_short(group.name)} vs {_short(reference.name)}"
        notes.append(f"HR, {pair}: {ratio_text(group.hazard_ratio)}")
        if adjusted_for:
            notes.append(f"Adjusted for {', '.join(adjusted_for)}: {ratio_text(group.adjusted)}")
    if len(others) == 1 and not math.isnan(others[0].restricted_mean_difference.value):
        difference = Estimate(*map(scale.shown, others[0].restricted_mean_difference[:3]))
        shown = interval_text(
            difference, "+.2f" if scale.shown(comparison.horizon) < 20 else "+.1f"
        )
        notes.append(
            f"RMST difference at {scale.text(comparison.horizon)}: {shown.replace(' ', _NO_BREAK)}"
        )
    if comparison.strata:
        notes += f"Log-rank and HR stratified by {comparison.strata}", "Curves and RMST pooled"
    notes += [f"Caution: {headline.lower()}" for headline in headlines_of(comparison)]
    return [line for note in notes for line in textwrap.wrap(note, _NOTE_WIDTH)]


def _short(name: str) -> str:
    return name if len(name) <= _LABEL_WIDTH else name[: _LABEL_WIDTH - 1] + "…"
