import logging
import os
import shutil
import signal
import threading
import time
from pathlib import Path

import pytest

import wsitools
from wsitools.errors import WsitoolsError
from wsitools.files.atomic import atomic_write, claim
from wsitools.stages.overlap import closed_on_exit, uninterrupted
from wsitools.stages.workers import Worker


def test_a_worker_that_dies_while_replying_is_reported():
    half_a_reply = (
        "import gc, os, pickle\n"
        "from multiprocessing.connection import Connection\n"
        "(connection,) = filter(Connection.__instancecheck__, gc.get_objects())\n"
        "os.write(connection.fileno(), pickle.dumps(bytes(1000))[:100])\n"
        "os.kill(os.getpid(), 9)"
    )
    watchdog = threading.Timer(120, os.kill, (os.getpid(), signal.SIGINT))
    watchdog.daemon = True
    watchdog.start()
    with Worker() as worker, pytest.raises(WsitoolsError, match=r"crashed \(killed\)"):
        worker.run(exec, half_a_reply)
    watchdog.cancel()


def test_a_new_worker_follows_a_crash():
    with Worker() as worker:
        assert worker.reply(os._exit, 3).error
        assert worker.run(abs, -2) == 2


def wait_for(path):
    deadline = time.monotonic() + 120
    while not Path(path).exists():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def meet(name):
    """Input "a" ends only once "b" has come and gone, and "c" has begun."""
    logging.getLogger("wsitools").info(name)
    Path(name).touch()
    wait_for("c" if name == "a" else "a")
    return name.upper()


def test_inputs_overlap_and_keep_their_order_and_their_messages(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with Worker() as worker:
        replies = list(worker.replies(meet, "abc"))
    assert [(name, reply.value, reply.messages) for name, reply in replies] == [
        (name, name.upper(), ((logging.INFO, name),)) for name in "abc"
    ]


def beside_a_fault(name):
    if name in ("crash", "bug"):
        wait_for("begun")
        return os.kill(os.getpid(), signal.SIGKILL) if name == "crash" else 1 / 0
    if not Path("begun").exists():
        Path("begun").touch()
        wait_for("its end")
    return name


@pytest.mark.parametrize(("fault", "cause"), [("crash", "(killed)"), ("bug", "ZeroDivisionError")])
def test_a_fault_fails_only_its_own_input(tmp_path, monkeypatch, fault, cause):
    monkeypatch.chdir(tmp_path)
    with Worker() as worker:
        before, failed, after = (r for _, r in worker.replies(beside_a_fault, ["a", fault, "b"]))
    assert (before.value, after.value) == ("a", "b") and cause in str(failed.error)


def stopped_midway(name):
    with closed_on_exit() as claims:
        claims.enter_context(claim(Path(name), "embed", wait=False))
        if name == "writing":
            with uninterrupted, atomic_write(Path(name)) as stream:
                Path("writing has begun").touch()
                time.sleep(0.3)
                stream.write(b"whole")
        Path(f"{name} has begun").touch()
        wait_for("its end")


def test_a_stop_finishes_the_write_in_hand_and_leaves_no_lock(tmp_path, monkeypatch):
    def interrupt():
        for name in ("computing", "writing"):
            worker._send(0, stopped_midway, name)
            wait_for(f"{name} has begun")
        raise KeyboardInterrupt

    monkeypatch.chdir(tmp_path)
    with pytest.raises(KeyboardInterrupt), Worker() as worker:
        interrupt()
    assert Path("writing").read_bytes() == b"whole" and not list(tmp_path.glob(".*"))


def test_a_generator_is_not_asked_for_a_slide_until_the_last_is_done(scans):
    def fetched():
        for slide in sorted(scans.iterdir()):
            yield (copy := Path(shutil.copy(slide, ".")))
            copy.unlink()

    assert [table.name for table in wsitools.tile(fetched())] == ["a", "b", "c"]


def test_replies_that_arrive_together_are_each_seen_without_waiting_for_more():
    def sizes():
        yield from (1, 2)
        deadline = time.monotonic() + 120
        while len(seen) < 2:
            assert time.monotonic() < deadline
            yield None

    seen = []
    with Worker() as worker:
        seen.extend(reply.value for _, reply in worker.replies(bytes, sizes()))
    assert seen == [b"\0", b"\0\0"]
