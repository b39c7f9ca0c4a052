"""Takes labelled patches through a classifier, and counts what it calls them."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from wsitools import progress
from wsitools.threads import map_ahead, usable_cores
from wsitools.vision.network_files import NetworkFile
from wsitools.vision.patches import Patch, as_tile, class_numbers

_FULL_CLASS = 10  # patches


class Compute(NamedTuple):
    device: str | None = None
    precision: str | None = None
    jobs: int | None = None

    @property
    def threads(self) -> int:
        return self.jobs or usable_cores()


@dataclass(frozen=True)
class Confusion:
    """`counts[i, j]` patches of class i were called class j."""

    classes: Sequence[str]
    counts: np.ndarray

    @classmethod
    def of(cls, classes: Sequence[str], truth: ArrayLike, called: ArrayLike) -> "Confusion":
        counts = np.zeros((len(classes),) * 2, int)
        np.add.at(counts, (np.asarray(truth), np.asarray(called)), 1)
        return cls(classes, counts)

    def __str__(self) -> str:
        return f"{self.counts.trace()} of {self.counts.sum()} ({self.accuracy:.0%})"

    @property
    def accuracy(self) -> float:
        return float(self.counts.trace() / self.counts.sum())

    @property
    def mean_recall(self) -> float:
        """A class of very few patches counts for less, or one error could halve it."""
        patches = self.counts.sum(1)
        recalls = self.counts.diagonal() / np.maximum(patches, 1)
        return float(np.average(recalls, weights=np.minimum(patches, _FULL_CLASS)))

    @property
    def header(self) -> list[str]:
        columns = ["class", "patches", "correct", "recall", "precision"]
        return columns + [f"as_{name}" for name in self.classes]

    def rows(self) -> Iterator[list[object]]:
        """A row for each class, then one for all. A share of no patches is None."""
        called = self.counts.sum(0).tolist()
        for index, row in enumerate(self.counts.tolist()):
            right = row[index]
            shares = [_share(right, sum(row)), _share(right, called[index])]
            yield [self.classes[index], sum(row), right, *shares, *row]
        right = int(self.counts.trace())
        yield ["all", sum(called), right, _share(right, sum(called)), None, *called]


def _share(part: int, whole: int) -> float | None:
    return round(part / whole, 4) if whole else None


def confusion_of(
    classifier: NetworkFile, patches: Sequence[Patch], mpp: float, compute: Compute
) -> Confusion:
    truth = class_numbers(patches, classifier.classes, f"classifier {classifier.name}")
    tiles = map_ahead(
        lambda patch: as_tile(patch.pixels(), mpp, classifier.design), patches, compute.threads
    )
    called = tile_outputs(classifier, tiles, len(patches), compute).argmax(1)
    return Confusion.of(classifier.classes, truth, called)


def tile_outputs(
    network: NetworkFile, tiles: Iterable[np.ndarray], count: int, compute: Compute
) -> np.ndarray:
    """A row for each of the `count` tiles."""
    from wsitools.vision.devices import use_threads
    from wsitools.vision.inference import prepare_inference

    use_threads(compute.threads)
    inference = prepare_inference(network, compute.device, compute.precision)
    rows = []
    with progress.task("patches", count) as advance:
        for batch in inference.run(_stacked(tiles, inference.batch_size)):
            rows.append(batch)
            advance(len(batch))
    return np.concatenate(rows)


def _stacked(tiles: Iterable[np.ndarray], count: int) -> Iterator[np.ndarray]:
    tiles = iter(tiles)
    while batch := list(islice(tiles, count)):
        yield np.stack(batch)
