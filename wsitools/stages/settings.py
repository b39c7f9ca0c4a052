"""The options of the stages."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

from wsitools.errors import UsageError
from wsitools.files.tables import Recipe, TileTable
from wsitools.options import DEVICE, JOBS, PRECISION, SEED, Option, require, under
from wsitools.vision.catalog import CLASSIFIER, DEFAULT_ENCODER, lab_classifier

FIRST_EDITION, LATEST_EDITION = 1, 2
EDITION = Option(
    "edition",
    int,
    "1 gives the tiles, pixels and tissue classes that wsitools 0.1 gave.",
    "N",
    default_text="that of the model, or of the tables read or added to; else $WSITOOLS_EDITION;"
    f" else {LATEST_EDITION}",
    low=FIRST_EDITION,
    high=LATEST_EDITION,
)
REGIONS = Option(
    "regions",
    Path,
    "Keep only tiles inside annotations: QuPath GeoJSON, or ASAP or Aperio XML. In DIR, each"
    " slide has a file of its own name.",
    "FILE|DIR",
    check=lambda path: require(path.is_file() or path.is_dir(), "a file or folder that exists"),
)
REGION_CLASS = Option(
    "region_class",
    str,
    "Use only the regions of these classes.",
    "NAME,...",
    default_text="all",
    is_list=True,
)
TILE_OPTIONS = under(
    "Tiling",
    Option("size", int, "A tile's side.", "PIXELS", 224, low=16, high=4096),
    Option("mpp", float, "A tile's µm/px.", "X", 0.5, positive=True),
    Option(
        "min_tissue",
        float,
        "Keep tiles with at least this share of tissue; 0 keeps all.",
        "F",
        0.25,
        low=0,
        high=1,
    ),
    Option("max_tiles", int, "Keep a seeded sample of N tiles a slide.", "N", 0, "all", low=1),
    REGIONS,
    REGION_CLASS,
    Option(
        "region_exclude",
        str,
        "Cut out the regions of these classes, as Ignore* and Exclusion are.",
        "NAME,...",
        is_list=True,
    ),
    Option(
        "assume_mpp",
        float,
        "The µm/px of slides that state none, or an implausible one.",
        positive=True,
    ),
    Option("force_mpp", float, "The µm/px of every slide, whatever it states.", positive=True),
    Option(
        "icc",
        str,
        "Apply each slide's ICC colour profile, to match an Aperio GT450 to other scanners.",
        default="ignore",
        choices=("ignore", "apply"),
    ),
    EDITION,
)
EMBED_OPTIONS = under(
    "Embedding",
    Option(
        "encoder",
        str,
        "resnet50, vgg16, inception-v3, xception, tissue (built in), a foundation model such as"
        " uni or phikon, any timm name, a timm or transformers hub id or folder, or a model file.",
        "NAME",
        DEFAULT_ENCODER,
    ),
    Option(
        "stain",
        str,
        "Normalise each slide's stain first.",
        default="none",
        choices=("none", "macenko"),
    ),
)
MIN_FOCUS = Option(
    "min_focus",
    float,
    "Give no class to tiles that are more blurred than this. Sharp tiles score about 4; 0"
    " classifies all.",
    default=1.7,
    low=0,
    high=10,
    heading=CLASSIFIER.heading,
)
TISSUEMAP_OPTIONS = CLASSIFIER, MIN_FOCUS
SLIDES = Option(
    "slides",
    Path,
    "Look under DIR for slides that have moved since their tables were made.",
    "DIR",
    check=lambda path: require(path.is_dir(), "a folder"),
    heading="Running",
)
RUN_OPTIONS = SEED, JOBS, SLIDES, DEVICE, PRECISION
STAGE_OPTIONS = *TILE_OPTIONS, *EMBED_OPTIONS, *TISSUEMAP_OPTIONS, *RUN_OPTIONS

UNSTATED: Recipe = {
    "tile": {
        "edition": FIRST_EDITION,
        "regions": False,
        "region_class": [],
        "region_exclude": [],
        "icc": "ignore",
    },
    "tissuemap": {"min_focus": 0},
}
"""What a recipe means by leaving an option out, as all that are older than the option do."""
DEFAULTS: Recipe = {
    stage: UNSTATED.get(stage, {})
    | {option.name: option.default for option in options if option.default is not None}
    for stage, options in (
        ("tile", TILE_OPTIONS),
        ("embed", EMBED_OPTIONS),
        ("tissuemap", TISSUEMAP_OPTIONS),
    )
}
"""The options that make up each stage's recipe, but see `Settings.with_defaults`."""
NETWORK_OPTION = {"embed": "encoder", "tissuemap": "classifier"}


