"""Reads the config.json that timm and WSInfer publish beside a network's weights."""

import json
import re
from pathlib import Path
from typing import Any

from wsitools.errors import WsitoolsError
from wsitools.vision.blueprint import DEFAULT_MPP, Blueprint

# The names under which NCT-CRC-HE-100K describes its classes.
_ABBREVIATIONS = {
    "adipose": "ADI",
    "adipose tissue": "ADI",
    "background": "BACK",
    "debris": "DEB",
    "lymphocytes": "LYM",
    "mucus": "MUC",
    "smooth muscle": "MUS",
    "normal colon mucosa": "NORM",
    "cancer associated stroma": "STR",
    "colorectal adenocarcinoma epithelium": "TUM",
}


def read_config(path: Path) -> Blueprint:
    try:
        config = json.loads(path.read_text("utf-8-sig"))
        return _from_wsinfer(config) if "spec_version" in config else from_timm(config)
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        cause = f"no {error}" if isinstance(error, KeyError) else error
        raise WsitoolsError(
            f"{path} does not describe a timm or WSInfer model ({cause}); "
            "use a model saved in one of those layouts"
        ) from error


def from_timm(config: dict[str, Any]) -> Blueprint:
    """Its crop_pct is left out on purpose: a tile's edges are tissue too."""
    architecture = config["architecture"]
    pretrained = config.get("pretrained_cfg", config)  # older exports are flat
    channels, height, width = pretrained["input_size"]
    if channels != 3 or height != width:
        raise ValueError("its input is not a square RGB image")
    arguments = dict(config.get("model_args") or {})
    arguments.pop("num_classes", None)
    if pretrained.get("fixed_input_size"):
        arguments.setdefault("img_size", width)
    labels = config.get("label_names") or pretrained.get("label_names") or ()
    if isinstance(labels, dict):
        labels = [labels[str(index)] for index in range(len(labels))]
    return Blueprint(
        architecture,
        side=width,
        interpolation="bilinear" if pretrained.get("interpolation") == "bilinear" else "bicubic",
        mean=pretrained["mean"],
        std=pretrained["std"],
        arguments=arguments,
        classes=tuple(map(_abbreviated, labels)),
        size=config.get("patch_size_pixels", width),
        mpp=config.get("spacing_um_px", DEFAULT_MPP),
    )


def _from_wsinfer(config: dict[str, Any]) -> Blueprint:
    steps = {step["name"]: step.get("arguments") or {} for step in config["transform"]}
    if unknown := steps.keys() - {"Resize", "ToTensor", "Normalize"}:
        raise ValueError(f"its transform {min(unknown)} is not supported")
    scaling = steps.get("Normalize", {"mean": (0, 0, 0), "std": (1, 1, 1)})
    side = steps["Resize"]["size"] if "Resize" in steps else config["patch_size_pixels"]
    return Blueprint(
        config["architecture"],
        side=side[0] if isinstance(side, list) and len(set(side)) == 1 else side,
        interpolation="bilinear",
        mean=scaling["mean"],
        std=scaling["std"],
        classes=tuple(map(_abbreviated, config["class_names"])),
        size=config["patch_size_pixels"],
        mpp=config["spacing_um_px"],
    )


def _abbreviated(name: str) -> str:
    if name.upper() in _ABBREVIATIONS.values():
        return name.upper()
    return _ABBREVIATIONS.get(re.sub(r"[-_]", " ", name.lower()), name)
