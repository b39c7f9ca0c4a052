"""The largest slide that anyone is likely to have."""

from tests.bench.bench_stages import measured
from tests.bench.harness import Row
from tests.bench.large_slides import large_slide


def rows(work):
    slide = large_slide(work, 0.5, 317, 317)
    taken, peak = measured("embed", slide, "--encoder", "tissue", "-o", work / "large.npz")
    yield Row("`embed --encoder tissue`, 100,489 tiles", taken, target="2 GB", note=peak)
