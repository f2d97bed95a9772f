"""Whether a trial's data stand at the end that its protocol planned.

If they do not, the time of the analysis may have been chosen for its results.
"""

import numpy as np

from adaptrial.base.prose import counted
from adaptrial.data.follow_up import TrialFollowUp
from adaptrial.data.participants import Participants
from adaptrial.engine.scheduler import NEAR_LOOK, Scheduler
from adaptrial.protocol import Protocol
from adaptrial.protocol.multiplicity.planning import decisive_endpoints

FEWEST_PENDING = 5  # so many at the end may have been lost, by chance
MOST_OVERRUN = 1.25


def off_planned_end(protocol: Protocol, participants: Participants) -> str | None:
    """How the data fall short of it, or run past it."""
    schedule = protocol.schedule
    if schedule.by == "time":
        return None  # the replay itself tells whether the time has come
    by_events = schedule.by == "events"
    count, planned = _progress(protocol, participants, by_events)
    if not _is_near_end(protocol, count, planned) or count > MOST_OVERRUN * planned:
        noun = "event" if by_events else "row"
        return f"there are {counted(count, noun)} where the protocol plans for {planned:,}"
    if not is_nearly_full(protocol, participants):
        return "follow-up may still be under way"
    return incomplete_follow_up(protocol, participants)


def is_nearly_full(protocol: Protocol, participants: Participants) -> bool:
    """Whether the data have come so far that they could be the last look's.

    In calendar time, enrollment can be complete long before that, so only events tell.
    """
    schedule = protocol.schedule
    if schedule.by == "time":
        return False
    outlasts = protocol.outcome.follow_up.outlasts(schedule.by) and len(schedule.looks) > 1
    by_events = schedule.by == "events" or outlasts
    return _is_near_end(protocol, *_progress(protocol, participants, by_events))


def incomplete_follow_up(protocol: Protocol, participants: Participants) -> str | None:
    found = under_way(TrialFollowUp.of(protocol, participants))
    return f"follow-up {found}" if found else awaited_follow_up(protocol, participants)


def awaited_follow_up(protocol: Protocol, participants: Participants) -> str | None:
    """That of a further endpoint on which the last look decides, and for which it waits."""
    if not (participants.further and protocol.schedule.ends_follow_up):
        return None
    read = decisive_endpoints(protocol)
    for own in TrialFollowUp.of(protocol, participants).further:
        if own.endpoint in read and (found := under_way(own)):
            return f"follow-up of {protocol.label_of(own.endpoint)} {found}"
    return None


def under_way(follow_up: TrialFollowUp) -> str | None:
    pending = follow_up.pending()
    if pending > max(NEAR_LOOK * len(follow_up.participants), FEWEST_PENDING):
        return f"is still under way for {counted(pending, 'participant')}"
    return None


def _progress(protocol: Protocol, participants: Participants, by_events: bool) -> tuple[int, int]:
    """The events or participants so far, and as planned."""
    if by_events:
        return int(np.nansum(participants.outcome)), protocol.schedule.looks[-1]
    return len(participants), protocol.schedule.size


def _is_near_end(protocol: Protocol, count: int, planned: int) -> bool:
    return count >= planned - Scheduler.of(protocol).window(protocol.schedule.last_look)
