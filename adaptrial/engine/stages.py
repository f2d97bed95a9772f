"""Dividing a trial's data into the stages of a combination test.

An outcome belongs to the first look that sees it. So one that is pending at an interim analysis,
which cannot have acted on it, is in a later stage. The follow-up of a time to an event runs on
through the stages, and there each look's test is of all the data.

Where another endpoint tells an interim analysis of those who are pending, a stage is instead the
participants who were randomized in it. Each look then reads the earlier stages again.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cache, cached_property

import numpy as np

from adaptrial.base.arrays import Floats, Integers, Mask, ratio
from adaptrial.decisions import GroupSequential
from adaptrial.decisions.combination import CombinationPlan
from adaptrial.decisions.stages import CombinationScores, Stages
from adaptrial.engine.estimation.look_analysis import LookAnalysis, TableAnalysis
from adaptrial.engine.source import Source
from adaptrial.engine.state import State
from adaptrial.estimators.estimator import Fit
from adaptrial.models.outcome.measure import ModelMeasure, Variance
from adaptrial.models.scales import stretch, unlink
from adaptrial.protocol import Protocol

FEWEST_OUTCOMES = 2  # on each arm, from which on outcomes that are all alike count as a z of 0


@dataclass(frozen=True)
class Stage:
    """What one look adds, in the trials that were running. Nothing is computed until asked for."""

    protocol: Protocol
    look: int
    trials: Integers
    analysis: LookAnalysis
    family: Mask  # (trials, arms): those that were open as the stage began
    is_open: Mask  # those that still are
    took_place: Mask  # (trials,)
    revised: tuple["Stage", ...] = ()  # the earlier stages, if this look has more of their outcomes
    is_unfollowed: Mask | bool = False  # open throughout, but closed before the outcomes came
    _fits: dict[str, Fit] = field(default_factory=dict, repr=False)

    @property
    def plan(self) -> CombinationPlan:
        assert self.protocol.combination is not None
        return self.protocol.combination

    def deviates(self, scale: str, values: Floats | float) -> Floats:
        """(trials, arms): of the tests that the contrasts have these values. NaN with no test."""
        if scale not in self._fits:
            self._fits[scale] = self.analysis.fit(self.protocol.contrasts, scale)
        values = np.broadcast_to(values, self.family.shape)[:, self.plan.arms]
        return self._by_arm(self._fits[scale].deviate(values.T))

    @property
    def z(self) -> Floats:
        """For the protocol's own null hypothesis, and above 0 for benefit."""
        size, scale = self.plan.margin
        direction = self.protocol.outcome.direction_on(scale)
        return direction * self.deviates(scale, unlink(np.array(direction * size), scale))

    @cached_property
    def record(self) -> Stages:
        z, scale = self.z, self.plan.margin.scale
        counts = np.minimum(self._counts, self._of_control(self._counts))
        is_tested = (
            self.family & self.is_open & (counts >= np.where(np.isnan(z), FEWEST_OUTCOMES, 1))
        )
        is_tested &= np.logical_not(self.is_unfollowed)
        information = self._by_arm(self.analysis.information(self.protocol.contrasts, scale))
        fraction = self.plan.fractions[self.look] * self.took_place
        z, information = np.nan_to_num(z) * is_tested, information * is_tested
        found = Stages(z, information, self._loadings, self.family, fraction)
        return found.mapped(lambda part: part[:, None])

    def settled(self) -> "Stage":
        """With its data read, so that the source may move on."""
        for stage in (*self.revised, self):
            _ = stage.record
        return self

    @cached_property
    def _counts(self) -> Floats:
        return self.analysis.outcomes

    @property
    def _loadings(self) -> Floats:
        """The root of the control's share in the variance of each contrast.

        An arm that closed within the stage is taken to be independent, which is conservative.
        """
        if len(self.plan.arms) == 1:
            return np.zeros(self.family.shape)
        own = self._of_control(self._counts) * self._variance_ratios()
        shares = ratio(self._counts, self._counts + own)
        if np.any(self.is_unfollowed):
            shares = np.where(self.is_unfollowed, self._shares_as_randomized(), shares)
        return np.sqrt(np.nan_to_num(shares)) * (self.family & self.is_open)

    def _shares_as_randomized(self) -> Floats:
        """Those that the outcomes would have given, had they all been awaited."""
        assert isinstance(self.analysis, TableAnalysis)
        rows = self.analysis.groups.rows
        randomized = replace(rows, weight=rows.size).count
        return ratio(randomized, randomized + self._of_control(randomized))

    def _variance_ratios(self) -> Floats | float:
        """Of one outcome on each arm to one on the control, under the null hypothesis."""
        outcome, (size, scale) = self.protocol.outcome, self.plan.margin
        measure = outcome.measure(scale)
        if self.plan.is_cumulative:
            return float(np.exp(-outcome.direction_on(scale) * size))
        follows_mean = measure.variance in (Variance.BINOMIAL, Variance.POISSON) and not size
        if follows_mean or measure.known_sd or isinstance(measure, ModelMeasure):
            return 1.0
        arm, control = (
            ratio(each.variance, stretch(each.mean, measure.plain(scale)) ** 2)
            for each in self.analysis.estimator(self.protocol.contrasts, scale).pair_summaries
        )
        found = self._by_arm(ratio(arm, control))
        return np.where(found > 0, found, 1.0)

    def _of_control(self, values: Floats) -> Floats:
        return values[:, self.protocol.is_control]

    def _by_arm(self, by_contrast: Floats) -> Floats:
        found = np.zeros(self.family.shape)
        found[:, self.plan.arms] = by_contrast.T
        return found


