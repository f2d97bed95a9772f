"""The one trial that happened, as a source for the engine."""

from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from adaptrial.analysis.replay.looks_by_time import entry_times
from adaptrial.analysis.replay.outcome_order import order_for
from adaptrial.analysis.replay.timeline import Timeline
from adaptrial.base.arrays import Floats, Integers, Mask
from adaptrial.data.follow_up import TrialFollowUp
from adaptrial.data.participants import Participants
from adaptrial.engine.estimation.look_analysis import LookAnalysis, TableAnalysis
from adaptrial.engine.estimation.participant_groups import ParticipantGroups
from adaptrial.engine.events import Event
from adaptrial.engine.projection.information import retention_of
from adaptrial.engine.scheduler import NEAR_LOOK
from adaptrial.engine.source import Source, SummedSource
from adaptrial.engine.state import Cohort, Enrollment, State
from adaptrial.engine.table.participant_table import DataCut, ParticipantTable
from adaptrial.engine.table.periods import periods_of
from adaptrial.engine.table_source import TableSource
from adaptrial.estimators.estimator import Design
from adaptrial.models.by_endpoint import PRIMARY_ENDPOINT, ByEndpoint
from adaptrial.models.inference import Inference
from adaptrial.models.rows import ObservedData, Rows
from adaptrial.protocol import Protocol

EVIDENTLY_DUE = 12  # participants, of whom an open arm gets none in 1 of 160,000 trials


class _RealTrial(Source):
    """Participants enter when they did, whatever the allocation says."""

    protocol: Protocol
    participants: Participants
    timeline: Timeline
    # Arms that were closed on seeing some of the stage's outcomes, where a ledger tells.
    closed_in_stage: Mask | bool = False
    # Its own allocation probabilities at a look, if the driver does not see them all.
    weighted: "Callable[[int, State, str], tuple[ParticipantGroups, Design]] | None" = None

    def follow(self, protocol: Protocol, participants: Participants, timeline: Timeline) -> None:
        self.protocol, self.participants, self.timeline = protocol, participants, timeline

    @cached_property
    def _last_row(self) -> Integers:
        """Of each arm."""
        last = np.full(len(self.protocol.arms), -1)
        np.maximum.at(last, self.participants.arm, np.arange(len(self.participants)))
        return last

    @cached_property
    def _last_count(self) -> Integers:
        """For each arm, in the looks' units: when it last got a participant."""
        if self.protocol.schedule.by != "events":
            return self._last_row
        return np.searchsorted(self.timeline.outcome_order.entered, self._last_row, "right")

    @abstractmethod
    def seen_at(
        self, events: Sequence[Event], timeline: Timeline, known: Any
    ) -> ByEndpoint[ObservedData]:
        """What some of a timeline's events saw, as so many trials. `known` was seen before them."""

    def analysis(
        self, protocol: Protocol, index: int, state: State, endpoint: str = PRIMARY_ENDPOINT
    ) -> LookAnalysis:
        if self.weighted is None:
            return super().analysis(protocol, index, state, endpoint)  # type: ignore[safe-super]
        return TableAnalysis(partial(self.weighted, index, state, endpoint))

    def enrollment(self, index: int, state: State) -> Enrollment | None:
        if self.participants.enrolled is None:
            return None
        event, timeline, cells = self.events[index], self.timeline, len(state.trials)
        if timeline.elapsed:
            entry, now = entry_times(self.protocol, self.participants), timeline.elapsed[event]
        else:
            name = self.participants.followed_endpoint
            follow_up = TrialFollowUp.of(self.protocol, self.participants, name)
            entry, now = follow_up.enrollment_by(timeline.moment(event, name), event.randomized)
        return Enrollment(np.tile(entry[: event.randomized], (cells, 1)), np.full(cells, now))

    def stage_family(self, index: int, state: State) -> Mask:
        """An arm that got nobody, of the many that it was due, evidently closed before."""
        looks = [event for event in self.events[:index] if event.look is not None]
        arms = self.participants.arm[
            looks[-1].in_effect_from if looks else 0 : self.events[index].randomized
        ]
        is_absent = np.bincount(arms, minlength=len(self.protocol.arms)) == 0
        is_closed = is_absent & (len(arms) * state.allocation > EVIDENTLY_DUE)
        return state.trial_status.active & ~is_closed | self.closed_in_stage

    def overruled_arms(self, index: int) -> Mask | None:
        """An arm that still got participants halfway to the next look was evidently not closed.

        Earlier ones may have been randomized before the verdict was known.
        """
        event, schedule = self.events[index], self.protocol.schedule
        gap = np.diff(schedule.looks[event.look or 0 :][:2]).sum()
        count = event.outcomes if schedule.by == "events" else event.randomized
        went_on = self._last_count >= count + (gap / 2 if gap else np.inf)
        if event.pipeline:
            went_on &= self._last_row >= (1 + NEAR_LOOK) * event.in_effect_from
        return went_on[None]


