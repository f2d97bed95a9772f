"""A spending design's power, and the size at which that reaches a target."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from adaptrial.base.arrays import Floats, Mask
from adaptrial.decisions import GroupSequential
from adaptrial.design.round_sizes import RoundSizes
from adaptrial.design.theory.information import Expectation
from adaptrial.design.theory.several_arms import JointPaths
from adaptrial.models.frequentist.armitage import Recursion, upper_quantile
from adaptrial.protocol import Protocol, Scenario
from adaptrial.simulation.characteristics.claims import truly_superior

MOST_STEPS, WIDEST = 12, math.log(1e4)  # of the iteration; of a change in size, as a log


class Theory(NamedTuple):
    """`size` is in the schedule's unit, as a sample size or a number of events."""

    exact_size: float  # at which the power is the target
    size: int  # the first round one from there
    power: float  # at that
    omitted: tuple[str, ...]  # what the design or scenario has, and the theory does not


def size_from_theory(sizes: RoundSizes, scenario: Scenario, target: float) -> Theory | None:
    """None if the design spends no alpha, or if no size is found.

    The information fractions, and a survival trial's follow-up, can move with the size. So it is
    solved for again at each round size, until that repeats.
    """
    protocol = sizes.protocol
    if not isinstance(protocol.decisions.superiority, GroupSequential):
        return None
    size, tried = sizes.at_least(protocol.schedule.extent), dict[int, Theory]()
    while size not in tried and len(tried) < MOST_STEPS:
        curve = PowerCurve.of(sizes.design(size), scenario)
        if (factor := curve.factor_for(target)) is None:
            return None
        exact = factor * curve.expected.protocol.schedule.extent
        tried[size] = Theory(exact, size, curve.power(1.0), tuple(omissions(protocol, scenario)))
        size = sizes.at_least(exact)
    return min(
        (each for each in tried.values() if each.power >= target - 1e-7),
        key=lambda each: each.size,
        default=None,
    )


@dataclass(frozen=True)
class PowerCurve:
    """With the information fractions of one design, as its size is multiplied by a factor."""

    expected: Expectation

    @classmethod
    def of(cls, protocol: Protocol, scenario: Scenario) -> "PowerCurve":
        rule = protocol.decisions.superiority
        assert isinstance(rule, GroupSequential)
        return cls(Expectation(protocol, scenario, rule))

    def power(self, factor: float) -> float:
        """That some truly superior arm is declared so, with any spending of beta followed."""
        drifts, (upper, lower) = self._drifts(factor), self._bounds
        if len(drifts) > 1:
            stops = self.expected.protocol.decisions.on_superiority == "stop"
            return self._paths.power(drifts, upper, lower, self._deserving, stops)
        return float(Recursion(self._fractions, upper, lower, drifts[0]).exits().above.sum())

    def factor_for(self, target: float) -> float | None:
        from scipy.optimize import brentq

        def excess(log_factor: float) -> float:
            return self.power(math.exp(log_factor)) - target

        if not (self.expected.counts[-1] > 0 and np.isfinite(self._drifts(1.0)).all()):
            return None
        if not excess(-WIDEST) < 0 < excess(WIDEST):
            return None
        return math.exp(brentq(excess, -WIDEST, WIDEST, xtol=1e-7))

    def _drifts(self, factor: float) -> Floats:
        critical = float(upper_quantile(self.expected.rule.plan.level))
        return self.expected.drifts(factor, critical).clip(-30, 30)

    @cached_property
    def _bounds(self) -> tuple[Floats, Floats]:
        expected = self.expected
        bounds = expected.rule.plan.bounds(expected.fractions, True, information=self._fractions)
        return bounds.efficacy, np.maximum(bounds.futility, bounds.binding)

    @property
    def _fractions(self) -> Floats:
        return self.expected.counts / self.expected.counts[-1]

    @cached_property
    def _paths(self) -> JointPaths:
        return JointPaths(self._fractions, self.expected.loadings)

    @cached_property
    def _deserving(self) -> Mask:
        expected = self.expected
        truths = expected.protocol.truths(expected.scenario)
        found = truly_superior(expected.protocol, truths) | bool(expected.scenario.prior)
        return found[expected.arms]


def omissions(protocol: Protocol, scenario: Scenario) -> Iterator[str]:
    """With any of these, the theory is only where a search by simulation starts."""
    decisions, covariates = protocol.decisions, scenario.covariates or {}
    drops_by_posterior = any(rule.reads_posterior for rule in decisions.rules)
    frees_places = len(decisions.rules) > 1 and len(protocol.arms) > 2
    unadjusted = {name for name, each in covariates.items() if each.effect} - set(
        protocol.adjustment.names
    )
    features = {
        "response-adaptive randomization": protocol.allocation.adaptive,
        "a burn-in": protocol.allocation.burn_in and not protocol.allocation.adaptive,
        "treatment selection": getattr(decisions, "select", None),
        "superiority on other endpoints": not decisions.has_plain_superiority,
        "sample size re-estimation": protocol.schedule.resize,
        "stopping enrollment for expected success": decisions.expected_success,
        "arms that open late": protocol.is_platform,
        "rules that drop arms": drops_by_posterior or frees_places or decisions.predictive,
        "a control that may be replaced": decisions.on_superiority == "replace_control",
        "a design prior": scenario.prior,
        "non-adherence": scenario.adherence is not None,
        "outcomes of your own": scenario.generator or scenario.resample or scenario.sequence,
        "a truth that changes": scenario.changes or scenario.drift,
        "a hazard ratio that changes between looks": len(protocol.schedule.looks) > 1
        and not protocol.truth(scenario).is_proportional,
        "interactions": any(each.interaction for each in covariates.values()),
        "covariates that the test leaves out": unadjusted
        and (protocol.adjustment or protocol.allocation.strata),
    }
    return (name for name, is_present in features.items() if is_present)
