"""What the engine knows of the trials that are still running."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from adaptrial.base.arrays import Batch, Floats, Integers, Mask, take
from adaptrial.decisions.multiplicity.hypotheses import HypothesisStatus
from adaptrial.decisions.stages import Stages
from adaptrial.decisions.status import TrialStatus
from adaptrial.engine.policies import AllocationPolicy, policy_of
from adaptrial.models.by_endpoint import PRIMARY_ENDPOINT, ByEndpoint
from adaptrial.models.rows import ObservedData
from adaptrial.models.statistics import Statistics
from adaptrial.protocol import Protocol
from adaptrial.protocol.allocating import initial_status


@dataclass(frozen=True)
class Cohort:
    """Participants who entered under the same allocation, and whose outcomes arrive together.

    A cohort never changes. Its arrays have a row for each trial that was running when it entered.
    """

    trials: Integers  # those trials' numbers, in rising order
    propensity: Floats
    count: Floats  # randomized to each arm
    statistics: Statistics | None = None  # of their outcomes, unless the source keeps rows
    known_at: int = 0  # the first event that sees the outcomes
    cubes: Floats | None = None  # each arm's sum of them about its mean, if a test needs that

    def of(self, trials: Integers) -> Self:
        """For some of its trials."""
        if len(trials) == len(self.trials):
            return self
        rows = np.searchsorted(self.trials, trials)
        propensity, count = take(self.propensity, rows), take(self.count, rows)
        statistics = None if self.statistics is None else self.statistics.take(rows)
        cubes = None if self.cubes is None else take(self.cubes, rows)
        return type(self)(trials, propensity, count, statistics, self.known_at, cubes)

    def statistics_of(self, trials: Integers) -> Statistics:
        """The statistics for some of its trials."""
        assert self.statistics is not None
        if len(trials) == len(self.trials):
            return self.statistics
        return self.statistics.take(np.searchsorted(self.trials, trials))


@dataclass(frozen=True)
class Enrollment(Batch):
    """Times in the outcome's unit. Where the looks are set by time, they count as those do."""

    entry: Floats  # (cells, participants): of randomization; NaN for one who has not entered
    now: Floats


@dataclass(frozen=True)
class LookInformation(Batch):
    """As `Scores` describes them, but as (cells, looks so far, arms)."""

    information: Floats
    fractions: Floats

    @classmethod
    def of_counts(cls, counts: Sequence[int], planned: int, tested: Mask) -> Self:
        """After looks that tested these (cells, arms), with so many outcomes or events in all."""
        information = np.array(counts, float)[:, None] * tested[:, None]
        return cls(information, np.minimum(information / planned, 1))

    def with_look(self, look: int, information: Floats, fractions: Floats, tested: Mask) -> Self:
        """A look that was passed over, or did not test a contrast, repeats the one before."""

        def extended(earlier: Floats, now: Floats) -> Floats:
            count = earlier.shape[1]
            values = np.zeros((len(now), look + 1, now.shape[1]), order="F")
            values[:, :count] = earlier
            if count:
                values[:, count:] = earlier[:, -1:]
            np.maximum(values[:, look], now * tested, out=values[:, look])
            return values

        return type(self)(
            extended(self.information, information), extended(self.fractions, fractions)
        )


@dataclass(frozen=True)
class State(Batch):
    """One domain's running cells: their data so far, and the status and allocation in force.

    A cell is one population of one trial. Every array has a leading axis of cells, so the rules
    and the allocator treat each as a trial of its own.
    """

    trials: Integers  # each cell's, in rising order
    population: Integers
    randomized: Floats
    endpoints: ByEndpoint[ObservedData]
    trial_status: TrialStatus
    allocation: Floats
    policy: AllocationPolicy
    size: Integers | None = None  # in participants or events, once it has been re-estimated
    discounted: ObservedData | None = None  # the outcomes, as the allocation rule weighs them
    retention: Floats | None = None  # the proportion whose outcome is not lost, if some may be
    enrollment: Enrollment | None = None  # at a look that projects in calendar time
    looks: LookInformation | None = None  # of a group-sequential test on the primary score
    further_looks: dict[str, LookInformation] | None = None  # of other endpoints that are tested
    hypotheses: HypothesisStatus | None = None  # of a multiple test, once it has had a look
    stages: Stages | None = None  # of a combination test that decides
    pipeline: Floats | None = None  # expected on each arm, between a look's cut and its decision

    @classmethod
    def start(cls, protocol: Protocol, trials: int, populations: int = 1) -> Self:
        status = initial_status(protocol, trials * populations)
        allocation = protocol.allocator.start(status.active, status.control)
        return cls.empty(protocol, status, allocation, policy_of(protocol), populations)

    @classmethod
    def empty(
        cls,
        protocol: Protocol,
        status: TrialStatus,
        allocation: Floats,
        policy: AllocationPolicy,
        populations: int = 1,
    ) -> Self:
        """With these in force, and as yet no participants."""
        trial, population = np.divmod(np.arange(len(allocation)), populations)
        endpoints: ByEndpoint[ObservedData] = protocol.views.map(
            lambda view: view.no_outcomes.take(np.zeros(len(trial), int))
        )
        nobody = endpoints.primary.count
        return cls(trial, population, nobody, endpoints, status, allocation, policy)

    @property
    def observed(self) -> ObservedData:
        """The outcomes of the primary endpoint."""
        return self.endpoints.primary

    @property
    def by_decision(self) -> Floats:
        """How many each arm is expected to have, when the latest look takes effect."""
        return self.randomized if self.pipeline is None else self.randomized + self.pipeline

    def looks_of(self, endpoint: str) -> LookInformation | None:
        if endpoint == PRIMARY_ENDPOINT:
            return self.looks
        return (self.further_looks or {}).get(endpoint)

    def with_looks(self, looks: Mapping[str, LookInformation]) -> Self:
        """Those of each endpoint that is tested."""
        further = {name: own for name, own in looks.items() if name != PRIMARY_ENDPOINT}
        return replace(self, looks=looks.get(PRIMARY_ENDPOINT), further_looks=further or None)

    def with_observed(self, observed: ObservedData) -> Self:
        """With other outcomes of the primary endpoint."""
        return replace(self, endpoints=ByEndpoint({**self.endpoints, PRIMARY_ENDPOINT: observed}))

    def for_endpoint(self, name: str) -> Self:
        """With this endpoint's outcomes in the place of the primary's."""
        return self if name == PRIMARY_ENDPOINT else self.with_observed(self.endpoints[name])

    def including(self, cohorts: Iterable[Cohort]) -> Statistics:
        """What is known, plus these cohorts' outcomes."""
        assert isinstance(self.observed, Statistics)
        return sum((cohort.statistics_of(self.trials) for cohort in cohorts), self.observed)
