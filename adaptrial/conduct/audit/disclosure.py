"""What has been shown of the arms and the results. Only a copy is read without an entry."""

from dataclasses import dataclass, field
from pathlib import Path

from adaptrial.base.errors import LedgerError
from adaptrial.base.prose import counted
from adaptrial.conduct.audit.times import Times
from adaptrial.conduct.commands.start import Start
from adaptrial.conduct.storage import store
from adaptrial.conduct.storage.codec import from_json
from adaptrial.conduct.storage.entries import Entry
from adaptrial.conduct.storage.keys import key_beside
from adaptrial.conduct.storage.staleness import Mismatch, mismatch
from adaptrial.conduct.storage.stored_view import StoredView
from adaptrial.conduct.storage.view import InMemoryView


def notes_on_copy(ledger: StoredView, key_path: Path, *, unlogged: bool) -> list[str] | None:
    """What else to say of a copy. None if the unblinding has to be logged.

    Each entry names the file that it was written in, so the trial's own ledger is known under any
    name, and wherever its key has gone.
    """
    path = ledger.store.path
    problem = ledger.key and mismatch(ledger.store, ledger.key)
    is_own = ledger.last.inode == (store.inode(path) or -1)
    if unlogged and problem is Mismatch.STALE:
        return ["This copy lacks the trial's latest entries, which its key has seen."]
    if unlogged and is_own:
        raise LedgerError(
            f"{path}: is the trial's own ledger and no copy, so each unblinding is logged. Leave "
            "out --unlogged, and give the key (--key) if it is elsewhere. A copy can inherit the "
            "inode of a ledger that was deleted: if this is one, copy it once more."
        )
    if unlogged:
        return []
    if problem:
        raise LedgerError(
            f"{path}: {problem.value}. To read a copy as it is, say that it is one (--unlogged)."
        )
    if ledger.key:
        return None
    start = from_json(Start, ledger.entry(1).content.arguments)
    if is_own or key_path != key_beside(path) or start.key_is_apart:
        advice = "" if is_own else " If this is a copy, say so (--unlogged)."
        raise LedgerError(
            f"{path}: this unblinds, and logging that needs the key (--key), which is not at "
            f"{key_path}.{advice}"
        )
    return []


@dataclass
class Disclosures:
    """For a report. Those of single arms are routine, so they are summed, and hide no other."""

    times: Times
    results: list[tuple[str, str, str]] = field(default_factory=list)
    arms: dict[tuple[str, str], tuple[str, set[str]]] = field(default_factory=dict)
    _searched: dict[tuple[str, str], bytearray] = field(default_factory=dict)  # by entry number

    def add_results(self, entry: Entry, action: str) -> None:
        self.results.append((self.times.text(entry.number), entry.operator, action))

    def add_arms(self, entry: Entry, action: str, participants: list[str]) -> None:
        first = self.times.text(entry.number), set[str]()
        _, names = self.arms.setdefault((entry.operator, action), first)
        names.update(participants)

    def add_runs(
        self, entry: Entry, action: str, runs: list[list[int]], ledger: InMemoryView
    ) -> None:
        """Those assigned in these runs of entries. Whoever an earlier run had is passed over."""
        import numpy as np

        searched = self._searched.setdefault((entry.operator, action), bytearray())
        searched += bytes(entry.number - len(searched))
        entries = np.array(ledger.column("assigned in", lambda each: each.assignment_entry), int)
        before = np.array(searched)[entries]
        for first, last in runs:
            searched[first : last + 1] = b"\1" * (last + 1 - first)
        everyone, rows = [*ledger.participants.values()], np.array(searched)[entries] > before
        self.add_arms(entry, action, [everyone[row].name for row in np.flatnonzero(rows).tolist()])

    def rows(self) -> tuple[tuple[str, str, str], ...]:
        """When, who, and by what."""
        rows = list(self.results)
        for (operator, action), (time, names) in self.arms.items():
            number = counted(len(names), "participant")
            rows.append((time, operator, f"{action}, from then on: the arm of {number}"))
        return tuple(sorted(rows, key=lambda row: row[0]))
