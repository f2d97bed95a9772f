"""The further simulations that evaluate a design.

They are sized by counting their work and never by a clock, so they repeat.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass

from adaptrial.decisions import GroupSequential
from adaptrial.engine.sampling.setup import SimulationSetup
from adaptrial.estimators import BiasCorrected
from adaptrial.protocol import Protocol
from adaptrial.simulation.evaluation.examples import example_trials
from adaptrial.simulation.evaluation.fixed import fixed_design, threshold_for
from adaptrial.simulation.evaluation.result import Claim, DesignEvaluation
from adaptrial.simulation.result import Simulation
from adaptrial.simulation.runner import simulate
from adaptrial.simulation.workers import ScenarioRun

# The most trials of each scenario: where outcomes are drawn as sums, and where one by one.
FIXED_TRIALS, ANALYZED_TRIALS = (20_000, 1000), (2500, 250)
RESIMULATION_BUDGET, FEWEST_RESIMULATED = 4500, 40  # trials × events × targets; trials
FEWEST_FALSE_CLAIMS = 10  # in a simulation, for its type I error to be worth matching
MANY_CONTRASTS = 6  # where each is fitted by itself, half as many trials are analyzed


def evaluate(own: Simulation, better: Mapping[str, ScenarioRun] = {}) -> DesignEvaluation:
    """The `better` runs of some scenarios, which studies have made, stand in for its own."""
    simulation = own.with_runs(better) if better else own
    runs, claim = _Runs(own, simulation), Claim.of(simulation.protocol)
    powers, errors = simulation.metric(claim.power), simulation.metric(claim.error)
    doubtful = {name for name, error in errors.items() if math.isnan(error)}
    nulls = tuple(name for name in simulation.scenarios if name not in {*powers, *doubtful})
    matched_on = runs.null_to_match(nulls)
    fixed = runs.fixed(matched_on)
    for design in filter(None, (simulation, fixed)):
        for name in design.scenarios:
            design.confirmation(name)  # now, so that reading the result draws no trial
    return DesignEvaluation(
        simulation=simulation,
        claim=claim,
        nulls=nulls,
        fixed=fixed,
        matched_on=matched_on,
        accuracy=runs.accuracy(has_fixed=fixed is not None),
        fixed_accuracy=fixed and runs.analyzed(fixed.protocol, ["primary"]),
        _examples=example_trials(own, nulls),
    )


@dataclass(frozen=True)
class _Runs:
    simulation: Simulation
    best: Simulation  # with the runs whose metrics are shown

    def null_to_match(self, nulls: tuple[str, ...]) -> str | None:
        """The null scenario whose type I error the fixed design is given."""
        worst = max(nulls, key=self._alpha, default=None)
        is_known = worst and self._alpha(worst) * self.best.trials_of(worst) >= FEWEST_FALSE_CLAIMS
        decisions = self.simulation.protocol.decisions
        is_tested = isinstance(decisions.superiority, GroupSequential)
        has_threshold = decisions.has_plain_superiority and not is_tested
        return worst if is_known and self._is_quick and has_threshold else None

    def fixed(self, null: str | None) -> Simulation | None:
        """None if the design is that simple already, or its posteriors are sampled."""
        simulation, protocol = self.simulation, self.simulation.protocol
        is_simple = len(protocol.schedule.looks) == 1 and not protocol.allocation.adaptive
        if is_simple or not self._is_quick:
            return None
        fixed = fixed_design(protocol)
        trials = FIXED_TRIALS[self._setup.is_costly]
        if null:
            scenario, alpha = {null: simulation.scenarios[null]}, self._alpha(null)
            threshold = threshold_for(fixed, scenario, alpha, trials, simulation.seed)
            fixed = fixed_design(protocol, threshold)
        return self._simulate(fixed, trials, [])

    def accuracy(self, has_fixed: bool) -> Simulation | None:
        """A simulation with estimators. Where it is costly, the bias correction is left out."""
        simulation, protocol = self.simulation, self.simulation.protocol
        if simulation.estimators:
            return simulation
        if not self._is_quick:
            return None
        targets = len(protocol.arms) + len(protocol.contrasts)
        work = len(self._setup.events) * targets * len(simulation.scenarios)
        count = RESIMULATION_BUDGET // work
        is_costly = self._setup.is_costly or count < FEWEST_RESIMULATED
        is_corrected = protocol.analysis.estimator() is BiasCorrected and has_fixed
        is_corrected &= protocol.can_bootstrap
        methods = ["concurrent_ipw" if is_corrected and is_costly else "primary", "sample_mean"]
        return self.analyzed(protocol, methods, max(count, 1))

    def analyzed(self, protocol: Protocol, methods: list[str], resimulate: int = 1) -> Simulation:
        trials = ANALYZED_TRIALS[self._setup.is_costly]
        if self._setup.is_costly and len(self.simulation.protocol.contrasts) > MANY_CONTRASTS:
            trials //= 2
        return self._simulate(protocol, trials, methods, resimulate)

    @property
    def _setup(self) -> SimulationSetup:
        return next(iter(self.simulation.setups.values()))

    @property
    def _is_quick(self) -> bool:
        return self.simulation.approximation not in ("nuts", "bootstrap")

    def _alpha(self, name: str) -> float:
        value = self.best.metric("p_false_superiority")[name]
        return 0.0 if math.isnan(value) else value

    def _simulate(
        self, protocol: Protocol, most: int, methods: list[str], resimulate: int = 1
    ) -> Simulation:
        simulation = self.simulation
        return simulate(
            protocol,
            simulation.scenarios,
            trials=min(simulation.trials, most),
            seed=simulation.seed,
            estimators=methods,
            resimulate=resimulate,
            confirm=0 if methods else simulation.recipe.given["confirm"],
            approximation=simulation.recipe.given["approximation"],
            progress=False,
        )
