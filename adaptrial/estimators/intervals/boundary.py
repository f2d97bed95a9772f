"""How tests and confidence limits allow for the times at which a trial could have ended."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray

from adaptrial.base.arrays import Floats, Integers, Mask
from adaptrial.estimators.cohorts import Pair


class Kind(StrEnum):
    """Of an interval, as results name it."""

    FIXED_SAMPLE = "fixed-sample"
    STAGE_WISE = "stage-wise"
    REPEATED = "repeated"
    SIZE_ADJUSTED = "size-adjusted"
    ANYTIME_VALID = "anytime-valid"
    CREDIBLE = "credible"


class Boundary(ABC):
    """Maps the normal deviate of a single analysis to one that allows for the others, and back.

    Arrays end in the axes (targets, trials).
    """

    kind: Kind

    @property
    def stops_early(self) -> bool:
        return self is not ONE_LOOK

    @abstractmethod
    def adjusted(self, z: Floats) -> Floats:
        """It never falls as z rises."""

    @abstractmethod
    def nominal(self, z: Floats) -> Floats:
        """The inverse of `adjusted`."""

    def kinds(self) -> NDArray[Any]:
        """It broadcasts against (targets, trials)."""
        return np.array([[self.kind]])

    def of_contrasts(self, pairs: Sequence[Pair], scale: str) -> "Boundary":
        """For a fit whose targets are these contrasts of the trial's arms."""
        return self

    def in_general(self) -> "Boundary":
        """For any other quantity, such as an arm's mean."""
        return self

    def as_repeated(self) -> "Boundary":
        """One that would have held at whichever look the trial ended, for whatever reason."""
        return self

    def familywise(self, comparisons: "Boundary") -> "Boundary":
        """Also allowing for all the comparisons: in this way, unless it has a way of its own."""
        return InTurn(self, comparisons)

    def take(self, targets: Integers) -> "Boundary":
        return self


class _OneLook(Boundary):
    kind = Kind.FIXED_SAMPLE

    def adjusted(self, z: Floats) -> Floats:
        return z

    def nominal(self, z: Floats) -> Floats:
        return z


ONE_LOOK = _OneLook()


@dataclass(frozen=True, eq=False)
class InTurn(Boundary):
    first: Boundary
    then: Boundary

    def adjusted(self, z: Floats) -> Floats:
        return self.then.adjusted(self.first.adjusted(z))

    def nominal(self, z: Floats) -> Floats:
        return self.first.nominal(self.then.nominal(z))

    def kinds(self) -> NDArray[Any]:
        return self.first.kinds()


@dataclass(frozen=True, eq=False)
class _Either(Boundary):
    where: Mask  # (targets, trials)
    one: Boundary
    other: Boundary

    def adjusted(self, z: Floats) -> Floats:
        return np.where(self.where, self.one.adjusted(z), self.other.adjusted(z))

    def nominal(self, z: Floats) -> Floats:
        return np.where(self.where, self.one.nominal(z), self.other.nominal(z))

    def kinds(self) -> NDArray[Any]:
        return np.where(self.where, self.one.kinds(), self.other.kinds())

    def take(self, targets: Integers) -> Boundary:
        return either(
            of_targets(self.where, targets), self.one.take(targets), self.other.take(targets)
        )


def either(where: Mask, one: Boundary, other: Boundary) -> Boundary:
    """The first for the (targets, trials) that are marked, and the second for the rest."""
    if where.all() or one is other:
        return one
    return _Either(where, one, other) if where.any() else other


@dataclass(frozen=True, eq=False)
class Wider(Boundary):
    """Whichever of two gives the wider interval."""

    one: Boundary
    other: Boundary

    kind = Kind.REPEATED

    def adjusted(self, z: Floats) -> Floats:
        return np.sign(z) * np.minimum(np.abs(self.one.adjusted(z)), np.abs(self.other.adjusted(z)))

    def nominal(self, z: Floats) -> Floats:
        return np.sign(z) * np.maximum(np.abs(self.one.nominal(z)), np.abs(self.other.nominal(z)))

    def take(self, targets: Integers) -> Boundary:
        return Wider(self.one.take(targets), self.other.take(targets))


def of_targets(values: NDArray[Any], targets: Integers) -> NDArray[Any]:
    """An axis of targets with a length of 1 stands for all of them."""
    return values if values.shape[-2] == 1 else values[..., targets, :]
