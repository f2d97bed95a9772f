"""A real trial's events, and what each of them saw."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

import numpy as np

from adaptrial.analysis.replay.actual_looks import ActualLook, cut_of
from adaptrial.base.errors import DataError
from adaptrial.data.participants import Participants
from adaptrial.engine.events import Event
from adaptrial.models.by_endpoint import PRIMARY_ENDPOINT
from adaptrial.protocol import Schedule

if TYPE_CHECKING:
    from adaptrial.analysis.replay.outcome_order import OutcomeOrder


@dataclass(frozen=True)
class Timeline:
    outcome_order: "OutcomeOrder"
    events: list[Event]
    current: int | None  # the look at which the data stand; None between looks
    improvised: bool  # a later replay would not place the current look where it is now
    deviations: dict[int, str]  # by look
    times: dict[Event, float] | None = None  # in calendar time: up to when each event saw follow-up
    elapsed: dict[Event, float] | None = None  # for looks by time: each one's, as they count it
    # For each further endpoint, the events' moments. An event that has none saw all its data.
    further: Mapping[str, Mapping[Event, float]] = field(default_factory=dict)
    # The times given for looks that need none for the primary endpoint.
    stated_times: Mapping[Event, float] = field(default_factory=dict)
    # By look, where decisions are delayed: when the user said that each took effect, as they
    # spelled it, and the outcomes or events by the time that it did.
    stated_effects: Mapping[int | None, str] = field(default_factory=dict)
    counts_at_decision: Mapping[int | None, int] = field(default_factory=dict)

    def as_given(self, look: Event) -> str:
        """How to give this look, for a later replay to place it alike."""
        effect = self.stated_effects.get(look.look)
        return cut_of(look, self.time_of(look)) + (f"..{effect}" if effect else "")

    def time_of(self, event: Event) -> float | None:
        """What has to be given beside a look's counts, for a later replay to cut it alike."""
        return (self.times or self.stated_times).get(event)

    def moment(self, event: Event, endpoint: str = PRIMARY_ENDPOINT) -> float:
        """As the table counts it. An event that is not in the timeline is the present."""
        if endpoint != PRIMARY_ENDPOINT:
            return self.further.get(endpoint, {}).get(event, np.inf)
        return event.outcomes if self.times is None else self.times.get(event, np.inf)


def with_cut_times(
    timeline: Timeline,
    schedule: Schedule,
    participants: Participants,
    actual_looks: Sequence[ActualLook],
    recut: Collection[int],
) -> Timeline:
    """With each event's time: that of the event or the participant that made it due.

    The look at which the data stand sees all their follow-up, unless the user gave its time.
    """
    outcome_order, times, improvised = timeline.outcome_order, {}, timeline.improvised
    assert outcome_order.observed is not None
    present = (outcome_order.randomized, outcome_order.outcomes)
    latest = float(np.nanmax(np.r_[participants.entry, outcome_order.observed]))
    current = next(
        (e for e in timeline.events if e.look is not None and e.look == timeline.current), None
    )
    for event in timeline.events:
        is_last = event.look == schedule.last_look
        if participants.enrolled is None and event[:2] != present:
            raise DataError(
                f"the data have passed {event.label}, and who was at risk then cannot be told. "
                "Add a column 'enrolled' with the date or time of each randomization."
            )
        given = ActualLook()
        if event.look is not None and event.look < len(actual_looks):
            given = actual_looks[event.look]
        due = outcome_order.time_of(event.outcomes)
        entry = float(participants.entry[event.randomized - 1])
        if event.look in recut or given.randomized or given.before_day is not None:
            due = max(due, entry)
        elif schedule.by != "events":
            due = latest if is_last else entry
        if given.before_day is not None:
            due = max(due, np.floor(given.before_day - 5e-10) / (participants.days_in_unit or 1))
        elif given.time is not None:
            due = given.time
        elif participants.enrolled is None or (event[:2] == present and event is current):
            is_overdue = latest > due + 1e-9 * (1 + abs(due))
            improvised |= is_overdue and not is_last and participants.enrolled is not None
            due = latest
        times[event] = due
    return replace(timeline, times=times, improvised=improvised)
