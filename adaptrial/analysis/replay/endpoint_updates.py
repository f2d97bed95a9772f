"""Placing the updates that count the outcomes of a further endpoint."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from adaptrial.analysis.replay.actual_looks import ActualLook
from adaptrial.analysis.replay.endpoint_cuts import EndpointCuts
from adaptrial.analysis.replay.outcome_order import order_for
from adaptrial.analysis.replay.timeline import Timeline
from adaptrial.data.participants import Participants
from adaptrial.engine.events import Event
from adaptrial.engine.scheduler import Scheduler
from adaptrial.models.by_endpoint import PRIMARY_ENDPOINT
from adaptrial.protocol import Protocol


def with_endpoint_updates(
    protocol: Protocol,
    participants: Participants,
    timeline: Timeline,
    actual_looks: Sequence[ActualLook],
) -> Timeline:
    """From a timeline that has only the looks."""
    scheduler, looks = Scheduler.of(protocol), timeline.events
    if (endpoint := scheduler.update_endpoint) is None:
        return timeline
    order = order_for(protocol, participants, endpoint)
    due = scheduler.updates(order.outcomes, lambda n: order.entered[n - 1], order.randomized)
    drafts = [Event(each.randomized, 0, due=each.outcomes) for each in due]
    both = replace(timeline, events=[*looks, *drafts])
    cuts = EndpointCuts(protocol, participants, both, actual_looks)
    seen = {
        look: order.count_at(moment, look.randomized)
        for look, moment in cuts.moments(endpoint, looks).items()
    }

    def place(event: Event) -> tuple[float, ...]:
        time = cuts.reaches[event].time or 0
        return event.randomized, seen.get(event, event.due), time, event.look is None

    moments = cuts.moments(PRIMARY_ENDPOINT, drafts)
    updates = {
        draft: draft._replace(outcomes=timeline.outcome_order.count_at(moment, draft.randomized))
        for draft, moment in moments.items()
    }
    events = _with_news(sorted(both.events, key=place), seen, protocol.schedule.last_look)
    times = timeline.times
    if times is not None:
        times = times | {updates[draft]: moment for draft, moment in moments.items()}
    return replace(timeline, events=[updates.get(event, event) for event in events], times=times)


def _with_news(events: Iterable[Event], seen: dict[Event, int], last_look: int) -> Iterator[Event]:
    """A look takes the place of any later update whose outcomes it has already seen."""
    known = 0
    for event in events:
        if event.look is not None or event.due > known:
            yield event
        if event.look == last_look:
            return
        known = seen.get(event, known)
