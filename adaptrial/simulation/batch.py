"""A batch of trials: the unit of randomness and of parallel work."""

import hashlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cached_property

import numpy as np

from adaptrial.base.errors import ProtocolError
from adaptrial.base.spec import inside
from adaptrial.engine.driver import Period, run
from adaptrial.engine.sampling.cells import CellRowSampler
from adaptrial.engine.sampling.counted import CountingSampler
from adaptrial.engine.sampling.setup import SimulationSetup
from adaptrial.engine.sampling.summed import sampler_for
from adaptrial.engine.source import Source
from adaptrial.models.inference import Inference
from adaptrial.models.outcome.summed import Expansion, SummedOutcome
from adaptrial.protocol import Protocol, Scenario
from adaptrial.simulation.characteristics.accuracy import Request, assess
from adaptrial.simulation.characteristics.estimator_inputs import EstimatorInputs
from adaptrial.simulation.characteristics.records import TrialRecorder, TrialRecords
from adaptrial.simulation.characteristics.running_moments import RunningMoments
from adaptrial.simulation.structures import output_of

# These divide the round numbers of trials that people ask for, so that little is thrown away.
BATCH_SIZES = (5000, 2500, 1250, 500, 250, 125, 50, 25, 10, 5, 2)
CELLS_PER_BATCH = 4_000_000  # trials × arms × events, which is about a second's work
SMALLEST_SUMMED, ROWS_PER_BATCH = 50, 200_000
VALUES_PER_TABLE = 2_500_000  # trials × participants × endpoints
MOST_ROWS = 2_000_000  # in a trial that is simulated participant by participant
LARGEST_LINEAR = 1250
LARGEST_BY_ROW = {"exact": 500, "regressions": 500, "laplace": 250, "variational": 50, "paths": 50}


class Purpose(IntEnum):
    """Each has its own random stream, so that using one never disturbs another."""

    TRIALS = 0
    TIES = 1
    PARTICIPANTS = 2
    BOOTSTRAP = 3
    LOOKS = 4
    TRUTHS = 5


def scenario_setups(
    protocol: Protocol, scenarios: Mapping[str, Scenario], method: str | None
) -> dict[str, SimulationSetup]:
    for view in protocol.views.values():
        Inference.of(view.model, method)  # which is no fault of a scenario, if it is refused
    if protocol.schedule.is_open_ended:
        problem = "is needed to simulate looks by events. Add it to [schedule]."
        raise ProtocolError("schedule.max_participants", problem)
    setups = {
        name: inside(f"scenarios.{name}", SimulationSetup.of, protocol, scenario, method)
        for name, scenario in scenarios.items()
    }
    if any(setup.by_row and setup.size > MOST_ROWS for setup in setups.values()):
        problem = f"this model is simulated for at most {MOST_ROWS:,} participants. Plan fewer."
        raise ProtocolError("schedule", problem)
    return setups


def batch_size(setup: SimulationSetup) -> int:
    """Depends on the setup alone, so the first n trials never change."""
    arms = len(setup.protocol.arms)
    fitting = max(CELLS_PER_BATCH // (len(setup.events) * arms), SMALLEST_SUMMED)
    if setup.by_cell:
        fitting = min(fitting, VALUES_PER_TABLE // (setup.size * len(setup.by_endpoint)))
    elif setup.by_row:
        most = (LARGEST_BY_ROW.get(each.inference.method, 1) for each in setup.by_endpoint.values())
        rows = min(ROWS_PER_BATCH, VALUES_PER_TABLE // len(setup.by_endpoint))
        fitting = min(rows // setup.size, *most)
    if setup.inference.method == "regressions" and setup.protocol.outcome.axis is None:
        fitting = min(2 * ROWS_PER_BATCH // setup.size, LARGEST_LINEAR)  # rows are summed only once
    fitting = min(fitting, output_of(setup).largest_batch(setup) or fitting)
    return next((size for size in BATCH_SIZES if size <= fitting), 1)


@dataclass(frozen=True)
class TrialBatch:
    setup: SimulationSetup
    scenario: str
    seed: int
    number: int
    fewer: int | None = None  # trials than a whole batch, which makes them other trials

    @property
    def size(self) -> int:
        return self.fewer or batch_size(self.setup)

    def stream(self, purpose: Purpose, *more: int) -> np.random.Generator:
        name = np.frombuffer(hashlib.sha256(self.scenario.encode()).digest()[:16], "<u4")
        key = (*name.tolist(), self.number, int(purpose), *more)
        return np.random.default_rng(np.random.SeedSequence(self.seed, spawn_key=key))

    @cached_property
    def own_setup(self) -> SimulationSetup:
        """With each trial's truth, if those are drawn."""
        return self.setup.drawn(self.stream(Purpose.TRUTHS), self.size)

    def source(self, *, is_analyzed: bool = False) -> Source:
        """Its trials are the same whether or not their participants are analyzed or written out."""
        setup, rng = self.own_setup, self.stream(Purpose.TRIALS)
        if is_analyzed and setup.by_cell:
            return CellRowSampler(setup, self.size, rng, self.stream(Purpose.PARTICIPANTS))
        if setup.counted_endpoints and not is_analyzed:
            return CountingSampler(setup, self.size, rng)
        return sampler_for(setup, self.size, rng, self.expansion)

    def expansion(self) -> Expansion:
        """Of the sums that it draws, into participants."""
        outcome, rng = self.setup.protocol.outcome, self.stream(Purpose.PARTICIPANTS)
        assert isinstance(outcome, SummedOutcome)
        return outcome.expansion(rng, self.size, self.setup.size)

    def periods(self) -> Iterator[Period]:
        return run(self.setup.protocol, self.source())

    def run(
        self, wanted: int, request: Request | None, cancelled: Callable[[], bool]
    ) -> tuple[TrialRecords, RunningMoments]:
        """How each trial went and, in the first `wanted`, the regret and any estimators' errors."""
        setup, source = self.setup, self.source(is_analyzed=request is not None)
        recorder = TrialRecorder(self.own_setup, source, self.stream(Purpose.TIES))
        trackers = output_of(setup).trackers(self.own_setup, source)
        inputs = self._estimator_inputs(source) if request else None
        for period in run(setup.protocol, source):
            if cancelled():
                return recorder.records, RunningMoments()
            recorder.add(period)
            for tracker in trackers:
                tracker.add(period, recorder.records)
            if inputs:
                inputs.add(period)
        sums = RunningMoments()
        for tracker in trackers:
            sums.merge(tracker.sums(wanted))
        if not (request and inputs):
            return recorder.records, sums
        left = request.resimulate - self.number * source.trials
        own = replace(request, resimulate=min(max(left, 0), wanted))
        sums.merge(assess(setup, own, inputs, wanted, cancelled))
        return recorder.records, sums

    def followed(self) -> tuple[TrialRecords, EstimatorInputs]:
        """How each trial went, with all that its analysis needs."""
        source = self.source(is_analyzed=True)
        recorder = TrialRecorder(self.own_setup, source, self.stream(Purpose.TIES))
        inputs = self._estimator_inputs(source)
        for period in run(self.setup.protocol, source):
            recorder.add(period)
            inputs.add(period)
        return recorder.records, inputs

    def _estimator_inputs(self, source: Source) -> EstimatorInputs:
        return EstimatorInputs(self.setup.protocol, source, self.stream(Purpose.BOOTSTRAP))
