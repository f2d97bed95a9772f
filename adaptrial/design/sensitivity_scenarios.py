"""The standard ways in which a trial can go otherwise than its designers supposed."""

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from adaptrial.base.errors import ProtocolError
from adaptrial.design import time_trends
from adaptrial.design.endpoint_scenarios import with_correlation, with_fields
from adaptrial.design.joint_nulls import (
    MISLEADING,
    STRONG,
    far_better,
    null_spaces,
    possible,
    surrogates,
)
from adaptrial.design.null_space import APART, NullSpace
from adaptrial.models.outcome.scenarios import Misspecification
from adaptrial.protocol import Protocol, Scenario
from adaptrial.protocol.endpoints import composites, visits
from adaptrial.protocol.scenarios.joint_truth import truth_of

DRIFT = 2 * time_trends.DRIFT  # standard deviations of an outcome
LAG, DROPOUT, ADHERENCE, PRIOR_FRACTION = 0.2, (0.05, 0.2), 0.8, 0.1


class SensitivityScenario(NamedTuple):
    name: str
    what: str
    protocol: Protocol
    change: Callable[[Scenario], Scenario]
    reshapes: bool = False  # it changes the family's distribution
    null: Scenario | None = None  # if it is not the usual one, changed

    def applied_to(self, scenario: Scenario) -> Scenario | None:
        """None if the scenario cannot take it, as one with a design prior cannot drift."""
        stated = scenario, *(scenario.endpoints or {}).values()
        if self.reshapes and any(each.resample or each.generator for each in stated):
            return None
        try:
            self.protocol.truths(changed := self.change(visits.completed(self.protocol, scenario)))
        except ProtocolError:
            return None
        return changed


def _with(**fields: Any) -> Callable[[Scenario], Scenario]:
    return lambda scenario: scenario.replace(**fields)


def sensitivity_scenarios(
    null_space: NullSpace, scenarios: list[Scenario]
) -> Iterator[SensitivityScenario]:
    for each in (_drifts, _lag, _dropout, _adherence, _prior, _distributions):
        yield from each(null_space, scenarios)
    if null_space.protocol.endpoints:
        yield from _correlations(null_space.protocol)
        yield from _misleading_surrogate(null_space.protocol, scenarios[0])


def _drifts(null_space: NullSpace, scenarios: list[Scenario]) -> Iterator[SensitivityScenario]:
    protocol = null_space.protocol
    means = np.array([protocol.truth(scenario).mean for scenario in scenarios])
    size = null_space.builder.drift(null_space.truth, DRIFT, means)
    size = float(f"{size:.2g}")
    drifts = {
        "Rising drift": ("linear", size),
        "Falling drift": ("linear", -size),
        "Step": ("step", size),
        "Seasons": ("seasonal", size),
    }
    for name, (shape, drift) in drifts.items() if size else ():
        change = partial(_drifting, protocol, drift, shape)
        yield SensitivityScenario(name, f"{shape}, by {drift:g}", protocol, change)


def _drifting(protocol: Protocol, drift: float, shape: str, scenario: Scenario) -> Scenario:
    """`drift` is the primary endpoint's. The others move by as many standard deviations."""
    for name in protocol.further_views:
        scenario = NullSpace(protocol, name).with_drift(
            scenario, math.copysign(DRIFT, drift), shape
        )
    return scenario.replace(drift=drift, drift_shape=shape)


def _lag(null_space: NullSpace, _: list[Scenario]) -> Iterator[SensitivityScenario]:
    protocol, schedule = null_space.protocol, null_space.protocol.schedule
    if schedule.delay:
        longer = schedule.replace(delay=2 * schedule.delay)
        what = f"a delay of {2 * schedule.delay:g}"
    elif schedule.by != "time":
        lag = max(2 * schedule.lag, math.ceil(LAG * schedule.size))
        longer, what = schedule.replace(lag=lag), f"a lag of {lag:,}"
    else:
        return
    with suppress(ProtocolError):  # the outcome, a re-estimation or a short window may rule it out
        yield SensitivityScenario("Longer lag", what, protocol.replace(schedule=longer), _with())


def _dropout(null_space: NullSpace, _: list[Scenario]) -> Iterator[SensitivityScenario]:
    protocol = null_space.protocol
    reference = protocol.model.base_arm
    lost = np.where(np.arange(len(protocol.arms)) == reference, *DROPOUT)
    planned = null_space.base.arm_values("dropout", protocol.model)
    more = protocol.outcome.follow_up.more_dropout(
        0 * lost if planned is None else planned, lost, null_space.nuisance(null_space.center)
    )
    dropout = dict(zip(protocol.arm_names, more.tolist(), strict=True))
    what = (
        f"{DROPOUT[0]:.0%} on {protocol.arm_names[reference]} and {DROPOUT[1]:.0%} "
        "elsewhere, at random"
    )
    yield SensitivityScenario("Uneven dropout", what, protocol, _with(dropout=dropout))


