"""The probability that correlated normal variables all lie within limits (Genz's method)."""

from functools import cache

import numpy as np

from adaptrial.base.arrays import Floats, pieces

POINTS, POINTS_FOR_TWO = 256, 48
CELLS_AT_ONCE = 1_000_000


def log_within(covariance: Floats, upper: Floats, lower: Floats | None = None) -> Floats:
    """For centered variables. Limits are (problems, variables), and may be infinite.

    Each variable is drawn within its limits given those before it, at fixed points. With the
    tightest first, a tiny probability keeps its digits. One variable is exact.
    """
    parts = pieces(len(upper), POINTS * upper.shape[1], CELLS_AT_ONCE)
    logs = [
        _log_within(covariance[p], upper[p], None if lower is None else lower[p]) for p in parts
    ]
    return np.concatenate([np.empty(0), *logs])


def _log_within(covariance: Floats, upper: Floats, lower: Floats | None) -> Floats:
    from scipy.special import log_ndtr, logsumexp, ndtri_exp

    problems, size = upper.shape
    sd = np.sqrt(np.maximum(np.linalg.diagonal(covariance), 1e-300))
    order, each = np.argsort(upper / sd, axis=1), np.arange(problems)[:, None]
    correlation = covariance / sd[:, None] / sd[:, :, None]
    correlation = correlation[each[:, None], order[:, None], order[:, :, None]]
    factor = np.linalg.cholesky(np.where(np.eye(size, dtype=bool), 1 + 1e-9, correlation))
    limits = [(limit / sd)[each, order] for limit in (upper, lower) if limit is not None]
    log_points, log_weights = _points(size - 1)
    drawn, total = np.empty((problems, size - 1, len(log_weights))), log_weights
    for i in range(size):
        center = (factor[:, i, None, :i] @ drawn[:, :i])[:, 0] if i else 0.0
        log_mass, *below = (
            log_ndtr((x[:, i, None] - center) / factor[:, i, i, None]) for x in limits
        )
        if below:
            log_mass = log_mass + np.log(np.maximum(-np.expm1(below[0] - log_mass), 1e-300))
        total = total + log_mass
        if i < size - 1:
            level = log_points[i] + log_mass
            level = np.logaddexp(below[0], level) if below else level
            drawn[:, i] = ndtri_exp(np.minimum(level, -1e-16))
    return logsumexp(total, axis=1)


@cache
def _points(dimensions: int) -> tuple[Floats, Floats]:
    """The logs of points in the unit cube, as (dimensions, points), and of their weights."""
    if dimensions < 2:
        nodes, weights = np.polynomial.legendre.leggauss(POINTS_FOR_TWO if dimensions else 1)  # type: ignore[no-untyped-call, unused-ignore]
        return np.log((nodes[None] + 1) / 2), np.log(weights / 2)
    from scipy.stats.qmc import Sobol

    points = Sobol(dimensions, rng=np.random.default_rng(0)).random(POINTS).T
    return np.log(points), np.full(POINTS, -np.log(POINTS))
