"""What each look and update saw of the further endpoints.

The endpoint that an event counts sets its moment, so that a replay with more data cuts alike.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from adaptrial.analysis.replay.actual_looks import ActualLook
from adaptrial.analysis.replay.looks_by_time import Calendar
from adaptrial.analysis.replay.outcome_order import OutcomeOrder, order_for
from adaptrial.analysis.replay.timeline import Timeline
from adaptrial.base.errors import DataError
from adaptrial.data.participants import Participants
from adaptrial.engine.events import Event
from adaptrial.protocol import Protocol


class Reach(NamedTuple):
    """How far the trial had come at an event."""

    randomized: int
    clock: float  # how many would have been randomized, had enrollment gone on. A lag counts these
    time: float | None  # in days if the data have dates; None if they do not tell
    until: float | None  # the end of its day, if it is a plain date


def with_endpoint_cuts(
    protocol: Protocol,
    participants: Participants,
    timeline: Timeline,
    actual_looks: Sequence[ActualLook],
) -> Timeline:
    if not participants.further:
        return timeline
    cuts = EndpointCuts(protocol, participants, timeline, actual_looks)
    further = {name: cuts.moments(name, timeline.events) for name in participants.further}
    stated, improvised = cuts.stated, timeline.improvised
    if cuts.cut_off_look is not None and not cuts.sees_all(cuts.cut_off_look):
        improvised |= cuts.cut_off_look.look != protocol.schedule.last_look
    return replace(timeline, further=further, stated_times=stated, improvised=improvised)


def timeline_for(
    protocol: Protocol, participants: Participants, timeline: Timeline, endpoint: str
) -> Timeline:
    """The same events in the same order, each counting that endpoint's outcomes or events."""
    order = order_for(protocol, participants, endpoint)
    moments = {event: timeline.moment(event, endpoint) for event in timeline.events}
    own = {
        event: event._replace(outcomes=order.count_at(moment, event.randomized))
        for event, moment in moments.items()
    }
    return Timeline(
        order,
        [own[event] for event in timeline.events],
        timeline.current,
        timeline.improvised,
        timeline.deviations,
        times=order.cut_times({own[event]: moment for event, moment in moments.items()}),
        elapsed=timeline.elapsed and {own[event]: at for event, at in timeline.elapsed.items()},
    )


