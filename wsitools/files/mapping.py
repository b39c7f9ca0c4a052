"""Memory maps that hold no file open, since a cohort has more tables than a process may open."""

import ctypes
import mmap
import os
import weakref
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

import numpy as np

from wsitools.errors import SetupError

MAPPED_FROM_BYTES = 256 << 10
"""Smaller files are read, since a process may have only some 65,000 maps."""

# Before Python 3.13, its own mmap keeps a duplicate of the file's descriptor.
_libc = ctypes.CDLL(None, use_errno=True)
_libc.mmap.restype = ctypes.c_void_p
_libc.mmap.argtypes = ctypes.c_void_p, ctypes.c_size_t, *[ctypes.c_int] * 3, ctypes.c_int64
_libc.munmap.argtypes = ctypes.c_void_p, ctypes.c_size_t
_libc.madvise.argtypes = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int
_MAP_FAILED = ctypes.c_void_p(-1).value


def map_file(file: IO[bytes]) -> memoryview:
    """The bytes of a file that is not empty. Writing to them leaves the file as it is."""
    status = os.fstat(file.fileno())
    size, access = status.st_size, mmap.PROT_READ | mmap.PROT_WRITE
    address = _libc.mmap(None, size, access, mmap.MAP_PRIVATE, file.fileno(), 0)
    if address == _MAP_FAILED:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    content = (ctypes.c_ubyte * size).from_address(address)
    # A temporary file has no path, and nobody else can write to it.
    origin = (Path(file.name).absolute(), status) if isinstance(file.name, str) else None
    vars(content)["origin"] = origin
    weakref.finalize(content, _libc.munmap, address, size).atexit = False
    return memoryview(content).cast("B")


def is_mapped(array: np.ndarray) -> bool:
    """Whether it lies in what `map_file` gave."""
    return isinstance(_owner(array), ctypes.Array)


def _owner(view: object) -> object:
    while isinstance(view, np.ndarray | memoryview):
        view = view.base if isinstance(view, np.ndarray) else view.obj
    return view


class MappedRows:
    """A matrix that stays in its file. Indexing copies rows out, and hands their pages back.

    So a process that reads a whole cohort, again and again, never holds it. `mapped` must never
    have been written to, since that would be undone. `places` picks the matrix's rows from it.
    """

    ndim = 2

    def __init__(self, mapped: np.ndarray, places: np.ndarray | None = None) -> None:
        self._origin = vars(_owner(mapped))["origin"]
        self._mapped, self._places, self.dtype = mapped, places, mapped.dtype
        self.shape = len(mapped if places is None else places), mapped.shape[1]
        self.size = self.shape[0] * self.shape[1]

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: slice | np.ndarray) -> np.ndarray:
        self._refuse_change()  # Reading a file that has shrunk would kill the process.
        chosen = self._mapped[rows if self._places is None else self._places[rows]]
        copied = np.require(chosen, requirements=["C", "OWNDATA"])
        start, end = np.lib.array_utils.byte_bounds(self._mapped)
        start -= start % mmap.PAGESIZE
        _libc.madvise(start, end - start, mmap.MADV_DONTNEED)
        self._refuse_change()
        return copied

    def _refuse_change(self) -> None:
        """A file that was moved, or replaced by another, is still mapped as it was."""
        if self._origin:
            path, then = self._origin
            with suppress(OSError):
                now = path.stat()
                is_same = (now.st_size, now.st_mtime_ns) == (then.st_size, then.st_mtime_ns)
                if os.path.samestat(now, then) and not is_same:
                    raise SetupError(f"{path} was changed during the run; run the command again")

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self[:], dtype)

    def __reduce__(self) -> tuple[Any, tuple[np.ndarray]]:
        return np.asarray, (self[:],)
