"""When entries were made, given that a computer's clock may have been wrong."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Any

from adaptrial.base.prose import listing
from adaptrial.conduct.intake.dates import as_moment
from adaptrial.conduct.storage import entries
from adaptrial.conduct.storage.codec import from_json
from adaptrial.conduct.storage.entries import Entry
from adaptrial.conduct.storage.stretches import Part, Stretch

if TYPE_CHECKING:
    from adaptrial.conduct.storage.stored_view import StoredView

# A clock that is kept on time may be stepped back by this much.
SLACK = timedelta(minutes=5)


def clock_problem(ledger: "StoredView") -> str | None:
    """If the clock is before the last entry. Nothing here can tell which of the two is wrong."""
    now, last = entries.now(), ledger.last
    while _time(last) <= now + SLACK:
        if last.kind != "recover":  # which no clock refuses, so it vouches for none
            return None
        last = ledger.entry(last.number - 1)
    first = last
    while first.number > 1 and _time(earlier := ledger.entry(first.number - 1)) > now + SLACK:
        first = earlier
    span = _span(first.number, last.number)
    return (
        f"entry {last.number} is dated {to_the_minute(_time(last))}, but this computer's clock "
        f"says {to_the_minute(now)} (UTC). If the clock is wrong, set it. If it was wrong then, "
        f"give the true time: adaptrial trial redate {ledger.name} {span} TIME --reason ..."
    )


# All that an entry says about time: its own, and any true time of a span of earlier entries.
Dated = str | tuple[str, slice, datetime]


def dated(*history: Part) -> list[Dated]:
    found: list[Dated] = []
    for part in history:
        found += part.times if isinstance(part, Stretch) else [_with_correction(part)]
    return found


def _with_correction(entry: Entry) -> Dated:
    if entry.kind != "redate":
        return entry.time
    from adaptrial.conduct.commands.redate import Redate

    redate = from_json(Redate, entry.content.arguments)
    return entry.time, slice(redate.first - 1, redate.last), as_moment(redate.time)


@dataclass(frozen=True)
class Times:
    """Of each entry, after any corrections. They never fall."""

    each: list[datetime]
    out_of_order: list[int]  # the entries whose own times could not be used
    is_corrected: bool  # some entry's time may not be its own

    @classmethod
    def of(cls, chain: Iterable[Dated]) -> "Times":
        """An entry that is out of order takes a neighbor's time, and moves no other."""
        entered = list(chain)
        stated = corrected_times(entered)
        is_redated = tuple in set(map(type, entered))
        if stated == sorted(stated):
            return cls(stated, [], is_redated)
        each: list[datetime] = []
        for index in _trusted(stated):
            each += [stated[index]] * (index + 1 - len(each))
        each += each[-1:] * (len(stated) - len(each))
        pairs = enumerate(zip(stated, each, strict=True), start=1)
        out_of_order = [number for number, (own, used) in pairs if abs(own - used) > SLACK]
        return cls(each, out_of_order, is_corrected=True)

    def text(self, number: int) -> str:
        return self.each[number - 1].isoformat(timespec="microseconds")

    def days(self, number: int) -> float:
        """Since 1970."""
        return self.each[number - 1].timestamp() / 86400

    def count_before(self, days: float) -> int:
        """How many entries were made before that time, in days since 1970."""
        return bisect_left(self.each, days * 86400, key=datetime.timestamp)

    def notes(self) -> Iterator[str]:
        if self.out_of_order:
            yield (
                f"A clock was wrong at entry {listing(self.out_of_order, most=6)}. An entry that "
                "is dated out of order takes a neighbor's time. To give the true time, run: "
                "adaptrial trial redate"
            )


def corrected_times(chain: Iterable[Dated]) -> list[datetime]:
    stated: list[datetime] = []
    for each in chain:
        if isinstance(each, tuple):
            each, span, true_time = each
            stated[span] = [true_time for _ in stated[span]]
        stated.append(as_moment(each))
    return stated


def _trusted(stated: Sequence[datetime]) -> list[int]:
    """The indexes of as many times as are in order.

    Those after the last entry's are wrong however many they are, unless that is before the first.
    """
    limit = stated[-1] + SLACK if stated and stated[-1] >= stated[0] else None
    candidates = [index for index, time in enumerate(stated) if limit is None or time <= limit]
    return [candidates[each] for each in longest_rising([stated[index] for index in candidates])]


def longest_rising(values: Sequence[Any]) -> list[int]:
    """The indexes of a longest subsequence that never falls, by patience sorting."""
    ends: list[int] = []  # of the best subsequence of each length
    before: list[int | None] = []
    for index, value in enumerate(values):
        length = bisect_right(ends, value, key=values.__getitem__)
        before.append(ends[length - 1] if length else None)
        ends[length : length + 1] = [index]
    found = ends[-1:]
    while found and (previous := before[found[-1]]) is not None:
        found.append(previous)
    return found[::-1]


def _time(entry: Entry) -> datetime:
    return as_moment(entry.time)


def to_the_minute(moment: datetime) -> str:
    return moment.isoformat(" ", "minutes")[:16]


def _span(first: int, last: int) -> str:
    return str(first) if first == last else f"{first}-{last}"
