"""Scenarios in which a claim of superiority can be false: over the nuisance, and in part."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from adaptrial.base.arrays import Floats
from adaptrial.base.errors import InputError, ProtocolError
from adaptrial.decisions import Superiority
from adaptrial.models.outcome.scenarios import ScenarioBuilder
from adaptrial.models.truth.scenario import Truth
from adaptrial.protocol import Protocol, Scenario
from adaptrial.simulation.characteristics.claims import (
    contrast_modifiers,
    true_leads,
    truly_superior,
)

APART = 3.0  # standard errors of a contrast, between a better or worse arm and the others
FAR_APART = 15.0  # and between two equal arms and those that the first look already rules out
POINTS, FEW_POINTS, MOST_POINTS = 7, 3, 40
ALL_EQUAL = "all at the null"


class NullScenario(NamedTuple):
    pattern: str
    nuisance: float  # the control's mean; for a time to an event its median
    scenario: Scenario
    level: float = math.nan  # and benefits, from which `NullSpace.at` made it
    benefits: tuple[float, ...] = ()


def without_non_binding_futility(protocol: Protocol) -> Protocol:
    """A rule that does not bind may be overruled, so it must not be what controls the error."""
    non_binding = {rule.name: None for rule in protocol.decisions.loose_rules}
    return protocol.replace(decisions=protocol.decisions.replace(**non_binding))


def least_favorable(protocol: Protocol) -> list[Protocol]:
    """The ways to treat non-binding futility, of which one gives the largest type I error.

    Ignoring it usually does. But following it leaves vacancies, and so lets more arms be tested.
    """
    has_vacancies = any(arm.opens_at == "vacancy" for arm in protocol.arms)
    if has_vacancies and protocol.decisions.loose_rules:
        return [without_non_binding_futility(protocol), protocol]
    return [without_non_binding_futility(protocol)]


def is_alternative(protocol: Protocol, scenario: Scenario) -> bool:
    return bool(scenario.prior or truly_superior(protocol, protocol.truths(scenario)).any())


def scenario_builder(protocol: Protocol) -> ScenarioBuilder[Any, Any]:
    outcome = protocol.outcome
    return outcome.scenario_builder(outcome, protocol.arm_names, protocol.model.base_arm)


@dataclass(frozen=True)
class NullSpace:
    """Truths by their levels on the model's axis. All else is as in the first scenario."""

    protocol: Protocol

    def __post_init__(self) -> None:
        if not self.protocol.decisions.has_plain_superiority:
            raise ProtocolError(
                "decisions.superiority",
                "a search of the nulls is supported only for one rule on the primary endpoint. "
                "Simulate null scenarios of your own.",
            )

    @cached_property
    def builder(self) -> ScenarioBuilder[Any, Any]:
        return scenario_builder(self.protocol)

    @cached_property
    def base(self) -> Scenario:
        protocol = self.protocol
        for scenario in protocol.scenarios.values():
            if not scenario.sequence:
                others = ("drift_shape", "prior", "resample", "generator", "changes", "paths")
                return self._with_stated_contrasts(scenario).replace(
                    drift=0.0, **dict.fromkeys(others)
                )
        if fields := self.builder.default(protocol.model.is_weak):
            return Scenario(**fields)
        raise ProtocolError(
            "scenarios", "one is needed, to tell what the outcomes are like. Add it."
        )

    def _with_stated_contrasts(self, scenario: Scenario) -> Scenario:
        """Without the interactions under which equal means would be no null."""
        modifiers = contrast_modifiers(self.protocol)
        covariates = {
            name: covariate.replace(interaction=None) if name in modifiers else covariate
            for name, covariate in (scenario.covariates or {}).items()
        }
        return scenario.replace(covariates=covariates) if covariates else scenario

    @cached_property
    def truth(self) -> Truth:
        return self.protocol.truth(self.base)

    @property
    def _reference(self) -> int:
        return self.protocol.model.base_arm

    @property
    def center(self) -> float:
        return self.builder.center(self.truth)

    def error(self, level: float) -> float:
        """Of a contrast at the end, under equal allocation."""
        sd = self.builder.sd(self.truth, level)
        return sd * math.sqrt(2 * len(self.protocol.arms) / self.protocol.schedule.extent)

    def at(self, level: float, benefits: Sequence[float]) -> Scenario:
        """Each arm is so much better than `level`, on the axis."""
        outcome = self.protocol.outcome
        levels = level + outcome.direction_on(outcome.level_scale) * np.array(benefits)
        return self.base.replace(**self.builder.at(self.truth, levels))

    def drifting(self, null: NullScenario, sds: float) -> NullScenario:
        """With a linear drift of so many standard deviations of an outcome at its level.

        Arms that are not at the null move in from the ends of the range, as far as that needs.
        """
        protocol, edge = self.protocol, self.boundary(null.level) or 0.0
        benefits = np.array(null.benefits)
        is_held = (benefits == edge) | (benefits == 0)
        held = protocol.truth(self.at(null.level, list(benefits * is_held)))
        size = self.builder.drift(held, abs(sds), held.mean)
        drift, word = math.copysign(float(f"{size:.3g}"), sds), "rising" if sds > 0 else "falling"
        for nearer in np.linspace(1, 0, 21):
            moved = np.where(is_held, benefits, edge + nearer * (benefits - edge))
            scenario = self.at(null.level, list(moved)).replace(drift=drift)
            with suppress(ProtocolError):
                protocol.truth(scenario)
                break
        return NullScenario(f"{null.pattern}, {word} drift", null.nuisance, scenario)

    def nuisance(self, level: float) -> float:
        return self.builder.nuisance_at(self.truth, level)

    def boundary(self, level: float) -> float | None:
        """The benefit that just fails to pass the margin. None if no truth lies there."""
        from scipy.optimize import brentq

        protocol, rule = self.protocol, self.protocol.decisions.rule(Superiority)
        if rule is None or not protocol.superiority_margin:
            return 0.0
        picked = np.arange(len(protocol.arms)) == (self._reference == 0)

        def lead(benefit: float) -> float:
            truth = protocol.truth(self.at(level, list(benefit * picked)))
            return float(true_leads(protocol, truth)[picked, self._reference][0])

        reach = 8.0 if protocol.outcome.axis else 2 * abs(rule.margin or 0)
        if not lead(-reach) < 0 < lead(reach):
            return None
        return brentq(lead, -reach, reach, xtol=1e-12 * reach) - 1e-8 * reach

    def span(self, between: Any) -> tuple[float, float]:
        """The ends of the nuisance's range, on the axis."""
        if between is None:
            return self.builder.span(self.truth, self.protocol.model.is_weak)
        levels = self.builder.levels_for(self.truth, np.sort(between))
        if levels is None:
            raise InputError(
                "between: give two of the control's means, or for survival its medians, strictly "
                "inside their range. An ordinal outcome takes none."
            )
        return float(levels.min()), float(levels.max())

    def grid(self, span: tuple[float, float], count: int) -> Floats:
        return np.unique(self.protocol.outcome.link.grid(span, count))

    def nulls(self, between: Any, is_costly: bool) -> dict[str, NullScenario]:
        """An informative prior makes the error peak sharply, so it gets a finer grid."""
        span, found = self.span(between), dict[str, NullScenario]()
        coarse = list(self.grid(span, FEW_POINTS if is_costly else POINTS))
        if span[0] <= self.center <= span[1]:
            coarse.append(self.center)
        steps = np.ptp(span) / self.error(float(np.clip(0, *span))) + 1
        count = 0 if self.protocol.model.is_weak else int(np.clip(steps, POINTS, MOST_POINTS))
        fine = self.grid(span, count)
        for place, level in enumerate([*coarse, *fine]):
            for null in islice(self.nulls_at(level), None if place < len(coarse) else 1):
                found.setdefault(f"{null.nuisance:.4g}, {null.pattern}", null)
        if not found:
            raise InputError("between: no truth in this range lies on the margin. Give another.")
        return found

    def nulls_at(self, level: float) -> Iterator[NullScenario]:
        """The first has all arms at the null. There are none if no truth lies on the margin."""
        if (edge := self.boundary(level)) is None:
            return
        nuisance = self.nuisance(level)
        for pattern, benefits in self.patterns(level, edge):
            yield NullScenario(pattern, nuisance, self.at(level, benefits), level, tuple(benefits))

    def patterns(self, level: float, edge: float) -> Iterator[tuple[str, list[float]]]:
        """Each arm's benefit. Arms whose settings are alike stand for each other."""
        protocol, reference = self.protocol, self._reference
        most = 3.0 if protocol.outcome.axis else math.inf
        apart, far = (min(gap * self.error(level), most) for gap in (APART, FAR_APART))
        kinds = {
            arm.replace(name="arm", dose=None): k
            for k, arm in enumerate(protocol.arms)
            if k != reference
        }

        def benefits(arm: int, own: float, others: float) -> list[float]:
            return [
                0.0 if k == reference else own if k == arm else others
                for k in range(len(protocol.arms))
            ]

        last = max(kinds.values())
        yield ALL_EQUAL, benefits(last, edge, edge if protocol.against_control else 0.0)
        for arm in kinds.values() if len(protocol.arms) > 2 else ():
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
