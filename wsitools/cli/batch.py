"""Running one piece of work over many inputs, so that a bad input fails alone."""

import re
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Annotated, Any, TypeVar

import typer

from wsitools.cli import console
from wsitools.cli.streams import Piped, Source, sources
from wsitools.cli.workers import Child, Outcome, Work, attempt, on_cluster
from wsitools.errors import SetupError, WsitoolsError
from wsitools.files.atomic import Busy
from wsitools.files.names import slide_name
from wsitools.files.tables import TileTable, read_table
from wsitools.stages.pipeline import identity_of

T = TypeVar("T")
S = TypeVar("S")


def _shard(text: str | None) -> str | None:
    match = re.fullmatch(r"(\d+)/(\d+)", text or "1/1")
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise typer.BadParameter("it must be I/N, with I from 1 to N")
    return text


@dataclass(frozen=True)
class BatchOptions:
    shard: Annotated[
        str | None,
        typer.Option(
            metavar="I/N",
            help="Take part I, from 1, of a split into N that depends on names alone.",
            callback=_shard,
            rich_help_panel="Running",
        ),
    ] = None
    scheduler: Annotated[
        str | None,
        typer.Option(
            metavar="ADDRESS",
            help="Run on the workers of a Dask scheduler, over a shared file system.",
            rich_help_panel="Running",
        ),
    ] = None

    def takes(self, name: str) -> bool:
        part, parts = map(int, (self.shard or "1/1").split("/"))
        return zlib.crc32(name.encode(errors="surrogateescape")) % parts == part - 1


def settled(source: object, outcome: Outcome) -> bool:
    """Report an outcome's messages and failure; true if it has a value."""
    for level, text in outcome.messages:
        console.log.log(level, "%s", text)
    if isinstance(outcome.error, SetupError | BrokenPipeError):
        raise outcome.error
    if outcome.error:
        console.fail(source, outcome.error)
    return not outcome.error


def each(inputs: Iterable[S], work: Callable[[S], T]) -> list[T]:
    """Run `work` here on every input. Gives the results of those that did not fail."""
    outcomes = ((source, attempt(work, source)) for source in inputs)
    return [outcome.value for source, outcome in outcomes if settled(source, outcome)]


def _table_of(path: Path) -> TileTable | None:
    return attempt(read_table, path).value if path.suffix.lower() == ".npz" else None


def _clash(earlier: Path, source: Path) -> str | None:
    """Why two readable inputs of one name are not the same, if they are not."""
    if identity_of(earlier) != identity_of(source):
        return f"is another slide than {earlier}, with its name; rename one"
    first, second = _table_of(earlier), _table_of(source)
    if first and second and first.recipe != second.recipe:
        return f"is the slide of {earlier} again, made another way; give one of the two"
    return None


def distinct(inputs: Iterable[Source]) -> Iterator[Source]:
    """Inputs less repeats. Another slide under a name already seen is a failure."""
    first: dict[str, Path] = {}
    for source in inputs:
        if isinstance(source, Piped):
            yield source
            continue
        name = table.name if (table := _table_of(source)) else slide_name(source)
        earlier = first.get(name)
        if earlier is None or attempt(identity_of, earlier).error:  # Unreadable, it claims no name.
            first[name] = source
            yield source
        elif (compared := attempt(partial(_clash, earlier), source)).error or compared.value:
            console.fail(source, compared.error or WsitoolsError(compared.value))


def run_batch(
    inputs: Sequence[str] | None,
    work: Work,
    options: BatchOptions,
    folder: Path | None = None,
    patiently: Work | None = None,
) -> Iterator[tuple[Source, Any]]:
    """Yield each input that succeeds, with its result, as soon as it is there.

    Inputs for which `work` raises `Busy` are left to the end, and then given to `patiently`.
    """
    named = sources(inputs, folder=folder)
    wanted = distinct(s for s in named if isinstance(s, Piped) or options.takes(slide_name(s)))
    with Child() as child:

        def outcomes(task: Work, queue: Iterable[Source]) -> Iterator[tuple[Source, Outcome]]:
            if options.scheduler:
                yield from on_cluster(options.scheduler, task, queue)
            else:
                yield from ((source, child.attempt(task, source)) for source in queue)

        busy = []
        for source, outcome in outcomes(work, wanted):
            if isinstance(outcome.error, Busy):
                busy.append(source)
            elif settled(source, outcome):
                yield source, outcome.value
        if busy and patiently:
            for source, outcome in outcomes(patiently, busy):
                if settled(source, outcome):
                    yield source, outcome.value
