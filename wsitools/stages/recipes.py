"""Recipes: the options that shape each stage's result, and how two of them differ."""

import threading
from collections.abc import Iterable, Mapping
from typing import Any

from wsitools.errors import SetupError, WsitoolsError
from wsitools.files.tables import Recipe
from wsitools.options import flag, shown
from wsitools.stages.settings import NETWORK_OPTION, UNSTATED, Settings, spelled_out
from wsitools.vision.catalog import find_classifier, find_encoder
from wsitools.vision.network_files import NetworkFile

_UNSTATED = {name: value for options in UNSTATED.values() for name, value in options.items()}
_finding = threading.Lock()
"""Or two slides at once would each download and hash the weights."""


def network_file(stage: str, settings: Settings) -> NetworkFile:
    name = getattr(settings, NETWORK_OPTION[stage])
    try:
        with _finding:
            if stage == "embed":
                return find_encoder(name)
            return find_classifier(name, settings.chosen_edition)
    except SetupError:
        raise
    except WsitoolsError as error:  # Or each slide of a batch would wait for the same download.
        raise SetupError(str(error)) from error


def requested(stage: str, settings: Settings) -> dict[str, Any]:
    """The part of a stage's recipe that `settings` spell out."""
    recipe = settings.given(stage)
    if recipe.get("max_tiles"):
        recipe["seed"] = settings.seed
    if "regions" in recipe:
        recipe["regions"] = bool(recipe["regions"])
    for name in recipe.keys() & {"region_class", "region_exclude"}:
        recipe[name] = sorted({text.strip().casefold() for text in recipe[name]})
    if (option := NETWORK_OPTION.get(stage)) in recipe:
        network = network_file(stage, settings)
        recipe |= {option: network.name, "weights": network.weights}
    return recipe


def recorded(stage: str, settings: Settings) -> dict[str, Any]:
    """The recipe to store."""
    return dict(
        item for item in requested(stage, settings).items() if item not in _UNSTATED.items()
    )


def contradiction(held: Mapping[str, Any], wanted: Mapping[str, Any]) -> str | None:
    """The first option of `wanted` that `held` does not have, as "--size 256, not 224"."""
    same_weights = "weights" in wanted and held.get("weights") == wanted["weights"]
    held = {**_UNSTATED, **held} if held else {}
    for name, value in wanted.items():
        if name == "precision":  # It differs from machine to machine anyway.
            continue
        # One set of weights may go by a short name, a hub id and a folder.
        if held.get(name) == value or (same_weights and name in NETWORK_OPTION.values()):
            continue
        if name not in held:
            return f"unrecorded options, not {_spelled(name, value)}"
        if isinstance(value, bool | list):
            return f"{_spelled(name, held[name])}, not {_spelled(name, value)}"
        return f"{_spelled(name, held[name])}, not {shown(value)}"
    return None


def resolution_difference(held: float, wanted: float | None) -> str | None:
    """As `contradiction`, for the slide's µm/px, which is no part of a recipe."""
    if wanted in (None, held):
        return None
    return f"a slide resolution of {held:g} µm/px, not {wanted:g}"


def difference(made: Recipe, other: Recipe, stages: Iterable[str]) -> str | None:
    """How `made` differs from `other` in `stages`, as "--size 256, not 224"; None if it does not.

    Two samples of tiles that differ only in their seed are alike.
    """
    for stage in stages:
        held, wanted = (
            {name: value for name, value in recipe.get(stage, {}).items() if name != "seed"}
            for recipe in map(spelled_out, (made, other))
        )
        if held and not wanted:
            return f"{_spelled(*next(iter(made[stage].items())))}, not unrecorded options"
        if found := contradiction(held, wanted):
            return found
    return None


def _spelled(name: str, value: object) -> str:
    if name == "regions":
        return "--regions" if value else "the whole slide"
    if value == []:
        return f"no {flag(name)}"
    return f"{name if name == 'weights' else flag(name)} {shown(value)}"


def unlike(how: str, other: str) -> str:
    """The complaint about a table that does not belong with the table named `other`."""
    return f"does not match {other}: it was made with {how}; make all tables with the same options"
