"""A protocol's allocation rule: set in its trial, and checked against the other parts."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from adaptrial.allocation import EpsilonGreedy
from adaptrial.allocation.allocator import Allocator
from adaptrial.allocation.inputs import AllocationSetting
from adaptrial.allocation.limits import Limits
from adaptrial.base.errors import Problems, ProtocolError
from adaptrial.base.prose import suggestion
from adaptrial.decisions.status import TrialStatus
from adaptrial.protocol import limits

if TYPE_CHECKING:
    from adaptrial.protocol.protocol import Protocol

MOST_UPDATES = 1_000_000


def allocator(protocol: "Protocol") -> Allocator:
    schedule, rule = protocol.schedule, protocol.allocation
    read = protocol.for_endpoint(protocol.allocation_endpoint)
    first = min(schedule.counts(0)[1], (rule.update_every or np.inf) + read.schedule.lag)
    batch = schedule.size / len(schedule.looks)
    setting = AllocationSetting(
        protocol.arm_names,
        read.outcome,
        schedule.size,
        first_update=max(rule.burn_in, 1 if schedule.is_uneven else int(first)),
        lag=read.schedule.lag,
        unseen=(min(rule.update_every or batch, batch) - 1) / 2 + read.schedule.lag,
        is_pooled=bool(read.model.structure),
    )
    return Allocator(rule, limits.gather(protocol.arms, rule), setting)


def initial_status(protocol: "Protocol", trials: int) -> TrialStatus:
    """Late arms wait, and those that the rule switches off are closed."""
    trial_status = TrialStatus.start(trials, protocol.is_control, protocol.is_late)
    return trial_status.with_closed(protocol.allocation.switched_off(protocol.arm_names))


def later_allocators(protocol: "Protocol") -> list[Allocator]:
    """For each later stage: the same rule, with the limits that all arms share."""
    first, rule, found = protocol.allocator, protocol.allocation, []
    for stage in protocol.model.structure.later_stages:
        each = np.ones(len(stage.treatments))
        found.append(
            Allocator(rule, Limits(rule.floor * each, rule.cap * each, each < 0), first.setting)
        )
    return found


def check(protocol: "Protocol") -> None:
    problems = Problems()
    problems.passes("allocation", protocol.allocation.check, protocol.allocator.setting)
    if not problems:
        problems.passes("allocation.ratios", _check_ratios, protocol)
    for field, problem in _bad_options(protocol):
        problems.add(ProtocolError(f"allocation.{field}", problem))
    problems.raise_if_any()


def _check_ratios(protocol: "Protocol") -> None:
    is_off = protocol.allocation.switched_off(protocol.arm_names)
    if (is_off & protocol.is_control).any():
        problem = "must be above 0 for the control, with which the other arms are compared."
        raise ProtocolError("", problem)
    if is_off.any() and (~is_off & ~protocol.is_late).sum() < 2:
        problem = "must be above 0 for at least two arms that are open from the start."
        raise ProtocolError("", problem)


def _bad_options(protocol: "Protocol") -> Iterator[tuple[str, str]]:
    """Each option whose value does not suit the schedule or the limits, with its problem."""
    rule, schedule = protocol.allocation, protocol.schedule
    if rule.endpoint and rule.endpoint not in protocol.roles:
        hint = suggestion(rule.endpoint, protocol.roles)
        yield "endpoint", f"there is no endpoint {rule.endpoint!r}. {hint}"
    lag = protocol.allocator.setting.lag
    if rule.burn_in > schedule.size:
        problem = f"{rule.burn_in:,} is more than the trial's {schedule.size:,} participants."
        yield "burn_in", f"{problem} Lower it."
    if rule.update_every and schedule.extent // rule.update_every > MOST_UPDATES:
        problem = f"gives over {MOST_UPDATES:,} updates, the limit."
        yield "update_every", f"{problem} Use {-(-schedule.extent // MOST_UPDATES):,} or more."
    for name, span in (("window", rule.window), ("reset_every", rule.reset_every)):
        if span and span <= lag:
            problem = "it would forget each outcome before it is known."
            yield name, f"{problem} Make it more than the lag, {lag:,}."
    if rule.floor_decay and not protocol.allocator.limits.floor.any():
        yield "floor_decay", "there is no floor to decay. Add one."
    decays = rule.floor_decay or (isinstance(rule, EpsilonGreedy) and rule.decay)
    if decays and (schedule.is_uneven or schedule.delay) and not rule.burn_in:
        yield "burn_in", "is needed in calendar time, as the number from which to decay. Add it."


def has_floors(protocol: "Protocol") -> bool:
    own = protocol.allocator.limits
    shared = protocol.is_control & (own.control_share is not None)
    first = all((own.floor > 0) | shared) and bool(protocol.allocation.floor or not protocol.stages)
    return bool(protocol.allocation.uniform_mix or first)
