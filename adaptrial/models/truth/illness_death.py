"""An illness–death model with stated marginals, for an endpoint that includes another's event.

The composite time is the earlier of progression and death, which a Gumbel copula joins. Cumulative
hazards then add as a θ-norm,

    H_composite(t) = (H_progression(t)^θ + H_death(t)^θ)^(1/θ),

so the hazard of progression is whatever leaves the other two exactly as stated. With θ = 1 the two
times are independent.
"""

import math
from typing import NamedTuple

import numpy as np

from adaptrial.base.arrays import Floats, Integers, Mask
from adaptrial.models.truth.survival import SurvivalTruth

TOLERANCE, MOST_STEPS = 1e-12, 100


class Hazards(NamedTuple):
    """One endpoint's, for some participants."""

    truth: SurvivalTruth
    arm: Integers
    rate: Floats  # the exponential of the linear predictor

    def cumulative(self, clock: Floats | float) -> Floats:
        return self.rate * self.truth.steps.cumulative(self.arm, clock)

    def slope(self, clock: Floats) -> Floats:
        steps = self.truth.steps
        return self.rate * steps.multipliers[self.arm, steps.piece(clock)]

    def of(self, some: Mask) -> "Hazards":
        return Hazards(self.truth, self.arm[some], self.rate[some])


def composite_times(
    composite: Hazards, death: Hazards, time_of_death: Floats, latent: Floats, correlation: float
) -> Floats:
    """`latent` is standard normal, and independent of the time of death.

    The copula has Kendall's τ of normal variables with this correlation.
    """
    from scipy.special import log_ndtr

    theta, shape = 1 / (1 - 2 / math.pi * math.asin(correlation)), death.truth.shape
    at_death = death.cumulative(time_of_death**shape)
    whole = _conditional_norm(at_death, -log_ndtr(-latent), theta)
    progresses = composite.cumulative(time_of_death**shape) > whole
    at_death, whole = at_death[progresses], whole[progresses]
    threshold = whole * (1 - np.minimum(at_death / whole, 1) ** theta) ** (1 / theta)
    clock = _progression(composite.of(progresses), death.of(progresses), threshold + 1e-300, theta)
    times = time_of_death.copy()
    times[progresses] = np.minimum(clock ** (1 / shape), times[progresses])
    return times


def _conditional_norm(at_death: Floats, exponential: Floats, theta: float) -> Floats:
    """The norm s of the two unit exponentials, given death's y.

    It exceeds s with the probability exp(y − s) (y / s)^(θ − 1).
    """
    from scipy.special import wrightomega

    if (excess := theta - 1) == 0:
        return at_death + exponential
    return excess * wrightomega((at_death + exponential) / excess + np.log(at_death / excess))


def _progression(composite: Hazards, death: Hazards, threshold: Floats, theta: float) -> Floats:
    """The clock at which progression's cumulative hazard reaches the threshold.

    Within a piece the equation is concave, so Newton's method rises to its root from the start.
    """
    clock = np.zeros(threshold.shape)
    for start in np.union1d(composite.truth.steps.starts, death.truth.steps.starts)[1:]:
        is_later = composite.cumulative(start) < _norm(threshold, death.cumulative(start), theta)
        clock[is_later] = start
    own, own_slope = composite.cumulative(clock), composite.slope(clock)
    other, other_slope = death.cumulative(clock), death.slope(clock)
    for _ in range(MOST_STEPS):
        target = _norm(threshold, other, theta)
        if (target - own <= TOLERANCE * target).all():
            break
        step = (target - own) / (own_slope - other_slope * (other / target) ** (theta - 1))
        clock, own, other = clock + step, own + own_slope * step, other + other_slope * step
    return clock


def _norm(first: Floats, second: Floats, theta: float) -> Floats:
    larger = np.maximum(first, second)
    return larger * (1 + (np.minimum(first, second) / larger) ** theta) ** (1 / theta)
