"""Calendar time, where the updates count another endpoint's outcomes than the looks do."""

from dataclasses import replace

import numpy as np

from adaptrial.base.arrays import Floats, Integers
from adaptrial.engine.sampling.calendar_time import CalendarSampler
from adaptrial.engine.sampling.setup import SimulationSetup
from adaptrial.engine.state import State


class EndpointUpdateSampler(CalendarSampler):
    """Nobody knows beforehand how many updates a trial has between two looks.

    So the events start with room for all of them before every look, and what no trial needs is
    removed as the batch runs. A trial that has no more before a look moves on to that look's
    moment, and waits there for the others.
    """

    def __init__(self, setup: SimulationSetup, trials: int, rng: np.random.Generator) -> None:
        protocol = setup.protocol
        assert protocol.allocation.update_every
        most = protocol.schedule.size // protocol.allocation.update_every
        self.remaining = [
            event
            for look in setup.events
            if look.look is not None
            for event in [*[look._replace(look=None)] * most, look]
        ]
        super().__init__(replace(setup, events=self.remaining), trials, rng)

    def _as_scheduled(self, index: int, state: State) -> tuple[Integers | int, Floats | float]:
        events, trials = self.remaining, state.trials
        look = next(i for i in range(index, len(events)) if events[i].look is not None)
        entered, moment = super()._as_scheduled(look, state)
        due = self._next_due(trials)
        is_due = (due < moment) & state.trial_status.is_enrolling
        if not is_due.any():
            del events[index:look]
            return entered, moment
        self.has_reached[trials] = is_due
        by_then = (self.entry[trials] <= due[:, None]).sum(axis=1)
        return np.where(is_due, by_then, entered), np.where(is_due, due, moment)

    def _next_due(self, trials: Integers) -> Floats:
        """When each trial's next update comes. Infinite if everyone has entered by then."""
        size, endpoint = self.scheduler.size, self.setup.protocol.allocation_endpoint
        times = np.sort(self.table.endpoints[endpoint].counted_at(trials), axis=1)
        count = self.scheduler.update_after((times <= self.moment[trials, None]).sum(axis=1))
        due = times[np.arange(len(trials)), np.minimum(count, size) - 1]
        return np.where((count < size) & (due < self.entry[trials, size - 1]), due, np.inf)
