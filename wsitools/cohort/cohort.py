"""The patients that a method learns from or predicts for. No outcomes are kept here."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

import numpy as np
from threadpoolctl import threadpool_limits

from wsitools import progress
from wsitools.files.tables import TileTable, blocks
from wsitools.stages.settings import Settings
from wsitools.stages.workers import Worker
from wsitools.threads import map_ahead, usable_cores

Result = TypeVar("Result")

LARGE_BAG_VALUES = 1 << 17
"""Feature values in a bag. Smaller ones gain nothing from threads, and little from sampling."""
_SURVEYED_VALUES = 1 << 27
"""Feature values in all the threads' bags together, which then take about 1 GB."""


@dataclass(frozen=True)
class Patient:
    name: str
    tables: Sequence[TileTable] = ()
    """One for each slide that has tiles, with the stages that the method asked for."""
    values: np.ndarray | None = None
    """For CSV input: the patient's slides by `Cohort.columns`, with NaN in empty cells."""
    fingerprints: frozenset[str] = frozenset()
    """Texts that tell this patient's input when it comes again, under any file name."""
    _moments: list[np.ndarray] = field(default_factory=list, init=False, repr=False, compare=False)

    def __str__(self) -> str:
        return self.name

    @property
    def is_empty(self) -> bool:
        return not self.tables and (self.values is None or len(self.values) == 0)

    @property
    def tiles(self) -> int:
        return sum(len(table) for table in self.tables)

    @property
    def width(self) -> int:
        """Features a tile."""
        return self.tables[0].stored("features").shape[1]

    def features(self, tiles: np.ndarray | None = None) -> np.ndarray:
        """Those of all the slides, in order; or only of these `tiles`, which are in order too."""
        stored = [table.stored("features") for table in self.tables]
        if tiles is None:
            parts = [each[:] for each in stored]
        else:
            starts = np.cumsum([0, *map(len, stored[:-1])])
            by_slide = np.split(tiles, np.searchsorted(tiles, starts[1:]))
            parts = [each[t - s] for each, t, s in zip(stored, by_slide, starts, strict=True)]
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    def blocks(self, values: int) -> Iterator[np.ndarray]:
        """The features in order, about this many values at a time."""
        for table in self.tables:
            yield from blocks(table.stored("features"), values)

    def mean_values(self) -> np.ndarray:
        assert self.values is not None
        return known_means(self.values)

    def moments(self, features: np.ndarray | None = None) -> np.ndarray:
        """The mean and the variance of each feature. Give `features` if they are at hand."""
        if not self._moments:
            features = np.asarray(self.features() if features is None else features, np.float32)
            mean = features.mean(axis=0, dtype=np.float64)
            centred = (block - mean.astype(np.float32) for block in blocks(features))
            squares = sum(np.einsum("ij,ij->j", block, block) for block in centred)
            self._moments.append(np.stack([mean, squares / len(features)]))
        return self._moments[0]


@dataclass(frozen=True)
class Cohort:
    patients: Sequence[Patient]
    settings: Settings
    """The device, the number of jobs, and where slides have moved to."""
    columns: Sequence[str] = ()
    covariates: Mapping[str, np.ndarray] = field(default_factory=dict)
    """Clinical columns, not yet encoded, with an entry for each patient."""
    worker: Worker | None = None
    """A process that is running already, for reading pixels."""
    prior_risks: np.ndarray | None = None
    """What a model of other patients gives each of these."""
    prior_directions: Mapping[str, np.ndarray] = field(default_factory=dict)
    """Those that mattered in the strata of that model, if it had any."""

    def __len__(self) -> int:
        return len(self.patients)

    def mean_features(self) -> np.ndarray:
        if not all(patient._moments for patient in self.patients):
            self.survey(Patient.moments)
        return np.stack([patient.moments()[0] for patient in self.patients])

    def survey(self, work: Callable[[Patient], Result]) -> list[Result]:
        """`work` on each patient's whole bag, several at a time where that pays."""
        if len(self) == 1:
            return [work(self.patients[0])]
        largest = max(patient.tiles * patient.width for patient in self.patients)
        threads = min(self.settings.jobs or usable_cores(), _SURVEYED_VALUES // largest)
        done: Iterable[Result] = map(work, self.patients)
        if largest >= LARGE_BAG_VALUES and threads > 1:
            done = map_ahead(work, self.patients, threads)
        results = []
        with threadpool_limits(1, "blas"), progress.task("bags", len(self)) as advance:
            for result in done:
                results.append(result)
                advance()
        return results


def known_means(rows: np.ndarray) -> np.ndarray:
    """The mean of each column over the rows that have it, or NaN."""
    with np.errstate(invalid="ignore"):
        return np.nansum(rows, axis=0) / np.isfinite(rows).sum(axis=0)


def feature_width(table: TileTable, stages: Sequence[str]) -> int:
    """The number of features a tile, or 0 if there are none or `stages` do not use them."""
    return table.stored("features").shape[1] if "embed" in stages and len(table) else 0
