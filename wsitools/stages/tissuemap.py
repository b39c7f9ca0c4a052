"""Adding each tile's tissue class and focus."""

from dataclasses import replace

import numpy as np

from wsitools.errors import WsitoolsError
from wsitools.files.tables import OUT_OF_FOCUS, TileTable
from wsitools.slides.focus import tile_focus
from wsitools.stages.network_stage import NetworkStage
from wsitools.stages.pixels import read_tiles
from wsitools.stages.recipes import recorded
from wsitools.stages.settings import Settings
from wsitools.threads import map_ahead, usable_cores
from wsitools.vision.network_files import NetworkFile

_SCALE_TOLERANCE = 1.15


class TissueMapping(NetworkStage):
    name = "tissuemap"

    def __init__(self, table: TileTable, settings: Settings) -> None:
        super().__init__(table, settings)
        if tiling := table.recipe.get("tile"):
            _require_scale(self.network, tiling["size"], tiling["mpp"])
        self.needs_network = len(table) > 0
        self.outputs = np.empty((0, len(self.network.classes)), np.float32)
        self._focus = [np.empty(0, np.float32)]

    def see(self, tiles: np.ndarray) -> None:
        threads = self.settings.jobs or usable_cores()
        self._focus += map_ahead(tile_focus, np.array_split(tiles, threads), threads)

    def added_to(self, table: TileTable) -> TileTable:
        classes, probabilities = list(self.network.classes), self.outputs
        focus = np.concatenate(self._focus)
        blurred = focus < (self.settings.min_focus or 0)
        if blurred.any():
            # A name of its own, since an index of -1 would read as the last class, which is tumour.
            classes.append(OUT_OF_FOCUS)
            probabilities = np.column_stack([probabilities * ~blurred[:, None], blurred])
        columns = {
            "tissue": probabilities.argmax(axis=1),
            "tissue_prob": probabilities,
            "tissue_classes": np.array(classes),
            "focus": focus,
        }
        recipe = recorded(self.name, self.settings)
        return table.with_stage(self.name, columns, recipe, {"origin": self.network.origin})


def with_focus(table: TileTable, settings: Settings) -> TileTable:
    """For a table that is older than the column, or has no classes. It runs no network."""
    if "focus" in table:
        return table
    measured = [np.empty(0, np.float32), *map(tile_focus, read_tiles(table, None, settings))]
    return replace(table, arrays={**table.arrays, "focus": np.concatenate(measured)})


def _require_scale(classifier: NetworkFile, size: int, mpp: float) -> None:
    """Tiles are resized whole, so both their width and their detail must be the classifier's."""
    ratios = mpp / classifier.mpp, size * mpp / (classifier.size * classifier.mpp)
    if not all(1 / _SCALE_TOLERANCE <= ratio <= _SCALE_TOLERANCE for ratio in ratios):
        raise WsitoolsError(
            f"its tiles are {size} px at {mpp:g} µm/px, which the classifier {classifier.name} "
            f"would misread; tile with --size {classifier.size} --mpp {classifier.mpp:g}"
        )
