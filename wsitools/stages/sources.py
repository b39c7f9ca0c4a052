"""From what a caller names, such as paths, folders and DataFrames, to single inputs."""

import io
import os
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from wsitools.errors import Failures, NoInput, UsageError, WsitoolsError
from wsitools.files.grids import dataframe_grid
from wsitools.files.names import (
    FEATURE_FILE_SUFFIXES,
    SLIDE_SUFFIXES,
    TABLE_SUFFIXES,
    is_sheet_name,
    slide_name,
)
from wsitools.files.npz import ZIP_MAGIC
from wsitools.files.sheets import DATAFRAME, STANDARD_INPUT, Sheet, is_dataframe
from wsitools.files.tables import TileTable, read_table
from wsitools.slides.companions import each_series_once, is_series_folder, slides_in
from wsitools.slides.identity import same_slide, slide_identity
from wsitools.stages.settings import spelled_out

if TYPE_CHECKING:
    from pandas import DataFrame


class Piped(bytes):
    """The whole of an NPZ or a sheet that came through standard input or another pipe."""

    def __str__(self) -> str:
        return STANDARD_INPUT


Source = Path | Piped | TileTable
OneInput: TypeAlias = "str | os.PathLike[str] | TileTable | DataFrame | Piped"
Inputs: TypeAlias = "OneInput | Iterable[OneInput]"


class SlideInput(NamedTuple):
    source: Source
    name: str
    opened: TileTable | Path | None
    """Its table, or the path of a slide; None if it has not been opened, or cannot be."""


def is_table(path: Path) -> bool:
    if path.suffix.lower() in TABLE_SUFFIXES:
        return True
    if not path.is_file():
        return False
    with path.open("rb") as stream:
        return stream.read(len(ZIP_MAGIC)) == ZIP_MAGIC


def load(source: Source, in_place: bool = False) -> TileTable | Path:
    """The table that `source` is or holds, or else the path of a slide.

    `in_place` is for a table that no user will get: its features may be `MappedRows`.
    """
    if isinstance(source, TileTable) or (isinstance(source, Path) and not is_table(source)):
        return source
    if isinstance(source, Path) and source.suffix.lower() in FEATURE_FILE_SUFFIXES:
        from wsitools.files.feature_files import read_feature_file

        return read_feature_file(source, in_place)
    return read_table(source)


def identity_of(source: Source) -> str:
    loaded = load(source)
    return slide_identity(loaded) if isinstance(loaded, Path) else loaded.identity


def is_one_input(inputs: Inputs) -> bool:
    """As against a folder or a list, however few they hold."""
    if isinstance(inputs, str | os.PathLike):
        return not Path(inputs).is_dir() or is_series_folder(Path(inputs))
    return isinstance(inputs, TileTable | Piped) or is_dataframe(inputs)


def sources(inputs: Inputs, failures: Failures, output: Path | None = None) -> Iterator[Source]:
    """Each slide or table as it arrives. With an `output` folder, having none is no error."""
    for source in _sources_and_dataframes(inputs, failures, output):
        if isinstance(source, Sheet):
            raise UsageError("a DataFrame has no tiles; give slides or tile tables")
        yield source


def all_sources(inputs: "Inputs | None", failures: Failures) -> list[Source | Sheet]:
    """For the commands that take sheets too, and wait for all their inputs."""
    found = list(_sources_and_dataframes([] if inputs is None else inputs, failures, None))
    if not found:
        raise (WsitoolsError if failures else NoInput)("there is no input to read")
    return found


def patient_sources(inputs: "Inputs | None", failures: Failures, optional: bool) -> list[Any]:
    """All sheets, or no sheets. They are `optional` for the method clinical."""
    try:
        found = all_sources(inputs, failures)
    except NoInput:
        if optional:
            return []
        raise
    if len(set(map(is_sheet, found))) > 1:
        sheet = next(filter(is_sheet, found))
        raise UsageError(f"{sheet} is a CSV among slides or tables; give one kind of input")
    return found


def is_sheet(source: Source | Sheet) -> bool:
    if isinstance(source, Path):
        return is_sheet_name(source)
    if not isinstance(source, Piped):
        return isinstance(source, Sheet)
    if not source.startswith(ZIP_MAGIC):
        return True
    stream = io.BytesIO(source)
    return zipfile.is_zipfile(stream) and "xl/workbook.xml" in zipfile.ZipFile(stream).namelist()


