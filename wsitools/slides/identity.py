"""Telling whether two files are the same slide, without reading gigabytes."""

import hashlib
from pathlib import Path

_END_BYTES = 256 << 10


def slide_place(path: Path) -> str:
    """The path to record. A link to the slide is kept, since its name is the slide's."""
    return str(path.parent.resolve() / path.name)


def slide_identity(path: Path) -> str:
    """The file's size and a hash of its two ends."""
    with path.open("rb") as stream:
        digest = hashlib.sha256(stream.read(_END_BYTES))
        size = stream.seek(0, 2)
        stream.seek(max(0, size - _END_BYTES))
        digest.update(stream.read(_END_BYTES))
    return f"{size}-{digest.hexdigest()[:24]}"
