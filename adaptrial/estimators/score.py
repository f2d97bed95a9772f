"""Score intervals for weighted means.

A candidate value is kept if the weighted residuals from it are small beside their *predictable*
variance under it. That variance comes from the propensities, and not from which rare assignments
happened to be drawn, which is why these intervals hold where Wald's do not. With equal weights
they are the usual ones: Wilson's and Mee's for rates, Student's and Welch's for means.
"""

from abc import abstractmethod

import numpy as np

from adaptrial.base.arrays import Floats, ratio
from adaptrial.estimators.estimator import Estimator, Fit
from adaptrial.estimators.rates import RateContrastFit, RateFit, RiskContrastFit
from adaptrial.estimators.side import Side
from adaptrial.estimators.wald import WaldFit, contrast_bounds
from adaptrial.models.measure import Measure, Variance


class ScoreEstimator(Estimator):
    @property
    @abstractmethod
    def own_sides(self) -> Side:
        """For each arm's own mean."""

    @property
    @abstractmethod
    def paired_sides(self) -> tuple[Side, Side]:
        """For each contrast's two arms."""

    def means(self) -> Fit:
        return mean_fit(self.design.measure, self.own_sides)

    def contrasts(self, scale: str) -> Fit:
        return contrast_fit(self.design.measure, *self.paired_sides, scale)


def mean_fit(measure: Measure, side: Side) -> Fit:
    size = ratio(side.weight**2, side.information)  # as many plain outcomes as would say as much
    size = np.where(size > 0, size, np.nan)
    if measure.variance is Variance.BINOMIAL:
        return RateFit(side.estimate, size)
    if measure.variance is not Variance.FREE:
        law = 1 / side.exposure, side.dispersion, np.inf, np.maximum(side.freedom, 1)
        return RateFit(side.estimate.clip(0), size, *law)
    variance, freedom = _variance(measure, side)
    return WaldFit(side.estimate, np.sqrt(ratio(variance, size)), measure.bounds, freedom=freedom)


def contrast_fit(measure: Measure, arm: Side, versus: Side, scale: str) -> Fit:
    if measure.variance is Variance.BINOMIAL:
        return RiskContrastFit(arm, versus, scale)
    if measure.variance is not Variance.FREE:
        return RateContrastFit(arm, versus, scale, measure.variance is Variance.OVERDISPERSED)
    (var_a, free_a), (var_b, free_b) = _variance(measure, arm), _variance(measure, versus)
    # The statistic is linear in the candidate. Under it, the two plain means move to meet the
    # candidate, each in proportion to its variance.
    part_a = ratio(var_a * versus.plain_count, var_a * versus.plain_count + var_b * arm.plain_count)
    slope = arm.weight * part_a + versus.weight * (1 - part_a)
    residual = arm.weight * (arm.mean - arm.plain_mean)
    residual -= versus.weight * (versus.mean - versus.plain_mean)
    center = arm.plain_mean - versus.plain_mean + ratio(residual, slope)
    spread_a, spread_b = arm.information * var_a, versus.information * var_b
    freedom = ratio((spread_a + spread_b) ** 2, spread_a**2 / free_a + spread_b**2 / free_b)
    error = ratio(np.sqrt(spread_a + spread_b), slope)
    point = arm.estimate - versus.estimate
    bounds = contrast_bounds(measure.bounds, scale)
    return WaldFit(center + 0 * point, error, bounds, freedom=freedom, point=point)


def _variance(measure: Measure, side: Side) -> tuple[Floats, Floats]:
    """With its degrees of freedom. NaN for an arm that shows no spread."""
    if measure.known_sd is not None:
        return np.full_like(side.mean, measure.known_sd**2), np.full_like(side.mean, 1e20)
    return np.where(side.variance > 0, side.variance, np.nan), np.maximum(side.freedom, 1)
