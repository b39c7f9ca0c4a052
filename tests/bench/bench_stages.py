"""`areafeat` beside the paper's way, `cluster` beside scikit-learn, start-up, growth and memory."""

import shutil
import subprocess
import sys
import time

import numpy as np

from tests.bench.bench_reading import read_region
from tests.bench.harness import SHARED, Row, run_wsitools, seconds
from tests.bench.large_slides import large_slide
from tests.support.shell import PROGRAM
from wsitools.demo.slides import write_slide
from wsitools.files.tables import read_table
from wsitools.stages.kmeans import cluster_means, kmeans

_PAPER_TILES = 250
# Forked from this large process, a command would inherit its peak memory.
_PEAK = (
    "import resource, subprocess, sys;"
    "subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL);"
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 2**20)"
)


def measured(*arguments):
    """A whole command's seconds, and the peak resident memory of its largest process."""
    start = time.perf_counter()
    peak = subprocess.check_output([sys.executable, "-c", _PEAK, PROGRAM, *map(str, arguments)])
    return time.perf_counter() - start, f"{float(peak):.2f} GB"


def papers_seconds_a_tile(path):
    """One read_region and one ResNet-50 call a tile, without start-up."""
    import openslide
    import timm
    import torch

    network = timm.create_model("resnet50", num_classes=9).eval()

    def classify(count):
        with openslide.OpenSlide(path) as slide, torch.inference_mode():
            for index in range(count):
                pixels = read_region(slide, (index % 72 * 448, index // 72 * 448), 448)
                network(torch.tensor(pixels).permute(2, 0, 1)[None].contiguous() / 255).argmax()

    classify(5)
    return seconds(lambda: classify(_PAPER_TILES)) / _PAPER_TILES


def area_rows(work):
    path = large_slide(work, 0.25, 72, 72)
    count = len(read_table(run_wsitools("tile", path)))
    theirs = papers_seconds_a_tile(path) * count
    for precision, target in (("auto", "8× with bfloat16"), ("float32", "5×")):
        taken, peak = measured("areafeat", path, "--precision", precision)
        work_done = f"`areafeat`, 40×, {count:,} tiles, precision {precision}"
        yield Row(work_done, taken, "the paper's way", theirs, target, peak)
    small = SHARED / "slides" / "CMU-1-Small-Region.svs"
    yield Row("`areafeat`, 64 tiles", seconds(lambda: run_wsitools("areafeat", small), 2))
    for across, down in ((72, 72), (228, 228)):
        taken, peak = measured("tile", large_slide(work, 0.5, across, down))
        yield Row(f"`tile`, {across * down:,} tiles", taken, note=peak)


def cluster_rows(work):
    from sklearn.cluster import KMeans

    # Mixtures of the real features of one biopsy.
    rng = np.random.default_rng(0)
    slide = SHARED / "images" / "digestpath_3.jpg"
    real = read_table(run_wsitools("embed", slide, "--assume-mpp", 0.5))["features"]
    for count in (12_000, 120_000):
        pairs, weight = rng.integers(len(real), size=(2, count)), rng.random((count, 1), np.float32)
        points = real[pairs[0]] * (1 - weight / 2) + real[pairs[1]] * (weight / 2)
        # Ten starts were scikit-learn's default when the paper was written; today it is one.
        for starts in (10, 1) if count == 12_000 else (1,):
            yield kmeans_row(points, KMeans(10, random_state=0, n_init=starts))
    np.savez(work / "bag.npz", features=points[:12_000])
    yield Row(
        "`cluster`, 12,000 tiles", seconds(lambda: run_wsitools("cluster", work / "bag.npz"), 2)
    )


def kmeans_row(points, fitted):
    labels = kmeans(points, 10, np.random.default_rng(0))
    centres = cluster_means(points, labels)
    inertia = sum(((points[labels == i] - c) ** 2).sum() for i, c in enumerate(centres))
    ours = seconds(lambda: kmeans(points, 10, np.random.default_rng(0)), 3)
    theirs = seconds(lambda: fitted.fit(points))
    return Row(
        f"k-means, {len(points):,}×{points.shape[1]:,}",
        ours,
        f"scikit-learn, n_init={fitted.n_init}",
        theirs,
        "3×",
        f"inertia {inertia / fitted.inertia_:.3f} of theirs",
    )


def batch_rows(work):
    one = write_slide(work / "one.svs", [["TUM", "STR"]])
    for count in (50, 500, 2000):
        scans = work / f"scans-{count}"
        scans.mkdir()
        for index in range(count):
            shutil.copy(one, scans / f"{index}.svs")
        taken, peak = measured("tissuemap", scans, "-o", f"{work}/bags-{count}/")
        yield Row(f"`tissuemap`, {count:,} slides of 2 tiles", taken, note=peak)
    taken, _ = measured("tissuemap", scans, "-o", f"{work}/bags-2000/")
    yield Row("the same again, all finished", taken, target="5 s")
    yield Row("`areafeat`, 2,000 finished tables", measured("areafeat", work / "bags-2000")[0])


def rows(work):
    yield from area_rows(work)
    yield from cluster_rows(work)
    yield from batch_rows(work)
