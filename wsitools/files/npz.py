"""NPZ files, read lazily and checked, and written so that their arrays can be memory-mapped."""

import io
import json
import math
import struct
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from wsitools.errors import WsitoolsError
from wsitools.files.mapping import MAPPED_FROM_BYTES, map_file

ZIP_MAGIC = b"PK\x03\x04"
MAX_INFLATED_BYTES = 8 << 30
MAX_INFLATION = 100
_ALWAYS_INFLATED_BYTES = 256 << 20
_LOCAL_HEADER_BYTES = 30
_ZIP64_FIELD_BYTES = 20
_ALIGNMENT = 64


@contextmanager
def _damage_reported() -> Iterator[None]:
    try:
        yield
    except (WsitoolsError, MemoryError):
        raise
    except Exception as error:  # zipfile, zlib and NumPy's header parser share no base class.
        raise WsitoolsError(
            f"damaged, cut short or not an NPZ file ({error}); copy or make it again"
        ) from error


class Archive(Mapping[str, np.ndarray]):
    """The arrays of one NPZ as it was when opened. `meta` is its JSON text, parsed, or empty."""

    def __init__(self, content: bytearray | memoryview, file: BinaryIO | None = None) -> None:
        self._content = memoryview(content)
        self._arrays: dict[str, np.ndarray] = {}
        with _damage_reported(), zipfile.ZipFile(file or io.BytesIO(content)) as directory:
            members = directory.infolist()
            if members and members[0].header_offset > 0:
                raise WsitoolsError("holds several files joined into one; pass their paths instead")
            for member in members:
                self._check_entry(member)
        self._members = {m.filename[:-4]: m for m in members if m.filename.endswith(".npy")}
        inflated = sum(m.file_size for m in members if m.compress_type != zipfile.ZIP_STORED)
        allowed = max(_ALWAYS_INFLATED_BYTES, MAX_INFLATION * len(content))
        if inflated > min(allowed, MAX_INFLATED_BYTES):
            raise WsitoolsError(
                f"inflates to {inflated / 2**30:,.1f} GiB, past the limit of {MAX_INFLATION} times "
                f"its size or {MAX_INFLATED_BYTES >> 30} GiB; save it uncompressed, with np.savez"
            )
        self.meta = self._parse_meta()

    def __iter__(self) -> Iterator[str]:
        return iter(self._members)

    def __len__(self) -> int:
        return len(self._members)

    def __contains__(self, name: object) -> bool:
        return name in self._members

    def __getitem__(self, name: str) -> np.ndarray:
        if name not in self._arrays:
            member = self._members[name]
            with _damage_reported():
                self._arrays[name] = _view_npy(name, self._bytes_of(member))
        return self._arrays[name]

    def __reduce__(self) -> tuple[type, tuple[bytearray]]:
        return Archive, (bytearray(self._content),)

    def _check_entry(self, member: zipfile.ZipInfo) -> None:
        """No checksum covers the directory, where damage could rename or hide a column."""
        start = member.header_offset + _LOCAL_HEADER_BYTES
        name = member.orig_filename.encode()
        if self._content[start : start + len(name)] != name or member.comment:
            raise ValueError("its directory does not match its contents")

    def _bytes_of(self, member: zipfile.ZipInfo) -> memoryview:
        start = member.header_offset + _LOCAL_HEADER_BYTES
        start += sum(struct.unpack_from("<HH", self._content, start - 4))
        data = self._content[start : start + member.compress_size]
        if member.compress_type != zipfile.ZIP_STORED:
            inflater = zlib.decompressobj(-zlib.MAX_WBITS)
            data = memoryview(bytearray(inflater.decompress(data, member.file_size + 1)))
        if zlib.crc32(data) != member.CRC:
            raise ValueError(f"{member.filename} fails its checksum")
        return data

    def _parse_meta(self) -> dict[str, Any]:
        if "meta" not in self:
            return {}
        try:
            meta = json.loads(str(self["meta"]))
        except (ValueError, RecursionError):
            return {}  # Another program's array of that name.
        if not isinstance(meta, dict) or not {"format", "kind"} <= meta.keys():
            return {}
        del self._members["meta"]
        return meta


def _view_npy(name: str, data: memoryview) -> np.ndarray:
    header = io.BytesIO(data[:16384])
    major, _ = np.lib.format.read_magic(header)
    read = (
        np.lib.format.read_array_header_1_0 if major == 1 else np.lib.format.read_array_header_2_0
    )
    shape, fortran_order, dtype = read(header)
    if dtype.hasobject:
        raise WsitoolsError(
            f"'{name}' holds pickled Python objects, which could run code; "
            "save it as a plain array of numbers or text"
        )
    array = np.frombuffer(data, dtype, math.prod(shape), header.tell())
    return array.reshape(shape, order="F" if fortran_order else "C")


def read_npz(source: Path | bytes) -> Archive:
    if isinstance(source, bytes):
        return Archive(bytearray(source))
    with source.open("rb") as stream:
        if source.stat().st_size < MAPPED_FROM_BYTES:
            return Archive(bytearray(stream.read()))
        return Archive(map_file(stream), stream)


def write_npz(stream: BinaryIO, arrays: Mapping[str, np.ndarray], meta: Mapping[str, Any]) -> None:
    """Write uncompressed and undated, so that equal contents give equal bytes."""
    with zipfile.ZipFile(_Forward(stream), "w") as archive:  # type: ignore[call-overload]
        for name, array in {"meta": np.array(json.dumps(meta)), **arrays}.items():
            member = zipfile.ZipInfo(f"{name}.npy")
            member.external_attr = 0o644 << 16
            header = _LOCAL_HEADER_BYTES + len(member.filename.encode()) + _ZIP64_FIELD_BYTES + 4
            padding = -(archive.fp.tell() + header) % _ALIGNMENT
            member.extra = struct.pack("<HH", 0xFFFF, padding) + bytes(padding)
            with archive.open(member, "w", force_zip64=True) as entry:
                np.lib.format.write_array(entry, np.asarray(array), allow_pickle=False)


class _Forward:
    """Hides seeking from zipfile, so that a pipe and a file get the same bytes."""

    def __init__(self, stream: BinaryIO) -> None:
        self.write = stream.write
        self.flush = stream.flush
