"""A bound on a binary design's type I error at every common rate, between the simulated ones too.

The Tilt-Bound (Yang, Thompson and Sklar): for any q ≥ 1 and log-partition A,
f(θ + v) ≤ f(θ)^(1 − 1/q) exp([A(θ + qv) − A(θ)] / q − [A(θ + v) − A(θ)]).
Where all arms share a rate, A is that of the most participants that the trial can have, however
they are allocated.
"""

import math
from dataclasses import dataclass

import numpy as np

from adaptrial.base.arrays import Floats
from adaptrial.base.errors import InputError
from adaptrial.decisions import Superiority
from adaptrial.design.null_space import NullSpace

HALF_WIDTH, MOST_TILES = 0.1, 200  # in standard errors of the common log odds
_POWERS = np.geomspace(1.001, 1e4, 300)[:, None]


@dataclass(frozen=True)
class ErrorBound:
    """Stretches of the common log odds, each with a point to simulate."""

    edges: Floats
    points: Floats
    size: int

    @classmethod
    def of(cls, null_space: NullSpace, span: tuple[float, float]) -> "ErrorBound":
        protocol = null_space.protocol
        rule, schedule = protocol.decisions.rule(Superiority), protocol.schedule
        if protocol.endpoints:
            raise InputError("bound: is not supported with several endpoints. Leave it out.")
        if (
            not protocol.outcome.supports("error_bound")
            or protocol.covariates
            or (rule and rule.margin)
        ):
            raise InputError("bound: is for a binary outcome with no covariates and no margin.")
        size = schedule.greatest_size
        length = 2 * math.sqrt(size) * np.ptp(np.arctan(np.exp(np.array(span) / 2)))
        count = int(np.clip(np.ceil(length / (2 * HALF_WIDTH)), 1, MOST_TILES))
        grid = np.resize(null_space.grid(span, 2 * count + 1), 2 * count + 1)
        return cls(grid[::2], grid[1::2], size)

    def bounds(self, errors: Floats) -> Floats:
        """Over each tile, given the error at its point. The bound is largest at an end."""

        def growth(step: Floats) -> Floats:
            return self.size * (np.logaddexp(0, self.points + step) - np.logaddexp(0, self.points))

        logs = [
            ((1 - 1 / _POWERS) * np.log(errors) + growth(_POWERS * v) / _POWERS - growth(v)).min(0)
            for v in (self.edges[:-1] - self.points, self.edges[1:] - self.points)
        ]
        return np.minimum(np.exp(np.max(logs, axis=0)), 1)

    def allowed(self, alpha: float) -> float:
        """The error at the points for which every tile's bound is at most alpha."""
        from scipy.optimize import brentq

        return brentq(lambda error: self.bounds(np.array(error)).max() - alpha, 1e-300, 2 * alpha)
