"""What a combination test needs to know of the rest of its protocol."""

import math
from typing import TYPE_CHECKING

import numpy as np

from adaptrial.base.arrays import Floats
from adaptrial.base.errors import ProtocolError
from adaptrial.base.prose import suggestion
from adaptrial.base.spec import inside
from adaptrial.decisions import Combination, GroupSequential, Superiority
from adaptrial.decisions.combination import CombinationPlan
from adaptrial.models.by_endpoint import PRIMARY_ENDPOINT
from adaptrial.models.frequentist.closed_test import MOST_HYPOTHESES
from adaptrial.models.scales import Margin

if TYPE_CHECKING:
    from adaptrial.protocol.protocol import Protocol


def has_unblinded_reestimation(protocol: "Protocol") -> bool:
    """Whether the sample size follows the results."""
    resize = protocol.as_planned.schedule.resize
    return resize is not None and not resize.is_blinded


def decides_by_combination(protocol: "Protocol") -> bool:
    decisions = protocol.decisions
    if not isinstance(decisions.superiority, GroupSequential) or decisions.combination is False:
        return False
    return bool(decisions.combination or decisions.select or has_unblinded_reestimation(protocol))


def plan_of(protocol: "Protocol") -> CombinationPlan | None:
    """Of the test that decides or, after re-estimation under another rule, that is reported.

    The protocol may not have been checked yet.
    """
    protocol, rule = protocol.as_planned, protocol.decisions.rule(Superiority)
    if not (rule and (decides_by_combination(protocol) or has_unblinded_reestimation(protocol))):
        return None
    stated, weights = protocol.decisions.combination, _starting_weights(protocol)
    options = stated if isinstance(stated, Combination) else Combination()
    arms = tuple(np.flatnonzero((weights > 0) & ~protocol.is_control).tolist())
    splits = isinstance(rule, GroupSequential) and rule.multiplicity == "bonferroni"
    fits = len(options.information or ()) == len(protocol.schedule.looks)
    return CombinationPlan(
        intersection=options.intersection or ("bonferroni" if splits else "dunnett"),
        fractions=tuple(options.information or ()) if fits else _fractions(protocol, len(arms)),
        arms=arms,
        margin=_margin(protocol, rule),
        is_cumulative=protocol.outcome.follow_up.accrues,
        by_participant=divides_by_participant(protocol),
        follows_dropped=options.follow_dropped is None,
    )


def divides_by_participant(protocol: "Protocol") -> bool:
    """Whether arms are dropped on data from participants whose primary outcome is pending.

    Those outcomes are then no longer independent of the choice, and so cannot be in a later stage.
    """
    decisions, is_pending = protocol.decisions, protocol.wait != 0
    if not (is_pending and len(protocol.arms) > 2 and decides_by_combination(protocol)):
        return False
    read = decisions.read_by_any
    if decisions.selection:
        read.add(decisions.selection.reads_endpoint)
    is_informed = "early" in protocol.roles.values() and any(
        rule.reads_posterior for rule in decisions.rules
    )
    return is_informed or read != {PRIMARY_ENDPOINT}


def selects_by_stages(protocol: "Protocol") -> bool:
    """Whether the stages' own z statistics chose the arms, so that its bias can be corrected."""
    select = protocol.decisions.selection
    is_on_primary = select is not None and select.reads_endpoint == PRIMARY_ENDPOINT
    return is_on_primary and not divides_by_participant(protocol)


def check(protocol: "Protocol") -> None:
    """Its errors are of fields in the decisions."""
    decisions, plan, looks = protocol.decisions, protocol.combination, len(protocol.schedule.looks)
    if decisions.select and decisions.combination is False:
        problem = "cannot be false, as treatment selection needs the closed test. Remove it."
        raise ProtocolError("combination", problem)
    if plan is None:
        return
    if isinstance(decisions.combination, Combination):
        inside("combination", decisions.combination.check, looks)
    if not (plan.follows_dropped or plan.by_participant):
        problem = "is for arms that are dropped on another endpoint, with outcomes pending."
        raise ProtocolError("combination.follow_dropped", f"{problem} Remove it.")
    if decisions.selection:
        inside("select", decisions.selection.check, len(plan.arms), looks)
        if (name := decisions.selection.reads_endpoint) not in protocol.roles:
            problem = f"there is no endpoint {name!r}. {suggestion(name, protocol.roles)}"
            raise ProtocolError("select.endpoint", problem)
    if len(plan.arms) > MOST_HYPOTHESES:
        raise ProtocolError(
            "select" if decisions.select else "combination",
            f"the closed test is supported for at most {MOST_HYPOTHESES} arms besides the control, "
            "as it tests every intersection of their hypotheses. Use fewer, or drop arms by a "
            "futility bound.",
        )


def _margin(protocol: "Protocol", rule: Superiority) -> Margin:
    is_known = rule.on in protocol.outcome.scales
    margin = rule.benefit(protocol.outcome) if is_known else Margin()
    return margin if margin.size else Margin(0.0, protocol.scale)


def _starting_weights(protocol: "Protocol") -> Floats:
    try:
        return protocol.allocation.starting_weights(protocol.arm_names)
    except ProtocolError:  # which the checks report
        return np.ones(len(protocol.arms))


def _fractions(protocol: "Protocol", arms: int) -> tuple[float, ...]:
    """Those of an arm that is kept to the end, with as many others as may be.

    Outcomes come in order of enrollment, so those that are pending at a selection, or in its
    pipeline, have the allocation from before it.
    """
    schedule, select = protocol.schedule, protocol.decisions.selection
    counts = np.array([schedule.counts(look)[0] for look in range(len(schedule.looks))], float)
    if divides_by_participant(protocol) and not schedule.is_uneven:
        counts[:-1] = np.minimum(schedule.randomized_by_look[:-1], counts[-1] - 1)
    if protocol.outcome.follow_up.outlasts(schedule.by) and schedule.by != "time":
        counts = counts**protocol.outcome.follow_up.information_power
    information, rate = (
        counts * _information_rate(protocol, arms),
        _information_rate(protocol, arms),
    )
    for look, places in zip(select.looks, select.places, strict=True) if select else ():
        if places is not None and places < arms and look < len(counts):
            decided = schedule.counts(look)[1] + (schedule.decision_lag or 0)
            change = counts[look] if schedule.is_uneven else max(decided, counts[look])
            earlier, rate = rate, _information_rate(protocol, places)
            information += (rate - earlier) * np.maximum(counts - change, 0)
    information = np.maximum(information, 1e-9 * np.arange(1, len(counts) + 1))
    return tuple((information / information[-1]).round(12).tolist())


def _information_rate(protocol: "Protocol", arms: int) -> float:
    """For each participant of a trial with so many typical arms beside the control."""
    weights, is_control, arms = _starting_weights(protocol), protocol.is_control, max(arms, 1)
    others, control = weights[~is_control & (weights > 0)], weights[is_control].sum()
    share = next((arm.share for arm in protocol.arms if arm.control), None)
    if share == "sqrt":
        share = 1 / (1 + math.sqrt(arms))
    elif not isinstance(share, float):
        share = 1 / (1 + arms * (others.mean() / control if control and len(others) else 1))
    return float(1 / (1 / share + arms / (1 - share)))
