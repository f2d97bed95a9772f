"""One endpoint's column of the participant table: each value, and when it became known."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from adaptrial.base.arrays import Floats, Integers, Mask


@dataclass(frozen=True)
class EndpointValues(ABC):
    """As at the end of follow-up. Arrays are (trials, participants).

    Times may have one row for all trials. They are calendar times or, where only the order
    matters, the ranks in which the outcomes arrive.
    """

    value: Floats  # NaN if it never becomes known; for a time to an event, 1 if the event was seen
    exposure: Floats  # a count's exposure, or the time followed

    @abstractmethod
    def known_at(self, trials: Integers) -> Floats:
        """When each value became final."""

    @abstractmethod
    def is_counted(self, trials: Integers) -> Mask:
        """Whether each value counts toward a look: any known outcome does, or else any event."""

    def counted_at(self, trials: Integers) -> Floats:
        """When each value comes to count toward a look. Infinite if it never does."""
        return np.where(self.is_counted(trials), self.known_at(trials), np.inf)

    @abstractmethod
    def as_of(self, trials: Integers, entered: Integers, moment: Floats) -> Floats:
        """The outcome, exposure, weight and size of `Rows`, as (4, trials, participants)."""

    @abstractmethod
    def end_of_follow_up(self, end_of_trial: Floats) -> Floats:
        """The moment of the final analysis, for trials that stop at these moments."""

    @abstractmethod
    def changed(self, change: Callable[[Floats], Floats]) -> Self:
        """With each array passed through a function."""

    def in_order(self, ranks: Integers) -> Self:
        """Timed as a look counts: by the rank of each outcome's arrival, unless it is followed."""
        return self

    def is_complete(self, entered: int, moment: float) -> bool:
        """Whether it is plain, without reading the values, that all of these are known by then."""
        return False


@dataclass(frozen=True)
class Measurements(EndpointValues):
    """Each value is unknown until the time of its `arrival`, and known from then on."""

    arrival: Floats
    has_losses: bool = True  # some values may be NaN

    def known_at(self, trials: Integers) -> Floats:
        return _of_trials(self.arrival, trials)

    def is_counted(self, trials: Integers) -> Mask:
        return ~np.isnan(self.value[trials])

    def as_of(self, trials: Integers, entered: Integers, moment: Floats) -> Floats:
        from adaptrial.engine.table.data_cut import observed_by

        columns = self.value, self.exposure, self.arrival
        return observed_by(trials, entered, moment, *columns, False, 0.0)

    def end_of_follow_up(self, end_of_trial: Floats) -> Floats:
        """Pending outcomes are awaited."""
        return end_of_trial + np.inf

    def changed(self, change: Callable[[Floats], Floats]) -> Self:
        value, exposure, arrival = map(change, (self.value, self.exposure, self.arrival))
        return replace(self, value=value, exposure=exposure, arrival=arrival)

    def in_order(self, ranks: Integers) -> Self:
        return replace(self, arrival=ranks[None] * 1.0, has_losses=bool(np.isnan(self.value).any()))

    def is_complete(self, entered: int, moment: float) -> bool:
        if self.has_losses or len(self.arrival) > 1:
            return False
        return bool(self.arrival[0, :entered].max(initial=0) <= moment)


@dataclass(frozen=True)
class EventTimes(EndpointValues):
    """Each time runs from its `origin`, and is censored at any moment before it has ended."""

    origin: Floats
    tolerance: float = 0.0  # a time that ends this little after a moment has ended by then

    def known_at(self, trials: Integers) -> Floats:
        return _of_trials(self.origin, trials) + self.exposure[trials]

    def is_counted(self, trials: Integers) -> Mask:
        return self.value[trials] > 0

    def counted_at(self, trials: Integers) -> Floats:
        from adaptrial.engine.table.data_cut import times_of_events

        return times_of_events(trials, self.value, self.exposure, self.origin)

    def as_of(self, trials: Integers, entered: Integers, moment: Floats) -> Floats:
        from adaptrial.engine.table.data_cut import observed_by

        columns = self.value, self.exposure, self.origin
        return observed_by(trials, entered, moment, *columns, True, float(self.tolerance))

    def end_of_follow_up(self, end_of_trial: Floats) -> Floats:
        """Follow-up ends with the trial."""
        return end_of_trial

    def changed(self, change: Callable[[Floats], Floats]) -> Self:
        value, exposure, origin = map(change, (self.value, self.exposure, self.origin))
        return replace(self, value=value, exposure=exposure, origin=origin)


def _of_trials(times: Floats, trials: Integers) -> Floats:
    return times[trials if len(times) > 1 else np.zeros_like(trials)]
