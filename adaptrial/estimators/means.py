"""Student's and Welch's intervals for weighted means, widened where outcomes are skewed."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from adaptrial.base.arrays import Floats, bisect, ratio
from adaptrial.estimators.side import Side
from adaptrial.estimators.skewness import OF_MEANS, phased_in
from adaptrial.estimators.wald import WaldFit, contrast_bounds
from adaptrial.models.measure import Measure


@dataclass
class SkewedMeanFit(WaldFit):
    """A t interval for a sum of means, each of whose variances grows toward its long tail.

    At a distance of d standard errors, a mean with the skewness g has 1 + g d times its variance,
    as under exponential tilting. Each mean gets the score limits that follow, and those are
    combined by recovering their variances (MOVER; Zou and Donner 2008).
    """

    shares: Sequence[Floats] = ()  # each mean's, of the variance
    skews: Sequence[Floats] = ()  # of each mean, with the sign that it has in the sum
    imbalance: Floats | float = 0.0  # the sum's skewness if the arms' variances were equal

    @cached_property
    def _phase(self) -> Floats:
        observed = sum(
            skew * share**1.5 for share, skew in zip(self.shares, self.skews, strict=True)
        )
        return np.nan_to_num(phased_in(np.maximum(np.abs(observed), self.imbalance), OF_MEANS))

    def _reach(self, t: Floats, side: Floats | int) -> Floats:
        """Of the limit for this quantile, in standard errors."""
        halves = (side * skew * t / 2 for skew in self.skews)
        stretches = (np.exp(2 * np.arcsinh(half)) for half in halves)
        stretch = np.sqrt(sum(x * share for x, share in zip(stretches, self.shares, strict=True)))
        return t * (1 + self._phase * np.fmax(stretch - 1, 0))

    def _statistic(self) -> Floats:
        plain = super()._statistic()
        if not self._phase.any():
            return plain
        known, side = np.nan_to_num(plain), -np.sign(self.center)
        found = bisect(lambda t: self._reach(t, side) < known, 0 * known, known)
        return np.where(self._phase > 0, found + 0 * plain, plain)


def student_fit(measure: Measure, side: Side) -> SkewedMeanFit:
    variance, freedom = _variance(measure, side)
    error, skews = np.sqrt(ratio(variance, side.size)), [_skew(side)]
    return SkewedMeanFit(
        side.estimate, error, measure.bounds, freedom=freedom, shares=[np.ones(1)], skews=skews
    )


def welch_fit(measure: Measure, arm: Side, versus: Side) -> SkewedMeanFit:
    (var_a, free_a), (var_b, free_b) = _variance(measure, arm), _variance(measure, versus)
    # The statistic is linear in the candidate. Under it, the two plain means move to meet the
    # candidate, each in proportion to its variance.
    part_a = ratio(var_a * versus.plain_count, var_a * versus.plain_count + var_b * arm.plain_count)
    slope = arm.weight * part_a + versus.weight * (1 - part_a)
    residual = arm.weight * (arm.mean - arm.plain_mean)
    residual -= versus.weight * (versus.mean - versus.plain_mean)
    center = arm.plain_mean - versus.plain_mean + ratio(residual, slope)
    spread_a, spread_b = arm.information * var_a, versus.information * var_b
    spread, point = spread_a + spread_b, arm.estimate - versus.estimate
    skews, even = [_skew(arm), -_skew(versus)], ratio(versus.size, arm.size + versus.size)
    return SkewedMeanFit(
        center + 0 * point,
        ratio(np.sqrt(spread), slope),
        contrast_bounds(measure.bounds, "difference"),
        freedom=ratio(spread**2, spread_a**2 / free_a + spread_b**2 / free_b),
        point=point,
        shares=[ratio(spread_a, spread), ratio(spread_b, spread)],
        skews=skews,
        imbalance=np.abs(skews[0] * even**1.5 + skews[1] * (1 - even) ** 1.5),
    )


def _skew(side: Side) -> Floats:
    return ratio(side.skewness, np.sqrt(side.size))


def _variance(measure: Measure, side: Side) -> tuple[Floats, Floats]:
    """With its degrees of freedom. NaN for an arm that shows no spread."""
    if measure.known_sd is not None:
        return np.full_like(side.mean, measure.known_sd**2), np.full_like(side.mean, 1e20)
    return np.where(side.variance > 0, side.variance, np.nan), np.maximum(side.freedom, 1)
