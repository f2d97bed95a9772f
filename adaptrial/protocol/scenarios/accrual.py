"""How fast participants enter, in calendar time."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Annotated, Any

import numpy as np
from pydantic import AfterValidator, Field

from adaptrial.base.arrays import Floats
from adaptrial.base.errors import ProtocolError
from adaptrial.base.prose import listing
from adaptrial.base.spec import Number, Positive, Spec, from_table, parse, spec


@spec
class Accrual(Spec):
    """A piecewise constant rate of enrollment, for a scenario.

    Participants enter as a Poisson process.

    Parameters
    ----------
    rates : sequence of float
        Participants in a unit of time, for each interval. The last goes on without end.
    until : sequence of float, default ()
        The time at which each rate but the last ends.

    Examples
    --------
    >>> import adaptrial as at
    >>> slow_start = at.Accrual([8, 20], until=[3])
    >>> at.Scenario({"A": 0.3, "B": 0.5}, accrual=slow_start).accrual.rates
    (8.0, 20.0)
    """

    rates: Annotated[Sequence[Annotated[Number, Field(ge=0)]], AfterValidator(tuple)]
    until: Annotated[Sequence[Positive], AfterValidator(tuple)] = ()

    def __post_init__(self) -> None:
        if len(self.until) != len(self.rates) - 1 or any(b <= a for a, b in pairwise(self.until)):
            raise ProtocolError("until", "give a rising time for each rate but the last.")
        if not self.rates[-1]:
            raise ProtocolError("rates", "the last must be above 0, or the trial might never fill.")

    def entry_times(self, rng: np.random.Generator, shape: tuple[int, int]) -> Floats:
        """Of each trial's participants, as a Poisson process."""
        return self.time_of(rng.standard_exponential(shape).cumsum(axis=1))

    def time_of(self, expected: Floats) -> Floats:
        """At which so many are expected to have entered."""
        if not self.until:
            return expected / self.rates[0]
        starts, rates, by_then = self._pieces()
        piece = np.searchsorted(by_then, expected, side="right") - 1
        return starts[piece] + (expected - by_then[piece]) / rates[piece]

    def expected_by(self, times: Floats) -> Floats:
        """The inverse of `time_of`, and 0 before the start."""
        (starts, rates, by_then), times = self._pieces(), np.maximum(times, 0)
        piece = np.searchsorted(starts, times, side="right") - 1
        return by_then[piece] + (times - starts[piece]) * rates[piece]

    def _pieces(self) -> tuple[Floats, Floats, Floats]:
        starts, rates = np.array([0.0, *self.until]), np.array(self.rates)
        return starts, rates, np.r_[0, np.cumsum(np.diff(starts) * rates[:-1])]

    def describe(self) -> str:
        early = (
            f"{rate:g} until {end:g}" for rate, end in zip(self.rates, self.until, strict=False)
        )
        return listing([*early, f"{self.rates[-1]:g}"], "and then")


def read_accrual(value: Any) -> Accrual:
    if isinstance(value, Mapping | Accrual):
        return from_table(Accrual, value)
    return Accrual([parse(Positive, value)])
