"""Weighted comparison of concurrent participants."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from adaptrial.base.arrays import Floats, ratio
from adaptrial.estimators.adjustment.standardization import standardized
from adaptrial.estimators.adjustment.summaries import (
    AdjustedModelFit,
    AdjustedSummaries,
    adjusted_summaries,
)
from adaptrial.estimators.cohorts import Cohorts, Pair, concurrence
from adaptrial.estimators.estimator import Adjusted, Fit, Propensities, Stacked
from adaptrial.estimators.intervals.arm_summary import (
    DesignEffect,
    WeightedArmSummary,
    dispersions,
    pooled_dispersion,
    raised_toward,
)
from adaptrial.estimators.intervals.boundary import Boundary
from adaptrial.estimators.intervals.inversion import ModelFit
from adaptrial.estimators.intervals.score import ScoreEstimator
from adaptrial.models.adjustment import Adjustment
from adaptrial.models.outcome.measure import Measure, ModelMeasure, Variance

# An unlikely run of assignments may carry this much more variance than was predictable, and no more
# before the interval widens with it.
MOST_EXCESS = 1.5


class ConcurrentIpw(ScoreEstimator):
    """Two arms' means, each weighted by h / e, with h = (1 / e_a + 1 / e_b)^(−1/2).

    Both arms share h, so a common time trend cancels, and h is 0 while either arm is closed. Each
    participant adds about the same variance, so the score is like that of a fixed trial and a
    group-sequential boundary applies. The estimate keeps the bias of early stopping.

    Where propensities depend on the participant, that h would favor some kinds of participant, in
    whom the effect may be another. There h is 1 for all who could have got either arm.

    Where the cohorts are adjusted for covariates, each mean is standardized. Where the endpoint has
    visits, the means are those of the mixed model for repeated measures.
    """

    name = "concurrent_ipw"
    summary = "the propensity-weighted comparison of concurrently randomized participants"
    needs = Propensities.EVERY_ARM
    why_no_estimate = "an arm has no outcome among the participants who could be compared"

    def is_valid(self) -> bool:
        return self.design.has_plausible_propensities or not self.design.adaptive

    @property
    def boundary(self) -> Boundary:
        return self.design.boundary

    def inference(self, scale: str, comparisons: Boundary | None = None) -> Fit:
        fit, stages = super().inference(scale, comparisons), self.design.stages
        if stages is None or not stages.serves(self.design.pairs, scale):
            return fit
        assert isinstance(fit, Adjusted)
        return stages.inference(fit, scale, comparisons is not None)

    @property
    def adjustment(self) -> Adjustment | None:
        return self.cohorts.baseline.adjustment if self.cohorts.baseline else None

    @property
    def adjusts_for(self) -> Collection[str]:
        return self.adjustment.names if self.adjustment else ()

    @property
    def is_standardized(self) -> bool:
        return bool(self.adjustment) and self.design.measure.is_standardized

    @property
    def summarized(self) -> Measure:
        """A known standard deviation is not that of the working model's residuals."""
        measure = self.design.measure
        return replace(measure, known_sd=None) if self.is_standardized else measure

    @cached_property
    def arm_summaries(self) -> WeightedArmSummary:
        if not self.is_standardized:
            return self.unadjusted_arm_summaries
        each = enumerate(zip(*self.unadjusted_arm_summaries, strict=True))
        found = [self._adjusted(self.cohorts, [k], [WeightedArmSummary(*own)]) for k, own in each]
        return WeightedArmSummary.stack([own.arms[0] for own in found])

    @cached_property
    def pair_summaries(self) -> tuple[WeightedArmSummary, WeightedArmSummary]:
        pairs = [own.arms for own in self._adjusted_pairs] if self.is_standardized else self._pairs
        arm, versus = zip(*pairs, strict=True)
        return WeightedArmSummary.stack(arm), WeightedArmSummary.stack(versus)

    @property
    def design_effect(self) -> DesignEffect | None:
        if not self.is_standardized:
            return None
        return DesignEffect(*np.stack([np.array(own.effect) for own in self._adjusted_pairs], 1))

    @property
    def imbalances(self) -> Floats:
        if not self.is_standardized:
            return super().imbalances
        pairs = (standardized(self.fitted_to(p), p, self.design) for p in self.design.pairs)
        return np.stack([found.imbalance for found in pairs], axis=1)

    def why_missing(self, is_ratio: bool) -> str | None:
        model = self.cohorts.mixed_model
        return (model and model.failure) or super().why_missing(is_ratio)

    def means(self) -> Fit:
        if model := self.cohorts.mixed_model:
            return model.fit([(arm,) for arm in range(len(self.cohorts.arms))])
        return super().means()

    def contrasts(self, scale: str) -> Fit:
        measure = self.design.measure
        if model := self.cohorts.mixed_model:
            return model.fit(self.design.pairs)
        if not (self.is_standardized and isinstance(measure, ModelMeasure)):
            return super().contrasts(scale)
        return Stacked([self._adjusted_model(measure, k, scale) for k in range(len(self._pairs))])

    def _adjusted_model(self, measure: ModelMeasure, index: int, scale: str) -> Fit:
        pair, model = self.design.pairs[index], self._model(measure, index)
        cohorts = self.fitted_to(pair)
        assert cohorts.baseline is not None
        is_compared = np.isin(cohorts.baseline.rows.arm, pair) & ~np.isnan(cohorts.baseline.values)
        values = np.where(is_compared, model.influence_values(), np.nan)
        cohorts = replace(cohorts, baseline=cohorts.baseline.with_values(values))
        design = replace(self.design, measure=measure.influence(pair))
        found, sizes = standardized(cohorts, pair, design), self._effective_sizes(index).T
        unadjusted = ModelFit(model, scale, design.corrects_any_skewness)
        return AdjustedModelFit.of(unadjusted, scale, found, sizes, design)

    def _effective_sizes(self, index: int) -> Floats:
        return np.transpose([summary.size for summary in self._pairs[index]])

    @cached_property
    def _adjusted_pairs(self) -> list[AdjustedSummaries]:
        each = zip(self.design.pairs, self._pairs, strict=True)
        return [self._adjusted(self.fitted_to(pair), pair, own) for pair, own in each]

    def _adjusted(
        self, cohorts: Cohorts, arms: Sequence[int], unadjusted: Sequence[WeightedArmSummary]
    ) -> AdjustedSummaries:
        return adjusted_summaries(unadjusted, standardized(cohorts, arms, self.design), self.design)

    @cached_property
    def unadjusted_arm_summaries(self) -> WeightedArmSummary:
        arms = enumerate(self.cohorts.arms)
        return WeightedArmSummary.stack(
            [
                self._summary(k, np.sqrt(arm.known_propensity), arm.known_propensity)
                for k, arm in arms
            ]
        )

    @cached_property
    def _pairs(self) -> list[Sequence[WeightedArmSummary]]:
        return [self._pair(*pair) for pair in self.design.pairs]

    def fitted_to(self, pair: Pair) -> Cohorts:
        return self.cohorts.for_pair(pair)

    def _pair(self, arm: int, versus: int) -> tuple[WeightedArmSummary, WeightedArmSummary]:
        cohorts = self.cohorts.for_pair((arm, versus))
        own = self if cohorts is self.cohorts else ConcurrentIpw(cohorts, self.design)
        e_a, e_b = cohorts.arms[arm].known_propensity, cohorts.arms[versus].known_propensity
        h, either = concurrence(e_a, e_b), e_a + e_b
        return own._summary(arm, h, either), own._summary(versus, h, either)

    def _summary(self, arm: int, h: Floats, probability: Floats) -> WeightedArmSummary:
        """`probability` is that of being among the arms that are compared."""
        history, size = self.cohorts.arms[arm], self.cohorts.size
        cells = history.cells
        if self.design.is_per_participant:
            return self._per_participant_summary(arm, (h > 0) * 1.0)
        weights = cells.of(h) / cells.propensity
        weight, mean = cells.average(weights)
        information = (size * h**2 / np.maximum(history.known_propensity, 1e-300)).sum(axis=1)
        realized = (weights**2 * cells.count).sum(axis=1)
        if self.design.adaptive:
            information = np.maximum(information, realized / MOST_EXCESS)
        else:
            # The counts then say nothing of the outcomes, so one conditions on them, as usual.
            scale = np.nan_to_num(ratio((size * h).sum(axis=1), weight))
            weight, information = weight * scale, realized * scale**2
        # The common level is fitted evenly over time, or a trend would distort the variance.
        count, plain_mean = cells.average((weights > 0) / np.maximum(cells.of(probability), 1e-12))
        return WeightedArmSummary(
            weight, mean, information, count, plain_mean, *self._spreads[:, arm]
        )

    def _per_participant_summary(self, arm: int, h: Floats) -> WeightedArmSummary:
        """Those who seldom get an arm may also fare otherwise on it. So the information is at
        least what the weights predict, what they realize, and what their residuals show."""
        history, measure = self.cohorts.arms[arm], self.design.measure
        cells, (variance, df, *others) = history.cells, self._spreads[:, arm]
        weights = cells.of(h) / cells.propensity
        weight, mean = cells.average(weights)
        predicted = (self.cohorts.size * h / np.maximum(history.known_propensity, 1e-300)).sum(
            axis=1
        )
        realized = (weights**2 * cells.count).sum(axis=1)
        shown = (weights**2 * cells.squares_about(mean[:, None])).sum(axis=1)
        is_binary = measure.variance is Variance.BINOMIAL
        supposed = mean * (1 - mean) if is_binary else (measure.known_sd or 0) ** 2 or variance
        information = np.fmax(np.maximum(predicted, realized), ratio(shown, np.asarray(supposed)))
        size = np.nan_to_num(ratio(weight**2, realized))
        return WeightedArmSummary(
            weight, mean, information, size, mean, variance, np.minimum(df, size), *others
        )

    @cached_property
    def _spreads(self) -> Floats:
        """Each arm's variance, its degrees of freedom, its exposure, dispersion and skewness.

        With a skewed outcome, bad luck understates an arm's variance along with its mean, and
        adaptation then keeps it from recovering. So a variance below what all arms suggest is
        raised toward that, as far as chance could have lowered it.
        """
        (count, mean, squares), exposure = self.cohorts.moments(), self.cohorts.exposures()
        df = np.maximum(count - 1, 1)
        has_excess = self.design.measure.variance.is_of_counts
        variance, shares = squares / df, df * (count > 1)
        if self.design.adaptive:
            pooled = squares.sum(axis=0) / shares.sum(axis=0).clip(1)
            if has_excess:
                shared = pooled_dispersion(count, mean, variance, exposure)
                pooled = mean / exposure + shared * mean**2
            variance = raised_toward(pooled, variance, df)
        dispersion = dispersions(count, mean, variance, exposure) if has_excess else 0 * mean
        return np.array([variance, count - 1, exposure, dispersion, self.cohorts.skews()])
