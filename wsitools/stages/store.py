"""Tables on disk: skipping what is done, and merging what is new without losing anything."""

import logging
from collections.abc import Collection
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import numpy as np

from wsitools.errors import WsitoolsError
from wsitools.files.atomic import atomic_write, claim
from wsitools.files.names import slide_name
from wsitools.files.tables import STAGE_COLUMNS, TileTable, read_table, write_table
from wsitools.slides.identity import slide_identity
from wsitools.slides.resolution import chosen_mpp
from wsitools.stages.pipeline import Input, complete, conflicts, is_complete, load
from wsitools.stages.recipes import contradiction
from wsitools.stages.settings import DEFAULTS, Settings

_UPSTREAM = {"cluster": ("embed",), "score": ("embed",)}
_BY_PATIENT = ("cluster", "score")  # These change when the patient gains a slide.

log = logging.getLogger(__name__)


def table_path(folder: Path, source: TileTable | Path) -> Path:
    name = slide_name(source) if isinstance(source, Path) else source.name
    if not name or Path(name).name != name:
        raise WsitoolsError(f"{name!r} cannot be a file's name; rename the slide")
    return folder / f"{name}.npz"


def complete_into(
    output: Path, source: Input, stages: Collection[str], settings: Settings, wait: bool = True
) -> None:
    """Make `output` hold `stages` of `source`, computing only what neither has.

    Without `wait`, raises `Busy` if another process is at work on the same stages.
    """
    loaded = load(source)
    if _Update(output, loaded, stages, settings).is_done():
        log.info("%s: already done", output)
        return
    with ExitStack() as claims:
        for stage in sorted(stages):
            claims.enter_context(claim(output, stage, wait))
        # Looked at again, since whoever held the claim may have done the work.
        update = _Update(output, loaded, stages, settings)
        if update.is_done():
            log.info("%s: already done", output)
            return
        table = complete(update.start, stages, update.settings)
        save(table, output, _changed(table, update.held), settings.force)
        log.info("%s: %d tiles", output, len(table))


def save(table: TileTable, output: Path, stages: Collection[str], force: bool) -> None:
    """Write `table`, or merge it into the table of its slide at `output`.

    `stages` are those to be written; `force` lets them replace ones made with other settings.
    """
    with atomic_write(output) as stream:
        held = _held(output, table.identity, _slide_path(table), force)
        write_table(stream, _merged(held, table, stages, force, output) if held else table)


class _Update:
    """What `output` holds of a slide, where work on it would start, and with what settings."""

    def __init__(
        self, output: Path, source: TileTable | Path, stages: Collection[str], settings: Settings
    ) -> None:
        self._stages, self.start = stages, source
        # What the input does not settle is the default, whatever the output was made with.
        unsettled = (s for s in DEFAULTS if isinstance(source, Path) or s not in source.stages)
        self.settings = settings.with_defaults(*(s for s in unsettled if s != "tile"))
        if isinstance(source, Path):
            self.settings = self.settings.with_defaults("tile")
            self.held = _held(
                output, slide_identity(source), str(source.absolute()), settings.force
            )
            if self.held and _has_resolution(self.held, settings, output):
                self.start = _relocated(self.held, source)
        else:
            self.held = _held(output, source.identity, _slide_path(source), settings.force)
            if not settings.force:
                complete(source, set(stages) & set(source.stages), settings)  # Only checks.
            if self.held:
                self.start = _merged(self.held, source, source.stages, settings.force, output)
        if isinstance(self.start, TileTable) and not settings.force:
            for _, how in conflicts(self.start, stages, self.settings):
                raise _other_settings(output, how)

    def is_done(self) -> bool:
        return self.start is self.held and is_complete(self.held, self._stages, self.settings)


def _slide_path(table: TileTable) -> str | None:
    return table.slide.path if table.slide else None


def _other_settings(output: Path, how: str) -> WsitoolsError:
    return WsitoolsError(f"{output} was made with {how}, and is kept; replace it with --force")


def _has_resolution(held: TileTable, settings: Settings, output: Path) -> bool:
    """Whether the table has the resolution that its slide would be given now."""
    assert held.slide is not None
    mpp = chosen_mpp(held.slide.stated_mpp, settings.assume_mpp, settings.force_mpp)
    if mpp in (None, held.slide.mpp):
        return True
    if not settings.force:
        raise _other_settings(
            output, f"a slide resolution of {held.slide.mpp:g} µm/px, not {mpp:g}"
        )
    return False


def _held(output: Path, identity: str, slide_path: str | None, force: bool) -> TileTable | None:
    """The table of this slide at `output`; None if there is nothing there that must be kept."""
    if not output.is_file() or output.stat().st_size == 0:
        return None
    if slide_path and Path(slide_path).resolve() == output.resolve():
        raise WsitoolsError("is the output too; write its table to another file")
    try:
        held = read_table(output)
        if held.identity == identity:
            return held
    except WsitoolsError as error:
        if force:
            return None
        raise WsitoolsError(f"{output} is kept (replace it with --force): {error}") from error
    rescanned = held.slide and slide_path and _same_place(held.slide.path, slide_path)
    if rescanned:
        log.info("%s: its slide has been replaced", output)
    elif not force:
        whose = f"another slide, {held.slide.path}" if held.slide else "another slide"
        raise WsitoolsError(f"{output} is the table of {whose}; rename one, or pass --force")
    return None


def _same_place(one: str, other: str) -> bool:
    """Folders are followed through links; a link to a slide may have been pointed elsewhere."""
    first, second = Path(one), Path(other)
    return first.name == second.name and first.parent.resolve() == second.parent.resolve()


def _relocated(held: TileTable, path: Path) -> TileTable:
    assert held.slide is not None
    if held.name == slide_name(path) and Path(held.slide.path).exists():
        return held
    return replace(
        held, name=slide_name(path), slide=replace(held.slide, path=str(path.absolute()))
    )


def _changed(table: TileTable, before: TileTable | None) -> list[str]:
    return [s for s in table.stages if not (before and _same_stage(table, before, s))]


def _same_stage(one: TileTable, other: TileTable, stage: str) -> bool:
    return (
        stage in other.stages
        and _tiling_difference(one, other) is None
        and _stage_difference(one, other, stage) is None
        and all(_stage_difference(one, other, s) is None for s in _UPSTREAM.get(stage, ()))
        and (stage not in _BY_PATIENT or one.details.get(stage) == other.details.get(stage))
    )


def _stage_difference(held: TileTable, new: TileTable, stage: str) -> str | None:
    return contradiction(held.recipe.get(stage, {}), new.recipe.get(stage, {}))


def _tiling_difference(held: TileTable, new: TileTable) -> str | None:
    if held.slide and new.slide and held.slide.mpp != new.slide.mpp:
        return f"a slide resolution of {held.slide.mpp:g} µm/px, not {new.slide.mpp:g}"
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
            raise _other_settings(output, how)
        return new
    wanted = {*stages, *(above for stage in stages for above in _UPSTREAM.get(stage, ()))}
    merged = held
    for stage in new.stages:
        if stage not in wanted or _same_stage(new, merged, stage):
            continue
        if stage in merged.stages and not force and (how := _stage_difference(merged, new, stage)):
            raise _other_settings(output, how)
        columns = {column: new[column] for column in STAGE_COLUMNS[stage] if column in new}
        merged = merged.with_stage(
            stage, columns, new.recipe.get(stage, {}), new.details.get(stage)
        )
    moved = held.slide and held.slide != new.slide and not Path(held.slide.path).exists()
    if moved or held.name != new.name:
        merged = replace(merged, name=new.name, slide=new.slide)
    return merged