def _adherence(null_space: NullSpace, _: list[Scenario]) -> Iterator[SensitivityScenario]:
    protocol = null_space.protocol
    what = f"{1 - ADHERENCE:.0%} fare as on {protocol.arm_names[protocol.model.base_arm]}"
    planned = null_space.base.arm_values("adherence", protocol.model)
    proportions = ADHERENCE * (np.ones(len(protocol.arms)) if planned is None else planned)
    if "adherence" not in protocol.model.structure.refused_scenario_fields:
        adherence = dict(zip(protocol.arm_names, proportions.tolist(), strict=True))
        yield SensitivityScenario("Non-adherence", what, protocol, _with(adherence=adherence))


def _prior(null_space: NullSpace, _: list[Scenario]) -> Iterator[SensitivityScenario]:
    """One arm's prior expects a benefit that it does not have under the null."""
    protocol, outcome, level = null_space.protocol, null_space.protocol.outcome, null_space.center
    if protocol.model.user_model or protocol.model.borrows or protocol.model.structure:
        return
    arm = max(k for k in range(len(protocol.arms)) if k != protocol.model.base_arm)
    benefit = outcome.direction_on(outcome.level_scale) * APART * null_space.error(level)
    sd = null_space.error(level) / math.sqrt(2 * PRIOR_FRACTION)
    size = PRIOR_FRACTION * protocol.schedule.size / len(protocol.arms)
    prior = null_space.builder.optimistic_prior(level, benefit, sd, size)
    if prior.is_effect and protocol.model.reference is None:
        return
    arms = [each.replace(prior=prior) if k == arm else each for k, each in enumerate(protocol.arms)]
    what = f"hopeful for {protocol.arm_names[arm]}, worth {PRIOR_FRACTION:.0%} of an arm"
    yield SensitivityScenario("Wrong prior", what, protocol.replace(arms=arms), _with())


def _distributions(
    null_space: NullSpace, scenarios: list[Scenario]
) -> Iterator[SensitivityScenario]:
    """Of each endpoint that is tested, under a null of that endpoint."""
    protocol, spaces = null_space.protocol, {null_space.endpoint: null_space}
    for space in null_spaces(protocol, with_true_claims=True):
        spaces.setdefault(space.endpoint, space)
    for endpoint, space in spaces.items():
        null = scenarios[0] if space is null_space else space.central_null()
        whose = "" if space is null_space else f" of {endpoint}"
        for each in space.builder.misspecifications(space.truth, space.truth_in(null)):
            change = partial(_misspecified, protocol, endpoint, each)
            case = SensitivityScenario(each.name + whose, each.description, protocol, change, True)
            if changed := case.applied_to(null):
                yield case._replace(null=changed)


def _with_nested(protocol: Protocol, endpoint: str) -> set[str]:
    """With those whose hazards must have the same shape."""
    included = composites.inclusions(protocol)
    component = included.get(endpoint, endpoint)
    return {component, *(name for name, own in included.items() if own == component)}


def _misspecified(
    protocol: Protocol, endpoint: str, change: Misspecification, scenario: Scenario
) -> Scenario:
    for name in _with_nested(protocol, endpoint):
        restated = (
            {"truth": change.truth(truth_of(protocol, scenario, name))} if change.truth else {}
        )
        scenario = with_fields(scenario, name, **restated, **change.fields)
    return possible(protocol, scenario, endpoint)


def _correlations(protocol: Protocol) -> Iterator[SensitivityScenario]:
    for name, value in (("No correlation", 0.0), ("Strong correlation", STRONG)):
        change = partial(with_correlation, protocol, correlation=value)
        yield SensitivityScenario(name, f"{value:g} between all endpoints", protocol, change)


def _misleading_surrogate(protocol: Protocol, null: Scenario) -> Iterator[SensitivityScenario]:
    """The early outcomes show a benefit under the null, and none under the alternative."""
    spaces = [NullSpace(protocol, name) for name in surrogates(protocol)]
    errors = MISLEADING * (np.arange(len(protocol.arms)) != protocol.model.base_arm)

    def without_benefit(scenario: Scenario) -> Scenario:
        for space in spaces:
            scenario = space.moved(scenario, space.center, [0.0] * len(errors))
        return scenario

    for space in spaces:
        null = far_better(space, null, errors.tolist())
    if spaces:
        what = "a benefit on early outcomes alone, or on the final one alone"
        yield SensitivityScenario(
            "Misleading surrogate", what, protocol, without_benefit, null=null
        )
