"""The default primary analysis."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from adaptrial.base.arrays import Floats, Integers, Mask, ratio
from adaptrial.estimators.bootstrap import Bias, Bootstrap, InducedBias
from adaptrial.estimators.estimator import Fit
from adaptrial.estimators.intervals.arm_summary import WeightedArmSummary
from adaptrial.estimators.intervals.boundary import Boundary
from adaptrial.estimators.intervals.score import mean_fit
from adaptrial.estimators.intervals.wald import contrast
from adaptrial.estimators.methods.concurrent_ipw import ConcurrentIpw
from adaptrial.models.scales import relink, unlink
from adaptrial.models.truth.scenario import Truth

# The bias at fitted means is not the bias at the true ones. Each bootstrap generation starts from
# the fitted means of the last, which shows how that error grows; these weights extrapolate it away.
GENERATIONS = (3, -3, 1)
ORDERS = (GENERATIONS, (2, -1, 0), (1, 0, 0))  # each leaves more bias, and adds less noise
# The first is used whose Monte Carlo error is within this fraction of a standard error.
MOST_NOISE, FEWEST_ESTIMATES = 0.3, 30
SMALL_NOISE = 0.02  # replicates are added until it is within this, or they would take too long


class BiasCorrected(ConcurrentIpw):
    """The concurrent estimate, less the bias that it shows when the trial is run again.

    Weighting removes most of the bias of allocation and none of that of stopping. So the protocol
    is run again at the fitted means (a parametric bootstrap), and the bias found there is
    subtracted. The interval and p-value are the concurrent estimate's, which need no correction.

    Under a combination test, its stages give the correction instead. A further endpoint's follows
    from the primary one's.
    """

    name = "bias_corrected"
    summary = f"{ConcurrentIpw.summary}, corrected for bias by a parametric bootstrap"
    by_default = False  # it is the primary row already

    def inference(self, scale: str, comparisons: Boundary | None = None) -> Fit:
        fit, stages = super().inference(scale, comparisons), self.design.stages
        if stages is None or comparisons is not None:
            return fit
        return stages.corrected(fit, self._fits[scale], self.design.pairs, scale)

    def means(self) -> Fit:
        if self.design.bootstrap is None:
            return super().means()
        error = np.linalg.norm(self._split(self.bias.noise)[0], axis=-1)
        return _Moved(super().means(), self._corrected[0], error, np.isnan(error))

    def contrasts(self, scale: str) -> Fit:
        if self.design.bootstrap is None:
            return super().contrasts(scale)
        fit, (_, arm, versus) = super().contrasts(scale), self._corrected
        before = contrast(self.pair_summaries[0].estimate, self.pair_summaries[1].estimate, scale)
        _, arm_noise, versus_noise = self._split(self.bias.noise)
        with np.errstate(invalid="ignore"):
            after = contrast(arm, versus, scale)
            correction = np.nan_to_num(after - before, posinf=0, neginf=0)
            shaken = contrast(arm[..., None] + arm_noise, versus[..., None] + versus_noise, scale)
            error = np.linalg.norm(shaken - after[..., None], axis=-1)
            moved = relink(fit.estimate, scale) + correction
            error = unlink(moved + error, scale) - unlink(moved, scale)
        return _Moved(fit, unlink(moved, scale), error, np.isnan(arm_noise[..., 0]))

    @cached_property
    def _corrected(self) -> list[Floats]:
        """Each arm's own mean, and the two weighted means of each pair."""
        estimates = np.concatenate([summary.estimate for summary in _summaries(self)])
        # A correction goes at most halfway to a bound, so that no rate becomes 0 or 1 through it.
        low, high = ((estimates + bound) / 2 for bound in self.design.measure.bounds)
        # One that is 0 or 1 already stays, or a ratio would be made of nothing but the correction.
        bias = self.bias.value * ~np.isin(estimates, self.design.measure.bounds)
        return self._split(np.clip(estimates - bias, low, high))

    def _split(self, means: Floats) -> list[Floats]:
        arms, pairs = len(self.cohorts.arms), len(self.design.pairs)
        return np.split(means, [arms, arms + pairs])

    @cached_property
    def bias(self) -> Bias:
        source, measure = self.design.bootstrap, self.design.measure
        if isinstance(source, InducedBias):
            return source.of(measure, self._arms)
        found = self._bootstrap.found
        if measure not in found:
            found[measure] = self._simulated_bias()
        return found[measure]

    @property
    def _arms(self) -> Integers:
        """That of each mean."""
        return np.r_[np.arange(len(self.cohorts.arms)), np.array(self.design.pairs).T.ravel()]

    def _simulated_bias(self) -> Bias:
        """All trials run side by side."""
        bootstrap = self._bootstrap
        found = self._replicates(bootstrap.replicates, 0)
        noise = np.nan_to_num(self._relative(self._by_order(found).noise[0])).max()
        needed = int(1.2 * bootstrap.replicates * min(noise / SMALL_NOISE, 1e3) ** 2)
        if noise > SMALL_NOISE and bootstrap.most_replicates > 1.5 * bootstrap.replicates:
            more = min(needed, bootstrap.most_replicates) - bootstrap.replicates
            found = np.concatenate([found, self._replicates(more, 1)], axis=-1)
        biases, noises = self._by_order(found)
        steady = [self._relative(noise) <= MOST_NOISE for noise in noises]
        noise = np.select([each[..., None] for each in steady], list(noises), np.nan)
        return Bias(np.nan_to_num(np.select(steady, list(biases))), noise)

    @property
    def _bootstrap(self) -> Bootstrap:
        assert isinstance(self.design.bootstrap, Bootstrap)
        return self.design.bootstrap

    @cached_property
    def _fitted_truth(self) -> Truth:
        """The bias is that at the true effect, of which the adjusted means are the better guess."""
        cohorts = self.cohorts
        if self.is_standardized and cohorts.baseline:
            shift = self.arm_summaries.mean - self.unadjusted_arm_summaries.mean
            cohorts = replace(cohorts, rows=cohorts.baseline.tilted(np.nan_to_num(shift.T)))
        return self._bootstrap.fitted(cohorts).with_arrays(_rounded)

    def _replicates(self, count: int, stream: int) -> Floats:
        """Errors and their weights, as (generations, 2, means, trials, replicates)."""
        trials, truth = len(self.cohorts.size), self._fitted_truth
        origins = np.repeat(np.arange(trials), count)
        parts = np.array_split(origins, -(-len(origins) // self._bootstrap.at_once))
        each = [list(self._generations(truth.of(own), stream, i)) for i, own in enumerate(parts)]
        found: Floats = np.concatenate(each, axis=-1)
        return found.reshape(*found.shape[:-1], trials, count)

    def _by_order(self, replicates: Floats) -> Bias:
        """With a first axis for the `ORDERS`."""
        orders = self._bootstrap.share * np.array(ORDERS)
        return Bias(*(np.tensordot(orders, x, 1) for x in _mean_error(*replicates.swapaxes(0, 1))))

    def _relative(self, noise: Floats) -> Floats:
        """Monte Carlo errors in standard errors. A pair's two means share their difference's."""
        (own, arm, versus), errors = self._split(noise), self._standard_errors
        alone = ratio(np.linalg.norm(own, axis=-1), errors[0])
        paired = ratio(np.linalg.norm(arm - versus, axis=-1), np.hypot(*errors[1:]))
        return np.concatenate([alone, paired, paired])

    @cached_property
    def _standard_errors(self) -> list[Floats]:
        ends = (
            mean_fit(self.design.measure, summary).interval(0.3173) for summary in _summaries(self)
        )
        return [(upper - lower) / 2 for lower, upper in ends]

    def _generations(self, truth: Truth, *stream: int) -> Iterator[tuple[Floats, Floats]]:
        """Each one's errors and their weights, as (means, replicates)."""
        design, bootstrap = replace(self.design, adaptive=True), self._bootstrap
        for generation in range(1, len(GENERATIONS) + 1):
            cohorts = bootstrap.run(truth, design.measure, (*stream, generation))
            again = ConcurrentIpw(cohorts, design)
            summaries = WeightedArmSummary(
                *map(np.concatenate, zip(*_summaries(again), strict=True))
            )
            yield (
                summaries.mean - design.measure.truth(truth).T[self._arms],
                summaries.weight * summaries.exposure,
            )
            truth = bootstrap.fitted(again.cohorts) if generation < len(GENERATIONS) else truth


def _rounded(values: Floats) -> Floats:
    """To about ten digits, as a difference in the last one can change every later random draw."""
    mantissa, exponent = np.frexp(values)
    return np.ldexp(mantissa.round(10), exponent)


def _summaries(
    estimator: ConcurrentIpw,
) -> tuple[WeightedArmSummary, WeightedArmSummary, WeightedArmSummary]:
    return estimator.arm_summaries, *estimator.pair_summaries


def _mean_error(error: Floats, weight: Floats) -> tuple[Floats, Floats]:
    """Over the replicates (the last axis) that have an estimate; and what each adds to its noise.

    The weighted sum of residuals has a mean of exactly zero, however a trial adapts or stops, and
    nearly determines the error. Regressing on it removes most of the Monte Carlo noise.
    """
    exists = weight > 0
    error, score, count = error * exists, error * weight, exists.sum(axis=-1, keepdims=True)
    centered = score - score.mean(axis=-1, keepdims=True)
    slope = (error * centered).sum(axis=-1) / np.maximum((centered**2).sum(axis=-1), 1e-300)
    parts = (error - slope[..., None] * score) / np.maximum(count, 1)
    mean = parts.sum(axis=-1, keepdims=True)
    noise = np.where(count < FEWEST_ESTIMATES, np.nan, parts - mean * exists / np.maximum(count, 1))
    return mean[..., 0], noise


@dataclass
class _Moved(Fit):
    """Another fit's interval and p-value, with a different estimate."""

    base: Fit
    estimate: Floats
    error: Floats  # by Monte Carlo
    is_noisy: Mask  # that was too large for any correction

    def __post_init__(self) -> None:
        self.why_no_interval = self.base.why_no_interval

    def monte_carlo_error(self) -> Floats:
        return np.nan_to_num(self.error, posinf=0)

    def remark(self, target: int) -> str | None:
        why = "not corrected for bias, as the Monte Carlo error is too large"
        remarks = self.base.remark(target), why if self.is_noisy[target, 0] else None
        return "; ".join(filter(None, remarks)) or None

    def limit(self, z: Floats) -> Floats:
        return self.base.limit(z)

    def deviate(self, value: Floats | float | None = None) -> Floats:
        return self.base.deviate(value)
