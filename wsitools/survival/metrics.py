"""How well risks rank patients: Harrell's C, Uno's C and time-dependent AUC.

Each is the fraction of comparable pairs that are concordant, a tie counting half. They differ in
which pairs they compare and in the weight of each.

Counts of pairs have two rows, concordant and comparable, with a column for each resample;
`copies[b, i]` counts patient i in resample b. The pairs of several folds add up.
"""

from functools import cached_property

import numpy as np

from wsitools.survival.outcomes import Outcomes


def concordance(outcomes: Outcomes, risk: np.ndarray) -> float:
    """Harrell's C, or NaN without a comparable pair. Higher risk means earlier death."""
    return float(concordant_fraction(harrell_pairs(outcomes, np.asarray(risk)))[0])


def concordant_fraction(pairs: np.ndarray) -> np.ndarray:
    concordant, comparable = pairs
    return concordant / np.where(comparable > 0, comparable, np.nan)


def harrell_pairs(outcomes: Outcomes, risk: np.ndarray) -> np.ndarray:
    """Each death against those who outlived it, in its stratum (Harrell et al., JAMA 1982)."""
    each = (Pairs(outcomes[rows], risk[rows]) for rows in outcomes.by_stratum())
    counts = (pairs.harrell(pairs.by_death(np.ones((1, len(pairs))))) for pairs in each)
    return sum(counts, np.zeros((2, 1)))


class Pairs:
    """The comparable pairs of one stratum. They are sorted once, and counted in many resamples.

    A wavelet matrix: ranks are partitioned bit by bit, and each death follows the range of those
    who outlived it down, collecting the patients who branch off below it. That costs n log n a
    resample, not n².
    """

    def __init__(self, outcomes: Outcomes, risk: np.ndarray) -> None:
        self._outcomes, self._risk, self._deaths = outcomes, risk, np.flatnonzero(outcomes.event)
        self._unknown = np.nan if np.isnan(risk).any() else 0.0
        # Someone censored on the day of a death outlived it; another death on that day did not.
        key = outcomes.event - 2 * np.unique(outcomes.time, return_inverse=True)[1]
        order = np.argsort(key, kind="stable")
        stop = np.searchsorted(key[order], key[self._deaths])
        start = np.zeros_like(stop)
        self._outlived = order, start, stop
        self._lower = []
        rank = np.unique(risk, return_inverse=True)[1]
        death_rank = rank[self._deaths]
        for bit in reversed(range(int(rank.max(initial=0)).bit_length())):
            low, high = (rank[order] >> bit) & 1 == 0, (death_rank >> bit) & 1 == 1
            lows_before = np.concatenate([[0], np.cumsum(low)])
            low_start, low_stop = lows_before[start], lows_before[stop]
            self._lower.append((order[low], low_start * high, low_stop * high))
            start = np.where(high, lows_before[-1] + start - low_start, low_start)
            stop = np.where(high, lows_before[-1] + stop - low_stop, low_stop)
            order = np.concatenate([order[low], order[~low]])
        self._tied = order, start, stop

    def __len__(self) -> int:
        return len(self._risk)

    def by_death(self, copies: np.ndarray) -> np.ndarray:
        """The pairs of each death: concordant or comparable × resamples × deaths."""
        by_patient = np.ascontiguousarray(copies.T)  # Whole rows are much quicker to gather.
        lower = sum(_range_totals(by_patient, *level) for level in self._lower)
        concordant = lower + _range_totals(by_patient, *self._tied) / 2
        pairs = np.array([concordant, _range_totals(by_patient, *self._outlived)])
        pairs *= by_patient[self._deaths]
        return pairs.swapaxes(1, 2)

    def harrell(self, by_death: np.ndarray) -> np.ndarray:
        return np.einsum("kbi->kb", by_death) + self._unknown

    def uno(self, by_death: np.ndarray, horizon: float, weights: np.ndarray) -> np.ndarray:
        """Deaths before `horizon`, by their squared censoring weights (Uno et al., 2011)."""
        is_case = self._outcomes.time[self._deaths] < horizon
        squares = (weights.T[self._deaths] * is_case[:, None]) ** 2
        return np.einsum("kbi,ib->kb", by_death, squares) + self._unknown

    def auc(self, copies: np.ndarray, horizon: float, weights: np.ndarray) -> np.ndarray:
        """Dead by `horizon`, by their censoring weights, against alive after it.

        This is the cumulative/dynamic AUC (Uno et al., JASA 2007).
        """
        order, is_control = self._by_risk, self._outcomes.time[self._by_risk] > horizon
        is_case = self._outcomes.event[order] & ~is_control
        risk, cases = self._risk[order], order[is_case]
        controls = _running_totals(copies.T[order[is_control]])
        lower, not_higher = (
            controls[np.searchsorted(risk[is_control], risk[is_case], side)]
            for side in ("left", "right")
        )
        case_weight = copies.T[cases] * weights.T[cases]
        concordant = np.einsum("ib,ib->b", lower + not_higher, case_weight) / 2
        return np.array([concordant, controls[-1] * case_weight.sum(axis=0)])

    @cached_property
    def _by_risk(self) -> np.ndarray:
        return np.argsort(self._risk)


def _range_totals(
    by_patient: np.ndarray, order: np.ndarray, start: np.ndarray, stop: np.ndarray
) -> np.ndarray:
    """For each `start` and `stop`, the sum of the rows `order[start:stop]`."""
    running = _running_totals(by_patient.take(order, axis=0))
    return running.take(stop, axis=0) - running.take(start, axis=0)


def _running_totals(rows: np.ndarray) -> np.ndarray:
    running = np.zeros((len(rows) + 1, rows.shape[1]), rows.dtype)
    np.cumsum(rows, axis=0, dtype=rows.dtype, out=running[1:])
    return running
