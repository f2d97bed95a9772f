"""The times at which Kaplan–Meier curves are summarized."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from adaptrial.base.errors import ProtocolError
from adaptrial.base.prose import listing
from adaptrial.base.spec import Positive
from adaptrial.models import Outcome
from adaptrial.protocol.analysis_plan.subgroups import read_rising

if TYPE_CHECKING:
    from adaptrial.protocol.protocol import Protocol


def read_landmarks(value: Any) -> tuple[float, ...]:
    return read_rising(value, Positive)


def has_curves(outcome: Outcome) -> bool:
    return "time" in outcome.columns


def check(protocol: "Protocol") -> None:
    if protocol.analysis.landmarks and not any(map(has_curves, protocol.outcomes.values())):
        raise ProtocolError("", "need an endpoint that is a time to an event. Remove them.")


def describe(protocol: "Protocol") -> Iterator[str]:
    if landmarks := protocol.analysis.landmarks:
        times, unit = listing(f"{time:.15g}" for time in landmarks), protocol.outcome.unit
        yield (
            "Each time to an event is summarized by its Kaplan–Meier quartiles, and by the "
            f"proportion free of the event at {times}{f' {unit}' if unit else ''}."
        )
