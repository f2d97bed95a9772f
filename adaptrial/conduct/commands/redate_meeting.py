"""The entry that corrects the date of a committee's meeting.

Whatever goes by that date reads it from the decision, so it is given decisions with their dates
corrected. The stored entries stay as they are.
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import TYPE_CHECKING, NamedTuple, Self

from adaptrial.base.errors import LedgerError
from adaptrial.base.prose import counted
from adaptrial.conduct.audit.times import Times
from adaptrial.conduct.commands.command import Command, Draw
from adaptrial.conduct.intake.dates import as_days
from adaptrial.conduct.storage.entries import Change, Entry, legible
from adaptrial.conduct.storage.records import LedgerState
from adaptrial.conduct.storage.stretches import Part
from adaptrial.conduct.storage.view import InMemoryView, LedgerView

if TYPE_CHECKING:
    from adaptrial.conduct.audit.replayer import LedgerReplayer


class Redated(NamedTuple):
    decision: int  # its entry
    was: str


@dataclass(frozen=True)
class RedateMeeting(Command[Redated]):
    meeting: int  # counted from 1
    date: str
    reason: str

    kind = "redate_meeting"
    needs_reason = True
    outdates_look = False
    keeps_allocation = True
    result_type = Redated

    @classmethod
    def requested(cls, ledger: LedgerView, meeting: int | None, date: str, reason: str) -> Self:
        return cls(len(_decisions(ledger)) if meeting is None else meeting, date, reason)

    def apply(self, ledger: LedgerView, draw: Draw) -> Change[Redated]:
        decisions = _decisions(ledger)
        if not 1 <= self.meeting <= len(decisions):
            raise LedgerError(
                f"meeting: it has the decisions of {counted(len(decisions), 'meeting')}. Only "
                "those can be dated again, and they count from 1."
            )
        before, decision = decisions[self.meeting - 1]
        cut, was = before.state.frozen_cut, decision.content.arguments["date"]
        assert cut is not None
        if self.date == was:
            raise LedgerError(f"meeting {self.meeting} is dated {was} already.")
        if self.date < cut.date:
            raise LedgerError(f"the meeting cannot come before its data cut, as of {cut.date}.")
        times = Times.of(ledger.in_memory().dated)
        if as_days(self.date) > times.days(decision.number) + 1:  # a local day may be ahead
            entered = times.text(decision.number)[:10]
            raise LedgerError(f"the meeting cannot follow its decision's entry, on {entered}.")
        return Change(ledger.counts, Redated(decision.number, was), state=ledger.state)

    def remember(self, entry: Entry, ledger: InMemoryView) -> None:
        days = {self.result_in(entry).decision: self.date}
        ledger.turns = [_dated(each, days) for each in ledger.turns]

    def replay(self, entry: Entry, replayer: "LedgerReplayer") -> None:
        replayer.remarks.append(
            f"Meeting {self.meeting} had been dated {self.result_in(entry).was}, and that was "
            f"corrected ({legible(self.reason)})."
        )

    def details(self, entry: Entry, state: LedgerState) -> Iterator[str]:
        yield f"meeting {self.meeting} was on {self.date}, and not {self.result_in(entry).was}"


def _decisions(ledger: LedgerView) -> list[tuple[Entry, Entry]]:
    """Each after the entry that set the state before it."""
    return [pair for pair in pairwise(ledger.in_memory().turns) if pair[1].kind == "decide"]


def corrected_dates(history: Iterable[Part]) -> dict[int, str]:
    """Of the meetings that have one, by the entries of their decisions."""
    return {
        each.content.result["decision"]: each.content.arguments["date"]
        for each in history
        if isinstance(each, Entry) and each.kind == RedateMeeting.kind
    }


def with_dates(history: Iterable[Part], days: Mapping[int, str]) -> list[Part]:
    """For a replay, which has to know a meeting's true date as it comes to the decision."""
    return [_dated(each, days) if isinstance(each, Entry) else each for each in history]


def _dated(entry: Entry, days: Mapping[int, str]) -> Entry:
    """An earlier correction gives way too, as a replay may end before the latest."""
    content = entry.content
    decision = content.result["decision"] if entry.kind == RedateMeeting.kind else entry.number
    if decision not in days:
        return entry
    arguments = content.arguments | {"date": days[decision]}
    return entry._replace(content=content._replace(arguments=arguments))