def _sources_and_dataframes(
    inputs: Inputs, failures: Failures, output: Path | None
) -> Iterator[Source | Sheet]:
    return each_series_once(_expanded(inputs, failures, output))


def _expanded(inputs: Inputs, failures: Failures, output: Path | None) -> Iterator[Source | Sheet]:
    is_many = not isinstance(inputs, str | os.PathLike) and not is_one_input(inputs)
    for number, given in enumerate(inputs if is_many else [inputs], 1):  # type: ignore[arg-type]
        if isinstance(given, Piped) and not given:
            if output is None:
                error = NoInput if number == 1 else WsitoolsError
                raise error("standard input is empty; did the command before this one fail?")
        elif isinstance(given, TileTable | Piped):
            yield given
        elif is_dataframe(given):
            yield Sheet(f"{DATAFRAME} {number}", dataframe_grid(given))
        elif not isinstance(given, str | os.PathLike):
            raise UsageError(f"a {type(given).__name__} is not an input; give a path or a table")
        elif os.path.isdir(given):  # noqa: PTH112 (never raises)
            yield from _in_folder(Path(given), failures, output)
        elif not _is_slideflow_index(Path(given)):
            yield Path(given)


def _in_folder(folder: Path, failures: Failures, output: Path | None) -> list[Path]:
    entries = sorted(p for p in folder.iterdir() if not p.name.startswith("."))
    files = _without_side_files([p for p in entries if not (p.is_dir() or p.is_fifo())])
    tables = {slide_name(p): p for p in reversed(files) if p.suffix.lower() in TABLE_SUFFIXES}
    found = {p for p in files if p.suffix.lower() in TABLE_SUFFIXES}
    # A slide beside its table counts once: as the table, unless that is stale or being made.
    remaking = output is not None and output.resolve() == folder.resolve()
    for slide in slides_in(folder):
        table = tables.get(slide_name(slide))
        if table is None or remaking or _is_stale(table, slide):
            found.add(slide)
            found.discard(table)
    subfolders = [p for p in entries if p.is_dir() and not (output and p.samefile(output))]
    if not found and (output is None or subfolders):
        remedy = f"; for its subfolders, pipe in 'find {folder} -name ...'" if subfolders else ""
        failures.add(folder, f"holds no slides or tables{remedy}")
    return sorted(found)


def _without_side_files(files: list[Path]) -> list[Path]:
    """Beside slides or other tables, a .npy file is more likely a mask or a list than features."""
    files = [path for path in files if not _is_slideflow_index(path)]
    others = [path for path in files if path.suffix.lower() != ".npy"]
    inputs = [path for path in others if path.suffix.lower() in SLIDE_SUFFIXES + TABLE_SUFFIXES]
    return others if inputs else files


def _is_slideflow_index(path: Path) -> bool:
    """Slideflow keeps the positions of the tiles of NAME.pt in NAME.index.npz."""
    name = path.name.removesuffix(".index.npz")
    return name != path.name and path.with_name(f"{name}.pt").is_file()


def _is_stale(table: Path, slide: Path) -> bool:
    with suppress(WsitoolsError, OSError):  # Whoever reads it next reports that.
        record = read_table(table).slide
        return record is not None and not same_slide(record.identity, slide_identity(slide))
    return False


def distinct(found: Iterable[Source], failures: Failures) -> Iterator[SlideInput]:
    """Inputs less repeats. Another slide under a name already seen is a failure."""
    first: dict[str, Source] = {}
    for source in found:
        table = _table_of(source)
        name = table.name if table else slide_name(str(source))
        earlier = first.get(name)
        if isinstance(source, Piped) or earlier is None or not readable_identity(earlier):
            first[name] = source
            yield SlideInput(source, name, table)
            continue
        with failures.catching(source):
            if not same_slide(identity_of(earlier), identity_of(source)):
                raise WsitoolsError(f"is another slide with the name of {earlier}; rename one")
            other = table and _table_of(earlier)
            if table and other and spelled_out(other.recipe) != spelled_out(table.recipe):
                raise WsitoolsError(
                    f"is the same slide as {earlier}, made with other options; give only one"
                )


def readable_identity(source: Source) -> str | None:
    with suppress(WsitoolsError, OSError):
        return identity_of(source)
    return None


def _table_of(source: Source) -> TileTable | None:
    if isinstance(source, TileTable):
        return source
    if isinstance(source, Piped) or source.suffix.lower() == ".npz":
        with suppress(WsitoolsError, OSError):  # Whoever reads it next reports that.
            return read_table(source)
    return None
