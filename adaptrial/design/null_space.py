"""Scenarios in which a claim of superiority can be false: over the nuisance, and in part."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from adaptrial.base.arrays import Floats
from adaptrial.base.errors import InputError, ProtocolError
from adaptrial.base.prose import listing
from adaptrial.decisions import Harm, Superiority
from adaptrial.decisions.rule import MarginRule
from adaptrial.design.endpoint_scenarios import stated_for, with_fields
from adaptrial.models import Outcome
from adaptrial.models.by_endpoint import PRIMARY_ENDPOINT
from adaptrial.models.outcome.scenarios import ScenarioBuilder
from adaptrial.models.truth.scenario import Truth
from adaptrial.protocol import Protocol, Scenario
from adaptrial.protocol.endpoints import visits
from adaptrial.protocol.scenarios.joint_truth import truth_of
from adaptrial.simulation.characteristics.claims import (
    contrast_modifiers,
    true_leads,
    truly_superior,
)

APART = 3.0  # standard errors of a contrast, between a better or worse arm and the others
FAR_APART = 15.0  # and between two equal arms and those that the first look already rules out
POINTS, FEW_POINTS, MOST_POINTS = 7, 3, 40
ALL_EQUAL = "all at the null"
_UNSTEADY = ("drift_shape", "prior", "resample", "generator", "changes", "paths")


class NullScenario(NamedTuple):
    pattern: str
    nuisance: float  # the control's mean; for a time to an event its median
    scenario: Scenario
    level: float = math.nan  # and benefits, from which `NullSpace.at` made it
    benefits: tuple[float, ...] = ()
    space: "NullSpace | None" = None

    @property
    def name(self) -> str:
        return f"{self.nuisance:.4g}, {self.pattern}"

    @property
    def labeled_pattern(self) -> str:
        """For a reader. A label is no part of the design, so it stays out of the `name`."""
        return self.space.with_labels(self.pattern) if self.space else self.pattern

    @property
    def endpoint(self) -> str:
        """That whose `nuisance` it states."""
        return self.space.endpoint if self.space else PRIMARY_ENDPOINT


def without_non_binding_rules(protocol: Protocol) -> Protocol:
    """A rule that does not bind may be overruled, so it must not be what controls the error."""
    non_binding = {rule.name: None for rule in protocol.decisions.loose_rules}
    return protocol.replace(decisions=protocol.decisions.replace(**non_binding))


def non_binding_rules(protocol: Protocol) -> str:
    """In words, such as "futility or harm"."""
    kinds = ("harm" if isinstance(r, Harm) else "futility" for r in protocol.decisions.loose_rules)
    return listing(sorted(set(kinds)), "or") or "futility"


def least_favorable(protocol: Protocol) -> list[Protocol]:
    """The ways to treat non-binding rules, of which one gives the largest type I error.

    Ignoring them usually does. But following them leaves vacancies, for more arms to be tested.
    """
    has_vacancies = any(arm.opens_at == "vacancy" for arm in protocol.arms)
    if has_vacancies and protocol.decisions.loose_rules:
        return [without_non_binding_rules(protocol), protocol]
    return [without_non_binding_rules(protocol)]


def is_alternative(protocol: Protocol, scenario: Scenario) -> bool:
    if truly_superior(protocol, protocol.truths(scenario)).any():
        return True
    claimed = protocol.decisions.read_by(Superiority)
    stated = visits.completed(protocol, scenario)
    return any(stated_for(stated, name).prior for name in claimed or [PRIMARY_ENDPOINT])


def scenario_builder(protocol: Protocol) -> ScenarioBuilder[Any, Any]:
    outcome = protocol.outcome
    return outcome.scenario_builder(outcome, protocol.arm_names, protocol.model.base_arm)


@dataclass(frozen=True, eq=False)
class NullSpace:
    """One endpoint's truths, by their levels on its axis. All else is as in the first scenario."""

    protocol: Protocol
    endpoint: str = PRIMARY_ENDPOINT

    @property
    def view(self) -> Protocol:
        return self.protocol.for_endpoint(self.endpoint)

    @property
    def outcome(self) -> Outcome:
        return self.view.outcome

    @property
    def rules(self) -> Sequence[MarginRule]:
        """Those whose nulls are to hold."""
        parts = self.protocol.decisions.parts(Superiority)
        return [rule for rule in parts if rule.reads_endpoint == self.endpoint]

    @cached_property
    def builder(self) -> ScenarioBuilder[Any, Any]:
        return scenario_builder(self.view)

    @cached_property
    def base(self) -> Scenario:
        protocol = self.protocol
        for scenario in protocol.scenarios.values():
            if not any(each.sequence for each in (scenario, *(scenario.endpoints or {}).values())):
                protocol.truths(scenario)
                return reduce(
                    self._steady, protocol.endpoint_names, visits.completed(protocol, scenario)
                )
        if not protocol.endpoints and (fields := self.builder.default(protocol.model.is_weak)):
            return Scenario(**fields)
        raise ProtocolError(
            "scenarios", "one is needed, to tell what the outcomes are like. Add it."
        )

    def _steady(self, scenario: Scenario, endpoint: str) -> Scenario:
        """With one stated truth, and no interaction under which equal means would be no null."""
        modifiers = contrast_modifiers(self.protocol.for_endpoint(endpoint))
        covariates = {
            name: covariate.replace(interaction=None) if name in modifiers else covariate
            for name, covariate in (stated_for(scenario, endpoint).covariates or {}).items()
        }
        fields = {"drift": 0.0, "covariates": covariates or None, **dict.fromkeys(_UNSTEADY)}
        return with_fields(scenario, endpoint, **fields)

    def truth_in(self, scenario: Scenario) -> Truth:
        return truth_of(self.protocol, scenario, self.endpoint)

    @cached_property
    def truth(self) -> Truth:
        return self.truth_in(self.base)

    @property
    def _reference(self) -> int:
        return self.protocol.model.base_arm

    @property
    def distinct_arms(self) -> list[int]:
        """Apart from the reference. Arms whose settings are alike stand for each other."""
        kinds = {
            arm.replace(name="arm", dose=None): k
            for k, arm in enumerate(self.view.arms)
            if k != self._reference
        }
        return list(kinds.values())

    @property
    def center(self) -> float:
        return self.builder.center(self.truth)

    def error(self, level: float) -> float:
        """Of a contrast at the end, under equal allocation."""
        sd = self.builder.sd(self.truth, level)
        return sd * math.sqrt(2 * len(self.protocol.arms) / self.protocol.schedule.extent)

    def at(self, level: float, benefits: Sequence[float]) -> Scenario:
        return self.moved(self.base, level, benefits)

    def moved(self, scenario: Scenario, level: float, benefits: Sequence[float]) -> Scenario:
        """Each arm is so much better than `level`, on the axis."""
        direction = self.outcome.direction_on(self.outcome.level_scale)
        return self.at_levels(scenario, level + direction * np.array(benefits))

    def at_levels(self, scenario: Scenario, levels: Floats) -> Scenario:
        return with_fields(scenario, self.endpoint, **self.builder.at(self.truth, levels))

    def drift_size(self, scenario: Scenario, sds: float) -> float:
        """So many standard deviations of an outcome, or as much as its means leave room for."""
        truth = self.truth_in(scenario)
        size = self.builder.drift(truth, abs(sds), truth.mean)
        return math.copysign(float(f"{size:.3g}"), sds)

    def with_drift(self, scenario: Scenario, sds: float, shape: str | None = None) -> Scenario:
        drift = self.drift_size(scenario, sds)
        return with_fields(
            scenario, self.endpoint, drift=drift, drift_shape=shape if drift else None
        )

    def drifting(self, null: NullScenario, sds: float) -> NullScenario:
        """With a linear drift of so many standard deviations of an outcome at its level.

        Arms that are not at the null move in from the ends of the range, as far as that needs.
        """
        edge, benefits = self.boundary(null.level) or 0.0, np.array(null.benefits)
        is_held = (benefits == edge) | (benefits == 0)
        drift = self.drift_size(self.at(null.level, list(benefits * is_held)), sds)
        for nearer in np.linspace(1, 0, 21):
            moved = np.where(is_held, benefits, edge + nearer * (benefits - edge))
            scenario = self.moved(null.scenario, null.level, list(moved))
            scenario = with_fields(scenario, self.endpoint, drift=drift)
            with suppress(ProtocolError):
                self.truth_in(scenario)
                break
        word = "rising" if sds > 0 else "falling"
        return NullScenario(f"{null.pattern}, {word} drift", null.nuisance, scenario, space=self)

    def nuisance(self, level: float) -> float:
        return self.builder.nuisance_at(self.truth, level)

    def boundary(self, level: float) -> float | None:
        """The benefit that just fails to pass each margin. None if no truth lies there."""
        edges = [self._boundary_of(rule, level) for rule in self.rules]
        found = [edge for edge in edges if edge is not None]
        return min(found, default=0.0) if found == edges else None

    def required_boundary(self, level: float) -> float:
        if (edge := self.boundary(level)) is None:
            whose = f" of {self.endpoint}" if self.protocol.endpoints else ""
            problem = f"with this control, no truth lies on the margin{whose}. Give another."
            raise ProtocolError("scenarios", problem)
        return edge

    def _boundary_of(self, rule: MarginRule, level: float) -> float | None:
        from scipy.optimize import brentq

        if not (margin := rule.benefit(self.outcome)).size:
            return 0.0
        picked = np.arange(len(self.protocol.arms)) == (self._reference == 0)

        def lead(benefit: float) -> float:
            truth = self.truth_in(self.at(level, list(benefit * picked)))
            return float(true_leads(self.view, truth, margin)[picked, self._reference][0])

        reach = 8.0 if self.outcome.axis else 2 * abs(rule.margin or 0)
        if not lead(-reach) < 0 < lead(reach):
            return None
        return brentq(lead, -reach, reach, xtol=1e-12 * reach) - 1e-8 * reach

    def span(self, between: Any) -> tuple[float, float]:
        """The ends of the nuisance's range, on the axis."""
        if between is None:
            return self.builder.span(self.truth, self.view.model.is_weak)
        levels = self.builder.levels_for(self.truth, np.sort(between))
        if levels is None:
            raise InputError(
                "between: give two of the control's means, or for survival its medians, strictly "
                "inside their range. An ordinal outcome takes none."
            )
        return float(levels.min()), float(levels.max())

    def grid(self, span: tuple[float, float], count: int) -> Floats:
        return np.unique(self.outcome.link.grid(span, count))

    def nulls(self, between: Any, is_costly: bool) -> dict[str, NullScenario]:
        """An informative prior makes the error peak sharply, so it gets a finer grid."""
        span, found = self.span(between), dict[str, NullScenario]()
        coarse = list(self.grid(span, FEW_POINTS if is_costly else POINTS))
        if span[0] <= self.center <= span[1]:
            coarse.append(self.center)
        steps = np.ptp(span) / self.error(float(np.clip(0, *span))) + 1
        count = 0 if self.view.model.is_weak else int(np.clip(steps, POINTS, MOST_POINTS))
        fine = self.grid(span, count)
        for place, level in enumerate([*coarse, *fine]):
            for null in islice(self.nulls_at(level), None if place < len(coarse) else 1):
                found.setdefault(null.name, null)
        if not found:
            raise InputError("between: no truth in this range lies on the margin. Give another.")
        return found

    def central_null(self) -> Scenario:
        """With all arms at the null, and the first scenario's control."""
        self.required_boundary(self.center)
        return next(self.nulls_at(self.center)).scenario

    def with_labels(self, pattern: str) -> str:
        """One of its patterns, with the labels of any endpoints that it names."""
        return pattern

    def nulls_at(self, level: float) -> Iterator[NullScenario]:
        """The first has all arms at the null. There are none if no truth lies on the margin."""
        if (edge := self.boundary(level)) is None:
            return
        nuisance = self.nuisance(level)
        for pattern, benefits in self.patterns(level, edge):
            scenario = self.at(level, benefits)
            yield NullScenario(pattern, nuisance, scenario, level, tuple(benefits), self)

    def patterns(self, level: float, edge: float) -> Iterator[tuple[str, list[float]]]:
        """Each arm's benefit."""
        protocol, reference = self.protocol, self._reference
        most = 3.0 if self.outcome.axis else math.inf
        apart, far = (min(gap * self.error(level), most) for gap in (APART, FAR_APART))

        def benefits(arm: int, own: float, others: float) -> list[float]:
            return [
                0.0 if k == reference else own if k == arm else others
                for k in range(len(protocol.arms))
            ]

        last = max(self.distinct_arms)
        yield ALL_EQUAL, benefits(last, edge, edge if protocol.against_control else 0.0)
        for arm in self.distinct_arms if len(protocol.arms) > 2 else ():
            name = protocol.arm_names[arm]
            versus = "alone" if protocol.against_control else f"and {protocol.arm_names[reference]}"
            alone = f"{name} {versus} at the null"
            yield f"{alone}, the others worse", benefits(arm, edge, min(edge, 0) - apart)
            if not protocol.against_control:
                # Until the others are out of the running, they keep either P(best) from being high.
                yield f"{alone}, the others far worse", benefits(arm, edge, min(edge, 0) - far)
            if protocol.against_control:
                yield f"{alone}, the others better", benefits(arm, edge, edge + apart)
            if protocol.against_control and len(protocol.arms) > 3:
                yield f"{name} better, the others at the null", benefits(arm, edge + apart, edge)
        if protocol.decisions.on_superiority == "replace_control" and len(protocol.arms) > 2:
            yield "all equally better than the control", benefits(last, *[edge + 1.5 * apart] * 2)
