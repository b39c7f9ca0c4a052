"""The one function that runs whichever stages an input lacks."""

from collections.abc import Collection, Iterator
from pathlib import Path

from wsitools.errors import WsitoolsError
from wsitools.files.tables import TileTable
from wsitools.slides.resolution import chosen_mpp
from wsitools.stages.embed import Embedding
from wsitools.stages.network_stage import with_stages
from wsitools.stages.recipes import contradiction, requested, resolution_difference
from wsitools.stages.settings import Settings
from wsitools.stages.sources import Source, load
from wsitools.stages.tile import is_redrawn, tile_again, tile_slide
from wsitools.stages.tissuemap import TissueMapping

_AFTER_TILING = {"embed": Embedding, "tissuemap": TissueMapping}


def conflicts(
    table: TileTable, stages: Collection[str], settings: Settings
) -> Iterator[tuple[str, str]]:
    """Each stage that the table holds and `settings` contradict, and how."""
    settings = settings.in_edition_of(table.recipe)
    if (slide := table.slide) and (settings.assume_mpp or settings.force_mpp):
        mpp = chosen_mpp(slide.stated_mpp, settings.assume_mpp, settings.force_mpp)
        if how := resolution_difference(slide.mpp, mpp):
            yield "tile", how
    for stage in ("tile", *_AFTER_TILING):
        if stage == "tile" or (stage in stages and stage in table.stages):
            how = contradiction(table.recipe.get(stage, {}), requested(stage, settings))
            if how:
                yield stage, how
            elif stage == "tile" and is_redrawn(table, settings):
                yield stage, f"other regions than {settings.regions} holds now"


def stale_stages(table: TileTable, stages: Collection[str], settings: Settings) -> set[str]:
    """The stages of an input table that contradict `settings`: an error, unless they `force`."""
    stale = dict(conflicts(table, stages, settings))
    if stale and not settings.force:
        how = next(iter(stale.values()))
        raise WsitoolsError(f"was made with {how}; leave the option out, or make the table again")
    return set(stale)


def missing_stages(table: TileTable, stages: Collection[str]) -> set[str]:
    return {stage for stage in _AFTER_TILING if stage in stages and stage not in table.stages}


def is_complete(table: TileTable, stages: Collection[str], settings: Settings) -> bool:
    """Whether `complete` has nothing to compute or to refuse."""
    return not missing_stages(table, stages) and not any(conflicts(table, stages, settings))


def complete(source: Source, stages: Collection[str], settings: Settings) -> TileTable:
    """The table of `source` with `stages`, from "tile", "embed" and "tissuemap"."""
    table = load(source)
    if isinstance(table, Path):
        table = tile_slide(table, settings)
    settings = settings.in_edition_of(table.recipe)
    stale = stale_stages(table, stages, settings)
    if stale:
        settings = settings.remaking(table)
    if "tile" in stale:
        table = tile_again(table, settings)
    due = stale | missing_stages(table, stages)
    begun = [begin(table, settings) for stage, begin in _AFTER_TILING.items() if stage in due]
    return with_stages(table, begun, settings)
