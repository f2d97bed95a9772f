"""What all studies of a design share: a way to run simulations, and a kind of result."""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Annotated, Any, ClassVar

import numpy as np
from pydantic import Field

from adaptrial.base.arrays import Mask, some
from adaptrial.base.display import Result, as_json, versions
from adaptrial.base.document import Heading, Printed, Table
from adaptrial.base.recipe import Recipe
from adaptrial.base.spec import Number, PositiveCount, Probability, inside, parse
from adaptrial.design.endpoint_scenarios import has_design_prior
from adaptrial.engine.sampling.setup import SimulationSetup
from adaptrial.models.inference import read_method
from adaptrial.protocol import Protocol, Scenario
from adaptrial.simulation import Simulation, simulate
from adaptrial.simulation.batch import scenario_setups
from adaptrial.simulation.characteristics.metrics import Metric, estimated_probability
from adaptrial.simulation.characteristics.records import TrialRecords
from adaptrial.simulation.progress import progress_bar
from adaptrial.simulation.runner import read_seed, read_worker_pool
from adaptrial.simulation.workers import ScenarioRun, WorkerPool

if TYPE_CHECKING:
    import pandas as pd

    from adaptrial.simulation.evaluation.result import DesignEvaluation

MOST_TRIALS = 2_000_000  # of one scenario, in one run of a study


@dataclass(frozen=True)
class SimulationRunner:
    """Runs a study's simulations. Each `stage` has random numbers of its own."""

    seed: int
    worker_pool: WorkerPool
    method: str | None
    advance: Callable[[int], None]

    @classmethod
    @contextmanager
    def opened(
        cls,
        title: str,
        seed: int | None,
        workers: int | None,
        executor: Any,
        approximation: str | None,
        progress: bool,
    ) -> Iterator["SimulationRunner"]:
        settings = read_seed(seed), read_worker_pool(workers, executor), read_method(approximation)
        with progress_bar(None, progress, title) as advance:
            yield cls(*settings, advance)

    def setups(
        self, protocol: Protocol, scenarios: Mapping[str, Scenario]
    ) -> dict[str, SimulationSetup]:
        return scenario_setups(protocol, scenarios, self.method)

    def options(self, **own: Any) -> dict[str, Any]:
        """For a study's recipe: its own options, and then those of its simulations."""
        return {**own, "seed": self.seed, "approximation": self.method}

    def run(
        self,
        protocol: Protocol,
        scenarios: Mapping[str, Scenario],
        trials: int | Mapping[str, int],
        stage: str,
    ) -> dict[str, TrialRecords]:
        return {
            name: s.records for name, s in self.runs(protocol, scenarios, trials, stage).items()
        }

    def runs(
        self,
        protocol: Protocol,
        scenarios: Mapping[str, Scenario],
        trials: int | Mapping[str, int],
        stage: str,
    ) -> dict[str, ScenarioRun]:
        counts = trials if isinstance(trials, Mapping) else dict.fromkeys(scenarios, trials)
        runs = {name: ScenarioRun.empty(counts[name], protocol) for name in scenarios}
        entropy = np.random.SeedSequence([self.seed, *stage.encode()]).generate_state(2)
        seed = int.from_bytes(entropy.astype("<u4").tobytes()) if stage else self.seed
        for done in self.worker_pool.run(self.setups(protocol, scenarios), runs, seed, None):
            self.advance(done)
        return runs


def read_alpha(alpha: float) -> float:
    return inside("alpha", parse, Annotated[Probability, Field(ge=0.001, le=0.3)], alpha)


def read_between(between: Any) -> list[float] | None:
    if between is None:
        return None
    ends = between.tolist() if hasattr(between, "tolist") else between
    return list(inside("between", parse, tuple[Number, Number], ends))


def read_effort(trials: int | None, usual: int) -> int:
    kind = Annotated[PositiveCount, Field(ge=100, le=MOST_TRIALS)]
    return usual if trials is None else inside("trials", parse, kind, trials)


