"""Procedural H&E textures, one for each tissue class. Each repeats without a seam."""

from collections.abc import Callable
from functools import cache

import cv2
import numpy as np

from wsitools.seeds import generator

TEXTURE_MPP = 0.5
SIDE = 512  # not a multiple of 224, so that neighbouring tiles differ
GLASS = (243, 242, 244)

Colour = tuple[int, int, int]


class Canvas:
    """A square whose opposite edges meet. Lengths are in pixels at TEXTURE_MPP."""

    def __init__(self, name: str) -> None:
        self.random = generator(0, "texture", name)
        self.rgb = np.full((SIDE, SIDE, 3), GLASS, np.float32)

    def paint(self, colour: Colour, cover: np.ndarray | float = 1.0) -> None:
        share = np.clip(cover, 0, 1, dtype=np.float32)[..., None]
        self.rgb += (np.array(colour, np.float32) - self.rgb) * share

    def noise(self, width: float, height: float | None = None) -> np.ndarray:
        """Smooth noise of unit variance, with blobs of about the given size."""
        across = np.fft.rfftfreq(SIDE) * width
        down = np.fft.fftfreq(SIDE)[:, None] * (height or width)
        white = np.fft.rfft2(self.random.standard_normal((SIDE, SIDE), np.float32))
        field = np.fft.irfft2(white * np.exp(-2 * (across**2 + down**2)).astype(np.float32))
        return field / field.std()

    def points(self, spacing: float, jitter: float = 0.3) -> np.ndarray:
        """N×2 x, y on a shaken hexagonal grid."""
        count = 2 * max(1, round(SIDE / spacing / 2))
        y, x = np.mgrid[:count, :count]
        grid = np.stack([x + y % 2 / 2, y], -1).reshape(-1, 2)
        return (grid + self.random.normal(0, jitter, grid.shape)) * SIDE / count % SIDE

    def nuclei(
        self,
        colour: Colour,
        points: np.ndarray,
        length: float,
        width: float,
        angles: np.ndarray | None = None,
        grain: float = 0.2,
    ) -> None:
        if angles is None:
            angles = self.random.uniform(0, 180, len(points))
        cover = np.zeros((2 * SIDE, 2 * SIDE), np.uint8)
        sizes = self.random.uniform(0.75, 1.25, (len(points), 2)) * (length, width)
        depths = self.random.uniform(170, 255, len(points))
        for point, size, angle, depth in zip(
            points + SIDE // 2, sizes, angles, depths, strict=True
        ):
            cv2.ellipse(cover, (tuple(point), tuple(size), angle), depth, -1, cv2.LINE_AA)
        folded = cover.reshape(2, SIDE, 2, SIDE).max((0, 2)) / 255
        self.paint(colour, np.roll(folded, SIDE // 2, (0, 1)) * (1 + grain * self.noise(2.5)))


def _plain(
    colour: Colour, nuclei: Colour, spacing: float, length: float, width: float
) -> Callable[[Canvas], None]:
    def draw(canvas: Canvas) -> None:
        canvas.paint(colour, 0.8 + 0.2 * canvas.noise(14, 4))
        canvas.nuclei(nuclei, canvas.points(spacing), length, width)

    return draw


PAINTERS: dict[str, Callable[[Canvas], None]] = {
    "ADI": _plain((236, 222, 232), (200, 140, 180), 40, 50, 3),
    "BACK": lambda canvas: None,
    "DEB": _plain((190, 110, 160), (80, 40, 110), 25, 5, 5),
    "LYM": _plain((170, 120, 180), (50, 25, 110), 11, 10, 9),
    "MUC": _plain((210, 195, 220), (150, 120, 180), 60, 30, 3),
    "MUS": _plain((205, 115, 165), (100, 50, 130), 50, 26, 5),
    "NORM": _plain((195, 150, 195), (80, 45, 130), 20, 12, 8),
    "STR": _plain((215, 155, 190), (100, 55, 135), 35, 18, 5),
    "TUM": _plain((165, 110, 175), (85, 45, 135), 17, 22, 13),
}


@cache
def texture(tissue: str) -> np.ndarray:
    """uint8 SIDE×SIDE×3 at TEXTURE_MPP."""
    canvas = Canvas(tissue)
    PAINTERS[tissue](canvas)
    return np.clip(canvas.rgb, 0, 255).astype(np.uint8)
