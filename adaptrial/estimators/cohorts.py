"""What estimators read: a trial's history, merged wherever they could not tell rows apart.

A cohort is a run of participants who faced the same propensities. A cell is those of a cohort who
got one arm, with one propensity, and have an outcome. Arrays are (trials, cohorts) or
(trials, cells); in summed simulations each arm has one cell in every cohort.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from adaptrial.base.arrays import Floats, Integers, Mask
from adaptrial.estimators.adjustment.baseline import Baseline
from adaptrial.models.rows import Rows

if TYPE_CHECKING:
    from adaptrial.estimators.information import Tally
    from adaptrial.estimators.mixed_model import MixedModel

Pair = tuple[int, int]


@dataclass(frozen=True)
class Cells:
    cohort: Integers | None  # which cohort each cell belongs to; None if they pair off
    propensity: Floats  # never 0: it is 1 where the arm is not open
    count: Floats
    mean: Floats
    squares: Floats
    prediction: Floats | None = None

    def of(self, by_cohort: Floats) -> Floats:
        """A cohort's value, for each of its cells."""
        return by_cohort if self.cohort is None else np.take_along_axis(by_cohort, self.cohort, 1)

    def average(self, weights: Floats | float = 1.0) -> tuple[Floats, Floats]:
        """The weighted count and mean of all the cells' outcomes. The mean of none is 0."""
        counts = weights * self.count
        total = counts.sum(axis=1)
        return total, (counts * self.mean).sum(axis=1) / np.where(total > 0, total, 1)

    def pooled(self, weights: Floats | float = 1.0) -> tuple[Floats, Floats, Floats]:
        """Those, and the weighted sum of squares."""
        total, mean = self.average(weights)
        squares = (weights * self.squares_about(mean[:, None])).sum(axis=1)
        # Equal outcomes must come out with no spread at all, whatever the rounding.
        return total, mean, squares * (squares > 1e-26 * total * mean**2)

    def squares_about(self, center: Floats) -> Floats:
        return self.squares + self.count * (self.mean - center) ** 2


@dataclass(frozen=True)
class ArmHistory:
    is_open: Mask  # whether the cohort could have got this arm
    propensity: Floats | None  # None if only the assigned arm's was logged
    cells: Cells
    prediction: Floats | None = None  # of the outcome, from what was known when the cohort entered

    @property
    def known_propensity(self) -> Floats:
        assert self.propensity is not None
        return self.propensity


@dataclass(frozen=True)
class Cohorts:
    size: Floats  # participants randomized
    batch: Integers  # the same for cohorts with no update between them
    arms: list[ArmHistory]
    exposure: Floats | None = None  # (trials, arms), as the measure gives it
    rows: Rows | None = None  # the participants themselves, where the model reads them
    # Where values come from a fit: those fitted to a pair's concurrent participants alone.
    refit: "Callable[[Pair], Cohorts] | None" = None
    augmented: "Callable[[], Cohorts] | None" = None  # with predictions, unless these have them
    skewness: Floats | None = None  # (trials, arms), where the values themselves are known
    fitted: Rows | None = None  # the participants, with the weights behind a fitted measure
    baseline: Baseline | None = None  # where the protocol declares covariates or strata
    counted: "Callable[[], Tally] | None" = None  # unless the arms are made up
    mixed_model: "MixedModel | None" = None  # where the endpoint has visits

    def tally(self) -> "Tally":
        assert self.counted is not None
        return self.counted()

    def for_pair(self, pair: Pair) -> "Cohorts":
        return self.refit(pair) if self.refit else self

    def unadjusted(self) -> "Cohorts":
        """For an analysis that does not allow for the covariates."""
        if self.baseline is None:
            return self
        refit = self.refit and (lambda pair: self.for_pair(pair).unadjusted())
        baseline = replace(self.baseline, is_adjusted=False)
        mixed_model = self.mixed_model and self.mixed_model.unadjusted
        return replace(self, baseline=baseline, refit=refit, mixed_model=mixed_model)

    def with_predictions(self) -> "Cohorts":
        """The same participants, in cohorts whose members share their predicted outcomes."""
        if self.augmented is None:
            return self
        own = self.augmented()
        return replace(
            self, size=own.size, batch=own.batch, arms=own.arms, augmented=None, baseline=None
        )

    def exposures(self) -> Floats:
        """(arms, trials)."""
        return (
            np.ones((len(self.arms), len(self.size))) if self.exposure is None else self.exposure.T
        )

    def skews(self) -> Floats:
        """(arms, trials)."""
        return 0 * self.exposures() if self.skewness is None else self.skewness.T

    def with_arms(self, arms: Sequence[ArmHistory]) -> "Cohorts":
        """With made-up arms in place of its own, each as skewed as those are on average."""
        skewness = np.tile(self.skews().mean(axis=0)[:, None], len(arms))
        return Cohorts(self.size, self.batch, list(arms), skewness=skewness)

    def moments(self) -> Floats:
        """Each arm's plain count, mean and sum of squares, as (3, arms, trials)."""
        return np.array([arm.cells.pooled() for arm in self.arms]).swapaxes(0, 1)


def concurrence(e_a: Floats, e_b: Floats) -> Floats:
    """h = (1 / e_a + 1 / e_b)^(−1/2), which is 0 while either arm is closed."""
    return np.sqrt(e_a * e_b / np.maximum(e_a + e_b, 1e-300))
