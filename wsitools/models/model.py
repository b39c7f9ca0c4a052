"""A trained model: what it takes, the risks that it gives, and what it learned."""

import json
import math
import os
from contextlib import closing, nullcontext
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np

from wsitools.cohort.cohort import Cohort, Patient
from wsitools.cohort.covariates import Covariates
from wsitools.cohort.guards import name_hashes, patient_hashes, table_difference
from wsitools.errors import WsitoolsError
from wsitools.files.models import ModelFile
from wsitools.files.sheets import STANDARD_INPUT, examples
from wsitools.files.tables import TileTable
from wsitools.models.familiarity import distances
from wsitools.models.fitting import Fitted
from wsitools.models.guidance import TEACHERS
from wsitools.models.heads import HEADS, coefficients
from wsitools.models.methods import METHODS, NETWORK_ALONE
from wsitools.models.methods.learner import Learner, part
from wsitools.models.selection import METHOD_OPTIONS, NO_HEAD, ChosenMethod
from wsitools.options import shown
from wsitools.stages.areafeat import OneGrid, foreign_step
from wsitools.threads import one_thread

_MAX_LOG_HAZARD, _MAX_DEVIATIONS = 20, 50


@dataclass(frozen=True)
class Prediction:
    patient: Patient
    risk: float = math.nan
    seen: bool = False
    """Whether this very input, or this TCGA patient, was in training."""
    same_name: bool = False
    """Whether a training patient or slide had the name of this patient or one of their slides."""
    distance: float = math.nan
    """NaN for a method that has no input but covariates."""
    scores: np.ndarray | None = None
    score_kind: str = ""


