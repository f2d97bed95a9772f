"""The fast path for several binary endpoints: counts of each pattern of their outcomes.

The same counts can be spread over participants, so that a table holds the same trials as the sums.
"""

from collections.abc import Iterator

import numpy as np

from adaptrial.base.arrays import Floats, Integers
from adaptrial.base.variates import binomial, multinomial
from adaptrial.engine.estimation.look_analysis import LookAnalysis
from adaptrial.engine.sampling.individual import RowSampler
from adaptrial.engine.sampling.outcomes import Drawn
from adaptrial.engine.sampling.setup import SimulationSetup
from adaptrial.engine.source import SummedSource
from adaptrial.engine.state import Cohort, State
from adaptrial.models.by_endpoint import PRIMARY_ENDPOINT, ByEndpoint
from adaptrial.models.posteriors.beta import Events
from adaptrial.models.rows import ObservedData
from adaptrial.models.truth.patterns import patterns
from adaptrial.protocol import Protocol


def _counts(
    setup: SimulationSetup, rng: np.random.Generator, index: int, state: State
) -> Iterator[Floats]:
    """Of each cohort that enters before an event, as (trials, arms, patterns)."""
    for cohort, rates in zip(setup.cohorts[index], setup.pattern_rates[index], strict=True):
        counts = multinomial(rng, cohort.size, state.allocation)
        for rate in rates:
            events = binomial(rng, counts, rate.reshape(1, -1))
            counts = np.stack([counts - events, events], -1).reshape(len(counts), -1)
        yield counts.reshape(*state.allocation.shape, -1)


class _Sums(SummedSource):
    """One further endpoint's. The trial's source gives it its cohorts."""

    def __init__(self, setup: SimulationSetup, trials: int) -> None:
        self.trials, self.events = trials, setup.events
        self.inferences, self.newest = ByEndpoint.of(setup.inference), list[Cohort]()
        self.keep_cohorts()

    def enroll(self, index: int, state: State) -> list[Cohort]:
        return self.newest


class CellSampler(SummedSource):
    def __init__(self, setup: SimulationSetup, trials: int, rng: np.random.Generator) -> None:
        self.setup, self.trials, self.events, self.rng = setup, trials, setup.events, rng
        self.inferences = setup.by_endpoint.map(lambda each: each.inference)
        self.further = {name: _Sums(each, trials) for name, each in setup.further.items()}
        self.keep_cohorts()

    def enroll(self, index: int, state: State) -> list[Cohort]:
        cohorts = self.inferences.map(lambda _: list[Cohort]())
        for place, counts in enumerate(_counts(self.setup, self.rng, index, state)):
            count = np.asfortranarray(counts.sum(axis=2))
            for name, has_event in zip(cohorts, patterns(len(cohorts)).T, strict=True):
                sums = Events(count, np.asfortranarray(counts @ has_event))
                known_at = self.setup.cohorts_by_endpoint[name][index][place].known_at
                cohorts[name].append(Cohort(state.trials, state.allocation, count, sums, known_at))
        for name, source in self.further.items():
            source.newest = cohorts[name]
        return cohorts.primary

    def observed(self, index: int, state: State, entered: list[Cohort]) -> ByEndpoint[ObservedData]:
        found = super().observed(index, state, entered)
        for name, source in self.further.items():
            own = state.for_endpoint(name)
            found[name] = source.observed(index, own, source.enroll(index, own)).primary
        return found

    def followed_up(self, state: State) -> ByEndpoint[ObservedData]:
        found = super().followed_up(state)
        for name, source in self.further.items():
            found[name] = source.followed_up(state.for_endpoint(name)).primary
        return found

    def analysis(
        self, protocol: Protocol, index: int, state: State, endpoint: str = PRIMARY_ENDPOINT
    ) -> LookAnalysis:
        if endpoint == PRIMARY_ENDPOINT:
            return super().analysis(protocol, index, state)
        view, own = protocol.for_endpoint(endpoint), state.for_endpoint(endpoint)
        return self.further[endpoint].analysis(view, index, own)


class CellRowSampler(RowSampler):
    """The trials of a `CellSampler` with the same `rng`. `shuffles` orders each cohort."""

    def __init__(
        self,
        setup: SimulationSetup,
        trials: int,
        rng: np.random.Generator,
        shuffles: np.random.Generator,
    ) -> None:
        super().__init__(setup, trials, shuffles)
        self.counts_rng = rng

    def enroll(self, index: int, state: State) -> list[Cohort]:
        cells = [np.empty((len(state.trials), 0), int)]
        for counts in _counts(self.setup, self.counts_rng, index, state):
            each = np.tile(np.arange(counts[0].size), len(counts))
            in_order = np.repeat(each, counts.astype(int).ravel()).reshape(len(counts), -1)
            cells.append(self.rng.permuted(in_order, axis=1))
        self._cells = np.concatenate(cells, axis=1)
        return super().enroll(index, state)

    def _draw(self, state: State, new: slice) -> tuple[Integers, ByEndpoint[Drawn]]:
        outcomes = patterns(len(self.inferences))
        arm, pattern = np.divmod(self._cells, len(outcomes))
        columns = zip(self.inferences, outcomes.T, strict=True)
        return arm, ByEndpoint({name: (values[pattern], 1.0) for name, values in columns})
