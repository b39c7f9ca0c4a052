"""What the text of a table's cell means: nothing, a number, or yes or no."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence

_MISSING = frozenset(
    {"", "-", "--", "'--", "–", "—", ".", "?", "na", "n/a", "n.a.", "#n/a", "<na>", "nan", "null"}
    | {"missing", "unknown", "not available", "not applicable", "not reported"}
    | {"[not available]", "[not applicable]", "[not evaluated]", "[not reported]"}
    | {"[unknown]", "[discrepancy]", "[pending]", "[completed]"}
)
_FLAGS = {
    **dict.fromkeys(("1", "true", "t", "yes", "y"), True),
    **dict.fromkeys(("0", "false", "f", "no", "n"), False),
}
_WHOLE = re.compile(r"(\d+)[.,]0+")

_LEADING_NUMBER = re.compile(r"[-+−]?[.,]?\d[\d.,]*(?:[eE][-+]?\d+)?")
_MOST_CODES = 10


def _number_pattern(decimal: str, thousands: str) -> re.Pattern[str]:
    whole = rf"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:[{thousands}' \u2019\xa0\u202f][0-9]{{3}})+)"
    digits = rf"(?:{whole}(?:[{decimal}][0-9]*)?|[{decimal}][0-9]+)"
    return re.compile(rf"[-+−]?{digits}(?:[eE][-+]?[0-9]{{1,3}})?")


_NUMBER = {".": _number_pattern(".", ","), ",": _number_pattern(",", ".")}
_GROUPING = dict.fromkeys(map(ord, ".,' \u2019\xa0\u202f"))
_TO_PLAIN = {mark: {**_GROUPING, ord(mark): ".", ord("−"): "-"} for mark in _NUMBER}


def is_missing(cell: str) -> bool:
    return cell.lower() in _MISSING


def flag(cell: str) -> bool | None:
    """1, true or yes, and their opposites; None for anything else."""
    whole = _WHOLE.fullmatch(cell)
    return _FLAGS.get(whole[1] if whole else cell.lower())


def number(cell: str, decimal_mark: str) -> float | None:
    if _NUMBER[decimal_mark].fullmatch(cell) is None:
        return None
    return float(cell.translate(_TO_PLAIN[decimal_mark]))


def looks_numeric(cell: str) -> bool:
    return any(pattern.fullmatch(cell) for pattern in _NUMBER.values())


def are_measurements(distinct: set[str]) -> bool:
    """All numbers, or too many to be codes, perhaps with a unit or with stray text among them."""
    if all(map(looks_numeric, distinct)):
        return bool(distinct)
    starts = filter(None, map(_LEADING_NUMBER.match, distinct))
    units = Counter(start.string[start.end() :] for start in starts)
    return max(units.values(), default=0) > max(_MOST_CODES, len(distinct) / 3)


def category(cell: str) -> str:
    """Without the differences that typing makes, apart from letter case."""
    return " ".join(unicodedata.normalize("NFKC", cell).split()).removesuffix(".")


def decimal_mark(cells: Sequence[str]) -> str | None:
    """The mark shown by the first cell that reads only one way, such as 0.5 or 12,75."""
    for cell in cells:
        marks = [mark for mark, pattern in _NUMBER.items() if pattern.fullmatch(cell)]
        if len(marks) == 1:
            return marks[0]
    return None
