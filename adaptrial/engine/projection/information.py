"""Each comparison's information fraction: what an interim analysis has of the last look's."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from adaptrial.base.arrays import Floats, Mask
from adaptrial.base.errors import DataError
from adaptrial.decisions import Superiority
from adaptrial.engine.events import Event
from adaptrial.engine.projection.accrual import AccrualForecast
from adaptrial.engine.projection.allocation import stretches, under_current_allocation
from adaptrial.engine.projection.covariates import CovariateForecast
from adaptrial.engine.projection.hazards import EventForecast
from adaptrial.engine.state import Enrollment, State
from adaptrial.models.by_endpoint import PRIMARY_ENDPOINT
from adaptrial.models.rows import Rows
from adaptrial.models.terms import PeriodEffects
from adaptrial.protocol import Protocol

NO_TIMES = (
    "a predictive probability projects this trial in calendar time. Add a column 'enrolled' with "
    "the date or time of each randomization."
)
# The times from now, in units of the duration so far, at which the events to come are counted.
WAITS = np.r_[0, np.geomspace(0.02, 50, 31)]
FOREVER = 1e6


class Counts(NamedTuple):
    """Outcomes or events, now and at the last look."""

    now: Floats
    final: Floats


def needs_enrollment(protocol: Protocol) -> bool:
    """Whether the projection depends on the times at which participants enter."""
    by, decisions = protocol.schedule.by, protocol.decisions
    read = {PRIMARY_ENDPOINT, *decisions.read_by(Superiority)}
    if protocol.schedule.decision_delay and protocol.projects_to_last_look:
        return True
    if by == "events":
        return bool(decisions.expected_success or len(read) > 1 or not _shares_evenly(protocol))
    return by == "time" or any(protocol.outcomes[name].follow_up.accrues for name in read)


def _shares_evenly(protocol: Protocol) -> bool:
    """Whether each comparison can be taken to have the same fraction of its final events."""
    return not (protocol.is_platform or protocol.model.structure.allocation_covariates)


def _only_follows_up(state: State) -> bool:
    """Whether nobody more enters, and the last look waits for those who have."""
    return not state.trial_status.is_enrolling.any()


def information_fraction(
    protocol: Protocol, state: State, event: Event, control: Mask, endpoint: str = PRIMARY_ENDPOINT
) -> Floats:
    """For each arm's comparison with the control."""
    schedule = protocol.schedule
    is_counted = schedule.by == "events" and endpoint == PRIMARY_ENDPOINT
    if is_counted and _shares_evenly(protocol) and not _only_follows_up(state):
        return np.array(min(event.outcomes / schedule.looks[-1], 1))
    if protocol.model.structure.allocation_covariates:
        return _allowing_for_covariates(protocol, state, event, control, endpoint)
    counts, before_opening = _project(protocol, state, event, control, endpoint)
    now = _variance(counts.now, before_opening.now, control)
    return np.minimum(_variance(counts.final, before_opening.final, control) / now, 1)


def outcomes_to_come(
    protocol: Protocol, state: State, event: Event, control: Mask, endpoint: str
) -> Floats:
    """On each arm, between this look and the last."""
    counts = _project(protocol, state, event, control, endpoint)[0]
    return counts.final - counts.now


def _project(
    protocol: Protocol, state: State, event: Event, control: Mask, endpoint: str
) -> tuple[Counts, Counts]:
    """The primary endpoint says when the looks come, whichever is projected."""
    view, own, look = protocol.for_endpoint(endpoint), _of_endpoint(state, endpoint), event.number
    if view.outcome.follow_up.accrues:
        forecast = _forecast(view, own)
        of_primary = forecast if endpoint == PRIMARY_ENDPOINT else None
        return _events(view, own, control, forecast, _waits(protocol, state, look, of_primary))
    is_timed = protocol.schedule.is_uneven and not _only_follows_up(state)
    return _outcomes(view, own, look, control, _waits(protocol, state, look) if is_timed else None)


def _of_endpoint(state: State, endpoint: str) -> State:
    """As that endpoint's view of the protocol reads it."""
    if endpoint == PRIMARY_ENDPOINT:
        return state
    observed, retention = state.endpoints[endpoint], state.retention
    if isinstance(observed, Rows):
        retention = retention_of(observed.weight > 0, observed.size > 0)
    return replace(state.with_observed(observed), retention=retention)


