"""The probability that any of several correlated contrasts crosses its efficacy bound."""

from functools import lru_cache
from itertools import count, islice

import numpy as np

from adaptrial.base.arrays import Floats, Mask

POINTS, MOST_VALUES = 2**15, 2_000_000  # of the lattice, which is good to about 0.001; in all


@lru_cache(maxsize=2)
def _lattice(dimensions: int) -> Floats:
    """Normal deviates at the points of Richtmyer's rule, with their reflections."""
    from scipy.special import ndtri

    primes = (n for n in count(2) if all(n % d for d in range(2, int(n**0.5) + 1)))
    steps = np.sqrt(list(islice(primes, dimensions)))
    points = np.outer(steps, np.arange(1, min(POINTS, MOST_VALUES // dimensions) // 2 + 1)) % 1
    deviates = ndtri(points)
    return np.concatenate([deviates, -deviates], axis=1)


def _roots(fractions: Floats) -> Floats:
    return np.sqrt(np.maximum(fractions, 1e-12))[:, None, None]


def standardized_motions(fractions: Floats, number: int) -> Floats:
    """Independent z statistics under no drift, as (looks, number, points of the lattice)."""
    looks = len(fractions)
    # By principal components, so that the lattice's first dimensions carry the most.
    variances, vectors = np.linalg.eigh(np.minimum.outer(fractions, fractions))
    factor = (vectors * np.sqrt(variances.clip(0)))[:, ::-1]
    motions = np.tensordot(factor, _lattice(looks * number).reshape(looks, number, -1), 1)
    return motions / _roots(fractions)


class JointPaths:
    """The contrasts' z at each look under no drift, by quasi-Monte Carlo integration."""

    def __init__(self, fractions: Floats, loadings: Floats) -> None:
        """`fractions` of the information do not fall, and end at 1."""
        self.roots, shared = _roots(fractions), loadings[:, None]
        motions = standardized_motions(fractions, len(loadings) + 1)
        self.z = shared * motions[:, :1] + np.sqrt(1 - shared**2) * motions[:, 1:]

    def power(
        self, drifts: Floats, upper: Floats, lower: Floats, deserving: Mask, stops: bool
    ) -> float:
        """That a `deserving` arm crosses. If the trial `stops`, before any other does."""
        is_open, has_won = np.ones(self.z.shape[1:], bool), np.zeros(self.z.shape[2], bool)
        for noise, root, high, low in zip(self.z, self.roots, upper, lower, strict=True):
            z = noise + root * drifts[:, None]
            crosses = is_open & (z > high)
            has_won |= crosses[deserving].any(axis=0)
            is_open &= ~(crosses.any(axis=0) if stops else crosses) & (z >= low)
        return float(has_won.mean())
