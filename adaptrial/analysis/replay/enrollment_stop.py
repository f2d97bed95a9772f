"""A file's timeline once a look has stopped enrollment for expected success.

The number randomized then stands still while follow-up goes on, so it no longer tells the time.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from adaptrial.analysis.replay.actual_looks import ActualLook
from adaptrial.analysis.replay.looks_by_time import elapsed
from adaptrial.analysis.replay.outcome_order import OutcomeOrder
from adaptrial.analysis.replay.planned_end import FEWEST_PENDING
from adaptrial.analysis.replay.timeline import Timeline
from adaptrial.base.errors import InputError
from adaptrial.data.follow_up import TrialFollowUp
from adaptrial.engine.events import Event
from adaptrial.engine.scheduler import Scheduler
from adaptrial.protocol import Protocol
from adaptrial.protocol.multiplicity.planning import decisive_endpoints

if TYPE_CHECKING:
    from adaptrial.analysis.replay.trial import Replay


def stands_still(protocol: Protocol, order: OutcomeOrder, look: int) -> bool:
    """Whether follow-up has gone on for so long, with nobody new, that this look is past."""
    if not protocol.decisions.expected_success:
        return False
    enrolled = order.participants.enrolled
    if enrolled is None or order.observed is None:
        missed = order.entered.max(initial=0) - order.randomized
    else:
        since = np.nanmax(np.r_[enrolled[-1], order.observed]) - enrolled[-1]
        missed = since * order.randomized / max(np.ptp(enrolled), 1e-9)
    return bool(missed > Scheduler.of(protocol).window(look))


def known_at_entry(protocol: Protocol, order: OutcomeOrder, randomized: int) -> int | None:
    """The outcomes or events by the time that so many had entered, if the next entry says nothing.

    That is so where enrollment may stop then, or goes on whatever the look finds.
    """
    enrolled = order.participants.enrolled
    is_cut_at_entry = protocol.decisions.expected_success or protocol.schedule.has_decision_delay
    if not is_cut_at_entry or enrolled is None or order.observed is None:
        return None
    return order.outcomes_until(np.nextafter(enrolled[:randomized].max(initial=-np.inf), np.inf))


def after_stop(run: "Replay", stop: Event, given: Sequence[ActualLook], final: bool) -> Timeline:
    """With no later event but the final analysis, which sees everything once follow-up is over."""
    protocol, timeline, order = run.protocol, run.timeline, run.timeline.outcome_order
    assert stop.look is not None
    if len(given) > stop.number:
        raise InputError(
            f"looks: look {stop.number} stopped enrollment for expected success, so no interim "
            "analysis follows it. Leave out the later looks, and ask for the last with --final."
        )
    events = timeline.events[: timeline.events.index(stop) + 1]
    is_now = timeline.current == stop.look and not stands_still(protocol, order, stop.look)
    cut = replace(
        timeline,
        events=events,
        current=stop.look if is_now else None,
        improvised=timeline.improvised and is_now,
        deviations={look: note for look, note in timeline.deviations.items() if look <= stop.look},
        times=timeline.times and {event: timeline.times[event] for event in events},
        elapsed=timeline.elapsed and {event: timeline.elapsed[event] for event in events},
        further={name: {e: own[e] for e in events} for name, own in timeline.further.items()},
    )
    if not final and any(own.unfinished() for own in _awaited(run)):
        return cut
    last = order.present(protocol.schedule.last_look)
    times = cut.elapsed and {**cut.elapsed, last: elapsed(protocol, run.participants)}
    return replace(cut, events=[*events, last], current=last.look, improvised=False, elapsed=times)


def lacks_only_lost_outcomes(run: "Replay") -> bool:
    """A time to an event that ends early does not show whether it is lost or out of date."""
    if run.protocol.schedule.follow_up:
        return False
    return all(own.pending() <= FEWEST_PENDING for own in _awaited(run))


def _awaited(run: "Replay") -> list[TrialFollowUp]:
    """The follow-up of the primary endpoint, and of every other that the last look decides on."""
    protocol = run.protocol
    primary = TrialFollowUp.of(protocol, run.participants)
    read = decisive_endpoints(protocol)
    return [primary, *(own for own in primary.further if own.endpoint in read)]
