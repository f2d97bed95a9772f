"""The closed tests that a graph's weights define. Arrays are (trials, hypotheses).

A hypothesis is rejected once every intersection that contains it is. The procedures differ in the
test of an intersection. They know nothing of looks: `Significance` answers for those.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import ClassVar, NamedTuple

import numpy as np

from adaptrial.base.arrays import Floats, Mask
from adaptrial.decisions.multiplicity.weights import WeightedGraph
from adaptrial.decisions.sequential.dunnett import any_above
from adaptrial.models.frequentist.armitage import upper_quantile

MOST_IN_CLOSURE = 10  # hypotheses, where every intersection has to be tested


class Significance(ABC):
    """What the data so far say of each hypothesis by itself."""

    @abstractmethod
    def is_significant(self, hypothesis: int, level: Floats) -> Mask:
        """(trials,), at each trial's one-sided level. Nothing is at a level of 0."""

    @abstractmethod
    def p_values(self) -> Floats:
        """The least level at which each is significant."""


class Rejections(NamedTuple):
    rejected: Mask
    levels: Floats  # at which each was rejected, or at which it is now tested


@dataclass(frozen=True)
class Procedure(ABC):
    graph: WeightedGraph
    alpha: float

    name: ClassVar[str]  # of the test of an intersection

    @abstractmethod
    def test(self, data: Significance, earlier: Rejections) -> Rejections:
        """The `earlier` rejections stand."""

    @abstractmethod
    def adjusted(self, p_values: Floats) -> Floats:
        """The least alpha at which each hypothesis is rejected."""


class Bonferroni(Procedure):
    """Its closed test has a shortcut: reject what can be, pass on the weights, and repeat."""

    name = "weighted Bonferroni"

    def test(self, data: Significance, earlier: Rejections) -> Rejections:
        rejected, tried = earlier.rejected.copy(), np.zeros(earlier.levels.shape)
        while True:
            levels = self.alpha * self.graph.weights_after(rejected)
            has_grown = levels > tried
            if not has_grown.any():
                return Rejections(rejected, np.where(earlier.rejected, earlier.levels, tried))
            tried = np.maximum(tried, levels)
            for each in np.flatnonzero(has_grown.any(axis=0)).tolist():
                rejected[:, each] |= data.is_significant(each, levels[:, each] * has_grown[:, each])

    def adjusted(self, p_values: Floats) -> Floats:
        found, is_done = np.ones(p_values.shape), np.zeros(p_values.shape, bool)
        trials, highest = np.arange(len(p_values)), np.zeros(len(p_values))
        for _ in range(self.graph.size):
            ratios = np.minimum(_per_weight(p_values, self.graph.weights_after(is_done)), 1)
            first = np.where(is_done, np.inf, ratios).argmin(axis=1)
            highest = np.maximum(highest, ratios[trials, first])
            found[trials, first], is_done[trials, first] = highest, True
        return found


class _Closure(Procedure, ABC):
    """Tests every intersection.

    A hypothesis's level is its least in any intersection that no other hypothesis rejects.
    """

    @abstractmethod
    def _local_test(
        self, data: Significance, trials: int
    ) -> Callable[[Floats], tuple[Floats, Mask]]:
        """From an intersection's weights, each hypothesis's level and whether it is significant."""

    @abstractmethod
    def _local_p(self, weights: Floats, p_values: Floats) -> Floats:
        """(trials,), of one intersection."""

    def _intersections(self) -> Iterator[tuple[Mask, Floats]]:
        places = np.arange(self.graph.size)
        for members in range(1, 1 << len(places)):
            yield (members >> places & 1) > 0, self.graph.weights_within(members)

    def test(self, data: Significance, earlier: Rejections) -> Rejections:
        rejected, needed = np.ones_like(earlier.rejected), np.full(earlier.levels.shape, np.inf)
        local_test = self._local_test(data, len(rejected))
        for members, weights in self._intersections():
            levels, is_significant = local_test(weights)
            is_significant |= earlier.rejected & members
            count = is_significant.sum(axis=1, keepdims=True)
            rejected &= ~members | (count > 0)
            needed = np.where(members & (count == is_significant), np.fmin(needed, levels), needed)
        levels = np.where(earlier.rejected, earlier.levels, needed)
        return Rejections(rejected | earlier.rejected, levels)

    def adjusted(self, p_values: Floats) -> Floats:
        found = np.zeros(p_values.shape)
        for members, weights in self._intersections():
            local = np.minimum(self._local_p(weights, p_values), 1)
            found = np.maximum(found, local[:, None] * members)
        return found


