"""Drawing participants in calendar time, where each trial reaches its looks at its own moments."""

import numpy as np

from adaptrial.base.arrays import Floats, Integers, Mask, plain
from adaptrial.engine.events import Event
from adaptrial.engine.sampling.delayed_decisions import DelayedDecisions
from adaptrial.engine.sampling.individual import RowSampler
from adaptrial.engine.sampling.setup import SimulationSetup
from adaptrial.engine.scheduler import Milestone, Scheduler
from adaptrial.engine.state import Enrollment, State
from adaptrial.engine.table.endpoint_values import EndpointValues, EventTimes, Measurements
from adaptrial.engine.table.participant_table import write_new
from adaptrial.models.by_endpoint import ByEndpoint
from adaptrial.models.truth.survival import censored_at


class CalendarSampler(RowSampler):
    """Each trial has its own times, and so its own numbers randomized at each look.

    With no accrual, participants enter one unit of time apart. Everyone still to come is drawn
    under the allocation in force. Those who turn out to enter after an event have played no part
    in it, and are drawn again if the allocation changes.
    """

    def __init__(self, setup: SimulationSetup, trials: int, rng: np.random.Generator) -> None:
        self.schedule, self.scheduler = setup.protocol.schedule, Scheduler.of(setup.protocol)
        super().__init__(setup, trials, rng)
        self.has_reached = np.ones(trials, bool)
        self.drawn_under, self.drawn_to = np.zeros((trials, len(setup.protocol.arms))), 0
        is_delayed = self.schedule.has_decision_delay
        self.delayed = DelayedDecisions(self.schedule, self.table) if is_delayed else None

    def _timed_values(self, shape: tuple[int, int]) -> tuple[Floats, ByEndpoint[EndpointValues]]:
        (trials, size), accrual = shape, self.setup.accrual
        longest = min(max(view.schedule.lag for view in self.setup.protocol.views.values()), size)
        if accrual:
            times = accrual.entry_times(self.rng, (trials, size + longest))
        else:
            times = np.ones((trials, size + longest)).cumsum(axis=1)
        self.entry = times[:, :size]

        def column(each: SimulationSetup) -> EndpointValues:
            blank, schedule = (np.zeros(shape), np.zeros(shape)), each.protocol.schedule
            if each.protocol.outcome.follow_up.accrues:
                return EventTimes(*blank, origin=self.entry)
            lag = min(schedule.lag, size)
            return Measurements(*blank, arrival=times[:, lag : lag + size] + (schedule.delay or 0))

        return self.entry, self.setup.by_endpoint.map(column)

    def advance(self, index: int, state: State) -> tuple[Integers | int, Floats | float]:
        if self.delayed is None:
            return self._next_cut(index, state)
        trials = state.trials
        now = self.entered[trials], self.moment[trials]
        if state.size is not None and self.schedule.decision_delay:
            self.delayed.resume(trials, now)
        entered, moment = self._next_cut(index, state)
        due = np.full(len(trials), entered), np.full(len(trials), moment)
        now, self.has_reached[trials] = self.delayed.advance(
            self.events[index], trials, due, self.has_reached[trials], now
        )
        return now

    def at_cut(self, index: int, trials: Integers) -> tuple[Integers, Floats]:
        return self.delayed.cut(trials) if self.delayed else super().at_cut(index, trials)

    def _next_cut(self, index: int, state: State) -> tuple[Integers | int, Floats | float]:
        """A trial whose enrollment has stopped stands still, until its final analysis."""
        entered, moment = self._as_scheduled(index, state)
        is_enrolling, trials = state.trial_status.is_enrolling, state.trials
        if is_enrolling.all():
            return entered, moment
        is_last = self.events[index].look == self.schedule.last_look
        self.has_reached[trials[~is_enrolling]] = is_last
        own = self._end_of_follow_up(trials) if is_last else self.moment[trials]
        entered = np.where(is_enrolling, entered, self.entered[trials])
        return entered, np.where(is_enrolling, moment, own)

    def _end_of_follow_up(self, trials: Integers) -> Floats:
        """Of those who have entered so far, on every endpoint whose follow-up has an end."""
        has_entered, moment = np.arange(self.setup.size) < self.entered[trials, None], self.moment
        ends = [
            (values.known_at(trials) * has_entered).max(axis=1)
            for name, values in self.table.endpoints.items()
            if self.setup.protocol.for_endpoint(name).outcome.follow_up.has_end(self.schedule)
        ]
        return np.maximum.reduce([moment[trials], *ends])

    def _as_scheduled(self, index: int, state: State) -> tuple[Integers | int, Floats | float]:
        event, trials = self.events[index], state.trials
        if event.look is not None:
            milestone = self.scheduler.look(event.look)
        elif self.schedule.by != "randomized":
            milestone = Milestone(self.scheduler.outcome_unit, event.outcomes)
        elif self.setup.loss is None:
            milestone = Milestone("randomized", event.randomized)
        else:
            return self._next_update(index, state)
        self.has_reached[trials] = True
        if milestone.unit == "randomized":
            self._fill(state, event.randomized)
            return event.randomized, self.entry[trials, event.randomized - 1]
        self._fill(state, self.setup.size)
        is_last, size = (
            event.look == self.schedule.last_look,
            np.full(len(trials), self.schedule.size),
        )
        if state.size is not None and self.schedule.by != "events":
            size = state.size
        moment = self._time_of(milestone, trials, size, is_last, state.size if is_last else None)
        entered = np.minimum(self.table.as_of(moment, trials=trials).entered, size)
        return entered, self._after_awaiting(index, state, entered, moment)

    def _next_update(self, index: int, state: State) -> tuple[Integers, Floats]:
        """Each trial's own. One that has no more before the next look moves on to that look."""
        stop = next(event.randomized for event in self.events[index:] if event.look is not None)
        self._fill(state, stop)
        trials = state.trials
        entry, arrival = self.entry[trials, :stop], self.values.known_at(trials)[:, :stop]
        counts = self.values.is_counted(trials)[:, :stop].cumsum(axis=1)
        seen = (counts * (arrival <= self.moment[trials, None])).max(axis=1, keepdims=True)
        due = np.where(counts >= self.scheduler.update_after(seen), arrival, np.inf).min(axis=1)
        self.has_reached[trials], moment = due < entry[:, -1], np.minimum(due, entry[:, -1])
        return (entry <= moment[:, None]).sum(axis=1), moment

    def _time_of(
        self,
        milestone: Milestone,
        trials: Integers,
        size: Integers,
        is_last: bool,
        reestimated: Integers | None,
    ) -> Floats:
        """When each trial reaches it, or else when its follow-up ends."""
        from adaptrial.engine.sampling.arrivals import arrival_of_count

        if milestone.unit == "time":
            return np.full(len(trials), milestone.count, float)

        def of_enrolled(times: Floats, otherwise: float) -> Floats:
            if size.min() >= self.setup.size:
                return times
            return np.where(np.arange(self.setup.size) < size[:, None], times, otherwise)

        def end_of_follow_up() -> Floats:
            return of_enrolled(self.values.known_at(trials), 0).max(axis=1)

        if milestone.count is None or (
            is_last and self.schedule.resize and milestone.unit != "events"
        ):
            return end_of_follow_up()
        count = milestone.count if reestimated is None else reestimated
        if isinstance(values := self.values, EventTimes):
            due = _nth_smallest(of_enrolled(values.counted_at(trials), np.inf), count)
        else:
            assert isinstance(values, Measurements)
            counts = np.full(len(trials), count, int)
            due = arrival_of_count(trials, plain(size, int), counts, values.value, values.arrival)
        self.has_reached[trials] = np.isfinite(due) | is_last
        return due if np.isfinite(due).all() else np.minimum(due, end_of_follow_up())

    def outcomes_at(self, look: Event, state: State) -> int:
        """Where outcomes are late or lost, the trials share the bound of their mean count."""
        is_counted = self.schedule.by != "randomized" and look.look != self.schedule.last_look
        if is_counted or self.scheduler.outcome_unit == "events":
            return look.outcomes
        counts, reached = state.observed.count.sum(axis=1), self.has_reached[state.trials]
        return round((counts[reached] if reached.any() else counts).mean())

    def enrollment(self, index: int, state: State) -> Enrollment:
        entered, moment = self.at_cut(index, state.trials)
        entry = self.entry[state.trials, : entered.max()]
        has_entered = np.arange(entry.shape[1]) < entered[:, None]
        return Enrollment(np.where(has_entered, entry, np.nan), moment)

    def reached(self, state: State) -> Mask | None:
        return self.has_reached[state.trials]

    def duration(self, trials: Integers) -> Floats | float:
        return self.moment[trials] if self.setup.accrual else 0.0

    def _fill(self, state: State, stop: int) -> None:
        trials, longest = state.trials, self.schedule.follow_up or np.inf
        stop = self.setup.size if self.delayed else stop  # for any pipeline
        is_same = (self.drawn_under[trials] == state.allocation).all()
        is_same &= not state.policy.has_adapted
        rule = self.setup.protocol.allocation
        if is_same and stop <= self.drawn_to and not (rule.burn_in or rule.keeps_blocks):
            return
        self.drawn_under[trials], self.drawn_to = state.allocation, stop
        new = slice(self.entered[trials].min(), stop)
        arm, drawn = self._draw(state, new)
        where = trials, self.entered[trials], new
        write_new(self.arm, *where, arm)
        for name, values in self.table.endpoints.items():
            outcome, time = drawn[name]
            if longest < np.inf and isinstance(values, EventTimes):
                outcome, time = censored_at(longest, outcome, time)
            write_new(values.value, *where, outcome)
            write_new(values.exposure, *where, time)


def _nth_smallest(times: Floats, count: Integers | int) -> Floats:
    """Of each row, which may be reordered."""
    if isinstance(count, np.ndarray):
        return np.sort(times, axis=1)[np.arange(len(times)), count - 1]
    times.partition(count - 1, axis=1)
    return times[:, count - 1]
