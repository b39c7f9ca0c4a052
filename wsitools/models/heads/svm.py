"""The ranking survival support vector machine (Pölsterl et al.), linear or with an RBF kernel.

scikit-survival's penalises every column alike, so it cannot take unpenalised covariates.
"""

from collections.abc import Mapping

import numpy as np

from wsitools.models.heads.ridge import eigenvectors, fit_components, fit_ridge
from wsitools.models.heads.training import Head, TrainingSet
from wsitools.models.heads.tuning import PENALTY
from wsitools.options import Option
from wsitools.seeds import generator
from wsitools.survival.outcomes import Outcomes

MAX_LANDMARKS = 1000


def fit_ssvm(training: TrainingSet) -> dict[str, np.ndarray]:
    if training.options.kernel == "linear" or training.unpenalised.all():
        return fit_ridge(training, PairwiseHingeLoss)
    x = training.x[:, ~training.unpenalised]
    drawn = generator(training.seed, "landmarks").permutation(len(x))[:MAX_LANDMARKS]
    landmarks = x[drawn]
    kernel = rbf_kernel(x, landmarks, (landmarks * landmarks).sum(axis=1))
    values, vectors = eigenvectors(kernel[drawn])
    whitening = vectors / np.sqrt(values)
    weights, component_weights, penalty = fit_components(
        training, kernel @ whitening, PairwiseHingeLoss
    )
    return {
        "weights": weights,
        "penalty": np.array(penalty),
        "kernel_columns": ~training.unpenalised,
        "landmarks": landmarks,
        "dual": whitening @ component_weights,
    }


def rbf_kernel(x: np.ndarray, landmarks: np.ndarray, norms: np.ndarray) -> np.ndarray:
    """exp(-d² / columns), scikit-learn's default width. `norms` are the landmarks' squared."""
    distances = (x * x).sum(axis=-1, keepdims=True) + norms - 2 * (x @ landmarks.T)
    return np.exp(-distances / landmarks.shape[1])


def kernel_risk(arrays: Mapping[str, np.ndarray], x: np.ndarray) -> np.ndarray:
    landmarks, dual, columns = arrays["landmarks"], arrays["dual"], arrays["kernel_columns"]
    norms = (landmarks * landmarks).sum(axis=1)
    # Row by row, because a matrix product rounds differently as its shape changes.
    return np.array([rbf_kernel(row[columns], landmarks, norms) @ dual for row in x])


def time_ranks(outcomes: Outcomes) -> np.ndarray:
    """Ranks such that a death is comparable with exactly the patients of higher rank."""
    death_times = np.unique(outcomes.time[outcomes.event])
    return 2 * np.searchsorted(death_times, outcomes.time, side="right") - outcomes.event


class PairwiseHingeLoss:
    """Deaths × the mean, over comparable pairs, of max(0, 1 − (risk of first − of second))² / 2.

    The pairs are never listed. Two ranks first differ at one bit, so the pairs fall into blocks,
    one for each bit and the bits above it, in which every death precedes every other patient.
    Sorting a block by risk gives its sums as running totals: O(n log² n) in all.
    """

    def __init__(self, outcomes: Outcomes) -> None:
        ranks = time_ranks(outcomes)
        bits = np.arange(int(ranks.max(initial=1)).bit_length())[:, None]
        later = (ranks >> bits) & 1 == 1
        member = later | outcomes.event
        blocks = ((ranks >> (bits + 1)) * len(bits) + bits)[member]
        order = np.argsort(blocks, kind="stable")
        blocks, later = blocks[order], later[member][order]
        # A patient has two values: one as the first of a pair, and one as the second.
        self._entries = np.nonzero(member)[1][order] + len(outcomes) * later
        self._offsets = blocks * 2 * len(outcomes)
        # The bounds of a block among the firsts alone, and among the seconds alone.
        self._firsts_start = np.searchsorted(blocks[~later], blocks[later], side="left")
        self._seconds_end = np.searchsorted(blocks[later], blocks[~later], side="right")
        pairs = (self._seconds_end - np.searchsorted(blocks[later], blocks[~later])).sum()
        self.scale = outcomes.event.sum() / max(pairs, 1)

    def __call__(self, risk: np.ndarray) -> tuple[float, np.ndarray]:
        # A pair costs the square of the amount by which its second has the higher of these values.
        values = np.concatenate([risk - 1, risk]) - risk.mean()
        ascending = np.argsort(values)
        places = np.empty(len(values), np.int64)
        places[ascending] = np.arange(len(values))
        entries = ascending[np.sort(self._offsets + places[self._entries]) - self._offsets]
        at_firsts, at_seconds = map(np.flatnonzero, (entries < len(risk), entries >= len(risk)))
        firsts, seconds = entries[at_firsts], entries[at_seconds]
        first, second = values[firsts], values[seconds]

        seconds_below = at_firsts - np.arange(len(firsts))
        firsts_below = at_seconds - np.arange(len(seconds))
        first_slope = _excess(first, second, seconds_below, self._seconds_end)
        second_slope = _excess(second, first, self._firsts_start, firsts_below)
        gradient = np.bincount(firsts, first_slope, len(risk))
        gradient = gradient + np.bincount(seconds - len(risk), second_slope, len(risk))
        return self.scale * (first_slope @ first + second_slope @ second) / 2, self.scale * gradient


def _excess(own: np.ndarray, others: np.ndarray, start: np.ndarray, stop: np.ndarray) -> np.ndarray:
    """For each of `own`, the sum of its differences from `others[start:stop]`."""
    running = np.concatenate([[0], np.cumsum(others)])
    return (stop - start) * own - (running[stop] - running[start])


KERNEL = Option("kernel", str, "The kernel of ssvm.", default="rbf", choices=("rbf", "linear"))
SSVM = Head(fit_ssvm, (PENALTY, KERNEL))
