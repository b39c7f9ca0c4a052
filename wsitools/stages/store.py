"""Tables on disk: skipping what is done, and merging what is new without losing anything."""

import logging
from collections.abc import Collection
from contextlib import nullcontext
from dataclasses import replace
from itertools import chain
from pathlib import Path

import numpy as np

from wsitools.errors import WsitoolsError
from wsitools.files.atomic import atomic_write, claim
from wsitools.files.names import slide_name
from wsitools.files.tables import STAGES, TileTable, read_table, write_table
from wsitools.slides.identity import same_slide, slide_identity, slide_place
from wsitools.slides.resolution import chosen_mpp
from wsitools.stages.editions import as_for_folder, edition_table, joining
from wsitools.stages.overlap import closed_on_exit, uninterrupted
from wsitools.stages.pipeline import complete, conflicts, missing_stages, stale_stages
from wsitools.stages.pixels import is_slide
from wsitools.stages.recipes import contradiction, resolution_difference
from wsitools.stages.settings import DEFAULTS, Settings, spelled_out
from wsitools.stages.sources import Source

_STAGE_MADE = {column for stage in STAGES.values() for column in stage.columns}

log = logging.getLogger(__name__)


def table_path(folder: Path, source: TileTable | Path) -> Path:
    name = slide_name(source) if isinstance(source, Path) else source.name
    if not name or Path(name).name != name:
        raise WsitoolsError(f"{name!r} cannot be a file's name; rename the slide")
    return folder / f"{name}.npz"


def complete_into(
    output: Path, source: Source, stages: Collection[str], settings: Settings, wait: bool = True
) -> None:
    """Make `output` hold `stages` of `source`, computing only what neither has.

    Without `wait`, raises `Busy` if another process is at work on the same stages.
    """
    loaded = as_for_folder(source, output.parent, settings)
    if _Update(output, loaded, stages, settings).is_done:
        log.info("%s: already done", output)
        return
    with closed_on_exit() as claims:
        for stage in sorted(stages):
            with nullcontext() if wait else uninterrupted:
                claims.enter_context(claim(output, stage, wait))
        # Looked at again, since whoever held the claim may have done the work.
        update = _Update(output, loaded, stages, settings)
        if update.is_done:
            log.info("%s: already done", output)
            return
        table = complete(update.start, stages, update.settings)
        save(table, output, _changed(table, update.held), settings.force)
        log.info("%s: %d tiles", output, len(table))


def save(table: TileTable, output: Path, stages: Collection[str], force: bool) -> None:
    """Write `table`, or merge it into the table of its slide at `output`.

    `stages` are those to be written; `force` lets them replace ones made with other options.
    """
    with uninterrupted, atomic_write(output) as stream:
        held = _held(output, table.identity, _slide_path(table), force)
        write_table(stream, _merged(held, table, stages, force, output) if held else table)


class _Update:
    """What `output` holds of a slide, where work on it would start, and with what settings."""

    def __init__(
        self, output: Path, source: TileTable | Path, stages: Collection[str], settings: Settings
    ) -> None:
        self.start = source
        if isinstance(source, Path):
            self.held = _held(output, slide_identity(source), slide_place(source), settings.force)
        else:
            self.held = _held(output, source.identity, _slide_path(source), settings.force)
        beside = edition_table(output.parent) if isinstance(source, Path) else ()
        settings = joining(chain([source, self.held], beside), settings)
        # What the input leaves open is the default, whatever the output was made with.
        left_open = (s for s in DEFAULTS if isinstance(source, Path) or s not in source.stages)
        self.settings = settings.with_defaults(*(s for s in left_open if s != "tile"))
        if isinstance(source, Path):
            self.settings = self.settings.with_defaults("tile")
            if self.held and _has_resolution(self.held, settings, output):
                self.start = _relocated(self.held, source)
        else:
            stale_stages(source, stages, settings)  # Blames the input before the output.
            if self.held:
                self.start = _merged(self.held, source, source.stages, settings.force, output)
        self.is_done = self.start is self.held and not missing_stages(self.held, stages)
        if isinstance(self.start, TileTable):
            for stage, how in conflicts(self.start, stages, self.settings):
                if not settings.force:
                    raise _made_otherwise(output, self.start, stage, how)
                self.is_done = False


def _slide_path(table: TileTable) -> str | None:
    return table.slide.path if table.slide else None


