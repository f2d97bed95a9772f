"""The nulls of a design with several endpoints: each one's, with the others least favorable.

A claim is false once a few of its rules' nulls hold, as any one does of co-primary endpoints. The
arms are then made far better on whatever else is read, so that it neither blocks that claim nor
closes an arm first.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import cycle, product
from typing import Any

import numpy as np

from adaptrial.base.errors import ProtocolError
from adaptrial.base.prose import listing
from adaptrial.decisions import AllOf, Superiority
from adaptrial.decisions.criteria import Combined, Criterion, on_endpoints, rules_in
from adaptrial.decisions.rule import MarginRule
from adaptrial.design.endpoint_scenarios import with_correlation
from adaptrial.design.null_space import ALL_EQUAL, APART, FAR_APART, NullScenario, NullSpace
from adaptrial.models.by_endpoint import PRIMARY_ENDPOINT
from adaptrial.protocol import Protocol, Scenario
from adaptrial.protocol.endpoints import composites
from adaptrial.protocol.scenarios.composite_truth import least_gaps
from adaptrial.protocol.scenarios.joint_truth import truth_of

MISLEADING = 2 * APART  # standard errors of benefit on an early outcome whose final one has none
STRONG = 0.9  # the highest correlation that is searched
LARGEST_BENEFIT = 3.0  # to either side of a level, on a log or log-odds axis
HAZARD_ROOM = 0.1  # by which a composite's log hazard is kept above its component's

Rules = tuple[MarginRule, ...]
Benefits = Mapping[str, tuple[float, ...]]  # by endpoint, each arm's in standard errors


def null_spaces(protocol: Protocol, with_true_claims: bool = False) -> list[NullSpace]:
    """The first has the first null of the claim, with the rest least favorable.

    Those `with_true_claims` are nulls of a testing order alone, on which no threshold bears.
    """
    if not protocol.endpoints:
        return [NullSpace(protocol)]
    found: dict[object, NullSpace] = {}
    for space in _Configurations(protocol).spaces(with_true_claims):
        for each in (space, *space.correlated()):
            found.setdefault(each.key, each)
    return list(found.values())


def all_nulls(
    spaces: Sequence[NullSpace], between: Any, is_costly: bool
) -> dict[str, NullScenario]:
    """`between` is for the primary endpoint."""
    found: dict[str, NullScenario] = {}
    for space in spaces:
        found |= space.nulls(between if space.endpoint == PRIMARY_ENDPOINT else None, is_costly)
    return found


@dataclass(frozen=True, eq=False)
class JointNullSpace(NullSpace):
    """One endpoint's nulls, while each other is at its own null unless it is `better`."""

    null_rules: Rules = ()  # on whose margins the endpoints lie; an arm's pattern is one for all
    tests: Rules = ()  # of the testing order, on whose margins the other endpoints lie
    better: Benefits = field(default_factory=dict)
    linked: frozenset[str] = frozenset()  # the endpoints whose correlation can move the error
    correlation: float | None = None  # of good results; by default the first scenario's
    is_wide: bool = False  # whether the nuisance is searched, or stays as in that scenario

    @property
    def key(self) -> object:
        rules, better = frozenset(self.null_rules), frozenset(self.better.items())
        return self.endpoint, rules, better, self.correlation

    @property
    def rules(self) -> Sequence[MarginRule]:
        return self._rules_on(self.endpoint)

    def _rules_on(self, name: str) -> list[MarginRule]:
        own = [rule for rule in self.null_rules if rule.reads_endpoint == name]
        return own or [rule for rule in self.tests if rule.reads_endpoint == name]

    def correlated(self) -> Iterator["JointNullSpace"]:
        """Errors on several null endpoints add up most if those are opposed."""
        free = {name for name in self.linked if FAR_APART not in self.better.get(name, ())}
        nulls = {rule.reads_endpoint for rule in (*self.null_rules, *self.tests)} & free
        values = [0.0, STRONG, -STRONG] if len(nulls) > 1 else [0.0, STRONG]
        for value in values if len(free) > 1 else ():
            space = replace(self, correlation=value, is_wide=False)
            with suppress(ProtocolError):  # as progression and death cannot be opposed
                self.protocol.truths(space._correlated(self.base))
                if value or self.base.correlation:
                    yield space

    def _correlated(self, scenario: Scenario) -> Scenario:
        if self.correlation is None:
            return scenario
        opposed = self.endpoint if self.correlation < 0 else None
        return with_correlation(self.protocol, scenario, abs(self.correlation), opposed)

    def nulls(self, between: Any, is_costly: bool) -> dict[str, NullScenario]:
        if self.is_wide:
            return super().nulls(between, is_costly)
        level = float(np.clip(self.center, *self.span(between)))
        return {null.name: null for null in self.nulls_at(level)}

    def nulls_at(self, level: float) -> Iterator[NullScenario]:
        for null in super().nulls_at(level):
            scenario = null.scenario
            for other in self._others:
                scenario = self._placed(other, scenario, null.pattern)
            scenario = possible(self.protocol, self._correlated(scenario), self.endpoint)
            yield null._replace(pattern=f"{null.pattern} {self._words()}", scenario=scenario)

    def with_labels(self, pattern: str) -> str:
        labeled = self._words(lambda name: self.protocol.outcomes[name].label or name)
        return pattern.replace(self._words(), labeled)

    def patterns(self, level: float, edge: float) -> Iterator[tuple[str, list[float]]]:
        if self.endpoint in self.better:
            yield "some at the null", _raised(self, level, edge, self.better[self.endpoint])
        else:
            yield from super().patterns(level, edge)

    def drifting(self, null: NullScenario, sds: float) -> NullScenario:
        """A trend reaches every endpoint."""
        found = super().drifting(null, sds)
        scenario = found.scenario
        for other in self._others:
            scenario = other.with_drift(scenario, sds)
        return found._replace(scenario=possible(self.protocol, scenario, self.endpoint))

    @cached_property
    def _others(self) -> list[NullSpace]:
        return [
            JointNullSpace(self.protocol, name, self.null_rules, self.tests)
            for name in self.protocol.endpoint_names
            if name != self.endpoint
        ]

    def _placed(self, other: NullSpace, scenario: Scenario, pattern: str) -> Scenario:
        level, errors = other.center, self.better.get(other.endpoint)
        if errors and np.count_nonzero(errors) == len(errors) - 1:
            return far_better(other, scenario, errors)
        edge = other.required_boundary(level)
        if errors:
            return other.moved(scenario, level, _raised(other, level, edge, errors))
        patterns = dict(other.patterns(level, edge))
        is_claimed = any(rule.reads_endpoint == other.endpoint for rule in self.null_rules)
        own = pattern if is_claimed and pattern in patterns else ALL_EQUAL
        return other.moved(scenario, level, patterns[own])

    def _words(self, called: Callable[[str], str] = str) -> str:
        protocol, groups = self.protocol, dict[str, list[str]]()
        margins = (f" (margin {rule.margin:g})" for rule in self.rules if rule.margin)
        for name, errors in self.better.items():
            arms = [arm for arm, error in zip(protocol.arm_names, errors, strict=True) if error]
            who = f"{listing(arms)} " if len(arms) < len(errors) - 1 else ""
            far = "far " if FAR_APART in errors else ""
            groups.setdefault(f"{who}{far}better", []).append(called(name))
        parts = [f"on {called(self.endpoint)}{''.join(margins)}"]
        parts += [f"{how} on {listing(names, most=100)}" for how, names in groups.items()]
        if self.correlation is not None:
            parts.append(f"correlation {self.correlation:g}")
        return "; ".join(parts)


