"""Locks that die with their process, and files that appear whole or not at all."""

import fcntl
import hashlib
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from wsitools.errors import Busy, WsitoolsError


def beside(path: Path, purpose: str) -> Path:
    """A hidden name that is the same in every run, so the next one reuses what a crash left."""
    digest = hashlib.sha256(os.fsencode(path.name)).hexdigest()[:16]
    return path.with_name(f".wsitools-{digest}.{purpose}")


def _writable(path: Path) -> Path:
    target = path.resolve()
    if not target.parent.is_dir():
        raise WsitoolsError(f"cannot write {path}: there is no folder {path.parent}; make it")
    if not os.access(target.parent, os.W_OK):
        raise WsitoolsError(f"cannot write {path}: its folder is read-only; write elsewhere")
    return target


def _names(path: Path, stream: BinaryIO) -> bool:
    try:
        return os.path.samestat(path.stat(), os.fstat(stream.fileno()))
    except FileNotFoundError:
        return False


@contextmanager
def _held(path: Path, wait: bool) -> Iterator[BinaryIO]:
    while True:
        with os.fdopen(
            os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o666), "r+b"
        ) as stream:
            try:
                fcntl.flock(stream, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
            except BlockingIOError:
                raise Busy from None
            if not _names(path, stream):
                continue  # The last holder removed or renamed the file that we waited for.
            try:
                yield stream
            finally:
                if _names(path, stream):
                    path.unlink()
            return


@contextmanager
def claim(path: Path, job: str, wait: bool) -> Iterator[None]:
    """Be the only process that does `job` for `path`. Raises Busy unless told to wait."""
    with _held(beside(_writable(path), f"{job}.lock"), wait):
        yield


@contextmanager
def atomic_write(path: Path) -> Iterator[BinaryIO]:
    """Replace `path` if the block ends well. Writers take turns, so the block may read `path`."""
    if path.is_dir():
        raise WsitoolsError(f"{path} is a folder; name a file to write")
    if path.exists() and not path.is_file():  # /dev/null or a named pipe
        with path.open("wb") as device:
            yield device
        return
    target = _writable(path)
    partial = beside(target, "part")
    with _held(partial, wait=True) as stream:
        stream.truncate()
        yield stream
        stream.flush()
        os.fsync(stream.fileno())
        if target.exists():
            shutil.copymode(target, partial)
        partial.replace(target)


def file_version(path: Path) -> tuple[int, ...]:
    """For the key of a cache: it changes whenever the file is written or replaced."""
    status = path.stat()
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
