"""Slides and tile tables, gathered by patient and taken through the stages that a method needs."""

import logging
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TypeVar

from threadpoolctl import threadpool_limits

from wsitools import progress
from wsitools.cohort.cohort import Patient
from wsitools.cohort.holding import Spill, left_in_file
from wsitools.cohort.patients import PatientTable, report_normal
from wsitools.errors import STOPS_THE_RUN, Failures, WsitoolsError
from wsitools.files.mapping import MAPPED_FROM_BYTES
from wsitools.files.names import FEATURE_FILE_SUFFIXES, barcode, default_patient
from wsitools.files.tables import STAGES, Recipe, TileTable
from wsitools.seeds import generator
from wsitools.slides.identity import same_slide
from wsitools.stages.areafeat import require_focus
from wsitools.stages.editions import in_edition, is_other_edition, joining
from wsitools.stages.pipeline import complete, is_complete
from wsitools.stages.pixels import locate_slide
from wsitools.stages.settings import Settings, refuse_shared_regions
from wsitools.stages.sources import SlideInput, Source, distinct, is_table, load, readable_identity
from wsitools.stages.workers import Worker
from wsitools.threads import map_ahead, usable_cores

log = logging.getLogger(__name__)

Result = TypeVar("Result")

_THREADED_FROM_BYTES = 1 << 20
_MOST_THREADS = 4
"""More would outrun most disks, and each has a few bags waiting."""


def slides_by_patient(
    found: Iterable[Source], table: PatientTable | None, failures: Failures
) -> dict[str, list[SlideInput]]:
    """In order of name, less normal tissue. Nothing is computed yet."""
    slides = [_opened(slide, failures) for slide in distinct(found, failures)]
    grouped, normal = defaultdict(list), []
    for slide in sorted(slides, key=lambda slide: slide.name):
        if (code := barcode(slide.name)) and code.normal:
            normal.append(slide.name)
        else:
            grouped[(table.patient_of if table else default_patient)(slide.name)].append(slide)
    report_normal(normal)
    return dict(sorted(grouped.items()))


def _opened(slide: SlideInput, failures: Failures) -> SlideInput:
    source, name, table = slide
    with failures.catching(source):
        if isinstance(source, Path):
            source.stat()  # Or a mistyped path would pass for a slide without a label.
            if source.suffix.lower() in FEATURE_FILE_SUFFIXES:
                return SlideInput(source, name, source)  # Opening one reads all of it.
        loaded = table or load(source)
        return SlideInput(source, loaded.name if isinstance(loaded, TileTable) else name, loaded)
    return SlideInput(source, name, None)


def _loaded(slide: SlideInput, in_place: bool = False) -> TileTable | Path:
    """A large table is opened afresh: the caller's copy would keep all that is read from it."""
    assert slide.opened is not None
    is_large = isinstance(slide.source, Path) and slide.source.stat().st_size >= MAPPED_FROM_BYTES
    return load(slide.source if is_large else slide.opened, in_place)