def _gaps(space: NullSpace, level: float, errors: Sequence[float], sides: int = 1) -> Any:
    most = sides * LARGEST_BENEFIT if space.outcome.axis else np.inf
    return np.minimum(np.array(errors) * space.error(level), most)


def _raised(space: NullSpace, level: float, edge: float, errors: Sequence[float]) -> list[float]:
    """Each arm's benefit: that at the null, or so many standard errors more."""
    at_null = dict(NullSpace.patterns(space, level, edge))[ALL_EQUAL]
    return list(np.where(errors, max(edge, 0) + _gaps(space, level, errors), at_null))


def far_better(space: NullSpace, scenario: Scenario, errors: Sequence[float]) -> Scenario:
    """The reference arm moves half of the way, as a rare event could not fall far enough."""
    own = NullSpace(space.protocol, space.endpoint)
    edge = max(own.boundary(own.center) or 0.0, 0.0)
    benefits = np.where(errors, edge + _gaps(own, own.center, errors, sides=2), 0.0)
    return own.moved(scenario, own.center, list(benefits - benefits.max() / 2))


def possible(protocol: Protocol, scenario: Scenario, held: str) -> Scenario:
    """With no composite's hazard below its component's. The hazard ratios and `held` stay."""
    for composite, component in composites.inclusions(protocol).items():
        truths = {name: truth_of(protocol, scenario, name) for name in (composite, component)}
        if (gap := least_gaps(protocol, scenario, truths, composite, component).min()) < 0:
            name, sign = (component, -1) if composite == held else (composite, 1)
            space = NullSpace(protocol, name)
            levels = space.builder.levels(truths[name]) + sign * (HAZARD_ROOM - gap)
            scenario = space.at_levels(scenario, levels)
    return scenario


def _falsifying(claim: Criterion) -> list[Rules]:
    """The least sets of rules whose nulls make a claim false."""
    if not isinstance(claim, Combined):
        assert isinstance(claim, MarginRule)
        return [(claim,)]
    each = [_falsifying(part) for part in claim.parts]
    if isinstance(claim, AllOf):
        return [rules for part in each for rules in part]
    return [sum(choice, ()) for choice in product(*each)]


