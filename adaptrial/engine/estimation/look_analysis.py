"""The primary analysis of the data that one look has, as if no other look were ever conducted."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from adaptrial.base.arrays import Floats, Mask, ratio
from adaptrial.engine.estimation.participant_groups import ParticipantGroups
from adaptrial.engine.scheduler import planned_size
from adaptrial.estimators.cohorts import Cohorts, Pair
from adaptrial.estimators.estimator import Design, Exponential, Fit, Stacked
from adaptrial.estimators.information import Tally
from adaptrial.estimators.intervals.boundary import ONE_LOOK
from adaptrial.estimators.intervals.inversion import ModelFit
from adaptrial.estimators.methods.concurrent_ipw import ConcurrentIpw
from adaptrial.estimators.mixed_model import MixedModel
from adaptrial.models import Outcome
from adaptrial.models.inference import Inference
from adaptrial.models.outcome.measure import Measure, ModelMeasure
from adaptrial.protocol import Protocol
from adaptrial.protocol.combination import has_unblinded_reestimation


def single_look_design(protocol: Protocol, inference: Inference) -> Design:
    """All that decides a contrast's test. An analysis adds how the trial could have stopped."""
    adapts = protocol.allocation.adaptive or protocol.is_per_participant
    return Design(
        inference=inference,
        measure=protocol.outcome.measures[0],
        pairs=protocol.contrasts,
        planned_size=planned_size(protocol.as_planned.schedule),
        adaptive=adapts or has_unblinded_reestimation(protocol),
        boundary=ONE_LOOK,
        bootstrap=None,
        has_plausible_propensities=not protocol.lacks_positivity,
        is_per_participant=protocol.is_per_participant,
        has_predictors=bool(protocol.predictors),
        corrects_any_skewness=protocol.allocation.adaptive and protocol.tests_scores,
    )


def contrast_information(estimator: ConcurrentIpw, scale: str) -> Floats:
    """(pairs, trials), in a unit that is the same at every look and in the final analysis."""
    if _is_counted(estimator.design.outcome, scale):
        cohorts = estimator.cohorts
        return _counted(cohorts.tally(), cohorts.mixed_model, estimator.design.pairs)
    variance = sum(ratio(each.variance, each.size) for each in estimator.pair_summaries)
    return np.nan_to_num(ratio(np.ones(1), np.asarray(variance)))


def _counted(tally: Tally, model: MixedModel | None, pairs: Sequence[Pair]) -> Floats:
    """In outcomes. Earlier visits count for as many as they are worth in the fit."""
    return tally.information(pairs) * (model.gain(pairs) if model else 1)


def _is_counted(outcome: Outcome, scale: str) -> bool:
    return outcome.follow_up.count_gives_information(outcome.measure(scale))


class LookAnalysis(ABC):
    """Of a batch of trials. Nothing is computed until it is asked for."""

    @property
    @abstractmethod
    def design(self) -> Design: ...

    @abstractmethod
    def sample(self, measure: Measure, weighted: bool = True) -> Cohorts:
        """This method is the look's `Sample`."""

    @property
    def tally(self) -> Tally:
        return self.sample(self.design.measure).tally()

    @property
    @abstractmethod
    def outcomes(self) -> Floats:
        """(trials, arms): how many participants have a record."""

    def estimator(self, pairs: Sequence[Pair], scale: str) -> ConcurrentIpw:
        design = replace(self.design, pairs=pairs)
        return ConcurrentIpw.of(self.sample, design, design.outcome.measure(scale))

    def fit(self, pairs: Sequence[Pair], scale: str) -> Fit:
        return self.estimator(pairs, scale).fit(scale)

    def information(self, pairs: Sequence[Pair], scale: str) -> Floats:
        """As `contrast_information` gives it."""
        if _is_counted(self.design.outcome, scale):
            return self.tally.information(pairs)
        return contrast_information(self.estimator(pairs, scale), scale)


class SummedAnalysis(LookAnalysis):
    """For a family whose values are its outcomes."""

    def __init__(
        self, protocol: Protocol, inference: Inference, build: Callable[[], Cohorts]
    ) -> None:
        self.protocol, self.inference, self._build = protocol, inference, build

    @cached_property
    def design(self) -> Design:
        return single_look_design(self.protocol, self.inference)

    @cached_property
    def _cohorts(self) -> Cohorts:
        return self._build()

    def sample(self, measure: Measure, weighted: bool = True) -> Cohorts:
        return self._cohorts

    @property
    def outcomes(self) -> Floats:
        return self.tally.counts.sum(axis=1)


class TableAnalysis(LookAnalysis):
    def __init__(self, build: Callable[[], tuple[ParticipantGroups, Design]]) -> None:
        self._build = build

    @cached_property
    def _built(self) -> tuple[ParticipantGroups, Design]:
        return self._build()

    @property
    def groups(self) -> ParticipantGroups:
        return self._built[0]

    @property
    def design(self) -> Design:
        return self._built[1]

    def sample(self, measure: Measure, weighted: bool = True) -> Cohorts:
        return self.groups.cohorts(measure, weighted)

    @cached_property
    def tally(self) -> Tally:
        return self.groups.tally()

    @property
    def outcomes(self) -> Floats:
        return self.groups.rows.count

    def as_stage(self, earlier: Mask | None) -> "TableAnalysis":
        """Without the `earlier` participants. Within a stage, no count follows the outcomes."""

        def build() -> tuple[ParticipantGroups, Design]:
            groups = self.groups
            if earlier is not None:
                groups = replace(groups, rows=groups.rows.only(~earlier))
            return groups, replace(self.design, adaptive=False)

        return TableAnalysis(build)

    def information(self, pairs: Sequence[Pair], scale: str) -> Floats:
        if model := self.groups.mixed_model:
            return _counted(self.tally, model, pairs)
        return super().information(pairs, scale)

    def fit(self, pairs: Sequence[Pair], scale: str) -> Fit:
        """A model that reads the rows themselves is spared the cohorts, which take far longer."""
        groups, measure = self.groups, self.design.outcome.measure(scale)
        if mixed := groups.mixed_model:
            return Exponential(mixed.fit(pairs)) if measure.is_log else mixed.fit(pairs)
        if isinstance(measure, ModelMeasure) and not groups.is_per_participant:
            compared = measure.comparisons(groups.rows, groups.protocol.adjustment)
            if compared:
                models = (compared(pair, self._weights(pair)) for pair in pairs)
                in_full = self.design.corrects_any_skewness
                return Stacked([ModelFit(model, scale, in_full) for model in models])
        return super().fit(pairs, scale)

    def _weights(self, pair: Pair) -> Floats | None:
        """None if they are the same throughout each arm."""
        probabilities = self.tally.probabilities
        is_constant = (probabilities == probabilities[:, :1]).all()
        if is_constant and np.all(probabilities[:, 0, pair] > 0):
            return None
        return self.groups.fit_weights(pair)