def stage_at(
    protocol: Protocol, source: Source, index: int, state: State, analysis: LookAnalysis
) -> Stage:
    """That which the look of event `index` ends. `analysis` is of all its data."""
    look, reached = source.events[index].look, source.reached(state)
    assert look is not None
    took_place = np.ones(len(state.trials), bool) if reached is None else reached
    family = source.stage_family(index, state) & ~protocol.is_control & took_place[:, None]
    stage = Stage(
        protocol, look, state.trials, analysis, family, state.trial_status.active, took_place
    )
    if stage.plan.by_participant:
        return _by_participant(stage, state, source.entered_by_look(state))
    return replace(stage, analysis=source.stage_analysis(protocol, state, analysis, took_place))


def _by_participant(whole: Stage, state: State, entered: Mapping[int, Integers]) -> Stage:
    """`whole` has all of the look's data. A look that did not take place ended no stage."""
    analysis, earlier = whole.analysis, state.stages or Stages.none(*whole.family.shape)
    assert isinstance(analysis, TableAnalysis)
    places, revised = np.arange(analysis.groups.rows.arm.shape[1]), []
    start = np.zeros(len(whole.trials), int)
    for look, took_place in enumerate(np.diff(earlier.fractions, axis=1, prepend=0).T > 0):
        if not took_place.any():
            continue
        end, family = np.where(took_place, entered[look], start), earlier.family[:, look]
        own = analysis.as_stage((places < np.c_[start]) | (places >= np.c_[end]))
        stage = Stage(whole.protocol, look, whole.trials, own, family, family, took_place)
        if not whole.plan.follows_dropped:
            stage = replace(stage, is_unfollowed=family & ~whole.is_open)
        revised.append(stage)
        start = end
    latest = analysis.as_stage(places < np.c_[start])
    return replace(whole, analysis=latest, revised=tuple(revised))


def combination_scores(state: State, stage: Stage, analysis: LookAnalysis) -> CombinationScores:
    """With the earlier stages as they were when they ended, unless the look has revised them."""
    protocol, rule = stage.protocol, stage.protocol.decisions.superiority
    assert isinstance(rule, GroupSequential)
    earlier = Stages.none(*stage.family.shape)
    if state.stages and not stage.revised:
        earlier = state.stages
    for each in stage.revised:
        earlier = earlier.followed_by(each.look, each.record)
    return CombinationScores(
        stage.plan,
        rule.plan,
        earlier.followed_by(stage.look, stage.record),
        is_last=stage.look == protocol.schedule.last_look,
        pooled_z=cache(lambda: np.nan_to_num(replace(stage, analysis=analysis, _fits={}).z)),
    )
