"""Time at risk, without which events say nothing."""

import math
from collections.abc import Iterator

import numpy as np

from adaptrial.base.arrays import Mask
from adaptrial.base.errors import DataError
from adaptrial.base.prose import listing
from adaptrial.data.participants import Participants
from adaptrial.protocol import Protocol

FEWEST, MOST_SHARE = 10, 0.2
LATEST = 0.25  # the share of the events that stale follow-up has missed


def lacking_follow_up(protocol: Protocol, people: Participants) -> str | None:
    """If it is mostly those with an event who have a time, every hazard looks high and alike."""
    if not (protocol.outcome.in_calendar and people.has_outcome.any()):
        return None
    is_lacking, is_censored = ~people.has_outcome & ~_withdrawn(people), people.outcome == 0
    groups = {"": np.ones(len(people), bool)}
    groups |= {f" on {name}": people.arm == arm for arm, name in enumerate(protocol.arm_names)}
    for where, own in groups.items():
        lacking = is_lacking[own].sum()
        is_new = where and (people.outcome[own] == 1).sum() < FEWEST  # it has only just opened
        if not is_new and lacking > max(FEWEST, MOST_SHARE * own.sum(), is_censored[own].sum()):
            return (
                f"{lacking:,} of {own.sum():,} participants{where} have no time. Leaving out those "
                "without an event would bias the comparison. Give each their time so far, with "
                "event 0."
            )
    return None


def check_follow_up(protocol: Protocol, people: Participants) -> None:
    if problem := lacking_follow_up(protocol, people):
        raise DataError(problem)


def stale_follow_up(protocol: Protocol, people: Participants) -> Iterator[str]:
    """Events are often entered at once, and the others' times only now and then.

    That looks just like heavy dropout, so it cannot be refused.
    """
    censored = (people.outcome == 0) & ~_withdrawn(people)
    stale = censored & _end_early(people)
    groups = {name: people.arm == arm for arm, name in enumerate(protocol.arm_names)}
    arms = [
        n for n, own in groups.items() if stale[own].sum() > max(FEWEST, censored[own].sum() / 2)
    ]
    if arms or stale.sum() > max(FEWEST, censored.sum() / 2):
        where = f" on {listing(arms)}" * (0 < len(arms) < len(groups))
        yield (
            f"The follow-up of most participants without an event{where} ends well before the "
            "latest events. Unless they were lost, bring their times up to date before you act: "
            "stale times make a hazard look too high."
        )


def _end_early(people: Participants) -> Mask:
    """Before the latest events in the calendar, and before most would have had theirs.

    So one who had all the planned follow-up does not. Without dates, only a time of 0 does.
    """
    assert people.exposure is not None
    is_event = people.outcome == 1
    later = max(math.ceil(LATEST * is_event.sum()), FEWEST)
    if people.enrolled is None or is_event.sum() < later:
        return people.exposure == 0
    ends, times = (x < np.sort(x[is_event])[-later] for x in (people.ends, people.exposure))
    return (ends & times) | (people.exposure == 0)


def _withdrawn(people: Participants) -> Mask:
    return np.zeros(len(people), bool) if people.withdrawn is None else people.withdrawn
