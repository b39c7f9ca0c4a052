import mmap
import multiprocessing
import os
import signal
import sys
import time
from pathlib import Path

import numpy as np
import pytest

import wsitools
from tests.support.bag_cohorts import planted, write_bags, write_labels
from tests.support.pixel_cases import tissue_table
from tests.support.pretend_gpu import pretend_gpu
from wsitools.errors import UsageError, WsitoolsError
from wsitools.files.tables import TileTable
from wsitools.models.crossval import cluster, fitter
from wsitools.models.crossval.forked import map_forked
from wsitools.models.crossval.plan import Plan
from wsitools.models.methods import sampling
from wsitools.models.methods.pixels import tile_networks
from wsitools.models.methods.tabular import MeanFeature

CROSSVAL = "crossval bags --labels labels.csv --folds 3"
forks = pytest.mark.skipif(sys.platform != "linux", reason="folds run in turn elsewhere")


def write_tissue_tables(count):
    Path("tables").mkdir()
    for number in range(count):
        layout = np.where(np.arange(4) <= number % 3, "TUM", "STR").reshape(2, 2)
        table = tissue_table(Path(f"p{number:04}.svs").resolve(), layout, 0.5, number)
        table.save(f"tables/{table.name}.npz")


def test_any_number_of_jobs_gives_the_same_digits(run):
    write_bags(Path("bags"), planted(30, tiles=600, width=256)[0])  # Enough for threads to split.
    command = f"{CROSSVAL} --method deepattnmisl,meanfeature --epochs 1 --folds 2"
    assert run(f"{command} --jobs 3").rows == run(f"{command} --jobs 1").rows


def test_a_prior_networks_risks_do_not_depend_on_the_jobs_either(run):
    write_bags(Path("bags"), planted(30, tiles=1500, width=512)[0])
    bags, outcomes, _ = planted(8, tiles=12, width=512, seed=1)
    bags = {f"other-{name}": bag for name, bag in bags.items()}
    others = write_bags(Path("others"), bags), write_labels(Path("others.csv"), bags, outcomes)
    run("train {} --labels {} --epochs 1 -o prior.npz".format(*others))
    command = f"{CROSSVAL} --method meanfeature --penalty 1 --prior prior.npz --folds 2"
    assert run(f"{command} --jobs 2").rows == run(f"{command} --jobs 1").rows


@forks
def test_workers_fit_the_folds_with_the_one_learner_of_the_parent(run, fits, monkeypatch):
    summarise = MeanFeature.summarise

    def noted(learner):
        Path(f"built-{os.getpid()}").touch()
        return summarise(learner)

    monkeypatch.setattr(MeanFeature, "summarise", noted)
    assert len(run(f"{CROSSVAL} --method meanfeature --jobs 2").rows) == 30
    assert fits == [] and list(Path().glob("built-*")) == [Path(f"built-{os.getpid()}")]


@forks
@pytest.mark.parametrize(("worth_it", "here"), [(np.inf, 3), (0, 1)])
def test_by_default_a_small_study_forks_only_if_that_pays(run, fits, monkeypatch, worth_it, here):
    monkeypatch.setattr(fitter, "usable_cores", lambda: 2)
    monkeypatch.setattr(fitter, "_WORTH_FORKING_SECONDS", worth_it)
    assert len(run(f"{CROSSVAL} --method meanfeature").rows) == 30 and len(fits) == here


def test_folds_on_a_gpu_run_in_this_process(run, fits):
    with pretend_gpu():
        run(f"{CROSSVAL} --method meanpool --epochs 1 --jobs 2 --device cuda")
    assert len(fits) == 3


@forks
def test_a_worker_that_is_killed_stops_the_run_and_the_others(run, monkeypatch):
    def fit(plan, task, learner):
        signal.raise_signal(signal.SIGKILL) if task.split else signal.pause()

    monkeypatch.setattr(Plan, "run", fit)
    (message,) = run(f"{CROSSVAL} --method meanfeature --jobs 2", status=1).messages
    assert "died (killed)" in message and multiprocessing.active_children() == []


@forks
def test_workers_that_outgrow_their_memory_give_way_and_lose_no_item():
    def hungry(item):
        # New pages: malloc might reuse a free part of the heap that the fork inherited.
        held = np.frombuffer(mmap.mmap(-1, 50_000_000, mmap.MAP_PRIVATE), np.uint8)
        held[:] = 1
        time.sleep(0.2)
        return item, os.getpid(), held.size

    items, pids, _ = zip(*map_forked(hungry, range(4), 3, 80_000_000), strict=True)
    assert sorted(items) == [0, 1, 2, 3] and len(set(pids)) < 3


