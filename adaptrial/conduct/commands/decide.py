"""The entry of a committee's decision, with which its recommendation comes into force.

It is that look, followed by whatever overrulings make up the committee's departures from it. They
make one entry, so that nobody can tell from the outside whether there were any.
"""

from collections.abc import Iterator
from copy import copy
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, NamedTuple

import numpy as np

from adaptrial.base.arrays import Mask
from adaptrial.base.errors import LedgerError
from adaptrial.base.prose import listing
from adaptrial.conduct.commands import ledger_state
from adaptrial.conduct.commands.appoint import committee_of
from adaptrial.conduct.commands.command import Command, Draw
from adaptrial.conduct.commands.ledger_state import arms_named, put_in_force, read_status
from adaptrial.conduct.commands.overrule import Overrule
from adaptrial.conduct.commands.participants import times_awaited
from adaptrial.conduct.commands.recommend import Recommended
from adaptrial.conduct.storage.codec import from_json
from adaptrial.conduct.storage.entries import Change, Entry
from adaptrial.conduct.storage.records import BeforeLook, Committee, FrozenCut, LedgerState
from adaptrial.conduct.storage.view import InMemoryView, LedgerView
from adaptrial.decisions.status import is_closed
from adaptrial.engine.late_arms import Openings

if TYPE_CHECKING:
    from adaptrial.conduct.audit.replayer import LedgerReplayer


class Departure(NamedTuple):
    overruling: Overrule
    before: LedgerState
    after: LedgerState


@dataclass(frozen=True)
class Decide(Command[None]):
    decision: Literal["accept", "continue", "stop"]
    date: str  # of the meeting
    reason: str | None
    keep: list[str]
    close: list[str]

    kind = "decide"
    sets_allocation = True

    def apply(self, ledger: LedgerView, draw: Draw) -> Change[None]:
        cut, recommended = _pending(ledger)
        self._check(ledger, cut)
        state = accepted = _accepted(ledger, recommended)
        if departures := list(self._departures(ledger, accepted)):
            state = _after_departures(ledger, departures[-1].after, recommended)
        counts = ledger.counts
        if state.status.enrollment_stop:
            counts = counts._replace(times_awaited=times_awaited(ledger, ledger.protocol))
        committee = Committee(latest=cut.date if cut.look else committee_of(ledger.state).latest)
        return Change(counts, state=state._replace(committee=committee))

    def _check(self, ledger: LedgerView, cut: FrozenCut) -> None:
        """None of these refusals depends on what was recommended."""
        state = ledger.state
        if self.decision not in ("accept", "continue", "stop"):
            raise LedgerError(f"{self.decision!r} is no decision.")
        if (self.decision != "accept" or self.close) and not (self.reason or "").strip():
            raise LedgerError("this needs a reason, which the ledger keeps. Give one (--reason).")
        if self.date < cut.date:
            raise LedgerError(f"the meeting cannot come before its data cut, as of {cut.date}.")
        is_last = cut.look == len(ledger.protocol.schedule.looks)
        if is_last and (self.decision == "continue" or self.close):
            raise LedgerError(
                "the last look ends the trial, so accept it (--accept). To go on after that, amend "
                "the schedule."
            )
        kept, closed = (arms_named(state.design.arms, names) for names in (self.keep, self.close))
        if (kept & closed).any():
            raise LedgerError("an arm cannot be both kept and closed. Name it once.")
        if self.close:
            ledger_state.with_closed(state, read_status(state.status), self.close)

    def _departures(self, ledger: LedgerView, state: LedgerState) -> Iterator[Departure]:
        """From the `state` that accepting would leave."""
        for next_overruling in (self._declining, self._closing, self._stopping):
            if overruling := next_overruling(ledger.state, state):
                after = overruling.state_after(_under(state, ledger))
                if after.closed_in_stage and _has_seen_only_the_cut(ledger):
                    after = after._replace(closed_in_stage=None)
                yield Departure(overruling, state, after)
                state = after

    def _declining(self, before: LedgerState, accepted: LedgerState) -> Overrule | None:
        if self.decision != "continue":
            return None
        arms, is_open = before.design.arms, read_status(accepted.status).open
        stops = _stops(before, accepted)
        if self.keep:
            kept = _names(arms, arms_named(arms, self.keep) & ~is_open) or self.keep * stops
        else:
            closed = read_status(before.status).open & ~is_open
            kept = _names(arms, closed if stops else closed & ~arms_named(arms, self.close))
        return Overrule(self.reason or "", kept, [], stop=False) if kept or stops else None

    def _closing(self, before: LedgerState, state: LedgerState) -> Overrule | None:
        arms = state.design.arms
        named = arms_named(arms, self.close) & [not is_closed(each) for each in state.status.arms]
        if state.has_ended or not named.any():
            return None
        return Overrule(self.reason or "", [], _names(arms, named), stop=False)

    def _stopping(self, before: LedgerState, state: LedgerState) -> Overrule | None:
        if self.decision != "stop" or state.has_ended:
            return None
        return Overrule(self.reason or "", [], [], stop=True)

    def starts_period(self, before: LedgerState, after: LedgerState) -> bool:
        return (before.looks_done, before.status) != (after.looks_done, after.status)

    def remember(self, entry: Entry, ledger: InMemoryView) -> None:
        """A stage of a combination test ends at the cut, and not here."""
        cut, recommended = _pending(ledger)
        if cut.look:
            # Others may have been imported in among those whom the recommendation counted.
            places = enumerate(ledger.participants.values(), start=1)
            known = [n for n, each in places if each.assignment_entry < (cut.recommendation or 0)]
            ledger.randomized_at_look[cut.look - 1] = known[recommended.reach - 1]
            ledger.seen_in_cuts |= set(recommended.with_outcomes or ())

    def replay(self, entry: Entry, replayer: "LedgerReplayer") -> None:
        ledger, (_, recommended) = replayer.ledger, _pending(replayer.ledger)
        replayer.minutes.add_decision(self, replayer)
        for overruling, before, after in self._departures(ledger, _accepted(ledger, recommended)):
            replayer.current_look = None
            what = overruling.account_for(before, after, replayer)
            replayer.add_intervention(entry, what, overruling.reason, day=self.date)

    def details(self, entry: Entry, state: LedgerState) -> Iterator[str]:
        yield f"the meeting of {self.date} decided: {self.in_words()}"

    def in_words(self) -> str:
        arms = {"keep": self.keep, "close": self.close}
        named = (f"{verb} {listing(names, most=60)}" for verb, names in arms.items() if names)
        return "; ".join([self.decision, *named])


