"""Critical values that hold at every look at once, and so wherever a trial ends."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from adaptrial.base.arrays import Floats, Integers
from adaptrial.estimators.intervals.boundary import ONE_LOOK, Boundary, Kind, of_targets
from adaptrial.estimators.intervals.deviates import critical_deviate, two_sided_p
from adaptrial.models.frequentist.armitage import Recursion

MOST_LOOKS = 100  # beyond this, a boundary that holds at all times is about as tight


class Symmetric(Boundary):
    """One that treats both directions alike, and so maps two-sided p-values."""

    kind = Kind.REPEATED

    @abstractmethod
    def crossing(self, z: Floats) -> Floats:
        """The probability, with no effect, of reaching the boundary that passes through z ≥ 0."""

    @abstractmethod
    def critical(self, alpha: Floats) -> Floats:
        """The inverse of `crossing`."""

    def adjusted(self, z: Floats) -> Floats:
        size = np.abs(np.nan_to_num(z))
        allowed = critical_deviate(np.minimum(self.crossing(np.minimum(size, 1e3)), 1))
        return np.sign(z) * np.minimum(allowed, size)

    def nominal(self, z: Floats) -> Floats:
        return np.sign(z) * self.critical(two_sided_p(z))


@dataclass(frozen=True)
class AnyTime(Symmetric):
    """Robbins' normal mixture, tightest at the planned size."""

    kind = Kind.ANYTIME_VALID
    TIGHTEST_AT_95 = 8.2  # minimizes (1 + 1/r)(log(1 + r) - 2 log 0.05)

    planned: int
    randomized: Any  # a number, or one for each trial

    @property
    def information(self) -> Floats:
        return self.TIGHTEST_AT_95 * np.maximum(self.randomized, 1) / self.planned

    def critical(self, alpha: Floats) -> Floats:
        r = self.information
        return np.sqrt((1 + 1 / r) * (np.log1p(r) - 2 * np.log(alpha)))

    def crossing(self, z: Floats) -> Floats:
        r = self.information
        return np.sqrt(1 + r) * np.exp(-0.5 * z * z * r / (1 + r))


class Inflated(Symmetric):
    """One whose probability of crossing is a known multiple of a single analysis's."""

    @property
    @abstractmethod
    def analyses(self) -> int:
        """Those at which a trial may end."""

    @abstractmethod
    def inflation(self, z: Floats) -> Floats:
        """That multiple, within the range of `CRITICAL_VALUES`."""

    def crossing(self, z: Floats) -> Floats:
        # Past the table, crossings at different looks hardly overlap, and their sum bounds it.
        within = self.inflation(np.minimum(z, CRITICAL_VALUES[-1]))
        return np.where(z <= CRITICAL_VALUES[-1], within, self.analyses) * two_sided_p(z)

    def critical(self, alpha: Floats) -> Floats:
        return np.reshape([_critical(self, each) for each in np.ravel(alpha)], np.shape(alpha))


@dataclass(frozen=True)
class _Constant(Inflated):
    """The same critical value at every look (Pocock's boundary)."""

    sizes: tuple[int, ...]

    @property
    def analyses(self) -> int:
        return len(self.sizes)

    def inflation(self, z: Floats) -> Floats:
        return np.asarray(_inflation(self.sizes)(z))


@lru_cache(maxsize=1024)
def _critical(boundary: Inflated, alpha: float) -> float:
    from scipy.optimize import brentq

    if alpha >= boundary.crossing(np.zeros(())):
        return 0.0
    return float(brentq(lambda z: boundary.crossing(np.array(z)) - alpha, 0, 1e3, xtol=1e-12))


CRITICAL_VALUES = np.r_[np.linspace(0, 3, 21), np.linspace(3.25, 5, 8), 5.5, 6, 7, 8]


@lru_cache(maxsize=512)
def _inflation(sizes: tuple[int, ...]) -> Any:
    """The probability of crossing at some look over that at one look, by critical value."""
    from scipy.interpolate import CubicSpline

    exits = Recursion(np.array(sizes)[:, None], CRITICAL_VALUES, -CRITICAL_VALUES).exits()
    return CubicSpline(CRITICAL_VALUES, 2 * exits.above.sum(axis=0) / two_sided_p(CRITICAL_VALUES))


def repeated(sizes: Sequence[int], any_time: AnyTime | None = None) -> Boundary:
    """For a trial that can end with any of these amounts of information.

    `any_time` serves where they are very many.
    """
    distinct = tuple(sorted({size for size in sizes if size > 0}))
    if len(distinct) > MOST_LOOKS:
        return any_time or AnyTime(distinct[-1], distinct[-1])
    return _Constant(distinct) if len(distinct) > 1 else ONE_LOOK


@dataclass(frozen=True, eq=False)
class _ByCell(Boundary):
    """For targets and trials that do not all have the same one."""

    parts: Sequence[Boundary]  # none of which tells targets or trials apart
    which: Integers  # (targets, trials)

    def adjusted(self, z: Floats) -> Floats:
        z, which = np.broadcast_arrays(z, self.which)
        found = np.empty(z.shape)
        for index, part in enumerate(self.parts):
            own = which == index
            found[own] = part.adjusted(z[own])
        return found

    def nominal(self, z: Floats) -> Floats:
        distinct, place = np.unique(z, return_inverse=True)
        table = np.array([part.nominal(distinct) for part in self.parts])
        return table[self.which, place.reshape(np.shape(z))]

    def kinds(self) -> NDArray[Any]:
        return np.array([part.kind for part in self.parts])[self.which]

    def take(self, targets: Integers) -> Boundary:
        return replace(self, which=of_targets(self.which, targets))


def by_cell(boundaries: Sequence[Sequence[Boundary]]) -> Boundary:
    """From that of each target in each trial. Equal ones are computed only once."""
    places: dict[Boundary, int] = {}
    which = [[places.setdefault(each, len(places)) for each in row] for row in boundaries]
    return boundaries[0][0] if len(places) == 1 else _ByCell(list(places), np.array(which))
