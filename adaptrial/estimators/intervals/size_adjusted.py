"""Critical values for a final analysis whose sample size was chosen at an interim analysis.

Each look either goes on or settles on its own final size. The error is greatest if it takes
whichever is likelier to pass the critical value, and backward induction gives that greatest error.
So the critical values hold under any rule for the choice that reads only the looks' own data.
"""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from adaptrial.base.arrays import Floats
from adaptrial.estimators.intervals.boundary import Boundary, Kind
from adaptrial.estimators.intervals.repeated import CRITICAL_VALUES, Inflated

SCORES = np.linspace(-6, 12, 721)  # in standard deviations of the score at the maximum size
LEAST_GAIN = 1e-4  # of information, which that grid takes for none

# For each look: its own information, and that of the final analysis if enrollment stops there.
# Both are fractions of the information at the maximum size.
Choices = tuple[tuple[float, float], ...]


@dataclass(frozen=True)
class WorstChoice(Inflated):
    choices: Choices

    @property
    def analyses(self) -> int:
        return len(self.choices) + 1

    def inflation(self, z: Floats) -> Floats:
        return np.asarray(_inflation(self.choices)(z))


@lru_cache(maxsize=512)
def _inflation(choices: Choices) -> Any:
    from scipy.interpolate import CubicSpline
    from scipy.special import ndtr

    def passing(now: float, final: float) -> Floats:
        """By (score, critical value)."""
        lead = SCORES[:, None] - CRITICAL_VALUES * np.sqrt(final)
        return ndtr(lead / np.sqrt(max(final - now, LEAST_GAIN)))

    later = choices[-1][0]
    error = passing(later, 1.0)
    for now, final in reversed(choices):
        error = np.maximum(_steps(SCORES, later - now) @ error, passing(now, final))
        later = now
    return CubicSpline(
        CRITICAL_VALUES, (_steps(np.zeros(1), later) @ error)[0] / ndtr(-CRITICAL_VALUES)
    )


def _steps(starts: Floats, gain: float) -> Floats:
    """The probabilities of moving from each start to each of the scores."""
    densities = np.exp(-((SCORES - starts[:, None]) ** 2) / (2 * max(gain, LEAST_GAIN)))
    return densities / densities.sum(axis=1, keepdims=True)


@dataclass(frozen=True)
class SizeAdjusted(Boundary):
    """A deviate is positive for benefit.

    Rules that drop an arm pick low values, so the limit on that side must hold at every look.
    """

    kind = Kind.SIZE_ADJUSTED

    above: WorstChoice
    below: Boundary

    def adjusted(self, z: Floats) -> Floats:
        return np.where(z > 0, self.above.adjusted(z), self.below.adjusted(z))

    def nominal(self, z: Floats) -> Floats:
        return np.where(z > 0, self.above.nominal(z), self.below.nominal(z))
