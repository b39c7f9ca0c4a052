"""Opening a file as a slide."""

import stat
from pathlib import Path

import openslide

from wsitools.errors import WsitoolsError
from wsitools.slides.plain import PlainImage
from wsitools.slides.scanned import ScannedSlide
from wsitools.slides.slide import Slide


def open_slide(path: Path) -> Slide:
    status = path.stat()
    if not stat.S_ISREG(status.st_mode):
        raise WsitoolsError("is not a regular file; a slide cannot be read from a pipe or folder")
    if status.st_size == 0:
        raise WsitoolsError("is empty; if it is still being copied, try again later")
    vendor = openslide.OpenSlide.detect_format(path)
    return ScannedSlide(path, vendor) if vendor else PlainImage(path)
