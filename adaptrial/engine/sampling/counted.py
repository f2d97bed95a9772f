"""The fast path in calendar time: binary outcomes are counted as they arrive.

The trials are those of a `CalendarSampler`. The engine is only spared their rows.
"""

from functools import partial

import numpy as np

from adaptrial.base.arrays import Floats, Integers
from adaptrial.engine.estimation.cohort_builder import summed_cohorts
from adaptrial.engine.estimation.look_analysis import LookAnalysis, SummedAnalysis
from adaptrial.engine.sampling.calendar_time import CalendarSampler
from adaptrial.engine.sampling.setup import SimulationSetup
from adaptrial.engine.state import State
from adaptrial.engine.table.endpoint_values import Measurements
from adaptrial.engine.table.participant_table import DataCut
from adaptrial.estimators.cohorts import Cohorts
from adaptrial.models.by_endpoint import PRIMARY_ENDPOINT
from adaptrial.models.posteriors.beta import Events
from adaptrial.models.rows import ObservedData
from adaptrial.protocol import Protocol


class CountingSampler(CalendarSampler):
    def __init__(self, setup: SimulationSetup, trials: int, rng: np.random.Generator) -> None:
        super().__init__(setup, trials, rng)
        shape = trials, len(self.events), len(setup.protocol.arms), 3
        self.counts = {name: np.zeros(shape, np.int32) for name in setup.counted_endpoints}

    def known_in(self, cut: DataCut, endpoint: str, population: Integers) -> ObservedData:
        from adaptrial.engine.sampling.arrivals import count_arrivals

        if endpoint not in self.counts:
            return super().known_in(cut, endpoint, population)
        values, counts = self.table.endpoints[endpoint], self.counts[endpoint]
        assert isinstance(values, Measurements)
        columns = values.value, values.arrival, self.allocation.period, self.arm
        count_arrivals(cut.trials, cut.entered, cut.moment, *columns, counts)
        _, zeros, ones = _by_kind(counts[cut.trials]).sum(axis=2)
        return Events(zeros + ones, ones)

    def analysis(
        self, protocol: Protocol, index: int, state: State, endpoint: str = PRIMARY_ENDPOINT
    ) -> LookAnalysis:
        if endpoint not in self.counts:
            return super().analysis(protocol, index, state, endpoint)
        so_far = state.trials, slice(index + 1)
        build = partial(_cohorts, self.allocation.by_period[so_far], self.counts[endpoint][so_far])
        return SummedAnalysis(protocol.for_endpoint(endpoint), self.inferences[endpoint], build)


def _by_kind(counts: Integers) -> Floats:
    """As `count_arrivals` has them, to (3, trials, periods, arms) with the trials adjacent."""
    return np.array(counts.T, float, order="C").transpose(0, 3, 2, 1)


def _cohorts(by_period: Floats, counts: Integers) -> Cohorts:
    lost, zeros, ones = _by_kind(counts)
    known = Events(zeros + ones, ones)
    probabilities, due = np.asfortranarray(by_period[:, :, 0]), known.count + lost
    moments = known.count, *known.moments()
    return summed_cohorts(probabilities, moments, due.sum(axis=2), due.sum(axis=1))
