"""Options that several commands share. A dataclass is a group of them."""

import math
import os
import re
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from wsitools.stages.settings import DEFAULTS, Settings


def names(text: str | None) -> list[str]:
    """A list with commas between, less repeats."""
    return list(dict.fromkeys(filter(None, map(str.strip, (text or "").split(",")))))


def positive(value: float | None) -> float | None:
    if value is not None and not 0 < value < math.inf:
        raise typer.BadParameter("it must be a number above 0")
    return value


def _share(value: float | None) -> float | None:
    if value is not None and not 0 <= value <= 1:
        raise typer.BadParameter("it must be from 0 to 1")
    return value


def _device(name: str | None) -> str | None:
    if name is not None and not re.fullmatch(r"cpu|cuda(:\d+)?", name):
        raise typer.BadParameter("it must be cpu, cuda or cuda:N")
    return name


def _file(text: str) -> Path:
    if text.endswith(os.sep):
        raise typer.BadParameter("this command writes one file, not a folder")
    return Path(text)


def _option(panel: str, metavar: str | None, text: str, **more: Any) -> Any:
    return typer.Option(metavar=metavar, help=text, rich_help_panel=panel, **more)


def _setting(stage: str, name: str, metavar: str | None, text: str, **more: Any) -> Any:
    panel = {"tile": "Tiling", "embed": "Embedding", "tissuemap": "Tissue classes"}[stage]
    return _option(panel, metavar, text, show_default=str(DEFAULTS[stage][name]), **more)


Inputs = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="INPUT",
        help="Slides, tile tables or folders of them. With none, or -, standard input holds one "
        "NPZ, or paths, one a line.",
    ),
]
Output = Annotated[
    Path | None,
    typer.Option(
        "-o", "--output", metavar="FILE", help="Write here, whole or not at all.", parser=_file
    ),
]
Clusters = Annotated[
    int | None,
    typer.Option("-k", metavar="N", min=1, max=1000, help="Clusters a patient.", show_default="10"),
]
Algorithm = Annotated[
    Literal["kmeans", "spectral"] | None,
    typer.Option(help="How to cluster.", show_default="kmeans"),
]


@dataclass(frozen=True)
class TileOptions:
    size: Annotated[
        int | None, _setting("tile", "size", "PIXELS", "A tile's side.", min=16, max=4096)
    ] = None
    mpp: Annotated[
        float | None, _setting("tile", "mpp", "X", "A tile's µm/px.", callback=positive)
    ] = None
    min_tissue: Annotated[
        float | None,
        _setting(
            "tile",
            "min_tissue",
            "F",
            "Keep tiles with at least this share of tissue; 0 keeps all.",
            callback=_share,
        ),
    ] = None
    max_tiles: Annotated[
        int | None, _option("Tiling", "N", "Keep a seeded sample of N tiles a slide.", min=1)
    ] = None
    assume_mpp: Annotated[
        float | None,
        _option(
            "Tiling",
            "X",
            "The µm/px of slides that state none, or an implausible one.",
            callback=positive,
        ),
    ] = None
    force_mpp: Annotated[
        float | None,
        _option("Tiling", "X", "The µm/px of every slide, whatever it states.", callback=positive),
    ] = None


@dataclass(frozen=True)
class EmbedOptions:
    encoder: Annotated[
        str | None,
        _setting(
            "embed",
            "encoder",
            "NAME",
            "resnet50, vgg16, inception-v3, xception, tissue (built in), a foundation model such "
            "as uni, any timm name or hf-hub: id, or a local folder or model file.",
        ),
    ] = None
    stain: Annotated[
        Literal["none", "macenko"] | None,
        _setting("embed", "stain", None, "Normalise each slide's stain first."),
    ] = None


@dataclass(frozen=True)
class TissueOptions:
    classifier: Annotated[
        str | None,
        _option(
            "Tissue classes",
            "NAME|FILE",
            "builtin, kather100k, a file from 'classifier train', or a hub id or folder in timm's "
            "or WSInfer's layout.",
            show_default="$WSITOOLS_CLASSIFIER, else builtin",
        ),
    ] = None


Seed = Annotated[int, _option("Running", "N", "Fixes all randomness.", min=0)]
_Jobs = Annotated[
    int | None,
    _option("Running", "N", "Threads.", min=1, max=1024, show_default="the usable cores"),
]


@dataclass(frozen=True)
class SlideOptions:
    seed: Seed = 0
    jobs: _Jobs = None
    slides: Annotated[
        Path | None,
        _option(
            "Running",
            "DIR",
            "Look under DIR for slides that have moved since their tables were made.",
            exists=True,
            file_okay=False,
        ),
    ] = None


@dataclass(frozen=True)
class ComputeOptions:
    jobs: _Jobs = None
    device: Annotated[
        str | None,
        _option(
            "Running",
            "NAME",
            "cpu, cuda or cuda:N.",
            callback=_device,
            show_default="cuda where there is one",
        ),
    ] = None
    precision: Annotated[
        Literal["auto", "float32", "bfloat16", "float16"] | None,
        _option("Running", None, "The number type that networks run in.", show_default="auto"),
    ] = None


@dataclass(frozen=True)
class RunOptions(ComputeOptions, SlideOptions):
    pass


def settings(*groups: Any, force: bool = False) -> Settings:
    """The settings that option groups spell out. Each field of a group is one of `Settings`."""
    values = {field.name: getattr(group, field.name) for group in groups for field in fields(group)}
    lab_classifier = os.environ.get("WSITOOLS_CLASSIFIER") or None
    return Settings(**values, lab_classifier=lab_classifier, force=force)
