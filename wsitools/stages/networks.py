"""Running a network over every tile of a table."""

from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np

from wsitools import progress
from wsitools.files.tables import TileTable
from wsitools.stages.pixels import locate_slide, read_tiles
from wsitools.stages.recipes import network_file
from wsitools.stages.settings import NETWORK_SETTING, Settings
from wsitools.threads import usable_cores

if TYPE_CHECKING:
    from wsitools.vision.inference import Network
    from wsitools.vision.stain import Stain


@lru_cache(maxsize=len(NETWORK_SETTING))
def _loaded(stage: str, name: str, device: str | None, precision: str | None) -> "Network":
    return network_file(stage, name).load(device, precision)


def outputs(
    stage: str, table: TileTable, settings: Settings, stain: "Stain | None" = None
) -> np.ndarray:
    """A float32 row for each tile, from the network that `settings` name for `stage`."""
    locate_slide(table, settings.slides)  # Fail before seconds go on loading the network.
    from wsitools.vision.devices import use_threads

    use_threads(settings.jobs or usable_cores())
    name = getattr(settings, NETWORK_SETTING[stage])
    network = _loaded(stage, name, settings.device, settings.precision)
    result = np.empty((len(table), network.width), np.float32)
    done = 0
    with progress.task(f"{stage} {table.name}", len(table)) as advance:
        for batch in network.run(read_tiles(table, None, settings, network.batch_size), stain):
            result[done : done + len(batch)] = batch
            done += len(batch)
            advance(len(batch))
    assert done == len(table)
    return result
