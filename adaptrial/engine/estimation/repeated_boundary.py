"""Repeated intervals with the same critical value at each look where a trial could have ended."""

import math
from collections.abc import Sequence
from functools import cache, cached_property

import numpy as np

from adaptrial.base.arrays import Floats, Integers
from adaptrial.decisions import Futility
from adaptrial.engine.estimation.realized_schedule import RealizedSchedule, Stopping, information
from adaptrial.engine.estimation.stopping_record import spending_test, suspends
from adaptrial.engine.events import Event
from adaptrial.engine.scheduler import Scheduler, planned_size
from adaptrial.estimators.cohorts import Pair
from adaptrial.estimators.intervals.boundary import ONE_LOOK, Boundary
from adaptrial.estimators.intervals.repeated import AnyTime, by_cell, repeated
from adaptrial.models.by_endpoint import PRIMARY_ENDPOINT

PACE_STEP = 0.05  # on the log scale, within which trials share a boundary

# By look: a further endpoint's information, for each unit that the schedule's counts would suggest.
Pace = tuple[tuple[int, float], ...]


class RepeatedBoundaries:
    """For one endpoint, in trials of one protocol. Those that went alike share theirs."""

    def __init__(
        self,
        trials: Sequence[RealizedSchedule],
        endpoint: str = PRIMARY_ENDPOINT,
        counts: Floats | None = None,
    ) -> None:
        """`counts` has a further endpoint's own outcomes or events, as (looks, trials)."""
        self.trials, self.protocol = trials, trials[0].protocol.as_planned
        self.view, self.counts = self.protocol.for_endpoint(endpoint), counts
        self._of_trial, self._as_planned = cache(self._chosen), cache(self._planned_stops)
        self.of_trials = cache(self._of_trials)

    def of_trial(self, trial: RealizedSchedule) -> Boundary:
        """On the primary endpoint."""
        return self._of_trial(trial, (), 0, True)

    def _of_trials(self, *, counts_futility: bool = True) -> Boundary:
        return by_cell([[self._of_trial(*each, 0, counts_futility) for each in self._paced]])

    @cached_property
    def _paced(self) -> list[tuple[RealizedSchedule, Pace]]:
        if self.counts is None:
            return [(trial, ()) for trial in self.trials]
        each = zip(self.trials, self.counts.T.tolist(), strict=True)
        return [(trial, self._pace(trial, counts)) for trial, counts in each]

    def _pace(self, trial: RealizedSchedule, counts: Sequence[float]) -> Pace:
        """It is 1 at the latest look, and is taken to stay so."""
        conducted = {event.look for event in trial.looks}
        events = trial.all_events() if trial.protocol.schedule.by == "time" else trial.events
        logs = [
            (look, math.log(counts[look] / max(self._size(event), 1)))
            for event in events
            if (look := event.look) is not None and look in conducted and counts[look] > 0
        ]
        steps = ((look, round((own - logs[-1][1]) / PACE_STEP)) for look, own in logs)
        return tuple((look, math.exp(PACE_STEP * step)) for look, step in steps if step)

    def of_contrasts(self, pairs: Sequence[Pair], waited_until: Integers) -> Boundary:
        """An arm that opened late has only the information from then on.

        `waited_until` is (arms, trials): the last look before each opened, or -1.
        """
        if not self.protocol.is_platform:
            return self.of_trials()
        missed = np.maximum(self._missed_by_look[waited_until], self._missed_by_arm[:, None])
        rows = (
            zip(self._paced, missed[list(pair)].max(axis=0).tolist(), strict=True) for pair in pairs
        )
        return by_cell([[self._of_trial(*each, own, True) for each, own in row] for row in rows])

    @cached_property
    def _events(self) -> list[Event]:
        return Scheduler.of(self.protocol).planned_events()

    @property
    def _missed_by_look(self) -> Integers:
        looks = (event for event in self._events if event.look is not None)
        return np.array([*(information(self.view, look) for look in looks), 0])

    @property
    def _missed_by_arm(self) -> Integers:
        protocol = self.protocol
        is_counted = protocol.schedule.by in ("outcomes", "randomized")
        counts = (
            a.opens_at if is_counted and isinstance(a.opens_at, int) else 0 for a in protocol.arms
        )
        return np.array([information(self.view, Event(count, count)) for count in counts])

    def _chosen(
        self, trial: RealizedSchedule, pace: Pace, missed: int, counts_futility: bool
    ) -> Boundary:
        protocol, stopping = trial.protocol, trial.stopping
        any_time = AnyTime(planned_size(self.protocol.schedule), trial.events[-1].in_effect_from)
        if stopping in (Stopping.UNPLANNED, Stopping.OFF_PLAN) or protocol.combination:
            return any_time
        if suspends(protocol) and Scheduler.of(protocol).update_endpoint:  # at no planned count
            return any_time
        if len(protocol.schedule.looks) == 1 and not suspends(protocol):
            return ONE_LOOK
        if stopping is Stopping.NEAR_LOOK and spending_test(protocol):
            return any_time
        if stopping in (Stopping.AT_LOOK, Stopping.NEAR_LOOK):
            stops = self._as_planned(True, True)
        elif (
            stopping is Stopping.OVERRUN
            or trial.is_as_planned
            or protocol.decisions.expected_success
        ):
            stops = self._as_planned(False, counts_futility)
        else:
            stops = self._stops(trial.all_events(), False, counts_futility)
        factors: dict[int | None, float] = dict(pace)
        sizes = ((self._size(stop) - missed) * factors.get(stop.look, 1) for stop in stops)
        return repeated(list(map(math.ceil, sizes)), any_time)

    def _size(self, event: Event) -> int:
        """An analysis may come before late outcomes do, so with a lag it is the look's own."""
        return event.outcomes if self.view.schedule.lag else information(self.view, event)

    def _planned_stops(self, at_every_look: bool, counts_futility: bool) -> list[Event]:
        return self._stops(self._events, at_every_look, counts_futility)

    def _stops(
        self, events: list[Event], at_every_look: bool, counts_futility: bool
    ) -> list[Event]:
        """The end, and wherever the trial or an arm could stop for its results."""
        protocol, decisions = self.protocol, self.protocol.decisions
        futility = [rule for rule in decisions.loose_rules if isinstance(rule, Futility)]
        rules = [rule for rule in decisions.rules if counts_futility or rule not in futility]
        burn_in = 0 if protocol.schedule.is_uneven else protocol.allocation.burn_in
        may_suspend = suspends(protocol)

        def can_stop(event: Event) -> bool:
            if may_suspend and event.randomized >= burn_in:
                return True
            if event.look is None:
                return False
            return at_every_look or any(rule.is_on(event.look) for rule in rules)

        return [*filter(can_stop, events), events[-1]]
