"""The commands that follow the features, and their functions, at a usual size and ten times it.

The stages and the networks are in the topics stages and methods.
"""

import os
import subprocess
import sys
from functools import partial

import numpy as np

import wsitools
from tests.bench.bench_plots import large_table
from tests.bench.harness import Row, run_wsitools, seconds
from tests.support.bag_cohorts import write_csv, write_labels
from tests.support.head_cases import planted
from tests.support.studies import simulated_study
from wsitools.models.heads import HEADS
from wsitools.options import flag

PATIENTS, COLUMNS, SLIDES, TABLES = 300, 32, 2, 100
_REPEATED_UNDER = 1.5
"""Seconds. Quick runs are noisy, and cheap to repeat."""


def write_features(folder, patients, width):
    """The paths of a feature table, and of its labels."""
    x, outcomes = planted(patients, width)
    names = [f"p{number}" for number in range(patients)]
    columns = {f"x{number}": column for number, column in enumerate(x.T)}
    table = write_csv(folder / "features.csv", patient=names, **columns)
    return table, write_labels(folder / "outcomes.csv", names, outcomes)


def write_inputs(folder, scale):
    folder.mkdir()
    count = PATIENTS * scale
    for name, table in vars(simulated_study(count, count // 3)).items():
        table.to_csv(folder / f"{name}.csv", index=False)
    features, labels = write_features(folder, count, COLUMNS)
    wsitools.train(features, labels=labels, output=folder / "model.npz")
    large_table(folder, np.sqrt(scale / 10)).save(folder / "table.npz")
    for name, copies in (("large.svs", SLIDES), ("table.npz", TABLES)):
        (many := folder / f"{name[-3:]}s").mkdir()
        for number in range(copies * scale):
            os.link(folder.with_name("1") / name, many / f"{number}-{name}")


def cases(folder):
    """Each is a description of the usual size, a command, its arguments and its options."""
    patients, risks = f"{PATIENTS} patients", [folder / "development.csv"]
    clinical = {"labels": folder / "labels.csv", "time_unit": "years"}
    adjusted, figure = clinical | {"adjust": "age,stage"}, {"plot": folder / "figure.pdf"}
    yield patients, "evaluate", risks, clinical
    yield f"{patients}, with a figure", "evaluate", risks, clinical | figure
    yield patients, "km", risks, clinical
    yield f"{patients}, optimal cut, figure", "km", risks, adjusted | figure | {"cut": "optimal"}
    yield patients, "cox", risks, adjusted
    yield f"{patients}, subgroups, figure", "cox", risks, adjusted | figure | {"by": "site,stage"}
    cohorts = [[*risks, folder / "validation.csv"]]
    yield (
        f"{patients} and a third as many",
        "report",
        cohorts,
        adjusted | {"output": folder / "r.html"},
    )
    views = {"show": "slide,tissue,areas,score", "output": folder / "views.png"}
    yield "four views of 5,000 tiles", "plot", [folder / "table.npz"], views
    yield f"{SLIDES} slides of 5,000 tiles", "qc", [folder / "svss"], {}
    yield f"{TABLES} tables", "info", [folder / "npzs"], {}
    table, size = folder / "features.csv", f"{patients} × {COLUMNS}"
    yield size, "predict", [folder / "model.npz", table], {}
    for head in HEADS:
        options = {"labels": folder / "outcomes.csv", "head": head}
        yield f"{head}, {size}", "train", [table], options | {"output": folder / "other.npz"}
        yield f"{head}, {size}", "crossval", [table], options


def command_line(command, arguments, options):
    paths = np.hstack(arguments).tolist()
    return [command, *paths, *(word for name in options for word in (flag(name), options[name]))]


def _time(function):
    first = seconds(function)
    return min(first, seconds(function)) if first < _REPEATED_UNDER else first


def case_row(usual, large):
    size, command, arguments, options = usual
    small, big = (_time(partial(run_wsitools, *command_line(*c[1:]))) for c in (usual, large))
    called = _time(partial(getattr(wsitools, command), *arguments, **options))
    note = f"{big:.2f} s at ten times, {big / small:.1f}×; {called:.2f} s from Python"
    return Row(f"`{command}`: {size}", small, target="10× at most", note=note)


def rows(work):
    for arguments in (["--help"], ["train", "--help"], ["evaluate", "--help"]):
        taken = seconds(partial(run_wsitools, *arguments), 5)
        yield Row(f"`wsitools {' '.join(arguments)}`", taken, target="0.3 s")
    importing = partial(subprocess.run, [sys.executable, "-c", "import wsitools"], check=True)
    yield Row("`import wsitools`", seconds(importing, 5))
    for scale in (1, 10):
        write_inputs(work / str(scale), scale)
    yield from map(case_row, cases(work / "1"), cases(work / "10"))
    yield Row("`doctor`", seconds(partial(run_wsitools, "doctor")), target="60 s")
    yield Row("`demo`", seconds(partial(run_wsitools, "demo", work / "demo")), target="120 s")
