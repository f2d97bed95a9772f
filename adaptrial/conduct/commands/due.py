"""The scheduler's milestones as a ledger has stored them, with any deferral of a look."""

from typing import NamedTuple, Self

from adaptrial.base.prose import counted, listing
from adaptrial.conduct.storage.records import Counts, LedgerState
from adaptrial.conduct.storage.view import LedgerView
from adaptrial.engine import scheduler
from adaptrial.engine.scheduler import TrialCounts, Unit

NOUNS = {"outcomes": "outcome", "events": "event", "randomized": "participant"}


def trial_counts(ledger: LedgerView) -> TrialCounts:
    counts = ledger.counts
    is_complete = counts.awaited == 0 and counts.randomized >= ledger.state.design.size
    if ledger.state.status.enrollment_stop:
        times = counts.times_awaited
        is_complete = (times.unfinished if times else counts.awaited) == 0
    is_complete = is_complete and not awaited_endpoints(ledger)
    time = counts.time or 0.0
    return TrialCounts(counts.randomized, counts.outcomes, counts.events, time, is_complete)


def update_counts(counts: Counts, endpoint: str | None) -> TrialCounts:
    """With the outcomes and events of a further endpoint, if the updates count one."""
    own = counts.of_endpoint(endpoint) if endpoint else counts
    return TrialCounts(counts.randomized, own.outcomes, own.events)


def awaited_endpoints(ledger: LedgerView) -> dict[str, int]:
    """The further ones on which the last look decides, with the participants who lack them."""
    if (further := ledger.state.design.further) is None:
        return {}
    awaited = {name: ledger.counts.awaited_for(name) for name in further.decisive}
    return {name: count for name, count in awaited.items() if count}


class Due(NamedTuple):
    counts: TrialCounts
    state: LedgerState
    awaited: dict[str, int]  # as in `awaited_endpoints`
    for_update: TrialCounts

    @classmethod
    def of(cls, ledger: LedgerView) -> Self:
        update = ledger.state.next_update
        counted = update_counts(ledger.counts, update.endpoint if update else None)
        return cls(trial_counts(ledger), ledger.state, awaited_endpoints(ledger), counted)

    @property
    def look(self) -> bool:
        upcoming = self.state.next_look
        if upcoming is None or self.waits_at(upcoming.look):
            return False
        return scheduler.is_look_due(upcoming.milestone, self.counts)

    @property
    def is_waiting(self) -> bool:
        """Whether the last look would be due, but for the outcomes of further endpoints."""
        upcoming = self.state.next_look
        if upcoming is None or not self.waits_at(upcoming.look):
            return False
        return upcoming.milestone.is_reached(self.counts)

    def waits_at(self, look: int | None) -> bool:
        """Whether that look, counted from 1, lacks outcomes of a further endpoint."""
        further = self.state.design.further
        return bool(self.awaited and further and look == further.waiting_look)

    @property
    def pressing_look(self) -> bool:
        """It is due, there are data, and it is not deferred until the look after it.

        Under a committee none is, as enrollment goes on.
        """
        if self.state.committee:
            return False
        until = self.state.deferred_until
        is_deferred = until is not None and not until.milestone.is_reached(self.counts)
        return self.look and self.counts.randomized > 0 and not is_deferred

    @property
    def _awaits_committee(self) -> bool:
        """From when a look is due, or is computed a little early, until its decision."""
        cut = self.state.frozen_cut
        return self.state.committee is not None and (self.look or bool(cut and cut.look))

    def update(self, *, or_owed: bool = False) -> bool:
        """A look takes the place of an update. One that was skipped is owed, and delays nothing."""
        upcoming = self.state.next_update
        if upcoming is None or self.counts.randomized >= self.state.design.size:
            return False
        if self._awaits_committee:
            return False
        is_due = upcoming.milestone.is_reached(self.for_update)
        return (is_due or (or_owed and bool(upcoming.is_owed))) and not self.pressing_look

    def describe(self) -> str:
        if self.state.next_look is None:
            return "The trial has ended."
        if cut := self.state.frozen_cut:
            return f"The data cut as of {cut.date} awaits the committee's decision."
        look, milestone = self.state.next_look
        if self.look and self.state.committee:
            return f"Look {look} is due, and awaits its data cut."
        if self.look and self.state.deferred_until and not self.pressing_look:
            return f"Look {look} is due, and has been deferred."
        if self.look:
            return f"Look {look} is due."
        if self.is_waiting:
            each = (f"{name} for {counted(n, 'participant')}" for name, n in self.awaited.items())
            return (
                f"Look {look} waits for {listing(each)}. If no more will come, ask for it "
                "(--final)."
            )
        if self.state.status.enrollment_stop:
            return f"Enrollment has stopped. Look {look} comes when follow-up has ended."
        if milestone.count is None:
            return f"Look {look} comes when follow-up has ended."
        if look == self.state.design.concealed_look:
            return f"Look {look} is due at the size that re-estimation has set."
        return f"Look {look} is due at {counted_in(self.state, milestone.unit, milestone.count)}."


def counted_in(state: LedgerState, unit: Unit, count: int) -> str:
    clock = state.design.clock
    return counted(count, clock.unit[:-1] if clock and unit == "time" else NOUNS[unit])
