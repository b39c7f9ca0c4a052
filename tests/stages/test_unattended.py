"""Faults that a nightly job meets, on real processes."""

import os
import resource
import shutil
import signal
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pytest

from tests.support.shell import PROGRAM, wsitools
from tests.support.vendor_slides import corrupt_tile, smooth_noise, write_leica
from wsitools.files.atomic import claim
from wsitools.files.tables import read_table

PIPES = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}


def contents(folder):
    """Every file, hidden ones too."""
    return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.005)
    return found


def multiply(scans, copies):
    for copy in range(copies):
        shutil.copy(scans / "a.svs", scans / f"copy-{copy:02}.svs")


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT, signal.SIGTERM])
def test_a_run_that_is_stopped_is_finished_by_the_next(scans, stop):
    multiply(scans, 12)
    wsitools("tile", "scans", "-o", "whole/")
    for finished in (1, 4, 7):
        process = subprocess.Popen([PROGRAM, "tile", "scans", "-o", "t/"], process_group=0, **PIPES)
        for _ in range(finished):
            process.stdout.readline()
        time.sleep(0.001 * finished)
        # A terminal signals the whole group; kill signals one process, and the child must follow.
        (os.killpg if stop == signal.SIGINT else os.kill)(process.pid, stop)
        _, messages = process.communicate(timeout=120)
        assert messages == b"" and process.returncode in (0, -stop, 128 + stop)
        tables = {name: data for name, data in contents("t").items() if name.endswith(".npz")}
        assert tables.items() <= contents("whole").items()
    wsitools("tile", "scans", "-o", "t/")
    assert contents("t").items() >= contents("whole").items()


def test_a_sigterm_that_arrives_in_a_finaliser_still_stops_the_process():
    script = (
        "import signal, time, weakref; from wsitools.stages.workers import exit_on_sigterm\n"
        "exit_on_sigterm(); weakref.finalize(set(), signal.raise_signal, signal.SIGTERM)\n"
        "time.sleep(60)"
    )
    done = subprocess.run([sys.executable, "-c", script], **PIPES)
    assert (done.returncode, done.stderr) == (128 + signal.SIGTERM, b"")


