"""What a new entry may know of those before it.

An entry follows from its command and from this alone. A writer looks entries up in the file's
indexes (`stored_view.py`), and `verify` keeps them in memory, so both run the same code.
"""

from abc import ABC, abstractmethod
from array import array
from collections.abc import Callable, Iterable, Reversible
from functools import lru_cache
from itertools import count, islice
from operator import attrgetter
from typing import TYPE_CHECKING, Any, TypeVar
from typing import Protocol as Interface

from adaptrial.conduct.audit.times import Dated, dated
from adaptrial.conduct.commands.dispatch import command_in
from adaptrial.conduct.storage.codec import JsonObject
from adaptrial.conduct.storage.entries import REIDENTIFYING, Entry
from adaptrial.conduct.storage.formats import Codes, codes_of
from adaptrial.conduct.storage.issues import AssignmentOrder, Issue
from adaptrial.conduct.storage.keys import Key
from adaptrial.conduct.storage.records import Block, Counts, LedgerState, Margin, Participant, Value
from adaptrial.conduct.storage.reports import Filed
from adaptrial.conduct.storage.stretches import Part, Stretch

if TYPE_CHECKING:
    from adaptrial.protocol import Protocol

OwnFunction = Callable[..., Any] | None


def own_function(protocol: "Protocol") -> OwnFunction:
    """The user's model or allocation rule, if the protocol has been given it."""
    return protocol.user_function.function if protocol.user_function else None


Item = TypeVar("Item")


class LedgerView(ABC):
    last: Entry
    state: LedgerState
    model: OwnFunction
    key: Key | None = None
    is_empty = False  # so that it has neither a last entry nor a state
    now: float | None = None  # in days since 1970, as the next entry is made

    @property
    def counts(self) -> Counts:
        """With the time, if the looks go by that."""
        counts, clock = self.last.content.counts, self.state.design.clock
        if clock is None or self.now is None:
            return counts
        return counts._replace(now=self.now, time=(self.now - clock.start) / clock.days_in_unit)

    @property
    def protocol(self) -> "Protocol":
        """The version in force, at its re-estimated sample size if it has one."""
        design = self.state.design
        protocol = self.protocol_in(design.protocol_entry)
        return protocol.resized(design.reestimated_size) if design.reestimated_size else protocol

    def protocol_in(self, entry: int) -> "Protocol":
        return read_protocol(self.entry(entry).content.arguments["protocol"], self.model)

    @property
    def codes(self) -> Codes:
        return codes_of(self.state.format)

    def named(self, name: str) -> Participant | None:
        """The participant, however their name is spelled."""
        return self.participant(self.codes.participant(name))

    def category(self, covariate: str, value: object) -> str:
        """What all the spellings of one category share."""
        return self.codes.category(value, self.state.design.categories_of(covariate) or ())

    @abstractmethod
    def entry(self, number: int) -> Entry:
        """In memory, only those that contain a protocol or a recommendation are kept."""

    @abstractmethod
    def participant(self, identity: str) -> Participant | None: ...

    @abstractmethod
    def block(self, stratum: str) -> Block | None:
        """The stratum's latest."""

    @abstractmethod
    def margin(self, factor: int, level: str) -> Margin | None:
        """The latest of this level, in entries that have its factor in this position."""

    @abstractmethod
    def report(self, key: str) -> Filed | None:
        """An adverse event, a deviation or a screening count, even if it was retracted."""

    @abstractmethod
    def in_memory(self) -> "InMemoryView": ...

    def with_only(self, participants: Iterable[Participant]) -> "InMemoryView":
        """These, under the protocol in force. It knows nothing of the trial's course."""
        view, number = InMemoryView(model=self.model), self.state.design.protocol_entry
        view.last, view.state, view.protocols = self.last, self.state, {number: self.entry(number)}
        view.put(*participants)
        return view

    def add(self, entry: Entry) -> None:
        self.last = entry
        self.state = entry.content.state or self.state


@lru_cache(maxsize=16)
def read_protocol(text: str, model: OwnFunction) -> "Protocol":
    from adaptrial.protocol import Protocol

    protocol = Protocol.from_toml(text)
    return protocol.with_model(model) if model and protocol.user_function else protocol


