"""Placing a protocol's looks and updates in real data, which seldom land on the planned counts.

A look has a data cut, and a moment from which its allocation applies. In order of authority they
come from the user, from the logged propensities, and from the plan.
"""

from collections.abc import Collection, Iterator
from itertools import pairwise

import numpy as np

from adaptrial.analysis.replay.actual_looks import ActualLook
from adaptrial.analysis.replay.endpoint_updates import with_endpoint_updates
from adaptrial.analysis.replay.enrollment_stop import known_at_entry, stands_still
from adaptrial.analysis.replay.outcome_order import order_of
from adaptrial.analysis.replay.planned_end import awaited_follow_up
from adaptrial.analysis.replay.timeline import Timeline
from adaptrial.base.errors import InputError
from adaptrial.data.columns.timing import LONGEST_FOLLOW_UP
from adaptrial.data.participants import Participants
from adaptrial.engine.events import Event
from adaptrial.engine.scheduler import Scheduler, TrialCounts, in_order, is_look_due
from adaptrial.protocol import Protocol


class ScheduleMatcher:
    """`actual_looks` are those that the user gave. `final` says that follow-up is over."""

    def __init__(
        self,
        protocol: Protocol,
        participants: Participants,
        actual_looks: list[ActualLook],
        final: bool,
    ) -> None:
        self.schedule, self.rule, self.final = protocol.schedule, protocol.allocation, final
        self.participants, self.follow_up = participants, protocol.outcome.follow_up
        self.protocol = protocol
        self.outcome_order = order_of(protocol, participants, protocol.schedule.lag)
        self.scheduler, self.last = Scheduler.of(protocol), self.schedule.last_look
        self.awaits_endpoints = not final and bool(awaited_follow_up(protocol, participants))
        self.actual_looks = actual_looks = actual_looks or self._batch_ends()
        self.given = self._given_events(actual_looks)
        # Probabilities that depend on covariates change with every row, and so show no look.
        # After a decision delay, a change shows the decision and not the cut.
        depends_on_covariates = protocol.model.structure.allocation_covariates
        shows_no_cut = depends_on_covariates or self.schedule.has_decision_delay
        self.changes = {} if shows_no_cut else self._logged_changes()

    def timeline(self, recut: Collection[int] = ()) -> Timeline:
        """The looks in `recut` saw every outcome up to where the log changed."""
        looks = [*self.given, *self._planned(recut)]
        settled, is_current = self._settle(looks)
        if self.awaits_endpoints and len(settled) > max(self.last, len(self.given)):
            looks, settled, is_current = looks[: self.last], settled[:-1], False
        timeline = Timeline(
            self.outcome_order,
            in_order(self._updates(), settled),
            current=settled[-1].look if is_current else None,
            improvised=is_current and self._is_improvised(looks, settled),
            deviations={e.look or 0: note for e in settled if (note := self._deviation(e))},
        )
        self._check_batches(timeline.events)
        timeline = self.outcome_order.timed(timeline, self.schedule, self.actual_looks, recut)
        found = with_endpoint_updates(self.protocol, self.participants, timeline, self.actual_looks)
        self._check_batches([event for event in found.events if event.due])
        return found

    def _batch_ends(self) -> list[ActualLook]:
        """With counts in place of rows, a look comes after the batch that ends nearest to it."""
        ends, actual_looks = np.array(self.participants.batches or [0]), []
        for look, planned in enumerate(self.schedule.looks[:-1]):
            nearest = int(ends[np.abs(ends - planned).argmin()])
            is_far = abs(nearest - planned) >= self.scheduler.gap(look) / 2
            if is_far or planned > nearest == ends[-1]:
                break
            actual_looks.append(
                ActualLook(int(self.participants.has_outcome[:nearest].sum()), nearest)
            )
        return actual_looks

    def _check_batches(self, events: list[Event]) -> None:
        ends = self.participants.batches
        seen = {0, *(int(self.participants.has_outcome[:end].sum()) for end in ends or ())}
        for event in events if ends else ():
            if event.outcomes not in seen or event.randomized not in (ends or ()):
                raise InputError(
                    f"looks: {event.label} falls inside a batch, whose order counts do not give. "
                    "Split the batch there, give a row for each participant, or give the looks as "
                    "held."
                )

    def _logged_changes(self) -> dict[int, int]:
        """For each look that the log seems to show, the first row with its allocation."""
        log = self.participants.full_log
        if log is None:
            return {}
        changes, found = np.flatnonzero((log[1:] != log[:-1]).any(axis=1)) + 1, {}
        for look in range(len(self.given), self.last if changes.size else 0):
            count = self.schedule.looks[look]
            short = max(count - self._progress(look), 0)
            due = self._at_count(look, count - short).randomized + short
            nearest = int(changes[np.abs(changes - due).argmin()])
            # Among frequent updates, a change nearby says nothing about a look.
            reach = 1 if self.rule.update_every else self.scheduler.gap(look) / 2
            if abs(nearest - due) < reach and due < self.schedule.size:
                found[look] = nearest
        return found

    def _counts_outcomes(self, look: int) -> bool:
        return self.scheduler.look(look).unit != "randomized"

    def _progress(self, look: int) -> int:
        """How far the data have come, in the units of this look."""
        order = self.outcome_order
        return order.outcomes if self._counts_outcomes(look) else order.randomized

    def _fewest_randomized(self, outcomes: int) -> int:
        return int(self.outcome_order.order[:outcomes].max(initial=-1)) + 1

    def _at_count(self, look: int, count: int) -> Event:
        outcome_order = self.outcome_order
        if self._counts_outcomes(look):
            randomized = min(outcome_order.randomized_by(count), self.schedule.size)
            return Event(max(randomized, self._fewest_randomized(count)), count, look)
        if (known := known_at_entry(self.protocol, outcome_order, count)) is not None:
            return Event(count, known, look)
        outcomes = outcome_order.outcomes_by(count)
        is_followed_up = (
            2 * (outcome_order.order >= count - outcome_order.lag).sum() > outcome_order.lag
        )
        if count == outcome_order.randomized and not is_followed_up:
            # The outcomes in hand need not be the earliest.
            outcomes = max(outcomes, min(outcome_order.outcomes, count - self.schedule.lag))
        return Event(count, outcomes, look)

    def _given_events(self, actual_looks: list[ActualLook]) -> list[Event]:
        if len(actual_looks) > self.last + 1:
            raise InputError(f"looks: the protocol has only {self.last + 1}. Give fewer.")
        events = [self._given_event(look, when) for look, when in enumerate(actual_looks)]
        for earlier, later in pairwise([Event(0, 0), *events]):
            if later[:2] <= earlier[:2] or later.outcomes < earlier.outcomes:
                raise InputError("looks: each needs more data than the last. Put them in order.")
        return events

    def _given_event(self, look: int, when: ActualLook) -> Event:
        outcome_order, participants = self.outcome_order, self.participants
        if when.number is not None:
            reached = outcome_order.outcomes if when.randomized else self._progress(look)
            if when.number > reached or (when.randomized or 0) > outcome_order.randomized:
                problem = f"look {look + 1} is not within the data, which reach {reached:,}"
                raise InputError(f"looks: {problem}. Give only the looks that were held.")
            if when.randomized is None:
                return self._at_count(look, when.number)
            if when.randomized < when.number:
                raise InputError("looks: a cut is outcomes/randomized. Put the smaller one first.")
            return Event(
                max(when.randomized, self._fewest_randomized(when.number)), when.number, look
            )
        unit, day = participants.days_in_unit or 1, when.before_day or 0
        enrolled = participants.enrolled
        if enrolled is None or day > enrolled[-1] * unit + LONGEST_FOLLOW_UP:
            raise InputError("looks: dates need dates in a column 'enrolled'. Or give counts.")
        participants.check_cut(day, "looks")
        randomized = int((enrolled < day / unit).sum())
        if outcome_order.observed is None:
            return Event(randomized, outcome_order.outcomes_by(randomized), look)
        arrivals = outcome_order.observed[outcome_order.order]
        return Event(randomized, int((arrivals < day / unit).sum()), look)

    def _planned(self, recut: Collection[int]) -> Iterator[Event]:
        """The later looks that the data have reached."""
        randomized, outcomes = self.outcome_order.randomized, self.outcome_order.outcomes
        is_complete = outcomes >= self.schedule.size
        counts = TrialCounts(randomized, outcomes, events=outcomes, is_complete=is_complete)
        for look in range(len(self.given), self.last + 1):
            change = self.changes.get(look)
            if change and look in recut:
                event = Event(change, self.outcome_order.outcomes_by(change), look)
            elif is_look_due(self.scheduler.look(look), counts):
                event = self._at_count(look, self.schedule.looks[look])
                if change and change >= self._fewest_randomized(event.outcomes):
                    event = event._replace(randomized=change)
            else:
                return
            if self.given and event[:2] <= self.given[-1][:2]:
                problem = f"look {len(self.given)} came after look {look + 1} was due"
                raise InputError(f"looks: {problem}. Give that one too.")
            yield event

    def _settle(self, looks: list[Event]) -> tuple[list[Event], bool]:
        """Decide whether the data stand at a look, and if so at which."""
        reached = len(looks)
        if self.final and reached <= self.last:
            return [*looks, self.outcome_order.present(self.last)], True
        # A trial with frequent updates is asked all the time, so there only the exact count is a
        # look.
        flexible = not self.rule.update_every
        if reached <= self.last and self.outcome_order.randomized < self.schedule.size:
            flexible &= not stands_still(self.protocol, self.outcome_order, max(reached - 1, 0))
        if looks and not self._is_delayed(reached - 1):
            event, look = looks[-1], reached - 1
            is_given = reached <= len(self.given)
            no_news = is_given and event.outcomes == self.outcome_order.outcomes
            if event == self.outcome_order.present(look) or self._is_exactly_due(event) or no_news:
                return looks, True
            late = self._progress(look) - self.schedule.looks[look]
            settled = is_given or look in self.changes
            if flexible and not settled and 0 <= late <= self.scheduler.window(look):
                return [*looks[:-1], self.outcome_order.present(look)], True
        is_free = flexible and reached <= self.last and reached not in self.changes
        if is_free and self.scheduler.may_come_early(reached, self._progress(reached)):
            return [*looks, self.outcome_order.present(reached)], True
        return looks, False

    def _is_delayed(self, look: int) -> bool:
        """Later data are then no sign that it was late: they came while it was being decided."""
        return self.schedule.has_decision_delay and len(self.given) <= look < self.last

    def _is_improvised(self, looks: list[Event], settled: list[Event]) -> bool:
        """Whether a later replay, with more data, would cut the current look otherwise."""
        event = settled[-1]
        if settled != looks or len(looks) <= len(self.given):
            return settled != looks and not self.final
        if self._counts_outcomes(event.look or 0) or self.outcome_order.observed is not None:
            return False
        return event.outcomes != max(event.randomized - self.schedule.lag, 0)

    def _is_exactly_due(self, event: Event) -> bool:
        """Whether enrollment stands where the look fell due, with only late outcomes to spare."""
        if event.randomized != self.outcome_order.randomized:
            return False
        if self.schedule.by == "randomized" or not event.outcomes:
            return True
        # Once everyone is in, enrollment stands still, and says nothing of where the data are.
        spare = self.outcome_order.outcomes - event.outcomes
        is_full = event.randomized == self.schedule.size
        is_past = is_full and spare > self.scheduler.window(event.look or 0)
        if self.schedule.by == "events" or is_past:
            return False
        entered = self.outcome_order.entered[event.outcomes - 1]
        return min(entered, self.schedule.size) == event.randomized

    def _deviation(self, event: Event) -> str:
        look = event.look or 0
        planned, by_outcomes = self.schedule.looks[look], self._counts_outcomes(look)
        actual = event.outcomes if by_outcomes else event.randomized
        by_events = self.schedule.by == "events"
        is_full = event.randomized == self.schedule.size
        lacks_only_losses = look == self.last and actual < planned and is_full and not by_events
        if actual == planned or lacks_only_losses:
            return ""
        if self.follow_up.outlasts(self.schedule.by):
            actual, by_outcomes = event.randomized, False
        unit = "events" if by_events else "outcomes" if by_outcomes else "participants"
        return (
            f"Look {look + 1} is off schedule: it has {actual:,} {unit}, and {planned:,} were "
            "planned."
        )

    def _updates(self) -> list[Event]:
        outcome_order = self.outcome_order
        if self.scheduler.update_endpoint:  # those are placed once the looks have their times
            return []
        return self.scheduler.updates(
            outcome_order.outcomes,
            lambda outcomes: outcome_order.entered[outcomes - 1],
            outcome_order.randomized,
        )
