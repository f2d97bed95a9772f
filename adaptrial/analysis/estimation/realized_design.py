"""The design as it was carried out: what the data of a real trial add to its protocol."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from adaptrial.analysis.replay.planned_end import MOST_OVERRUN
from adaptrial.analysis.replay.protocol_deviations import (
    allocation_shifts,
    implausible_arms,
    log_agrees,
    may_be_per_participant,
)
from adaptrial.analysis.replay.trial import Replay
from adaptrial.base.arrays import Integers, some
from adaptrial.data.participants import Participants
from adaptrial.decisions import Futility, Harm
from adaptrial.decisions.rule import DecisionRule
from adaptrial.engine.estimation.design import closing_times, design_of, has_closed
from adaptrial.engine.estimation.equivalent_trial import EquivalentTrial
from adaptrial.engine.estimation.parametric_bootstrap import ParametricBootstrap
from adaptrial.engine.estimation.realized_schedule import (
    RealizedSchedule,
    Stopping,
    enrollment_rate,
    information,
)
from adaptrial.engine.estimation.stopping_record import StoppingRecord
from adaptrial.engine.events import Event
from adaptrial.engine.scheduler import NEAR_LOOK, Scheduler, planned_size
from adaptrial.estimators.estimator import Design
from adaptrial.models.outcome.settings import DAYS
from adaptrial.protocol import Protocol

ANOTHER_RULE = 0.05  # the mean gap between logged propensities and the protocol's


def seed_of(replay: Replay) -> int:
    """From the arms and outcomes alone, so that a file and a ledger agree, and nobody picks it."""
    return replay.rows.seed


def _conducted(replay: Replay) -> list[Event]:
    """The timeline's events, up to the one that ended the trial."""
    return replay.timeline.events[: len(replay.allocations) - 1]


def events_so_far(replay: Replay) -> list[Event]:
    """Those that took place and then, if there are later participants, the present."""
    events, present = _conducted(replay), replay.timeline.outcome_order.present()
    protocol = replay.protocol
    if events and information(protocol, events[-1].with_overrun) == information(protocol, present):
        return events
    return [*events, present]


def realized_design(replay: Replay) -> tuple[Design, RealizedSchedule]:
    is_off_plan = replay.is_off_plan or _is_between_times(replay)
    seems_adaptive = is_off_plan or _seems_adaptive(replay)
    schedule = _realized_schedule(replay, _stopping(replay, seems_adaptive))
    bootstrap = ParametricBootstrap(
        lambda: EquivalentTrial.of(_as_followed(replay), schedule, replay.rows), seed_of(replay)
    )
    design = design_of(replay.inference, [schedule], bootstrap, closed_at(replay))
    design = as_allocated(design, replay)
    gap = replay.log_gap if _departs(replay) else None
    is_overrun = schedule.stopping is Stopping.OVERRUN
    # The bootstrap would then show the bias of some other trial.
    is_another = (
        is_off_plan
        or may_be_per_participant(replay)
        or (replay.ended and not _ended_as_planned(replay) and not is_overrun)
        or (gap is not None and gap.mean() > ANOTHER_RULE)
    )
    design = replace(
        design,
        # A test that still decides must be read as its looks read it.
        adaptive=design.adaptive or (is_off_plan and not replay.keeps_spending_test),
        bootstrap=None if is_another else design.bootstrap,
    )
    return design, schedule


def stopping_record(replay: Replay, schedule: RealizedSchedule) -> StoppingRecord:
    """With no looks if they were those of another design, which then says nothing of this one."""
    record = StoppingRecord(replay.protocol, 1)
    if schedule.stopping is not Stopping.OFF_PLAN:
        for step in replay.looks:
            record.add(step)
        record.stand(replay.state.trial_status, np.zeros(1, int))
    return record


def as_allocated(design: Design, replay: Replay) -> Design:
    """With what the assignments, and their log, show of the allocation."""
    return replace(
        design,
        adaptive=design.adaptive or _seems_adaptive(replay),
        has_plausible_propensities=not implausible_arms(replay),
        is_per_participant=design.is_per_participant or may_be_per_participant(replay),
    )


def _seems_adaptive(replay: Replay) -> bool:
    return _departs(replay) or bool(implausible_arms(replay) and _may_have_changed(replay))


def _departs(replay: Replay) -> bool:
    """Whether the logged probabilities change, and otherwise than the protocol's."""
    return not log_agrees(replay) and log_varies(replay.participants)


def closed_at(replay: Replay) -> Integers | None:
    """As `closing_times` gives them. Whoever entered after the end counts as before it."""
    is_closed = has_closed(replay.protocol.model, replay.state.trial_status.arms)
    if not is_closed.any():
        return None
    last_period, arm = np.flatnonzero(some(replay.allocations))[-1], replay.participants.arm
    was_open = (replay.allocations > 0)[np.minimum(replay.period, last_period)]
    was_open[np.arange(len(arm)), arm] = True
    return closing_times(is_closed, was_open[None], np.ones((1, len(arm))))


def _realized_schedule(replay: Replay, stopping: Stopping) -> RealizedSchedule:
    protocol, participants = replay.protocol, replay.participants
    events = _conducted(replay) if _ended_as_planned(replay) else events_so_far(replay)
    span = float(np.ptp(participants.entry))
    if protocol.schedule.by == "time" and replay.days_enrolled is not None:
        span = float(np.ptp(replay.days_enrolled)) / DAYS[protocol.outcome.unit or "days"]
    return RealizedSchedule(protocol, events, stopping, enrollment_rate(len(participants), span))


