"""The moments at which a trial acts on its data."""

from collections.abc import Iterable
from itertools import filterfalse
from typing import NamedTuple

from adaptrial.protocol import Protocol


class Event(NamedTuple):
    """An update of the allocation and, if `look` is set, a look."""

    randomized: int  # participants so far
    outcomes: int  # how many of their outcomes are known; for a time to an event, the events
    look: int | None = None  # counted from 0

    @property
    def number(self) -> int:
        """A look's, as people count them."""
        return (self.look or 0) + 1


def planned_events(protocol: Protocol, has_losses: bool = False) -> list[Event]:
    schedule, rule = protocol.schedule, protocol.allocation
    size, burn_in = (schedule.size, rule.burn_in)
    if schedule.is_uneven or schedule.delay:
        size, burn_in = schedule.looks[-1], 0
    burn_in *= not has_losses  # then nobody knows which updates come after it
    every, lag = rule.update_every or size, schedule.lag
    seen = range(every, size - lag, every)
    updates = (Event(outcomes + lag, outcomes) for outcomes in seen if outcomes + lag >= burn_in)
    looks = [Event(*schedule.counts(look)[::-1], look) for look in range(len(schedule.looks))]
    events = in_order(updates, looks)
    if has_losses and rule.update_every and schedule.by == "randomized":
        # Lost outcomes put updates off, so a stretch between looks may get one more than planned.
        spare = [look._replace(look=None) for look in looks]
        return sorted(spare + events, key=lambda event: event[:2])
    return events


def in_order(updates: Iterable[Event], looks: list[Event]) -> list[Event]:
    """A look takes the place of an update that falls on it."""
    moments = {look._replace(look=None) for look in looks}
    return sorted([*filterfalse(moments.__contains__, updates), *looks])
