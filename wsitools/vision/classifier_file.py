"""The NPZ that `classifier train` writes: weights by name, and their blueprint in `meta`."""

from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from wsitools.errors import WsitoolsError
from wsitools.files.npz import Archive, read_npz, write_npz
from wsitools.vision.blueprint import Blueprint

FORMAT = 1
KIND = "classifier"
SEEN = "seen"  # the one array that is no weight: fingerprints of the training patches


def write_classifier(
    stream: BinaryIO,
    blueprint: Blueprint,
    weights: Mapping[str, np.ndarray],
    training: Mapping[str, Any],
    seen: np.ndarray,
) -> None:
    """Matrices are halved in size. Vectors hold variances, whose range needs float32."""
    arrays = {
        name: array.astype(np.float16, order="C") if array.ndim > 1 else array
        for name, array in weights.items()
    }
    meta = {"format": FORMAT, "kind": KIND, "blueprint": asdict(blueprint), "training": training}
    write_npz(stream, {**arrays, SEEN: seen}, meta)


def read_classifier(path: Path) -> tuple[Blueprint, Archive]:
    try:
        archive = read_npz(path)
        if archive.meta.get("kind") != KIND:
            raise WsitoolsError("not a tissue classifier; make one with `classifier train`")
        if archive.meta["format"] != FORMAT:
            raise WsitoolsError("made by a newer wsitools; upgrade to use it")
        return Blueprint(**archive.meta["blueprint"]), archive
    except WsitoolsError as error:
        raise WsitoolsError(f"{path}: {error}") from error
    except (KeyError, TypeError, ValueError) as error:
        raise WsitoolsError(f"{path}: its meta is damaged ({error}); train it again") from error
