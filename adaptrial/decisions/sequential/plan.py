"""A group-sequential test as planned, and its bounds at any observed information.

Arrays of information fractions have looks as their first axis, and any other axes after it. A
contrast has the fraction 0 at a look that does not test it. `is_last` has the other axes, and says
whether the latest look that tests the contrast is its final analysis, which spends all that is
left. Errors are spent by the fractions, which also give the correlations between looks unless the
`information` is given apart, in any unit. The drift is the mean of z at a fraction of 1.
"""

import math
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from adaptrial.base.arrays import Floats, Mask
from adaptrial.decisions.sequential.dunnett import Family
from adaptrial.decisions.sequential.solver import Bounds, Side, Targets
from adaptrial.decisions.sequential.spending import HAYBITTLE_PETO, Spending, triangular_futility
from adaptrial.models.frequentist.armitage import (
    FARTHEST,
    Recursion,
    rising,
    upper_quantile,
    upper_tail,
)

FutilityPlan = Spending | tuple[float, ...] | Literal["triangular"] | None  # a tuple is z by look


class Characteristics(NamedTuple):
    """Of one contrast under a drift, with looks as the first axis of the exits."""

    efficacy: Floats  # the probability of stopping for it at each look
    futility: Floats  # or for harm
    power: Floats
    expected_fraction: Floats  # of the information


class _Constants(NamedTuple):
    """What is solved for once, at the planned information."""

    weights: Floats  # of Dunnett's gain, at each look
    futility: Floats  # bounds that are given outright, at each look
    shares: Floats | None = None  # of a contrast's level that a boundary's shape spends by then
    drift: float = 0.0  # under which beta is spent