class RecordedSums(_RealTrial, SummedSource):
    trials = 1

    def __init__(
        self,
        protocol: Protocol,
        inference: Inference,
        participants: Participants,
        timeline: Timeline,
    ) -> None:
        self.outcome = protocol.outcome
        self.inferences = ByEndpoint.of(inference)
        self.arms, self.events = len(protocol.arms), timeline.events
        seen = [event.outcomes for event in timeline.events]
        self.known_at = np.searchsorted(seen, timeline.outcome_order.ranks)
        self.follow(protocol, participants, timeline)

    def enroll(self, index: int, state: State) -> list[Cohort]:
        first = self.events[index - 1].in_effect_from if index else 0
        rows = np.arange(first, self.events[index].in_effect_from)
        arrivals = self.known_at[rows]
        return [
            self._cohort(rows[arrivals == at], at, state) for at in np.unique(arrivals).tolist()
        ]

    def pipeline(self, index: int, state: State, entered: list[Cohort]) -> Floats | None:
        if not (event := self.events[index]).pipeline:
            return None
        arms = self.participants.arm[event.randomized : event.in_effect_from]
        return np.bincount(arms, minlength=self.arms)[None] * 1.0

    def retention(self, index: int, state: State) -> Floats:
        is_known = self.participants.has_outcome & (self.known_at <= index)
        return retention_of(is_known[None, : self.events[index].randomized])

    def _cohort(self, rows: Integers, known_at: int, state: State) -> Cohort:
        shape, seen = (len(state.trials), self.arms), self.participants.has_outcome[rows]
        cell = self._arms(rows, state) + np.arange(shape[0])[:, None] * self.arms
        outcomes = self.participants.outcome[None, rows[seen]].repeat(shape[0], axis=0).ravel()
        statistics = self.outcome.summarize(outcomes, cell[:, seen].ravel(), shape)
        count = np.bincount(cell.ravel(), minlength=shape[0] * self.arms).reshape(shape)
        return Cohort(state.trials, state.allocation, count.astype(float), statistics, known_at)

    def _arms(self, rows: Integers, state: State) -> Integers:
        """(trials, rows)."""
        return self.participants.arm[None, rows]

    def seen_at(
        self, events: Sequence[Event], timeline: Timeline, known: Any
    ) -> ByEndpoint[ObservedData]:
        participants, seen = self.participants, np.array([event.outcomes for event in events])
        arriving = np.arange(int(known.count.sum()), seen[-1])
        rows = timeline.outcome_order.order[arriving]
        cells = np.searchsorted(seen, arriving, side="right") * self.arms + participants.arm[rows]
        new = self.outcome.summarize(participants.outcome[rows], cells, (len(seen), self.arms))
        return ByEndpoint.of(known.take(np.zeros(len(seen), int)) + new.accumulated())


