"""The stages that take tiles through a network. One read of a slide serves them all."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from itertools import chain, islice
from typing import TYPE_CHECKING

import numpy as np

from wsitools import progress
from wsitools.files.tables import TileTable
from wsitools.stages.pixels import read_tiles
from wsitools.stages.recipes import network_file
from wsitools.stages.settings import Settings
from wsitools.threads import usable_cores

if TYPE_CHECKING:
    from wsitools.vision.preprocessing import Stain

_TILES_READ_AT_ONCE = 128  # a GPU's batch
_turn = threading.Lock()
"""One slide is in the networks at a time, so that it is finished and saved as early as can be."""


class NetworkStage(ABC):
    """One stage's work on one table."""

    name: str
    stain: "Stain | None" = None
    needs_network = True
    allows_bfloat16 = False
    """By default, for a network that does not always."""
    outputs: np.ndarray
    """The network's float32 row for each tile, once it has run."""

    def __init__(self, table: TileTable, settings: Settings) -> None:
        self.settings = settings.with_defaults(self.name)
        self.network = network_file(self.name, self.settings)

    def see(self, tiles: np.ndarray) -> None:  # noqa: B027 (optional)
        """Gets each batch of pixels on its way to the network."""

    @abstractmethod
    def added_to(self, table: TileTable) -> TileTable: ...


def with_stages(table: TileTable, stages: Sequence[NetworkStage], settings: Settings) -> TileTable:
    if running := [stage for stage in stages if stage.needs_network]:
        with closing(read_tiles(table, None, settings, _TILES_READ_AT_ONCE)) as batches:
            # Read while another slide has its turn. A bad slide also fails before a network loads.
            first = list(islice(batches, 1))
            with _turn, progress.task(f"{running[0].name} {table.name}", len(table)) as advance:
                _run(running, chain(first, batches), len(table), settings, advance)
    for stage in stages:
        table = stage.added_to(table)
    return table


def _run(
    stages: Sequence[NetworkStage],
    batches: Iterable[np.ndarray],
    count: int,
    settings: Settings,
    advance: progress.Advance,
) -> None:
    from wsitools.vision.devices import use_threads
    from wsitools.vision.inference import prepare_inference, run_together

    def seen() -> Iterator[np.ndarray]:
        for tiles in batches:
            for stage in stages:
                stage.see(tiles)
            yield tiles

    use_threads(settings.jobs or usable_cores())
    networks = []
    for stage in stages:
        network = prepare_inference(
            stage.network, settings.device, settings.precision, stage.allows_bfloat16
        )
        networks.append((network, stage.stain))
        stage.outputs = np.empty((count, network.width), np.float32)
    done = [0] * len(stages)
    with closing(run_together(networks, seen())) as outputs:
        for index, rows in outputs:
            stages[index].outputs[done[index] : done[index] + len(rows)] = rows
            done[index] += len(rows)
            if index == 0:
                advance(len(rows))
    assert set(done) == {count}
