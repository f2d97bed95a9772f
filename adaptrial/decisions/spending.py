"""Critical values that spend a one-sided type I error over looks (Lan and DeMets, 1983)."""

import math
from functools import lru_cache
from itertools import pairwise
from typing import Literal

import numpy as np

from adaptrial.base.arrays import Floats

Spending = Literal["obrien_fleming", "pocock", "hwang_shih_decani"]
NAMES = {
    "obrien_fleming": "an O'Brien–Fleming-type function",
    "pocock": "a Pocock-type function",
    "hwang_shih_decani": "the Hwang–Shih–DeCani function",
}
FARTHEST = 8.0  # a z beyond this is never reached: its tail is lost in rounding
MOST_NODES = 1500


def spent(spending: str, gamma: float | None, alpha: float, fraction: float) -> float:
    """By this fraction of the information."""
    from scipy.special import ndtr, ndtri

    if spending == "obrien_fleming":
        return float(2 * ndtr(ndtri(alpha / 2) / math.sqrt(fraction)))
    if spending == "pocock":
        return alpha * math.log1p((math.e - 1) * fraction)
    return alpha * (math.expm1(-gamma * fraction) / math.expm1(-gamma) if gamma else fraction)


@lru_cache(maxsize=1024)
def critical_values(information: tuple[float, ...], totals: tuple[float, ...]) -> tuple[float, ...]:
    """The z at each look, for which the chance of having crossed by then is its total.

    Armitage's recursion carries the density of the score among the paths that have not crossed.
    """
    from scipy.optimize import brentq
    from scipy.special import ndtr, roots_legendre

    steps = np.diff([0, *information])
    count = 40 + 40 * math.sqrt(information[-1] / steps[steps > 0].min())
    nodes, weights = roots_legendre(min(int(count), MOST_NODES))
    score, mass, found = np.zeros(1), np.ones(1), []
    for now, step, (before, total) in zip(information, steps, pairwise([0, *totals]), strict=True):
        if step <= 0:  # nothing new, so nothing to test
            found.append(FARTHEST)
            continue

        def excess(
            z: float,
            score: Floats = score,
            mass: Floats = mass,
            at: tuple[float, ...] = (now, step, total - before),
        ) -> float:
            return float(mass @ ndtr((score - z * math.sqrt(at[0])) / math.sqrt(at[1]))) - at[2]

        z = FARTHEST if excess(FARTHEST) >= 0 else brentq(excess, -FARTHEST, FARTHEST, xtol=1e-12)
        found.append(z)
        half = (z + FARTHEST) * math.sqrt(now) / 2
        grid = z * math.sqrt(now) - half * (1 - nodes)
        density = np.exp(-((grid[:, None] - score) ** 2) / (2 * step)) @ mass
        score, mass = grid, half * weights * density / math.sqrt(2 * math.pi * step)
    return tuple(found)
