"""Changes of stain and scan for testing, made in other ways than those of training."""

import cv2
import numpy as np


def _denser(rgb, powers):
    """By Beer's law, more stain raises the transmitted light to a power. Glass (240) stays."""
    light = np.arange(256)[:, None] / 240
    table = 240 * np.where(light < 1, light ** np.array(powers), light)
    return cv2.LUT(rgb, table.round().astype(np.uint8)[None])


def _recompressed(rgb):
    _, saved = cv2.imencode(".jpg", rgb[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, 40])
    return cv2.imdecode(saved, cv2.IMREAD_COLOR_RGB)


SHIFTS = {
    "unchanged": lambda rgb: rgb,
    "paler": lambda rgb: _denser(rgb, [0.65] * 3),
    "darker": lambda rgb: _denser(rgb, [1.4] * 3),
    "bluer": lambda rgb: _denser(rgb, [1.25, 0.9, 0.7]),
    "pinker": lambda rgb: _denser(rgb, [0.6, 1.0, 0.85]),
    "recompressed": _recompressed,
}
