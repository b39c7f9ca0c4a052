"""The fits that a cross-validation needs, each of which depends on no other."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from wsitools.cohort.cohort import Cohort
from wsitools.errors import WsitoolsError
from wsitools.models.calibration import horizons, survival
from wsitools.models.crossval.splits import FoldDesign, Split
from wsitools.models.fitting import MIN_DEATHS, MIN_DEATHS_TO_CALIBRATE, Fitted, fit, risk_group
from wsitools.models.methods.learner import Learner
from wsitools.models.study import Study
from wsitools.seeds import generator
from wsitools.survival.metrics import harrell_pairs
from wsitools.survival.outcomes import Outcomes


class Task(NamedTuple):
    method: int
    """A position in `Study.methods`."""
    shuffle: int
    """The number of the permutation, or 0 for the real outcomes."""
    split: int


class FoldResult(NamedTuple):
    """Only what JSON holds exactly, so that a saved result is as good as a new one."""

    pairs: dict[str, list[float]]
    """By head, the concordant and the comparable pairs of held-out patients."""
    cells: dict[str, list[list[Any]]]
    """By head, each held-out patient's risk, group and survival; empty for a permutation."""
    ignores_network: bool


class Finished(NamedTuple):
    task: Task
    result: FoldResult
    reusable: bool = True
    """False where it comes from a machine other than the one that the keys describe."""


class Plan:
    """Refuses a study that some fold could not be fitted to."""

    def __init__(self, study: Study, design: FoldDesign, at: Sequence[str | float]) -> None:
        if copy := study.copy():
            raise WsitoolsError(f"{copy}; it would be trained and tested on, so remove one")
        self.study, self.design, self.at = study, design, at
        self.splits = design.splits(study, study.outcomes.event)
        trainings = [study.outcomes[~split.held_out] for split in self.splits]
        deaths = min(each.event.sum() for each in trainings)
        if at and deaths < MIN_DEATHS_TO_CALIBRATE:
            raise WsitoolsError(
                f"--at needs {MIN_DEATHS_TO_CALIBRATE} events among each fold's training patients,"
                f" and one has {deaths}; leave it out"
            )
        if deaths < MIN_DEATHS:
            raise WsitoolsError(
                f"a model needs at least {MIN_DEATHS} deaths, and one fold's training patients have"
                f" {deaths}; check the event column, or add patients"
            )
        self.times = horizons(at, study.labels.time_unit, min(t.time.max() for t in trainings))
        self._shuffled = {0: (np.arange(len(study.outcomes)), self.splits)}

    def tasks(self, permutations: int) -> list[Task]:
        """Networks come late, so that what fails in a quick fit fails before hours are spent."""
        methods = self.study.methods
        order = sorted(range(len(methods)), key=lambda number: methods[number].method.has_network)
        return [
            Task(method, shuffle, split)
            for shuffle in range(1 + permutations)
            for method in order
            for split in range(len(self.splits))
        ]

    def cohort_of(self, method: int) -> Cohort:
        if self.study.methods[method].method.can_be_guided:
            return self.study.cohort
        return replace(self.study.cohort, prior_risks=None, prior_directions={})

    def run(self, task: Task, learner: Learner) -> FoldResult:
        chosen, is_real = self.study.methods[task.method], not task.shuffle
        order, splits = self._shuffle(task.shuffle)
        outcomes, split = self.study.outcomes[order], splits[task.split]
        training, held_out = np.flatnonzero(~split.held_out), np.flatnonzero(split.held_out)
        # Auxiliary columns tell of the outcome, and so move with it.
        auxiliary = self.study.auxiliary if chosen.method.can_be_guided else {}
        taught = {name: values[order[training]] for name, values in auxiliary.items()}
        rng = generator(learner.options.seed, "crossval", split.repeat, split.fold)
        try:
            fitted = fit(learner, chosen.heads, training, outcomes[training], rng, is_real, taught)
        except WsitoolsError as error:
            raise type(error)(f"{chosen.name}, without fold {split.fold}: {error}") from error
        if is_real and self.times and not fitted.calibrations:
            raise WsitoolsError(
                f"{chosen.name} cannot be calibrated, as its input barely varies; drop --at"
            )
        outputs = fitted.outputs(learner, held_out)
        risks = {head: fitted.risks(head, outputs) for head in chosen.heads}
        scored, folds = outcomes[held_out], split.names[held_out]
        return FoldResult(
            {head: _pairs(scored, folds, risks[head]) for head in risks},
            {head: self._cells(fitted, head, risks[head]) for head in risks if is_real},
            bool(fitted.ignores_network),
        )

    def _shuffle(self, number: int) -> tuple[np.ndarray, list[Split]]:
        """Whose outcome each patient gets, from within their stratum; and the folds for those."""
        if number not in self._shuffled:
            outcomes = self.study.outcomes
            rng = generator(self.study.cohort.settings.seed, "permutation", number - 1)
            order = np.arange(len(outcomes))
            for rows in outcomes.by_stratum():
                order[rows] = rng.permutation(rows)
            splits = self.design.splits(self.study, outcomes.event[order])
            self._shuffled = {0: self._shuffled[0], number: (order, splits)}
        return self._shuffled[number]

    def _cells(self, fitted: Fitted, head: str, risks: np.ndarray) -> list[list[Any]]:
        return [
            [
                risk,
                risk_group(risk, fitted.medians[head]),
                *(survival(fitted.calibrations[head], risk, self.times) if self.times else ()),
            ]
            for risk in risks.tolist()
        ]


def _pairs(outcomes: Outcomes, folds: np.ndarray, risks: np.ndarray) -> list[float]:
    """As `evaluate` counts them: within each fold and stratum."""
    each = [harrell_pairs(outcomes[folds == n], risks[folds == n]) for n in np.unique(folds)]
    return np.sum(each, axis=0).ravel().tolist()