@dataclass(frozen=True)
class EndpointCuts:
    protocol: Protocol
    participants: Participants
    timeline: Timeline
    actual_looks: Sequence[ActualLook]

    def moments(self, endpoint: str, events: Sequence[Event]) -> dict[Event, float]:
        """As the endpoint's column counts them: in its outcomes, or in calendar time."""
        order = order_for(self.protocol, self.participants, endpoint)
        if self.protocol.outcomes[endpoint].follow_up.accrues:
            return {e: self._censored_at(endpoint, order, e) for e in events}
        is_counted = endpoint == self.protocol.allocation_endpoint
        return {
            e: e.due if e.due and is_counted else _outcomes_known(order, self.reaches[e])
            for e in events
        }

    def sees_all(self, event: Event) -> bool:
        """A last look that ends follow-up waits for every endpoint."""
        schedule = self.protocol.schedule
        return event.look == schedule.last_look and schedule.ends_follow_up

    @cached_property
    def cut_off_look(self) -> Event | None:
        """The look that is dated by the data's cut-off (`as_of`), and by nothing else."""
        timeline, look = self.timeline, self.timeline.current
        if self.participants.cut_at is None or look is None or self._is_dated:
            return None
        event = timeline.outcome_order.present(look)
        return event if event in timeline.events and event not in self._given else None

    @cached_property
    def stated(self) -> dict[Event, float]:
        """The times that the user gave for looks, where the primary endpoint needs none."""
        if self.cut_off_look is None or self.participants.cut_at is None:
            return self._given
        return {**self._given, self.cut_off_look: self.participants.cut_at}

    @property
    def _is_dated(self) -> bool:
        return self.timeline.times is not None or self.timeline.elapsed is not None

    @cached_property
    def _given(self) -> dict[Event, float]:
        looks = [] if self._is_dated else [e for e in self.timeline.events if e.look is not None]
        times = {
            event: when.time if when.before_day is None else _start_of(when.before_day)
            for event, when in zip(looks, self.actual_looks, strict=False)
        }
        return {event: time for event, time in times.items() if time is not None}

    @cached_property
    def reaches(self) -> dict[Event, Reach]:
        return {event: self._reach(event) for event in self.timeline.events}

    def _reach(self, event: Event) -> Reach:
        if self.sees_all(event):
            return Reach(event.randomized, np.inf, np.inf, np.inf)
        if event.due:
            clock, time = int(self._counted.entered[event.due - 1]), self._time_due(event)
        else:
            clock, time = self._clock(event), self._time(event)
        return Reach(event.randomized, clock, time, None if time is None else self._end_of(time))

    @cached_property
    def _counted(self) -> OutcomeOrder:
        """Of the outcomes that the updates count."""
        return order_for(self.protocol, self.participants, self.protocol.allocation_endpoint)

    def _time_due(self, update: Event) -> float | None:
        order, own, known = self._counted, self._counted.participants, list[float]()
        if own.enrolled is not None:
            known.append(float(own.enrolled[update.randomized - 1]))
        if order.observed is not None:
            known.append(order.time_of(update.due))
        return max(known) * (own.days_in_unit or 1) if known else None

    def _clock(self, event: Event) -> int:
        order = self.timeline.outcome_order
        if not event.outcomes or self.protocol.schedule.by == "randomized":
            return event.randomized
        if order.observed is None:
            return max(event.randomized, int(order.entered[event.outcomes - 1]))
        is_full = event.randomized >= self.protocol.schedule.size
        return max(event.randomized, event.outcomes + order.lag) if is_full else event.randomized

    def _time(self, event: Event) -> float | None:
        timeline, participants = self.timeline, self.participants
        order, known = timeline.outcome_order, list[float]()
        if timeline.elapsed is not None:
            return Calendar(self.protocol, participants).moment(timeline.elapsed[event])
        if timeline.times is not None:
            days = timeline.times[event] * (participants.days_in_unit or 1)
            return None if participants.enrolled is None else days
        if event in self.stated:
            return self.stated[event]
        if participants.enrolled is not None and event.randomized:
            known.append(float(participants.enrolled[event.randomized - 1]))
        if order.observed is not None:
            known.append(order.time_of(event.outcomes))
        return max(known, default=None)

    def _end_of(self, time: float) -> float:
        if not self.participants.has_dates:
            return time + 1e-12 * (1 + abs(time))
        return time + (1 - 1e-6 if abs(time - np.rint(time)) < 1e-6 else 1e-9)

    def _censored_at(self, endpoint: str, order: OutcomeOrder, event: Event) -> float:
        """Times are censored as a day starts, but an event during that day counts."""
        reach, own = self.reaches[event], order.participants
        if own.enrolled is None or reach.time is None or reach.until is None:
            if event[:2] == self.timeline.outcome_order.present()[:2] or self.sees_all(event):
                return np.inf
            raise DataError(
                f"the data have passed {event.label}, and who was at risk of {endpoint} then "
                "cannot be told. Add a column 'enrolled' with the date or time of each "
                "randomization."
            )
        unit = own.days_in_unit or 1
        own.check_cut(reach.until, endpoint)
        return max(reach.time / unit, order.time_of(order.outcomes_until(reach.until / unit)))


def _outcomes_known(order: OutcomeOrder, reach: Reach) -> int:
    """By their dates where the data allow, and otherwise by the endpoint's lag."""
    if order.observed is None or reach.until is None:
        count = int(np.searchsorted(order.entered, reach.clock, side="right"))
    else:
        count = order.outcomes_until(reach.until)
    return order.count_at(count, reach.randomized)


def _start_of(before: float) -> float:
    """Of the day, or the instant, that ends just `before`."""
    return before - 1 if before == np.floor(before) else before
