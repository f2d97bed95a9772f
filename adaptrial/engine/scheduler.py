"""When a look or an update of the allocation is due, in simulations, files and ledgers alike.

A ledger asks at every randomization, so importing this loads neither NumPy nor the protocol.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import TYPE_CHECKING, Literal, NamedTuple, Self, TypeVar

from adaptrial.engine.events import Event

if TYPE_CHECKING:
    from adaptrial.base.arrays import Integers, Mask
    from adaptrial.protocol import Protocol, Schedule

Unit = Literal["outcomes", "randomized", "events", "time"]
Count = TypeVar("Count", int, "Integers")

# Data this near a planned look are that look: within 5% of it, and a quarter of the way to the
# next.
NEAR_LOOK, NEAR_GAP = 0.05, 0.25

FOLLOWED_UP = 0.99  # of the planned time to an event, as a year of days is short of twelve months


class TrialCounts(NamedTuple):
    """How far one trial has come, in each unit."""

    randomized: int
    outcomes: int
    events: int
    time: float = 0.0
    is_complete: bool = False  # everyone is randomized, and no outcome is awaited

    def in_unit(self, unit: Unit) -> float:
        return getattr(self, unit)


@dataclass(frozen=True)
class Milestone:
    """The count at which something is due. It is None if only the end of follow-up tells."""

    unit: Unit
    count: int | None

    def is_reached(self, counts: TrialCounts) -> bool:
        return self.count is not None and counts.in_unit(self.unit) >= self.count


def is_look_due(milestone: Milestone, counts: TrialCounts) -> bool:
    """Once a trial is complete, there is nothing more to wait for."""
    return milestone.is_reached(counts) or counts.is_complete


@dataclass(frozen=True)
class Scheduler:
    schedule: "Schedule"
    outcome_unit: Unit  # "events" for a time to an event, and otherwise "outcomes"
    update_every: int | None
    burn_in: int  # there is no update before so many are randomized, as none could act
    size: int  # there is no update once so many are randomized
    # Updates count the outcomes or events of the endpoint that the allocation reads.
    update_endpoint: str | None  # if there are updates, and that is not the primary endpoint
    update_unit: Unit
    update_lag: int

    @classmethod
    def of(cls, protocol: "Protocol") -> Self:
        schedule, rule = protocol.schedule, protocol.allocation
        name = protocol.allocation_endpoint
        read = protocol.for_endpoint(name)
        openings = [arm.opens_at for arm in protocol.arms if isinstance(arm.opens_at, int)]
        return cls(
            schedule=schedule,
            outcome_unit=protocol.outcome.follow_up.unit,
            update_every=rule.update_every,
            burn_in=min([rule.burn_in, *openings]),
            size=schedule.size,
            update_endpoint=name if rule.update_every and name in protocol.further_views else None,
            update_unit=read.outcome.follow_up.unit,
            update_lag=read.schedule.lag,
        )

    def look(self, look: int) -> Milestone:
        """Counted from 0. A last look that is set by participants waits for their outcomes."""
        schedule = self.schedule
        if look < schedule.last_look or schedule.by != "randomized":
            return Milestone(schedule.by, schedule.looks[look])
        return Milestone(
            "outcomes", None if self.outcome_unit == "events" else schedule.looks[look]
        )

    def next_update(self, counts: TrialCounts) -> Milestone | None:
        """From the counts of the endpoint that the updates count."""
        if not self.update_every:
            return None
        return Milestone(self.update_unit, self.update_after(int(counts.in_unit(self.update_unit))))

    def update_after(self, outcomes: Count) -> Count:
        """The outcomes or events at which the next update is due."""
        assert self.update_every is not None
        return (outcomes // self.update_every + 1) * self.update_every

    def updates(
        self,
        outcomes: int,
        randomized_by: "Callable[[Integers], Integers]",
        randomized: int | None = None,
    ) -> list[Event]:
        """Those that are due by so many outcomes or events, and so many `randomized`.

        `randomized_by` gives the number randomized by each outcome, had enrollment gone on. Here
        and in the result, the outcomes are those that the updates count.
        """
        import numpy as np

        if not self.update_every:
            return []
        if self.schedule.by == "events" and not self.update_endpoint:
            outcomes = min(outcomes, self.schedule.looks[-1] - 1)
        due = np.arange(self.update_every, outcomes + 1, self.update_every)
        entered = randomized_by(due)
        so_far = entered if randomized is None else np.minimum(entered, randomized)
        takes_place = (so_far >= self.burn_in) & (entered < self.size)
        return list(map(Event, so_far[takes_place].tolist(), due[takes_place].tolist()))

    def allows_update(self, randomized: Count) -> "bool | Mask":
        """Simulations and ledgers also pass through updates at which nothing can adapt."""
        return (randomized >= self.burn_in) & (randomized < self.size)

    def gap(self, look: int) -> int:
        """To the nearest other look, or to the start if there is no earlier one."""
        looks = self.schedule.looks
        neighbors = looks[look - 1 : look + 2] if look else (0, *looks[:2])
        return min(later - earlier for earlier, later in pairwise(neighbors))

    def window(self, look: int) -> float:
        """How far from a planned look the data may be, and still be that look."""
        return min(NEAR_LOOK * self.schedule.looks[look], NEAR_GAP * self.gap(look))

    def may_come_early(self, look: int, count: float) -> bool:
        """Whether data at this count are near enough. The last look ends the trial, and may not."""
        is_near = self.schedule.looks[look] - count <= self.window(look)
        return look < self.schedule.last_look and is_near

    def look_to_conduct(self, first: int, counts: TrialCounts) -> int | None:
        """Of the looks from `first` on: the latest that is due, or else that one if it is near."""
        remaining = range(first, self.schedule.last_look + 1)
        due = [look for look in remaining if is_look_due(self.look(look), counts)]
        if due:
            return due[-1]
        return first if self.may_come_early(first, counts.in_unit(self.look(first).unit)) else None

    def planned_events(self, has_losses: bool = False) -> list[Event]:
        """At their planned counts. In calendar time, or with losses, each trial has its own."""
        schedule, planner = self.schedule, self
        if schedule.is_uneven or schedule.delay:
            planner = replace(self, size=schedule.looks[-1], burn_in=0)
        elif has_losses:  # then nobody knows which updates come after the burn-in
            planner = replace(self, burn_in=0)
        updates = planner.updates(planner.size, lambda outcomes: outcomes + self.update_lag)
        if self.update_endpoint:
            updates = [Event(n, max(n - schedule.lag, 0)) for n, *_ in updates]
        looks = [Event(*schedule.counts(look)[::-1], look) for look in range(len(schedule.looks))]
        events = in_order(updates, looks)
        if has_losses and self.update_every and schedule.by == "randomized":
            # Lost outcomes put updates off, so a stretch between looks may get one more.
            spare = [look._replace(look=None) for look in looks]
            return sorted(spare + events, key=lambda event: event[:2])
        return events

    def allowing_for_loss(self, planned: Event, retention: float) -> Event:
        """With lost outcomes counted in its `outcomes`. Loss puts off what waits for outcomes."""
        if planned.look is not None and self.schedule.by != "outcomes":
            return planned
        due = min(round(planned.outcomes / retention), self.size)
        return Event(min(due + self.schedule.lag, self.size), due, planned.look)


def in_order(updates: Iterable[Event], looks: list[Event]) -> list[Event]:
    """A look takes the place of an update that falls on it."""
    moments = {look._replace(look=None) for look in looks}
    return sorted([*(update for update in updates if update not in moments), *looks])


def planned_size(schedule: "Schedule") -> int:
    """In participants. With no limit it is a guess, which does for tuning a boundary or periods."""
    return 2 * schedule.looks[-1] if schedule.is_open_ended else schedule.size
