"""The delay between a look's data cut and the moment at which its decisions take effect.

Meanwhile enrollment goes on under the allocation in force, and those who enter are the look's
pipeline. An update that falls due meanwhile is passed over. A later look keeps its own cut, and
its decisions follow the earlier ones.
"""

from collections.abc import Callable, Iterable

from adaptrial.engine.events import Event
from adaptrial.protocol import Protocol


def with_pipelines(events: Iterable[Event], randomized_by: Callable[[Event], int]) -> list[Event]:
    """`randomized_by` gives the number randomized when a look's own delay is over."""
    found, decided = [], 0
    for event in events:
        if event.look is not None:
            decided = max(decided, randomized_by(event))
            found.append(event._replace(pipeline=max(decided - event.randomized, 0)))
        elif event.randomized >= decided:
            found.append(event)
    return found


def after_lag(protocol: Protocol, look: Event) -> int:
    """The number randomized when a look's `decision_lag` is over, or the trial is full."""
    if look.look == protocol.schedule.last_look:
        return look.randomized
    lag = protocol.schedule.decision_lag or 0
    return min(look.randomized + lag, protocol.as_planned.schedule.size)
