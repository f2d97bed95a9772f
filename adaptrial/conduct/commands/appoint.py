"""The entry that gives a trial which is under way a data monitoring committee."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from adaptrial.base.errors import LedgerError
from adaptrial.conduct.commands.command import Command, Draw
from adaptrial.conduct.storage.entries import Change, Entry
from adaptrial.conduct.storage.records import Committee, LedgerState
from adaptrial.conduct.storage.view import LedgerView

if TYPE_CHECKING:
    from adaptrial.conduct.audit.replayer import LedgerReplayer


@dataclass(frozen=True)
class Appoint(Command[None]):
    reason: str

    kind = "appoint"
    needs_reason = True
    outdates_look = False
    keeps_allocation = True

    def apply(self, ledger: LedgerView, draw: Draw) -> Change[None]:
        if ledger.state.committee:
            raise LedgerError("the trial has a committee already.")
        state = ledger.state._replace(committee=Committee(), deferred_until=None)
        return Change(ledger.counts, state=state)

    def replay(self, entry: Entry, replayer: "LedgerReplayer") -> None:
        replayer.add_intervention(entry, "a data monitoring committee was appointed", self.reason)


def committee_of(state: LedgerState) -> Committee:
    """Of a trial that is to have another meeting."""
    if state.committee is None:
        raise LedgerError(
            "the trial has no committee, so each look takes all the data and comes into force at "
            "once. To have cuts and decisions, appoint one: adaptrial trial appoint"
        )
    if state.has_ended:
        raise LedgerError("the trial has ended.")
    return state.committee


def check_nothing_pending(state: LedgerState) -> None:
    """A recommendation holds only for the design and the arms under which it was computed."""
    if (cut := state.frozen_cut) and cut.recommendation:
        raise LedgerError(
            f"the recommendation on the data cut as of {cut.date} awaits the committee's decision. "
            "Record that first: adaptrial trial decide"
        )
