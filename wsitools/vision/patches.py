"""Labelled patches on disk: `CLASS/patch.png`, or `CLASS/SLIDE/patch.png` if slides are known."""

import hashlib
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from wsitools.errors import UsageError, WsitoolsError

IMAGE_SUFFIXES = {".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".webp"}


@dataclass(frozen=True)
class Patch:
    path: Path
    tissue: str
    slide: str  # empty for a patch that lies directly in its class's folder

    def pixels(self) -> np.ndarray:
        """uint8 H×W×3, with transparent parts as glass."""
        try:
            with Image.open(self.path) as image:
                if image.mode.startswith(("I", "F")):
                    raise ValueError("more than 8 bits a channel")
                if image.mode == "RGB":
                    return np.array(image)
                glass = Image.new("RGBA", image.size, "white")
                return np.array(Image.alpha_composite(glass, image.convert("RGBA")).convert("RGB"))
        except (OSError, ValueError, Image.DecompressionBombError) as error:
            raise WsitoolsError(
                f"{self.path}: not a readable 8-bit image ({error}); replace or remove it"
            ) from error


def find_patches(folder: Path) -> list[Patch]:
    if not folder.is_dir():
        raise WsitoolsError(f"{folder}: no such folder; give one that holds a folder per class")
    patches = []
    for class_folder in sorted(folder.glob("[!.]*/")):
        for path in sorted(class_folder.rglob("*")):
            parts = path.relative_to(class_folder).parts
            hidden = any(part.startswith(".") for part in parts)
            if path.suffix.lower() in IMAGE_SUFFIXES and not hidden:
                patches.append(Patch(path, class_folder.name, parts[0] if parts[1:] else ""))
    if not patches:
        raise WsitoolsError(f"{folder}: no patches; arrange them as {folder}/CLASS/patch.png")
    return patches


def split_by_slide(
    patches: list[Patch], slides: Collection[str]
) -> tuple[list[Patch], list[Patch]]:
    """The patches of these slides, and the rest."""
    if missing := sorted(set(slides) - {patch.slide for patch in patches}):
        raise UsageError(
            f"no patches of slide {', '.join(missing)}; a slide's patches go in CLASS/SLIDE/"
        )
    return (
        [patch for patch in patches if patch.slide in slides],
        [patch for patch in patches if patch.slide not in slides],
    )


def fingerprints(patches: Iterable[Patch]) -> np.ndarray:
    """A number for each file's content, by which a classifier knows the patches that trained it."""
    digests = b"".join(hashlib.sha256(patch.path.read_bytes()).digest()[:8] for patch in patches)
    return np.frombuffer(digests, "<u8")
