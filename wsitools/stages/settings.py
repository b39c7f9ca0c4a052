"""What the user asked of the stages."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from wsitools.files.tables import Recipe
from wsitools.vision.catalog import DEFAULT_CLASSIFIER, DEFAULT_ENCODER

DEFAULTS: Recipe = {
    "tile": {"size": 224, "mpp": 0.5, "min_tissue": 0.25, "max_tiles": 0},
    "embed": {"encoder": DEFAULT_ENCODER, "stain": "none"},
    "tissuemap": {"classifier": DEFAULT_CLASSIFIER},
}
NETWORK_SETTING = {"embed": "encoder", "tissuemap": "classifier"}


@dataclass(frozen=True)
class Settings:
    """None means left out: taken from the input table, else from `DEFAULTS`."""

    size: int | None = None
    mpp: float | None = None
    min_tissue: float | None = None
    max_tiles: int | None = None
    """0 keeps all."""
    assume_mpp: float | None = None
    force_mpp: float | None = None
    encoder: str | None = None
    stain: str | None = None
    classifier: str | None = None
    lab_classifier: str | None = None
    """Takes the built-in classifier's place as the default."""
    seed: int = 0
    device: str | None = None
    precision: str | None = None
    jobs: int | None = None
    slides: Path | None = None
    """Where to look for slides that have moved since their tables were made."""
    force: bool = False
    """Recompute a stage that was made with other settings, instead of refusing."""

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
                stored[NETWORK_SETTING[stage]] = origins[stage]
            changes |= stored | self.given(stage)
        if self.max_tiles is None and "seed" in recipe.get("tile", {}):
            changes["seed"] = recipe["tile"]["seed"]
        return replace(self, **changes)

    def with_defaults(self, *stages: str) -> "Settings":
        origins = {"tissuemap": self.lab_classifier} if self.lab_classifier else {}
        return self.following({s: DEFAULTS[s] for s in stages if s in DEFAULTS}, origins)
