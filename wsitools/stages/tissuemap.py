"""Adding each tile's tissue class."""

import numpy as np

from wsitools.errors import WsitoolsError
from wsitools.files.tables import TileTable
from wsitools.stages.networks import outputs
from wsitools.stages.recipes import network_file, requested
from wsitools.stages.settings import Settings

_SCALE_TOLERANCE = 1.15


def tissuemap(table: TileTable, settings: Settings) -> TileTable:
    settings = settings.with_defaults("tissuemap")
    classifier = network_file("tissuemap", str(settings.classifier))
    mpp = table.recipe.get("tile", {}).get("mpp")
    if (
        mpp
        and classifier.mpp
        and not 1 / _SCALE_TOLERANCE <= mpp / classifier.mpp <= _SCALE_TOLERANCE
    ):
        raise WsitoolsError(
            f"its tiles are at {mpp:g} µm/px, and the classifier {classifier.name} knows tissue "
            f"only at {classifier.mpp:g}; tile with --mpp {classifier.mpp:g}"
        )
    classes = np.array(classifier.classes)
    if len(table):
        probabilities = outputs("tissuemap", table, settings)
    else:
        probabilities = np.empty((0, len(classes)), np.float32)
    columns = {
        "tissue": probabilities.argmax(axis=1),
        "tissue_prob": probabilities,
        "tissue_classes": classes,
    }
    recipe = requested("tissuemap", settings)
    return table.with_stage("tissuemap", columns, recipe, {"origin": classifier.origin})
