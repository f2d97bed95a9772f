"""Prespecified subgroups: a baseline column, and any cut points."""

from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY
from itertools import pairwise
from typing import Annotated, Any

from pydantic import PlainValidator

from adaptrial.base.errors import ProtocolError
from adaptrial.base.prose import key, listing
from adaptrial.base.spec import (
    Name,
    Number,
    Spec,
    from_table,
    inside,
    parse,
    read_list,
    refusal,
    spec,
)

MOST_FACTORS, MOST_POINTS = 30, 12


def read_rising(value: Any, kind: Any = Number) -> tuple[float, ...]:
    """A few points on a line, such as cuts or landmark times."""
    expected = f"a list of 1 to {MOST_POINTS} rising numbers"
    points = tuple(parse(kind, each) for each in read_list(value, expected))
    if not 0 < len(points) <= MOST_POINTS or any(a >= b for a, b in pairwise(points)):
        raise refusal(expected, value)
    return points


@spec
class Subgroup(Spec):
    """A baseline factor within whose levels the primary analysis is repeated.

    In `Analysis.subgroups`, a column's name alone stands for one with no cuts.

    Parameters
    ----------
    column : str
        The baseline column. Without `cuts`, each of its values is a level.
    cuts : sequence of float, optional
        Rising numbers that divide a numeric column. A value at a cut belongs to the level above.
    blank : str, optional
        The level of those whose cell is empty, such as "N". By default they are missing, unless
        the column has only one value, as a flag that is Y or blank does.

    Examples
    --------
    >>> import adaptrial as at
    >>> at.Subgroup("age", cuts=[50, 65]).ranges
    ['< 50', '50 to < 65', '≥ 65']
    """

    column: Name
    _: KW_ONLY
    cuts: Annotated[Sequence[float], PlainValidator(read_rising)] | None = None
    blank: Name | None = None

    def __post_init__(self) -> None:
        if self.cuts and self.blank:
            raise ProtocolError("blank", "is for categories, and not for cuts. Remove one.")

    @property
    def ranges(self) -> list[str]:
        """The names of the levels that its cuts make."""
        if not (cuts := [f"{cut:.15g}" for cut in self.cuts or ()]):
            return []
        between = (f"{low} to < {high}" for low, high in pairwise(cuts))
        return [f"< {cuts[0]}", *between, f"≥ {cuts[-1]}"]

    def describe(self) -> str:
        if self.blank:
            return f"{self.column} (where an empty cell counts as {self.blank})"
        return f"{self.column} ({', '.join(self.ranges)})" if self.cuts else self.column


def read_subgroups(value: Any) -> tuple[Subgroup, ...] | None:
    entries = read_list(value, 'a list, such as ["sex", { column = "age", cuts = [65] }]')
    found = tuple(
        inside(f"entry {place}", _subgroup, entry) for place, entry in enumerate(entries, 1)
    )
    columns = [each.column for each in found]
    if len(set(map(key, columns))) < len(found) or len(found) > MOST_FACTORS:
        raise refusal(f"a list of up to {MOST_FACTORS} columns, with each once", columns)
    return found or None


def _subgroup(entry: Any) -> Subgroup:
    return Subgroup(entry) if isinstance(entry, str) else from_table(Subgroup, entry)


def describe(subgroups: Sequence[Subgroup] | None) -> Iterator[str]:
    if subgroups:
        factors = listing((each.describe() for each in subgroups), most=MOST_FACTORS)
        yield (
            f"Each contrast is also estimated within subgroups by {factors}, with nominal "
            "confidence intervals and a test of interaction for each factor."
        )
