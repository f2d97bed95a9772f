"""Running the engine over a data file, look by look, to make its `Replay`."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from adaptrial.analysis.replay.actual_looks import ActualLooks, as_text, read_looks
from adaptrial.analysis.replay.decision_times import with_decision_times
from adaptrial.analysis.replay.endpoint_cuts import with_endpoint_cuts
from adaptrial.analysis.replay.enrollment_stop import after_stop
from adaptrial.analysis.replay.looks_by_time import timeline_by_time
from adaptrial.analysis.replay.match_schedule import ScheduleMatcher
from adaptrial.analysis.replay.planned_end import (
    MOST_OVERRUN,
)
from adaptrial.analysis.replay.recorded import (
    RecordedRows,
    RecordedSums,
    further_inferences,
    recorded,
)
from adaptrial.analysis.replay.timeline import Timeline
from adaptrial.analysis.replay.trial import Replay
from adaptrial.base.arrays import Floats
from adaptrial.base.errors import DataError
from adaptrial.data.participants import Participants
from adaptrial.engine.driver import run
from adaptrial.engine.estimation.participant_groups import ParticipantGroups
from adaptrial.engine.events import Event
from adaptrial.engine.state import State
from adaptrial.engine.step import Step, take_step
from adaptrial.engine.table.allocation_record import AllocationRecord
from adaptrial.estimators.estimator import Design
from adaptrial.models.by_endpoint import ByEndpoint
from adaptrial.models.inference import Inference, read_method
from adaptrial.protocol import Protocol
from adaptrial.protocol.data_map import propensity_column

UPDATES_AT_ONCE, ROWS_AT_ONCE = 4096, 200_000
MOST_RECUTS = 50  # each is a whole replay


def replay(
    protocol: Protocol,
    participants: Participants,
    actual: ActualLooks,
    final: bool,
    approximation: str | None = None,
) -> Replay:
    """Where a log shows a look off schedule, its data cut is the one that explains the log.

    The new allocation may merely have come into use late, so the planned cut is tried first.
    """
    method, given = read_method(approximation), read_looks(actual, participants)
    inferences = ByEndpoint.of(Inference.of(protocol.model, method, is_real=True))
    inferences.update(further_inferences(protocol, participants, method, is_real=True))

    def follow(timeline: Timeline) -> Replay:
        timeline = with_endpoint_cuts(protocol, participants, timeline, given)
        timeline = with_decision_times(protocol, participants, timeline, given)
        found = _follow(protocol, inferences, participants, timeline)
        if (stop := found.enrollment_stop) is None:
            return found
        timeline = after_stop(found, stop.event, given, final)
        found = _follow(protocol, inferences, participants, timeline)
        most = MOST_OVERRUN * stop.event.in_effect_from
        return replace(found, is_off_plan=len(participants) > most)

    if protocol.schedule.by == "time":
        return _with_weights(follow(timeline_by_time(protocol, participants, given, final)))
    matcher, recut = ScheduleMatcher(protocol, participants, given, final), set[int]()
    best, tries = follow(matcher.timeline()), 0
    for look, row in matcher.changes.items():
        if tries < MOST_RECUTS and not _explains(best, look, row):
            timeline = matcher.timeline({*recut, look})
            if timeline.events != best.timeline.events:
                other, tries = follow(timeline), tries + 1
                if _explains(other, look, row):
                    best, recut = other, {*recut, look}
    return _with_weights(best)


def _with_weights(found: Replay) -> Replay:
    """Refuses looks whose test was weighted by probabilities that the log contradicts."""
    from adaptrial.analysis.replay.protocol_deviations import has_partial_log  # reads a Replay

    if found.looks and found.protocol.tests_scores and has_partial_log(found):
        raise DataError(
            "the group-sequential test needs every arm's allocation probability. The data give "
            "only the assigned arm's, and those differ from the protocol's. Add a column such as "
            f"{propensity_column(found.protocol.arm_names[0])} for each arm."
        )
    return found


def as_resized(
    protocol: Protocol, participants: Participants, actual: ActualLooks, approximation: str | None
) -> Protocol:
    """With the size that its re-estimation gave, if the data have come that far."""
    if protocol.schedule.resize is None:
        return protocol
    earlier = as_text(actual).split(",")[: protocol.schedule.last_look]
    size = replay(protocol, participants, earlier, False, approximation).state.size
    return protocol if size is None else protocol.resized(int(size[0]))


def _explains(found: Replay, look: int, row: int) -> bool:
    """Whether a look, or an update before anyone else entered, gives this row's allocation."""
    log = found.participants.log
    assert log is not None
    steps = [
        step for step in found.looks if step.event.look == look and step.event.randomized == row
    ]
    if not steps:
        return False
    allocations = steps[0].after.allocation[0], found.allocations[found.period[row]]
    return any(np.abs(each - log.logged[row]).max() <= found.tolerance for each in allocations)