@dataclass(frozen=True)
class SequentialPlan:
    """`efficacy.total` is the one-sided familywise error."""

    fractions: tuple[float, ...]
    efficacy: Spending
    futility: FutilityPlan = None
    is_binding: bool = False
    is_two_sided: bool = False
    family: Family = field(default_factory=Family)

    @property
    def planned(self) -> Bounds:
        return _planned(self)

    @property
    def level(self) -> float:
        """The one-sided error of each contrast."""
        return float(self.level_at(self.efficacy.total))

    def level_at(self, alpha: Floats | float) -> Floats:
        """The same at another one-sided familywise error."""
        return self.family.each(alpha, _constants(self).weights[-1])

    @cached_property
    def tested_looks(self) -> list[int]:
        """For efficacy."""
        return list(filter(self.efficacy.is_on, range(len(self.fractions))))

    def dunnett_exponent(self, loadings: tuple[float, ...]) -> float:
        """The weight of Dunnett's gain over these looks, as in `Family`, for arms with these."""
        plan = SequentialPlan(self.fractions, self.efficacy, family=Family(len(loadings), loadings))
        return min(float(_constants(plan).weights[self.tested_looks[-1]]), 1.0)

    @property
    def beta_spent(self) -> Floats:
        """By each planned look. It is NaN unless the futility bounds spend beta."""
        if not isinstance(self.futility, Spending):
            return np.full(len(self.fractions), np.nan)
        spent = self.characteristics(_constants(self).drift).futility.cumsum()
        return np.append(spent[:-1], self.futility.total)

    def familywise_spent(self, bounds: Bounds, fractions: Floats) -> Floats:
        """The `alpha_spent` of bounds at these fractions, over all the arms and sides."""
        constants, spent = _constants(self), bounds.alpha_spent.reshape(len(fractions), -1)
        weights = self._weights(constants, fractions.reshape(spent.shape))
        weights = np.where(spent > self.level * (1 - 1e-6), constants.weights[-1], weights)
        errors = np.vectorize(self.family.together, otypes=[float])(spent, weights)
        return np.maximum.accumulate(errors).reshape(fractions.shape) * (1 + self.is_two_sided)

    def familywise(self, p: ArrayLike) -> Floats:
        """One contrast's one-sided p-value, adjusted for the others. It maps `level` to alpha."""
        return self.family.together(np.asarray(p, float), _constants(self).weights[-1])

    @property
    def stops_too_often(self) -> bool:
        """Whether futility bounds that are given outright leave too few trials to spend alpha."""
        assert isinstance(self.futility, tuple)
        stopped = Recursion(self.fractions, np.inf, self.futility).exits().below.sum()
        return bool(1 - stopped < 2 * self.efficacy.total)

    def has_futility(self, look: int) -> bool:
        if look == len(self.fractions) - 1 or self.futility is None:
            return False
        if isinstance(self.futility, Spending):
            return self.futility.is_on(look)
        return isinstance(self.futility, str) or self.futility[look] > -np.inf

    def bounds(
        self,
        fractions: ArrayLike,
        is_last: ArrayLike,
        alpha: ArrayLike | None = None,
        *,
        information: ArrayLike | None = None,
    ) -> Bounds:
        """Those that apply at this information, or that would at another one-sided `alpha`."""
        fractions = np.asarray(fractions, float)
        found = self._targets(_constants(self), fractions, is_last, alpha, information).solve()
        return Bounds(*(each.reshape(fractions.shape) for each in found))

    def shared(
        self, fractions: Floats, is_last: bool, information: Floats, alpha: float | None = None
    ) -> Bounds | None:
        """If the columns of these arrays are all one sequence, its bounds, which are remembered."""
        if not all((x == x[:, :1]).all() for x in (fractions, information)):
            return None
        sequence = (tuple(x[:, 0].tolist()) for x in (fractions, information))
        return _shared(self, is_last, alpha, *sequence)

    def crosses(
        self,
        side: Side,
        z: Floats,
        fractions: Floats,
        is_last: bool,
        information: Floats,
        alpha: float | None = None,
    ) -> Mask:
        """Whether each z is beyond that bound at the last of these looks.

        Arrays are (looks, sequences). Unless the sequences are all the same, the recursion runs
        only where z is so close to its bound that brackets do not settle it.
        """
        if bounds := self.shared(fractions, is_last, information, alpha):
            bound = bounds.on(side)[-1]
        else:
            targets = self._targets(_constants(self), fractions, is_last, alpha, information)
            bound = targets.deciding(side, z)
        return z > bound if side == "efficacy" else z < bound

    def characteristics(
        self, drift: ArrayLike, *, follows_futility: bool = True
    ) -> Characteristics:
        """At the planned information."""
        drift = np.asarray(drift, float)
        shape = (len(self.fractions), *drift.shape)
        bounds = Bounds(*(np.broadcast_to(each, shape[::-1]).T for each in self.planned))
        above, below = bounds.recursion(drift, follows_futility=follows_futility).exits()
        saved = np.tensordot(1 - np.array(self.fractions), above + below, 1)
        return Characteristics(above, below, above.sum(axis=0), 1 - saved)

    def drift_for(self, power: float, *, follows_futility: bool = True) -> float:
        """Under which one contrast has this power."""
        from scipy.optimize import brentq

        def excess(drift: float) -> float:
            found = self.characteristics(drift, follows_futility=follows_futility)
            return float(found.power) - power

        return float(brentq(excess, -2 * FARTHEST, 4 * FARTHEST, xtol=1e-9))

    def _targets(
        self,
        constants: _Constants,
        fractions: Floats,
        is_last: ArrayLike,
        alpha: ArrayLike | None = None,
        information: ArrayLike | None = None,
    ) -> Targets:
        def flat(values: ArrayLike) -> Floats:
            return np.broadcast_to(values, fractions.shape[1:]).reshape(-1)

        t, looks = fractions.reshape(len(fractions), -1), range(len(fractions))
        latest = len(t) - 1 - np.argmax(t[::-1] > 0, axis=0)
        is_final = (np.array(looks)[:, None] == latest) & flat(is_last).astype(bool)
        observed = t if information is None else _as_fractions(np.reshape(information, t.shape), t)
        observed = rising(observed, is_final)
        is_interim = (observed > 0) & ~is_final
        total = self.efficacy.total if alpha is None else flat(alpha)
        level = self.family.each(total, constants.weights[-1])
        if constants.shares is not None:
            spent = level * constants.shares[: len(t), None]
        elif self.family.loadings is None:  # each arm has a test of its own, at its part of alpha
            spent = self.efficacy.cumulative(t, level)
        else:
            weights = self._weights(constants, t)
            spent = self.family.each(self.efficacy.cumulative(t, total), weights)
        is_on = is_interim & np.array([self.efficacy.is_on(look) for look in looks])[:, None]
        spent = np.where(is_on, np.clip(spent, 1e-300, level), is_final * (observed > 0) * level)
        least, beta = np.full(t.shape, -np.inf), np.zeros(t.shape)
        if self.efficacy.family == "haybittle_peto":
            tail = upper_tail(np.array(HAYBITTLE_PETO)) * total / self.efficacy.total
            least = np.where(is_on, upper_quantile(tail), least)
        if isinstance(rule := self.futility, Spending):
            is_on = is_interim & np.array([rule.is_on(look) for look in looks])[:, None]
            beta = is_on * np.maximum(rule.cumulative(t, rule.total), 1e-300)
        given = np.where(is_interim, constants.futility[: len(t), None], -np.inf)
        sides = self.is_binding, self.is_two_sided
        t = rising(t * (observed > 0), True)
        return Targets(observed, t, spent, least, beta, given, constants.drift, *sides)

    def _weights(self, constants: _Constants, t: Floats) -> Floats:
        if self.family.loadings is None or self.efficacy.family == "haybittle_peto":
            return constants.weights[-1]
        if isinstance(self.efficacy.family, str):
            return np.interp(t, self.fractions, constants.weights)
        return constants.weights[: len(t), None]

    def _solved(self, constants: _Constants) -> Bounds:
        found = self._targets(constants, np.array(self.fractions), True).solve()
        return Bounds(*(each[:, 0] for each in found))

    def _fitted(self, weights: Floats) -> _Constants:
        given = self.futility if isinstance(self.futility, tuple) else -np.inf
        constants = _Constants(weights, np.zeros(len(weights)) + given)
        if self.efficacy.has_shape:
            constants = self._with_shape(constants)
        if isinstance(self.futility, Spending):
            constants = self._with_drift(constants, self.futility.total)
        return constants

    def _with_shape(self, constants: _Constants) -> _Constants:
        """The constant is the one at which the planned bounds spend the whole level."""
        from scipy.optimize import brentq

        t = np.array(self.fractions)
        is_on = [self.efficacy.is_on(look) for look in range(len(t))]
        level = self.family.each(self.efficacy.total, constants.weights[-1])

        def futility(constant: float) -> Floats:
            if self.futility == "triangular":
                return constant * triangular_futility(t)
            return constants.futility

        def spent(constant: float) -> Floats:
            upper = np.where(is_on, constant * self.efficacy.shape(t), np.inf)
            lower = np.where(t < 1, futility(constant), -np.inf) if self.is_binding else -np.inf
            exits = Recursion(t, upper, -upper if self.is_two_sided else lower).exits()
            return exits.above.cumsum()

        constant = brentq(lambda each: spent(each)[-1] - level, -FARTHEST, 50, xtol=1e-11)
        return constants._replace(shares=spent(constant) / level, futility=futility(constant))

    def _with_drift(self, constants: _Constants, beta: float) -> _Constants:
        """The drift is the one at which the two bounds meet at the last look."""
        from scipy.optimize import brentq

        def excess(drift: float) -> float:
            bounds = self._solved(constants._replace(drift=drift))
            exits = Recursion(bounds.information, bounds.efficacy, bounds.futility, drift).exits()
            return float(exits.above.sum()) - (1 - beta)

        level = self.family.each(self.efficacy.total, constants.weights[-1])
        low = float(upper_quantile(level) + upper_quantile(beta)) - 1e-6  # with one look
        high = low + 0.25
        while excess(high) < 0 and high < 4 * FARTHEST:
            low, high = high, high + max(high - low, 0.25) * math.sqrt(2)
        return constants._replace(drift=float(brentq(excess, low, high, xtol=1e-9)))


