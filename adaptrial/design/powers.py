"""The power of a design's stopping rule, beside that of its reported test."""

import math
from dataclasses import dataclass
from functools import cached_property

from adaptrial.base.prose import counted, with_error
from adaptrial.design.endpoint_scenarios import has_design_prior
from adaptrial.design.study import SimulationRunner, power_of
from adaptrial.protocol import Protocol, Scenario
from adaptrial.simulation.characteristics.metrics import Metric
from adaptrial.simulation.confirmation import REPORTED_METRICS, Confirmation, confirmation_of
from adaptrial.simulation.workers import ScenarioRun

COLUMNS = ("power", *REPORTED_METRICS)
NO_POWERS = {key: math.nan for name in COLUMNS for key in (name, f"{name}_mcse")} | {
    "mean_size": math.nan
}


def in_prose(found: Metric) -> str:
    """A simulated probability, for a sentence and not a table's cell."""
    return f"{found.value:g}" if found.value in (0, 1) else with_error(*found)


@dataclass(frozen=True)
class Powers:
    """Under one scenario. With a design prior each is an assurance, for which any claim counts."""

    name: str
    scenario: Scenario
    run: ScenarioRun

    @classmethod
    def measured(
        cls,
        runner: SimulationRunner,
        protocol: Protocol,
        name: str,
        scenario: Scenario,
        trials: int,
    ) -> "Powers":
        """On the trials that `simulate` gives with the study's seed."""
        return cls(name, scenario, runner.runs(protocol, {name: scenario}, trials, "")[name])

    def analyzed(self, runner: SimulationRunner, protocol: Protocol) -> "Powers":
        """With the reported test, which is otherwise left out."""
        setup = runner.setups(protocol, {self.name: self.scenario})[self.name]
        confirmation_of(self.run, setup, self.name, runner.seed)
        return self

    @property
    def measure(self) -> str:
        return "assurance" if has_design_prior(self.scenario) else "power"

    @cached_property
    def rule(self) -> Metric:
        return power_of(self.run.records, self.scenario)

    @property
    def _confirmation(self) -> Confirmation:
        return self.run.confirmation or Confirmation()

    @property
    def reported(self) -> Metric:
        return self._confirmation.power(self.rule, is_assurance=has_design_prior(self.scenario))

    @property
    def unconfirmed(self) -> Metric:
        return self._confirmation.unconfirmed

    @cached_property
    def mean_size(self) -> float:
        return float(self.run.records.size.sum(axis=1).mean())

    def to_row(self) -> dict[str, float]:
        values = (*self.rule, *self.reported, *self.unconfirmed, self.mean_size)
        return dict(zip(NO_POWERS, values, strict=True))

    def headings(self) -> list[str]:
        measure = self.measure.capitalize()
        return [measure, "Of the reported test", "Expected size"]

    def cells(self) -> list[str]:
        return [with_error(*self.rule), with_error(*self.reported), f"{self.mean_size:,.0f}"]

    def about_the_reported_test(self) -> str:
        """Empty if it was not measured."""
        found = self._confirmation
        if found.is_by_construction:
            return found.describe()
        if math.isnan(self.unconfirmed.value):
            return ""
        share = in_prose(self.unconfirmed)
        return (
            f"The reported test, which is the primary analysis's, has {self.measure} "
            f"{in_prose(self.reported)}. Of the wins in {counted(found.trials, 'trial')}, the "
            f"share that it does not confirm is {share}."
        )
