"""A spending design's power, and the size at which that reaches a target."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from adaptrial.base.arrays import Floats, Mask
from adaptrial.decisions import ExpectedSuccess, GroupSequential, Superiority
from adaptrial.design.round_sizes import RoundSizes
from adaptrial.design.theory.co_primary import (
    CoPrimaryPaths,
    has_joint_theory,
    has_known_correlation,
)
from adaptrial.design.theory.information import Expectation
from adaptrial.design.theory.several_arms import JointPaths
from adaptrial.models.frequentist.armitage import Recursion, upper_quantile
from adaptrial.protocol import Protocol, Scenario
from adaptrial.protocol.endpoints.primary_path import claims_by_multiple_test
from adaptrial.protocol.scenarios.joint_truth import truth_of
from adaptrial.simulation.characteristics.claims import truly_superior

MOST_STEPS, WIDEST = 12, math.log(1e4)  # of the iteration; of a change in size, as a log


class Theory(NamedTuple):
    """`size` is in the schedule's unit, as a sample size or a number of events."""

    exact_size: float  # at which the power is the target
    size: int  # the first round one from there
    power: float  # at that
    omitted: tuple[str, ...]  # what the design or scenario has, and the theory does not


def why_no_theory(protocol: Protocol) -> str | None:
    if not isinstance(protocol.decisions.superiority, GroupSequential):
        return "posterior thresholds are not supported by the theory"
    if protocol.decisions.rule(Superiority) is None:
        return "a test of another endpoint than the primary one is not supported by the theory"
    return None


def size_from_theory(sizes: RoundSizes, scenario: Scenario, target: float) -> Theory | None:
    """None if there is no theory for the design, or if no size is found.

    The information fractions, and a survival trial's follow-up, can move with the size. So it is
    solved for again at each round size, until that repeats.
    """
    protocol = sizes.protocol
    if why_no_theory(protocol):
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
    co_primary: tuple[Expectation, ...] = ()

    @classmethod
    def of(cls, protocol: Protocol, scenario: Scenario) -> "PowerCurve":
        names = protocol.primary_endpoints[: None if has_joint_theory(protocol, scenario) else 1]
        first, *others = (Expectation(protocol, scenario, protocol.tests[name]) for name in names)
        return cls(first, tuple(others))

    def power(self, factor: float) -> float:
        """That some truly superior arm is declared so, with any spending of beta followed."""
        drifts, (upper, lower) = self._drifts(factor), self._bounds
        if self.co_primary:
            return self._co_primary_paths.power(drifts, upper, lower)
        upper, lower = upper[0], lower[0]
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

    @property
    def _endpoints(self) -> tuple[Expectation, ...]:
        return self.expected, *self.co_primary

    def _drifts(self, factor: float) -> Floats:
        """For each arm or, of one arm, for each co-primary endpoint."""
        each = [
            own.drifts(factor, float(upper_quantile(own.rule.plan.level)))
            for own in self._endpoints
        ]
        return np.concatenate(each).clip(-30, 30)

    @cached_property
    def _bounds(self) -> tuple[Floats, Floats]:
        """Each as (endpoints, looks)."""
        each = [
            own.rule.plan.bounds(own.fractions, True, information=self._fractions)
            for own in self._endpoints
        ]
        lower = [np.maximum(bounds.futility, bounds.binding) for bounds in each]
        return np.array([bounds.efficacy for bounds in each]), np.array(lower)

    @cached_property
    def _co_primary_paths(self) -> CoPrimaryPaths:
        return CoPrimaryPaths.of(self._endpoints)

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


def omissions(protocol: Protocol, scenario: Scenario) -> list[str]:
    """With any of these, the theory is only where a search by simulation starts."""
    decisions, is_joint = protocol.decisions, has_joint_theory(protocol, scenario)
    drops_by_posterior = any(
        rule.reads_posterior and not isinstance(rule, ExpectedSuccess) for rule in decisions.rules
    )
    frees_places = len(decisions.criteria) > 1 and len(protocol.arms) > 2
    features = {
        "response-adaptive randomization": protocol.allocation.adaptive,
        "a burn-in": protocol.allocation.burn_in and not protocol.allocation.adaptive,
        "treatment selection": decisions.select,
        "the other co-primary endpoints": not (decisions.has_plain_superiority or is_joint),
        "the correlation of the tests": is_joint and not has_known_correlation(protocol, scenario),
        "alpha that is passed on": protocol.analysis.graph and claims_by_multiple_test(protocol),
        "sample size re-estimation": protocol.schedule.resize,
        "stopping enrollment for expected success": decisions.expected_success,
        "arms that open late": protocol.is_platform,
        "rules that drop arms": drops_by_posterior or frees_places or decisions.predictive,
        "a control that may be replaced": decisions.on_superiority == "replace_control",
        "non-adherence": scenario.adherence is not None,
    }
    found = [name for name, is_present in features.items() if is_present]
    for endpoint in protocol.primary_endpoints:
        found += _omitted_of_endpoint(protocol, scenario, endpoint)
    return list(dict.fromkeys(found))


def _omitted_of_endpoint(protocol: Protocol, whole: Scenario, endpoint: str) -> Iterator[str]:
    view, scenario = protocol.for_endpoint(endpoint), whole.for_endpoint(endpoint)
    covariates, has_interim = scenario.covariates or {}, len(protocol.schedule.looks) > 1
    effects = {name for name, each in covariates.items() if each.effect}
    features = {
        "a design prior": scenario.prior,
        "outcomes of your own": scenario.generator or scenario.resample or scenario.sequence,
        "a truth that changes": scenario.changes or scenario.drift,
        "a hazard ratio that changes between looks": has_interim
        and not truth_of(protocol, whole, endpoint).is_proportional,
        "what earlier visits add": view.outcome.visit_names
        and (has_interim or whole.dropout or scenario.dropout),
        "interactions": any(each.interaction for each in covariates.values()),
        "covariates that the test leaves out": effects - set(view.adjustment.names)
        and (view.adjustment or protocol.allocation.strata),
    }
    return (name for name, is_present in features.items() if is_present)
