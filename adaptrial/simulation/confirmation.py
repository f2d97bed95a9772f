"""The power of the reported test, and the wins that it does not confirm.

Analyzing a trial costs far more than simulating it. So this is measured on few trials, drawn from
the simulation's seed when a result is first read, and only as a difference from the stopping rule.
"""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from adaptrial.base.arrays import Mask, some
from adaptrial.base.prose import counted
from adaptrial.decisions import GroupSequential, Superiority
from adaptrial.engine.estimation.confirmation import confirmed_claims
from adaptrial.engine.sampling.setup import SimulationSetup
from adaptrial.protocol import Analysis, Protocol
from adaptrial.protocol.endpoints.primary_path import claims_by_multiple_test
from adaptrial.simulation.batch import TrialBatch, batch_size
from adaptrial.simulation.characteristics.metrics import Metric, mean, proportion

if TYPE_CHECKING:
    from adaptrial.simulation.workers import ScenarioRun

TRIALS, FEWER_TRIALS = 1000, 250  # where outcomes are drawn as sums, and where one by one
REPORTED_METRICS = ("power_reported", "share_unconfirmed")
UNKNOWN, NOTHING = Metric(math.nan, math.nan), Metric(0.0, 0.0)


@dataclass(frozen=True)
class Confirmation:
    """By default nothing is known. Each gain is the reported test's power less the rule's."""

    trials: int = 0
    gain: Metric = UNKNOWN  # for an arm that truly is superior
    gain_for_any: Metric = UNKNOWN
    unconfirmed: Metric = UNKNOWN  # of the wins, those with a winner that the test does not show

    @classmethod
    def measured(cls, setup: SimulationSetup, name: str, seed: int, trials: int) -> "Confirmation":
        size, parts = min(batch_size(setup), trials), []
        claimed = setup.protocol.decisions.read_by(Superiority)
        for number, first in enumerate(range(0, trials, size)):
            records, inputs = TrialBatch(setup, name, seed, number, size).followed()
            wanted = slice(min(size, trials - first))
            shown = confirmed_claims(setup.protocol, inputs.by_endpoint(wanted, claimed))
            parts.append([records.superior[wanted], shown, records.deserving[wanted]])
        won, shown, deserving = np.concatenate(parts, axis=1)
        wins, unconfirmed = int(some(won).sum()), int(some(won & ~shown).sum())
        return cls(
            trials,
            _difference(some(shown & deserving), some(won & deserving)),
            _difference(some(shown), some(won)),
            proportion(unconfirmed, wins) if wins else UNKNOWN,
        )

    @property
    def is_by_construction(self) -> bool:
        return self == BY_CONSTRUCTION

    def power(self, of_rule: Metric, is_assurance: bool = False) -> Metric:
        gain = self.gain_for_any if is_assurance else self.gain
        value = float(np.clip(of_rule.value + gain.value, 0, 1))
        return Metric(value, math.hypot(of_rule.mcse, gain.mcse))

    def describe(self) -> str:
        if self.is_by_construction:
            return "The reported test is the stopping rule's own, so it confirms every win."
        return (
            "The reported test is that of the primary analysis. It was set beside the stopping "
            f"rule in {counted(self.trials, 'trial')}."
        )

    def metrics(self, of_rule: Metric) -> dict[str, Metric]:
        if math.isnan(self.gain.value):
            return {}
        return dict(zip(REPORTED_METRICS, (self.power(of_rule), self.unconfirmed), strict=True))


BY_CONSTRUCTION = Confirmation(0, NOTHING, NOTHING, NOTHING)


def _difference(one: Mask, other: Mask) -> Metric:
    """Where they never differed, the error is about what one such trial would have given."""
    found = mean(one.astype(float) - other)
    return Metric(found.value, float(np.fmax(found.mcse, 1 / len(one))))


def always_agrees(protocol: Protocol) -> bool:
    """Whether the reported p-value is that of the stopping rule, on the same data and level."""
    rule, plan = protocol.decisions.superiority, protocol.analysis
    if not isinstance(rule, GroupSequential) or rule.statistic == "classical":
        return False
    if claims_by_multiple_test(protocol):
        return True
    is_usual = (plan.primary, plan.multiplicity) == (Analysis().primary, Analysis().multiplicity)
    views = map(protocol.for_endpoint, protocol.decisions.read_by(Superiority))
    has_overrun = protocol.schedule.has_decision_delay or any(view.schedule.wait for view in views)
    is_at_level = math.isclose(rule.one_sided_alpha, (1 - plan.level) / 2)
    has_same_data = protocol.decisions.closed_test or not (has_overrun or protocol.has_own_size)
    return is_usual and is_at_level and bool(has_same_data)


def confirmation_of(
    run: "ScenarioRun", setup: SimulationSetup, name: str, seed: int, trials: int | None = None
) -> Confirmation:
    """The run keeps it, so that all who show that run show one figure."""
    if run.confirmation is None:
        run.confirmation = _found(run, setup, name, seed, trials)
    return run.confirmation


def _found(
    run: "ScenarioRun", setup: SimulationSetup, name: str, seed: int, trials: int | None
) -> Confirmation:
    protocol = setup.protocol
    if trials == 0 or not (protocol.claims_superiority and run.records.deserving.any()):
        return Confirmation()
    if trials is None and always_agrees(protocol):
        return BY_CONSTRUCTION
    lacks_function = protocol.user_function is not None and not protocol.user_function.function
    if lacks_function or (trials is None and setup.inference.method in ("nuts", "bootstrap")):
        return Confirmation()
    usual = FEWER_TRIALS if setup.is_costly else TRIALS
    return Confirmation.measured(setup, name, seed, min(trials or usual, run.done))