def test_a_writer_killed_midway_leaves_the_old_table_and_no_lock(scans):
    wsitools("tile", "scans/a.svs", "-o", "t/")
    before = contents("t")
    script = (
        "import os, pathlib; from wsitools.files import atomic; path = pathlib.Path('t/a.npz')\n"
        "with atomic.claim(path, 'tile', True), atomic.atomic_write(path) as stream:\n"
        "    stream.write(bytes(1 << 20)); os.kill(os.getpid(), 9)"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == -9
    assert contents("t")["a.npz"] == before["a.npz"]
    wsitools("tile", "scans/a.svs", "--size", "112", "--force", "-o", "t/")
    assert list(contents("t")) == ["a.npz"] and len(read_table(Path("t/a.npz"))) == 48


def test_a_disk_that_fills_leaves_nothing_that_counts_as_done(scans):
    def nearly_full():
        resource.setrlimit(resource.RLIMIT_FSIZE, (900, 900))

    done = wsitools("tile", "scans", "-o", "t/", status=1, preexec_fn=nearly_full)
    assert (done.stdout, len(done.stderr.splitlines()), contents("t")) == (b"", 3, {})
    wsitools("tile", "scans", "-o", "t/")


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_a_full_standard_output_is_a_failure(scans):
    with Path("/dev/full").open("wb") as full:
        done = subprocess.run([PROGRAM, "info", "scans"], stdout=full, stderr=subprocess.PIPE)
    assert (done.returncode, done.stderr) == (1, b"wsitools info: No space left on device\n")


def test_a_slide_that_another_run_holds_is_left_to_the_end(scans):
    Path("t").mkdir()
    with claim(Path("t/a.npz"), "tile", wait=True):
        process = subprocess.Popen([PROGRAM, "tile", "scans", "-o", "t/"], bufsize=0, **PIPES)
        assert [process.stdout.readline() for _ in "bc"] == [b"t/b.npz\n", b"t/c.npz\n"]
    assert process.communicate(timeout=120) == (b"t/a.npz\n", b"")


def test_overlapping_runs_do_nothing_twice(scans):
    multiply(scans, 20)
    runs = [subprocess.Popen([PROGRAM, "tile", "-v", "scans", "-o", "t/"], **PIPES) for _ in "123"]
    printed = [run.communicate(timeout=120) for run in runs]
    assert [len(paths.splitlines()) for paths, _ in printed] == [23] * 3
    assert sum(log.count(b"12 tiles") for _, log in printed) == 23 == len(contents("t"))


def test_two_stages_at_once_both_keep_their_columns(scans):
    commands = ["embed", "--encoder", "tissue"], ["tissuemap"]
    runs = [subprocess.Popen([PROGRAM, *command, "scans", "-o", "t/"]) for command in commands]
    assert [run.wait(120) for run in runs] == [0, 0]
    assert [read_table(p).stages for p in Path("t").iterdir()] == [
        ["tile", "embed", "tissuemap"]
    ] * 3


def test_damaged_slides_fail_alone_and_are_tried_again(scans):
    whole = contents("scans")
    Path("scans/a.svs").write_bytes(whole["a.svs"][:-5000])
    corrupt_tile(Path("scans/b.svs"), 8)
    done = wsitools("tissuemap", "scans", "-o", "t/", status=1)
    cut, corrupt = done.stderr.splitlines()
    assert "a.svs" in cut and "b.svs: has a corrupt tile" in corrupt
    assert list(contents("t")) == ["c.npz"]
    for name, data in whole.items():
        (scans / name).write_bytes(data)
    assert len(wsitools("tissuemap", "scans", "-o", "t/").stdout.splitlines()) == 3


def test_a_decoder_that_crashes_does_not_take_the_batch(scans):
    # OpenSlide 4.0 follows a null pointer where a Leica slide names no objective.
    write_leica(scans / "b-crash.scn", smooth_noise(300, 300), 0.5, 10, 10, objective="")
    done = wsitools("tile", "scans", "-o", "t/", status=None)
    assert done.stdout.endswith(b"t/b.npz\nt/c.npz\n")
    if done.returncode:
        assert "b-crash.scn" in done.stderr and len(done.stderr.splitlines()) == 1


@pytest.mark.skipif(sys.platform != "linux", reason="finds the child through /proc")
def test_the_batch_outlives_its_child(scans):
    process = subprocess.Popen(
        [PROGRAM, "tile", "-o", "t/"], stdin=subprocess.PIPE, bufsize=0, **PIPES
    )
    process.stdin.write(b"scans/a.svs\n")
    process.stdout.readline()
    child = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()[-1]
    os.kill(int(child), signal.SIGSEGV)
    paths, messages = process.communicate(b"scans/b.svs\nscans/c.svs\n", timeout=120)
    assert (process.returncode, paths, messages) == (0, b"t/b.npz\nt/c.npz\n", b"")


def test_each_piped_slide_is_finished_before_the_next_is_named(scans):
    process = subprocess.Popen(
        [PROGRAM, "tile", "-o", "t/"], stdin=subprocess.PIPE, bufsize=0, **PIPES
    )
    for name in "abc":
        process.stdin.write(f"scans/{name}.svs\n".encode())
        assert process.stdout.readline() == f"t/{name}.npz\n".encode()
    process.terminate()  # With its input still open.
    assert (process.wait(120), process.stderr.read()) == (128 + signal.SIGTERM, b"")


def test_crons_bare_environment(scans):
    shutil.copy("scans/a.svs", "scans/Müller.svs")
    assert "\nMüller,".encode() in wsitools("areafeat", "scans/Müller.svs", env={}).stdout


def test_shards_are_a_stable_partition(scans):
    multiply(scans, 9)

    def shard(part, *inputs):
        return set(wsitools("tile", *inputs, "--shard", f"{part}/3", "-o", "t/").stdout.split())

    parts = [shard(part, "scans") for part in (1, 2, 3)]
    assert sum(map(len, parts)) == len(set().union(*parts)) == 12 and all(parts)
    assert shard(2, *sorted(scans.glob("copy*"))[::-1]) == {p for p in parts[1] if b"copy" in p}


def test_a_dask_cluster_that_loses_a_worker_gives_the_local_results(scans, tmp_path):
    pytest.importorskip("distributed")
    multiply(scans, 9)
    dask = str(Path(PROGRAM).with_name("dask"))
    with ExitStack() as stack:

        def start(*arguments):
            local = "--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"
            command = [dask, *arguments, *local, "--scheduler-file", tmp_path / "scheduler.json"]
            process = subprocess.Popen(command, cwd="/", stderr=subprocess.DEVNULL)
            stack.callback(process.wait)
            stack.callback(process.kill)
            return process

        start("scheduler", "--port", "0")
        workers = [start("worker", "--nthreads", "1", "--no-nanny") for _ in "12"]
        found = tmp_path / "scheduler.json"
        text = wait_until(lambda: found.exists() and "address" in (t := found.read_text()) and t)
        address = next(word for word in text.split('"') if word.startswith("tcp://"))
        command = [PROGRAM, "tissuemap", "scans", "--jobs", "1", "-o", "t/", "--scheduler", address]
        run = subprocess.Popen(command, bufsize=0, **PIPES)
        first = run.stdout.readline()
        workers[0].kill()
        rest, messages = run.communicate(timeout=300)
    assert run.returncode == 0, messages
    assert len((first + rest).splitlines()) == 12
    wsitools("tissuemap", "scans", "--jobs", "1", "-o", "local/")
    for path in Path("local").iterdir():
        remote, local = read_table(Path("t", path.name)), read_table(path)
        np.testing.assert_array_equal(remote["tissue_prob"], local["tissue_prob"])
