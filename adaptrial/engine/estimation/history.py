"""Following the trials that the driver runs, to give the estimators their cohorts."""

from abc import ABC, abstractmethod
from dataclasses import replace
from functools import reduce
from operator import add

import numpy as np

from adaptrial.base.arrays import Floats, Integers, index_of, some
from adaptrial.engine.driver import Period
from adaptrial.engine.estimation.cohort_builder import (
    running_means,
    summed_cohorts,
)
from adaptrial.engine.estimation.participant_groups import ParticipantGroups
from adaptrial.engine.estimation.table_groups import table_groups
from adaptrial.engine.scheduler import Scheduler
from adaptrial.engine.source import Source
from adaptrial.engine.table_source import TableSource
from adaptrial.estimators.estimator import Sample
from adaptrial.estimators.intervals.skewness import RunningCubes
from adaptrial.models.by_endpoint import PRIMARY_ENDPOINT
from adaptrial.models.statistics import Statistics
from adaptrial.protocol import Protocol, Schedule
from adaptrial.protocol.endpoints.visits import visit_endpoints


class History(ABC):
    """It has a cohort for each allocation period. A trial that has ended has empty ones."""

    @staticmethod
    def following(protocol: Protocol, source: Source) -> "History":
        source.keep_cohorts()
        if isinstance(source, TableSource):
            return _TableHistory(protocol, source)
        return _SummedHistory(source)

    @abstractmethod
    def add(self, period: Period) -> None: ...

    @abstractmethod
    def sample(self, trials: slice = slice(None)) -> Sample:
        """Of the primary endpoint, in trials that have ended."""

    def groups(self, trials: slice, endpoint: str) -> ParticipantGroups:
        """The participants of any endpoint, which only a source with a table has."""
        raise NotImplementedError

    @abstractmethod
    def enrollment_spans(self) -> Floats:
        """Each trial's time from its first participant to its last; 0 if it keeps no times."""


class _SummedHistory(History):
    def __init__(self, source: Source) -> None:
        arms, periods = len(source.inference.model.names), len(source.events)
        tables = np.zeros((5, arms, periods, source.trials)).transpose(0, 3, 2, 1)
        self.probabilities, self.predictions, self.count, self.mean, self.squares = tables
        self.predictions[:, 0] = np.nan
        self.size = np.zeros((source.trials, periods), order="F")
        self.randomized = np.zeros((source.trials, arms), order="F")
        self.cubes = RunningCubes()
        self.index = 0

    def add(self, period: Period) -> None:
        state, now = period.step.before, self.index
        rows = index_of(state.trials, len(self.size))
        if period.cohorts:
            each = [cohort.statistics_of(state.trials) for cohort in period.cohorts]
            for cohort, statistics in zip(period.cohorts, each, strict=True):
                if cohort.cubes is not None:
                    self.cubes = self.cubes.including(
                        state.trials, len(self.size), statistics, cohort.cubes
                    )
            entered = reduce(add, each)
            self.probabilities[rows, now], self.count[rows, now] = state.allocation, entered.count
            self.mean[rows, now], self.squares[rows, now] = entered.moments()
            self.size[rows, now] = (period.randomized - self.randomized[rows]).sum(axis=1)
            self.randomized[rows] = period.randomized
        self.index += 1
        if self.index < self.size.shape[1]:
            known = state.observed
            assert isinstance(known, Statistics)
            self.predictions[rows, self.index] = running_means(known.count, known.moments()[0])

    def sample(self, trials: slice = slice(None)) -> Sample:
        cohorts = summed_cohorts(
            self.probabilities[trials],
            [table[trials] for table in (self.count, self.mean, self.squares)],
            self.size[trials],
            self.randomized[trials],
            self.predictions[trials],
        )
        cohorts = self.cubes.with_skewness(cohorts, trials)
        return lambda measure, weighted: cohorts  # such a family's values are its outcomes

    def enrollment_spans(self) -> Floats:
        return np.zeros(len(self.size))


class _TableHistory(History):
    def __init__(self, protocol: Protocol, source: TableSource) -> None:
        self.protocol, self.source, self.scheduler = protocol, source, Scheduler.of(protocol)
        # For each period, the first of those that no look or update separates from it.
        self.first_period, self.index = np.zeros((source.trials, len(source.events) + 1), int), 0

    def add(self, period: Period) -> None:
        event, before, after = period.step.event, period.step.before, period.step.after
        trials, self.index = before.trials, self.index + 1
        is_new = some(after.allocation != before.allocation) | (event.look is not None)
        is_new |= self.scheduler.allows_update(self.source.entered[trials])
        earlier = self.first_period[trials, self.index - 1]
        self.first_period[trials, self.index] = np.where(is_new, self.index, earlier)

    def sample(self, trials: slice = slice(None)) -> Sample:
        return self.groups(trials, PRIMARY_ENDPOINT).cohorts

    def groups(self, trials: slice, endpoint: str) -> ParticipantGroups:
        source, own = self.source, np.arange(self.source.trials)[trials]
        view, rows = self.protocol.for_endpoint(endpoint), source.final(own, endpoint)
        places = np.arange(rows.arm.shape[1])
        record = source.allocation.of_cells(own, 0 * own, len(places), len(source.events))
        record = replace(record, period=self.first_period[own[:, None], record.period])
        known_from = self._known_from(view.schedule, trials, places)
        visits = [source.final(own, name) for name in visit_endpoints(endpoint, view.outcome)]
        return table_groups(view, source.inferences[endpoint], rows, record, known_from, visits)

    def enrollment_spans(self) -> Floats:
        entry, entered = self.source.table.entry, self.source.entered
        if entry is None:
            return np.zeros(len(entered))
        return entry[np.arange(len(entered)), entered - 1] - entry[:, 0]

    def _known_from(self, schedule: Schedule, trials: slice, places: Integers) -> Integers:
        entry = self.source.table.entry
        if schedule.delay and entry is not None:
            return np.array(
                [own.searchsorted(own[places] + schedule.delay, "right") for own in entry[trials]]
            )
        shape = len(self.source.entered[trials]), len(places)
        return np.broadcast_to(places + 1 + schedule.lag, shape)
