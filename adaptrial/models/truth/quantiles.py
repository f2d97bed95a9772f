"""Outcomes at the quantiles of latent normal values, sparing the work that an arm shares.

Arrays are (trials, participants).
"""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np

from adaptrial.base.arrays import Floats, Integers

Quantiles = Callable[..., Floats]  # of latent values, and then the distribution's parameters

REACH, NODES = 5.0, 2049  # of a table
TOLERANCE = 1e-9


def shared_by_arm(values: Floats, arm: Integers) -> Floats | None:
    """Each arm's one value, unless its participants differ. NaN for an arm that has none."""
    found = np.full(arm.max(initial=0) + 1, np.nan)
    found[arm[:1]] = values[:1]
    return found if np.array_equal(found.take(arm), values) else None


def arm_by_arm(quantiles: Quantiles, latent: Floats, arm: Integers, *parameters: Floats) -> Floats:
    """If each arm has one distribution, the function is given its parameters as plain numbers."""
    by_arm = [shared_by_arm(np.broadcast_to(each, arm.shape), arm) for each in parameters]
    shared = [each.tolist() for each in by_arm if each is not None]
    if len(shared) < len(parameters):
        return quantiles(latent, *parameters)
    found = np.empty(latent.shape)
    for place, own in enumerate(zip(*shared, strict=True)):
        if (is_on_arm := arm == place).any():
            found[is_on_arm] = quantiles(latent[is_on_arm], *own)
    return found


def tabulated(quantiles: Quantiles, latent: Floats, arm: Integers, *parameters: Floats) -> Floats:
    """A costly and smooth function's values, by interpolation if each arm has one distribution."""

    def of_some(latent: Floats, *own: Any) -> Floats:
        is_shared = isinstance(own[0], float)
        return _interpolated(quantiles, own)(latent) if is_shared else quantiles(latent, *own)

    return arm_by_arm(of_some, latent, arm, *parameters)


@lru_cache(maxsize=256)
def _interpolated(quantiles: Quantiles, parameters: tuple[float, ...]) -> Quantiles:
    """It is the function itself in the far tails, and throughout if a spline cannot follow it."""
    from scipy.interpolate import CubicSpline

    def exact(latent: Floats) -> Floats:
        return quantiles(latent, *parameters)

    def interpolated(latent: Floats) -> Floats:
        found: Floats = spline(latent)
        is_far = np.abs(latent) > REACH
        found[is_far] = exact(latent[is_far])
        return found

    grid = np.linspace(-REACH, REACH, 2 * NODES - 1)
    values = exact(grid)
    if not np.isfinite(values).all():
        return exact
    spline = CubicSpline(grid[::2], values[::2])
    return interpolated if np.allclose(spline(grid), values, TOLERANCE, TOLERANCE) else exact
