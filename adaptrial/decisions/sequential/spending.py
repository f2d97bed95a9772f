"""How a group-sequential test divides an error among its looks."""

import math
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from adaptrial.base.arrays import Floats
from adaptrial.models.frequentist.armitage import upper_quantile, upper_tail

Function = Literal["obrien_fleming", "pocock", "hwang_shih_decani", "kim_demets"]
Shape = Literal["wang_tsiatis", "triangular", "haybittle_peto"]
NAMES = {
    "obrien_fleming": "an O'Brien–Fleming-type function",
    "pocock": "a Pocock-type function",
    "hwang_shih_decani": "the Hwang–Shih–DeCani function",
    "kim_demets": "the Kim–DeMets power function",
    "wang_tsiatis": "a Wang–Tsiatis boundary",
    "triangular": "a triangular boundary",
    "haybittle_peto": "the Haybittle–Peto boundary",
}
HAYBITTLE_PETO = 3.0  # the z that stops a trial at an interim analysis


@dataclass(frozen=True)
class Spending:
    """A function of the information fraction, a boundary's shape, or cumulative errors by look."""

    family: str | tuple[float, ...]
    total: float
    parameter: float | None = None
    looks: tuple[int, ...] | None = None  # counted from 0; None for all

    @property
    def has_shape(self) -> bool:
        """Whether the planned bounds are given up to a constant, and imply what is spent."""
        return self.family in ("wang_tsiatis", "triangular")

    def scaled(self, share: float) -> "Spending":
        """For this share of the total."""
        own = self.family
        family = own if isinstance(own, str) else tuple(share * spent for spent in own)
        return replace(self, family=family, total=share * self.total)

    def is_on(self, look: int) -> bool:
        """A list that does not rise at a look spends nothing there."""
        if self.looks is not None and look not in self.looks:
            return False
        spent = self.family
        return isinstance(spent, str) or spent[look] > (spent[look - 1] if look else 0)

    def cumulative(self, fractions: Floats, total: Floats | float) -> Floats:
        """What may be spent of this total by each look. `fractions` is (looks, sequences)."""
        t = np.clip(fractions, 1e-12, 1)
        if not isinstance(self.family, str):
            return np.array(self.family)[: len(t), None] * (total / self.total) * np.ones(t.shape)
        if self.family == "obrien_fleming":
            return 2 * upper_tail(upper_quantile(total / 2) / np.sqrt(t))
        if self.family == "pocock":
            return total * np.log1p((math.e - 1) * t)
        if self.family == "haybittle_peto":  # as far as its interim bound allows
            return total * np.ones(t.shape)
        gamma = self.parameter
        assert gamma is not None
        if self.family == "kim_demets":
            return total * t**gamma
        return total * (np.expm1(-gamma * t) / math.expm1(-gamma) if gamma else t)

    def shape(self, fractions: Floats) -> Floats:
        """Of the bound on z, which is 1 at full information."""
        if self.family == "triangular":
            return (1 + fractions) / (2 * np.sqrt(fractions))
        assert self.parameter is not None
        return fractions ** (self.parameter - 0.5)

    def describe(self, sides: int = 1) -> str:
        if not isinstance(self.family, str):
            return f"the cumulative amounts {', '.join(f'{sides * x:g}' for x in self.family)}"
        symbol = "Δ" if self.family == "wang_tsiatis" else "γ"
        given = "" if self.parameter is None else f" with {symbol} = {self.parameter:g}"
        return NAMES[self.family] + given


def triangular_futility(fractions: Floats) -> Floats:
    """The lower side of Whitehead's triangle, on the scale of its upper side's `shape`."""
    return (3 * fractions - 1) / (2 * np.sqrt(fractions))
