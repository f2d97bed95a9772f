"""Score intervals where a value's variance follows from its mean: risks, and rates of events."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np

from adaptrial.base.arrays import Floats
from adaptrial.estimators.estimator import Fit
from adaptrial.estimators.roots import WIDEST_LOG_RATIO, solve_falling
from adaptrial.estimators.side import Side
from adaptrial.estimators.wald import contrast
from adaptrial.models.scales import is_ratio, stretch, unlink


def _quantile(alpha: float, freedom: Floats | float = np.inf) -> Any:
    from scipy.special import ndtri, stdtrit

    return -ndtri(alpha / 2) if np.all(np.isinf(freedom)) else -stdtrit(freedom, alpha / 2)


@dataclass
class RateFit(Fit):
    """Of a mean μ, where one value's variance is linear × μ + square × μ². For a risk: Wilson's."""

    estimate: Floats
    size: Floats
    linear: Floats | float = 1.0
    square: Floats | float = -1.0
    highest: float = 1.0
    freedom: Floats | float = np.inf

    def interval(self, alpha: float) -> tuple[Floats, Floats]:
        rate, pull = self.estimate, _quantile(alpha, self.freedom) ** 2 / self.size
        variance, half = np.abs(rate * (self.linear + self.square * rate)), pull * self.linear / 2
        far, leading = rate + half + np.sqrt(pull * variance + half**2), 1 - pull * self.square
        upper = np.where(leading <= 0, np.inf, far / np.where(leading <= 0, 1, leading))
        return np.clip(rate**2 / far, 0, rate), np.clip(upper, rate, self.highest)

    def p_value(self) -> Floats:
        return np.full_like(self.estimate, np.nan)


class ScoreContrastFit(Fit):
    freedom: Floats | float = np.inf
    widest_difference: float

    def __init__(self, arm: Side, versus: Side, scale: str) -> None:
        self.arm, self.versus, self.scale = arm, versus, scale
        self.estimate = unlink(
            contrast(arm.estimate.clip(0), versus.estimate.clip(0), scale), scale
        )
        self.exists = (arm.weight > 0) & (versus.weight > 0)

    @abstractmethod
    def _means_under(self, candidate: Floats, a: Side, b: Side) -> tuple[Floats, Floats]:
        """The two means' maximum-likelihood values given their contrast, without the weights."""

    @abstractmethod
    def _variance(self, side: Side, mean: Floats) -> Floats: ...

    @abstractmethod
    def _far_difference(self) -> Floats | float:
        """How far from zero a difference is sought."""

    def p_value(self) -> Floats:
        from scipy.special import stdtr

        z = self._statistic(np.zeros_like(self.estimate), *self.arm, *self.versus)
        return np.where(self.exists, 2 * stdtr(self.freedom, -np.abs(z)), np.nan)

    def interval(self, alpha: float) -> tuple[Floats, Floats]:
        edge = WIDEST_LOG_RATIO if is_ratio(self.scale) else self._far_difference()
        critical = _quantile(alpha, self.freedom) * np.array([1, -1])[:, None, None]

        def excess(candidate: Floats, critical: Floats, *sides: Floats) -> Floats:
            return np.arcsinh(self._statistic(candidate, *sides)) - np.arcsinh(critical)

        # Searching on the side of zero that the test points to keeps interval and p-value as one.
        sides = (*self.arm, *self.versus)
        above = excess(np.zeros_like(self.estimate), critical, *sides) > 0
        ends = solve_falling(excess, edge * (above - 1), edge * above, critical, *sides)
        limit = np.inf if is_ratio(self.scale) else self.widest_difference
        ends = np.where(np.abs(ends) < edge, ends, np.copysign(limit, ends))
        lower, upper = np.where(self.exists, unlink(ends, self.scale), np.nan)
        return lower, upper

    def _statistic(self, candidate: Floats, *sides: Floats) -> Floats:
        a, b = Side(*sides[: len(sides) // 2]), Side(*sides[len(sides) // 2 :])
        mean_a, mean_b = self._means_under(candidate, a, b)
        # These factors make the statistic insensitive to the means' common level.
        factor_a, factor_b = stretch(mean_b, self.scale), stretch(mean_a, self.scale)
        score = factor_a * a.weight * (a.mean - mean_a) - factor_b * b.weight * (b.mean - mean_b)
        variance = factor_a**2 * a.information * self._variance(a, mean_a)
        variance = variance + factor_b**2 * b.information * self._variance(b, mean_b)
        return np.where(variance > 0, score, 0.0) / np.sqrt(np.maximum(variance, 1e-300))


class RateContrastFit(ScoreContrastFit):
    """Events in an exposure. A dispersion has to be estimated, so it calls for t's quantiles."""

    widest_difference = np.inf

    def __init__(self, arm: Side, versus: Side, scale: str, overdispersed: bool) -> None:
        super().__init__(arm, versus, scale)
        if overdispersed:
            self.freedom = np.maximum(arm.freedom, 1) + np.maximum(versus.freedom, 1)

    def _variance(self, side: Side, mean: Floats) -> Floats:
        return mean * (1 / side.exposure + side.dispersion * mean)

    def _far_difference(self) -> Floats | float:
        return 1e3 * sum(np.abs(side.mean) + 1 / side.exposure for side in (self.arm, self.versus))

    def _means_under(self, candidate: Floats, a: Side, b: Side) -> tuple[Floats, Floats]:
        """As for Poisson counts, with each arm's exposure discounted for its dispersion."""
        rate_a, rate_b = a.plain_mean.clip(0), b.plain_mean.clip(0)
        t_a, t_b = (
            side.plain_count / (1 / side.exposure + side.dispersion * rate)
            for side, rate in ((a, rate_a), (b, rate_b))
        )
        t_a = t_a / np.maximum(t_a + t_b, 1e-300)
        pooled = t_a * rate_a + (1 - t_a) * rate_b
        if is_ratio(self.scale):
            versus = pooled / (t_a * np.exp(candidate) + (1 - t_a))
            return versus * np.exp(candidate), versus
        half = (pooled - candidate) / 2
        versus = half + np.sqrt(np.maximum(half**2 + (1 - t_a) * rate_b * candidate, 0))
        return np.maximum(versus + candidate, 0), versus


class RiskContrastFit(ScoreContrastFit):
    widest_difference = 1.0

    def _variance(self, side: Side, mean: Floats) -> Floats:
        return mean * (1 - mean)

    def _far_difference(self) -> float:
        return 1 - 1e-12

    def _means_under(self, candidate: Floats, a: Side, b: Side) -> tuple[Floats, Floats]:
        return _risks_under(candidate, a, b, self.scale)


def _risks_under(candidate: Floats, a: Side, b: Side, scale: str) -> tuple[Floats, Floats]:
    total = np.maximum(a.plain_count + b.plain_count, 1e-300)
    n_a, n_b = a.plain_count / total, b.plain_count / total
    x_a, x_b = n_a * a.plain_mean, n_b * b.plain_mean
    x = np.clip(x_a + x_b, 0, 1)
    if scale == "difference":  # the middle root of a cubic
        d = candidate
        second, first = d * (1 + n_b) - 1 - x, (n_b * d - 1 - 2 * x_b) * d + x
        q = second**3 / 27 - second * first / 6 + x_b * d * (1 - d) / 2
        p = np.sqrt(np.maximum(second**2 / 9 - first / 3, 1e-30))
        root = 2 * p * np.cos((np.pi + np.arccos(np.clip(q / p**3, -1, 1))) / 3) - second / 3
        rate_b = np.clip(np.where(d == 0, x, root), np.maximum(-d, 0), np.minimum(1 - d, 1))
        return np.clip(rate_b + d, 0, 1), rate_b
    r = np.exp(candidate)

    def rate(r: Floats, n_own: Floats, n_other: Floats, x_own: Floats, x_other: Floats) -> Floats:
        """The comparator's rate: a root of a quadratic, in the form that keeps its digits."""
        if scale == "risk_ratio":
            square, linear = -r, r * (n_other + x_own) + x_other + n_own
        else:
            square, linear = n_own * (r - 1), r * (n_other - x) + n_own + x
        radical = np.sqrt(np.maximum(linear**2 + 4 * square * x, 0))
        small = 2 * x / np.maximum(linear + radical, 1e-300)
        large = (radical - linear) / np.maximum(2 * square, 1e-300)
        return np.clip(np.where(linear >= 0, small, large), 0, 1)

    with np.errstate(over="ignore"):
        return rate(1 / r, n_a, n_b, x_a, x_b), rate(r, n_b, n_a, x_b, x_a)
