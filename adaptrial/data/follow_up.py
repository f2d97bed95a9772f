"""Time at risk, without which events say nothing."""

import math
from collections.abc import Iterator

import numpy as np

from adaptrial.base.errors import DataError
from adaptrial.data.participants import Participants
from adaptrial.protocol import Protocol

FEWEST_LACKING, MOST_SHARE = 10, 0.2
LATEST_EVENTS = 0.25  # the share of the events that stale follow-up has missed


def check_follow_up(protocol: Protocol, people: Participants) -> None:
    """If it is mostly those with an event who have a time, every hazard looks high and alike."""
    lacking, censored = int((~people.has_outcome).sum()), int((people.outcome == 0).sum())
    is_many = lacking > max(FEWEST_LACKING, MOST_SHARE * len(people), censored)
    if protocol.outcome.in_calendar and people.has_outcome.any() and is_many:
        raise DataError(
            f"{lacking:,} of {len(people):,} participants have no time. Leaving out those without "
            "an event would bias the comparison. Give each their time so far, with event 0; that "
            "may be a time of 0."
        )


def stale_follow_up(people: Participants) -> Iterator[str]:
    """Events are often entered at once, and the others' times only now and then.

    That looks just like heavy dropout, so it cannot be refused.
    """
    if people.enrolled is None or people.exposure is None:
        return
    events = np.sort(people.ends[people.outcome == 1])
    later = max(math.ceil(LATEST_EVENTS * len(events)), FEWEST_LACKING)
    # Whoever has the longest time may have had all that was planned.
    followed = (people.outcome == 0) & (
        people.exposure < 0.99 * np.nanmax(people.exposure, initial=0)
    )
    stale = int((people.ends[followed] < events[-later]).sum()) if len(events) >= later else 0
    if stale > max(FEWEST_LACKING, (people.outcome == 0).sum() / 2):
        yield (
            f"The follow-up of {stale:,} participants without an event ends before the latest "
            f"{later:,} events. Unless they were lost, bring their times up to date: stale times "
            "make every hazard look too high."
        )
