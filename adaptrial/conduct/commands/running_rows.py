"""The columns that a model reads, which each update brings forward from an earlier one."""

import base64
import json
from array import array
from collections.abc import Callable, Iterable, MutableSequence
from typing import Any, Self

import numpy as np

from adaptrial.conduct.audit.participants import logged_allocation, participants_of
from adaptrial.conduct.storage.codec import JsonObject
from adaptrial.conduct.storage.entries import Entry
from adaptrial.conduct.storage.records import Participant, Value
from adaptrial.conduct.storage.stored_view import StoredView
from adaptrial.conduct.storage.stretches import participants_in
from adaptrial.conduct.storage.summaries import SPAN
from adaptrial.conduct.storage.view import LedgerView

NAME = "the columns that an update reads"  # of their summary
# Entries for each row. To read so many costs about as much as to keep the columns again.
WORTH_KEEPING = 0.002
# Beside the routine ones, the kinds of entry across which they can be brought forward.
KEEP_ROWS = frozenset(("update", "draws", "unblind", "disclose", "backup"))


class RunningRows:
    """Only the participants who have changed since the columns were kept are read."""

    def __init__(
        self,
        ledger: LedgerView,
        kept: JsonObject,
        changed: Iterable[Participant],
        changes: list[int],
    ) -> None:
        self.changes = changes  # as in the ledger's view
        self._kept, self._columns = kept, dict[str, Any]()
        # A participant is known by the entry that assigned them. New ones come last.
        by_entry = {each.assignment_entry: each for each in changed}
        entries = self._columns["entry"] = _unpacked(kept.get("entry", ""))
        rows = np.flatnonzero(np.isin(np.array(entries, int), list(by_entry))).tolist()
        self._changed = {row: by_entry.pop(int(entries[row])) for row in rows}
        self._changed.update(enumerate(by_entry.values(), start=len(entries)))
        entries.extend(by_entry)
        self._size = len(entries)
        self.participants = participants_of(ledger, columns=self)
        if ledger.protocol.allocation.discounting:
            logged_allocation(self)

    @classmethod
    def of(cls, ledger: LedgerView) -> Self:
        """From all the entries."""
        view = ledger.in_memory()
        return cls(ledger, {}, view.participants.values(), view.changes[:])

    @classmethod
    def for_update(cls, ledger: LedgerView) -> Self | None:
        """None if the participants are as quick to come by."""
        if not isinstance(ledger, StoredView) or ledger.last.number < SPAN:
            return None
        if not isinstance(rows := ledger.until_next_entry.get(NAME), cls):
            rows = ledger.until_next_entry[NAME] = cls._brought_forward(ledger)
        return rows

    @classmethod
    def _brought_forward(cls, ledger: StoredView) -> Self:
        """They begin afresh after any entry that might alter their meaning or their order."""
        kept = ledger.summary(NAME)
        since = ledger.history(after=kept.number) if kept else []
        others = [each for each in since if isinstance(each, Entry)]
        if kept and all(entry.kind in KEEP_ROWS for entry in others):
            columns, changes = json.loads(kept.text)
            updates = (each for each in others if each.kind == "update")
            changes += [u.content.counts.randomized for u in updates if not u.state.is_issue_due]
            rows = cls(ledger, columns, participants_in(since).values(), changes)
            if ledger.last.number - kept.number < rows._size * WORTH_KEEPING:
                return rows
        else:
            rows = cls.of(ledger)
        ledger.keep(NAME, ledger.last, rows.to_text())
        return rows

    def column(self, name: str, read: Callable[[Participant], float]) -> "array[float]":
        if name not in self._columns:
            self._columns[name] = self._patched(_unpacked(self._kept.get(name, "")), read)
        found: array[float] = self._columns[name]
        return found

    def recorded(self, name: str) -> list[Value]:
        if (key := f"recorded {name}") not in self._columns:
            values = self._kept.get(key, [])
            self._columns[key] = self._patched(values, lambda each: each.values.get(name))
        found: list[Value] = self._columns[key]
        return found

    def _patched(self, values: MutableSequence[Any], read: Callable[[Participant], Any]) -> Any:
        for row, participant in self._changed.items():
            if row == len(values):
                values.append(read(participant))
            else:
                values[row] = read(participant)
        assert len(values) == self._size
        return values

    def to_text(self) -> str:
        return json.dumps([self._columns, self.changes], default=_packed, sort_keys=True)


def _packed(numbers: "array[float]") -> str:
    return base64.b64encode(np.asarray(numbers, "<f8").tobytes()).decode()


def _unpacked(text: str) -> "array[float]":
    return array("d", np.frombuffer(base64.b64decode(text), "<f8").astype(float).tobytes())
