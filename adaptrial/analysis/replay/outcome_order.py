"""When each outcome became known, counted in participants randomized."""

from collections.abc import Collection, Sequence
from functools import cached_property
from typing import Self

import numpy as np

from adaptrial.analysis.replay.actual_looks import ActualLook
from adaptrial.analysis.replay.timeline import Timeline, with_cut_times
from adaptrial.base.arrays import Floats, Integers
from adaptrial.data.participants import Participants
from adaptrial.engine.events import Event
from adaptrial.protocol import Protocol, Schedule


def order_of(protocol: Protocol, participants: Participants, lag: int = 0) -> "OutcomeOrder":
    """Of what the protocol's looks count."""
    kind = EventOrder if protocol.outcome.follow_up.accrues else OutcomeOrder
    return kind(lag, participants)


def order_for(protocol: Protocol, participants: Participants, endpoint: str) -> "OutcomeOrder":
    """Of a further endpoint's outcomes or events."""
    view = protocol.for_endpoint(endpoint)
    return order_of(view, participants.for_endpoint(endpoint), view.schedule.lag)


class OutcomeOrder:
    """From the dates where the data have them, and otherwise from the protocol's lag."""

    def __init__(self, lag: int, participants: Participants) -> None:
        self.participants, self.lag = participants, lag
        order, observed = self._arrivals()
        if observed is not None:
            order = order[np.argsort(observed[order], kind="stable")]
        self.observed = observed
        self.order: Integers = order  # the participants with outcomes, as those arrived
        self.randomized, self.outcomes = len(participants), len(order)
        self.ranks = np.full(len(participants), len(order) + 1)  # of the arrivals, counted from 1
        self.ranks[order] = np.arange(len(order)) + 1

    @cached_property
    def entered(self) -> Integers:
        """How many were randomized by each arrival, had enrollment gone on."""
        return self._entered()

    def randomized_by(self, outcomes: int) -> int:
        return min(int(self.entered[outcomes - 1]), self.randomized) if outcomes else 0

    def outcomes_by(self, randomized: int) -> int:
        return int(np.searchsorted(self.entered, randomized, side="right"))

    def outcomes_until(self, time: float) -> int:
        """How many had arrived by then, in data that have such times."""
        return int(np.searchsorted(self._times, time, side="right"))

    def count_at(self, moment: float, randomized: int) -> int:
        """What a cut counts, with so many randomized, at a moment as the table has it."""
        return int(min(moment, int(np.searchsorted(self._latest_row, randomized))))

    @cached_property
    def _times(self) -> Floats:
        assert self.observed is not None
        return self.observed[self.order]

    @cached_property
    def _latest_row(self) -> Integers:
        return np.maximum.accumulate(self.order)

    def present(self, look: int | None = None) -> Event:
        """The event that sees all the data."""
        return Event(self.randomized, self.outcomes, look)

    def time_of(self, outcomes: int) -> float:
        """When so many had arrived, in data that have such times."""
        assert self.observed is not None
        return float(self.observed[self.order[outcomes - 1]]) if outcomes else -np.inf

    def of(self, participants: Participants) -> Self:
        return type(self)(self.lag, participants)

    def of_records(self) -> "OutcomeOrder":
        """When each participant first had a value, whether or not it counts toward a look."""
        return self

    @property
    def can_cut_earlier(self) -> bool:
        """Whether the data tell what an earlier look would have seen."""
        return True

    def followed_after(self, event: Event) -> int:
        """The later arrivals that show follow-up to have gone on. A pending outcome does not."""
        return 0

    def cut_times(self, moments: dict[Event, float]) -> dict[Event, float] | None:
        """A timeline's `times`, for looks at these moments. None if counts say what each saw."""
        return None

    def timed(
        self,
        timeline: Timeline,
        schedule: Schedule,
        actual_looks: Sequence[ActualLook],
        recut: Collection[int],
    ) -> Timeline:
        """With such times, for looks that were placed by their counts."""
        return timeline

    def _arrivals(self) -> tuple[Integers, Floats | None]:
        """The participants who count, and everyone's time of arrival if that is known."""
        return np.flatnonzero(self.participants.has_outcome), self.participants.observed

    def _entered(self) -> Integers:
        enrolled, own = self.participants.enrolled, np.maximum.accumulate(self.order + 1)
        if enrolled is None or self.observed is None:
            return own + self.lag
        # The lag only settles who came first among those with the same date.
        before = np.searchsorted(enrolled, self._times, side="left")
        by_then = np.searchsorted(enrolled, self._times, side="right")
        return np.maximum(np.clip(own + self.lag, before, by_then), own)


class EventOrder(OutcomeOrder):
    """The outcomes that it counts are the events, and a look sees follow-up until its own time."""

    def of_records(self) -> OutcomeOrder:
        """A time to an event has a value from the start."""
        return OutcomeOrder(self.lag, self.participants)

    def count_at(self, moment: float, randomized: int) -> int:
        return int((self.order[: self.outcomes_until(moment)] < randomized).sum())

    @property
    def can_cut_earlier(self) -> bool:
        return self.participants.enrolled is not None

    def followed_after(self, event: Event) -> int:
        return self.outcomes - event.outcomes

    def cut_times(self, moments: dict[Event, float]) -> dict[Event, float]:
        return moments

    def timed(
        self,
        timeline: Timeline,
        schedule: Schedule,
        actual_looks: Sequence[ActualLook],
        recut: Collection[int],
    ) -> Timeline:
        return with_cut_times(timeline, schedule, self.participants, actual_looks, recut)

    def _arrivals(self) -> tuple[Integers, Floats]:
        return np.flatnonzero(self.participants.outcome == 1), self.participants.ends

    def _entered(self) -> Integers:
        ends = self.participants.ends[self.order]
        return np.searchsorted(self.participants.entry, ends, side="right")
