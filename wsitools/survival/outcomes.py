"""Right-censored survival outcomes."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Outcomes:
    time: np.ndarray
    """float64, at least 0, in the unit of the label table."""
    event: np.ndarray
    """bool, true where the patient died."""

    def __len__(self) -> int:
        return len(self.time)

    def __getitem__(self, rows: np.ndarray) -> "Outcomes":
        return Outcomes(self.time[rows], self.event[rows])
