"""The entries that take back an imported assignment, or give it to the right identifier.

The file's index finds an entry by one identifier. So a renaming takes two: one that ends the old
identifier, and one that begins the new.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

from adaptrial.base.errors import LedgerError
from adaptrial.conduct.commands.command import Command, Draw
from adaptrial.conduct.commands.participants import LOST, exchanged, find, has_outcome, is_lost
from adaptrial.conduct.outside import voiding
from adaptrial.conduct.storage.entries import Change, Entry
from adaptrial.conduct.storage.records import LedgerState, Participant
from adaptrial.conduct.storage.view import LedgerView

if TYPE_CHECKING:
    from adaptrial.conduct.audit.replayer import LedgerReplayer


@dataclass(frozen=True)
class Void(Command[None]):
    participant: str
    reason: str

    kind = "void"
    needs_reason = True

    def apply(self, ledger: LedgerView, draw: Draw) -> Change[None]:
        found = _imported(ledger, self.participant)
        further = (each.values for each in (found.further or {}).values())
        if any(map(has_outcome, (found.values, *further))) or found.forbids_data_use:
            raise LedgerError(
                f"participant {found.name!r} has an outcome, or forbids the use of their data, so "
                "they took part. If their identifier is wrong: adaptrial trial rename. If that was "
                "entered by mistake, take it back first."
            )
        return Change(exchanged(ledger.counts, [found], []), participant=found)

    def replay(self, entry: Entry, replayer: "LedgerReplayer") -> None:
        voiding.replay_void(replayer, entry)


@dataclass(frozen=True)
class Vacate(Command[None]):
    participant: str

    kind = "vacate"

    def apply(self, ledger: LedgerView, draw: Draw) -> Change[None]:
        return Change(ledger.counts, participant=_imported(ledger, self.participant))


@dataclass(frozen=True)
class Rename(Command[None]):
    participant: str
    former: str
    reason: str

    kind = "rename"
    needs_reason = True

    def prerequisite(self, ledger: LedgerView) -> Vacate:
        return Vacate(self.former)

    def apply(self, ledger: LedgerView, draw: Draw) -> Change[None]:
        name, last, identity_of = self.participant, ledger.last, ledger.codes.participant
        if last.kind != Vacate.kind or last.participant.identity != identity_of(self.former):
            raise LedgerError("the former identifier has not been vacated.")
        if identity_of(name) == last.participant.identity:
            raise LedgerError(f"{name!r} and {self.former!r} are one identifier. Give another.")
        if is_lost(ledger, name):
            raise LedgerError(f"participant {name!r} {LOST}")
        if ledger.named(name):
            raise LedgerError(
                f"participant {name!r} is in the ledger already. If both are one person, void the "
                "wrong one: adaptrial trial void"
            )
        renamed = last.participant._replace(identity=identity_of(name), name=name)
        return Change(ledger.counts, participant=renamed)

    def replay(self, entry: Entry, replayer: "LedgerReplayer") -> None:
        voiding.replay_rename(replayer, entry)

    def details(self, entry: Entry, state: LedgerState) -> Iterator[str]:
        yield f"was {self.former}"


def _imported(ledger: LedgerView, name: str) -> Participant:
    """One whose identifier nothing else in force refers to."""
    found, cut = find(ledger, name), ledger.state.frozen_cut
    if not found.outside:
        raise LedgerError(
            f"participant {found.name!r} was randomized by the ledger itself, and that assignment "
            "stands. If it was a mistake: adaptrial trial mark-in-error"
        )
    if cut and cut.recommendation:
        raise LedgerError(
            "a recommendation rests on the participants as they are. First enter its decision, or "
            "freeze the cut again (adaptrial trial cut)."
        )
    reports = ledger.in_memory().reports.values()
    if any(each.participant == found.name and not each.is_retracted for each in reports):
        raise LedgerError(
            f"participant {found.name!r} has adverse events or deviations. Retract those first "
            "(adaptrial trial retract), and report them again under the right identifier."
        )
    return found
