"""Fits folds on a Dask cluster. Its workers are sent paths, and read the study themselves."""

import logging
import threading
import uuid
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from wsitools.errors import Failures, SetupError, UsageError, WsitoolsError
from wsitools.files.names import FEATURE_FILE_SUFFIXES
from wsitools.models.crossval.fitter import Fitter
from wsitools.models.crossval.keys import study_key
from wsitools.models.crossval.plan import Finished, Plan, Task
from wsitools.models.crossval.splits import FoldDesign
from wsitools.models.methods import METHODS
from wsitools.models.study import read_study
from wsitools.options import flag
from wsitools.stages.batch import BATCH_OPTIONS
from wsitools.stages.dask_cluster import on_cluster
from wsitools.stages.sources import Inputs, is_sheet, load, patient_sources
from wsitools.stages.workers import Work, Worker

log = logging.getLogger(__name__)

(SCHEDULER,) = (option for option in BATCH_OPTIONS if option.name == "scheduler")
_KEPT_SECONDS = 60
"""How long a worker holds a study after its last fold, for the next."""


def shared_files(
    inputs: "Inputs | None", options: Mapping[str, Any], failures: Failures
) -> tuple[list[Path] | None, dict[str, Any]]:
    """The inputs and options as every worker can read them, without computing any stage."""
    names = options.get("method", ("deepattnmisl",))
    found = patient_sources(inputs, failures, optional=names == ("clinical",))
    if not all(isinstance(source, Path) for source in found):
        raise UsageError("--scheduler's workers read the inputs; save them, and give their paths")
    stages = {stage for name in names for stage in METHODS[name].stages}
    for path in found:
        if lacking := _lacking_stages(path, stages):
            raise UsageError(
                f"{path} needs 'wsitools {lacking[-1]}', which each worker would repeat; run that"
                " first, and give --scheduler its tables"
            )
    files = {
        name: Path(options[name]).resolve()
        for name in ("labels", "patients", "prior")
        if isinstance(options.get(name), str | Path) and Path(options[name]).exists()
    }
    for name in files:
        if not files[name].is_file():
            raise UsageError(f"--scheduler's workers read {flag(name)}; give a file, not a pipe")
    return found or None, {**options, **files}


def _lacking_stages(path: Path, stages: set[str]) -> list[str]:
    if not is_sheet(path) and path.suffix.lower() not in FEATURE_FILE_SUFFIXES and path.exists():
        with suppress(WsitoolsError, OSError):  # Whoever reads it next reports that.
            table = load(path)
            held = () if isinstance(table, Path) else ("tile", *table.stages)
            return sorted(stages.difference(held), key=lambda stage: stage != "tile")
    return []


@dataclass(frozen=True)
class _Order:
    """All that a worker needs to make the same plan."""

    run: uuid.UUID
    inputs: Any
    options: Mapping[str, Any]
    design: FoldDesign
    at: Sequence[str | float]
    study_key: str


class ClusterFitter:
    def __init__(self, address: str, plan: Plan, inputs: Any, options: Mapping[str, Any]) -> None:
        self._address = address
        self._order = _Order(uuid.uuid4(), inputs, options, plan.design, plan.at, study_key(plan))
        # It is a worker that checks the methods' inputs, since this machine may lack the device.
        ((_, reply),) = on_cluster(address, _check, [self._order])
        self.keys: list[str] = reply.result()

    def run(self, tasks: Sequence[Task]) -> Generator[Finished, None, None]:
        unlike = 0
        for _, reply in on_cluster(self._address, partial(_fit, self._order), tasks):
            finished, keys = reply.result()
            unlike += keys != self.keys
            yield finished._replace(reusable=keys == self.keys)
        if unlike:
            log.warning(
                "%d folds ran on workers with another processor, device or version of a library;"
                " for results that repeat exactly, use workers of one kind",
                unlike,
            )

    def close(self) -> None:
        """Workers let go of the study by themselves, as they must after a kill."""


def _check(order: _Order) -> list[str]:
    with _fitter(order) as fitter:
        fitter.prepare(range(len(fitter.plan.study.methods)))
        return fitter.keys


def _fit(order: _Order, task: Task) -> tuple[Finished, list[str]]:
    with _fitter(order) as fitter:
        (finished,) = fitter.run([task])
        return finished, fitter.keys


_kept: dict[uuid.UUID, tuple[Fitter, threading.Timer]] = {}


@contextmanager
def _fitter(order: _Order) -> Iterator[Fitter]:
    """On a worker: the one from the run's last fold, if there was one."""
    if kept := _kept.pop(order.run, None):
        kept[1].cancel()
    fitter = kept[0] if kept else _read(order)
    try:
        yield fitter
    finally:
        timer = threading.Timer(_KEPT_SECONDS, _let_go, [order.run])
        timer.daemon = True
        _kept[order.run] = fitter, timer
        timer.start()


def _let_go(run: uuid.UUID) -> None:
    if kept := _kept.pop(run, None):
        kept[0].close()


def _read(order: _Order) -> Fitter:
    logging.disable(logging.WARNING)  # The command has said all that of the inputs.
    try:
        failures = Failures(skip_bad=True)  # A patient who is left out changes the key.
        study = read_study(order.inputs, None, order.options, failures, order.design.columns)
    except WsitoolsError as error:
        raise SetupError(f"a worker cannot read the study: {error}") from error
    finally:
        logging.disable(logging.NOTSET)
    study = replace(study, cohort=replace(study.cohort, worker=_ThisProcess()))
    fitter = Fitter(Plan(study, order.design, order.at))
    if fitter.study_key != order.study_key:
        raise SetupError(
            "a worker has other inputs or another wsitools than this machine; give all of them"
            " the same files, version and WSITOOLS_ variables"
        )
    return fitter


class _ThisProcess(Worker):
    """For reading pixels. Dask lets its workers start no process, and replaces one that crashes."""

    def run(self, work: Work, source: Any) -> Any:
        return work(source)