@dataclass
class PatientReader:
    stages: Sequence[str]
    settings: Settings
    one_slide: bool
    failures: Failures
    recipe: Recipe = field(default_factory=dict)
    """For the stages that an input lacks, where `settings` are silent."""
    origins: Mapping[str, str] = field(default_factory=dict)
    check: Callable[[TileTable | Path], None] = lambda _: None
    """Raises for an unfit input. It sees each one before the stages are run, and after."""
    keeps_all: bool = False
    """Whether the patients will all be held at once, so that their features may need the disk."""
    needs_pixels: bool = False
    """Whether each table's slide must be at hand."""

    def read(self, slides: Mapping[str, Sequence[SlideInput]]) -> Iterator[Patient]:
        """A patient with a slide that fails is left out, since a part of a bag is another bag."""
        opened = [slide.opened for theirs in slides.values() for slide in theirs]
        refuse_shared_regions(self.settings.regions, len(opened))
        self.settings = joining(opened, self.settings)
        self._spill = Spill() if self.keeps_all and "embed" in self.stages else None
        if self._spill:
            slides = self._checked_ahead(slides, self._spill)
        with Worker() as self.worker, progress.task("patients", len(slides)) as advance:
            for name, theirs in slides.items():
                if patient := self._patient(name, theirs):
                    yield patient
                elif len(theirs) > 1:
                    log.warning("left out patient %s, one of whose slides failed", name)
                advance()

    def apply(
        self, work: Callable[[Patient], Result], slides: Mapping[str, Sequence[SlideInput]]
    ) -> Iterator[Result]:
        """`work` on each patient that `read` gives; on several at once if all have large tables.

        A raw slide takes every core as it is, and the result of one should not wait for the next.
        """
        every = [slide.source for theirs in slides.values() for slide in theirs if slide.opened]
        sizes = [each.stat().st_size for each in every if isinstance(each, Path) and is_table(each)]
        are_large = len(sizes) == len(every) and sum(sizes) > _THREADED_FROM_BYTES * len(slides)
        if not (are_large and "embed" in self.stages):
            yield from map(work, self.read(slides))
            return
        with threadpool_limits(1, "blas"):
            yield from map_ahead(work, self.read(slides), self._threads)

    @property
    def _threads(self) -> int:
        return min(self.settings.jobs or usable_cores(), _MOST_THREADS)

    def _checked_ahead(
        self, slides: Mapping[str, Sequence[SlideInput]], spill: Spill
    ) -> dict[str, list[SlideInput]]:
        """Checks and hashes the tables in threads. Faults are left to be told in their turn."""

        def loaded(slide: SlideInput) -> SlideInput:  # Not in a thread: `torch.load` sets globals.
            with suppress(WsitoolsError, OSError):
                return slide._replace(opened=slide.opened and _loaded(slide, in_place=True))
            return slide

        def checked(slide: SlideInput) -> SlideInput:
            source, _, table = slide
            if isinstance(source, Path) and isinstance(table, TileTable):
                try:
                    table = left_in_file(table)
                    _ = table.identity
                    return slide._replace(opened=spill.held(table))
                except STOPS_THE_RUN:
                    raise
                except WsitoolsError:
                    return slide._replace(opened=source)
            return slide

        every = [slide for theirs in slides.values() for slide in theirs]
        ready: deque[SlideInput] = deque()
        with progress.task("tables", len(every)) as advance:
            for slide in map_ahead(checked, map(loaded, every), self._threads):
                ready.append(slide)
                advance()
        return {name: [ready.popleft() for _ in theirs] for name, theirs in slides.items()}

    def _patient(self, name: str, slides: Sequence[SlideInput]) -> Patient | None:
        order = list(range(len(slides)))
        if self.one_slide:
            order = generator(self.settings.seed, "one slide", name).permutation(order).tolist()
        tables: dict[str, TileTable] = {}
        undrawn = set()
        for slide in (slides[position] for position in order):
            if self.one_slide and tables:
                undrawn.add(readable_identity(slide.opened) if slide.opened else None)
            elif (table := self._table(slide)) is None:
                return None
            elif any(same_slide(identity, table.identity) for identity in tables):
                continue
            elif any(other.name == table.name for other in tables.values()):
                clash = f"is one of two different slides named {table.name}; give only one"
                self.failures.add(slide.source, clash)
                return None
            elif len(table):
                tables[table.identity] = table
        ordered = [tables[identity] for identity in sorted(tables)]
        return Patient(name, ordered, fingerprints=frozenset(filter(None, {*tables, *undrawn})))

    def _table(self, slide: SlideInput) -> TileTable | None:
        if slide.opened is None:
            return None
        with self.failures.catching(slide.source):
            loaded = load(slide.opened) if self._spill else _loaded(slide)
            table = self._completed(slide.source, loaded)
            log.info("%s: %d tiles", slide.source, len(table))
            return self._spill.held(table) if self._spill and table is not slide.opened else table
        return None

    def _completed(self, source: Source, loaded: TileTable | Path) -> TileTable:
        edition = self.recipe.get("tile", {}).get("edition")
        if isinstance(loaded, TileTable) and is_other_edition(loaded, edition):
            remake = partial(
                in_edition, edition=edition, stages=self.stages, settings=self.settings
            )
            source = loaded = self.worker.run(remake, source)
        self.check(loaded)
        # Features without coordinates have been tiled too, and cannot be tiled again.
        held = ("tile", *loaded.stages) if isinstance(loaded, TileTable) else ()
        lacking = {s: self.recipe[s] for s in self.stages if s in self.recipe and s not in held}
        settings = self.settings.following(lacking, self.origins)
        if isinstance(loaded, TileTable) and is_complete(loaded, self.stages, settings):
            table = loaded
        else:
            work = partial(complete, stages=self.stages, settings=settings)
            table = self.worker.run(work, source)
            self.check(table)
        # Damage shows when a column is first used, and should fail this input alone.
        for stage in set(self.stages).intersection(table.stages):
            table.stored(STAGES[stage].columns[0])
        _ = table.identity
        if "tissuemap" in self.stages:
            require_focus(table)
        if self.needs_pixels and len(table):
            locate_slide(table, self.settings.slides)
        return table
