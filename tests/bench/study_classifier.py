"""The figures in man/classifier.md and man/encoders.md.

python -m tests.bench.study_classifier accuracy CLASSIFIER...   on each laboratory's patches
python -m tests.bench.study_classifier external CLASSIFIER...
python -m tests.bench.study_classifier stability CLASSIFIER...  areas under blur, JPEG and stain
python -m tests.bench.study_classifier corrections CLASSIFIER LABORATORY   the one that it left out
python -m tests.bench.study_classifier timing
python -m tests.bench.study_classifier precision [ENCODER...]

train_builtin makes a classifier that leaves out a laboratory, and Kather's slides 02, 09 and 10.
"""

import sys
import tempfile
import timeit
from collections import Counter
from functools import cache
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image
from scipy.stats import spearmanr

import wsitools
from tests.bench.builtin_patches import EBHI_MPP, LC25000_MPP, ebhi_images, lc25000_images
from tests.bench.kather_patches import kather_fields
from tests.bench.shifts import SHIFTS
from tests.support import shell
from tests.support.shell import SHARED
from wsitools.demo.slides import write_svs
from wsitools.stages.areafeat import AREA_FEATURES, area_features
from wsitools.stages.pipeline import complete
from wsitools.stages.pixels import read_tiles
from wsitools.stages.settings import Settings
from wsitools.vision.catalog import DEFAULT_CLASSIFIER, find_classifier, find_encoder
from wsitools.vision.checking import Compute, tile_outputs
from wsitools.vision.patches import as_tile

HELD_OUT = ["02", "09", "10"]
LABORATORIES = ["kather", "lc25000", "ebhi"]
BIOPSIES = [SHARED / "images/digestpath_1.jpg", SHARED / "images/digestpath_3.jpg"]
CORRECTIONS = 100
DRAWS = 5


class Labelled(NamedTuple):
    tiles: np.ndarray
    truth: np.ndarray
    groups: np.ndarray  # slides, fields or cases


