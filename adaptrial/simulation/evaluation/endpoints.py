"""What the scenarios suppose of each endpoint, and what the simulated trials observed of it."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd

from adaptrial.base.arrays import Floats
from adaptrial.models.by_endpoint import PRIMARY_ENDPOINT
from adaptrial.protocol import Protocol, Scenario
from adaptrial.protocol.endpoints import visits
from adaptrial.protocol.scenarios.correlation import Copula
from adaptrial.simulation.evaluation.priors import induced_priors, prior_sizes
from adaptrial.simulation.result import Simulation


@dataclass(frozen=True, repr=False, eq=False)
class EndpointEvaluation:
    """One endpoint's part of a `DesignEvaluation`, whose tables of the same names these are."""

    _simulation: Simulation
    name: str

    @property
    def protocol(self) -> Protocol:
        """The trial's as this endpoint sees it."""
        return self._simulation.protocol.for_endpoint(self.name)

    @property
    def scenarios(self) -> dict[str, Scenario]:
        """What each states of this endpoint. The primary one's have the whole trial's too."""
        found = _completed(self._simulation)
        if self.name == PRIMARY_ENDPOINT:
            return {n: s.with_unchecked(endpoints=None, correlation=None) for n, s in found.items()}
        return {name: (each.endpoints or {})[self.name] for name, each in found.items()}

    @property
    def truths(self) -> pd.DataFrame:
        rows = [
            (name, *pair)
            for name, each in self.scenarios.items()
            for pair in self._truths(name, each)
        ]
        return pd.DataFrame(rows, columns=["scenario", "arm", "truth"])

    @property
    def conditions(self) -> dict[str, list[str]]:
        setups = self._simulation.setups
        return {
            name: scenario.conditions(setups[name].by_endpoint[self.name].truth)
            for name, scenario in self.scenarios.items()
        }

    @property
    def outcome_sd(self) -> float | None:
        sd = next(iter(self._simulation.setups.values())).by_endpoint[self.name].truth.sd
        if sd is None or self.protocol.outcome.has_range:
            return None
        return float(np.mean(sd))

    def priors(self) -> pd.DataFrame:
        return prior_sizes(self.protocol, self.outcome_sd)

    def induced_priors(self) -> tuple[pd.DataFrame, dict[str, Floats]]:
        return induced_priors(self.protocol)

    def _truths(self, name: str, scenario: Scenario) -> list[tuple[str, str]]:
        truth = self._simulation.setups[name].by_endpoint[self.name].truth
        if values := self.protocol.model.structure.true_regime_values(truth):
            return [(regime, f"{value:.4g}") for regime, value in values.items()]
        given = scenario.by_arm()
        return [(arm, given.get(arm, "in between")) for arm in self.protocol.arm_names]


def _completed(simulation: Simulation) -> dict[str, Scenario]:
    scenarios = simulation.scenarios.items()
    return {name: visits.completed(simulation.protocol, each) for name, each in scenarios}


def correlations(simulation: Simulation) -> pd.DataFrame:
    rows = _correlations(simulation)
    return pd.DataFrame(rows, columns=["scenario", "endpoint", "other", "correlation"])


def _correlations(simulation: Simulation) -> Iterator[tuple[str, str, str, float]]:
    names = simulation.protocol.endpoint_names
    for name, scenario in _completed(simulation).items():
        matrix = Copula.of(simulation.protocol, scenario).among(names)
        for first, second in combinations(range(len(names)), 2):
            yield name, names[first], names[second], float(matrix[first, second])
