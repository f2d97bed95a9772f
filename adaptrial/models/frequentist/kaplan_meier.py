"""One group's Kaplan–Meier curve, with its confidence limits and quantiles.

`survival.py` has the areas under such curves, in many trials at once.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from adaptrial.base.arrays import Floats, Integers, Mask, ratio

FLAT = 1.5e-8  # within this, a curve is at a quantile's level exactly


@dataclass(frozen=True)
class KaplanMeier:
    """Of at least one participant. Whoever is censored at an event's time is at risk of it."""

    time: Floats
    event: Mask
    weight: Floats | float = 1.0

    @cached_property
    def _table(self) -> tuple[Floats, Integers, Floats, Floats]:
        """The distinct times, each participant's place in them, and the weights of the events and
        of those at risk."""
        times, place = np.unique(self.time, return_inverse=True)
        events, ending = (
            np.bincount(place, self.weight * each) for each in (self.event, np.ones(len(place)))
        )
        return times, place, events, ending[::-1].cumsum()[::-1]

    @cached_property
    def _steps(self) -> Floats:
        """The curve just after each distinct time."""
        _, _, events, at_risk = self._table
        return np.cumprod(1 - events / at_risk)

    @cached_property
    def _greenwood(self) -> Floats:
        """The variance of its logarithm at those times, if the weights are 1."""
        _, _, events, at_risk = self._table
        return np.cumsum(ratio(events, at_risk * (at_risk - events)))

    def at_risk(self, times: Floats) -> Integers:
        """How many were followed for at least so long."""
        return len(self.time) - np.searchsorted(np.sort(self.time), times)

    def survival(self, times: Floats) -> Floats:
        """NaN beyond the longest follow-up, unless the curve has reached 0."""
        found = self._at(times, self._steps, 1.0)
        return np.where((times <= self.time.max()) | (found == 0), found, np.nan)

    def limits(self, times: Floats, z: float) -> Floats:
        """(2, times), by Greenwood's variance on the log–log scale. NaN where it is 0 or 1."""
        return _log_log(self.survival(times), self._at(times, self._greenwood, 0.0), z)

    def variance(self, time: float) -> float:
        """At one time, by the infinitesimal jackknife. With no weights it is Greenwood's."""
        times, place, events, at_risk = self._table
        survivors = np.where((times <= time) & (at_risk > events), at_risk - events, np.inf)
        influence = self.event / survivors[place] - np.cumsum(events / at_risk / survivors)[place]
        return float((self.survival(np.array(time)) ** 2) * ((self.weight * influence) ** 2).sum())

    def quantile(self, proportion: float, z: float) -> tuple[float, float, float]:
        """The time by which so many have had the event, and the limits of Brookmeyer and Crowley:
        the same time on each confidence band. NaN for one that is not reached."""
        curves = self._steps, *_log_log(self._steps, self._greenwood, z)
        estimate, lower, upper = (self._crossing(curve, 1 - proportion) for curve in curves)
        return estimate, lower, upper

    def _at(self, times: Floats, steps: Floats, first: float) -> Floats:
        return np.r_[first, steps][np.searchsorted(self._table[0], times, "right")]

    def _crossing(self, curve: Floats, level: float) -> float:
        """Where the curve is flat at the level, the middle of that stretch. A band may rise again,
        and then its step that is nearest the level counts, as in R."""
        times = self._table[0]

        def first_below(height: float) -> float:
            below = np.where(curve <= height, curve, -np.inf)
            return float(times[below.argmax()]) if below.max() >= 0 else np.nan

        start, end = first_below(level + FLAT), first_below(level - FLAT)
        return (start + (times[-1] if np.isnan(end) else end)) / 2


def _log_log(survival: Floats, variance_of_log: Floats, z: float) -> Floats:
    inside = np.where((survival > 0) & (survival < 1), survival, np.nan)
    reach = z * np.sqrt(variance_of_log) / -np.log(inside)
    return inside ** np.exp([reach, -reach])
