"""A test that independent groups of participants share one contrast.

With z(θ) the deviate of the test that the contrast of a group of n is θ, the statistic is

    Q = min over θ of Σ z(θ)² (n − 1) / n,

on one fewer degree of freedom than there are groups. With Wald's z and large groups, that is
Cochran's Q. A score test needs no finite estimate, so a group in which one arm has no events still
counts. The factor is Mantel and Haenszel's, without which many small groups inflate the error.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from adaptrial.base.arrays import Floats, Integers, Mask
from adaptrial.estimators.estimator import Fit
from adaptrial.models.scales import WIDEST_LOG_RATIO, relink, unlink

FEWEST = 20  # participants in a group. With fewer, its z is too far from normal
POINTS, ROUNDS = 17, 5  # of a grid, which each round draws in around its best point


class Heterogeneity(NamedTuple):
    """Arrays are (contrasts, trials). With no degree of freedom, there is no test."""

    statistic: Floats
    df: Integers
    p_value: Floats
    is_included: Mask  # with a first axis of groups: it is large enough, and has a finite limit


def heterogeneity(fits: Sequence[Fit], sizes: Integers, scale: str) -> Heterogeneity:
    """`sizes` is (groups, contrasts, trials): the participants whom each contrast compares."""
    from scipy.special import chdtrc

    # Each z falls with θ, so the minimum lies among the values at which one of them is near 0.
    limits = np.array([relink(fit.limit(np.array([[[1.0]], [[-1.0]]])), scale) for fit in fits])
    is_included = np.isfinite(limits).any(axis=1) & (sizes >= FEWEST)
    factors = is_included * (1 - 1 / np.maximum(sizes, 1))
    ends = np.nan_to_num(limits, posinf=WIDEST_LOG_RATIO, neginf=-WIDEST_LOG_RATIO)
    low = ends.min(axis=(0, 1), where=is_included[:, None], initial=np.inf)
    high = ends.max(axis=(0, 1), where=is_included[:, None], initial=-np.inf)
    df = np.maximum(is_included.sum(axis=0) - 1, 0)
    least = _minimum(fits, scale, factors, *np.where(df > 0, [low, high], 0.0))
    statistic = np.where(df > 0, least, np.nan)
    return Heterogeneity(statistic, df, chdtrc(df, statistic), is_included)


def _minimum(fits: Sequence[Fit], scale: str, factors: Floats, low: Floats, high: Floats) -> Floats:
    """Of the weighted Σ z², from `low` to `high`, which are on the scale's linked axis."""
    for _ in range(ROUNDS):
        grid, step = np.linspace(low, high, POINTS + 2)[1:-1], (high - low) / (POINTS + 1)
        squares = np.array([fit.deviate(unlink(grid, scale)) ** 2 for fit in fits])
        sums = (np.where(factors[:, None] > 0, squares, 0.0) * factors[:, None]).sum(axis=0)
        best = np.take_along_axis(grid, sums.argmin(axis=0)[None], axis=0)[0]
        low, high = best - step, best + step
    return sums.min(axis=0)