class Columns(Interface):
    """What a model's table is made from. Each column has a value for every participant."""

    changes: list[int]  # the number randomized at each change of the allocation

    def column(self, name: str, read: Callable[[Participant], float]) -> "array[float]": ...

    def recorded(self, name: str) -> list[Value]: ...


class InMemoryView(LedgerView):
    def __init__(self, history: Iterable[Part] = (), model: OwnFunction = None) -> None:
        self.model, self.is_empty = model, True
        self.participants: dict[str, Participant] = {}  # by identity, in order of randomization
        self.protocols: dict[int, Entry] = {}
        self.blocks: dict[str, Block] = {}
        self.margins: dict[tuple[int, str], Margin] = {}
        self.reports: dict[str, Filed] = {}  # by key
        self.changes: list[int] = []  # the number randomized at each change of the allocation
        self.dated: list[Dated] = []
        self.assignments: list[JsonObject] = []  # the result of each randomization
        self.latest_look_entry = 0
        self.randomized_at_look: dict[int, int] = {}  # by the look, counted from 0
        # Under a committee: everyone as the latest cut was frozen, that cut's view, and the
        # identities of those whose outcomes were in the cut of an earlier stage.
        self.at_cut: dict[str, Participant] = {}
        self.cut_view: InMemoryView | None = None
        self.seen_in_cuts: set[str] = set()
        self.latest_unblinding = 0  # the entry of any but a look, or its decoding
        self.issues: dict[int, Issue] = {}  # to another system, by version
        self.turns: list[Entry] = []  # those that set a state, but for updates
        self.drawn_lists: dict[str, list[int]] = {}  # so that no stratum's is drawn twice
        self._assignment_order = AssignmentOrder()
        self._rows: dict[str, int] = {}
        self._changed: list[str] = []  # the identity of each participant who was added or altered
        self._columns: dict[str, tuple[array[float], int]] = {}  # each as of so many changes
        self._latest_search: tuple[object, list[tuple[int, Participant]]] = None, []
        for part in history:
            if isinstance(part, Stretch):
                self.extend(part)
            else:
                self.add(part)

    def extend(self, stretch: Stretch) -> None:
        """The same as to add each of its entries."""
        self.dated += dated(stretch)
        if "import" in stretch.kinds:  # no other kind of entry sets an outside assignment
            self.put(*stretch.participants)
        else:
            self.hold(stretch.participants)
        self.assignments += stretch.assignments
        self.reports |= {report.key: report for report in stretch.reports}
        self.blocks |= {block.stratum: block for block in stretch.blocks}
        for factor, margins in enumerate(stretch.margins):
            self.margins |= {(factor, margin.level): margin for margin in margins}
        self.last = stretch.last

    def add(self, entry: Entry) -> None:
        content = entry.content
        self.dated += dated(entry)
        if entry.kind in REIDENTIFYING:
            self.reidentify(entry)
        elif content.participant:
            self.put(content.participant)
        if entry.is_assignment:
            self.assignments.append(content.result)
        if entry.kind == "look":
            self.latest_look_entry = entry.number
            self.randomized_at_look[entry.state.looks_done - 1] = content.counts.randomized
        if entry.kind == "unblind" and content.arguments["action"] != "decode":
            self.latest_unblinding = entry.number
        if entry.kind == "issue":
            self.add_issue(entry)
        if entry.kind == "reconcile":
            self.rearrange()
        if entry.kind == "report":
            report = Filed.of(entry)
            self.reports[report.key] = report
        if content.block:
            self.blocks[content.block.stratum] = content.block
        for factor, margin in enumerate(content.margins or ()):
            self.margins[factor, margin.level] = margin
        if content.state:
            if content.state.design.protocol_entry == entry.number:
                self.protocols[entry.number] = entry
            if entry.kind != "update":
                self.turns.append(entry)
            (command := command_in(entry)).remember(entry, self)
            is_change = not self.is_empty and command.starts_period(self.state, content.state)
            if is_change and not content.state.is_issue_due:  # or else when that goes live
                self.changes.append(content.counts.randomized)
            self.is_empty = False
        super().add(entry)

    def put(self, *participants: Participant) -> None:
        """Add them, or replace their earlier versions."""
        for each in participants:
            if each.outside:
                self._assignment_order.note(self.participants.get(each.identity), each)
            self.participants[each.identity] = each
        self._changed += [each.identity for each in participants]

    def assigned_in(self, entry: int) -> Participant | None:
        return next((e for e in self.participants.values() if e.assignment_entry == entry), None)

    def reidentify(self, entry: Entry) -> None:
        """Take out a participant who was voided, or leave one in their row under another name."""
        new, old = entry.participant, self.assigned_in(entry.participant.assignment_entry)
        assert old is not None
        if entry.kind == "void":
            row = self._all_rows()[old.identity]
            del self.participants[old.identity], self.assignments[row]
            self.at_cut.pop(old.identity, None)
            self._assignment_order.take_out(self, old.identity, row)
        else:
            self.participants = _renamed(self.participants, old.identity, new)
            self.at_cut = _renamed(self.at_cut, old.identity, new)
            self.seen_in_cuts = {
                new.identity if e == old.identity else e for e in self.seen_in_cuts
            }
        self._rows, self._changed, self._columns, self._latest_search = {}, [], {}, (None, [])

    def hold(self, participants: list[Participant]) -> None:
        """As `put`, for those whose rows need no rearranging."""
        identities = list(map(attrgetter("identity"), participants))
        self.participants.update(zip(identities, participants, strict=True))
        self._changed += identities

    def _all_rows(self) -> dict[str, int]:
        known = len(self._rows)
        new = _latest(len(self.participants) - known, self.participants)
        self._rows.update(zip(new, count(known)))
        return self._rows

    def add_issue(self, entry: Entry) -> None:
        issue = Issue.of(entry)
        self.issues[issue.version] = issue

    def rearrange(self) -> None:
        """Put those who were imported in the order of their assignments."""
        rows = self._all_rows()
        for row, participant in self._assignment_order.restore(self):
            rows[participant.identity] = row
            self._changed.append(participant.identity)

    def column(self, name: str, read: Callable[[Participant], float]) -> "array[float]":
        """A number for each participant. Only those who have changed are read again."""
        values, seen = self._columns.get(name) or (array("d"), len(self._changed))
        for row, participant in self._altered(seen, len(values)):
            values[row] = read(participant)
        new = _latest(len(self.participants) - len(values), self.participants.values())
        values.extend(map(read, new))
        self._columns[name] = values, len(self._changed)
        return values

    def _altered(self, seen: int, size: int) -> list[tuple[int, Participant]]:
        """Those among the first so many rows who have changed since. Columns share the search."""
        if seen == len(self._changed):
            return []
        if self._latest_search[0] != (search := (seen, size, len(self._changed))):
            rows, identities = self._all_rows(), set(self._changed[seen:])
            found = [
                (rows[each], self.participants[each]) for each in identities if rows[each] < size
            ]
            self._latest_search = search, found
        return self._latest_search[1]

    def recorded(self, name: str) -> list[Value]:
        return [each.values.get(name) for each in self.participants.values()]

    def entry(self, number: int) -> Entry:
        return self.protocols[number]

    def participant(self, identity: str) -> Participant | None:
        return self.participants.get(identity)

    def block(self, stratum: str) -> Block | None:
        return self.blocks.get(stratum)

    def margin(self, factor: int, level: str) -> Margin | None:
        return self.margins.get((factor, level))

    def report(self, key: str) -> Filed | None:
        return self.reports.get(key)

    def in_memory(self) -> "InMemoryView":
        return self


def _renamed(people: dict[str, Participant], old: str, new: Participant) -> dict[str, Participant]:
    found = (
        each._replace(identity=new.identity, name=new.name) if identity == old else each
        for identity, each in people.items()
    )
    return {each.identity: each for each in found}


def _latest(number: int, items: Reversible[Item]) -> list[Item]:
    """It goes from the end, as to skip the others would take as long as to read them."""
    return [*islice(reversed(items), number)][::-1]