def _allowing_for_covariates(
    protocol: Protocol, state: State, event: Event, control: Mask, endpoint: str
) -> Floats:
    forecast = CovariateForecast.of(protocol, _of_endpoint(state, endpoint))
    forecast = replace(
        forecast, counted=protocol.outcomes[endpoint].follow_up.counted(forecast.rows)
    )
    state = replace(state, allocation=forecast.mean_allocation)
    counts, before_opening = _project(protocol, state, event, control, endpoint)
    added = counts.final - counts.now
    of_control = (added * control).sum(axis=1, keepdims=True)
    of_control = np.maximum(of_control - (before_opening.final - before_opening.now), 0)
    fractions = np.ones(control.shape, order="F")
    for arm, is_arm in enumerate(np.eye(control.shape[1], dtype=bool)):
        compared = _compared(protocol, forecast.rows, arm)
        own = forecast.variances(np.broadcast_to(is_arm, control.shape), compared, added[:, arm])
        now, final = np.add(own, forecast.variances(control, compared, of_control[:, arm]))
        np.divide(final, now, out=fractions[:, arm], where=now > final)
    return fractions


def _variance(counts: Floats, before_opening: Floats, control: Mask) -> Floats:
    controls = (counts * control).sum(axis=1, keepdims=True) - before_opening
    return 1 / np.maximum(counts, 1e-9) + 1 / np.maximum(controls, 1e-9)


def retention_of(is_known: Mask, is_member: Mask | None = None) -> Floats:
    """The proportion whose outcome is not lost, from (trials, participants) in order.

    A look cannot tell a lost outcome from a pending one. But if it has m outcomes, those of the
    first m participants are due, and so the proportion is taken among them. `is_member` marks a
    cell's own participants.
    """
    count = is_known.sum(axis=1)
    order = np.arange(1, is_known.shape[1] + 1) if is_member is None else is_member.cumsum(axis=1)
    among_first = (is_known & (order <= count[:, None])).sum(axis=1)
    return (among_first + 1) / (count + 1)


def expected_retention(protocol: Protocol, state: State) -> Floats:
    if state.retention is None or protocol.schedule.ignore_missing:
        return np.ones(len(state.trials))
    return state.retention


def _outcomes(
    protocol: Protocol, state: State, look: int, control: Mask, waits: Floats | None
) -> tuple[Counts, Counts]:
    """Each arm's, and the control's from before that arm opened. They come in order of entry.

    `waits` are the times to the later looks, unless those count outcomes or participants.
    """
    retention, seen = expected_retention(protocol, state)[:, None], state.observed.count
    due = _due_at_last_look(protocol, state, retention, waits)
    room = np.maximum(retention * due - seen.sum(axis=1, keepdims=True), 0)
    pending = np.maximum(retention * state.randomized - seen, 0)
    pending *= np.minimum(room / np.maximum(pending.sum(axis=1, keepdims=True), 1e-9), 1)
    room -= pending.sum(axis=1, keepdims=True)
    last_place = state.randomized.sum(axis=1, keepdims=True) + room / retention
    later, unused = under_current_allocation(protocol, state), np.zeros_like(seen)
    if protocol.is_platform:
        assert isinstance(state.observed, Rows)
        if waits is None:
            at_looks = _randomized_at_looks(protocol, state, look, retention)
        else:
            at_looks = _accrual(protocol, state).randomized_after(waits[:, :-1])
        later = stretches(protocol, state, at_looks)
        unused = _before_opening(protocol, state.observed, control, state.observed.weight)
    final = seen + pending + retention * sum(stretch.until(last_place).counts for stretch in later)
    return Counts(seen, final), Counts(unused, unused)


def _due_at_last_look(
    protocol: Protocol, state: State, retention: Floats, waits: Floats | None
) -> Floats:
    """How many participants' outcomes it will have, unless they are lost. Infinite for everyone."""
    schedule = protocol.as_planned.schedule
    if waits is not None:
        delay = 0 if schedule.ignore_missing else schedule.delay or 0
        return _accrual(protocol, state).randomized_after(waits[:, -1:] - delay)
    waits_for_all = schedule.by != "outcomes" or schedule.size == schedule.looks[-1]
    waits_for_all |= _only_follows_up(state)
    return (np.inf if waits_for_all or schedule.ignore_missing else schedule.looks[-1]) / retention


def _randomized_at_looks(protocol: Protocol, state: State, look: int, retention: Floats) -> Floats:
    """At the interim analyses after this one, which is counted from 1."""
    schedule = protocol.schedule
    planned = np.tile(np.array(schedule.looks[look:-1], float), (len(retention), 1))
    if schedule.by == "randomized":
        return planned
    randomized, seen = (x.sum(1, keepdims=True) for x in (state.randomized, state.observed.count))
    return randomized + (planned - seen) / retention


