"""A participant table's rows, summed into the groups from which cohorts are built."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np

from adaptrial.base.arrays import Floats, Integers, Mask, plain
from adaptrial.engine.estimation.cohort_builder import (
    CohortAllocation,
    Groups,
    build_cohorts,
    response_rates,
    running_means,
)
from adaptrial.engine.estimation.outcome_model import predict_from_covariates
from adaptrial.engine.estimation.visit_model import mixed_model_of
from adaptrial.estimators.adjustment.baseline import Baseline
from adaptrial.estimators.cohorts import Cells, Cohorts, Pair, concurrence
from adaptrial.estimators.information import Tally
from adaptrial.estimators.intervals.skewness import arm_skewness
from adaptrial.estimators.mixed_model import MixedModel
from adaptrial.models.outcome.measure import Measure, Measured
from adaptrial.models.rows import Rows
from adaptrial.protocol import Protocol


class _Values(NamedTuple):
    """Which values: a measure's, from a fit that may be weighted, and for one pair of arms."""

    measure: Measure
    weighted: bool
    pair: Pair | None = None


@dataclass(frozen=True, kw_only=True)
class ParticipantGroups:
    """Arrays are (trials, participants), in order of enrollment."""

    protocol: Protocol
    rows: Rows  # the data of the final analysis
    keeps_rows: bool  # whether the model reads them, and not their sums
    cohort: Integers  # each participant's, in `allocation`
    allocation: CohortAllocation
    # The probability of the treatment received; 0 where it is not known. By default the cohort's.
    assigned: Floats | None = None
    known_from: Integers  # the number randomized when the outcome became known
    is_per_participant: bool  # whether the allocation probabilities depend on the participant
    members: Mask | None = None  # those to whom a measure's values are fitted, if not everyone
    visits: Sequence[Rows] = ()  # the endpoint's earlier ones, in the same data cut

    def among(self, members: Mask) -> "ParticipantGroups":
        """For a subgroup. Values that come from a fit are then theirs alone."""
        return replace(self, members=members)

    def cohorts(self, measure: Measure, weighted: bool = True) -> Cohorts:
        return self._cohorts(_Values(measure, weighted and measure.is_fitted))

    def values(self, measure: Measure) -> Floats:
        """Each participant's; NaN where there is none."""
        return self._measured(_Values(measure, measure.is_fitted)).values

    def tally(self) -> Tally:
        from adaptrial.engine.table.data_cut import sums_by_cohort_and_arm

        rows, probabilities = self.rows, self.allocation.probabilities
        assert probabilities is not None
        follow_up, counts = self.protocol.outcome.follow_up, np.zeros(probabilities.shape)
        cohort, arm = plain(self.cohort, np.int32), plain(rows.arm, np.int64)
        sums_by_cohort_and_arm(plain(follow_up.counted(rows)), cohort, arm, counts)
        return Tally(probabilities, counts, follow_up, self.is_per_participant)

    @cached_property
    def mixed_model(self) -> MixedModel | None:
        """Of an endpoint that has visits, if every arm's allocation probabilities are known."""
        has_one = self.protocol.outcome.visit_names and self.allocation.probabilities is not None
        return mixed_model_of(self) if has_one else None

    def counted(self, among: Mask | bool = True) -> Floats:
        """(trials, cohorts): how many were randomized, up to the last who attended a visit."""
        has_attended = np.any([rows.weight > 0 for rows in (*self.visits, self.rows)], axis=0)
        is_counted = _until_last(has_attended) & among
        return _count(is_counted, self.cohort, self.allocation.batch.shape[1])

    @cached_property
    def _assigned(self) -> Floats:
        if self.assigned is not None:
            return self.assigned
        return self.allocation.of_assigned(self.cohort, self.rows.arm)

    def cohorts_if(self, measure: Measure, values: Floats) -> Cohorts:
        """With other values in place of the measure's own."""
        return self._build(_Values(measure, measure.is_fitted), values, ~np.isnan(values))

    @cached_property
    def _cohorts(self) -> Callable[[_Values], Cohorts]:
        @cache
        def cohorts(which: _Values) -> Cohorts:
            found = self._build(which, self._measured(which).values)
            found = replace(found, mixed_model=self.mixed_model)
            if which.weighted and which.pair is None and self.allocation.probabilities is not None:
                return replace(found, refit=lambda pair: cohorts(which._replace(pair=pair)))
            return found

        return cohorts

    def _build(self, which: _Values, values: Floats, is_observed: Mask | None = None) -> Cohorts:
        # The summaries of subgroups and of treatment regimes pick out participants by cohort.
        own = self._one_by_one if self.protocol.is_per_participant else self
        groups, measured = own._groups(values, is_observed), self._measured(which)

        def predict() -> tuple[Groups, Floats]:
            predicted = self._as_predicted
            finer = groups if predicted is own else predicted._groups(values, is_observed)
            return finer, self._predictions(which)

        skewness = None
        if which.measure.needs_skewness:
            skewness = arm_skewness(measured.values, self.rows.arm, self.rows.arms)
        return replace(
            build_cohorts(groups, predict),
            rows=self.rows if self.keeps_rows else None,
            exposure=measured.exposure,
            skewness=skewness,
            fitted=measured.rows,
            counted=self.tally,
            baseline=own._baseline(values, is_observed),
        )

    def _baseline(self, values: Floats, is_observed: Mask | None) -> Baseline | None:
        protocol, rows = self.protocol, self.rows
        if not protocol.declared_adjustment or self.allocation.probabilities is None:
            return None
        _, response, assigned = self._follow_up_if(is_observed)
        is_counted = _until_last(rows.weight > 0 if is_observed is None else is_observed)
        return Baseline(
            declared=protocol.declared_adjustment,
            is_adjusted=bool(protocol.adjustment),
            is_blocked=protocol.permuted_blocks is not None,
            rows=rows,
            values=values,
            cohort=self.cohort,
            propensity=assigned * rows.own(response),
            response=response,
            is_counted=is_counted & (rows.size > 0),
        )

    @cached_property
    def _one_by_one(self) -> "ParticipantGroups":
        """With each participant as a cohort."""
        places = np.broadcast_to(np.arange(self.cohort.shape[1]), self.cohort.shape)
        return replace(self, cohort=places, allocation=self.allocation.of_cohorts(self.cohort))

    @property
    def _as_predicted(self) -> "ParticipantGroups":
        """With cohorts whose members share their predictions."""
        is_individual = self.protocol.predictors or self.protocol.is_per_participant
        return self._one_by_one if is_individual else self

    # The values of a measure

    @cached_property
    def _measured(self) -> Callable[[_Values], Measured]:
        @cache
        def measured(which: _Values) -> Measured:
            if not which.weighted:
                return which.measure.of(self.rows)
            return which.measure.of(self.rows.weighted_by(self.fit_weights(which.pair)))

        return measured

    def fit_weights(self, pair: Pair | None) -> Floats:
        """Each participant's, in the fit behind a measure's values: 1 / e, or for a pair h / e.

        Other arms only help with what all arms share, so there they need no more than h.
        """
        inverse = 1 / np.where(self._assigned > 0, self._assigned, np.inf)
        members = True if self.members is None else self.members
        if pair is None:
            return inverse * members
        assert self.allocation.probabilities is not None
        h = concurrence(*(self.allocation.probabilities[..., arm] for arm in pair))
        h = np.take_along_axis(h > 0 if self.is_per_participant else h, self.cohort, axis=1)
        return members * h * np.where(np.isin(self.rows.arm, pair), inverse, 1)

    # Their sums

    def _groups(self, values: Floats, is_observed: Mask | None) -> Groups:
        size, response, assigned = self._follow_up_if(is_observed)
        arm, has_value = self.rows.arm, ~np.isnan(values)
        cells = [
            self._cells(has_value & (arm == k), assigned, values) for k in range(self.rows.arms)
        ]
        return Groups(self.allocation, size, cells, response)

    def _follow_up_if(self, is_observed: Mask | None) -> tuple[Floats, Floats, Floats]:
        """`is_observed` marks those with an outcome, unless they are the same as in the rows."""
        return self._own_follow_up if is_observed is None else self._follow_up(is_observed)

    @cached_property
    def _own_follow_up(self) -> tuple[Floats, Floats, Floats]:
        return self._follow_up(self.rows.weight > 0)

    def _follow_up(self, is_observed: Mask) -> tuple[Floats, Floats, Floats]:
        """The cohorts' sizes, the arms' response rates, and each participant's propensity.

        Those after the last known outcome are left out, as theirs are pending.
        """
        rows, cohorts = self.rows, self.allocation.batch.shape[1]
        is_counted = _until_last(is_observed)
        size = _count(is_counted, self.cohort, cohorts)
        response = response_rates(
            *(_count(x, rows.arm, rows.arms) for x in (is_observed, is_counted))
        )
        by_path = self.protocol.model.structure.path_responses(rows, is_counted, is_observed)
        if by_path is None:
            return size, response, self._assigned
        return size, response, self._assigned * by_path / rows.own(response)

    def _cells(self, members: Mask, assigned: Floats, values: Floats) -> Cells:
        """One for each run of members with one cohort and probability, padded with empty ones."""
        places = np.flatnonzero(members)
        trial = np.repeat(np.arange(len(members)), np.count_nonzero(members, axis=1))
        cohort, assigned = self.cohort.take(places), assigned.take(places)
        is_new = changes(trial) | changes(cohort) | changes(assigned)
        runs = np.bincount(trial[is_new], minlength=len(members))
        is_filled, shape = np.arange(runs.max()) < runs[:, None], (len(runs), int(runs.max()))
        cell = np.flatnonzero(is_filled)[np.cumsum(is_new) - 1]
        sums = self.protocol.outcome.summarize(values.take(places), cell, shape)
        cohorts, probabilities = np.zeros(shape, int), np.zeros(shape)
        cohorts[is_filled], probabilities[is_filled] = cohort[is_new], assigned[is_new]
        return Cells(cohorts, probabilities, sums.count, *sums.moments())

    # Their predictions

    @cached_property
    def _predictions(self) -> Callable[[_Values], Floats]:
        @cache
        def predictions(which: _Values) -> Floats:
            values, predictors = self._measured(which).values, self.protocol.predictors
            means = self._as_predicted._running_means(values)
            if not predictors:
                return means
            modeled = predict_from_covariates(
                self.rows, predictors, values, self.known_from, which.measure
            )
            return np.where(np.isnan(modeled), means, modeled)

        return predictions

    def _running_means(self, values: Floats) -> Floats:
        """(trials, cohorts, arms), of the values that were known when each cohort began."""
        rows, (trials, cohorts) = self.rows, self.allocation.batch.shape
        entered = np.count_nonzero(rows.size, axis=1)[:, None]
        trial, place = np.nonzero(~np.isnan(values) & (self.known_from < entered))
        first_to_see = self.cohort[trial, self.known_from[trial, place] - 1] + 1
        shape = trials, cohorts + 1, rows.arms
        index = np.ravel_multi_index((trial, first_to_see, rows.arm[trial, place]), shape)
        center = values[trial[:1], place[:1]].sum()  # sums about it keep their digits
        count, total = (
            np.bincount(index, each, np.prod(shape)).reshape(shape).cumsum(axis=1)[:, :-1]
            for each in (None, values[trial, place] - center)
        )
        return running_means(count, center + total / np.maximum(count, 1))


def changes(values: Floats | Integers | Mask) -> Mask:
    """Marks the first of each run of equal values, along the last axis."""
    is_new = np.ones(values.shape, bool)
    is_new[..., 1:] = values[..., 1:] != values[..., :-1]
    return is_new


def batch_starts(period: Integers, probabilities: Floats | None) -> Mask:
    """Marks each participant who is the first of a period, or has other `probabilities`."""
    is_new = changes(period)
    if probabilities is not None:
        is_new |= changes(np.moveaxis(probabilities, -1, 0)).any(axis=0)
    return is_new


def _until_last(marks: Mask) -> Mask:
    return np.logical_or.accumulate(marks[:, ::-1], axis=1)[:, ::-1]


def _count(members: Mask, group: Integers, groups: int) -> Floats:
    """By (trial, group)."""
    index = (group + groups * np.arange(len(group))[:, None])[members]
    return np.bincount(index, minlength=len(group) * groups).reshape(-1, groups).astype(float)
