"""The choice of how each endpoint's intervals and p-values allow for interim analyses."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from adaptrial.base.arrays import Mask, some
from adaptrial.decisions.status import ArmStatus
from adaptrial.engine.estimation.look_analysis import (
    contrast_information,
)
from adaptrial.engine.estimation.realized_schedule import RealizedSchedule, Stopping
from adaptrial.engine.estimation.repeated_boundary import RepeatedBoundaries
from adaptrial.engine.estimation.size_boundary import (
    has_size_adjusted_boundary,
    size_adjusted_boundary,
)
from adaptrial.engine.estimation.spending_boundaries import PlanComparisons, Spent, spent_on
from adaptrial.engine.estimation.stagewise_boundary import stagewise_boundary
from adaptrial.engine.estimation.stopping_record import (
    Statistic,
    StoppingRecord,
    spending_test,
)
from adaptrial.estimators.estimator import Design, Sample
from adaptrial.estimators.intervals.boundary import ONE_LOOK, Boundary, Wider, either
from adaptrial.estimators.intervals.by_contrast import ByContrast
from adaptrial.estimators.methods.concurrent_ipw import ConcurrentIpw
from adaptrial.models.by_endpoint import PRIMARY_ENDPOINT


def primary_boundary(
    trials: Sequence[RealizedSchedule], record: StoppingRecord, sample: Sample, design: Design
) -> Boundary:
    """For trials of one protocol, each at the point where its data end.

    A contrast that its rule has ended is stage-wise. One that goes on has a repeated interval at a
    look, and an anytime-valid one between looks or once the rules have been set aside. Where the
    primary endpoint's path does not explain the ending, it is repeated too.
    """
    choice = _Choice(trials, record, sample, design)
    protocol, constant = record.protocol, choice.boundaries.of_trials()
    if trials[0].stopping is Stopping.OFF_PLAN or protocol.combination:
        return constant
    test = spending_test(protocol)
    if constant is ONE_LOOK and not test:
        return ONE_LOOK
    as_ruled = ByContrast(
        pairs=record.pairs,
        direction_on=protocol.outcome.direction_on,
        primary=lambda: choice.primary,
        repeated=lambda: choice.repeated,
        general=choice.general,
        at_every_look=constant,
        comparisons=_comparisons(record, PRIMARY_ENDPOINT),
    )
    return _allowing_for_closures(as_ruled, trials, record)


def further_boundary(
    trials: Sequence[RealizedSchedule], record: StoppingRecord, endpoint: str
) -> Boundary:
    """A further endpoint's is repeated, at its own information, and so holds whatever ended it."""
    protocol = record.protocol
    boundaries = RepeatedBoundaries(trials, endpoint, record.counts_of(endpoint))
    general = boundaries.of_trials()
    if trials[0].stopping is Stopping.OFF_PLAN or protocol.combination:
        return general
    spent = spent_on(record, endpoint)
    if general is ONE_LOOK and spent is None:
        return ONE_LOOK
    constant = boundaries.of_contrasts(record.pairs, record.waited_until)
    repeated = constant if general is ONE_LOOK else _spent_at_looks(trials, spent, constant)
    as_ruled = ByContrast(
        pairs=record.pairs,
        direction_on=protocol.outcomes[endpoint].direction_on,
        primary=lambda: repeated,
        repeated=lambda: repeated,
        general=general,
        at_every_look=general,
        comparisons=_comparisons(record, endpoint),
    )
    return _allowing_for_closures(as_ruled, trials, record)


def _comparisons(record: StoppingRecord, endpoint: str) -> Boundary | None:
    test = record.protocol.tests.get(endpoint)
    return PlanComparisons(test.plan) if test and endpoint in record.tested else None


def _spent_at_looks(
    trials: Sequence[RealizedSchedule], spent: Spent | None, otherwise: Boundary
) -> Boundary:
    """A spending test's own, where the data are those of one of its tests."""
    if spent is None:
        return otherwise
    is_at_look = _are(trials, Stopping.BY_PROTOCOL, Stopping.OVERRUN, Stopping.AT_LOOK)
    return either(is_at_look & spent.has_bound, spent, otherwise)


