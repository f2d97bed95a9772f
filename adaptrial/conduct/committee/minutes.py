"""A committee's meetings, as a replay of the ledger comes upon them."""

from collections.abc import Iterator
from copy import copy
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, NamedTuple

from adaptrial.analysis.replay.meetings import Meeting
from adaptrial.base.prose import counted
from adaptrial.conduct.audit.participants import participants_of
from adaptrial.conduct.commands.look import deviations
from adaptrial.conduct.committee.cut_view import CutView, before_cut
from adaptrial.conduct.committee.harms import later_harms
from adaptrial.conduct.storage.entries import legible
from adaptrial.conduct.storage.view import LedgerView
from adaptrial.decisions.status import is_closed
from adaptrial.engine.events import Event
from adaptrial.engine.step import Step

if TYPE_CHECKING:
    from adaptrial.conduct.audit.replayer import LedgerReplayer
    from adaptrial.conduct.commands.decide import Decide
    from adaptrial.conduct.commands.recommend import Recommended

NO_LOOK = "none, as no look was due"


class _Computed(NamedTuple):
    """A recommendation. The cut and the step are there only if the replay repeats looks."""

    result: "Recommended"
    cut: CutView | None
    step: Step | None


@dataclass
class Minutes:
    meetings: list[Meeting] = field(default_factory=list)
    date: str | None = None  # of the cut that is frozen
    pending: _Computed | None = None
    at_hand: CutView | None = None  # one that the command has just made from the same entries

    def add_cut(self, date: str) -> Iterator[str]:
        """This and the next yield remarks."""
        if self.date:
            when = "after its results had been seen" if self.pending else "before any unblinding"
            yield f"The data cut as of {self.date} gave way to one as of {date}, {when}."
        self.date, self.pending = date, None

    def add_recommendation(
        self, result: "Recommended", replayer: "LedgerReplayer"
    ) -> Iterator[str]:
        assert self.date is not None
        ledger, earlier = replayer.ledger, self.meetings.pop() if self.pending else None
        look = result.looked.summary.look if result.looked else None
        meeting = Meeting(
            meeting=len(self.meetings) + 1,
            as_of=self.date,
            look=look,
            randomized=result.counts.randomized,
            outcomes=getattr(result.counts, ledger.protocol.outcome.follow_up.unit),
            computations=earlier.computations + 1 if earlier else 1,
            recommendation=_in_words(result, ledger),
        )
        self.meetings.append(meeting)
        cut = self._cut_of(ledger) if replayer.repeats_looks else None
        step = None
        if cut and result.looked and result.state:
            step = replayer.repeated(cut, result.looked, result.state)
        self.pending = _Computed(result, cut, step)
        if earlier and (earlier.look, earlier.recommendation) != (look, meeting.recommendation):
            yield (
                f"The recommendation on the data cut as of {self.date} changed when it was "
                f"computed again, after its results had been seen: from {_spelled(earlier)} to "
                f"{_spelled(meeting)}."
            )

    def _cut_of(self, ledger: LedgerView) -> CutView:
        cut = self.at_hand
        return cut if cut and cut.last.hash == ledger.last.hash else CutView.of(ledger)

    def add_decision(self, decide: "Decide", replayer: "LedgerReplayer") -> None:
        assert self.pending is not None
        self.meetings[-1] = self.meetings[-1]._replace(
            date=decide.date,
            decision=decide.in_words(),
            reason=legible(decide.reason) if decide.reason else None,
            randomized_at_decision=replayer.ledger.counts.randomized,
        )
        result, cut, _ = self.pending
        self._add_look(replayer)
        if cut and result.looked:
            replayer.at_last_look = cut.in_their_places()
            replayer.seen_at_last_look = [each.identity for each in cut.everyone[: cut.reach]]
            replayer.is_redesigned |= not cut.follows_entries
            if result.looked.cut.hash != participants_of(replayer.ledger).hash:
                replayer.current_look = None
        self.date = self.pending = None

    def on_cut(self, replayer: "LedgerReplayer") -> "LedgerReplayer":
        """For the closed report: the trial at its cut, were the recommendation accepted."""
        if not (self.pending and self.pending.cut):
            return replayer
        result, cut = self.pending.result, copy(self.pending.cut)
        cut.state = result.state or cut.state
        found = self._within(cut, replayer)
        self._add_look(found)
        if result.looked:
            found.at_last_look, found.seen_at_last_look = participants_of(cut), [*cut.participants]
        found.allocations = [*found.allocations, cut.state.allocation]
        return found

    def on_frozen_cut(self, replayer: "LedgerReplayer") -> "LedgerReplayer":
        """For the open report, which has the same data as the closed one of its meeting."""
        ledger = replayer.ledger
        if self.date is None or ledger.state.has_ended:
            return replayer
        found = self._within(CutView.of(ledger), replayer)
        note = (
            f"These are the data of the committee's frozen cut, as of {self.date}. The ledger has "
            f"{counted(ledger.counts.randomized, 'participant')} by now. For the latest data, give "
            "today's date: adaptrial progress --as-of"
        )
        found.cut_notes = [note, *found.cut_notes]
        return found

    def _within(self, cut: CutView, replayer: "LedgerReplayer") -> "LedgerReplayer":
        found = replayer.within(cut)
        found.cut_date, found.cut_notes = self.date, [*found.cut_notes, *later_harms(cut)]
        return found

    def _add_look(self, replayer: "LedgerReplayer") -> None:
        assert self.pending is not None
        result, cut, step = self.pending
        if not (result.looked and result.state):
            return
        index = result.state.looks_done - 1
        randomized, outcomes, _ = result.looked.cut
        pipeline = replayer.ledger.counts.randomized - randomized
        event = Event(randomized, outcomes, index, pipeline=pipeline)
        replayer.events = [*before_cut(replayer.events, event), event]
        replayer.counts_at[event] = result.counts
        replayer.looked.append(result.looked)
        replayer.look_times[index], replayer.current_look = self.meetings[-1].as_of, index
        if cut and step:
            replayer.steps.append(replace(step, event=event))
            replayer.remarks += deviations(result.looked, result.state, cut)


def _in_words(result: "Recommended", ledger: LedgerView) -> str:
    if not (result.looked and result.state):
        return NO_LOOK
    protocol, state = ledger.protocol, ledger.state
    arms = zip(state.design.arms, state.status.arms, result.state.status.arms, strict=True)
    closed = (
        f"{arm} is {protocol.in_words(after)}"
        for arm, before, after in arms
        if is_closed(after) and after != before
    )
    return "; ".join([protocol.action(result.looked.summary.decision), *closed])


def _spelled(meeting: Meeting) -> str:
    look = f" at look {meeting.look}" if meeting.look else ""
    return f'"{meeting.recommendation}"{look}'
