"""When each of a file's looks took effect.

In order of authority, that comes from the user, from the logged propensities, and from the plan.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from adaptrial.analysis.replay.actual_looks import ActualLook, StatedDecision
from adaptrial.analysis.replay.endpoint_cuts import EndpointCuts
from adaptrial.analysis.replay.looks_by_time import Calendar
from adaptrial.analysis.replay.timeline import Timeline
from adaptrial.base.errors import DataError, InputError
from adaptrial.data.participants import Participants
from adaptrial.engine.decision_delay import after_lag, with_pipelines
from adaptrial.engine.events import Event
from adaptrial.models.outcome.settings import DAYS
from adaptrial.protocol import Protocol


class DecisionPoint(NamedTuple):
    """How far the trial had come when a look took effect."""

    randomized: int  # which may be more than the data have yet
    outcomes: int | None = None  # if the user gave them
    until: float | None = None  # if it is set by time: in days, or else in the data's own numbers


def with_decision_times(
    protocol: Protocol,
    participants: Participants,
    timeline: Timeline,
    actual_looks: Sequence[ActualLook],
) -> Timeline:
    """With each look's pipeline, and without the updates that fell due before a decision."""
    if not (protocol.schedule.has_decision_delay or any(look.effect for look in actual_looks)):
        return timeline
    return DecisionTimes(EndpointCuts(protocol, participants, timeline, actual_looks)).timeline()


