"""Writes an image as an Aperio slide: a pyramid of JPEG tiles."""

from pathlib import Path

import cv2
import numpy as np
import tifffile

LEVEL_STEP = 4


def write_svs(
    path: Path,
    rgb: np.ndarray,
    mpp: float | None,
    *,
    tile: int = 256,
    quality: int = 80,
    ycbcr: bool = False,
) -> Path:
    """Write uint8 H×W×3 pixels. `mpp=None` leaves the resolution out, as some scanners do.

    The tiles hold true RGB, as older Aperio scanners write it, or subsampled YCbCr.
    """
    height, width = rgb.shape[:2]
    description = f"Aperio Image Library (synthetic slide by wsitools)\n{width}x{height} JPEG/RGB"
    if mpp is not None:
        description += f"|AppMag = {10 / mpp:.0f}|MPP = {mpp}"
    with tifffile.TiffWriter(path) as tiff:
        while True:
            tiff.write(
                rgb,
                tile=(tile, tile),
                photometric="rgb",
                compression="jpeg",
                compressionargs={"level": quality, "outcolorspace": "ycbcr" if ycbcr else "rgb"},
                subsampling=(2, 2) if ycbcr else (1, 1),
                description=description,
                metadata=None,
                maxworkers=1,
            )
            if min(rgb.shape[:2]) < LEVEL_STEP * tile // 2:
                return path
            rgb = _next_level(rgb)


def _next_level(rgb: np.ndarray) -> np.ndarray:
    height, width = (side // LEVEL_STEP for side in rgb.shape[:2])
    whole_blocks = rgb[: height * LEVEL_STEP, : width * LEVEL_STEP]
    return cv2.resize(whole_blocks, (width, height), interpolation=cv2.INTER_AREA)
