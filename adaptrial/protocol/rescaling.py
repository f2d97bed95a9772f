"""A protocol at another sample size."""

from typing import Any

from adaptrial.protocol.protocol import Protocol


def rescaled(protocol: Protocol, size: int, unit: int = 1) -> Protocol:
    """Its looks, burn-ins, openings and planned events keep their fractions. Lags and times stay.

    Looks and the allocation's burn-in are rounded to multiples of `unit`.
    """
    schedule, factor = protocol.schedule, size / protocol.schedule.extent

    def scaled(count: Any, unit: int = 1) -> Any:
        is_count = isinstance(count, int) and count
        return max(round(count * factor / unit), 1) * unit if is_count else count

    looks = schedule.looks if schedule.by == "time" else [scaled(n, unit) for n in schedule.looks]
    most = scaled(schedule.max_participants)
    if most and not (schedule.is_uneven or schedule.delay):
        most = min(most, looks[-1] + schedule.lag * (schedule.by == "outcomes"))
    if most and schedule.by != "time":
        most = max(most, looks[-1])
    resize = schedule.resize
    resize = resize and resize.replace(
        max_participants=scaled(resize.max_participants), max_events=scaled(resize.max_events)
    )
    endpoints = [
        each.replace(test=each.test.replace(events=scaled(each.test.events))) if each.test else each
        for each in protocol.endpoints or ()
    ]
    return protocol.replace(
        endpoints=endpoints,
        schedule=schedule.replace(looks=looks, max_participants=most, resize=resize),
        allocation=protocol.allocation.replace(burn_in=scaled(protocol.allocation.burn_in, unit)),
        arms=[
            a.replace(opens_at=scaled(a.opens_at), burn_in=scaled(a.burn_in)) for a in protocol.arms
        ],
    )
