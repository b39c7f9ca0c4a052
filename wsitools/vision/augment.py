"""Makes a patch look as another laboratory might have stained, scanned and saved it."""

import cv2
import numpy as np

# Optical density of haematoxylin and eosin in R, G and B (Ruifrok and Johnston 2001).
_STAINS = np.array([[0.65, 0.70, 0.29], [0.07, 0.99, 0.11]])
_BASIS = np.vstack([_STAINS, np.cross(*_STAINS)])
_UNMIX = np.linalg.inv(_BASIS)
_DENSITY = -np.log((np.arange(256, dtype=np.float32) + 1) / 256)


def view(
    patch: np.ndarray, side: int, zoom: float, centre: tuple[float, float], rng: np.random.Generator
) -> np.ndarray:
    """A square of `side` pixels round `centre`: turned, mirrored, rescaled and rescanned.

    `zoom` is output pixels per patch pixel. Where the patch runs out, it is reflected.
    """
    fine = max(1, round(1 / zoom))  # warping alone would alias, so warp finely and then average
    height, width = patch.shape[:2]
    angle = rng.uniform(0, 360) if rng.random() < 0.5 else 90 * rng.integers(4)
    scale = zoom * fine * np.exp(rng.uniform(-0.25, 0.25))
    turn = cv2.getRotationMatrix2D((0, 0), float(angle), scale)[:, :2]
    turn = turn * [rng.choice([-1, 1]), 1] * np.exp(rng.uniform(-0.08, 0.08, 2))
    pivot = np.array([width, height]) * rng.uniform(0.42, 0.58, 2)
    matrix = np.column_stack([turn, np.multiply(centre, fine) - turn @ pivot])
    image = cv2.warpAffine(patch, matrix, (side * fine,) * 2, borderMode=cv2.BORDER_REFLECT_101)
    return cv2.resize(_rescan(image, rng), (side, side), interpolation=cv2.INTER_AREA)


def _rescan(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    focus = rng.random()
    if focus < 0.25:
        image = cv2.GaussianBlur(image, (0, 0), rng.uniform(0.5, 1.8))
    elif focus < 0.6:
        sharpening = rng.uniform(0.3, 1.5)
        blurred = cv2.GaussianBlur(image, (0, 0), rng.uniform(1, 2))
        image = cv2.addWeighted(image, 1 + sharpening, blurred, -sharpening, 0)
    if rng.random() < 0.3:
        _, saved = cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, int(rng.uniform(25, 90))])
        image = np.asarray(cv2.imdecode(saved, cv2.IMREAD_COLOR))
    return image


def restain(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Changes each stain's amount and hue, the contrast, and the tint of the glass."""
    density = cv2.LUT(image, _DENSITY)
    amounts = np.exp(rng.uniform(-0.55, 0.45) + rng.uniform(-0.35, 0.35, 3))
    hues = _BASIS + rng.normal(0, 0.09, (3, 3))
    mixing = _UNMIX @ (amounts[:, None] * hues)
    greyness = rng.uniform(-0.35, 0.35)
    mixing = mixing @ ((1 - greyness) * np.eye(3) + greyness / 3)
    glass = rng.uniform(-0.1, 0.08) + rng.normal(0, 0.02, 3)
    density = cv2.transform(density, np.column_stack([mixing.T, glass]))
    density = np.maximum(density, 1e-4) ** np.float32(np.exp(rng.uniform(-0.25, 0.25)))
    light = 256 * np.exp(-density) - 1
    if rng.random() < 0.3:
        light += rng.standard_normal(light.shape, np.float32) * np.float32(rng.uniform(0, 5))
    return light.clip(0, 255).round().astype(np.uint8)
