"""Stain normalisation after Macenko et al. (ISBI 2009), estimated once for a slide."""

from dataclasses import dataclass

import numpy as np

from wsitools.errors import WsitoolsError

LIGHT = 240  # the brightness of glass
_FAINTEST = 0.15  # optical density, in every channel, of a pixel that counts as stained
_DARKEST = 3.5  # and of one too near black to have a hue
_MAX_PIXELS = 100_000
_MIN_PIXELS = 500
_MIN_DEGREES_APART = 1.0
# The customary target: haematoxylin and eosin as rows, and the 99th percentile of each.
TYPICAL_HUES = np.array([[0.5626, 0.7201, 0.4062], [0.2159, 0.8012, 0.5581]])
_TYPICAL_AMOUNTS = np.array([1.9705, 1.0308])
_DENSITY = -np.log((np.arange(256) + 1) / LIGHT)


@dataclass(frozen=True)
class Stain:
    """A pixel's optical densities, as a row, times `matrix` are its normalised ones."""

    matrix: np.ndarray


def estimate_macenko(tiles: np.ndarray) -> Stain:
    """From the stained pixels of uint8 N×H×W×3 tiles. Glass, however much, has no say."""
    pixels = tiles.reshape(-1, 3)
    lightest, darkest = np.searchsorted(-_DENSITY, [-_FAINTEST, -_DARKEST])
    red, green, blue = pixels.T
    brightest = np.maximum(np.maximum(red, green), blue)
    stained = np.flatnonzero((brightest < lightest) & (brightest >= darkest))
    if len(stained) < _MIN_PIXELS:
        return Stain(np.eye(3))
    density = _DENSITY[pixels[stained[:: 1 + len(stained) // _MAX_PIXELS]]]
    hues = _extreme_hues(density)
    unmix = np.linalg.pinv(hues)
    amounts = np.percentile(density @ unmix, 99, axis=0)
    if hues[0] @ hues[1] > np.cos(np.radians(_MIN_DEGREES_APART)) or amounts.min() <= 0:
        raise WsitoolsError("its colours are not those of two stains; use --stain none")
    return Stain(unmix * (_TYPICAL_AMOUNTS / amounts) @ TYPICAL_HUES)


def _extreme_hues(density: np.ndarray) -> np.ndarray:
    """The 1st and 99th percentile of direction within the pixels' plane, haematoxylin first."""
    plane = np.linalg.eigh(np.cov(density.T)).eigenvectors[:, 1:]
    points = (density @ plane) @ np.array([1, 1j])
    middle = points.mean()  # Angles are measured from here, so that they cannot wrap round.
    angles = np.angle(middle) + np.percentile(np.angle(points * middle.conjugate()), [1, 99])
    hues = np.column_stack([np.cos(angles), np.sin(angles)]) @ plane.T
    return hues[np.argsort(-hues[:, 0])]  # Haematoxylin absorbs more red.