class RecordedRows(_RealTrial, TableSource):
    def __init__(
        self,
        protocol: Protocol,
        inference: Inference,
        participants: Participants,
        timeline: Timeline,
        changes: Sequence[int] | None = None,
        further: Mapping[str, Inference] | None = None,
    ) -> None:
        """The allocation changes at the timeline's events, unless `changes` are given.

        The further endpoints are fitted in their usual ways, unless `further` gives those.
        """
        if further is None:
            further = further_inferences(protocol, participants, is_real=inference.is_real)
        if changes is None:
            changes = [event.in_effect_from for event in timeline.events]
        table = table_of(protocol, participants, timeline.outcome_order.ranks, changes)
        super().__init__(
            ByEndpoint({PRIMARY_ENDPOINT: inference, **further}), timeline.events, table
        )
        self.follow(protocol, participants, timeline)

    def advance(self, index: int, state: State) -> tuple[Integers | int, Floats | float]:
        self.fill_probabilities(state, self.events[index].in_effect_from)
        return self.events[index].in_effect_from, self.timeline.moment(self.events[index])

    def observed(self, index: int, state: State, entered: list[Cohort]) -> ByEndpoint[ObservedData]:
        """Each endpoint's column has a measure of time of its own."""
        trials, event = state.trials, self.events[index]

        def rows(name: str) -> Rows:
            cut = self.table.as_of(self.timeline.moment(event, name), event.randomized, trials)
            return cut.rows(name, self.domain, state.population)

        self._latest[trials] = index
        return ByEndpoint({name: rows(name) for name in self.inferences})

    def final_cut(self, trials: Integers, endpoint: str) -> DataCut:
        ends = [self.timeline.moment(self.events[i], endpoint) for i in self._latest[trials]]
        moment = self.table.endpoints[endpoint].end_of_follow_up(np.array(ends, float))
        return self.table.as_of(moment, self.entered[trials], trials)

    @cached_property
    def _latest(self) -> Integers:
        """Each trial's latest event."""
        return np.zeros(self.trials, int)

    def seen_at(
        self, events: Sequence[Event], timeline: Timeline, known: Any
    ) -> ByEndpoint[ObservedData]:
        return ByEndpoint(
            {name: rows_at(self.table, timeline, events, name) for name in self.inferences}
        )

    def fill_probabilities(self, state: State, end: int) -> None:
        """Fill in the probabilities that depend on the participant, for those up to `end`."""
        record, new = self.allocation, slice(self.entered[0], end)
        covariates = self.table.covariates[:, :, new]
        if record.by_participant is not None and covariates.size:
            record.by_participant[:, new] = state.policy.probabilities(
                self.protocol, state.trial_status, covariates, self.table.variables
            )
        if record.later_stages is not None:
            later = state.policy.later_probabilities(self.arm[:, new], covariates)
            record.later_stages[:, new] = later


def further_inferences(
    protocol: Protocol, participants: Participants, asked: str | None = None, *, is_real: bool
) -> dict[str, Inference]:
    models = {name: protocol.for_endpoint(name).model for name in participants.further}
    return {name: Inference.of(model, asked, is_real=is_real) for name, model in models.items()}


def recorded(
    protocol: Protocol,
    inferences: ByEndpoint[Inference],
    participants: Participants,
    timeline: Timeline,
    driven: Sequence[int],
) -> RecordedSums | RecordedRows:
    """A source for the `driven` ones of the timeline's events."""
    some = replace(timeline, events=[timeline.events[index] for index in driven])
    inference, further = (
        inferences.primary,
        {name: inferences[name] for name in participants.further},
    )
    forgets = protocol.allocation.discounting and any(event.pipeline for event in some.events)
    if not (inference.reads_rows or further or forgets):  # as in a simulation
        return RecordedSums(protocol, inference, participants, some)
    changes = [event.in_effect_from for event in timeline.events]
    return RecordedRows(protocol, inference, participants, some, changes, further)


def table_of(
    protocol: Protocol, participants: Participants, ranks: Integers, changes: Sequence[int]
) -> ParticipantTable:
    """Timed as the looks count. `changes` has the number randomized at each new allocation."""
    table = participants.table.with_values(participants.values.in_order(ranks))
    for name in participants.further:
        own = order_for(protocol, participants, name)
        table = table.with_values(own.participants.values.in_order(own.ranks), name)
    return replace(table, period=periods_of(protocol, changes, len(participants)))


def all_rows(protocol: Protocol, participants: Participants, changes: Sequence[int]) -> Rows:
    """With every outcome in the data, whether or not a look has seen it."""
    return rows_by_endpoint(protocol, replace(participants, further={}), changes).primary


def rows_by_endpoint(
    protocol: Protocol, participants: Participants, changes: Sequence[int]
) -> ByEndpoint[Rows]:
    """The same, of every endpoint."""
    table = table_of(protocol, participants, np.zeros(len(participants), int), changes)
    cut = table.as_of(entered=len(participants))
    return ByEndpoint({name: cut.rows(name) for name in table.endpoints})


def all_sums(protocol: Protocol, participants: Participants) -> ObservedData:
    """The same, for a model that needs no rows."""
    seen, shape = participants.has_outcome, (1, len(protocol.arms))
    return protocol.outcome.summarize(participants.outcome[seen], participants.arm[seen], shape)


def rows_at(
    table: ParticipantTable,
    timeline: Timeline,
    events: Sequence[Event],
    endpoint: str = PRIMARY_ENDPOINT,
) -> Rows:
    """What each of some events saw, as if they were so many trials."""
    entered = np.array([event.randomized for event in events])
    moments = np.array([timeline.moment(event, endpoint) for event in events], float)
    return table.as_of(moments, entered, np.zeros(len(events), int)).rows(endpoint)