def _forecast(protocol: Protocol, state: State) -> EventForecast:
    schedule, rows, accrual = protocol.schedule, state.observed, _accrual(protocol, state)
    assert isinstance(rows, Rows)
    follow_up, allows_for_loss = schedule.follow_up or np.inf, not schedule.ignore_missing
    return EventForecast.fit(rows, accrual, follow_up, allows_for_loss=allows_for_loss)


def _events(
    protocol: Protocol, state: State, control: Mask, forecast: EventForecast, waits: Floats
) -> tuple[Counts, Counts]:
    """Each arm's, and the control's among those who entered before that arm opened."""
    rows, accrual = forecast.rows, forecast.accrual
    at_looks = np.rint(accrual.randomized_after(waits[:, :-1]))
    wait, everyone = waits[:, -1:], replace(rows, weight=rows.size)
    by_participant = Counts(rows.outcome, rows.outcome + forecast.of_randomized(wait))
    # Half an event keeps the variance finite for an arm that has had none.
    now, final = (everyone.total(each) + 0.5 for each in by_participant)
    for stretch in stretches(protocol, state, at_looks):
        final += forecast.of_entrants(stretch, wait)
    unused = (_before_opening(protocol, rows, control, each) for each in by_participant)
    return Counts(now, final), Counts(*unused)


def _waits(
    protocol: Protocol, state: State, look: int, forecast: EventForecast | None = None
) -> Floats:
    """From now to each look after this one, as (cells, looks). `forecast` saves fitting it."""
    schedule = protocol.schedule
    accrual = forecast.accrual if forecast else _accrual(protocol, state)
    planned = np.array(schedule.looks[look:], float)
    if _only_follows_up(state):
        return FOREVER * accrual.duration
    if schedule.by == "time":
        return np.maximum(planned - _enrollment(state).now[:, None], 0)
    if schedule.by != "events":
        retention = expected_retention(protocol, state)[:, None]
        waits = accrual.wait_for(_randomized_at_looks(protocol, state, look, retention))
        return np.maximum(np.c_[waits, _wait_for_last_look(protocol, accrual)], 0)
    forecast = forecast or _forecast(protocol, state)
    later, grid = under_current_allocation(protocol, state), accrual.duration * WAITS
    events = np.empty_like(grid)
    for index in range(len(WAITS)):
        wait = grid[:, index, None]
        of_randomized = forecast.rows.outcome + forecast.of_randomized(wait)
        of_entrants = sum(forecast.of_entrants(stretch, wait).sum(axis=1) for stretch in later)
        events[:, index] = of_randomized.sum(axis=1) + of_entrants
    return np.array([np.interp(planned, *curve) for curve in zip(events, grid, strict=True)])


def _wait_for_last_look(protocol: Protocol, accrual: AccrualForecast) -> Floats:
    """Where the looks count outcomes or participants.

    At full size it waits until follow-up has ended, unless that has no limit of its own.
    """
    schedule = protocol.schedule
    has_end = schedule.follow_up or protocol.outcome.follow_up.accrues
    if has_end and schedule.looks[-1] >= schedule.size:
        return FOREVER * accrual.duration
    last = np.full(accrual.duration.shape, schedule.looks[-1] + schedule.lag)
    return accrual.wait_for(last) + (schedule.delay or 0)


def _before_opening(protocol: Protocol, rows: Rows, control: Mask, values: Floats) -> Floats:
    """For each late arm, the control's total over those whom their comparison leaves out."""
    totals, of_control = np.zeros(control.shape), values * rows.own(control)
    for arm in np.flatnonzero(protocol.is_late).tolist():
        totals[:, arm] = (of_control * ~_compared(protocol, rows, arm)).sum(axis=1)
    return totals


def _compared(protocol: Protocol, rows: Rows, arm: int) -> Mask:
    """The participants who inform an arm's comparison with the control.

    With period effects, earlier controls tell little even where the model reads them.
    """
    reads_all = protocol.decisions.controls == "all" and not protocol.model.term(PeriodEffects)
    if reads_all or not protocol.is_late[arm]:
        return np.ones(rows.arm.shape, bool)
    return np.maximum.accumulate((rows.arm == arm) & (rows.size > 0), axis=1)


def _enrollment(state: State) -> Enrollment:
    if state.enrollment is None:
        raise DataError(NO_TIMES)
    return state.enrollment


def _accrual(protocol: Protocol, state: State) -> AccrualForecast:
    entry, now = _enrollment(state).entry, _enrollment(state).now
    return AccrualForecast(np.maximum(now[:, None] - entry, 0), protocol.schedule.size)
