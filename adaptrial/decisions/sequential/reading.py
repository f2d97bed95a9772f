"""A group-sequential test at one look: each arm's z beside its own bound."""

from functools import cached_property

import numpy as np

from adaptrial.base.arrays import Floats, Mask
from adaptrial.decisions.rule import Reading
from adaptrial.decisions.scores import Scores
from adaptrial.decisions.sequential.plan import SequentialPlan
from adaptrial.decisions.sequential.solver import Bounds, Side
from adaptrial.models.frequentist.armitage import upper_tail


class SequentialReading(Reading):
    """Most verdicts need no bound, so the bounds are computed only for whoever asks.

    As a probability, z is one minus its one-sided p-value, or the p-value itself for futility.
    """

    def __init__(
        self,
        plan: SequentialPlan,
        side: Side,
        z: Floats,
        scores: Scores,
        is_last: bool,
        asked: Mask,
    ) -> None:
        self.plan, self.side, self.z, self.is_last = plan, side, z, is_last
        self.fractions, self.information = (
            np.broadcast_to(x, (len(x), *z.shape)) for x in (scores.fractions, scores.information)
        )
        self.asked = asked = np.asfortranarray(asked & (scores.fractions[-1] > 0))
        self.probabilities, self.met = as_probability(side, z), np.zeros_like(asked)
        self.verdict = scores.verdict if side == "efficacy" else None
        if self.verdict:
            self.met = self.verdict.met & asked
        elif scores.fractions.shape[1] == scores.information.shape[1] == 1:  # all trials are alike
            for arm in np.flatnonzero(asked.any(axis=0)):
                fractions, information = self.fractions[:, :1, arm], self.information[:, :1, arm]
                crosses = plan.crosses(side, z[:, arm], fractions, is_last, information)
                self.met[:, arm] = crosses & asked[:, arm]
        elif asked.any():
            fractions, information = self.fractions[:, asked], self.information[:, asked]
            self.met[asked] = plan.crosses(side, z[asked], fractions, is_last, information)

    @cached_property
    def bounds(self) -> Bounds:
        """(looks so far, trials, arms). An arm that was not asked about has none."""
        found = np.multiply.outer([0, np.inf, -np.inf, -np.inf, 0], np.ones(self.fractions.shape))
        if self.asked.any():
            fractions, information = self.fractions[:, self.asked], self.information[:, self.asked]
            own, alpha = None, None
            if self.verdict:
                alpha = self.verdict.level[self.asked] * self.plan.family.comparisons
            else:
                own = self.plan.shared(fractions, self.is_last, information)
            own = own or self.plan.bounds(fractions, self.is_last, alpha, information=information)
            found[:, :, self.asked] = np.reshape(own, (len(own), len(fractions), -1))
        return Bounds(*found)

    @property
    def bound(self) -> Floats:
        """(trials, arms): the one that this rule reads at this look, on the scale of z."""
        return self.bounds.on(self.side)[-1]

    @property
    def threshold(self) -> Floats:
        return as_probability(self.side, self.bound)


def as_probability(side: Side, z: Floats) -> Floats:
    return upper_tail(z if side == "futility" else -z)
