"""From a risk to a survival probability.

A Cox model on the training patients' out-of-fold risks gives each risk a hazard ratio, and
Breslow's estimate the baseline. The log hazard is a line that may bend at the quartiles, since the
risks of a forest or a network are on no particular scale.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from wsitools.durations import Duration
from wsitools.errors import UsageError
from wsitools.options import Option, shown
from wsitools.survival.cox import baseline_hazard, fit_cox
from wsitools.survival.outcomes import Outcomes

AT = Option(
    "at",
    Duration,
    "Add the probability of surviving to these times, such as 3y,5y, as survival_3y and"
    " survival_5y. A bare number is in the unit of the labels.",
    "T,...",
    is_list=True,
)

_KNOTS = (0.005, 0.25, 0.5, 0.75, 0.995)
_BEND_PENALTY = 6.0
"""A prior by which the slope, per standard deviation of risk, changes by about 0.4 at a knot."""


def fit_calibration(risks: np.ndarray, outcomes: Outcomes) -> dict[str, np.ndarray]:
    outcomes = outcomes.pooled()  # A new patient comes without a stratum.
    knots = np.unique(np.quantile(risks, _KNOTS))
    bounded = risks.clip(knots[0], knots[-1])
    log_hazards = np.zeros(len(knots))
    if len(knots) > 1:
        ramps = (bounded[:, None] - knots[:-1]).clip(min=0) / bounded.std()
        penalty = np.append(1e-3, np.full(len(knots) - 2, _BEND_PENALTY))
        slopes = fit_cox(ramps, outcomes, penalty, "breslow").coefficients.cumsum()
        # A higher risk never gets a better prognosis.
        log_hazards[1:] = (slopes.clip(min=0) * np.diff(knots) / bounded.std()).cumsum()
        log_hazards -= np.median(log_hazards)
    times, baseline = baseline_hazard(np.interp(risks, knots, log_hazards), outcomes)
    return {
        "knots": knots,
        "log_hazards": log_hazards,
        "times": times,
        "baseline": baseline,
        "follow_up": np.array(outcomes.time.max()),
    }


def survival(calibration: Mapping[str, np.ndarray], risk: float, times: Sequence[float]) -> list:
    """The probability of surviving past each time; NaN without a risk."""
    steps = np.searchsorted(calibration["times"], times, side="right")
    baseline = np.append(0, calibration["baseline"])[steps]
    ratio = np.exp(np.interp(risk, calibration["knots"], calibration["log_hazards"]))
    return np.where(np.isnan(risk), np.nan, np.exp(-baseline * ratio)).round(6).tolist()


def horizons(at: Sequence[object], unit: str | None, follow_up: float) -> list[float]:
    """The times of `--at` in the labels' unit. Past the follow-up, nothing is known."""
    for time in map(Duration, at):
        if time.to(unit) > follow_up * (1 + 1e-9):
            raise UsageError(
                f"--at {time} is past the training patients' follow-up, which ends at"
                f" {' '.join(filter(None, [shown(follow_up), unit]))}; give an earlier time"
            )
    return [Duration(time).to(unit) for time in at]


def survival_columns(at: Sequence[object]) -> list[str]:
    return [f"survival_{Duration(time)}" for time in at]
