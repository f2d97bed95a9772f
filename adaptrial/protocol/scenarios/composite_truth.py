"""Whether a scenario's hazards are possible where one endpoint includes another's event."""

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from adaptrial.base.arrays import Floats
from adaptrial.base.errors import ProtocolError
from adaptrial.models.by_endpoint import PRIMARY_ENDPOINT, ByEndpoint
from adaptrial.models.truth.covariates import Covariate
from adaptrial.models.truth.survival import SurvivalTruth
from adaptrial.protocol.endpoints import composites
from adaptrial.protocol.scenarios.correlation import Copula
from adaptrial.protocol.scenarios.scenario import Scenario

if TYPE_CHECKING:
    from adaptrial.protocol.protocol import Protocol

REACH = 4.5  # standard deviations of normal covariates, beyond which lie 3 participants in 10^6


def check_sources(protocol: "Protocol", scenario: Scenario) -> None:
    for pair in composites.inclusions(protocol).items():
        for name in pair:
            for source in ("prior", "resample", "generator"):
                if getattr(scenario.for_endpoint(name), source):
                    problem = "is not supported where {} includes {}. Remove it.".format(*pair)
                    raise ProtocolError(_field(name, source), problem)


def check(
    protocol: "Protocol", scenario: Scenario, truths: ByEndpoint[Any], copula: Copula
) -> None:
    for composite, component in composites.inclusions(protocol).items():
        because = f"as {composite} includes {component}"
        if copula.between(composite, component) < 0:
            raise ProtocolError("correlation", f"must be 0 or more for that pair, {because}.")
        if truths[composite].shape != truths[component].shape:
            problem = f"must be the same for both, {because}, or their hazards would cross."
            raise ProtocolError(_field(composite, "shape"), problem)
        stated = _stated_gaps(truths[composite], truths[component])
        least = least_gaps(protocol, scenario, truths, composite, component)
        for gaps, when, remedy in (
            (stated, "at all times", "Give it a shorter median, or bring the hazard ratios closer"),
            (least, "for everyone", "Give the two more alike covariate effects and drift"),
        ):
            if gaps.min() < -1e-9:
                problem = (
                    f"its hazard must be at least that of {component} {when}, {because}. On "
                    f"{protocol.arm_names[gaps.argmin()]} it falls to {math.exp(gaps.min()):.3g} "
                    f"times that. {remedy}."
                )
                raise ProtocolError(_field(composite, "truth"), problem)


def least_gaps(
    protocol: "Protocol", scenario: Scenario, truths: Mapping[str, Any], *pair: str
) -> Floats:
    """By arm, the least that a composite's log hazard exceeds its component's, for anyone."""
    stated = _stated_gaps(*(truths[name] for name in pair))
    drift = _drift_gap(*map(scenario.for_endpoint, pair))
    return stated + _covariate_gaps(protocol, truths, *pair) - drift


def _field(endpoint: str, field: str) -> str:
    return field if endpoint == PRIMARY_ENDPOINT else f"endpoints.{endpoint}.{field}"


def _stated_gaps(composite: SurvivalTruth, component: SurvivalTruth) -> Floats:
    """By arm, the least that one log hazard exceeds the other at any time."""
    starts = np.union1d(composite.steps.starts, component.steps.starts)
    own, other = (
        truth.level[:, None] + np.log(truth.steps.multipliers[:, truth.steps.piece(starts)])
        for truth in (composite, component)
    )
    return (own - other).min(axis=1)


def _covariate_gaps(protocol: "Protocol", truths: Mapping[str, Any], *pair: str) -> Floats:
    """By arm, the least that the covariates add to that."""
    arms, gaps = protocol.arm_names, np.zeros(len(protocol.arms))
    for sign, name in zip((1, -1), pair, strict=True):
        if truths[name].covariate_distribution.has_interactions:
            gaps += sign * protocol.outcomes[name].interaction_offsets(truths[name], arms)
    own, other = (truths[name].covariate_distribution.covariates for name in pair)
    for place, arm in enumerate(arms):
        gaps[place] += _least_difference([(own[n].on(arm), other[n].on(arm)) for n in own])
    return gaps


def _least_difference(pairs: list[tuple[Covariate, Covariate]]) -> float:
    least = variance = 0.0
    for own, other in pairs:
        effects, probabilities = own.points
        difference = effects - other.points[0]
        if own.levels:
            least += difference.min()
        else:
            variance += probabilities @ difference**2
    return least - REACH * math.sqrt(variance)


def _drift_gap(own: Scenario, other: Scenario) -> float:
    """The most that their drifts can take from it."""
    if (own.drift_shape or "linear") == (other.drift_shape or "linear"):
        return abs(own.drift - other.drift) / 2
    return (abs(own.drift) + abs(other.drift)) / 2
