"""What a look and an update share: the driver, run for one event on all the ledger's data."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby

import numpy as np

from adaptrial.allocation.discounting import Discounting
from adaptrial.analysis.replay.outcome_order import order_of
from adaptrial.analysis.replay.recorded import RecordedRows, RecordedSums, rows_by_endpoint
from adaptrial.analysis.replay.timeline import Timeline
from adaptrial.base.arrays import Integers
from adaptrial.base.errors import FitError
from adaptrial.conduct.audit.dating import Datings
from adaptrial.conduct.audit.participants import logged_allocation, participants_of
from adaptrial.conduct.audit.times import Times
from adaptrial.conduct.commands import ledger_state, sequential_tests, stages
from adaptrial.conduct.commands.draws import StoredDraws, usual_inferences
from adaptrial.conduct.commands.due import trial_counts, update_counts
from adaptrial.conduct.commands.randomize import Randomized
from adaptrial.conduct.commands.running_rows import RunningRows
from adaptrial.conduct.commands.running_sums import RunningSums, SummedUpdate
from adaptrial.conduct.storage.codec import JsonObject, from_json
from adaptrial.conduct.storage.records import LedgerState
from adaptrial.conduct.storage.view import Columns, LedgerView
from adaptrial.data.participants import Dates, Participants
from adaptrial.engine.discounting import discounted_rows
from adaptrial.engine.driver import run
from adaptrial.engine.estimation.look_analysis import single_look_design
from adaptrial.engine.estimation.participant_groups import ParticipantGroups, batch_starts
from adaptrial.engine.estimation.table_groups import table_groups
from adaptrial.engine.events import Event
from adaptrial.engine.policies import policy_of
from adaptrial.engine.projection.information import needs_enrollment
from adaptrial.engine.scheduler import Scheduler
from adaptrial.engine.source import Source
from adaptrial.engine.state import State
from adaptrial.engine.step import Step
from adaptrial.engine.table.allocation_record import AllocationRecord
from adaptrial.estimators.estimator import Design
from adaptrial.models.by_endpoint import PRIMARY_ENDPOINT, ByEndpoint
from adaptrial.models.inference import Inference
from adaptrial.models.posteriors.posterior import Lazy
from adaptrial.models.rows import Rows
from adaptrial.protocol import Protocol
from adaptrial.protocol.endpoints.visits import visit_endpoints


def event_of(ledger: LedgerView, look: int | None) -> Event:
    counts, scheduler = trial_counts(ledger), Scheduler.of(ledger.protocol)
    event = Event(counts.randomized, int(counts.in_unit(scheduler.outcome_unit)), look)
    if look is not None or scheduler.update_endpoint is None:
        return event
    counted = update_counts(ledger.counts, scheduler.update_endpoint)
    return event._replace(due=int(counted.in_unit(scheduler.update_unit)))


def read_by_update(ledger: LedgerView) -> Participants:
    rows = RunningRows.for_update(ledger)
    return rows.participants if rows else participants_of(ledger)


def timeline_of(
    ledger: LedgerView, participants: Participants, events: list[Event], look: int | None
) -> Timeline:
    """The latest event sees all follow-up that has been recorded, so none has a time of its own."""
    order = order_of(ledger.protocol, participants)
    return Timeline(order, events, look, improvised=False, deviations={}, times=order.cut_times({}))


def engine_state(ledger: LedgerView) -> State:
    """With what is in force, and as yet no participants."""
    protocol, state = ledger.protocol, ledger.state
    status, policy = ledger_state.read_status(state.status), policy_of(protocol, state.policy)
    empty = State.empty(protocol, status, np.array([state.allocation]), policy)
    if protocol.decisions.closed_test:
        return replace(empty, stages=stages.read(state.stages))
    return sequential_tests.read_into(empty, ledger)


def step_of(ledger: LedgerView, look: int | None) -> Step:
    """Sampled posteriors come from the entry just before."""
    inferences = _inferences(ledger, look)
    if any(each.is_sampled for each in inferences.values()):
        stored = from_json(StoredDraws, ledger.last.content.arguments)
        inferences = stored.read_by(inferences, ledger)
    return _run(ledger, look, inferences)


def sample(ledger: LedgerView, look: int | None) -> StoredDraws | None:
    """The draws to store before this step, if any of its posteriors is sampled."""
    inferences = _inferences(ledger, look)
    if not (sampled := [name for name, each in inferences.items() if each.is_sampled]):
        return None
    Inference.of(inferences.primary.model)  # a user's model has to have been passed
    posteriors, found = _run(ledger, look, inferences).posteriors, {}
    for name in sampled:
        with suppress(FitError):  # any that the step reads has been fitted by now
            found[name] = Lazy.resolved(posteriors[name])
    return StoredDraws.of(found)


def state_after(ledger: LedgerView, state: LedgerState, step: Step) -> LedgerState:
    """`state`, with what the step has decided."""
    protocol, after = ledger.protocol, step.after
    if after.size is not None:
        protocol = protocol.resized(size := int(after.size[0]))
        state = ledger_state.resized(state, protocol, size)
    if step.event.look is not None:
        state = sequential_tests.stored_in(state, after)
        state = state._replace(stages=stages.stored(after.stages), closed_in_stage=None)
    state = state._replace(
        allocation_set_at=ledger.counts.randomized,
        policy=after.policy.to_json() if after.allocation.any() else state.policy,
        next_update=ledger_state.next_update(protocol, ledger.counts),
    )
    entry = ledger.last.number + 1
    return ledger_state.put_in_force(
        state, protocol, entry, after.trial_status, after.allocation, is_update=True
    )


def _inferences(ledger: LedgerView, look: int | None) -> ByEndpoint[Inference]:
    """An update that cannot be fitted keeps the allocation: it must not cost the outcomes."""
    found = usual_inferences(ledger.protocol, is_real=look is not None)
    return found.map(lambda each: each.quick) if look is None else found


def _run(ledger: LedgerView, look: int | None, inferences: ByEndpoint[Inference]) -> Step:
    source = _source(ledger, event_of(ledger, look), inferences)
    information = tuple(ledger.state.information_at_looks)
    return next(run(ledger.protocol, source, engine_state(ledger), information)).step


def _source(ledger: LedgerView, event: Event, inferences: ByEndpoint[Inference]) -> Source:
    if event.look is None and (sums := RunningSums.for_update(ledger)):
        return SummedUpdate(sums, event, inferences)
    if event.look is None and (rows := RunningRows.for_update(ledger)):
        timeline = timeline_of(ledger, rows.participants, [event], None)
        return _LoggedRows(ledger.protocol, rows, {}, inferences, rows.participants, timeline)
    protocol, view, inference = ledger.protocol, ledger.in_memory(), inferences.primary
    if event.look is not None and needs_enrollment(protocol):
        participants, now = _in_calendar_time(ledger)
        timeline = timeline_of(ledger, participants, [event], event.look)
        timeline = replace(timeline, elapsed={event: now or 0.0})
    else:
        participants = participants_of(ledger)
        timeline = timeline_of(ledger, participants, [event], event.look)
    source: RecordedRows | RecordedSums
    if inference.reads_rows or protocol.allocation.discounting or protocol.endpoints:
        source = _LoggedRows(
            protocol, view, view.randomized_at_look, inferences, participants, timeline
        )
    else:
        source = RecordedSums(protocol, inference, participants, timeline)
    if event.look is not None:
        data = _LookData(protocol, inferences, participants, [*view.assignments], [*view.changes])
        source.weighted = lambda _index, _state, endpoint: data.weighted(endpoint)
    if event.look is not None and protocol.combination:
        source.in_earlier_stage = stages.in_earlier_stage(ledger)
        source.closed_in_stage = np.isin(protocol.arm_names, ledger.state.closed_in_stage or [])
    return source


@dataclass(frozen=True)
class _LookData:
    """For the estimators. Nothing is computed until it is asked for."""

    protocol: Protocol
    inferences: ByEndpoint[Inference]
    participants: Participants
    assignments: list[JsonObject]
    changes: list[int]

    def weighted(self, endpoint: str) -> tuple[ParticipantGroups, Design]:
        view, inference = self.protocol.for_endpoint(endpoint), self.inferences[endpoint]
        visits = [self._rows[name] for name in visit_endpoints(endpoint, view.outcome)]
        groups = table_groups(view, inference, self._rows[endpoint], self._record, visits=visits)
        return groups, single_look_design(view, inference)

    @cached_property
    def _rows(self) -> ByEndpoint[Rows]:
        return rows_by_endpoint(self.protocol, self.participants, self.changes)

    @cached_property
    def _record(self) -> AllocationRecord:
        """Of the probabilities that were logged. An arm has 0 before an amendment added it."""
        logged = np.zeros((len(self.assignments), len(self.protocol.arms)))
        first = 0
        for result, alike in groupby(self.assignments):
            own, count = from_json(Randomized, result).probabilities, len([*alike])
            logged[first : first + count, : len(own)] = own
            first += count
        is_new = batch_starts(np.zeros(len(logged), int), logged)
        return AllocationRecord.of_one_trial(logged[is_new], is_new.cumsum() - 1)


def _in_calendar_time(ledger: LedgerView) -> tuple[Participants, float | None]:
    """With their times of entry, and the time now.

    They are as the entries so far date them: a later correction of times changes no past look.
    """
    datings, clock = Datings(ledger, Times.of(ledger.in_memory().dated)), ledger.state.design.clock
    if clock is not None:
        entry = (datings.primary.days_enrolled() - clock.start) / clock.days_in_unit
        return participants_of(ledger, {PRIMARY_ENDPOINT: Dates(entry)}), ledger.counts.time
    name = participants_of(ledger).followed_endpoint
    dating = datings.each[name]
    dates = dating.in_calendar_time()
    participants = participants_of(ledger, {PRIMARY_ENDPOINT: Dates(dates.enrolled), name: dates})
    return participants, dating.time_now(participants.for_endpoint(name))


class _LoggedRows(RecordedRows):
    """The allocation probabilities are those that were logged, and are not worked out again."""

    def __init__(
        self,
        protocol: Protocol,
        columns: Columns,
        randomized_at_look: Mapping[int, int],
        inferences: ByEndpoint[Inference],
        participants: Participants,
        timeline: Timeline,
    ) -> None:
        trial = protocol, inferences.primary, participants, timeline
        super().__init__(*trial, columns.changes, {n: inferences[n] for n in participants.further})
        self.columns, self.randomized_at = columns, randomized_at_look

    def entered_by_look(self, state: State) -> dict[int, Integers]:
        earlier = {look: np.array([count]) for look, count in self.randomized_at.items()}
        return earlier | super().entered_by_look(state)

    def fill_probabilities(self, state: State, end: int) -> None:
        pass

    def discounted(self, discounting: Discounting, index: int, state: State) -> Rows:
        assert isinstance(state.observed, Rows)
        return discounted_rows(discounting, state.observed, *logged_allocation(self.columns))
