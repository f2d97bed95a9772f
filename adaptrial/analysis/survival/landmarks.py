"""Landmark times, and the difference between two Kaplan–Meier rates at one."""

import math
from typing import NamedTuple

import numpy as np

from adaptrial.base.arrays import Floats
from adaptrial.estimators.intervals.variance_function import score_limits
from adaptrial.models.frequentist.kaplan_meier import KaplanMeier

MOST_DEFAULTS = 3
STILL_AT_RISK = 0.1  # of all participants, at the last default landmark
# The spacings that are usual in each unit. Others go by 1, 2 and 5.
_SPACINGS: dict[str, tuple[float, ...]] = {
    "hours": (1, 2, 6, 12, 24, 48),
    "days": (1, 2, 7, 14, 30, 90, 180, 365, 730, 1825),
    "weeks": (1, 2, 4, 12, 26, 52, 104, 260),
    "months": (1, 3, 6, 12, 24, 60),
}


def default_landmarks(times: Floats, unit: str | None) -> Floats:
    """Round and evenly spaced. They follow the pooled times alone, and so favor no arm."""
    reach = float(np.quantile(times, 1 - STILL_AT_RISK, method="lower")) if len(times) else 0.0
    if reach <= 0:
        return np.empty(0)
    spacings = _SPACINGS.get(unit or "", ())
    if not (spacings and 1 <= reach < (MOST_DEFAULTS + 1) * spacings[-1]):
        power = 10.0 ** math.floor(math.log10(reach / (MOST_DEFAULTS + 1)))
        spacings = tuple(power * each for each in (1, 2, 5, 10))
    step = next(each for each in spacings if reach < (MOST_DEFAULTS + 1) * each)
    multiples = range(1, int(reach / step) + 1)
    return np.array([float(f"{step * multiple:.12g}") for multiple in multiples])


class _Rate(NamedTuple):
    value: float
    variance: float
    below: float  # how far its score limits reach
    above: float


def rate_difference(
    arm: KaplanMeier, versus: KaplanMeier, time: float, z: float
) -> tuple[float, float, float, float]:
    """The estimate, its standard error, and Newcombe's hybrid score limits."""
    a, b = _rate(arm, time, z), _rate(versus, time, z)
    estimate, error = a.value - b.value, math.sqrt(a.variance + b.variance)
    lower, upper = estimate - math.hypot(a.below, b.above), estimate + math.hypot(a.above, b.below)
    return estimate, error, lower, upper


def _rate(curve: KaplanMeier, time: float, z: float) -> _Rate:
    """With Wilson's limits, for as many participants as would give its variance uncensored.

    A rate of 0 or 1 has no variance. Then they are those who outlasted every earlier censoring.
    """
    value, variance = float(curve.survival(np.array(time))), curve.variance(time)
    if math.isnan(value):
        return _Rate(value, value, value, value)
    last_censored = curve.time.max(where=~curve.event & (curve.time < time), initial=-1.0)
    known = curve.weight * (curve.time > last_censored)
    size = value * (1 - value) / variance if 0 < value < 1 else known.sum() ** 2 / (known**2).sum()
    lower, upper = score_limits(np.array(value), np.array(z**2 / size), 1.0, -1.0)
    return _Rate(value, variance, value - float(lower), min(float(upper), 1.0) - value)
