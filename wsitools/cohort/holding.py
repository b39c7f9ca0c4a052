"""Holds a cohort's features in their files, so that memory does not grow with the cohort."""

import tempfile

import numpy as np

from wsitools.errors import SetupError
from wsitools.files.mapping import MappedRows, is_mapped, map_file
from wsitools.files.tables import TileTable

HELD_BYTES = 1 << 28
"""Of features that cannot be mapped, this many bytes stay in memory."""


def left_in_file(table: TileTable) -> TileTable:
    """For a table that we opened ourselves, and that nobody has written to."""
    features = table.stored("features") if "features" in table else None
    if isinstance(features, np.ndarray) and is_mapped(features):
        return table.with_features_in(MappedRows(features))
    return table


class Spill:
    """Features from `.pt`, compressed files or raw slides go to nameless files in TMPDIR."""

    def __init__(self) -> None:
        self._room = HELD_BYTES

    def held(self, table: TileTable) -> TileTable:
        features = table.stored("features") if "features" in table else None
        if not isinstance(features, np.ndarray) or not features.size:
            return table
        self._room -= features.nbytes
        if self._room >= 0:
            return table
        try:
            with tempfile.TemporaryFile() as file:
                file.write(np.ascontiguousarray(features).data)
                file.flush()
                mapped = np.frombuffer(map_file(file), features.dtype).reshape(features.shape)
        except OSError as error:
            raise SetupError(
                f"cannot keep the features in {tempfile.gettempdir()} ({error.strerror});"
                " set TMPDIR to a folder with room for all of them"
            ) from error
        return table.with_features_in(MappedRows(mapped))
