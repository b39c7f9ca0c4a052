"""The patients that a method learns from or predicts for. No outcomes are kept here."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from wsitools.files.tables import TileTable
from wsitools.stages.settings import Settings


@dataclass(frozen=True)
class Patient:
    name: str
    tables: Sequence[TileTable] = ()
    """One for each slide that has tiles, with the stages that the method asked for."""
    values: np.ndarray | None = None
    """For CSV input: the patient's rows by `Cohort.columns`, with NaN in empty cells."""

    @property
    def tiles(self) -> int:
        return sum(len(table) for table in self.tables)

    def features(self) -> np.ndarray:
        """The tile features of all the slides, in order. One slide's stay memory-mapped."""
        parts = [table["features"] for table in self.tables]
        return parts[0] if len(parts) == 1 else np.concatenate(parts)


@dataclass(frozen=True)
class Cohort:
    patients: Sequence[Patient]
    settings: Settings
    """The device, the number of jobs, and where slides have moved to."""
    columns: Sequence[str] = ()
    covariates: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """Clinical columns as they were written, a cell for each patient."""

    def __len__(self) -> int:
        return len(self.patients)
