"""The tissue mask's figures in man/figures.md.

python -m tests.bench.study_mask [DATA_DIR]
"""

import csv
import math
import sys
import zipfile
from collections import defaultdict
from pathlib import Path

import numpy as np
from PIL import Image

from tests.bench.shifts import SHIFTS
from wsitools.slides.mask import tissue_mask

PATCH_PIXELS, PATCH_MICRONS = 9, 150 * 0.495
GLASS_PIXELS = 30
# None of the thumbnails states its resolution; these follow from the size of the sections.
THUMBNAILS = {"TCGA-*.jpg": 16, "deephistopath_*.png": 32, "msk_pen/*.jpg": 28}


def mosaics(data: Path) -> list[tuple[str, np.ndarray]]:
    """The patches of each region of Kather et al. (2016), side by side at the mask's scale."""
    regions = defaultdict(list)
    with (
        (data / "patches/kather2016.csv").open(newline="") as table,
        zipfile.ZipFile(data / "patches/kather2016.zip") as archive,
    ):
        for row in csv.DictReader(table):
            if row["class"] not in ("", "COMPLEX"):
                patch = Image.open(archive.open(row["file"]))
                small = patch.resize((PATCH_PIXELS, PATCH_PIXELS), Image.Resampling.BOX)
                regions[row["class"], row["region"]].append(np.array(small))
    made = []
    for (tissue, _), patches in sorted(regions.items()):
        side = max(3, math.isqrt(len(patches)))
        grid = np.resize(patches, (side, side, *patches[0].shape))
        made.append((tissue, np.hstack(np.hstack(grid))))
    return made


def shares_kept(regions: list[tuple[str, np.ndarray]], shift) -> dict[str, float]:
    kept = defaultdict(list)
    inner = slice(GLASS_PIXELS, -GLASS_PIXELS)
    for tissue, rgb in regions:
        framed = np.pad(rgb, [(GLASS_PIXELS,) * 2] * 2 + [(0, 0)], constant_values=242)
        kept[tissue].append(tissue_mask(shift(framed), PATCH_MICRONS / PATCH_PIXELS)[inner, inner])
    return {tissue: np.concatenate(masks, axis=None).mean() for tissue, masks in kept.items()}


def overlaps(images: list[tuple[np.ndarray, float]], shift) -> list[float]:
    pairs = ((tissue_mask(rgb, mpp), tissue_mask(shift(rgb), mpp)) for rgb, mpp in images)
    return [(before & after).sum() / (before | after).sum() for before, after in pairs]


def main(data: Path) -> None:
    regions = mosaics(data)
    images = [
        (np.array(Image.open(path).convert("RGB")), mpp)
        for pattern, mpp in THUMBNAILS.items()
        for path in sorted((data / "images").glob(pattern))
    ]
    print(f"{len(regions)} regions, {len(images)} thumbnails")
    for name in ("unchanged", "paler", "darker", "bluer", "pinker"):
        kept = shares_kept(regions, SHIFTS[name])
        overlap = overlaps(images, SHIFTS[name])
        shares = " ".join(f"{tissue} {share:.1%}" for tissue, share in kept.items())
        print(f"{name}: {shares}; overlap {np.median(overlap):.2f}, at worst {min(overlap):.2f}")


if __name__ == "__main__":
    main(Path(sys.argv[1] if sys.argv[1:] else "../shared/data"))
