"""One arm's part in a score test."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from adaptrial.base.arrays import Floats


class Side(NamedTuple):
    """Sums over one arm's participants, with weights w = h / e."""

    weight: Floats  # Σ w
    mean: Floats  # Σ w Y / Σ w; 0 if there is no outcome
    information: Floats  # Σ h² / e over everyone: the variance of Σ w (Y − μ), if Y's is 1
    plain_count: Floats  # this and the next fit the two arms' common level, without the weights w
    plain_mean: Floats
    variance: Floats  # of one outcome
    freedom: Floats  # of that variance
    exposure: Floats  # for rates: one outcome's variance is mean / exposure + dispersion × mean²
    dispersion: Floats

    @classmethod
    def stack(cls, sides: "Sequence[Side]") -> "Side":
        return cls(*map(np.array, zip(*sides, strict=True)))

    @property
    def estimate(self) -> Floats:
        return np.where(self.weight > 0, self.mean, np.nan)


def dispersions(mean: Floats, variance: Floats, exposure: Floats) -> Floats:
    """By the method of moments, and never below Poisson's 0."""
    return np.maximum(variance - mean / exposure, 0) / np.where(mean > 1e-100, mean**2, np.inf)