class Model(ModelFile):
    """A trained method, from `train` or `load_model`. Give it to `predict`, or `save` it."""

    def __repr__(self) -> str:
        name = " with ".join(filter(None, [self.method, self.head]))
        return f"<Model {name}: trained on {self.patients} patients with {self.events} events>"

    @cached_property
    def chosen(self) -> ChosenMethod:
        stored = {n: tuple(v) if isinstance(v, list) else v for n, v in self.options.items()}
        return ChosenMethod(self.method, (self.head,), NETWORK_ALONE | stored, {})

    @cached_property
    def fitted(self) -> Fitted:
        covariates = Covariates.from_json(self.covariates) if self.covariates else None
        guidance = part("guidance", self.arrays)
        return Fitted(
            part("method", self.arrays),
            covariates,
            {self.head: part("head", self.arrays)},
            regressions={
                name: part(name, self.arrays) for name in TEACHERS[1:] if name in self.options
            },
            guidance={self.head: guidance} if guidance else {},
        )

    @cached_property
    def prior(self) -> "Model | None":
        arrays = part("prior", self.arrays)
        described = arrays.pop("meta", None)
        return None if described is None else Model(arrays, **json.loads(str(described)))

    def as_prior(self) -> dict[str, np.ndarray]:
        """What another model must hold to give this one's risks."""
        needed = ("method.", "head.", "guidance.", *(f"{name}." for name in TEACHERS))
        described = {n: v for n, v in self.meta().items() if n not in ("format", "kind")}
        arrays = {name: array for name, array in self.arrays.items() if name.startswith(needed)}
        return arrays | {"meta": np.array(json.dumps(described))}

    @cached_property
    def seen(self) -> frozenset[int]:
        """Hashes of the training patients' inputs and barcodes, a prior's included."""
        return frozenset(self.arrays["seen"].tolist())

    @cached_property
    def seen_names(self) -> frozenset[int]:
        return frozenset(np.ravel(self.arrays.get("seen_names", [])).tolist())

    @property
    def covariate_columns(self) -> list[str]:
        return list(self.fitted.covariates.levels) if self.fitted.covariates else []

    @cached_property
    def outcome(self) -> dict[str, Any]:
        """Whatever is known of `endpoint`, `time_unit`, `censor_at` and the labels' `columns`."""
        return json.loads(str(self.arrays.get("outcome", "{}")))

    @cached_property
    def calibration(self) -> dict[str, np.ndarray]:
        return part("calibration", self.arrays)

    def is_plausible(self, column: str, value: float) -> bool:
        """Whether a numeric covariate is near enough to training's to be in the same unit."""
        if (bounds := self.arrays.get(f"range.{column}")) is not None:
            return bool(bounds[0] <= value <= bounds[1])
        # A model of version 0.1.0 has no ranges, only a spread or a weight.
        encoding, head = self.fitted.covariates, self.fitted.heads[self.head]
        assert encoding is not None
        at = encoding.names.index(column) - len(encoding.names)
        offset = abs(value - encoding.fill[column][0])
        if self.head == NO_HEAD:
            return bool(abs(head["weights"][at]) * offset < _MAX_LOG_HAZARD)
        spreads = np.full(len(head["varying"]), np.inf)
        spreads[head["varying"]] = head["scale"]
        return bool(offset / spreads[at] < _MAX_DEVIATIONS)

    def check(self, source: TileTable | Path) -> None:
        """Refuse a table made otherwise than in training, or a slide that cannot be made so."""
        stages = self.chosen.method.stages
        held = source.stages if isinstance(source, TileTable) else []
        if "tile" not in self.recipe and any(s not in held for s in stages if s != "tile"):
            raise WsitoolsError(
                "the model was trained on another program's tables, and cannot make its own;"
                " give tables from that program"
            )
        compared = [stage for stage in stages if stage in held or stage == "tile"]
        if isinstance(source, TileTable) and (
            how := table_difference(source, self.recipe, self.width, compared)
        ):
            remedy = "give the slide itself" if "tile" in self.recipe else "make it the same way"
            raise WsitoolsError(
                f"does not match the model's training data: it was made with {how}; {remedy}"
            )
        if isinstance(source, TileTable) and (step := float(self.arrays.get("foreign_step", 0))):
            (grid := OneGrid()).difference("the training tables", step)
            if how := grid.difference(source.name, foreign_step(source)):
                raise WsitoolsError(how)

    def predictions(
        self, cohort: Cohort, score_tiles: bool = False, by_name: bool = True
    ) -> list[Prediction]:
        """Give a network one patient at a time: rounding varies with the shape of a batch."""
        for patient in cohort.patients:
            for table in patient.tables:
                self.check(table)
        rows, familiarity = np.arange(len(cohort)), part("familiarity", self.arrays)
        seen, names, clinical = self.seen, self.seen_names, self.method == "clinical"
        with closing(self._learner(cohort)) as learner:
            risks = self._risks(learner)
            far = distances(familiarity, learner.profile()) if familiarity else rows * np.nan
            return [
                Prediction(
                    patient,
                    float(risks[row]),
                    not seen.isdisjoint(patient_hashes(cohort, row, clinical, by_name=by_name)),
                    by_name and not names.isdisjoint(name_hashes(patient)),
                    float(far[row]),
                    learner.score_tiles(self.fitted.arrays, row) if score_tiles else None,
                    learner.score_kind,
                )
                for row, patient in enumerate(cohort.patients)
            ]

    def guiding(self, cohort: Cohort) -> Cohort:
        """The cohort, with this model's risks and directions as its prior's."""
        directions = part("directions", self.arrays)
        # A cohort's are trained on, which would magnify what `--jobs` does to their last digits.
        threads = one_thread() if len(cohort) > 1 else nullcontext()
        with closing(self._learner(cohort)) as learner, threads:
            return replace(cohort, prior_risks=self._risks(learner), prior_directions=directions)

    def _learner(self, cohort: Cohort) -> Learner:
        guided = self.prior.guiding(cohort) if self.prior else cohort
        return self.chosen.method.load()(guided, self.chosen.options)

    def _risks(self, learner: Learner) -> np.ndarray:
        outputs = self.fitted.outputs(learner, np.arange(len(learner.cohort)))
        risks = self.fitted.risks(self.head, outputs)
        if not np.isfinite(risks).all():
            raise WsitoolsError("the risk overflows; the input is unlike the training input")
        return risks

    def describe(self) -> dict[str, str]:
        """Facts beyond the method, the head and the counts of patients and deaths."""
        options = vars(self.chosen.options)
        if options.get("epochs") == 0:
            options["epochs"] = "default"
        if "head.penalty" in self.arrays and "penalty" in options:
            options["penalty"] = float(self.arrays["head.penalty"])
        facts = {
            **{name: self.outcome.get(name) for name in ("endpoint", "time_unit", "censor_at")},
            "outcome_columns": self.outcome.get("columns"),
            "calibrated_until": float(self.calibration.get("follow_up", 0)) or None,
            "features": self.width or None,
            "columns": examples(self.columns, 12) or None,
            "covariates": self.covariate_columns or None,
            "network_weight": 0 if self.fitted.ignores_network else None,
            "strata": self.outcome.get("strata"),
            **self._teachers(),
            "one_slide": self.one_slide or None,
            **options,
            "median_risk": self.median_risk,
            "wsitools": self.version,
        }
        return {name: shown(value) for name, value in facts.items() if value is not None}

    def _teachers(self) -> dict[str, object]:
        if not (guidance := self.fitted.guidance.get(self.head)):
            return {}
        weights = (guidance["weights"] * guidance["units"]).round(3).tolist()
        facts: dict[str, object] = {"method_weight": weights[0]}
        for name, weight in zip(TEACHERS, weights[1:], strict=False):
            if name in self.options:
                facts |= {name: self.options[name], f"{name}_weight": weight}
        return facts

    def coefficients(self) -> list[tuple[str, float, float | None]]:
        """Each feature's name, its weight for one unit, and its cut-point if it has one."""
        fitted = self.fitted
        covariates = fitted.covariates.names if fitted.covariates else []
        if self.head == NO_HEAD:
            names, weights = [self.method], fitted.heads[NO_HEAD]["weights"] if covariates else None
        else:
            names, weights = fitted.arrays["names"].tolist(), coefficients(fitted.heads[self.head])
        if weights is None:
            raise WsitoolsError(
                f"{self.head or self.method} has no weight for each feature;"
                " train with a linear head, such as ridge-cox"
            )
        names += covariates
        if guidance := fitted.guidance.get(self.head):
            used = [name in self.options for name in TEACHERS[: len(guidance["weights"]) - 1]]
            names += [f"{name} risk" for name in compress(TEACHERS, used)]
            weights = np.append(weights * guidance["weights"][0], guidance["weights"][1:][used])
        cuts = dict(enumerate(fitted.arrays.get("cuts", ())))
        return [
            (name, float(weight), float(cuts[at]) if np.isfinite(cuts.get(at, np.nan)) else None)
            for at, (name, weight) in enumerate(zip(names, weights, strict=True))
        ]


def load_model(path: str | os.PathLike[str] | bytes) -> Model:
    """Open a model that `train` saved, in this release or an earlier one.

    Parameters
    ----------
    path : str, Path or bytes
        The NPZ file, or its contents. It holds plain arrays, so opening it runs no code.

    Returns
    -------
    Model
        For `predict`.

    References
    ----------
    .. [1] The guide methods.md describes the file.
    """
    try:
        model = Model.read(path if isinstance(path, bytes) else Path(path))
        if not _is_understood(model):
            raise WsitoolsError(
                f"has a method or option of wsitools {model.version} that this release lacks;"
                " upgrade wsitools"
            )
    except WsitoolsError as error:
        name = STANDARD_INPUT if isinstance(path, bytes) else path
        raise WsitoolsError(f"{name}: {error}") from error
    return model


def _is_understood(model: Model) -> bool:
    return (
        model.method in METHODS
        and model.head in (NO_HEAD, *HEADS)
        and model.options.keys() <= {"seed", *TEACHERS, *METHOD_OPTIONS}
        and (model.prior is None or _is_understood(model.prior))
    )
