"""Finds the tissue on a slide's thumbnail."""

import cv2
import numpy as np

MASK_MPP = 8.0


def tissue_mask(rgb: np.ndarray, mpp: float) -> np.ndarray:
    """bool H×W for uint8 H×W×3 pixels of `mpp` µm each."""
    stain = cv2.subtract(cv2.min(rgb[..., 0], rgb[..., 2]), rgb[..., 1])
    otsu, _ = cv2.threshold(stain, 0, 255, cv2.THRESH_OTSU)
    return stain > np.clip(otsu, 4, 6)
