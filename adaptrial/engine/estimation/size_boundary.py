"""The primary boundary of a trial that could stop its enrollment for expected success."""

import math

from adaptrial.decisions import ExpectedSuccess
from adaptrial.engine.estimation.realized_schedule import RealizedSchedule, Stopping
from adaptrial.engine.estimation.repeated_boundary import RepeatedBoundaries
from adaptrial.engine.estimation.stopping_record import suspends
from adaptrial.estimators.intervals.boundary import Boundary
from adaptrial.estimators.intervals.repeated import by_cell
from adaptrial.estimators.intervals.size_adjusted import Choices, SizeAdjusted, WorstChoice
from adaptrial.protocol import Protocol
from adaptrial.protocol.endpoints.primary_path import Influences

STEP = 0.02  # of the maximum size, within which trials share a boundary


def has_size_adjusted_boundary(protocol: Protocol) -> bool:
    """Whether high values end a trial only by stopping enrollment, on the looks' own outcomes."""
    decisions, schedule = protocol.decisions, protocol.as_planned.schedule
    if not decisions.expected_success or decisions.equivalence or suspends(protocol):
        return False
    if schedule.is_uneven or schedule.resize or protocol.is_platform:
        return False
    if Influences.of(protocol).has_other_endpoints:
        return False
    claims = (rule for rule in decisions.rules if rule.is_claim)
    return not any(rule.is_on(look) for rule in claims for look in range(schedule.last_look))


def size_adjusted_boundary(boundaries: RepeatedBoundaries) -> Boundary:
    """A trial that did not come to its final analysis keeps its repeated interval."""

    def of_trial(trial: RealizedSchedule) -> Boundary:
        repeated = boundaries.of_trial(trial)
        choices = _choices(trial) if trial.stopping is Stopping.BY_PROTOCOL else ()
        return SizeAdjusted(WorstChoice(choices), repeated) if choices else repeated

    return by_cell([list(map(of_trial, boundaries.trials))])


def _choices(trial: RealizedSchedule) -> Choices:
    """As planned, with as few participants' worth pending as any of this trial's looks had."""
    schedule, (*interim, last) = trial.protocol.schedule, trial.looks
    if last.look != schedule.last_look or not (interim and last.outcomes):
        return ()
    each = last.outcomes / last.randomized  # the outcomes or events of a participant
    pending = max(min(look.randomized - look.outcomes / each for look in interim), 0)
    rules, found = trial.protocol.decisions.parts(ExpectedSuccess), []
    for look, count in enumerate(schedule.looks[:-1]):
        enrolled = count if schedule.by == "randomized" else count / each + pending
        if enrolled < schedule.size and any(rule.is_on(look) for rule in rules):
            now = STEP * math.ceil(max(enrolled - pending, 0) / schedule.size / STEP - 1e-9)
            found.append((now, max(round(enrolled / schedule.size, 2), now, STEP)))
    return tuple(found)