def _pending(ledger: LedgerView) -> tuple[FrozenCut, Recommended]:
    cut = committee_of(ledger.state).cut
    if cut is None or cut.recommendation is None:
        raise LedgerError("no recommendation awaits a decision. Compute one: adaptrial trial look")
    return cut, from_json(Recommended, ledger.entry(cut.recommendation).content.result)


def _accepted(ledger: LedgerView, recommended: Recommended) -> LedgerState:
    """The state with the recommendation in force. The rest of it may be later than the cut."""
    now, look = ledger.state, recommended.state
    if look is None:
        return now
    protocol = _under(look, ledger).protocol
    state = now._replace(
        design=look.design,
        looks_done=look.looks_done,
        information_at_looks=look.information_at_looks,
        contrasts=look.contrasts,
        further_contrasts=look.further_contrasts,
        hypotheses=look.hypotheses,
        stages=look.stages,
        closed_in_stage=None,
        policy=look.policy,
        before_look=BeforeLook(now.status, now.allocation),
        allocation_set_at=ledger.counts.randomized,
        next_update=ledger_state.next_update(protocol, ledger.counts),
    )
    status, allocation = read_status(look.status), np.array([look.allocation])
    return put_in_force(state, protocol, ledger.last.number + 1, status, allocation, is_update=True)


def _after_departures(
    ledger: LedgerView, state: LedgerState, recommended: Recommended
) -> LedgerState:
    """A trial that goes on does so as if no stop had come between.

    So its blocks are not abandoned, its size is re-estimated, and arms open whose time has come.
    """
    if state.has_ended or state.status.enrollment_stop:
        return state
    if size := recommended.size_going_on:
        state = ledger_state.resized(state, ledger.protocol, size)
    view, before = _under(state, ledger), read_status(state.status)
    randomized = np.array([[recommended.counts.randomized]])
    status = Openings.of(view.protocol).opened(before, randomized, recommended.state is not None)
    allocation = np.array([state.allocation])
    if (opening := status.open & ~before.open).any():
        weights, set_at = allocation + opening / before.open.sum(), state.allocation_set_at
        allocation = view.protocol.allocator.carried_over(
            weights, status.open, status.control, set_at
        )
    now = ledger.state
    state = state._replace(
        restriction=now.restriction, allocation=now.allocation, outside=now.outside
    )
    entry, is_look = ledger.last.number + 1, recommended.state is not None
    return put_in_force(state, view.protocol, entry, status, allocation, is_update=is_look)


def _has_seen_only_the_cut(ledger: LedgerView) -> bool:
    """Of a look. The committee's closures then owe nothing to the outcomes of the next stage."""
    cut, _ = _pending(ledger)
    return cut.look is not None and ledger.in_memory().latest_unblinding <= cut.last_entry


def _stops(before: LedgerState, after: LedgerState) -> bool:
    """The trial, or its enrollment."""
    return after.has_ended or after.status.enrollment_stop != before.status.enrollment_stop


def _under(state: LedgerState, ledger: LedgerView) -> LedgerView:
    view = copy(ledger)
    view.state = state
    return view


def _names(arms: list[str], marked: Mask) -> list[str]:
    return [arm for arm, is_marked in zip(arms, marked[0], strict=True) if is_marked]
