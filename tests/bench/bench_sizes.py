"""The commands on slides and patches, and their functions, at a usual size and ten times it."""

import logging
import shutil

import numpy as np
from PIL import Image

import wsitools
from tests.bench.harness import Row, run_wsitools, seconds
from tests.bench.large_slides import large_slide
from tests.support.annotations import feature, square, write_geojson
from wsitools.demo.slides import draw_tissue
from wsitools.files.tables import TileTable
from wsitools.options import flag

CLASSES = "TUM", "STR", "LYM"
TRAINING = {"mpp": 0.5, "encoder": "tissue", "epochs": 1}
FUNCTIONS = {
    "classifier patches": "classifier_patches",
    "classifier check": "check_classifier",
    "classifier train": "train_classifier",
}


def patch_folder(work, count):
    for name in CLASSES:
        (folder := work / f"patches-{count}" / name).mkdir(parents=True)
        for number in range(count // len(CLASSES)):
            if number < 10:
                Image.fromarray(draw_tissue([[name]], seed=number)).save(folder / f"{number}.png")
            else:
                shutil.copy(folder / f"{number % 10}.png", folder / f"{number}.png")
    return folder.parent


def finished_table(work, slide):
    """With made-up features and classes, as wide as the default ones."""
    table, rng = wsitools.tile(slide), np.random.default_rng(0)
    like = wsitools.embed(large_slide(work, 0.5, 2, 2), tissuemap=True)
    arrays = {name: like[name][rng.integers(4, size=len(table))] for name in like.arrays}
    arrays |= {"coords": table["coords"], "tissue_classes": like["tissue_classes"]}
    arrays["tissue"] = rng.integers(len(like["tissue_classes"]), size=len(table))
    TileTable(table.name, arrays, table.slide, like.recipe, like.details).save(work / "done.npz")
    return work / "done.npz"


def cases(work, times):
    """Each command, what it is given, its input and its options."""
    large, small = large_slide(work, 0.5, 100, 50 * times), large_slide(work, 0.5, 100, 10 * times)
    done, tiles = finished_table(work, large), f"{1000 * times:,} tiles"
    yield "tile", f"{5000 * times:,} tiles", large, {}
    yield "embed", tiles, small, {"encoder": "tissue"}
    yield "tissuemap", tiles, small, {}
    for command in ("embed", "areafeat"):
        yield command, f"a finished table of {5000 * times:,} tiles", done, {}
    region = feature(square(0, 0, 2240, 2240 * times), name="Tumor")
    options = {"regions": write_geojson(work / "a.geojson", region), "max_patches": 100 * times}
    yield "classifier patches", f"{100 * times:,}", small, options | {"output": work / "cut"}
    patches, count = patch_folder(work, 120 * times), f"{120 * times:,} patches"
    yield "classifier check", count, patches, {}
    yield "classifier train", f"--adapt, {count}", patches, {"mpp": 0.5, "adapt": True}
    yield "classifier train", f"one epoch, {count}", patches, TRAINING


def row(command, given, source, options):
    flags = [flag(n) if value is True else f"{flag(n)}={value}" for n, value in options.items()]
    function = getattr(wsitools, FUNCTIONS.get(command, command))
    taken = seconds(lambda: run_wsitools(*command.split(), source, *flags))
    called = seconds(lambda: function(source, **options))
    return Row(f"`{command}`, {given}", taken, "its Python function", called)


def rows(work):
    logging.getLogger("wsitools").setLevel(logging.ERROR)
    return (row(*case) for times in (1, 10) for case in cases(work, times))
