"""Following a batch of simulated trials, to analyze each as `analyze` would analyze its file."""

from collections.abc import Collection
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from adaptrial.base.arrays import Floats
from adaptrial.engine.driver import Period
from adaptrial.engine.estimation.combination_inference import CombinedStages
from adaptrial.engine.estimation.design import closing_times, design_of, has_closed
from adaptrial.engine.estimation.equivalent_trial import EquivalentTrial
from adaptrial.engine.estimation.further_endpoints import further_design
from adaptrial.engine.estimation.history import History
from adaptrial.engine.estimation.parametric_bootstrap import ParametricBootstrap
from adaptrial.engine.estimation.primary_boundary import primary_boundary
from adaptrial.engine.estimation.realized_schedule import (
    RealizedSchedule,
    Stopping,
    enrollment_rate,
)
from adaptrial.engine.estimation.stopping_record import StoppingRecord
from adaptrial.engine.events import Event
from adaptrial.engine.scheduler import Scheduler
from adaptrial.engine.source import Source
from adaptrial.engine.stages import Stage
from adaptrial.engine.table_source import TableSource
from adaptrial.estimators.estimator import Design, Sample
from adaptrial.models.by_endpoint import PRIMARY_ENDPOINT, ByEndpoint
from adaptrial.protocol import Protocol

BOOTSTRAP_REPLICATES = 250  # in each generation of a simulated trial's bias correction


class EstimatorInputs:
    def __init__(self, protocol: Protocol, source: Source, rng: np.random.Generator) -> None:
        """`rng` serves the bias correction."""
        self.protocol, self.source, self.rng = protocol, source, rng
        self.history = History.following(protocol, source)
        self.counts_events = Scheduler.of(protocol).outcome_unit == "events"
        shape, arms = (source.trials, len(source.events)), len(protocol.arms)
        self.randomized, self.pipeline, self.outcomes = np.zeros((3, *shape), np.int32)
        self.took_place, self.was_open = np.zeros(shape, bool), np.zeros((*shape, arms), bool)
        self.status = np.zeros((source.trials, arms), np.int8)
        self.reestimated_size = np.zeros(source.trials, int)  # 0 if there was no re-estimation
        self.stopping, self.index = StoppingRecord(protocol, source.trials), 0
        self.stages: list[Stage] = []

    def add(self, period: Period) -> None:
        self.history.add(period)
        self.stopping.add(period.step)
        if stage := period.step.stage:
            self.stages.append(stage.settled())
        state = period.step.before
        now, self.index = (state.trials, self.index), self.index + 1
        self.randomized[now] = state.randomized.sum(axis=1)
        self.pipeline[now] = period.randomized.sum(axis=1) - self.randomized[now]
        self.was_open[now] = state.allocation > 0
        counted = state.observed.totals() if self.counts_events else state.observed.count
        self.outcomes[now] = counted.sum(axis=1)
        reached = self.source.reached(state)
        self.took_place[now] = True if reached is None else reached
        if (ended := period.ended) is not None:
            self.status[ended.trials] = ended.trial_status.arms
            self.reestimated_size[ended.trials] = 0 if ended.size is None else ended.size

    def of(self, trials: slice) -> tuple[Sample, Design]:
        """For the primary endpoint."""
        return self.by_endpoint(trials, ()).primary

    def by_endpoint(
        self, trials: slice, endpoints: Collection[str]
    ) -> ByEndpoint[tuple[Sample, Design]]:
        """For the primary endpoint and these.

        Their bias correction runs the first trial's schedule again, so they should share it.
        """
        schedules, record = self._schedules(trials), self.stopping.of(trials)
        further = [name for name in endpoints if name != PRIMARY_ENDPOINT]
        if not further:
            sample = self.history.sample(trials)
            return ByEndpoint.of((sample, self._design(trials, schedules, record, sample)))
        groups = self.history.groups(trials, PRIMARY_ENDPOINT)
        design = self._design(trials, schedules, record, groups.cohorts)
        found = ByEndpoint[tuple[Sample, Design]].of((groups.cohorts, design))
        for name in further:
            own, inference = self.history.groups(trials, name), self.source.inferences[name]
            its = further_design(schedules, record, (groups, design), name, own, inference)
            found[name] = own.cohorts, its
        return found

    def _design(
        self,
        trials: slice,
        schedules: list[RealizedSchedule],
        record: StoppingRecord,
        sample: Sample,
    ) -> Design:
        bootstrap = ParametricBootstrap(
            partial(self._equivalent, schedules[0], trials),
            int(self.rng.integers(2**63)),
            BOOTSTRAP_REPLICATES,
        )
        ends = np.maximum.accumulate(self.randomized[trials] + self.pipeline[trials], axis=1)
        size = np.diff(ends, axis=1, prepend=0)
        is_closed = has_closed(self.protocol.model, self.status[trials])
        closed_at = closing_times(is_closed, self.was_open[trials], size)
        design = design_of(self.source.inference, schedules, bootstrap, closed_at)
        boundary = primary_boundary(schedules, record, sample, design)
        stages = CombinedStages.of(self.stages, np.arange(self.source.trials)[trials])
        return replace(design, boundary=boundary, stages=stages)

    def _equivalent(self, first: RealizedSchedule, trials: slice) -> EquivalentTrial:
        rows = None
        if isinstance(self.source, TableSource):
            rows = self.source.final(np.arange(self.source.trials)[trials][:1])
        return EquivalentTrial.of(first.protocol, first, rows)

    def _schedules(self, trials: slice) -> list[RealizedSchedule]:
        """Trials that went alike share theirs."""
        spans = self._enrollment_spans
        counts = self.randomized, self.pipeline, self.outcomes
        columns = *counts, self.took_place, self.reestimated_size, spans
        keys = np.column_stack([column[trials] for column in columns])
        distinct, schedules = dict[bytes, RealizedSchedule](), []
        for trial, key in zip(range(self.source.trials)[trials], map(bytes, keys), strict=True):
            if key not in distinct:
                distinct[key] = self._schedule(trial, float(spans[trial]))
            schedules.append(distinct[key])
        return schedules

    @cached_property
    def _enrollment_spans(self) -> Floats:
        return self.history.enrollment_spans()

    def _schedule(self, trial: int, span: float) -> RealizedSchedule:
        randomized, outcomes = self.randomized[trial].tolist(), self.outcomes[trial].tolist()
        pipeline, planned = self.pipeline[trial].tolist(), self.source.events
        events = [
            Event(randomized[index], outcomes[index], planned[index].look, pipeline=pipeline[index])
            for index in np.flatnonzero(self.took_place[trial]).tolist()
        ]
        size = int(self.reestimated_size[trial])
        protocol = self.protocol.resized(size) if size else self.protocol
        rate = enrollment_rate(events[-1].in_effect_from, span)
        return RealizedSchedule(protocol, events, Stopping.BY_PROTOCOL, rate)