class Simes(_Closure):
    """A p-value has its own weight, and those of all that are no larger."""

    name = "weighted Simes"

    def _local_test(
        self, data: Significance, trials: int
    ) -> Callable[[Floats], tuple[Floats, Mask]]:
        p_values = data.p_values()
        is_no_larger = _is_no_larger(p_values)

        def local_test(weights: Floats) -> tuple[Floats, Mask]:
            levels = self.alpha * (is_no_larger @ weights) * (weights > 0)
            return levels, (p_values <= levels) & (levels > 0)

        return local_test

    def _local_p(self, weights: Floats, p_values: Floats) -> Floats:
        least: Floats = _per_weight(p_values, _is_no_larger(p_values) @ weights).min(axis=1)
        return least


class Correlated(NamedTuple):
    """Some arms' hypotheses on one endpoint, which share a control."""

    members: Sequence[int]
    loadings: Sequence[float]  # as in `Family`
    exponent: Callable[[tuple[float, ...]], float]  # of Dunnett's gain over the looks, for some


@dataclass(frozen=True)
class Parametric(_Closure):
    """Dunnett's weighted test within each group, and Bonferroni's between groups."""

    groups: Sequence[Correlated] = ()

    name = "weighted parametric (Dunnett)"

    def _shared(self, weights: Floats) -> Iterator[tuple[list[int], "_Dunnett"]]:
        for members, loadings, exponent in self.groups:
            kept = [pair for pair in zip(members, loadings, strict=True) if weights[pair[0]] > 0]
            if len(kept) > 1:
                places, own = [place for place, _ in kept], tuple(each for _, each in kept)
                yield places, _Dunnett(tuple(weights[places].tolist()), own, exponent(own))

    def _local_test(
        self, data: Significance, trials: int
    ) -> Callable[[Floats], tuple[Floats, Mask]]:
        @cache
        def is_significant(hypothesis: int, level: float) -> Mask:
            return data.is_significant(hypothesis, np.full(trials, level))

        def local_test(weights: Floats) -> tuple[Floats, Mask]:
            levels = self.alpha * weights
            for places, dunnett in self._shared(weights):
                levels[places] = _critical(dunnett, self.alpha) * weights[places]
            each = [is_significant(place, level) for place, level in enumerate(levels.tolist())]
            return levels, np.array(each).T

        return local_test

    def _local_p(self, weights: Floats, p_values: Floats) -> Floats:
        ratios = _per_weight(p_values, weights)
        for places, dunnett in self._shared(weights):
            ratios[:, places[0]] = dunnett.p_value(ratios[:, places].min(axis=1))
        least: Floats = ratios.min(axis=1)
        return least


class _Dunnett(NamedTuple):
    weights: tuple[float, ...]
    loadings: tuple[float, ...]
    exponent: float

    def p_value(self, ratio: Floats) -> Floats:
        """Per unit of the group's weight, given the least ratio of a p-value to its weight."""
        ratio = np.maximum(ratio, 1e-300)
        z = upper_quantile(np.minimum(ratio[..., None] * self.weights, 1))
        at_one_look = any_above(z, self.loadings) / sum(self.weights)
        # In the far tail the integral is out of its range, and the gain is next to none.
        gain = np.where(ratio > 1e-12, np.minimum(at_one_look / ratio, 1), 1)
        return ratio * gain**self.exponent


@lru_cache(maxsize=4096)
def _critical(dunnett: _Dunnett, alpha: float) -> float:
    """The ratio at which the p-value is alpha."""
    from scipy.optimize import brentq

    def excess(ratio: float) -> float:
        return float(dunnett.p_value(np.array(ratio))) - alpha

    return float(brentq(excess, alpha / 2, 2 * alpha * len(dunnett.weights), xtol=1e-15))


def _per_weight(p_values: Floats, weights: Floats) -> Floats:
    """Infinite where there is no weight."""
    return np.where(weights > 0, p_values / np.where(weights > 0, weights, 1), np.inf)


def _is_no_larger(p_values: Floats) -> Floats:
    """At [trial, i, j], 1 if p_j ≤ p_i."""
    return (p_values[:, None, :] <= p_values[:, :, None]) * 1.0
