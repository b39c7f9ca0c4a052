"""`train` and `crossval` at the size of a real study, beside version 0.1.0 and torchmil.

TORCHMIL_PYTHON names an interpreter that has torchmil. COHORTS=96,150 leaves out the largest, which
takes 16 GB of disk. On that one, version 0.1.0's `crossval` is too slow to wait for.
COMMANDS=train leaves out `crossval`.
"""

import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import psutil

import wsitools
from tests.bench.harness import Row
from tests.bench.large_cohorts import large_cohort, write_cohort
from tests.support.shell import PROGRAM
from wsitools.files.tables import TileTable
from wsitools.survival.metrics import concordance

RELEASE = "dda225c"
COHORTS = {96: (6000, 768, "float32"), 150: (5000, 1024, "float32"), 500: (10_000, 1536, "float16")}
TARGETS = {"train": "5×", "crossval": "8×"}
NEW_PATIENTS, STEPS, TIMED_STEPS = 200, 250, 12


def measured(command, **options):
    """Seconds, and the peak memory of all its processes, each page counted once."""
    start, peak = time.perf_counter(), 0
    with psutil.Popen(list(map(str, command)), stdout=subprocess.DEVNULL, **options) as process:
        while True:
            try:
                assert process.wait(0.5) == 0
                return time.perf_counter() - start, f"{peak / 1e9:.1f} GB"
            except psutil.TimeoutExpired:
                peak = max(peak, _memory(process))


def _memory(process):
    try:
        every = [process, *process.children(recursive=True)]
        if len(every) == 1:  # Much quicker to ask for.
            return process.memory_info().rss
        return sum(each.memory_full_info().pss for each in every)
    except psutil.Error:
        return 0


def peer_seconds(folder, labels, precision):
    """Of one network's 250 steps, from a few of them, and the whole of its start-up and reading."""
    script = Path(__file__).parent / "peers/run_torchmil.py"
    command = [os.environ["TORCHMIL_PYTHON"], script, folder, labels, str(TIMED_STEPS), precision]
    start = time.perf_counter()
    stepping = float(subprocess.check_output(command))
    return time.perf_counter() - start + stepping * (STEPS / TIMED_STEPS - 1)


def c_indices(models, tiles, width):
    """On new patients: of each model, and then of the planted risk itself."""
    bags, outcomes, at_risk = large_cohort(NEW_PATIENTS, tiles, width, seed=1)
    models, risks = list(map(wsitools.load_model, models)), []
    for name, bag in bags:
        table = TileTable(name, {"features": bag})
        risks.append([wsitools.predict(model, table)["risk"][0] for model in models])
    return [concordance(outcomes, each) for each in [*zip(*risks, strict=True), 1.0 * at_risk]]


def rows(work):
    release = subprocess.check_output(["git", "archive", RELEASE], cwd=Path(__file__).parents[2])
    subprocess.run(["tar", "-x", "-C", work, "wsitools"], input=release, check=True)
    subprocess.run([sys.executable, "-m", "compileall", "-q", work], check=True)
    old, environment = [sys.executable, "-Pm", "wsitools"], os.environ | {"PYTHONPATH": str(work)}
    for patients in map(int, os.environ.get("COHORTS", "96,150,500").split(",")):
        tiles, width, dtype = COHORTS[patients]
        folder, size = work / "bags", f"{patients} patients of {tiles:,} × {width:,}, {dtype}"
        labels = write_cohort(folder, patients, tiles, width, dtype)
        os.sync()
        for command in os.environ.get("COMMANDS", "train,crossval").split(","):
            arguments = command, folder, "--labels", labels, "-o"
            outputs = work / f"ours.{command}", work / f"theirs.{command}"
            ours, peak = measured([PROGRAM, *arguments, outputs[0]])
            if (command, patients) == ("crossval", max(COHORTS)):
                yield Row(f"`{command}`, {size}", ours, note=peak)
                continue
            theirs, their_peak = measured([*old, *arguments, outputs[1]], env=environment)
            if command == "train":
                scores = c_indices(outputs, tiles, width)
            else:
                scores = [wsitools.evaluate(each, bootstraps=0)["c_index"][0] for each in outputs]
            note = f"{peak} and {their_peak}; C-index {', '.join(f'{c:.3f}' for c in scores)}"
            yield Row(f"`{command}`, {size}", ours, "version 0.1.0", theirs, TARGETS[command], note)
            if command == "train" and "TORCHMIL_PYTHON" in os.environ:
                for precision in ("float32", "bfloat16"):
                    theirs = peer_seconds(folder, labels, precision)
                    yield Row(f"`train`, {size}", ours, f"torchmil, {precision}", theirs, "5×")
        shutil.rmtree(folder)
