"""Finished folds, kept beside the output until that is written, so that a killed run resumes."""

import json
import os
from collections.abc import Sequence
from contextlib import suppress

from wsitools.files.atomic import beside
from wsitools.files.output import Output, output_path
from wsitools.models.crossval.plan import FoldResult, Task


class SavedFolds:
    """A line of JSON for each fit. Use it while the output is open, which keeps other runs out.

    A stream has no folder, and patients' risks belong in no other, so then nothing is saved.
    """

    def __init__(self, output: Output) -> None:
        path = output_path(output)
        is_file = path and (path.is_file() or not path.exists())
        self.path = beside(path.resolve(), "folds") if path and is_file else None

    def read(self, keys: Sequence[str]) -> dict[Task, FoldResult]:
        """The results that were saved under one of `keys`, which has one for each method."""
        found = {}
        if self.path and self.path.exists():
            with open(self.path, "rb", opener=_refusing_links) as lines:
                for line in lines:
                    # A line of another run, or one that a kill cut short.
                    with suppress(ValueError, TypeError):
                        key, shuffle, split, fields = json.loads(line)
                        found[Task(keys.index(key), shuffle, split)] = FoldResult(**fields)
        return found

    def add(self, keys: Sequence[str], task: Task, result: FoldResult) -> None:
        if self.path:
            line = json.dumps([keys[task.method], task.shuffle, task.split, result._asdict()])
            with open(self.path, "a", opener=_refusing_links) as lines:
                lines.write(f"\n{line}")

    def remove(self) -> None:
        if self.path:
            self.path.unlink(missing_ok=True)


def _refusing_links(path: str, flags: int) -> int:
    return os.open(path, flags | os.O_NOFOLLOW, 0o666)