def show(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def share(flags):
    return f"{flags.sum()}/{len(flags)} ({flags.mean():.1%})"


@cache
def labelled(laboratory):
    """The middle 112 µm of every image, with its published class; Kather's held-out slides."""
    path = SHARED / "patches"
    if laboratory == "kather":
        fields = kather_fields(path / "kather2016.zip")
        images = [row for row in fields if row[0] and row[1] in HELD_OUT]
    elif laboratory == "lc25000":
        images = [(*row, LC25000_MPP) for row in lc25000_images(path / "lc25000.zip")]
    else:
        images = [(*row[:4], EBHI_MPP) for row in ebhi_images(path / "ebhi_seg.zip")]
    design = find_classifier(DEFAULT_CLASSIFIER).design
    rows = [(as_tile(pixels, mpp, design), *labels) for *labels, _, pixels, mpp in images]
    return Labelled(*map(np.array, zip(*rows, strict=True)))


def outputs(file, tiles, precision=None):
    return tile_outputs(file, tiles, len(tiles), Compute("cpu", precision, 1))


def called(name, tiles):
    classifier = find_classifier(str(name))
    return np.array(classifier.classes)[outputs(classifier, tiles).argmax(1)]


def accuracy(work, *names):
    show("classifier", "laboratory", "class", "recall", "called TUM", "errors")
    for name in names:
        for laboratory in LABORATORIES:
            tiles, truth, _ = labelled(laboratory)
            labels = called(name, tiles)
            for tissue in np.unique(truth):
                given = labels[truth == tissue]
                errors = dict(Counter(given[given != tissue].tolist()).most_common(2))
                show(
                    name, laboratory, tissue, share(given == tissue), share(given == "TUM"), errors
                )
            show(name, laboratory, "all", share(labels == truth))
            if laboratory == "ebhi":
                masks = [row[4] for row in ebhi_images(SHARED / "patches/ebhi_seg.zip")]
                marked = np.array([mask[72:152, 72:152].mean() > 0.5 for mask in masks])
                found = labels[marked & (truth == "TUM")] == "TUM"
                show(name, laboratory, "TUM, mostly inside its mask", share(found))


def external(work, *names):
    for name in names:
        table = wsitools.check_classifier(SHARED / "patches/external", classifier=name, jobs=1)
        print(name, table.to_string(index=False), sep="\n")


def collage():
    """Kather's fields, laid out as a tumour with lymphocytes, in stroma, in other tissue."""
    rng, (tiles, truth, _) = np.random.default_rng(0), labelled("kather")
    y, x = np.mgrid[-9:9, -9:9] + 0.5
    ring = np.digitize(np.hypot(x, y), [4.5, 7.5, 8.7])
    layout = np.array(["TUM", "STR", "MUS", "BACK"])[ring]
    layout[(rng.random(layout.shape) < 0.15) & (ring < 3)] = "LYM"
    members = {name: np.flatnonzero(truth == name) for name in set(layout.flat)}
    return np.vstack([np.hstack([tiles[rng.choice(members[n])] for n in row]) for row in layout])


def changed_slides(pixels):
    """Each change's name, pixels and µm/px."""
    for name, shift in SHIFTS.items():
        yield name, shift(pixels), 0.5
    yield "40×", cv2.resize(pixels, None, fx=2, fy=2, interpolation=cv2.INTER_LANCZOS4), 0.25
    for sigma in (0.5, 1, 1.5, 2, 3):
        yield f"blur {sigma} px", cv2.GaussianBlur(pixels, (0, 0), sigma), 0.5


def stability(work, *names):
    show("classifier", "slide", "change", *AREA_FEATURES, "tiles", "TUM tiles")
    images = {path.stem: np.array(Image.open(path)) for path in BIOPSIES}
    for slide, image in (images | {"collage": collage()}).items():
        for change, pixels, mpp in changed_slides(image):
            tiled = complete(
                write_svs(work / "slide.svs", pixels, mpp, quality=90), [], Settings(jobs=1)
            )
            for name in names:
                table = complete(
                    tiled, ["tissuemap"], Settings(classifier=name, min_focus=0, jobs=1)
                )
                areas = [f"{value:.3g}" for value in area_features(table).values()]
                tumour = table["tissue"] == table["tissue_classes"].tolist().index("TUM")
                show(name, slide, change, *areas, len(table), tumour.sum())


def write_patches(folder, tiles, truth, rows):
    for row in rows:
        (folder / truth[row]).mkdir(parents=True, exist_ok=True)
        Image.fromarray(tiles[row]).save(folder / truth[row] / f"{row}.bmp")
    return folder


def corrections(work, name, laboratory):
    """Adapts on half the cases of a laboratory, and counts the errors on the other half.

    The corrections are that half's wrong patches, topped up with right ones; or drawn at random.
    """
    tiles, truth, groups = labelled(laboratory)
    wrong = called(name, tiles) != truth
    others = [labelled(other) for other in LABORATORIES if other != laboratory]

    def elsewhere(classifier):
        return np.array([100 * np.mean(called(classifier, x) == y) for x, y, _ in others])

    before = elsewhere(name)
    show("chosen", "errors before", "after", "patches", "points gained elsewhere")
    for choice in ("errors first", "at random"):
        results = []
        for seed in range(DRAWS):
            rng, cases = np.random.default_rng(seed), np.unique(groups)
            seen = np.isin(groups, rng.permutation(cases)[: len(cases) // 2])
            order = rng.permutation(np.flatnonzero(seen))
            if choice == "errors first":
                order = order[np.argsort(~wrong[order], kind="stable")]
            folder = write_patches(work / f"{choice} {seed}", tiles, truth, order[:CORRECTIONS])
            adapted = folder / "adapted.npz"
            options = {"classifier": name, "output": adapted, "jobs": 1}
            wsitools.train_classifier(folder, mpp=0.5, adapt=True, **options)
            errors = wrong[~seen].sum(), np.sum(called(adapted, tiles[~seen]) != truth[~seen])
            results.append([*errors, np.sum(~seen), *(elsewhere(adapted) - before)])
            show(choice, *np.round(results[-1], 1))
        show(f"{choice}, mean", *np.mean(results, 0).round(1))


def timing(work):
    """On a quiet machine: whole commands, the best of three."""

    def seconds(*arguments):
        return f"{min(timeit.repeat(lambda: shell.wsitools(*arguments), number=1, repeat=3)):.1f} s"

    slide = write_svs(work / "slide.svs", np.tile(collage(), (3, 3, 1)), 0.5)
    table = wsitools.tile(slide, output=work / "tiles.npz")
    for name in ("builtin-1", "builtin-2"):
        taken = seconds("tissuemap", work / "tiles.npz", "--classifier", name)
        show(f"tissuemap, {len(table)} tiles", name, taken)
    tiles, truth, _ = labelled("ebhi")
    rows = np.random.default_rng(0).choice(len(tiles), CORRECTIONS, replace=False)
    fix = write_patches(work / "fix", tiles, truth, rows)
    show("--adapt", CORRECTIONS, seconds("classifier", "train", fix, "--mpp", "0.5", "--adapt"))


def precision(work, *encoders):
    settings = Settings(assume_mpp=0.5)
    slides = [*BIOPSIES, *(SHARED / "slides").glob("[Ct]*.svs")]
    tables = [complete(slide, ["tile"], settings) for slide in slides]
    tiles = [batch for table in tables for batch in read_tiles(table, None, settings)]
    tiles = np.concatenate([*tiles, labelled("kather").tiles[::4]])

    def both(file):
        return (outputs(file, tiles, kind) for kind in ("float32", "bfloat16"))

    exact, halved = both(find_classifier(DEFAULT_CLASSIFIER))
    print(f"tissue labels kept: {(exact.argmax(1) == halved.argmax(1)).sum()} of {len(tiles)}")
    show("encoder", "mean cosine", "least cosine", "least rank correlation of risks")
    for name in encoders or ("tissue", "resnet50"):
        exact, halved = both(find_encoder(name))
        cosine = (exact * halved).sum(1) / np.sqrt((exact**2).sum(1) * (halved**2).sum(1))
        # Patients are runs of 10 tiles, and risks are 100 random sums of standardised features.
        bags = [x[: len(x) // 10 * 10].reshape(-1, 10, x.shape[1]).mean(1) for x in (exact, halved)]
        weights = np.random.default_rng(0).normal(size=(100, exact.shape[1]))
        weights = np.divide(weights, bags[0].std(0), 0 * weights, where=bags[0].std(0) > 0)
        rank = min(spearmanr(bags[0] @ row, bags[1] @ row).statistic for row in weights)
        show(name, f"{cosine.mean():.5f}", f"{cosine.min():.5f}", f"{rank:.4f}")


if __name__ == "__main__":
    studies = accuracy, external, stability, corrections, timing, precision
    with tempfile.TemporaryDirectory() as folder:
        {study.__name__: study for study in studies}[sys.argv[1]](Path(folder), *sys.argv[2:])
