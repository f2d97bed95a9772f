"""What the weighted estimators average."""

from dataclasses import dataclass
from enum import Enum, auto
from typing import ClassVar, NamedTuple

import numpy as np

from adaptrial.base.arrays import Floats
from adaptrial.models.rows import Rows
from adaptrial.models.scales import is_ratio
from adaptrial.models.truth import Truth


class Variance(Enum):
    """How a value's variance follows its mean, which a score interval has to know."""

    FREE = auto()
    BINOMIAL = auto()
    POISSON = auto()
    OVERDISPERSED = auto()


class Measured(NamedTuple):
    values: Floats  # (trials, rows); NaN where there is none
    exposure: Floats  # (trials, arms): how much a participant tells, on average


@dataclass(frozen=True)
class Measure:
    """A value for each participant, whose mean over an arm is the quantity to be estimated.

    Here it is the outcome itself. Where the quantity is no mean of outcomes, as a hazard is not,
    the value is the arm's estimate plus the participant's influence on it. Any weighted mean of
    those is the weighted estimate, to first order, so every estimator serves every family.
    """

    scales: tuple[str, ...]  # with "mean", if an arm's own value is reported
    bounds: tuple[float, float] = (-np.inf, np.inf)
    variance: Variance = Variance.FREE
    known_sd: float | None = None

    compares: ClassVar[str] = "means"
    why_none: ClassVar[str | None] = None  # why an arm with outcomes may have no values
    is_log: ClassVar[bool] = False  # what is reported is the exponential
    is_fitted: ClassVar[bool] = False  # the values depend on the rows' weights

    def plain(self, scale: str) -> str:
        """The scale on which the values' means are compared, for one on which that is reported."""
        return scale if is_ratio(scale) and not self.is_log else "difference"

    def of(self, rows: Rows) -> Measured:
        values, exposure = self._of(rows)
        return Measured(
            np.where(rows.weight > 0, values, np.nan),
            np.where(exposure + 0 * rows.count > 0, exposure, 1.0),
        )

    def _of(self, rows: Rows) -> tuple[Floats, Floats | float]:
        return rows.outcome, 1.0

    def truth(self, truth: Truth) -> Floats:
        """Each arm's true mean value. NaN if the scenario has no one such value."""
        return truth.mean


def rate_values(rows: Rows, exposure: Floats) -> tuple[Floats, Floats]:
    """For events ÷ exposure, which is a ratio of two means."""
    typical = rows.average(exposure)
    divisor = np.where(typical > 0, typical, np.nan)
    rate = rows.own(rows.average(rows.outcome) / divisor)
    return rate + (rows.outcome - rate * exposure) / rows.own(divisor), np.nan_to_num(
        divisor, nan=1
    )
