"""Running one piece of work over many inputs, so that a bad input fails alone."""

import re
import threading
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import chain, islice
from pathlib import Path
from queue import Empty, Queue
from typing import Any

from wsitools.errors import Busy, Failures, UsageError
from wsitools.files.names import slide_name
from wsitools.files.output import Output, refuse_terminal
from wsitools.options import Option, require, under
from wsitools.stages.dask_cluster import on_cluster
from wsitools.stages.settings import refuse_shared_regions
from wsitools.stages.sources import Inputs, Piped, Source, distinct, is_one_input, sources
from wsitools.stages.workers import Reply, Work, Worker

OnWritten = Callable[[Path], object] | None
_POLL_SECONDS = 0.02


def _check_shard(text: str) -> None:
    match = re.fullmatch(r"(\d+)/(\d+)", text)
    require(match and 1 <= int(match[1]) <= int(match[2]), "I/N, with I from 1 to N")


BATCH_OPTIONS = under(
    "Running",
    Option(
        "shard",
        str,
        "Take part I, from 1, of a split into N that depends on the inputs' names alone.",
        "I/N",
        check=_check_shard,
    ),
    Option(
        "scheduler",
        str,
        "Run on the workers of a Dask scheduler, over a shared file system.",
        "ADDRESS",
    ),
)


class FromPipe(chain[Any]):
    """Inputs that another program names, each when it is ready."""


def _without_waiting(arriving: Iterator[Source]) -> Iterator[Source | None]:
    """Yields None every so often while the next has not arrived."""
    arrived: Queue[Source | Exception] = Queue(1)

    def fetch() -> None:
        try:
            while True:
                arrived.put(next(arriving))
        except Exception as end:
            arrived.put(end)

    threading.Thread(target=fetch, daemon=True).start()
    while True:
        try:
            source = arrived.get(timeout=_POLL_SECONDS)
        except Empty:
            yield None
            continue
        if isinstance(source, StopIteration):
            return
        if isinstance(source, Exception):
            raise source
        yield source


class BatchRunner:
    """Gives the results of the inputs that succeed, and puts the others in `failures`."""

    def __init__(self, inputs: Inputs, failures: Failures, options: Mapping[str, Any]) -> None:
        self.inputs, self.failures = inputs, failures
        self.shard, self.scheduler = options.get("shard"), options.get("scheduler")
        self.regions: Path | None = options.get("regions")
        # A caller's generator may fetch each slide, and delete it when asked for the next.
        is_known_ahead = isinstance(inputs, FromPipe) or not isinstance(inputs, Iterator)
        self._overlaps = is_known_ahead and options.get("jobs") != 1

    def results(
        self, work: Work, folder: Path | None = None, when_busy: Work | None = None
    ) -> Iterator[tuple[Source, Any]]:
        """Each input with its result, as soon as that is there. `folder` is where outputs go.

        Inputs for which `work` raises `Busy` are left to the end, and then given to `when_busy`.
        """
        found: Iterable[Source] = sources(self.inputs, self.failures, folder)
        if self.regions and not self.regions.is_dir():
            refuse_shared_regions(self.regions, len(found := list(found)))
        mine = filter(self._is_in_shard, found)
        queue: Iterable[Source] = (slide.source for slide in distinct(mine, self.failures))
        with Worker() as worker:
            for task in filter(None, (work, when_busy)):
                busy = []
                for source, reply in self._replies(worker, task, queue):
                    if isinstance(reply.error, Busy):
                        busy.append(source)
                    else:
                        yield from self._result(source, reply)
                if not (queue := busy):
                    break

    def written(
        self, work: Work, folder: Path, on_written: OnWritten, when_busy: Work | None = None
    ) -> list[Path]:
        """For `work` that writes a file in `folder`, and gives its path."""
        paths = []
        for _, path in self.results(work, folder, when_busy):
            paths.append(path)
            if on_written:
                on_written(path)
        return paths

    def only_result(self, work: Work, output: Output) -> Any:
        """For an `output` that holds one input's result. None if that input fails."""
        if self.shard or self.scheduler:
            raise UsageError("--shard and --scheduler need an output folder: -o DIR/")
        refuse_terminal(output)
        found = list(islice(sources(self.inputs, self.failures), 2))
        if len(found) > 1:
            raise UsageError("several inputs need an output folder: -o DIR/")
        with Worker() as worker:
            for source in found:
                for _, value in self._result(source, worker.reply(work, source)):
                    return value
        return None

    def in_memory(self, work: Work) -> Any:
        """The result of a single input, or the list of those of a folder or list."""
        values = [value for _, value in self.results(work)]
        return next(iter(values), None) if is_one_input(self.inputs) else values

    def _is_in_shard(self, source: Source) -> bool:
        part, parts = map(int, (self.shard or "1/1").split("/"))
        name = slide_name(str(source)).encode(errors="surrogateescape")
        return isinstance(source, Piped) or zlib.crc32(name) % parts == part - 1

    def _replies(
        self, worker: Worker, work: Work, queue: Iterable[Source]
    ) -> Iterator[tuple[Source, Reply]]:
        if self.scheduler:
            yield from on_cluster(self.scheduler, work, queue)
            return
        # The first result comes alone, since it may settle the edition of the rest.
        for source in (rest := iter(queue)):
            yield source, (reply := worker.reply(work, source))
            if self._overlaps and not reply.error:
                piped = isinstance(self.inputs, FromPipe)
                yield from worker.replies(work, _without_waiting(rest) if piped else rest)

    def _result(self, source: Source, reply: Reply) -> list[tuple[Source, Any]]:
        with self.failures.catching(source):
            return [(source, reply.result())]
        return []
