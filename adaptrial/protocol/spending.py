"""What a group-sequential test needs to know of the rest of its protocol."""

from contextlib import suppress
from typing import TYPE_CHECKING

import numpy as np

from adaptrial.base.errors import ProtocolError
from adaptrial.base.spec import inside
from adaptrial.decisions import Decisions, GroupSequential
from adaptrial.decisions.sequential.dunnett import MOST_LOOKS, Family
from adaptrial.models.outcome.links import IDENTITY
from adaptrial.protocol import combination
from adaptrial.protocol.endpoints.testing import EndpointTest
from adaptrial.protocol.multiplicity.hypotheses import has_joint_spending, initial_share

if TYPE_CHECKING:
    from adaptrial.protocol.protocol import Protocol


def planned(protocol: "Protocol") -> Decisions:
    """Its decisions, with the test's plan. The protocol has not been checked yet."""
    rule = protocol.decisions.superiority
    if not isinstance(rule, GroupSequential):
        return protocol.decisions
    combines = combination.decides_by_combination(protocol)
    rule = rule.combining(combination.plan_of(protocol) if combines else None)
    family, co_primary = family_of(protocol, rule), {}
    if protocol.analysis.graph or has_joint_spending(protocol):  # which allow for the arms
        family = Family(family_of(protocol, rule.with_unchecked(multiplicity=None)).comparisons)
    for name in protocol.primary_endpoints[1:]:
        with suppress(ProtocolError):  # which the checks report
            co_primary[name] = own_test(protocol, rule, name)
    share = initial_share(protocol) if protocol.analysis.graph else 1.0
    return protocol.decisions.planned(rule, co_primary, planned_counts(protocol), family, share)


def stated_test(protocol: "Protocol", endpoint: str) -> EndpointTest | None:
    return next((each.test for each in protocol.endpoints or () if each.name == endpoint), None)


def own_test(protocol: "Protocol", usual: GroupSequential, endpoint: str) -> GroupSequential:
    stated = stated_test(protocol, endpoint) or EndpointTest()
    return inside(f"endpoints.{endpoint}.test", stated.applied_to, usual, endpoint)


def planned_counts(protocol: "Protocol") -> list[int]:
    """In proportion to the planned information at each look. By time, it grows evenly."""
    schedule, follow_up = protocol.schedule, protocol.outcome.follow_up
    counts = [schedule.counts(look)[0] for look in range(len(schedule.looks))]
    if schedule.by == "randomized":
        return [count**follow_up.information_power for count in counts]
    return counts


def family_of(protocol: "Protocol", rule: GroupSequential) -> Family:
    """Dunnett's bounds where the design fixes the correlations, and otherwise an equal split."""
    try:
        active = ~protocol.allocation.switched_off(protocol.arm_names)
        shares = protocol.allocator.start(active[None], protocol.is_control[None])[0]
    except ProtocolError:  # which the checks report
        shares = np.zeros(len(protocol.arms))
    control, others = shares[protocol.is_control].sum(), shares[~protocol.is_control]
    if rule.multiplicity == "bonferroni" or not (control and others.any()):
        return Family(len(protocol.arms) - 1)
    others = others[others > 0]
    if len(others) == 1 or not _fixes_correlations(protocol, rule):
        return Family(len(others))
    return Family(len(others), tuple(np.sqrt(others / (others + control)).tolist()))


def _fixes_correlations(protocol: "Protocol", rule: GroupSequential) -> bool:
    """Whether no arm's ratio to the control can fall, and it has the same variance under the null.

    Beside a control with a fixed share the ratios rise as arms close, and so do the correlations.
    """
    stated = (each.outcome for each in protocol.endpoints or () if each.name == rule.endpoint)
    allocation, outcome = protocol.allocation, next(stated, protocol.outcome)
    limits: list[object] = [
        allocation.floor,
        allocation.cap < 1,
        allocation.max_step,
        allocation.burn_in,
    ]
    limits += [allocation.tempering != 1, allocation.uniform_mix, allocation.suspend_below]
    limits += [allocation.personalized]
    limits += [arm.floor or arm.cap or (arm.share and not arm.control) for arm in protocol.arms]
    is_shift = rule.on == "difference" and outcome.link is IDENTITY
    return (
        not (allocation.adaptive or protocol.is_platform or any(limits))
        and (rule.margin is None or is_shift)
        and len(protocol.schedule.looks) <= MOST_LOOKS
    )
