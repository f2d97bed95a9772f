"""The checks of a protocol's parts against each other, which report all problems at once."""

from typing import TYPE_CHECKING

from adaptrial.base.errors import Problems, ProtocolError
from adaptrial.decisions import Resize, Superiority
from adaptrial.decisions.checks import check as check_rules
from adaptrial.protocol import allocating, combination, incompatibilities, limits
from adaptrial.protocol.analysis_plan import imputation, landmarks
from adaptrial.protocol.endpoints import composites, visits
from adaptrial.protocol.endpoints import views as endpoint_views
from adaptrial.protocol.multiplicity import checks as multiplicity_checks

if TYPE_CHECKING:
    from adaptrial.protocol.protocol import Protocol


def check(protocol: "Protocol") -> None:
    """A check that supposes a sound part is left out if that part has a problem."""
    problems, outcome, schedule = Problems(), protocol.outcome, protocol.schedule
    for row in incompatibilities.conflicts(protocol):
        problems.add(row.error(protocol))
    is_compatible = not problems
    has_model = problems.passes("", lambda: protocol.model)
    has_limits = problems.passes("", limits.check, protocol.arms, protocol.allocation)
    can_allocate = has_model and problems.passes("", allocating.check, protocol)
    counts = len(protocol.arms), len(schedule.looks)
    can_decide = problems.passes(
        "decisions",
        check_rules,
        protocol.decisions,
        protocol.outcomes,
        *counts,
        protocol.against_control,
    )
    if is_compatible and has_limits and can_allocate and can_decide:
        problems.passes("", lambda: protocol.restrictions)
    problems.passes("outcome.categorical", _check_categorical, protocol)
    problems.passes("outcome.unit", _check_unit, protocol)
    if schedule.resize:
        problems.passes("schedule.resize", _check_reestimation, protocol, schedule.resize)
    if is_compatible:
        problems.passes("decisions", combination.check, protocol)
    problems.passes("", _check_openings, protocol)
    problems.passes("analysis", protocol.analysis.check, outcome)
    problems.passes("analysis", visits.check_options, protocol)
    has_endpoints = problems.passes("", endpoint_views.check, protocol)
    has_endpoints &= problems.passes("", composites.check, protocol)
    if is_compatible and can_allocate and can_decide and has_endpoints:
        problems.passes("", multiplicity_checks.check, protocol)
    if is_compatible and has_model and has_endpoints:
        problems.passes("analysis.landmarks", landmarks.check, protocol)
        problems.passes("analysis.imputation", imputation.check, protocol)
        problems.passes("", lambda: protocol.column_names)
        for name, scenario in protocol.scenarios.items():
            problems.passes(f"scenarios.{name}", protocol.truths, scenario)
    problems.raise_if_any()


def _check_categorical(protocol: "Protocol") -> None:
    for name in protocol.outcome.categorical or ():
        if name not in protocol.covariates:
            raise ProtocolError("", f"{name!r} is not in covariates or strata. List it in both.")


def _check_unit(protocol: "Protocol") -> None:
    schedule = protocol.schedule
    is_timed = schedule.delay or schedule.decision_delay or schedule.by == "time"
    if is_timed and protocol.outcome.unit is None:
        raise ProtocolError("", 'is needed for times. State it, as in unit = "months".')


def _check_reestimation(protocol: "Protocol", resize: Resize) -> None:
    schedule, rule = protocol.schedule, protocol.decisions.rule(Superiority)
    if schedule.by == "time" or protocol.outcome.follow_up.outlasts(schedule.by):
        return  # the table refuses that
    unit = "events" if schedule.by == "events" else "participants"
    resize.check(protocol.outcome, rule, combination.decides_by_combination(protocol))
    if len(schedule.looks) < 2:
        problem = "needs a look before the last. Add one."
    elif unit != resize.unit:
        problem = f"adds {unit} here. Give max_{unit} in place of max_{resize.unit}."
    elif resize.most <= schedule.extent:
        problem = f"only adds {unit}. Give a max_{unit} above {schedule.extent:,}."
    elif unit == "events":
        if resize.most <= schedule.size:
            return
        problem = (
            f"cannot wait for {resize.most:,} events among {schedule.size:,} participants. Raise "
            "max_participants in [schedule]."
        )
    elif schedule.size > schedule.looks[-1]:
        problem = "sets the sample size. Remove max_participants from [schedule]."
    elif schedule.randomized_by_look[-2] >= schedule.size:
        problem = "must come before everyone is randomized. Plan that look earlier."
    else:
        return
    raise ProtocolError("", f"re-estimation {problem}")


def _check_openings(protocol: "Protocol") -> None:
    late, schedule = [arm for arm in protocol.arms if arm.opens_at], protocol.schedule
    if not late:
        return
    if len(protocol.arms) - len(late) < 2:
        problem = "a late-opening arm needs two others that are open from the start."
        raise ProtocolError(f"arms.{late[0].name}.opens_at", problem)
    interim_sizes = schedule.randomized_by_look[:-1]
    latest = max(interim_sizes, default=0)
    if protocol.allocation.update_every or (interim_sizes and schedule.is_uneven):
        latest = max(latest, schedule.size - 1)
    for arm in late:
        if (arm.opens_at if isinstance(arm.opens_at, int) else 1) > latest:
            problem = (
                "an arm opens at a look or an update, and none comes then. Add one, or "
                "open it earlier."
            )
            raise ProtocolError(f"arms.{arm.name}.opens_at", problem)
