"""The simple design that an adaptive one is set beside: equal allocation and one analysis."""

import math
from collections.abc import Mapping
from functools import partial

import numpy as np

from adaptrial.allocation import Fixed, Minimization
from adaptrial.decisions import BestArm, Decisions, Equivalence, GroupSequential, Harm, Superiority
from adaptrial.decisions.rule import DecisionRule
from adaptrial.engine.sampling.setup import SimulationSetup
from adaptrial.models import Outcome
from adaptrial.protocol import Protocol, Scenario
from adaptrial.protocol.endpoints import visits
from adaptrial.simulation.batch import TrialBatch, batch_size
from adaptrial.simulation.characteristics.claims import truly_superior


def fixed_design(protocol: Protocol, threshold: float | None = None) -> Protocol:
    """With the same arms, model, size and harm rule. By default its threshold is the last one."""
    schedule, decisions = protocol.schedule, protocol.decisions
    decisions = decisions.with_each(Superiority, partial(_at_one_look, protocol, threshold))
    for kind in (Equivalence, Harm):
        decisions = decisions.with_each(kind, partial(_at_one_look, protocol, None))
    rule, equivalence = decisions.superiority, decisions.equivalence
    if rule is None and protocol.claims_superiority:
        rule = Superiority(threshold or 0.99)
    size = schedule.looks[-1] if schedule.is_uneven else schedule.size
    one_look = schedule.replace(
        looks=[size], lag=0, resize=None, decision_lag=None, decision_delay=None
    )
    if schedule.lag and visits.has_visits(protocol):  # whose times then count participants too
        one_look = one_look.replace(lag=schedule.lag, max_participants=size)
    allocation = Fixed(personalized=protocol.allocation.personalized)
    strata = protocol.allocation.strata
    if isinstance(protocol.allocation, Minimization):
        allocation = Minimization(strata=strata, probability=protocol.allocation.probability)
    elif strata:
        allocation = allocation.replace(block_size=len(protocol.arms), strata=strata)
    arms = [
        arm.replace(share=None, floor=None, cap=None, opens_at=None, burn_in=None)
        for arm in protocol.arms
    ]
    endpoints = [
        each.replace(
            outcome=_with_periods(protocol, each.outcome),
            test=each.test and each.test.at_one_look(),
        )
        for each in visits.declared(protocol.endpoints) or ()
    ]
    return protocol.replace(
        arms=arms,
        outcome=_with_periods(protocol, protocol.outcome),
        endpoints=endpoints,
        allocation=allocation,
        schedule=one_look,
        decisions=Decisions(
            compare=protocol.decisions.compare,
            superiority=rule,
            equivalence=equivalence,
            harm=decisions.harm,
        ),
    )


def _with_periods(protocol: Protocol, outcome: Outcome) -> Outcome:
    """As many as its looks gave it."""
    if outcome.periods != "looks":
        return outcome
    return outcome.replace(periods=max(len(set(protocol.schedule.randomized_by_look)), 2))


def _at_one_look(protocol: Protocol, threshold: float | None, rule: DecisionRule) -> DecisionRule:
    if isinstance(rule, BestArm):
        return Superiority(threshold or 0.99)
    if isinstance(rule, GroupSequential):
        return rule.at_one_look()
    return rule.replace(probability=threshold or last_threshold(protocol, rule))


def last_threshold(protocol: Protocol, rule: DecisionRule) -> float:
    """At the last look at which the rule is on."""
    return next(filter(None, reversed(protocol.thresholds(rule))))


def threshold_for(
    fixed: Protocol, null: Mapping[str, Scenario], alpha: float, trials: int, seed: int
) -> float:
    """At which this proportion of a fixed design's trials make a false claim, under one null."""
    ((name, scenario),) = null.items()
    setup, largest = SimulationSetup.of(fixed, scenario), []
    is_null = ~truly_superior(fixed, fixed.truths(scenario))
    for number in range(math.ceil(trials / batch_size(setup))):
        *_, last = TrialBatch(setup, f"{name}, to match", seed, number).periods()
        claims = (each for each in last.step.rule_results if isinstance(each.rule, Superiority))
        readings = [each.probabilities * (each.judged & is_null) for each in claims]
        largest.append(np.nan_to_num(readings[0]).max(axis=1) if readings else np.zeros(1))
    tail = 1 - float(np.quantile(np.concatenate(largest), 1 - alpha))
    return round(1 - float(f"{min(max(tail, 1e-9), 0.5):.3g}"), 12)
