"""Drawing cohorts from a scenario."""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import cast

import numpy as np

from adaptrial.base.arrays import Floats
from adaptrial.base.variates import multinomial
from adaptrial.engine.sampling.calendar_time import CalendarSampler
from adaptrial.engine.sampling.cells import CellSampler
from adaptrial.engine.sampling.cohort_plan import PlannedCohort
from adaptrial.engine.sampling.endpoint_updates import EndpointUpdateSampler
from adaptrial.engine.sampling.individual import RowSampler
from adaptrial.engine.sampling.setup import SimulationSetup
from adaptrial.engine.scheduler import Scheduler
from adaptrial.engine.source import Source, SummedSource
from adaptrial.engine.state import Cohort, State
from adaptrial.models.by_endpoint import ByEndpoint
from adaptrial.models.outcome import SummedOutcome
from adaptrial.models.outcome.summed import Expansion


class Sampler(SummedSource):
    def __init__(
        self,
        setup: SimulationSetup,
        trials: int,
        rng: np.random.Generator,
        expansion: Callable[[], Expansion] | None = None,
    ) -> None:
        """Sums do not show the outcomes' skewness. It is 0 unless an `expansion` gives it."""
        self.setup, self.trials, self.events, self.rng = setup, trials, setup.events, rng
        self.inferences = ByEndpoint.of(setup.inference)
        self.outcome = cast(SummedOutcome, setup.protocol.outcome)
        self._expand = expansion if self.outcome.measures[0].needs_skewness else None

    def enroll(self, index: int, state: State) -> list[Cohort]:
        cohorts = []
        for (size, known_at, truth), allocation in self._entering(index, state):
            count = multinomial(self.rng, size, allocation)
            statistics = self.outcome.draw(self.rng, self._retained(count), truth.of(state.trials))
            cubes = None
            if self.known is not None and self._expansion:
                cubes = self._expansion.cubes(state.trials, statistics)
            cohorts.append(Cohort(state.trials, allocation, count, statistics, known_at, cubes))
        return cohorts

    def _entering(self, index: int, state: State) -> Iterator[tuple[PlannedCohort, Floats]]:
        """Each cohort, with its allocation probabilities."""
        return ((cohort, state.allocation) for cohort in self.setup.cohorts[index])

    @cached_property
    def _expansion(self) -> Expansion | None:
        return self._expand() if self._expand else None

    def _retained(self, count: Floats) -> Floats:
        """How many of these participants will have an outcome."""
        if self.setup.loss is None:
            return count
        return np.asfortranarray(self.rng.binomial(count.astype(int), 1 - self.setup.loss), float)


def sampler_for(
    setup: SimulationSetup,
    trials: int,
    rng: np.random.Generator,
    expansion: Callable[[], Expansion] | None = None,
) -> Source:
    if setup.by_cell:
        return CellSampler(setup, trials, rng)
    if setup.by_row:
        return table_sampler_for(setup, trials, rng)
    return Sampler(setup, trials, rng, expansion)


def table_sampler_for(setup: SimulationSetup, trials: int, rng: np.random.Generator) -> RowSampler:
    if not setup.has_own_counts:
        return RowSampler(setup, trials, rng)
    counts_further = Scheduler.of(setup.protocol).update_endpoint
    return (EndpointUpdateSampler if counts_further else CalendarSampler)(setup, trials, rng)
