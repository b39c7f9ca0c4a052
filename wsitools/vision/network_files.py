"""The file that holds a network's weights, and the NPZ that `classifier train` writes."""

import hashlib
import json
import re
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from functools import cache, cached_property
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from wsitools.errors import WsitoolsError
from wsitools.files.atomic import atomic_write, file_version
from wsitools.files.npz import Archive, read_npz, write_npz
from wsitools.vision.design import NetworkDesign

# Tables and models record these files' hashes, so they never change.
BUILTIN_CLASSIFIERS = {
    "builtin-1": Path(__file__).with_name("builtin.npz"),
    "builtin-2": Path(__file__).with_name("builtin-2.npz"),
}
FORMAT = 1
KIND = "classifier"
# The arrays that are no weights.
SEEN = "seen"  # fingerprints of the training patches
MEMORY = "memory"  # features of training images, whose classes adapting must keep


@dataclass(frozen=True)
class NetworkFile:
    """An encoder, or a classifier if it has `classes`."""

    name: str  # for the recipe: never a path
    origin: str  # text that finds it again
    path: Path
    digest: str  # SHA-256 of the file as it was when found
    design: NetworkDesign = field(hash=False)
    trained_here: bool = False  # by `classifier train`
    neck: int = 0

    @property
    def classes(self) -> tuple[str, ...]:
        return self.design.classes

    @property
    def mpp(self) -> float:
        return self.design.mpp

    @property
    def size(self) -> int:
        return self.design.size

    @cached_property
    def weights(self) -> str:
        """A hash of all that shapes the output: the weights, the layers and the preprocessing."""
        described = json.dumps([self.digest, asdict(self.design)], sort_keys=True)
        return hashlib.sha256(described.encode()).hexdigest()[:16]


def file_digest(path: Path) -> str:
    stored = path.resolve()
    if stored.parent.name == "blobs" and re.fullmatch("[0-9a-f]{64}", stored.name):
        return stored.name  # The hub's cache names a large file by its SHA-256.
    return _sha256(stored, file_version(stored))


@cache
def _sha256(path: Path, version: object) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


@dataclass(frozen=True, repr=False)
class TrainedClassifier:
    """Once saved, its path serves as `classifier` or `encoder`."""

    design: NetworkDesign
    weights: Mapping[str, np.ndarray]
    training: Mapping[str, Any]
    seen: np.ndarray
    memory: np.ndarray

    def save(self, path: str | Path) -> None:
        with atomic_write(Path(path)) as stream:
            self.write(stream)

    def write(self, stream: BinaryIO) -> None:
        """Matrices are halved in size. Vectors hold variances, whose range needs float32."""
        arrays = {
            name: array.astype(np.float16, order="C") if array.ndim > 1 else array
            for name, array in {**self.weights, MEMORY: self.memory}.items()
        }
        meta = {"blueprint": asdict(self.design), "training": self.training}
        write_npz(stream, {**arrays, SEEN: self.seen}, {"format": FORMAT, "kind": KIND} | meta)


def read_classifier(path: Path) -> tuple[NetworkDesign, Archive]:
    try:
        archive = read_npz(path)
        if archive.meta.get("kind") != KIND:
            raise WsitoolsError("not a tissue classifier; make one with `classifier train`")
        if archive.meta["format"] != FORMAT:
            raise WsitoolsError("made by a newer wsitools; upgrade to use it")
        return NetworkDesign(**archive.meta["blueprint"]), archive
    except WsitoolsError as error:
        raise WsitoolsError(f"{path}: {error}") from error
    except (KeyError, TypeError, ValueError) as error:
        raise WsitoolsError(f"{path}: its metadata is damaged ({error}); train it again") from error
