"""The posterior under mixture priors: a mixture of the posteriors under their components."""

from collections.abc import Callable, Sequence

import numpy as np

from adaptrial.base.arrays import Floats, Mask, bisect
from adaptrial.models.posteriors.posterior import Posterior
from adaptrial.models.scales import Margin


class MixturePosterior(Posterior):
    """One part for each way of choosing a component for every arm, so the result is exact."""

    def __init__(self, parts: Sequence[Posterior], log_weights: Floats, direction: int) -> None:
        """`log_weights` is (parts, trials), and sums to one over the parts."""
        self.parts, self.log_weights, self.direction = parts, log_weights[:, :, None], direction
        self.count = parts[0].count
        self.ready = np.logical_and.reduce([part.ready for part in parts])

    def _average(self, summary: Callable[[Posterior], Floats]) -> Floats:
        return (np.exp(self.log_weights) * [summary(part) for part in self.parts]).sum(axis=0)

    @property
    def mean(self) -> Floats:
        return self._average(lambda part: part.mean)

    @property
    def variance(self) -> Floats:
        mean = self.mean
        with np.errstate(invalid="ignore"):  # a part's variance may be infinite
            return self._average(lambda part: part.variance + (part.mean - mean) ** 2)

    def quantile(self, probability: float) -> Floats:
        """It lies between those of the parts."""
        ends = [part.quantile(probability) for part in self.parts]

        def is_too_low(value: Floats) -> Mask:
            reaches = self.p_reaches(value)
            return (1 - reaches if self.direction > 0 else reaches) < probability

        return bisect(is_too_low, np.min(ends, axis=0), np.max(ends, axis=0))

    def _p_best(self, active: Mask) -> Floats:
        return self._average(lambda part: part.p_best(active))

    def log_p_best(self, active: Mask, leading: int) -> Floats:
        # An arm that leads in the mixture may trail in a part, so every arm keeps its digits.
        logs = [part.log_p_best(active, active.shape[1]) for part in self.parts]
        return np.logaddexp.reduce(self.log_weights + logs, axis=0)

    def covariance_with_best(self, active: Mask) -> Floats:
        mean = self.mean
        each = [
            part.covariance_with_best(active)
            + part.p_best(active)[:, :, None] * (part.mean - mean)[:, None]
            for part in self.parts
        ]
        return (np.exp(self.log_weights[..., None]) * each).sum(axis=0)

    def p_worst(self, active: Mask) -> Floats:
        return self._average(lambda part: part.p_worst(active))

    def p_leads(self, contenders: Mask, rivals: Mask, margin: Margin) -> Floats:
        return self._average(lambda part: part.p_leads(contenders, rivals, margin))

    def p_within(self, arms: Mask, margin: Margin) -> Floats:
        return self._average(lambda part: part.p_within(arms, margin)[:, None])[:, 0]

    def p_reaches(self, value: Floats | float) -> Floats:
        return self._average(lambda part: part.p_reaches(value))
