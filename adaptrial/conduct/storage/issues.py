"""What a ledger has issued to a system that randomizes for it, and the order of the assignments."""

from bisect import insort
from itertools import accumulate
from typing import TYPE_CHECKING, Annotated, NamedTuple, Self

from adaptrial.conduct.intake.dates import as_days
from adaptrial.conduct.storage.codec import OPTIONAL, Stored, from_json
from adaptrial.conduct.storage.entries import Entry
from adaptrial.conduct.storage.records import Participant, RestrictionPlan

if TYPE_CHECKING:
    from adaptrial.conduct.storage.view import InMemoryView


class ListPlan(NamedTuple):
    """All that a list is drawn from, but for the key and the allocation. It has no arm."""

    stream: str  # the random name under which the key draws it
    size: int  # of each stratum
    factors: list[str]
    strata: list[list[str]]  # the levels of each; an extension adds to the end
    groups: Annotated[dict[str, int] | None, OPTIONAL] = None  # REDCap's number for each site
    seal: str = ""  # of its arms, which only the key can check


class Issue(NamedTuple):
    """One version of the allocation, as its latest entry left it."""

    version: int
    used_from: str  # a date or a time, as in `intake/dates.py`
    listed: Annotated[ListPlan | None, Stored("list", optional=True)]
    entry: int  # that first issued it
    since: int  # the entry at which randomization left the ledger
    allocation: list[float]
    allocation_set_at: Annotated[int, Stored("set_at")]
    restriction: Annotated[RestrictionPlan | None, Stored("blocks")]

    @classmethod
    def of(cls, entry: Entry) -> Self:
        return from_json(cls, entry.content.arguments | entry.content.result)


Order = tuple[int, float, int, int, int, str]


def assignment_order(participant: Participant) -> Order:
    """A key for sorting. Those of one day go by their slots and then their names, never by rows."""
    if (own := participant.outside) is None:
        return participant.assignment_entry, 0.0, 0, 0, 0, ""
    name = participant.identity
    return own.since, as_days(own.time), own.version, own.slot or 0, len(name), name


class AssignmentOrder:
    """Keeps a view's participants in the order of their assignments, whatever that of the entries.

    It moves only the rows from the earliest newcomer on.
    """

    def __init__(self) -> None:
        self._unplaced: dict[str, Order] = {}
        self._starts: dict[int, int] = {}  # the number randomized before each version's first

    def note(self, before: Participant | None, after: Participant) -> None:
        if before is None or before.outside != after.outside:
            self._unplaced[after.identity] = assignment_order(after)

    def restore(self, view: "InMemoryView") -> list[tuple[int, Participant]]:
        """Returns those who may have moved, with their rows."""
        tail, keys = self._taken_from(view.participants)
        first, order = len(view.participants), sorted(range(len(tail)), key=keys.__getitem__)
        moved = list(enumerate(map(tail.__getitem__, order), start=first))
        view.participants.update({each.identity: each for _, each in moved})
        results = {number: {"propensities": own.allocation} for number, own in view.issues.items()}
        view.assignments[first:] = [
            results[own.version]
            if (own := tail[place].outside)
            else view.assignments[first + place]
            for place in order
        ]
        self._recount(view, first, order)
        latest = max(self._starts, default=0)
        for row, participant in moved:
            if participant.outside and participant.outside.version > latest:
                latest = participant.outside.version
                self._starts[latest] = row
                insort(view.changes, row)
        return moved

    def take_out(self, view: "InMemoryView", identity: str, row: int) -> None:
        """Each count that had this row loses it."""
        self._unplaced.pop(identity, None)
        self._starts = {version: n - (n > row) for version, n in self._starts.items()}
        view.changes[:] = [n - (n > row) for n in view.changes]
        view.randomized_at_look |= {k: n - (n > row) for k, n in view.randomized_at_look.items()}

    def _taken_from(self, people: dict[str, Participant]) -> tuple[list[Participant], list[Order]]:
        unplaced, tail, keys = self._unplaced, list[Participant](), list[Order]()
        earliest = min(unplaced.values(), default=None)
        while people and earliest:
            if not unplaced and assignment_order(next(reversed(people.values()))) < earliest:
                break
            identity, participant = people.popitem()
            tail.append(participant)
            is_new = identity in unplaced
            keys.append(unplaced.pop(identity) if is_new else assignment_order(participant))
        return tail[::-1], keys[::-1]

    def _recount(self, view: "InMemoryView", first: int, order: list[int]) -> None:
        """A count goes on to include all whom it had, and so any newcomer who came before them."""
        rows = sorted(range(len(order)), key=order.__getitem__)
        reach = list(accumulate(rows, max))

        def recounted(count: int) -> int:
            is_within = first < count <= first + len(reach)
            return first + reach[count - first - 1] + 1 if is_within else count

        for version in [each for each, start in self._starts.items() if start >= first]:
            view.changes.remove(self._starts.pop(version))
        view.changes[:] = map(recounted, view.changes)
        view.randomized_at_look |= {k: recounted(n) for k, n in view.randomized_at_look.items()}
