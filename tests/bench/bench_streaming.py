"""A folder of slides through a network that costs nothing, beside our reader alone.

That rate is the most that a GPU can be fed.
"""

import os
import tempfile
import time
from unittest import mock

import numpy as np

import wsitools
from tests.bench.harness import Row, seconds
from tests.bench.large_slides import large_slide
from wsitools.stages import commands
from wsitools.stages.commands import into_folder
from wsitools.stages.pixels import read_tiles
from wsitools.stages.settings import Settings

SLIDES, SIDE = 6, 72


class FreeNetwork:
    """Takes a GPU's batches, and gives rows as wide as ResNet-50's."""

    batch_size, width = 128, 2048

    def __init__(self, *_):
        import torch

        self.device = torch.device("cpu")

    def _outputs(self, tiles, matrix):
        return np.ones((len(tiles), self.width), np.float32)


def into_folder_for_free(*arguments, **options):
    """Runs in the worker process, which no patch of ours would reach."""
    from wsitools.vision import inference

    inference.prepare_inference = FreeNetwork
    return into_folder(*arguments, **options)


def streaming_seconds(work, slides):
    """From when the first, a tiny one that pays for the start-up, is written, to the last."""
    written = []
    with (
        mock.patch.object(commands, "into_folder", into_folder_for_free),
        tempfile.TemporaryDirectory(dir=work) as output,
    ):
        wsitools.embed(
            [large_slide(work, 0.5, 2, 2), *slides],
            encoder="tissue",
            output=output,
            on_written=lambda _: written.append(time.perf_counter()),
        )
    return written[-1] - written[0]


def row(work, mpp):
    slide = large_slide(work, mpp, SIDE, SIDE)
    slides = [work / f"{mpp}-{number}.svs" for number in range(SLIDES)]
    for link in slides:
        os.link(slide, link)
    table = wsitools.tile(slide)
    reading = seconds(lambda: sum(map(len, read_tiles(table, None, Settings()))), 3) * SLIDES
    taken = min(streaming_seconds(work, slides) for _ in range(2))
    tiles = SLIDES * len(table)
    name = f"`embed`, {SLIDES} slides of {len(table):,} tiles at {mpp} µm/px, masked and written"
    note = f"{tiles / taken:,.0f} tiles/s; the reader {tiles / reading:,.0f}"
    return Row(name, taken, "our reader alone", reading, "0.85×", note)


def rows(work):
    return (row(work, mpp) for mpp in (0.25, 0.5))