def spelled_out(recipe: Recipe) -> Recipe:
    """A stored recipe, with the options that it leaves unstated."""
    return {stage: held and UNSTATED.get(stage, {}) | held for stage, held in recipe.items()}


def edition_of(recipe: Recipe) -> int | None:
    """None where another program laid the tiles."""
    return spelled_out(recipe).get("tile", {}).get("edition")


def refuse_shared_regions(regions: Path | bool | None, slides: int) -> None:
    if slides > 1 and isinstance(regions, Path) and not regions.is_dir():
        raise UsageError(
            f"{regions} holds one slide's regions; for several slides, give --regions a folder"
        )


@dataclass(frozen=True)
class Settings:
    """The stages' options. One that is None is taken from the input table, else `DEFAULTS`."""

    size: int | None = None
    mpp: float | None = None
    min_tissue: float | None = None
    max_tiles: int | None = None
    """0 keeps all."""
    regions: Path | bool | None = None
    """True where a recipe calls for regions, and nobody has said where they are."""
    region_class: Sequence[str] | None = None
    region_exclude: Sequence[str] | None = None
    edition: int | None = None
    usual_edition: int = LATEST_EDITION
    """For where `edition` is left out."""
    assume_mpp: float | None = None
    force_mpp: float | None = None
    icc: str | None = None
    encoder: str | None = None
    stain: str | None = None
    classifier: str | None = None
    min_focus: float | None = None
    lab_classifier: str | None = None
    """Takes the built-in classifier's place as the default."""
    seed: int = 0
    device: str | None = None
    precision: str | None = None
    float32_weights: str | None = None
    """The hash of an encoder that a followed recipe did not let run in bfloat16."""
    jobs: int | None = None
    slides: Path | None = None
    """Where to look for slides that have moved since their tables were made."""
    force: bool = False
    """Recompute a stage that was made with other options, instead of refusing."""

    @classmethod
    def of(cls, options: Mapping[str, Any]) -> "Settings":
        """From the keywords of a public function, which may hold others too."""
        own = {field.name: options[field.name] for field in fields(cls) if field.name in options}
        if edition := os.environ.get("WSITOOLS_EDITION"):
            own["usual_edition"] = EDITION.parse(edition)
        return cls(**own, lab_classifier=lab_classifier())

    def unused(self, stages: Sequence[str]) -> tuple[str, str] | None:
        """An option that was given for a stage that is not among `stages`, and that stage."""
        given = ((name, s) for s in DEFAULTS if s not in stages for name in self.given(s))
        return next(given, None)

    def given(self, stage: str) -> dict[str, Any]:
        values = {name: getattr(self, name) for name in DEFAULTS[stage]}
        return {name: value for name, value in values.items() if value is not None}

    def following(self, recipe: Recipe, origins: Mapping[str, str]) -> "Settings":
        """These settings, with whatever was left out taken from a stored recipe."""
        changes: dict[str, Any] = {}
        for stage in DEFAULTS.keys() & recipe.keys():
            stored = {
                name: recipe[stage][name] for name in DEFAULTS[stage] if name in recipe[stage]
            }
            if stage in origins:
                stored[NETWORK_OPTION[stage]] = origins[stage]
            changes |= stored | self.given(stage)
        if self.max_tiles is None and "seed" in recipe.get("tile", {}):
            changes["seed"] = recipe["tile"]["seed"]
        if "weights" in (embed := recipe.get("embed", {})) and "precision" not in embed:
            changes["float32_weights"] = embed["weights"]
        return replace(self, **changes)

    def remaking(self, table: TileTable) -> "Settings":
        """As `following`, for making the table again. Another edition has its own focus check."""
        followed = self.following(spelled_out(table.recipe), table.origins)
        if followed.edition == edition_of(table.recipe):
            return followed
        return replace(followed, min_focus=self.min_focus)

    @property
    def chosen_edition(self) -> int:
        return self.edition or self.usual_edition

    def in_edition_of(self, recipe: Recipe) -> "Settings":
        """For work that must match what `recipe` made."""
        return replace(self, usual_edition=edition_of(recipe) or self.usual_edition)

    def with_defaults(self, *stages: str) -> "Settings":
        origins = {"tissuemap": self.lab_classifier} if self.lab_classifier else {}
        defaults = DEFAULTS | {"tile": DEFAULTS["tile"] | {"edition": self.usual_edition}}
        if self.chosen_edition == FIRST_EDITION:
            defaults["tissuemap"] = DEFAULTS["tissuemap"] | UNSTATED["tissuemap"]
        return self.following({s: defaults[s] for s in stages if s in defaults}, origins)
