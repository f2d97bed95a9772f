"""Which of a bundle's stored values differ from those computed again."""

import csv
import math
from collections.abc import Iterator
from io import StringIO
from itertools import chain
from typing import Any, NamedTuple

from adaptrial.analysis.replay.protocol_deviations import UNLOGGED
from adaptrial.models.by_endpoint import PRIMARY_ENDPOINT

RELATIVE, ABSOLUTE = 1e-6, 1e-12  # machines round differently
# The fields that say what a row is about, so that a row which is added moves no other.
_ROW_NAMES = (
    *(
        "scenario",
        "prior",
        "method",
        "estimator",
        "look",
        "rule",
        "arm",
        "versus",
        "scale",
        "figure",
    ),
    *("covariate", "level"),
)


class Difference(NamedTuple):
    where: str
    bundled: Any
    now: Any


class Compared(NamedTuple):
    numbers: int
    differences: list[Difference]
    unmatched: list[str]  # the numbers of a report's tables that have no counterpart now


def compare_values(stored: Any, computed: Any, *, across_versions: bool) -> Compared:
    """Between versions, only what the bundle found is compared: its numbers and its verdicts."""
    then, now = dict(_leaves(stored)), dict(_leaves(computed))
    places, unmatched = list(dict.fromkeys([*then, *now])), []
    if across_versions:
        gone = {where for where in then if where not in now and where.startswith("tables.")}
        unmatched = [where for where in then if where in gone and _is_number(then[where])]
        places = [
            where
            for where in then
            if where not in gone and _is_finding(where, then[where], now.get(where))
        ]
    differences = [
        Difference(where, then.get(where), now.get(where))
        for where in places
        if not _agree(then.get(where), now.get(where))
    ]
    if across_versions:
        differences = sorted(_once(differences), key=lambda each: "[primary," not in each.where)
    return Compared(sum(_is_number(then.get(where)) for where in places), differences, unmatched)


def tables_agree(stored: str, computed: str) -> bool:
    """Whether two CSV files have the same cells, with numbers that agree to within rounding."""
    try:
        then, now = (list(csv.reader(StringIO(text))) for text in (stored, computed))
    except csv.Error:
        return False
    if list(map(len, then)) != list(map(len, now)):
        return False
    return all(map(_cells_agree, chain(*then), chain(*now)))


def _cells_agree(then: str, now: str) -> bool:
    try:
        return then == now or _agree(float(then), float(now))
    except ValueError:
        return False


def _once(differences: list[Difference]) -> Iterator[Difference]:
    """Less those in which a report's table only repeats the result."""
    named = {each[1:] for each in differences if each.where.startswith("result.")}
    for each in differences:
        if each.where.startswith("result.") or not (
            isinstance(each.now, float) and each[1:] in named
        ):
            yield each


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def _is_finding(where: str, then: Any, now: Any) -> bool:
    """A number, a yes or no, or a result's one-word value such as its decision; but no wording."""
    if isinstance(then, int | float) or isinstance(now, int | float):
        return not where.endswith(".format")
    words = [value for value in (then, now) if value is not None]
    return where.startswith("result.") and all(" " not in str(word) for word in words)


def _leaves(content: Any, where: str = "") -> Iterator[tuple[str, Any]]:
    if isinstance(content, dict):
        for name, value in content.items():
            if (where, name) != ("result", "versions"):
                yield from _leaves(value, f"{where}.{name}".lstrip("."))
    elif isinstance(content, list):
        rows = [each for each in content if each != UNLOGGED]
        for name, row in zip(_names(rows), rows, strict=True):
            yield from _leaves(row, f"{where}[{name}]")
    else:
        yield where, content


def _names(rows: list[Any]) -> list[str]:
    """What each row is about, if that tells them apart, and otherwise their places."""
    names = [_name(row) for row in rows if isinstance(row, dict)]
    if all(names) and len(set(names)) == len(rows):
        return names
    return list(map(str, range(len(rows))))


def _name(row: dict[str, Any]) -> str:
    """The primary endpoint goes unnamed, as it did before there were others."""
    words = [str(row[k]) for k in _ROW_NAMES if row.get(k) and isinstance(row[k], str | int)]
    endpoint = row.get("endpoint") or PRIMARY_ENDPOINT
    return ", ".join(words if endpoint == PRIMARY_ENDPOINT else [*words, str(endpoint)])


def _agree(then: Any, now: Any) -> bool:
    if isinstance(then, float) and isinstance(now, int | float):
        return math.isclose(then, now, rel_tol=RELATIVE, abs_tol=ABSOLUTE)
    return bool(then == now)
