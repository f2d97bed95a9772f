"""The entries that change nothing, and only log who has seen or copied what."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby
from typing import TYPE_CHECKING, Annotated, Self

from adaptrial.conduct.commands.command import Command, Draw
from adaptrial.conduct.storage.codec import OPTIONAL, Stored
from adaptrial.conduct.storage.entries import Change, Entry
from adaptrial.conduct.storage.records import LedgerState
from adaptrial.conduct.storage.view import LedgerView

if TYPE_CHECKING:
    from adaptrial.conduct.audit.replayer import LedgerReplayer

_MANY = 256  # participants; fewer are always named


class _Access(Command[None]):
    outdates_look = False

    def apply(self, ledger: LedgerView, draw: Draw) -> Change[None]:
        return Change(ledger.counts)


@dataclass(frozen=True)
class Unblind(_Access):
    """Results by arm were shown."""

    by: Annotated[str, Stored("action")]

    kind = "unblind"

    def replay(self, entry: Entry, replayer: "LedgerReplayer") -> None:
        replayer.disclosures.add_results(entry, self.by)

    def details(self, entry: Entry, state: LedgerState) -> Iterator[str]:
        yield f"unblinded by {self.by}"


@dataclass(frozen=True)
class Disclose(_Access):
    """Some participants' arms were shown again, or else a refusal told of the results."""

    by: Annotated[str, Stored("action")]
    participants: Annotated[list[str] | None, OPTIONAL] = None
    refusal: Annotated[str | None, OPTIONAL] = None
    # Further participants, as the first and last of each run of the entries that assigned them.
    assigned_in: Annotated[list[list[int]] | None, OPTIONAL] = None

    kind = "disclose"

    @classmethod
    def of_arms(cls, ledger: LedgerView, action: str, names: list[str]) -> Self:
        """A cumulative file would otherwise add every name again, each time that it is read."""
        names = list(dict.fromkeys(names))
        if len(names) < max(_MANY, ledger.counts.randomized // 10):
            return cls(action, names)
        everyone = ledger.in_memory().participants
        held = {name: everyone.get(ledger.codes.participant(name)) for name in names}
        shown = {each.assignment_entry for each in held.values() if each}
        entries = sorted(each.assignment_entry for each in everyone.values())
        runs = [list(run) for is_shown, run in groupby(entries, shown.__contains__) if is_shown]
        new = [name for name, each in held.items() if each is None]
        return cls(action, new, assigned_in=[[run[0], run[-1]] for run in runs] or None)

    def replay(self, entry: Entry, replayer: "LedgerReplayer") -> None:
        if self.participants is None:
            replayer.disclosures.add_results(entry, f"{self.by}, refused")
        else:
            replayer.disclosures.add_arms(entry, self.by, self.participants)
            if self.assigned_in:
                replayer.disclosures.add_runs(entry, self.by, self.assigned_in, replayer.ledger)

    def details(self, entry: Entry, state: LedgerState) -> Iterator[str]:
        if self.participants is None:
            yield f"{self.by} was refused: {self.refusal}"
        else:
            runs = (f"everyone assigned in entries {a} to {b}" for a, b in self.assigned_in or ())
            yield f"{self.by} disclosed the arm of {', '.join([*runs, *self.participants])}"


@dataclass(frozen=True)
class Backup(_Access):
    file: str

    kind = "backup"

    def details(self, entry: Entry, state: LedgerState) -> Iterator[str]:
        yield f"copied to {self.file}"
