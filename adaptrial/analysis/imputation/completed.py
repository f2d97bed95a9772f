"""The primary estimator on completed data sets, which are a batch of trials to it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from adaptrial.analysis.estimation.subset import subset_estimator, subset_groups
from adaptrial.analysis.estimation.weighted_data import WeightedData
from adaptrial.analysis.imputation.imputer import Departure, Imputer, Series
from adaptrial.analysis.imputation.missing import Missing
from adaptrial.analysis.imputation.predictors import Predictors
from adaptrial.base.arrays import Floats, Mask, pieces
from adaptrial.base.errors import FitError
from adaptrial.engine.estimation.cohort_builder import CohortAllocation
from adaptrial.engine.estimation.participant_groups import ParticipantGroups
from adaptrial.estimators import ConcurrentIpw
from adaptrial.estimators.intervals.deviates import critical_deviate, t_of_deviate
from adaptrial.estimators.intervals.wald import WaldFit
from adaptrial.models.rows import Rows
from adaptrial.models.scales import relink
from adaptrial.protocol.analysis_plan.imputation import (
    AT_RANDOM,
    JUMP_TO_REFERENCE,
    Imputation,
    earlier_endpoints,
)
from adaptrial.protocol.endpoints.visits import visit_endpoints

NUMBERS_AT_ONCE = 4_000_000  # imputations × participants × columns
# An arm can bear a model of its own with so many outcomes, and so many more for each column.
FEWEST_BY_ARM, FOR_EACH_COLUMN = 10, 5


class Analyses(NamedTuple):
    """Each is (contrasts, imputations), on the axis on which a contrast is a difference."""

    estimate: Floats
    variance: Floats
    df: Floats


@dataclass(frozen=True)
class CompletedData:
    data: WeightedData
    plan: Imputation

    @cached_property
    def missing(self) -> Missing:
        return Missing.of(self.data.replay)

    @cached_property
    def _members(self) -> Mask:
        return ~self.missing.forbids_use

    @cached_property
    def observed(self) -> ConcurrentIpw:
        """The same analysis with nothing imputed."""
        return subset_estimator(self.data.groups, self.data.design, self._members)

    @cached_property
    def _groups(self) -> ParticipantGroups:
        return subset_groups(self.data.groups, self._members)

    @cached_property
    def predictors(self) -> Predictors:
        return Predictors.of(self.data, self.plan.auxiliary or (), self._members)

    @cached_property
    def imputer(self) -> Imputer:
        run, rows, columns = self.data.replay, self._groups.rows, self.predictors.columns
        series = [*self._earlier(), Series(run.endpoint, run.protocol.outcome.for_imputation, rows)]
        by_arm = self.plan.by_arm
        if by_arm is None:
            fewest = min(each.rows.count[rows.count > 0].min() for each in series)
            by_arm = fewest >= FEWEST_BY_ARM + FOR_EACH_COLUMN * (len(columns) + len(series) - 1)
        return Imputer(series, columns, self.missing.among(self._members), bool(by_arm))

    def _earlier(self) -> Iterator[Series]:
        """Those of which every arm has some values."""
        run = self.data.replay
        whole = run.whole or run
        for name in earlier_endpoints(whole.protocol, run.endpoint):
            own = whole.for_endpoint(name)
            rows = own.rows.changed(lambda part: part[..., self._members])
            if rows.count[self._groups.rows.count > 0].all():
                yield Series(name, own.protocol.outcome.for_imputation, rows)

    def analyses(self) -> list[Analyses]:
        """One for each scenario. Each starts from the same seed, whichever others there are."""
        imputer, departures = self.imputer, [self._departure(*each) for each in self.plan.scenarios]
        columns = 1 + len(imputer.baseline) + len(imputer.series)
        parts = pieces(self.plan.imputations, columns * self._members.size, NUMBERS_AT_ONCE)
        found: list[list[Analyses]] = [[] for _ in departures]
        for part in parts:
            draws, seed = part.stop - part.start, (self.data.replay.rows.seed, part.start)
            start = imputer.without_gaps(np.random.default_rng([*seed, 1]), draws)
            for departure, own in zip(departures, found, strict=True):
                values = imputer.completed(np.random.default_rng(seed), draws, start, departure)
                own.append(self._analyzed(self._with(values)))
        return [Analyses(*np.concatenate(own, axis=2)) for own in found]

    def _departure(self, assumption: str, delta: Mapping[str, float]) -> Departure:
        protocol, reference = self.data.protocol, None
        if assumption != AT_RANDOM:
            reference = protocol.arm_names.index(str(self.plan.reference_in(protocol)))
            if not self._groups.rows.count[0, reference]:
                raise FitError("the reference arm has no outcome")
        shifts = np.array([delta.get(name, 0.0) for name in protocol.arm_names])
        return Departure(reference, assumption == JUMP_TO_REFERENCE, shifts)

    def _with(self, values: Sequence[Floats]) -> ParticipantGroups:
        """Each participant keeps the allocation probabilities that they had."""
        groups, imputer, each = self._groups, self.imputer, np.zeros(len(values[-1]), int)
        assert groups.assigned is not None
        assert groups.allocation.probabilities is not None
        filled = {
            series.name: replace(
                series.rows.take(each),
                outcome=own,
                weight=(series.is_known | imputer.is_analyzed) * np.ones(own.shape),
            )
            for series, own in zip(imputer.series, values, strict=True)
        }
        endpoint = self.data.replay.endpoint
        visits = zip(visit_endpoints(endpoint, groups.protocol.outcome), groups.visits, strict=True)
        allocation = groups.allocation.probabilities[each], groups.allocation.batch[each]
        return replace(
            groups,
            rows=_followed(filled[endpoint], imputer.missing),
            cohort=groups.cohort[each],
            allocation=CohortAllocation.of(*allocation),
            assigned=groups.assigned[each],
            known_from=groups.known_from[each],
            visits=[filled.get(name) or rows.take(each) for name, rows in visits],
        )

    def _analyzed(self, groups: ParticipantGroups) -> Analyses:
        """A score interval has no standard error, so that is read from its width.

        At a deviate of 1 it is nearly Wald's. The protocol's level gives more where events are few
        or outcomes are skewed, and the larger one counts.
        """
        design, protocol = self.observed.design, self.data.protocol
        scale = design.measure.plain(protocol.scale)
        fit = ConcurrentIpw.of(groups.cohorts, design, design.measure).contrasts(scale)
        z = np.array([1.0, critical_deviate(1 - protocol.analysis.level)])[:, None, None]
        own_df = fit.df if isinstance(fit, WaldFit) else np.inf
        lower, upper = relink(fit.limit(np.array([z, -z])), scale)
        with np.errstate(invalid="ignore"):
            error = ((upper - lower) / (2 * t_of_deviate(z, own_df))).max(axis=0)
        sizes = groups.rows.count.T[np.array(design.pairs)].sum(axis=1)
        df = np.minimum(own_df, np.maximum(sizes - 2, 1))
        return Analyses(relink(fit.estimate, scale), error**2, df)


def _followed(rows: Rows, missing: Missing) -> Rows:
    """With the exposures of those who were imputed. A time is censored at its planned end."""
    if missing.end is None:
        return replace(rows, exposure=missing.exposure * rows.weight)
    times = rows.outcome
    return replace(
        rows,
        outcome=np.where(missing.lost, times <= missing.end, rows.outcome),
        exposure=np.where(missing.lost, np.minimum(times, missing.end), rows.exposure),
    )
