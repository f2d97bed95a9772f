"""The simple design that an adaptive one is set beside: equal allocation and one analysis."""

import math
from collections.abc import Mapping
from functools import partial

import numpy as np

from adaptrial.allocation import Fixed, Minimization
from adaptrial.decisions import BestArm, Decisions, Equivalence, GroupSequential, Superiority
from adaptrial.decisions.rule import DecisionRule
from adaptrial.engine.sampling.setup import SimulationSetup
from adaptrial.protocol import Protocol, Scenario
from adaptrial.simulation.batch import TrialBatch, batch_size
from adaptrial.simulation.characteristics.claims import truly_superior


def fixed_design(protocol: Protocol, threshold: float | None = None) -> Protocol:
    """With the same arms, model and size. By default its threshold is the protocol's last."""
    schedule, decisions = protocol.schedule, protocol.decisions
    decisions = decisions.with_each(Superiority, partial(_at_one_look, protocol, threshold))
    decisions = decisions.with_each(Equivalence, partial(_at_one_look, protocol, None))
    rule, equivalence = decisions.superiority, decisions.equivalence
    if rule is None and protocol.claims_superiority:
        rule = Superiority(threshold or 0.99)
    outcome = protocol.outcome
    size = schedule.looks[-1] if schedule.is_uneven else schedule.size
    if outcome.periods == "looks":
        outcome = outcome.replace(periods=max(len(set(schedule.randomized_by_look)), 2))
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
        each.replace(test=each.test.at_one_look()) if each.test else each
        for each in protocol.endpoints or ()
    ]
    return protocol.replace(
        arms=arms,
        outcome=outcome,
        endpoints=endpoints,
        allocation=allocation,
        schedule=schedule.replace(looks=[size], lag=0, resize=None),
        decisions=Decisions(
            compare=protocol.decisions.compare, superiority=rule, equivalence=equivalence
        ),
    )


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
        readings = [f.probabilities * (f.judged & is_null) for f in last.step.rule_results]
        largest.append(np.nan_to_num(readings[0]).max(axis=1) if readings else np.zeros(1))
    tail = 1 - float(np.quantile(np.concatenate(largest), 1 - alpha))
    return round(1 - float(f"{min(max(tail, 1e-9), 0.5):.3g}"), 12)