@dataclass(frozen=True)
class DecisionTimes:
    cuts: EndpointCuts

    def timeline(self) -> Timeline:
        timeline, rows, decided = self.cuts.timeline, len(self.cuts.participants), self._decided
        events = [  # the data may end before a pipeline does
            event._replace(pipeline=min(event.pipeline, rows - event.randomized))
            for event in with_pipelines(self._events(), lambda look: decided[look].randomized)
        ]
        self._check_batches(events)
        delayed = {event._replace(pipeline=0): event for event in events}

        def moved(values: Mapping[Event, float]) -> dict[Event, float]:
            return {delayed[event]: at for event, at in values.items() if event in delayed}

        return replace(
            timeline,
            events=events,
            current=events[-1].look if events and self._stands_at(events[-1]) else timeline.current,
            times=timeline.times and moved(timeline.times),
            elapsed=timeline.elapsed and moved(timeline.elapsed),
            further={name: moved(own) for name, own in timeline.further.items()},
            stated_times=moved(timeline.stated_times),
            stated_effects={look.look: effect.text for look, effect in self._stated.items()},
            counts_at_decision={look.look: self._outcomes(look) for look in decided},
        )

    @cached_property
    def _looks(self) -> list[Event]:
        return [event for event in self.cuts.timeline.events if event.look is not None]

    @cached_property
    def _stated(self) -> dict[Event, StatedDecision]:
        given = zip(self._looks, self.cuts.actual_looks, strict=False)
        return {look: when.effect for look, when in given if when.effect}

    @cached_property
    def _decided(self) -> dict[Event, DecisionPoint]:
        stated = {look: self._as_stated(look, effect) for look, effect in self._stated.items()}
        counts = [each.randomized for each in stated.values()]
        if counts != sorted(counts):
            raise InputError("looks: their decisions must take effect in order. Check each '..'.")
        found = {look: stated.get(look) or self._as_planned(look) for look in self._looks}
        return found | self._as_logged(found) | stated

    def _as_stated(self, look: Event, effect: StatedDecision) -> DecisionPoint:
        participants, which = self.cuts.participants, f"looks: {look.label} takes effect"
        if effect.before_day is None:
            found = DecisionPoint(effect.randomized or 0, effect.outcomes)
        elif participants.has_dates:
            until = effect.before_day - 1e-9
            found = DecisionPoint(self._randomized_by(until), until=until)
        else:
            problem = "dates need dates in a column 'enrolled'. Or give the number randomized"
            raise InputError(f"{which} on a date, but {problem}.")
        if found.randomized > len(participants):
            problem = (
                f"with {found.randomized:,} randomized, and the data have {len(participants):,}"
            )
            raise InputError(f"{which} {problem}. Leave that out until it has.")
        cut = self.cuts.reaches[look].time
        is_earlier = found.until is not None and cut is not None and found.until < cut
        if is_earlier or found.randomized < look.randomized:
            raise InputError(
                f"{which} before its cut, which has {look.randomized:,} randomized. After '..', "
                "give the total randomized by the decision, or its date."
            )
        return found

    def _as_planned(self, look: Event) -> DecisionPoint:
        protocol, participants = self.cuts.protocol, self.cuts.participants
        delay = protocol.schedule.decision_delay
        if not delay or look.look == protocol.schedule.last_look:
            return DecisionPoint(max(after_lag(protocol, look), look.randomized))
        _, _, time, until = self.cuts.reaches[look]
        if participants.enrolled is None or time is None or until is None:
            if look.randomized == len(participants):
                return DecisionPoint(look.randomized)
            raise DataError(
                f"the data have passed {look.label}, and who entered before it took effect cannot "
                "be told. Add a column 'enrolled' with the date or time of each randomization, or "
                f"give the number randomized by then: --looks {look.outcomes}..N."
            )
        if participants.has_dates:
            delay *= DAYS[protocol.outcome.unit or "days"]
        until += np.floor(delay + 1e-6) if until - time > 0.5 else delay  # a date is a whole day
        randomized = min(self._randomized_by(until), protocol.as_planned.schedule.size)
        return DecisionPoint(max(randomized, look.randomized), until=until)

    def _as_logged(self, expected: Mapping[Event, DecisionPoint]) -> dict[Event, DecisionPoint]:
        """A change in the log is that of the nearest look, if within its pipeline's length."""
        protocol, log = self.cuts.protocol, self.cuts.participants.full_log
        changes_otherwise = protocol.allocation.update_every or protocol.is_per_participant
        if log is None or changes_otherwise:
            return {}
        changes, found = np.flatnonzero((log[1:] != log[:-1]).any(axis=1)) + 1, {}
        due = np.array([each.randomized for each in expected.values()])
        for look, own in zip(expected, due.tolist(), strict=True) if changes.size else ():
            nearest = int(changes[np.abs(changes - own).argmin()])
            gap = abs(nearest - own)
            if 0 < gap <= min(own - look.randomized, np.abs(due - nearest).min()):
                found[look] = DecisionPoint(nearest)
        return found

    def _events(self) -> list[Event]:
        """Without the updates that came before a decision, although nobody entered in between."""
        found, latest = [], DecisionPoint(0)
        for event in self.cuts.timeline.events:
            latest = self._decided.get(event, latest)
            if event.look is not None or not self._precedes(event, latest):
                found.append(event)
        return found

    def _precedes(self, update: Event, decision: DecisionPoint) -> bool:
        if update.randomized != decision.randomized:
            return False
        if decision.until is None:
            return update.outcomes <= (decision.outcomes or -1)
        time = self.cuts.reaches[update].time
        return time is not None and time <= decision.until

    def _outcomes(self, look: Event) -> int:
        """Those that were known, or the events, by its decision. Without times, the cut's."""
        order, (randomized, outcomes, until) = self.cuts.timeline.outcome_order, self._decided[look]
        if outcomes is not None or order.observed is None or not order.can_cut_earlier:
            return max(outcomes or 0, look.outcomes)
        if until is None:
            until = float(self._calendar.entry[:randomized].max(initial=-np.inf))
        return max(order.outcomes_until(until / self._calendar.unit), look.outcomes)

    def _stands_at(self, event: Event) -> bool:
        """Whether this is a look that sees all the data, or that is still to take effect."""
        look, participants = event._replace(pipeline=0), self.cuts.participants
        if look not in self._decided:
            return False
        order, (randomized, _, until) = self.cuts.timeline.outcome_order, self._decided[look]
        if until is not None:
            arrivals = [] if order.observed is None else [order.time_of(order.outcomes)]
            latest = max([participants.entry[-1], *arrivals])
            return bool((participants.cut_at or latest * self._calendar.unit) <= until)
        is_full = len(participants) >= self.cuts.protocol.as_planned.schedule.size
        is_latest = look == order.present(look.look) and self.cuts.timeline.elapsed is None
        return is_latest or (len(participants) <= randomized and not is_full)

    @cached_property
    def _calendar(self) -> Calendar:
        return Calendar(self.cuts.protocol, self.cuts.participants)

    def _randomized_by(self, until: float) -> int:
        return int((self._calendar.entry <= until).sum())

    def _check_batches(self, events: Sequence[Event]) -> None:
        ends = self.cuts.participants.batches
        for event in events if ends else ():
            if event.in_effect_from not in (ends or ()):
                raise InputError(
                    f"looks: {event.label} takes effect inside a batch, whose order counts do not "
                    "give. Split the batch there, or give the looks as held, as in 100..120."
                )