@pytest.mark.parametrize(
    ("fits", "cores", "workers"),
    [(5, 1, 1), (5, 2, 3), (5, 4, 5), (5, 16, 5), (4, 2, 2), (50, 4, 4)],
)
def test_the_default_leaves_no_core_idle_beside_a_last_fold(fits, cores, workers):
    assert fitter.default_workers(fits, cores) == workers


def test_a_later_methods_input_is_refused_before_any_fit(run, fits):
    write_tissue_tables(8)
    command = "crossval tables --labels labels.csv --folds 2 --jobs 1 --tissues SKIN"
    done = run(f"{command} --method areas,deepconvsurv,tissue-convsurv", status=2)
    assert "no tissue SKIN" in done.messages[-1] and fits == []


def test_tiles_too_small_for_a_later_network_are_refused_before_any_fit(run, fits, monkeypatch):
    write_tissue_tables(8)
    monkeypatch.setattr(tile_networks, "SMALLEST_SIDE", 100)
    done = run("crossval tables --labels labels.csv --jobs 1 --method areas,deepconvsurv", status=2)
    assert "raise --size" in done.messages[-1] and fits == []


@forks
def test_workers_divide_the_memory_that_a_fit_may_keep(run, monkeypatch):
    def note_room(bags, *arguments, start=sampling.TrainingBags.__init__):
        start(bags, *arguments)
        Path(f"room-{bags._free.nbytes}").touch()

    monkeypatch.setattr(sampling.TrainingBags, "__init__", note_room)
    monkeypatch.setattr(sampling, "RESIDENT_BYTES", 2000)
    run(f"{CROSSVAL} --method meanpool --epochs 1 --no-linear-path --jobs 2")
    assert list(Path().glob("room-*")) == [Path("room-1000")]


def test_a_fold_without_deaths_to_learn_from_is_refused_before_any_fit(run, fits):
    rows = (f"p{n:04},{n + 1},{int(n < 9)},{'z' if n < 9 else 'ab'[n % 2]}\n" for n in range(30))
    Path("labels.csv").write_text("patient,time,event,site\n" + "".join(rows))
    done = run(f"{CROSSVAL} --method meanfeature --folds site --jobs 1", status=1)
    assert "at least 2 deaths" in done.messages[-1] and fits == []


@pytest.fixture(scope="module")
def scheduler():
    distributed = pytest.importorskip("distributed")
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(n_workers=2, threads_per_worker=1, **local) as started:
        yield started.scheduler_address


@pytest.mark.xdist_group("scheduler")
def test_a_dask_cluster_gives_the_local_digits(run, scheduler):
    command = f"{CROSSVAL} --method clinical,meanfeature --covariates age --permutations 2 --at 0.1"
    assert run(f"{command} --scheduler {scheduler}") == run(command)


@pytest.mark.xdist_group("scheduler")
def test_a_dask_cluster_reads_pixels_and_resumes_a_local_run(run, scheduler, fits):
    write_tissue_tables(8)
    command = "crossval tables --labels labels.csv --folds 2 --method deepconvsurv --epochs 1"
    run(f"{command} -o local.csv --jobs 2")
    fits.limit = 1
    run(f"{command} -o remote.csv --jobs 1", status=130)
    done = run(f"{command} -o remote.csv --scheduler {scheduler} -v")
    assert any("1 of 2 folds are left" in line for line in done.messages)
    assert Path("remote.csv").read_bytes() == Path("local.csv").read_bytes()


@pytest.mark.xdist_group("scheduler")
def test_a_worker_that_reads_other_inputs_is_refused(run, scheduler, monkeypatch):
    def changing_a_bag(plan, key=cluster.study_key):
        np.savez("bags/p0001.npz", features=np.ones((9, 5)))
        return key(plan)

    monkeypatch.setattr(cluster, "study_key", changing_a_bag)
    done = run(f"{CROSSVAL} --method meanfeature --scheduler {scheduler}", status=1)
    assert done.rows == [] and "a worker has other inputs" in done.messages[0]


def test_a_cluster_is_not_sent_slides_for_each_worker_to_embed(run, scans):
    done = run("crossval scans --labels labels.csv --scheduler tcp://127.0.0.1:1", status=2)
    assert "needs 'wsitools embed'" in done.messages[0]


def test_a_cluster_is_not_sent_tables_from_memory(study):
    tables = [TileTable("p0000", {"features": np.ones((3, 2))})]
    with pytest.raises(UsageError, match="give their paths"):
        wsitools.crossval(tables, labels="labels.csv", scheduler="tcp://127.0.0.1:1")


def test_a_cluster_is_not_sent_the_name_of_a_pipe(study):
    os.mkfifo("pipe")
    with pytest.raises(WsitoolsError, match="not a pipe"):
        wsitools.crossval("bags", labels="pipe", scheduler="tcp://127.0.0.1:1")
