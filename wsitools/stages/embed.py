"""Adding each tile's features."""

import numpy as np

from wsitools.files.tables import TileTable
from wsitools.stages.network_stage import NetworkStage
from wsitools.stages.pixels import read_tiles
from wsitools.stages.recipes import requested
from wsitools.stages.settings import FIRST_EDITION, Settings
from wsitools.vision.published import BFLOAT16_SAFE_TRANSFORMERS

_STAIN_TILES = 128


class Embedding(NetworkStage):
    name = "embed"

    def __init__(self, table: TileTable, settings: Settings) -> None:
        super().__init__(table, settings)
        self.allows_bfloat16 = (
            self.network.digest in BFLOAT16_SAFE_TRANSFORMERS
            and settings.precision != "float32"
            and settings.chosen_edition > FIRST_EDITION
            and settings.float32_weights != self.network.weights
        )
        if self.settings.stain == "macenko" and len(table):
            from wsitools.vision.preprocessing import estimate_macenko

            spread = np.unique(np.linspace(0, len(table) - 1, _STAIN_TILES).astype(int))
            self.stain = estimate_macenko(np.concatenate(list(read_tiles(table, spread, settings))))

    def added_to(self, table: TileTable) -> TileTable:
        recipe, details = requested(self.name, self.settings), {"origin": self.network.origin}
        if self.allows_bfloat16:  # A model whose recipe does not say so learnt from float32.
            recipe["precision"] = self.settings.precision or "auto"
        return table.with_stage(self.name, {"features": self.outputs}, recipe, details)
