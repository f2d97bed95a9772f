"""What the engine found in a real trial, be that from a file or from a ledger."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import cached_property

import numpy as np

from adaptrial.analysis.replay.endpoint_cuts import timeline_for
from adaptrial.analysis.replay.meetings import Meeting
from adaptrial.analysis.replay.planned_end import incomplete_follow_up, off_planned_end
from adaptrial.analysis.replay.recorded import all_sums, rows_at, table_of
from adaptrial.analysis.replay.timeline import Timeline
from adaptrial.base.arrays import Floats, Integers
from adaptrial.data.follow_up import TrialFollowUp, is_awaited
from adaptrial.data.participants import Participants
from adaptrial.engine.estimation.stopping_record import spending_test
from adaptrial.engine.events import Event
from adaptrial.engine.scheduler import NEAR_LOOK
from adaptrial.engine.state import State
from adaptrial.engine.step import Step
from adaptrial.engine.table.allocation_record import AllocationRecord
from adaptrial.engine.table.participant_table import ParticipantTable
from adaptrial.estimators.estimator import Objection
from adaptrial.models.by_endpoint import PRIMARY_ENDPOINT, ByEndpoint
from adaptrial.models.inference import Inference
from adaptrial.models.rows import ObservedData, Rows
from adaptrial.protocol import Protocol

# A sampler draws otherwise on another machine, and a simulated trial logs what Laplace gave.
SAMPLING_SLACK = 0.05


@dataclass(frozen=True)
class LedgerRecord:
    """What only a ledger knows."""

    head: str
    locked: Protocol  # the first version
    days_enrolled: Floats  # since 1970
    look_times: Mapping[int, str]
    unblindings: tuple[tuple[str, str, str], ...]  # when, who, and by what
    elapsed: float | None  # by its last entry, where the looks go by time
    meetings: tuple[Meeting, ...] = ()
    cut_date: str | None = None  # of the data, if they are a cut that awaits a committee's decision


@dataclass(frozen=True)
class Replay:
    """What the protocol makes of the data."""

    protocol: Protocol
    inference: Inference
    participants: Participants
    timeline: Timeline
    looks: list[Step]
    state: State  # after the last event
    allocation: AllocationRecord  # with a period from the start, and one from each event
    _: KW_ONLY
    changes: Sequence[int]  # the number randomized at each change of the allocation
    ledger_record: LedgerRecord | None = None  # if it was read from a ledger, and not worked out
    remarks: tuple[str, ...] = ()  # on how it was run
    assumed: tuple[str, ...] = ()  # what the user states of the data, by name
    is_declared_final: bool = False  # the user says that no more outcomes will come
    declared_final_despite: str | None = None  # the `shortfall`, if the user says that it ended
    allocation_objection: Objection | None = None  # if a ratio that should be constant was not
    is_off_plan: bool = False  # arms or the trial opened or closed otherwise than by the rules
    only_closed_arms: bool = False  # it left its plan in no other way
    is_repeatable: bool = True  # the protocol and the timeline would assign it again
    further_inferences: Mapping[str, Inference] = field(default_factory=dict)
    # From `for_endpoint`: which endpoint this is, and the replay that has them all.
    endpoint: str = PRIMARY_ENDPOINT
    whole: "Replay | None" = None

    def for_endpoint(self, name: str) -> "Replay":
        """With that endpoint as the only outcome, under the trial's own allocation and looks.

        Its protocol is the endpoint's view, and its events count that endpoint's outcomes. For the
        primary endpoint it is this same replay.
        """
        return self if name == PRIMARY_ENDPOINT else self._further[name]

    @cached_property
    def _further(self) -> dict[str, "Replay"]:
        return {name: self._of_further(name) for name in self.participants.further}

    def _of_further(self, name: str) -> "Replay":
        """An amendment may have added it after some looks."""
        timeline = self._timeline_for(name)
        own = dict(zip(self.timeline.events, timeline.events, strict=True))
        looks = [step for step in self.looks if name in step.posteriors]
        return replace(
            self,
            protocol=self.protocol.for_endpoint(name),
            inference=self.further_inferences[name],
            participants=timeline.outcome_order.participants,
            timeline=timeline,
            looks=[_step_for(step, name, own[step.event]) for step in looks],
            state=_state_for(self.state, name),
            further_inferences={},
            endpoint=name,
            whole=self,
        )

    def _timeline_for(self, endpoint: str) -> Timeline:
        return timeline_for(self.protocol, self.participants, self.timeline, endpoint)

    @cached_property
    def table(self) -> ParticipantTable:
        """With the allocation probabilities, and with outcomes timed as the looks count them."""
        ranks = self.timeline.outcome_order.ranks
        table = table_of(self.protocol, self.participants, ranks, self.changes)
        return replace(table, allocation=(self.allocation,))

    @property
    def allocations(self) -> Floats:
        """(periods, arms)."""
        return self.allocation.by_period[0, :, 0]

    @property
    def period(self) -> Integers:
        """For each participant, the allocation that was in force."""
        return self.allocation.period[0]

    @property
    def ended(self) -> Step | None:
        return self.looks[-1] if self.state.trial_status.reason[0] else None

    @property
    def enrollment_stop(self) -> Step | None:
        """The look that stopped enrollment for expected success, unless that was overruled."""
        looks = self.state.trial_status.enrollment_stop
        number = 0 if looks is None else looks[0]
        return next((step for step in self.looks if step.event.number == number), None)

    @property
    def meetings(self) -> tuple[Meeting, ...]:
        return self.ledger_record.meetings if self.ledger_record else ()

    @property
    def pending_cut(self) -> str | None:
        """The date of a committee's cut, if this is a recommendation on that and not in force."""
        return self.ledger_record.cut_date if self.ledger_record else None

    @property
    def keeps_spending_test(self) -> bool:
        """Off plan, as closing an arm by hand leaves the other arms' bounds as they were."""
        return self.only_closed_arms and spending_test(self.protocol) is not None

    @property
    def days_enrolled(self) -> Floats | None:
        return (self.ledger_record or self.participants).days_enrolled

    @cached_property
    def follow_up_objection(self) -> Objection | None:
        """Incomplete follow-up is refused, unless its endpoint is only reported."""
        follow_up = TrialFollowUp.of(self.protocol, self.participants)
        follow_up = replace(follow_up, endpoint=self.endpoint)
        incomplete = None if self.whole is None else follow_up.incompleteness()
        return incomplete or follow_up.objection(self.assumed)

    @cached_property
    def shortfall(self) -> str | None:
        """How the data fall short of the planned end, or run past it."""
        if self.whole is not None:  # the plan counts the primary endpoint
            return self.whole.shortfall
        if self.enrollment_stop:
            return incomplete_follow_up(self.protocol, self.participants)
        return off_planned_end(self.protocol, self.participants)

    @property
    def is_at_its_end(self) -> bool:
        """A ledger knows whether its last look was conducted, and whose outcomes are awaited."""
        if self.ledger_record and not self.ended:
            return is_awaited(self.participants).mean() <= NEAR_LOOK and not self.shortfall
        if not self.ended and self.protocol.schedule.by == "time":
            return False
        return bool(self.ledger_record or self.declared_final_despite or not self.shortfall)

    def at_decision(self) -> "Replay | None":
        """With only what the look that ended the trial saw. None if nothing came later."""
        if self.ended is None:
            return None
        each = [self, *self._further.values()]
        has_more = any(own.differs_from(own.rows_at(own.looks[-1].event)) for own in each)
        return self.limited_to(self.ended.event) if has_more else None

    def differs_from(self, cut: Rows) -> bool:
        """Whether anything was added or corrected after an earlier data cut."""
        then, now = (np.r_[r.outcome, r.exposure, r.weight] for r in (cut, self.rows))
        return then.shape != now.shape or not np.allclose(then, now, rtol=1e-12, atol=0)

    def limited_to(self, event: Event) -> "Replay":
        """With only what that event saw, of every endpoint."""
        if self.whole is not None:
            in_whole = self.whole.timeline.events[self.timeline.events.index(event)]
            return self.whole.limited_to(in_whole).for_endpoint(self.endpoint)
        further = {name: self._rows_at(event, name) for name in self.participants.further}
        participants = self.participants.limited_to(self.rows_at(event), further)
        outcome_order = self.timeline.outcome_order.of(participants)
        return replace(
            self,
            participants=participants,
            timeline=replace(self.timeline, outcome_order=outcome_order),
            allocation=self.allocation.of_first(len(participants)),
        )

    @property
    def looks_in_effect(self) -> Integers:
        """For each participant, how many looks had taken effect when they were assigned."""
        starts = sorted(step.event.in_effect_from for step in self.looks)
        return np.searchsorted(starts, np.arange(len(self.participants)), side="right")

    def allocation_probabilities(
        self, rows: Integers | slice, arms: Integers | int | slice = slice(None)
    ) -> Floats:
        """Some participants' allocation probabilities, for some arms."""
        return self.allocation.probabilities(0, rows, 0, arms)

    @cached_property
    def assigned(self) -> Floats:
        """Each participant's propensity for the arm that they got."""
        return self.allocation_probabilities(np.arange(len(self.period)), self.participants.arm)

    @cached_property
    def log_gap(self) -> Floats | None:
        """For each participant of the trial, the largest gap between the log and the replay."""
        log = self.participants.log
        if log is None:
            return None
        if self.whole is not None:
            return self.whole.log_gap
        within = slice(self.ended.event.in_effect_from if self.ended else None)
        if log.every_arm is None:
            return np.abs(log.assigned - self.assigned)[within]
        return np.abs(log.every_arm[within] - self.allocation_probabilities(within)).max(axis=1)

    def rows_at(self, event: Event) -> Rows:
        return rows_at(self.table, self.timeline, [event])

    def _rows_at(self, event: Event, endpoint: str) -> Rows:
        return rows_at(self.table, self.timeline, [event], endpoint)

    @cached_property
    def rows(self) -> Rows:
        """With every outcome in the data."""
        return self.table.as_of(entered=self.table.size).rows()

    @cached_property
    def observed(self) -> ObservedData:
        """The same, as the model reads it."""
        return (
            self.rows if self.inference.reads_rows else all_sums(self.protocol, self.participants)
        )

    @property
    def tolerance(self) -> float:
        """How far a logged propensity may lie from the replayed one, and still be the same."""
        log, is_sampled = self.participants.log, self.inference.method in ("nuts", "bootstrap")
        return (log.tolerance if log else 0.0) + SAMPLING_SLACK * is_sampled


def _step_for(step: Step, endpoint: str, event: Event) -> Step:
    """No rule belongs to a view, so it has no results of rules."""
    before, after = (_state_for(state, endpoint) for state in (step.before, step.after))
    view, posterior = step.protocol.for_endpoint(endpoint), step.posteriors[endpoint]
    return Step(view, event, before, after, ByEndpoint.of(posterior), [], step.limits_relaxed)


def _state_for(state: State, endpoint: str) -> State:
    return replace(state, endpoints=ByEndpoint.of(state.endpoints[endpoint]))
