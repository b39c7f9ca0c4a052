"""What spreading `crossval`'s folds gains, and what memory it takes."""

import subprocess
import time
from contextlib import suppress
from functools import partial

import numpy as np
import psutil

from tests.bench.bench_growth import write_features
from tests.bench.harness import Row, run_wsitools, seconds
from tests.bench.large_cohorts import write_cohort
from tests.support.shell import PROGRAM


def watched(*arguments):
    """The output, and the peak GB of all the command's processes, counting shared pages once."""
    with subprocess.Popen([PROGRAM, *map(str, arguments)], stdout=subprocess.PIPE) as command:
        parent, peak = psutil.Process(command.pid), 0
        while command.poll() is None:
            with suppress(psutil.Error):
                family = parent, *parent.children(recursive=True)
                peak = max(peak, sum(process.memory_full_info().pss for process in family))
            time.sleep(0.2)
        assert command.returncode == 0
        return command.stdout.read(), peak / 1e9


def beside_one_job(work, arguments, repeats):
    spread, alone = (partial(run_wsitools, *arguments, *more) for more in ((), ("--jobs", 1)))
    return Row(work, seconds(spread, repeats), "`--jobs 1`", seconds(alone, repeats))


def rows(work):
    for patients, columns, head in ((40, 4, "ridge-cox"), (40, 4, "lasso-cox"), (300, 32, "rsf")):
        table, labels = write_features(work, patients, columns)
        arguments = "crossval", table, "--labels", labels, "--head", head
        repeats = 1 if head == "rsf" else 5
        yield beside_one_job(f"`{head}`, {patients} × {columns}", arguments, repeats)
    labels = write_cohort(work / "bags", 96, 6000, 768, np.float32)
    arguments = "crossval", work / "bags", "--labels", labels
    yield beside_one_job("`deepattnmisl`, 96 patients of 6,000 × 768", arguments, 1)
    for method in ("deepattnmisl", "deepdismisl --epochs 8"):
        (one, least), (five, most) = (
            watched(*arguments, "--method", *method.split(), "--jobs", jobs) for jobs in (1, 5)
        )
        assert one == five
        note = f"{least:.2f} GB with one job, {most:.2f} GB with five; the same bytes"
        yield Row(f"`{method}`, the same patients", None, target="3 GB", note=note)