def power_of(records: TrialRecords, scenario: Scenario) -> Metric:
    """Under a design prior it is the assurance, for which any claim counts."""
    return estimated_probability(
        some(records.superior & (records.deserving | has_design_prior(scenario)))
    )


def type_i_errors(records: TrialRecords) -> Mask:
    """The trials with a false claim, or with a true null of the testing order rejected."""
    return records.false_superiority | ((records.rejected_at > 0) & records.is_true_null).any(
        axis=1
    )


@dataclass(frozen=True, repr=False, eq=False)
class Study(Result):
    """Its report is the design report of its `protocol`, with a section of its own."""

    protocol: Protocol
    recipe: Recipe

    name: ClassVar[str]  # of its section, table and figure
    title: ClassVar[str]
    caption: ClassVar[str]  # of its table

    @property
    @abstractmethod
    def table(self) -> "pd.DataFrame": ...

    @abstractmethod
    def sentences(self) -> list[str]:
        """What it found, first, and then how."""

    @abstractmethod
    def shown(self) -> Table:
        """Its table, for reading."""

    @abstractmethod
    def findings(self) -> dict[str, Any]:
        """Its own part of the JSON."""

    def further_tables(self) -> Iterator[tuple[str, "pd.DataFrame", Table]]:
        """Each with its name, and as it is read."""
        yield from ()

    @property
    def seed(self) -> int | None:
        """That of its simulations. None if it has none.

        Returns
        -------
        int or None
        """
        return self.recipe.given.get("seed")

    @property
    def substudies(self) -> tuple["Study", ...]:
        """The studies that this one ran, each of which has a section in its report."""
        return ()

    @property
    def runs(self) -> Mapping[str, ScenarioRun]:
        """Its own trials of its protocol under that protocol's scenarios, which a report shows."""
        return {}

    def is_about(self, protocol: Protocol) -> bool:
        return self.protocol.fingerprint == protocol.fingerprint

    @cached_property
    def simulation(self) -> Simulation:
        """A simulation of the protocol's own scenarios, for its design report.

        It is run on first use.

        Returns
        -------
        Simulation
        """
        method = self.recipe.given.get("approximation")
        setups = scenario_setups(self.protocol, self.protocol.scenarios, method)
        trials = 1000 if any(setup.is_costly for setup in setups.values()) else 20_000
        return simulate(self.protocol, trials=trials, seed=self.seed or 0, approximation=method)

    def to_dict(self) -> dict[str, Any]:
        return as_json(
            {
                "protocol": self.protocol.name,
                "fingerprint": self.protocol.fingerprint,
                "seed": self.seed,
                **self.findings(),
                "table": self.table.to_dict("records"),
                "versions": versions(),
            }
        )

    def elements(self) -> list[Printed]:
        first, *others = self.sentences()
        further = [shown for *_, shown in self.further_tables()]
        seed = f" Seed {self.seed}." if self.seed is not None else ""
        origin = f"Protocol {self.protocol.fingerprint[:12]}.{seed}"
        return [Heading(self.protocol.name), first, self.shown(), *others, *further, origin]


def evaluation_with(
    simulation: Simulation, studies: Sequence[Study], own: Study | None = None
) -> "DesignEvaluation":
    """So that a report has one figure for each quantity: each scenario's is from its largest run.

    In a study's `own` report, that study's runs stand, whatever their size.
    """
    from adaptrial.simulation.evaluation.runs import evaluate

    better: dict[str, ScenarioRun] = {}
    for study in studies:
        is_alike = study.protocol.fingerprint == simulation.fingerprint
        is_alike &= (
            study.recipe.given.get("approximation") == simulation.recipe.given["approximation"]
        )
        for name, run in study.runs.items() if is_alike else ():
            if simulation.scenarios.get(name) == study.protocol.scenarios[name]:
                most = better[name].done if name in better else simulation.trials
                better |= {name: run} if run.done >= most else {}
    better |= own.runs if own else {}
    return evaluate(simulation, better) if better else simulation.evaluate()
