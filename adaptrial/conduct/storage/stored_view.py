"""A ledger as its file has it, read through the indexes and the summaries."""

import math
import time
from collections.abc import Iterator
from itertools import pairwise
from weakref import WeakValueDictionary

from adaptrial.base.errors import LedgerError
from adaptrial.conduct.storage import stretches
from adaptrial.conduct.storage.entries import NO_HASH, VACATING, Entry, Row
from adaptrial.conduct.storage.failures import Damaged
from adaptrial.conduct.storage.keys import Key
from adaptrial.conduct.storage.records import Block, Margin, Participant
from adaptrial.conduct.storage.reports import Filed
from adaptrial.conduct.storage.store import MARGINS, PARTICIPANT, REPORT, SETS_STATE, STRATUM, Store
from adaptrial.conduct.storage.stretches import Part, end_of, packed
from adaptrial.conduct.storage.summaries import SPAN, Summary, span_name
from adaptrial.conduct.storage.view import InMemoryView, LedgerView, OwnFunction


class _Span(list[Part]):
    """As a plain list can have no weak reference."""


# By their summaries' signatures. A command that opens its ledger twice then decodes them once.
_IN_USE = WeakValueDictionary[str, _Span]()


class StoredView(LedgerView):
    """It checks each entry and summary that it reads, so nothing is decided from an altered one."""

    def __init__(self, store: Store, name: str, key: Key | None, model: OwnFunction) -> None:
        self.store, self.name, self.key, self.model = store, name, key, model
        self._memory: InMemoryView | None = None
        self._spans: dict[int, list[Part]] = {}  # those that were read, by their last entry
        self._unsummarized: list[Entry] = []  # added through this view, to the span under way
        self.until_next_entry: dict[str, object] = {}  # what was costly to work out, by name
        self.now = time.time() / 86400
        self.last = self._checked(store.latest())
        self.state = self._checked(store.latest(SETS_STATE)).state

    def _checked(self, row: Row | None) -> Entry:
        if row and row.is_whole and (self.key is None or row.is_signed_by(self.key)):
            return Entry.read(row)
        raise self._damage()

    def _damage(self) -> LedgerError:
        first = self.store.latest("number = 1")
        if self.key and first and first.is_whole:
            commitment = Entry.read(first).content.arguments["commitment"]
            if commitment != self.key.commitment:
                return LedgerError(
                    f"{self.key.path}: is not the key of {self.name}. Give its own (--key)."
                )
        return Damaged(self.name, "an entry is missing, or is not as it was written")

    def entry(self, number: int) -> Entry:
        return self._checked(self.store.latest("number = ?", number))

    def participant(self, identity: str, upto: float = math.inf) -> Participant | None:
        """As the entries up to that number left them."""
        if self._memory and upto >= self.last.number:
            return self._memory.participant(identity)
        row = self.store.latest(f"{PARTICIPANT} = ? AND number <= ?", identity, upto)
        entry = self._checked(row) if row else None
        return entry.participant if entry and entry.kind not in VACATING else None

    def block(self, stratum: str) -> Block | None:
        row = self.store.latest(f"{STRATUM} = ?", stratum)
        return self._checked(row).content.block if row else None

    def margin(self, factor: int, level: str) -> Margin | None:
        row = self.store.latest(f"{MARGINS[factor]} = ?", level)
        margins = self._checked(row).content.margins if row else None
        return margins[factor] if margins else None

    def report(self, key: str) -> Filed | None:
        row = self.store.latest(f"{REPORT} = ?", key)
        return Filed.of(self._checked(row)) if row else None

    def reports_from(self, start: str) -> list[Filed]:
        """Those whose keys start so."""
        self.store.index_reports()
        end = f"{start[:-1]}{chr(ord(start[-1]) + 1)}"
        found = map(self._checked, self.store.rows(f"{REPORT} >= ? AND {REPORT} < ?", start, end))
        return list({each.key: each for each in map(Filed.of, found)}.values())

    def chain(self) -> Iterator[Entry]:
        """Every entry in full. `history` is far quicker."""
        return self.entries(0, self.last.number)

    def entries(self, after: int, upto: int) -> Iterator[Entry]:
        previous = self.entry(after).hash if after else NO_HASH
        for row in self.store.rows("number > ? AND number <= ?", after, upto):
            entry = self._checked(row)
            if entry.previous != previous:
                raise self._damage()
            yield entry
            previous = row.hash
        if upto > after and previous != self.entry(upto).hash:
            raise self._damage()

    def history(self, after: int = 0, upto: int | None = None) -> list[Part]:
        """The entries between those numbers, with the routine ones in stretches."""
        parts: list[Part] = []
        upto = self.last.number if upto is None else upto
        while after < upto:
            end = min(after - after % SPAN + SPAN, upto)
            parts += self._span(end) if end - after == SPAN else packed(self.entries(after, end))
            after = end
        if any(end_of(one).hash != following.previous for one, following in pairwise(parts)):
            raise self._damage()
        return parts

    def _span(self, end: int) -> list[Part]:
        if end not in self._spans:
            if summary := self.summary(span_name(end)):
                self._spans[end] = _IN_USE.get(summary.mac) or _IN_USE.setdefault(
                    summary.mac, _Span(stretches.from_text(summary.text, self.entry))
                )
            else:
                self._spans[end] = self._summarized(list(self.entries(end - SPAN, end)))
        return self._spans[end]

    def _summarized(self, span: list[Entry]) -> list[Part]:
        parts, last = list(packed(span)), span[-1]
        self.keep(span_name(last.number), last, stretches.to_text(parts))
        return parts

    def summary(self, name: str) -> Summary | None:
        """None unless there is one that can be trusted."""
        found = next(self.store.summaries("name = ?", name), None)
        if not (found and self.key and found.is_of_this_version and found.is_signed_by(self.key)):
            return None
        last = self.store.latest("number = ?", found.number)
        return found if last and last.hash == found.head else None

    def keep(self, name: str, last: Entry, text: str) -> None:
        """A summary of the entries up to `last`. Only a writer stores it."""
        if self.key and self.store.is_writing:
            self.store.keep(Summary.signed(name, last, text, self.key))

    def in_memory(self) -> InMemoryView:
        self._memory = self._memory or InMemoryView(self.history(), self.model)
        self._memory.key = self.key
        return self._memory

    def add(self, entry: Entry) -> None:
        self.store.append(entry.row)
        self.store.index_margins(len(entry.content.margins or ()))
        super().add(entry)
        if self._memory:
            self._memory.add(entry)
        self.until_next_entry.clear()
        self._unsummarized.append(entry)
        if entry.number % SPAN == 0:
            added, self._unsummarized = self._unsummarized, []
            self._summarized([*self.entries(entry.number - SPAN, added[0].number - 1), *added])
