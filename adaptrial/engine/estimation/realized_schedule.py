"""When one trial's updates and looks took place, whether it was simulated or real."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto

from adaptrial.engine.events import Event
from adaptrial.engine.scheduler import Scheduler
from adaptrial.protocol import Protocol
from adaptrial.protocol.scenarios.accrual import Accrual


class Stopping(Enum):
    """Why the data end where they do."""

    BY_PROTOCOL = auto()  # its last event is the look that ended it
    OVERRUN = auto()  # that look is not its last event, as a few more participants entered
    AT_LOOK = auto()  # the data are those of its latest look, or of its planned end
    NEAR_LOOK = auto()  # they are about as many as a planned look has
    UNPLANNED = auto()  # the time of the analysis may have followed them
    OFF_PLAN = auto()  # so may a change of design, or the closure of an arm


@dataclass(frozen=True, eq=False)
class RealizedSchedule:
    protocol: Protocol  # as re-estimation or amendments have left it
    events: Sequence[Event]  # with the counts that they had
    stopping: Stopping
    enrollment_rate: float  # participants in a unit of time, where the times of entry are known

    @property
    def looks(self) -> list[Event]:
        return [event for event in self.events if event.look is not None]

    @property
    def is_as_planned(self) -> bool:
        """Whether each look came at its planned count, or the last when the trial was full."""
        schedule = self.protocol.as_planned.schedule

        def is_on_schedule(event: Event) -> bool:
            count = event.randomized if schedule.by == "randomized" else event.outcomes
            planned = schedule.looks[min(event.look or 0, schedule.last_look)]
            is_full = event.look == schedule.last_look and event.randomized == schedule.size
            return count == planned or (is_full and count < planned)

        if schedule.by == "time":
            return True
        is_resized = self.protocol.schedule.size != schedule.size
        return not is_resized and all(map(is_on_schedule, self.looks))

    def all_events(self) -> list[Event]:
        """With the planned ones that would have followed, had the protocol not ended the trial."""
        protocol, scheduler = self.protocol, Scheduler.of(self.protocol)
        if protocol.schedule.by == "time" or protocol.decisions.expected_success:
            return scheduler.planned_events()  # each trial then finds its own counts
        *earlier, last = self.events
        earlier = [
            e for e in earlier if e.look is not None or scheduler.allows_update(e.randomized)
        ]
        if self.stopping is not Stopping.BY_PROTOCOL:
            return [*earlier, last]
        later = (
            event
            for event in scheduler.planned_events()
            if (event.look is None or event.look > (last.look or 0))
            and event.outcomes > last.outcomes
            and information(protocol, event) >= information(protocol, last)
        )
        return [*earlier, last, *later]

    @property
    def accrual(self) -> Accrual | None:
        """At which to run the trial again, if its counts alone do not place its looks."""
        if self.protocol.schedule.by == "time" or self.protocol.outcome.follow_up.accrues:
            return Accrual([self.enrollment_rate])
        if self.protocol.decisions.expected_success and (delay := self.protocol.schedule.delay):
            first = (self.looks or self.events)[0]  # which shows how many enter during a delay
            return Accrual([max(first.randomized - first.outcomes, 1) / delay])
        return None


def information(protocol: Protocol, event: Event) -> int:
    """About how much a final analysis knows if the trial ends there, in any unit."""
    if protocol.schedule.by == "events":
        return event.outcomes
    return event.randomized**protocol.outcome.follow_up.information_power


def enrollment_rate(participants: int, span: float) -> float:
    return participants / max(span, 1e-9)
