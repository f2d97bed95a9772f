"""A protocol with no schedule: a finished trial, with one analysis and a constant allocation ratio.

Its size, and its ratio unless that is stated, are those of the data. `as_observed` fills them in,
and from then on it is an ordinary design with one look. Neither is written out or fingerprinted.
"""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from adaptrial.allocation import AllocationRule, Fixed
from adaptrial.base.errors import ProtocolError
from adaptrial.base.spec import from_table, spec
from adaptrial.models.outcome.follow_up import FollowUp
from adaptrial.protocol.schedule import MOST_PARTICIPANTS, Schedule

if TYPE_CHECKING:
    from adaptrial.protocol.protocol import Protocol

ADD_SCHEDULE = "Add one, as in [schedule] looks = [100, 200]."


@spec
class NoSchedule(Schedule):
    """One analysis, of however many participants the data have."""

    is_planned = False

    def describe(self, follow_up: FollowUp, time: str | None) -> str:
        return (
            "The protocol has no schedule, and so no planned sample size. The trial is taken to be "
            "finished, with one analysis, at a time that did not depend on its results."
        )


@spec
class ObservedRatio(Fixed):
    """A constant allocation ratio that the protocol does not state."""

    def summary(self) -> str:
        return "a constant ratio, which is taken from the data"

    def to_table(self, *, defaults: bool = True) -> dict[str, Any]:
        return Fixed().to_table(defaults=defaults)


def read_schedule(value: Any) -> Schedule:
    return no_schedule() if value is None else from_table(Schedule, value)


def no_schedule() -> Schedule:
    return NoSchedule([MOST_PARTICIPANTS])


def allocation_of(protocol: "Protocol") -> AllocationRule:
    """The default rule is equal randomization under a schedule, and any ratio without one."""
    rule = protocol.allocation
    has_limits = any(arm.share or arm.floor or arm.cap for arm in protocol.arms)
    if protocol.schedule.is_planned or has_limits:
        return Fixed() if isinstance(rule, ObservedRatio) else rule
    return ObservedRatio() if rule == Fixed() else rule


def as_observed(protocol: "Protocol", size: int, ratio: Sequence[float]) -> "Protocol":
    rule = protocol.allocation
    if isinstance(rule, ObservedRatio):
        rule = ObservedRatio(ratios=dict(zip(protocol.arm_names, ratio, strict=True)))
    return protocol.replace(schedule=protocol.schedule.replace(looks=[size]), allocation=rule)


def check(protocol: "Protocol") -> None:
    if not protocol.schedule.is_planned and (part := next(_needing_schedule(protocol), None)):
        problem = f"is required for {part}. {ADD_SCHEDULE} Only a finished, fixed trial needs none."
        raise ProtocolError("schedule", problem)


def _needing_schedule(protocol: "Protocol") -> Iterator[str]:
    rule = protocol.allocation
    if rule.adaptive or rule.burn_in or rule.update_every or rule.personalized:
        yield "an allocation that is updated"
    if protocol.decisions.stated or protocol.decisions.select:
        yield "decision rules"
    if any(arm.opens_at for arm in protocol.arms):
        yield "an arm that opens late"
    if protocol.stages:
        yield "later stages"
    if protocol.scenarios:
        yield "scenarios"


def require_schedule(protocol: "Protocol") -> None:
    if not protocol.schedule.is_planned:
        raise ProtocolError(
            "schedule",
            f"is required to design, simulate or monitor a trial. {ADD_SCHEDULE} Without one, the "
            "protocol is that of a finished trial, which analyze takes.",
        )
