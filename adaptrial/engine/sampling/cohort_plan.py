"""Where a summed simulation cuts its participants into cohorts, each with one truth."""

import math
from dataclasses import replace
from functools import reduce
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from adaptrial.base.arrays import Floats, Integers
from adaptrial.models.by_endpoint import PRIMARY_ENDPOINT, ByEndpoint
from adaptrial.models.outcome import SummedOutcome
from adaptrial.models.truth.patterns import conditional_rates, pattern_probabilities
from adaptrial.models.truth.scenario import Truth

if TYPE_CHECKING:
    from adaptrial.engine.sampling.setup import SimulationSetup

# A cohort is drawn at the truth of its midpoint. Drift within it is held to this many standard
# deviations of an outcome, which leaves the variance of its total right to 1 part in 5,000.
DRIFT_PER_COHORT = 0.05
MOST_DRIFT_STEPS = 1000
SKEWED_COHORT = 200  # skewed outcomes are drawn one by one, so cohorts are kept about this small


class PlannedCohort(NamedTuple):
    size: int
    known_at: int  # the event that sees its outcomes
    truth: Truth


Plan = list[list[PlannedCohort]]  # those that enter before each event takes effect


def plans(setup: "SimulationSetup") -> ByEndpoint[Plan]:
    """All endpoints have the same cohorts, but see their outcomes at their own times."""
    setups, randomized = setup.by_endpoint, np.array([each.randomized for each in setup.events])
    ends = np.array([each.in_effect_from for each in setup.events])
    known = {name: _outcomes_known(setup, name) for name in setups}
    cuts = reduce(np.union1d, [randomized, ends, *known.values(), *map(_changes, setups.values())])
    cuts = np.r_[setup.already, cuts[(cuts > setup.already) & (cuts <= ends[-1])]]
    return ByEndpoint({name: _plan(each, cuts, ends, known[name]) for name, each in setups.items()})


def pattern_rates(setup: "SimulationSetup") -> list[list[list[Floats]]]:
    """For each cohort of each event, the `conditional_rates` of binary endpoints by arm."""
    by_endpoint, found = setup.cohorts_by_endpoint, dict[bytes, list[Floats]]()
    correlation = setup.copula.among(list(by_endpoint))

    def of_cohort(*each: PlannedCohort) -> list[Floats]:
        means = np.column_stack([cohort.truth.mean for cohort in each])
        if (key := means.tobytes()) not in found:
            found[key] = conditional_rates(pattern_probabilities(means, correlation))
        return found[key]

    return [list(map(of_cohort, *event)) for event in zip(*by_endpoint.values(), strict=True)]


def _outcomes_known(setup: "SimulationSetup", endpoint: str) -> Integers:
    """By each event."""
    randomized, outcomes = np.array([event[:2] for event in setup.events]).T
    if endpoint == PRIMARY_ENDPOINT:
        return outcomes
    lead = setup.protocol.schedule.lag - setup.further[endpoint].protocol.schedule.lag
    known = (np.array([setup.moment_of(event) for event in setup.events]) + lead).clip(
        0, randomized
    )
    if endpoint in setup.awaited_endpoints:
        known[-1] = randomized[-1]
    return known


def _changes(setup: "SimulationSetup") -> Integers:
    """The places at which an endpoint's truth moves on."""
    size, truth = setup.protocol.schedule.size, setup.truth
    steps = max(_drift_steps(setup), size // SKEWED_COHORT if truth.skew else 1)
    places = np.linspace(0, size, steps + 1).astype(int)
    return np.union1d(places, truth.time_varying.starts) if truth.time_varying else places


def _drift_steps(setup: "SimulationSetup") -> int:
    outcome = setup.protocol.outcome
    assert isinstance(outcome, SummedOutcome)
    if not setup.drift:
        return 1
    steps = abs(setup.drift) / (DRIFT_PER_COHORT * outcome.outcome_sd(setup.truth).min())
    steps = {"step": 2, "seasonal": 8 * steps}.get(setup.drift_shape, steps)
    return math.ceil(min(steps, MOST_DRIFT_STEPS))


def _plan(
    setup: "SimulationSetup", cuts: Integers, randomized: Integers, outcomes: Integers
) -> Plan:
    truth, bounds = setup.truth, setup.protocol.outcome.bounds
    entered, known = np.searchsorted(randomized, cuts[1:]), np.searchsorted(outcomes, cuts[1:])
    shifts = setup.shift((cuts[:-1] + cuts[1:] - 1) / 2)
    plan: Plan = [[] for _ in randomized]
    for first, count, event, known_at, shift in zip(
        cuts[:-1], np.diff(cuts), entered, known, shifts, strict=True
    ):
        own = replace(truth, mean=np.clip(truth.mean + shift, *bounds)) if shift else truth
        own = replace(truth, mean=truth.time_varying.at(first)) if truth.time_varying else own
        plan[event].append(PlannedCohort(int(count), int(known_at), own))
    return plan
