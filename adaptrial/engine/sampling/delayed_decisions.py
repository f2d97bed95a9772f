"""The decision delay in calendar time, where each trial has its own pipeline at each look."""

import numpy as np

from adaptrial.base.arrays import Floats, Integers, Mask
from adaptrial.engine.events import Event
from adaptrial.engine.table.endpoint_values import Measurements
from adaptrial.engine.table.participant_table import ParticipantTable
from adaptrial.protocol import Schedule

Position = tuple[Integers, Floats]  # how many each trial has randomized, and its moment


class DelayedDecisions:
    """Keeps each trial's latest data cut, while enrollment runs ahead of it."""

    def __init__(self, schedule: Schedule, table: ParticipantTable) -> None:
        assert table.entry is not None
        self.schedule, self.table, self.entry = schedule, table, table.entry
        self.entered, self.moment = np.zeros(table.trials, int), np.zeros(table.trials)

    def cut(self, trials: Integers) -> Position:
        return self.entered[trials], self.moment[trials]

    def advance(
        self, event: Event, trials: Integers, due: Position, is_reached: Mask, now: Position
    ) -> tuple[Position, Mask]:
        """From `now` to where the event takes effect, and the trials in which it takes place.

        An update that does not take place reads the latest cut again, and so changes nothing.
        """
        if event.look is None:
            is_reached = is_reached & (due[1] >= now[1])
            due = _where(is_reached, due, self.cut(trials))
        self.entered[trials], self.moment[trials] = due
        if event.look not in (None, self.schedule.last_look):
            due = _where(is_reached, self._after_delay(trials), due)
        return (np.maximum(due[0], now[0]), np.maximum(due[1], now[1])), is_reached

    def _after_delay(self, trials: Integers) -> Position:
        (entered, moment), schedule = self.cut(trials), self.schedule
        if schedule.decision_lag:
            entered = np.minimum(entered + schedule.decision_lag, schedule.size)
            # It comes before any outcome that a lag brings with that randomization.
            return entered, np.maximum(moment, np.nextafter(self.entry[trials, entered - 1], 0))
        moment = moment + (schedule.decision_delay or 0)
        return np.minimum(self.table.as_of(moment, trials=trials).entered, schedule.size), moment

    def resume(self, trials: Integers, now: Position) -> None:
        """A trial that was full when a re-estimation took effect has enrolled nobody since."""
        entered, moment = now
        following = self.entry[trials, np.minimum(entered, self.table.size - 1)]
        pause = (moment - self.entry[trials, entered - 1]) * (following <= moment)
        shift = pause[:, None] * (np.arange(self.table.size) >= entered[:, None])
        self.entry[trials] += shift
        for values in self.table.endpoints.values():
            if isinstance(values, Measurements):
                values.arrival[trials] += shift


def _where(condition: Mask, one: Position, other: Position) -> Position:
    return np.where(condition, one[0], other[0]), np.where(condition, one[1], other[1])