def _may_have_changed(replay: Replay) -> bool:
    """Whether assignments that are not the protocol's cannot be put down to another fixed ratio."""
    running = replay.allocations[some(replay.allocations)]
    return bool(np.ptp(running, axis=0).any()) or allocation_shifts(replay)


def _as_followed(replay: Replay) -> Protocol:
    """Without the rules that were declined, whose bias the estimate then does not have."""
    protocol, without = _limited(replay), dict[str, None]()
    for kind in (Futility, Harm):
        rules = [rule for rule in protocol.decisions.loose_rules if isinstance(rule, kind)]
        if _were_declined(replay, rules):
            without |= dict.fromkeys(rule.name for rule in rules)
    if not without:
        return protocol
    return protocol.replace(decisions=protocol.decisions.replace(**without))


def _were_declined(replay: Replay, rules: Sequence[DecisionRule]) -> bool:
    """Whether some arm met these rules and was never closed by them."""
    protocol = replay.protocol
    statuses = [step.before.trial_status for step in replay.looks[1:]]
    declined, followed = np.zeros((2, len(protocol.arms)), bool)
    for step, status in zip(replay.looks, [*statuses, replay.state.trial_status], strict=False):
        for result in step.rule_results:
            if result.rule in rules and step.event.look != protocol.schedule.last_look:
                declined |= result.met[0] & status.active[0]
                followed |= result.met[0] & ~status.active[0]
    return bool((declined & ~followed).any())


def _limited(replay: Replay) -> Protocol:
    """With no limit on participants, the bootstrap enrolls as many for each event as this trial."""
    protocol, schedule = replay.protocol, replay.protocol.schedule
    outcome_order = replay.timeline.outcome_order
    if schedule.by != "events":
        return protocol
    last = max(schedule.looks[-1], outcome_order.outcomes)
    size = schedule.size
    if schedule.is_open_ended:
        size = outcome_order.randomized * last // max(outcome_order.outcomes, last // 10, 1) + 1
    return protocol.replace(schedule=schedule.replace(max_participants=max(size, last)))


def log_varies(participants: Participants) -> bool:
    log, arm = participants.log, participants.arm
    if log is None:
        return False
    if log.every_arm is not None:
        return bool(np.ptp(log.every_arm, axis=0).any())
    return any(np.ptp(log.assigned[arm == k]) > 0 for k in np.unique(arm))


def _ended_as_planned(replay: Replay) -> bool:
    total = len(replay.participants)
    ended = replay.ended
    return ended is not None and ended.event.in_effect_from >= (1 - NEAR_LOOK) * total


def _is_overrun(replay: Replay) -> bool:
    """Whether so few entered after the stop that they may have been on their way already."""
    if replay.ended is None:
        return False
    then, planned = replay.ended.event.in_effect_from, planned_size(replay.protocol.schedule)
    return len(replay.participants) <= max(MOST_OVERRUN * then, then + NEAR_LOOK * planned)


def _is_between_times(replay: Replay) -> bool:
    """Whether it has several looks or updates by calendar time, and has not ended at one."""
    if replay.protocol.schedule.by != "time" or _ended_as_planned(replay):
        return False
    return len(Scheduler.of(replay.protocol).planned_events()) > 1


def _stopping(replay: Replay, seems_adaptive: bool) -> Stopping:
    protocol = replay.protocol
    if replay.is_off_plan and not replay.keeps_spending_test:
        return Stopping.OFF_PLAN
    if _is_between_times(replay) and not _is_overrun(replay):
        return Stopping.OFF_PLAN if _closed_off_protocol(replay) else Stopping.UNPLANNED
    is_adaptive = seems_adaptive or protocol.allocation.adaptive or protocol.is_per_participant
    if len(protocol.schedule.looks) == 1 and not is_adaptive:
        # Away from the planned end, the time of this analysis may have followed the results.
        return Stopping.AT_LOOK if replay.is_at_its_end else Stopping.UNPLANNED
    if _closed_off_protocol(replay):
        return Stopping.OFF_PLAN
    if _ended_as_planned(replay):
        return Stopping.BY_PROTOCOL
    if _is_overrun(replay):
        return Stopping.OVERRUN
    if not replay.ended and replay.timeline.current is not None:
        return Stopping.AT_LOOK
    return Stopping.NEAR_LOOK if _is_near_a_look(replay) else Stopping.UNPLANNED


def _is_near_a_look(replay: Replay) -> bool:
    protocol, schedule = replay.protocol, replay.protocol.schedule
    outcome_order = replay.timeline.outcome_order
    if protocol.outcome.follow_up.outlasts(schedule.by):
        return False  # follow-up goes on, whatever the number randomized
    total = outcome_order.outcomes if schedule.by == "events" else outcome_order.randomized
    window, sizes = Scheduler.of(protocol).window, schedule.randomized_by_look
    return any(abs(total - size) <= window(look) for look, size in enumerate(sizes))


def _closed_off_protocol(replay: Replay) -> bool:
    """Whether the log shows an arm closed that the protocol would have kept well open."""
    log = replay.participants.full_log
    if log is None or log.all():
        return False
    rows, arms = np.nonzero(log == 0)
    return bool((replay.allocation_probabilities(rows, arms) > 0.01).any())