def _made_otherwise(output: Path, held: TileTable, stage: str, how: str) -> WsitoolsError:
    lost = ", ".join(STAGES[name].columns[0] for name in held.lost_with(stage))
    return WsitoolsError(
        f"{output} already exists and was made with {how}; "
        f"use the same options, or give --force to replace its {lost}"
    )


def _has_resolution(held: TileTable, settings: Settings, output: Path) -> bool:
    """Whether the table has the resolution that its slide would be given now."""
    assert held.slide is not None
    mpp = chosen_mpp(held.slide.stated_mpp, settings.assume_mpp, settings.force_mpp)
    how = resolution_difference(held.slide.mpp, mpp)
    if how and not settings.force:
        raise _made_otherwise(output, held, "tile", how)
    return how is None


def _held(output: Path, identity: str, slide_path: str | None, force: bool) -> TileTable | None:
    """The table of this slide at `output`; None if there is nothing there that must be kept."""
    if not output.is_file() or output.stat().st_size == 0:
        return None
    if slide_path and Path(slide_path).resolve() == output.resolve():
        raise WsitoolsError("is the output too; write its table to another file")
    try:
        held = read_table(output)
        if same_slide(held.identity, identity):
            return held
    except WsitoolsError as error:
        if force:
            return None
        raise WsitoolsError(
            f"{output} was not overwritten (--force replaces it): {error}"
        ) from error
    here = slide_path and slide_path == _slide_path(held) and Path(slide_path).exists()
    if here and same_slide(slide_identity(Path(str(slide_path))), identity):
        log.info("%s: its slide has been replaced", output)
    elif not force:
        whose = f"another slide, from {held.slide.path}" if held.slide else "another slide"
        raise WsitoolsError(f"{output} is the table of {whose}; rename one, or pass --force")
    return None


def _relocated(held: TileTable, path: Path) -> TileTable:
    assert held.slide is not None
    recorded = held.slide.path
    in_place = recorded == slide_place(path) or is_slide(Path(recorded), held.slide)
    if in_place and held.name == slide_name(path):
        return held
    return replace(held, name=slide_name(path), slide=replace(held.slide, path=slide_place(path)))


def _changed(table: TileTable, before: TileTable | None) -> list[str]:
    return [s for s in table.stages if not (before and _same_stage(table, before, s))]


def _same_stage(one: TileTable, other: TileTable, stage: str) -> bool:
    return (
        stage in other.stages
        and _tiling_difference(one, other) is None
        and _stage_difference(one, other, stage) is None
        and all(_stage_difference(one, other, s) is None for s in one.needs(stage))
        and (not STAGES[stage].by_patient or one.details.get(stage) == other.details.get(stage))
    )


def _stage_difference(held: TileTable, new: TileTable, stage: str) -> str | None:
    return contradiction(held.recipe.get(stage, {}), spelled_out(new.recipe).get(stage, {}))


def _tiling_difference(held: TileTable, new: TileTable) -> str | None:
    if held.slide and new.slide and (how := resolution_difference(held.slide.mpp, new.slide.mpp)):
        return how
    if how := _stage_difference(held, new, "tile"):
        return how
    # Rows are joined by position here, and another release's mask may have kept other tiles.
    if "coords" in held and "coords" in new and not np.array_equal(held["coords"], new["coords"]):
        return "other tiles"
    return None


def _merged(
    held: TileTable, new: TileTable, stages: Collection[str], force: bool, output: Path
) -> TileTable:
    """`held` with `stages` of `new` and whatever else it lacks; itself if nothing is new."""
    if how := _tiling_difference(held, new):
        if not force:
            raise _made_otherwise(output, held, "tile", how)
        return new
    wanted = {*stages, *(above for stage in stages for above in new.needs(stage))}
    merged = held
    for stage in new.stages:
        if stage not in wanted or _same_stage(new, merged, stage):
            continue
        if stage in merged.stages and not force and (how := _stage_difference(merged, new, stage)):
            raise _made_otherwise(output, merged, stage, how)
        columns = {column: new[column] for column in STAGES[stage].columns if column in new}
        merged = merged.with_stage(
            stage, columns, new.recipe.get(stage, {}), new.details.get(stage)
        )
    if others := {c: new[c] for c in new.arrays if c not in held and c not in _STAGE_MADE}:
        merged = replace(merged, arrays={**merged.arrays, **others})
    moved = (
        held.slide and held.slide != new.slide and not is_slide(Path(held.slide.path), held.slide)
    )
    if moved or held.name != new.name:
        merged = replace(merged, name=new.name, slide=new.slide)
    return merged
