"""CSV output in which users' text stays text in a spreadsheet."""

import csv
import io
import math
import re
from collections.abc import Iterable, Sequence
from typing import BinaryIO

import numpy as np

# Apostrophes before the sign are escaped too, so that unescaping is exact.
_FORMULA = re.compile(r"'*[=+\-@\t\r]")
_NEGATIVE_NUMBER = re.compile(r"-(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")


def escape(text: str) -> str:
    return f"'{text}" if _FORMULA.match(text) and not _NEGATIVE_NUMBER.fullmatch(text) else text


def unescape(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


def _cell(value: object) -> str:
    if value is None:
        return ""
    if isinstance(value, bool | np.bool_):
        return str(int(value))
    if isinstance(value, float | np.floating):
        return "" if math.isnan(value) else str(value).removesuffix(".0")
    return escape(value) if isinstance(value, str) else str(value)


class CsvWriter:
    """Writes the header with the first row. None and NaN are empty; floats keep every digit."""

    def __init__(self, stream: BinaryIO, header: Sequence[str]) -> None:
        self._stream = stream
        self._header = header
        self.started = False

    def writerow(self, row: Iterable[object]) -> None:
        self.writerows([row])

    def writerows(self, rows: Iterable[Iterable[object]]) -> None:
        text = io.StringIO()
        lines = rows if self.started else [self._header, *rows]
        csv.writer(text, lineterminator="\n").writerows(map(_cell, line) for line in lines)
        self.started = True
        self._stream.write(text.getvalue().encode(errors="surrogateescape"))
        self._stream.flush()
