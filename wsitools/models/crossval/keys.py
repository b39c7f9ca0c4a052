"""Hashes of all that bears on a fold's result, which tell whether a saved one still holds."""

import hashlib
import json
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import wsitools
from wsitools.files.mapping import MappedRows
from wsitools.files.tables import STAGES, TileTable, blocks
from wsitools.models.crossval.plan import Plan
from wsitools.models.model import Model
from wsitools.models.selection import ChosenMethod
from wsitools.models.study import Study
from wsitools.stages.settings import Settings
from wsitools.threads import map_ahead, usable_cores
from wsitools.vision.catalog import find_encoder

_LIBRARIES = ("numpy", "scipy", "scikit-learn", "scikit-survival", "torch")


def study_key(plan: Plan) -> str:
    """What all methods share, and all machines must. More repeats or permutations leave it be."""
    study, cohort, outcomes = plan.study, plan.study.cohort, plan.study.outcomes
    stages = {"cluster"}.union(*(chosen.method.stages for chosen in study.methods))
    tables = (table for patient in cohort.patients for table in patient.tables)
    threads = cohort.settings.jobs or usable_cores()
    package = Path(wsitools.__file__).parent
    return _hash(
        # The source itself, since the version stays the same between releases.
        [hashlib.sha256(path.read_bytes()).hexdigest() for path in sorted(package.rglob("*.py"))],
        [(patient.name, len(patient.tables), patient.values) for patient in cohort.patients],
        list(map_ahead(partial(_table_key, stages=stages), tables, threads)),
        [cohort.columns, cohort.covariates, study.auxiliary, study.prior and study.prior.checksum],
        [outcomes.time, outcomes.event, outcomes.strata, plan.times],
        [plan.design.count, plan.design.groups(study)],
        repr(replace(cohort.settings, jobs=None, slides=None, device=None, precision=None)),
    )


def method_keys(study: Study, shared: str) -> list[str]:
    """For each method, on this machine. `shared` is the `study_key`."""
    from importlib.metadata import version

    instructions = np.show_config("dicts")["SIMD Extensions"]
    machine = instructions, [version(name) for name in _LIBRARIES]
    keys = []
    for chosen in study.methods:
        options = vars(chosen.options)
        backbone = options.get("backbone") and find_encoder(options["backbone"]).weights
        device = _runs_network(chosen, study.prior) and _device(study.cohort.settings)
        keys.append(_hash(shared, machine, chosen.name, chosen.heads, options, backbone, device))
    return keys


def _table_key(table: TileTable, stages: set[str]) -> str:
    columns = [name for stage in sorted(stages) for name in STAGES[stage].columns if name in table]
    arrays: dict[str, Any] = {name: table.stored(name) for name in columns}
    if table.slide is None and "features" in arrays:  # Its identity is their hash already.
        arrays["features"] = arrays["features"].dtype.str, arrays["features"].shape
    slide = table.slide and repr(replace(table.slide, path=""))
    return _hash(table.name, table.identity, slide, table.recipe, table.details, arrays)


def _runs_network(chosen: ChosenMethod, prior: Model | None) -> bool:
    return chosen.method.has_network or bool(prior and _runs_network(prior.chosen, prior.prior))


def _device(settings: Settings) -> list[str]:
    import torch

    from wsitools.vision.devices import choose_device, choose_precision

    device = choose_device(settings.device)
    precision = choose_precision(settings.precision, device, bfloat16_safe=True)
    name = torch.cuda.get_device_name(device) if device.type == "cuda" else "cpu"
    return [name, str(precision)]


def _hash(*values: object) -> str:
    """Of what JSON can hold, and arrays."""

    def described(array: np.ndarray | MappedRows) -> list[object]:
        content = hashlib.sha256()
        for block in blocks(array):
            content.update(block.tobytes())
        return [array.dtype.str, array.shape, content.hexdigest()]

    return hashlib.sha256(json.dumps(values, default=described).encode()).hexdigest()[:32]