def _as_fractions(information: Floats, fractions: Floats) -> Floats:
    """In the unit that the first look with any information gives it."""
    is_known = (information > 0) & (fractions > 0)
    first = np.argmax(is_known, axis=0), np.arange(fractions.shape[1])
    unit = fractions[first] / np.where(is_known[first], information[first], 1)
    return np.where(is_known, information * unit, 0)


@lru_cache(maxsize=4096)
def _shared(
    plan: SequentialPlan,
    is_last: bool,
    alpha: float | None,
    fractions: tuple[float, ...],
    information: tuple[float, ...],
) -> Bounds:
    looks, scaled = len(fractions), np.array(information) * fractions[-1]
    is_planned = fractions == plan.fractions[:looks] and is_last == (looks == len(plan.fractions))
    is_planned &= alpha is None
    if is_planned and np.allclose(scaled, np.array(fractions) * information[-1], 1e-12, 0):
        return Bounds(*(each[:looks] for each in plan.planned))
    return plan.bounds(fractions, is_last, alpha, information=information)


@lru_cache(maxsize=256)
def _constants(plan: SequentialPlan) -> _Constants:
    constants = plan._fitted(np.ones(len(plan.fractions)))
    if plan.family.loadings is None:
        return constants
    return plan._fitted(plan.family.weights(plan._solved(constants)))


@lru_cache(maxsize=256)
def _planned(plan: SequentialPlan) -> Bounds:
    return plan._solved(_constants(plan))
