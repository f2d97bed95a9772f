"""One comparison's group-sequential test at any level (Maurer and Bretz, 2013).

Its bounds at every look so far are computed again for each level. So a hypothesis whose level has
grown is rejected if its z was above the new bound at any of them.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from adaptrial.base.arrays import Floats, Integers, Mask
from adaptrial.base.roots import solve_falling
from adaptrial.decisions.sequential.plan import SequentialPlan
from adaptrial.models.frequentist.armitage import FARTHEST, upper_quantile, upper_tail

DEVIATES = -2.5, 7.0  # of the levels between which a repeated p-value is sought


@dataclass(frozen=True)
class RepeatedTest:
    """Arrays are (looks so far, trials). The plan splits its alpha equally between the arms."""

    plan: SequentialPlan
    z: Floats  # −∞ at a look that did not test it
    fractions: Floats
    information: Floats

    @property
    def is_complete(self) -> Mask:
        """Whether each look had all the planned information."""
        return self.fractions >= 1

    def crosses(self, look: int, level: Floats) -> Mask:
        """(trials,): whether z is above the bound of this look, at each trial's level."""
        found = np.zeros(len(level), bool)
        z = self.z[look]
        for own in np.unique(level[level > 0]).tolist():
            # Only a binding bound for futility can bring it below that of a single look.
            lowest = -np.inf if self.plan.is_binding else upper_quantile(np.array(own)) - 1e-4
            trials = np.flatnonzero((level == own) & (z > lowest))
            if len(trials):
                fractions, information = self._until(look, trials)
                alpha, is_last = own * self.plan.family.comparisons, self._is_last(look)
                found[trials] = self.plan.crosses(
                    "efficacy", z[trials], fractions, is_last, information, alpha
                )
        return found

    def bound(self, look: int, level: Floats, trials: Integers) -> Floats:
        """On z, for some trials, each at its level."""
        fractions, information = self._until(look, trials)
        alpha = level * self.plan.family.comparisons
        bounds = self.plan.bounds(fractions, self._is_last(look), alpha, information=information)
        found: Floats = bounds.efficacy[-1]
        return found

    @cached_property
    def repeated_p_values(self) -> Floats:
        """The least level at which z is above the bound of each look."""
        if len(self.plan.tested_looks) == 1 and not self.plan.is_binding:
            return upper_tail(self.z)
        return np.array([self._repeated_p(look) for look in range(len(self.z))])

    def _repeated_p(self, look: int) -> Floats:
        found = np.ones(self.z.shape[1])

        def excess(deviate: Floats, z: Floats, trials: Floats) -> Floats:
            bound = self.bound(look, upper_tail(deviate), trials.astype(int))
            return z - np.clip(bound, -FARTHEST, 4 * FARTHEST)

        trials = np.flatnonzero(self.z[look] > -np.inf)
        if len(trials):
            low, high = np.multiply.outer(DEVIATES, np.ones(len(trials)))
            z = np.minimum(self.z[look, trials], 2 * FARTHEST)
            deviate = solve_falling(excess, low, high, z, trials * 1.0)
            found[trials] = np.where(deviate > low, upper_tail(deviate), 1)
        return found

    def _is_last(self, look: int) -> bool:
        return look == self.plan.tested_looks[-1]

    def _until(self, look: int, trials: Integers) -> tuple[Floats, Floats]:
        return self.fractions[: look + 1, trials], self.information[: look + 1, trials]