def _follow(
    protocol: Protocol,
    inferences: ByEndpoint[Inference],
    participants: Participants,
    timeline: Timeline,
) -> Replay:
    events, driven = timeline.events, _driven_events(protocol, timeline.events)
    source = recorded(protocol, inferences, participants, timeline, driven)
    state, done = State.start(protocol, 1), 0
    looks, allocations = list[Step](), [state.allocation]
    cuts: dict[int, Replay] = {}  # of the latest look that was weighted, for all its endpoints

    def so_far(events_done: int, state: State, looks: list[Step]) -> Replay:
        starts = [event.in_effect_from for event in events[:events_done]]
        in_force = np.searchsorted(starts, np.arange(len(participants)), side="right")
        by_period = np.concatenate(allocations[: events_done + 1])
        record = AllocationRecord.of_one_trial(by_period, in_force)
        if protocol.is_per_participant and isinstance(source, RecordedRows):
            record = replace(source.allocation, by_period=record.by_period, period=record.period)
        trial = protocol, inferences.primary, participants, timeline
        further = {name: inferences[name] for name in participants.further}
        return Replay(*trial, looks, state, record, changes=starts, further_inferences=further)

    def weighted(place: int, state: State, endpoint: str) -> tuple[ParticipantGroups, Design]:
        from adaptrial.analysis.estimation.at_look import analysis_input  # which reads a Replay

        if place not in cuts:
            cuts.clear()
            cuts[place] = so_far(driven[place], state, []).limited_to(events[driven[place]])
        return analysis_input(cuts[place].for_endpoint(endpoint))

    source.weighted, periods = weighted, run(protocol, source)
    for index in driven:
        status, is_last = state.trial_status, events[index].look == protocol.schedule.last_look
        if status.reason[0] or not (status.is_enrolling[0] or is_last):
            break
        allocations += _updates(protocol, source, timeline, state, events[done:index])
        step = next(periods).step
        state, done = step.after, index + 1
        allocations.append(state.allocation)
        if step.event.look is not None:
            looks.append(step)
    if protocol.is_per_participant and isinstance(source, RecordedRows):
        source.fill_probabilities(state, len(participants) if state.allocation.any() else 0)
    return so_far(done, state, looks)


def _driven_events(protocol: Protocol, events: Sequence[Event]) -> list[int]:
    """The places of those that the driver takes one at a time."""
    rule = protocol.allocation
    in_turn = bool(
        rule.max_step or rule.discounting or protocol.is_platform or protocol.is_per_participant
    )
    # Unless each update builds on the last, those between two looks are computed all at once.
    driven = [
        i for i, e in enumerate(events) if in_turn or e.look is not None or i == len(events) - 1
    ]
    # A look forecasts its pipeline, and the rest of the trial, by the last of them.
    if protocol.schedule.has_decision_delay or protocol.projects_to_last_look:
        driven = sorted({*driven, *(i - 1 for i in driven if i and events[i].look is not None)})
    return driven


def _updates(
    protocol: Protocol,
    source: RecordedSums | RecordedRows,
    timeline: Timeline,
    state: State,
    events: list[Event],
) -> Iterator[Floats]:
    """The allocations after some updates that follow `state`, each as a trial of its own."""
    rows = timeline.outcome_order.randomized if isinstance(source, RecordedRows) else 0
    step, known = min(UPDATES_AT_ONCE, max(ROWS_AT_ONCE // max(rows, 1), 1)), state.observed
    randomized = state.randomized[0]
    for first in range(0, len(events), step):
        some = events[first : first + step]
        totals, same = source.seen_at(some, timeline, known), np.zeros(len(some), int)
        ends = [event.randomized for event in some]
        entering = np.arange(int(randomized.sum()), ends[-1])
        new = np.zeros((len(some), len(protocol.arms)))
        update = np.searchsorted(ends, entering, side="right")
        np.add.at(new, (update, source.participants.arm[entering]), 1)
        each = State(
            same,
            same,
            randomized + new.cumsum(axis=0),
            totals,
            state.trial_status.take(same),
            state.allocation[same],
            state.policy.take(same),
        )
        yield take_step(protocol, source.inferences, each, some[0]).after.allocation
        known, randomized = totals.primary.take(np.array([-1])), each.randomized[-1]