def _are(trials: Sequence[RealizedSchedule], *stoppings: Stopping) -> Mask:
    return np.array([[trial.stopping in stoppings for trial in trials]])


def _any_time(trials: Sequence[RealizedSchedule]) -> Boundary:
    off_plan = [replace(trial, stopping=Stopping.OFF_PLAN) for trial in trials]
    return RepeatedBoundaries(off_plan).of_trials()


def _allowing_for_closures(
    as_ruled: ByContrast, trials: Sequence[RealizedSchedule], record: StoppingRecord
) -> ByContrast:
    """An arm that was closed by hand could have been closed at any time."""
    is_closed = record.status[record.arm] == ArmStatus.CLOSED
    if not is_closed.any():
        return as_ruled
    any_time = _any_time(trials)
    return replace(
        as_ruled,
        primary=lambda: either(is_closed, any_time, as_ruled.primary()),
        repeated=lambda: either(is_closed, any_time, as_ruled.repeated()),
        general=any_time,
        at_every_look=any_time,
    )


@dataclass(frozen=True)
class _Choice:
    trials: Sequence[RealizedSchedule]
    record: StoppingRecord
    sample: Sample
    design: Design  # of a single analysis

    @cached_property
    def boundaries(self) -> RepeatedBoundaries:
        return RepeatedBoundaries(self.trials)

    @cached_property
    def primary(self) -> Boundary:
        record = self.record
        if has_size_adjusted_boundary(record.protocol):
            return size_adjusted_boundary(self.boundaries)
        if self.boundaries.of_trials() is ONE_LOOK or not record.has_ordering:
            return self.repeated
        is_closed = record.is_closed[record.arm] | record.is_closed[record.versus]
        # A contrast that the trial outlasted has ended by its rule, whatever came of the trial.
        ended_first = is_closed & ~(record.has_ended & record.at_latest_look)
        has_ended = ended_first | _are(self.trials, Stopping.BY_PROTOCOL, Stopping.OVERRUN)
        if not has_ended.any():
            return self.repeated
        own = stagewise_boundary(record, self._final(), self._spent, self._constant)
        own = either(has_ended, own, self.repeated) if not has_ended.all() else own
        if not record.ended_by_other.any():
            return own
        # The stage-wise intervals of the other endings may use up all the error, so these must
        # hardly ever miss.
        return either(record.ended_by_other, Wider(_any_time(self.trials), self.repeated), own)

    @cached_property
    def repeated(self) -> Boundary:
        if self.boundaries.of_trials() is ONE_LOOK:
            return self._constant
        return _spent_at_looks(self.trials, self._spent, self._constant)

    @property
    def general(self) -> Boundary:
        """A rule for futility that never acted has not moved the arms' means."""
        record = self.record
        if self._spent and len(record.protocol.arms) == 2:
            return self.repeated
        has_acted = some((record.arm_was_low | record.versus_was_low).T)[None]
        if not (record.protocol.decisions.loose_rules and record.has_ordering):
            return self.boundaries.of_trials()
        without = self.boundaries.of_trials(counts_futility=False)
        return either(has_acted, self.boundaries.of_trials(), without)

    @cached_property
    def _constant(self) -> Boundary:
        return self.boundaries.of_contrasts(self.record.pairs, self.record.waited_until)

    @cached_property
    def _spent(self) -> Spent | None:
        return spent_on(self.record, PRIMARY_ENDPOINT)

    def _final(self) -> Statistic:
        pairs, hypothesis, outcome = self.record.pairs, self.record.hypothesis, self.design.outcome
        design, scale = replace(self.design, pairs=pairs), self.record.protocol.scale
        tested, own = (
            ConcurrentIpw.of(self.sample, design, outcome.measure(each))
            for each in (hypothesis.scale, scale)
        )
        z = hypothesis.z(tested.fit(hypothesis.scale))
        return Statistic.of(z, contrast_information(own, scale), own.cohorts.tally(), pairs)
