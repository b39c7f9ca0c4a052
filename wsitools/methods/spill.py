"""Keeps a cohort's features out of memory where their own files cannot be memory-mapped."""

import mmap
import tempfile
from dataclasses import replace

import numpy as np

from wsitools.files.tables import TileTable

RESIDENT_BYTES = 2 << 30
"""Beyond this many bytes of features, a cohort is read from disk a batch at a time."""


class Spill:
    """Features from `.h5`, `.pt`, compressed NPZ or raw slides go to nameless files in TMPDIR."""

    def __init__(self) -> None:
        self._room = RESIDENT_BYTES

    def held(self, table: TileTable) -> TileTable:
        features = table["features"]
        if not features.size or _is_mapped(features):
            return table
        self._room -= features.nbytes
        if self._room >= 0:
            return table
        with tempfile.TemporaryFile() as file:
            file.write(np.ascontiguousarray(features).data)
            file.flush()
            mapped = np.memmap(file, features.dtype, "r", shape=features.shape)
        # Copies, since a view would keep the whole of the table's buffer alive.
        others = {name: np.array(table[name]) for name in table.arrays if name != "features"}
        return replace(table, arrays=others | {"features": mapped})


def _is_mapped(array: np.ndarray) -> bool:
    owner: object = array
    while isinstance(owner, np.ndarray | memoryview):
        owner = owner.base if isinstance(owner, np.ndarray) else owner.obj
    return isinstance(owner, mmap.mmap)