def surrogates(protocol: Protocol) -> dict[str, str]:
    """The early endpoints and visits that nothing tests, each with the endpoint that it informs."""
    tested = set(protocol.decisions.read_by(Superiority))
    early = (
        each for each in protocol.endpoints or () if each.name not in tested | {*protocol.tests}
    )
    return {each.name: each.final for each in early if each.final}


def _read_by(rules: Sequence[Any]) -> list[str]:
    return list(dict.fromkeys(rule.reads_endpoint for rule in rules))


@dataclass(frozen=True)
class _Configurations:
    """Which endpoints are null together, and what the others are."""

    protocol: Protocol

    @cached_property
    def claim(self) -> Criterion:
        stated = self.protocol.decisions.criterion(Superiority)
        return stated or on_endpoints(Superiority(0.5), self.protocol.roles)

    @cached_property
    def claimed(self) -> list[str]:
        return _read_by(rules_in(self.claim))

    @cached_property
    def tests(self) -> Rules:
        return tuple(test for name, test in self.protocol.tests.items() if name not in self.claimed)

    @cached_property
    def steering(self) -> list[str]:
        """Those by which participants are allocated, or arms selected."""
        protocol, selection = self.protocol, self.protocol.decisions.selection
        followed = [protocol.allocation_endpoint] if protocol.allocation.adaptive else []
        return followed + ([selection.reads_endpoint] if selection else [])

    @cached_property
    def read(self) -> list[str]:
        """In the protocol's order."""
        names = {
            *self.claimed,
            *self.steering,
            *_read_by([*self.protocol.decisions.rules, *self.tests]),
        }
        return [
            n for n in self.protocol.endpoint_names if n in names - surrogates(self.protocol).keys()
        ]

    @cached_property
    def favored(self) -> list[list[int]]:
        """The arms that are better together. One arm alone can be best, or draw the allocation."""
        protocol = self.protocol
        arms = [k for k in range(len(protocol.arms)) if k != protocol.model.base_arm]
        alone = [[arm] for arm in NullSpace(protocol).distinct_arms]
        if not protocol.against_control:
            return alone
        return [arms, *alone] if set(self.steering) - set(self.claimed[:1]) else [arms]

    def spaces(self, with_true_claims: bool) -> Iterator[JointNullSpace]:
        sets, early = _falsifying(self.claim), surrogates(self.protocol)
        for arms, rules in product(self.favored, sets):
            nulls, is_wide = _read_by(rules), arms is self.favored[0]
            far = self._better([name for name in self.read if name not in nulls], arms, FAR_APART)
            misleading = self._better([name for name in early if name not in far], arms, MISLEADING)
            for endpoint, better in product(nulls, (far, far | misleading)):
                yield self._space(endpoint, rules, better, is_wide)
            untested = {n: each for n, each in far.items() if n not in _read_by(self.tests)}
            yield self._space(nulls[0], rules, untested, is_wide)
        every = tuple(dict.fromkeys(rule for rules in sets for rule in rules))
        yield self._space(self.claimed[0], every, {})
        if self.protocol.against_control and len(self.favored[0]) > 1 and len(self.claimed) > 1:
            yield self._each_arm_its_own_null(sets, every)
        if with_true_claims:
            yield from self._nulls_of_the_testing_order()

    def _each_arm_its_own_null(self, sets: Sequence[Rules], every: Rules) -> JointNullSpace:
        """The arms' errors are then less correlated than through a common control."""
        nulls, better = dict(zip(self.favored[0], cycle(map(_read_by, sets)))), dict[str, Any]()
        for name in self.read:
            if arms := [arm for arm, own in nulls.items() if name not in own]:
                better |= self._better([name], arms, FAR_APART)
        return self._space(_read_by(sets[0])[0], every, better)

    def _nulls_of_the_testing_order(self) -> Iterator[JointNullSpace]:
        """A claim that is far from its null would stop the trial before they had spent much."""
        arms, tested = self.favored[0], _read_by(self.tests)
        claims = self._better(self.claimed, arms, APART)
        for null in (*([name] for name in tested), *([tested] if tested else [])):
            far = self._better([name for name in self.read if name not in null], arms, FAR_APART)
            yield self._space(null[0], (), far | claims)

    def _better(self, names: Sequence[str], arms: Sequence[int], errors: float) -> dict[str, Any]:
        """On these endpoints, and on the early ones that inform them."""
        early = [name for name, final in surrogates(self.protocol).items() if final in names]
        each = tuple(errors if arm in arms else 0.0 for arm in range(len(self.protocol.arms)))
        return dict.fromkeys([*names, *early], each)

    def _space(
        self, endpoint: str, rules: Rules, better: Benefits, is_wide: bool = False
    ) -> JointNullSpace:
        linked = {*self.claimed, *_read_by(self.tests), *self.steering, *surrogates(self.protocol)}
        return JointNullSpace(
            self.protocol, endpoint, rules, self.tests, better, frozenset(linked), None, is_wide
        )
