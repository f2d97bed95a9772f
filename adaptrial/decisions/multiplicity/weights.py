"""The weights of a graphical multiple test, as its hypotheses are rejected (Bretz et al., 2009).

A set of hypotheses is an integer, with a bit for each.
"""

from dataclasses import dataclass, field
from typing import Self

import numpy as np

from adaptrial.base.arrays import Floats, Mask

MOST_HYPOTHESES = 60
DECIMALS = 14  # so that a weight is the same number, by whatever route it is reached


@dataclass(frozen=True, eq=False)
class WeightedGraph:
    weights: Floats  # (hypotheses,): each one's share of alpha
    transitions: Floats  # (from, to): the share of its weight that a rejected one passes on
    _reduced: dict[int, "WeightedGraph"] = field(default_factory=dict, repr=False)

    @property
    def size(self) -> int:
        return len(self.weights)

    def over_arms(self, arms: int) -> Self:
        """A copy of it for each arm, with an equal share of alpha. The arms vary fastest.

        What a hypothesis does not pass on within its arm goes to the others, by the first weights.
        """
        unused = np.maximum(1 - self.transitions.sum(axis=1), 0)
        across = np.outer(unused, self.weights / self.weights.sum()) / max(arms - 1, 1)
        same_arm = np.eye(arms)
        transitions = np.kron(self.transitions, same_arm) + np.kron(across, 1 - same_arm)
        return type(self)(np.repeat(self.weights / arms, arms), transitions)

    def without(self, rejected: int) -> "WeightedGraph":
        """The order of the rejections makes no difference."""
        if not rejected:
            return self
        if rejected not in self._reduced:
            last = rejected.bit_length() - 1
            self._reduced[rejected] = self.without(rejected ^ 1 << last)._removing(last)
        return self._reduced[rejected]

    def weights_after(self, rejected: Mask) -> Floats:
        """Both are (trials, hypotheses)."""
        sets, which = np.unique(rejected @ (1 << np.arange(self.size)), return_inverse=True)
        weights = np.array([self.without(each).weights for each in sets.tolist()])
        return weights.round(DECIMALS)[which]

    def weights_within(self, intersection: int) -> Floats:
        """Once all the other hypotheses have been rejected."""
        return self.without(~intersection & (1 << self.size) - 1).weights.round(DECIMALS)

    def greatest_weight(self, hypothesis: int) -> float:
        return float(self.weights_within(1 << hypothesis)[hypothesis])

    def _removing(self, rejected: int) -> "WeightedGraph":
        into, out_of = self.transitions[:, rejected], self.transitions[rejected]
        weights = self.weights + self.weights[rejected] * out_of
        not_returned = (1 - into * out_of)[:, None]
        paths = self.transitions + np.outer(into, out_of)
        transitions = paths / np.where(not_returned > 1e-12, not_returned, np.inf)
        np.fill_diagonal(transitions, 0)
        weights[rejected] = transitions[rejected] = transitions[:, rejected] = 0
        # Rounding errors grow in the division, and must not add to alpha.
        return WeightedGraph(weights, transitions / np.maximum(transitions.sum(axis=1), 1)[:, None])
