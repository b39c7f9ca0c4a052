"""Training a model on a whole cohort, and applying it to other patients."""

import hashlib
import math
from contextlib import closing
from dataclasses import asdict, dataclass, fields
from pathlib import Path

import numpy as np

from wsitools import __version__
from wsitools.errors import UsageError, WsitoolsError
from wsitools.files.covariates import Covariates
from wsitools.files.models import Model
from wsitools.files.names import barcode
from wsitools.files.tables import TileTable
from wsitools.methods.cohort import Cohort, Patient
from wsitools.methods.familiarity import distances, fit_familiarity
from wsitools.methods.fitting import Fitted, fit
from wsitools.methods.heads import HEADS
from wsitools.methods.learner import nested, part
from wsitools.methods.options import NO_HEAD, Options
from wsitools.methods.plans import Plan
from wsitools.methods.registry import METHODS
from wsitools.seeds import generator
from wsitools.stages.recipes import difference, requested
from wsitools.stages.settings import Settings
from wsitools.survival.outcomes import Outcomes


def train_model(cohort: Cohort, outcomes: Outcomes, plan: Plan, one_slide: bool = False) -> Model:
    method, (head,) = METHODS[plan.method], plan.heads
    with closing(method.load()(cohort, plan.options)) as learner:
        rng = generator(plan.options.seed, "train")
        fitted, medians = fit(learner, plan.heads, np.arange(len(cohort)), outcomes, rng)
        profiles = learner.profile()
    seen = {mark for row in range(len(cohort)) for mark in _marks(cohort, row, plan.method)}
    arrays = {
        **nested("method", fitted.arrays),
        **nested("head", fitted.heads[head]),
        **nested("familiarity", fit_familiarity(profiles) if profiles.size else {}),
        "seen": np.array(sorted(seen), dtype=np.uint64),
    }
    table = next(iter(cohort.patients[0].tables), None)
    recipe, origins = (table.recipe, table.origins) if table else ({}, {})
    return Model(
        {name: np.asarray(array) for name, array in arrays.items()},
        plan.method,
        head,
        asdict(plan.options),
        one_slide,
        recipe={stage: recipe[stage] for stage in method.stages if stage in recipe},
        origins={stage: origins[stage] for stage in method.stages if stage in origins},
        columns=list(cohort.columns),
        width=table["features"].shape[1] if table and "embed" in method.stages else 0,
        covariates=fitted.covariates and fitted.covariates.to_json(),
        median_risk=medians[head],
        patients=len(cohort),
        events=int(outcomes.event.sum()),
        version=__version__,
    )


@dataclass(frozen=True)
class Prediction:
    patient: Patient
    risk: float = math.nan
    seen: bool = False
    distance: float = math.nan
    """NaN for a method that has no input but covariates."""
    scores: np.ndarray | None = None
    score_kind: str = ""


class Predictor:
    def __init__(self, model: Model) -> None:
        unknown = model.options.keys() - {field.name for field in fields(Options)}
        if model.method not in METHODS or model.head not in (NO_HEAD, *HEADS) or unknown:
            raise WsitoolsError(
                f"has a method or option of wsitools {model.version} that this release lacks;"
                " upgrade wsitools"
            )
        self.model = model
        self.method = METHODS[model.method]
        stored = {n: tuple(v) if isinstance(v, list) else v for n, v in model.options.items()}
        self.options = Options(**stored)
        self.fitted = Fitted(
            part("method", model.arrays),
            Covariates.from_json(model.covariates) if model.covariates else None,
            {model.head: part("head", model.arrays)},
        )
        self.covariates = list(self.fitted.covariates.levels) if self.fitted.covariates else []
        self.familiarity = part("familiarity", model.arrays)
        self._seen = set(model.arrays["seen"].tolist())

    def check(self, source: TileTable | Path) -> None:
        """Refuse a table made otherwise than in training, or a slide that cannot be made so."""
        recipe, stages = self.model.recipe, self.method.stages
        held = source.stages if isinstance(source, TileTable) else []
        if "tile" not in recipe and any(s not in held for s in stages if s != "tile"):
            raise WsitoolsError(
                "the model was trained on another program's tables, and cannot make its own;"
                " give tables from that program"
            )
        if not isinstance(source, TileTable):
            return
        how = difference(source.recipe, recipe, (s for s in stages if s in held or s == "tile"))
        if not how and self.model.width and "features" in source and len(source):
            width = source["features"].shape[1]
            how = (
                f"{width} features a tile, not {self.model.width}"
                if width != self.model.width
                else None
            )
        if how:
            remedy = "give the slide itself" if "tile" in recipe else "make it alike"
            raise WsitoolsError(f"was made with {how} as in training; {remedy}")

    def refuse_contradiction(self, settings: Settings) -> None:
        recipe = self.model.recipe
        asked = {s: recipe.get(s, {}) | requested(s, settings) for s in self.method.stages}
        if how := difference(recipe, asked, asked):
            raise UsageError(f"the model was trained with {how}; leave the option out")

    def predict(self, cohort: Cohort, score_tiles: bool = False) -> list[Prediction]:
        """Give a network one patient at a time: rounding varies with the shape of a batch."""
        rows = np.arange(len(cohort))
        with closing(self.method.load()(cohort, self.options)) as learner:
            risks = self.fitted.risks(self.model.head, self.fitted.outputs(learner, rows))
            if not np.isfinite(risks).all():
                raise WsitoolsError("the risk overflows; the input is unlike the training input")
            far = np.full(len(cohort), np.nan)
            if self.familiarity:
                far = distances(self.familiarity, learner.profile())
            return [
                Prediction(
                    patient,
                    float(risks[row]),
                    not self._seen.isdisjoint(_marks(cohort, row, self.model.method)),
                    float(far[row]),
                    learner.score_tiles(self.fitted.arrays, row) if score_tiles else None,
                    learner.score_kind,
                )
                for row, patient in enumerate(cohort.patients)
            ]


def _marks(cohort: Cohort, row: int, method: str) -> list[int]:
    """Hashes by which a training patient is known again. A bare name such as 17 is not enough."""
    patient = cohort.patients[row]
    texts = list(patient.fingerprints)
    if code := barcode(patient.name):
        texts.append(code.patient)
    if method == "clinical":
        cells = [str(values[row]) for values in cohort.covariates.values()]
        texts.append(repr([patient.name, *cells]).casefold())
    digests = (hashlib.sha256(text.encode(errors="surrogateescape")).digest() for text in texts)
    return [int.from_bytes(digest[:8]) for digest in digests]
