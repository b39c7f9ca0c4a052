"""Telling whether two files are the same slide, without reading gigabytes.

An identity is SIZE-ENDS-SAMPLE: the named file's size, a hash of its two ends, and a hash of blocks
from all through the slide's data. Version 0.1.0 stored only SIZE-ENDS, the short identity.
"""

import hashlib
import math
import re
from functools import lru_cache
from pathlib import Path

from wsitools.files.atomic import file_version
from wsitools.slides.companions import data_files, main_file

_END_BYTES = 256 << 10
_BLOCK_BYTES, _BLOCKS = 16 << 10, 256
_GOLDEN_RATIO = (1 + math.sqrt(5)) / 2
_IDENTITY = re.compile(r"(\d+-[0-9a-f]{24})(?:-([0-9a-f]{24}))?")


def slide_place(path: Path) -> str:
    """The path to record. A link to the slide is kept, since its name is the slide's."""
    return str(path.parent.resolve() / path.name)


def slide_identity(slide: Path) -> str:
    """Read once, and again only if one of its files has been written since."""
    slide.stat()  # So that an error names it as it was given.
    path = Path(slide_place(main_file(slide)))  # As a table spells it, for the cache.
    files = tuple(data_files(path))
    return _identity(path, files, tuple(map(file_version, (path, *files))))


@lru_cache(maxsize=100_000)
def _identity(path: Path, files: tuple[Path, ...], versions: object) -> str:
    with path.open("rb") as stream:
        ends = hashlib.sha256(stream.read(_END_BYTES))
        size = stream.seek(0, 2)
        stream.seek(max(0, size - _END_BYTES))
        ends.update(stream.read(_END_BYTES))
    total = sum(file.stat().st_size for file in files)
    # Sorted, since the files of a DICOM series may be renamed.
    sample = hashlib.sha256(b"".join(sorted(_sample(file, total) for file in files)))
    return f"{size}-{ends.hexdigest()[:24]}-{sample.hexdigest()[:24]}"


def _sample(path: Path, total: int) -> bytes:
    """A hash of the file's size, its ends and its share of the blocks; of all of a small file."""
    with path.open("rb") as stream:
        size = stream.seek(0, 2)
        digest = hashlib.sha256(size.to_bytes(8))
        blocks = math.ceil(_BLOCKS * size / max(total, 1))
        part = math.ceil(size / max(blocks, 1))
        stretches = [(0, size)]
        if (leeway := part - _BLOCK_BYTES) > 0:
            # Evenly spaced blocks could all fall in the same margin of an uncompressed image.
            starts = (n * part + int(n * _GOLDEN_RATIO % 1 * leeway) for n in range(blocks))
            stretches = [(start, _BLOCK_BYTES) for start in starts]
        for start, length in (
            (0, _END_BYTES),
            *stretches,
            (max(0, size - _END_BYTES), _END_BYTES),
        ):
            stream.seek(start)
            digest.update(stream.read(length))
    return digest.digest()


def short_identity(identity: str) -> str:
    """It seeds samples of tiles, so that stored models go on drawing the same ones."""
    parts = _IDENTITY.fullmatch(identity)
    return parts[1] if parts else identity


def stored_marks(identity: str) -> list[str]:
    """What to keep of a slide, so that one of `sought_marks` will match it later."""
    parts = _IDENTITY.fullmatch(identity)
    return [parts[2], f"start of {parts[1]}"] if parts and parts[2] else [identity]


def sought_marks(identity: str) -> list[str]:
    """Two full identities match by their samples, and any other two by their short ones."""
    if parts := _IDENTITY.fullmatch(identity):
        return [parts[1], parts[2] or f"start of {parts[1]}"]
    return [identity]


def same_slide(one: str, other: str) -> bool:
    return not set(stored_marks(one)).isdisjoint(sought_marks(other))
