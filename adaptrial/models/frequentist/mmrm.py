"""The mixed model for repeated measures (MMRM), in many trials at once.

Each arm has a mean at each visit, the covariates have slopes, and all arms share one unstructured
covariance. It is valid where visits are missing at random, given the arm, the covariates and the
visits that were attended.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from adaptrial.base.arrays import Floats, Integers, Mask, ratio
from adaptrial.models.frequentist.reml import (
    Gls,
    PatternSums,
    identity,
    maximize,
    starting_covariance,
)
from adaptrial.models.frequentist.sweep import sweep
from adaptrial.models.regression.columns import Standardization
from adaptrial.models.rows import Rows

MOST_LEVERAGE = 0.9


class Estimates(NamedTuple):
    """Each is (targets, trials), and NaN where the target cannot be estimated."""

    value: Floats
    variance: Floats
    df: Floats


@dataclass(frozen=True)
class RepeatedMeasures:
    """The last visit is the one of interest."""

    values: Floats  # (trials, participants, visits); NaN where a visit was missed or is pending
    arm: Integers  # (trials, participants)
    arms: int
    covariates: Floats  # (trials, participants, columns), centered
    slopes_by_visit: bool = False

    @classmethod
    def of(
        cls, rows: Rows, values: Sequence[Floats], covariates: Collection[str], by_visit: bool
    ) -> Self:
        """`values` has each visit's, for these rows."""
        scaling, columns = Standardization.fit(rows, covariates)
        columns *= np.nan_to_num(scaling.sd, posinf=0)  # their units enter the REML likelihood
        return cls(np.stack(values, axis=2), rows.arm, rows.arms, columns.mT, by_visit)

    @property
    def visits(self) -> int:
        return self.values.shape[2]

    def take(self, trials: Integers | slice) -> Self:
        names = ("values", "arm", "covariates")
        return replace(self, **{name: getattr(self, name)[trials] for name in names})

    def only(self, kept: Mask) -> Self:
        """As if the other values had been missed."""
        return self if kept.all() else replace(self, values=np.where(kept, self.values, np.nan))

    @cached_property
    def attended(self) -> Mask:
        return ~np.isnan(self.values)

    @cached_property
    def center(self) -> Floats:
        """(trials, visits). Sums about it keep their digits."""
        first = self.attended.argmax(axis=1)[:, None]
        return np.nan_to_num(np.take_along_axis(self.values, first, axis=1)[:, 0])

    @cached_property
    def centered(self) -> Floats:
        return np.where(self.attended, self.values - self.center[:, None], 0.0)

    @cached_property
    def layout(self) -> tuple[Floats, Integers]:
        """At which visits each coefficient acts, and which of the `columns` it multiplies.

        The arms' means come first, arm by arm.
        """
        columns = self.arms + self.covariates.shape[2]
        own = columns if self.slopes_by_visit else self.arms
        loadings = np.c_[np.tile(np.eye(self.visits), own), np.ones((self.visits, columns - own))]
        return loadings, np.r_[np.arange(own).repeat(self.visits), own:columns]

    @cached_property
    def columns(self) -> Floats:
        """(trials, participants, arms + covariates)."""
        return np.concatenate([np.eye(self.arms).take(self.arm, axis=0), self.covariates], axis=2)

    @cached_property
    def patterns(self) -> tuple[Mask, Integers]:
        """The sets of visits that anyone attended, and each participant's."""
        bits = 1 << np.arange(self.visits)
        codes = self.attended @ bits
        found = (
            np.unique(codes) if bits[-1] > codes.size else np.bincount(codes.ravel()).nonzero()[0]
        )
        return found[:, None] & bits > 0, found.searchsorted(codes)

    def sums(self, weights: Floats | float = 1.0) -> PatternSums:
        (attended, pattern), (loadings, column) = self.patterns, self.layout
        both, used = np.concatenate([self.columns, self.centered], axis=2), attended.any(axis=1)
        products = np.zeros((len(both), len(attended), both.shape[2], both.shape[2]))
        for index in np.flatnonzero(used):
            products[:, index] = (both * (weights * (pattern == index))[..., None]).mT @ both
        count = products[..., : self.arms, : self.arms].sum(axis=(2, 3))
        with_x, y = products[..., column], slice(-self.visits, None)
        return PatternSums(
            loadings, attended, count, with_x[:, :, column], with_x[:, :, y], products[..., y, y]
        )

    def mean_of(self, arm: int, visit: int = -1) -> Floats:
        """The contrast that gives an arm's mean, at the covariates' means."""
        return np.eye(len(self.layout[1]))[arm * self.visits + visit % self.visits]


@dataclass(frozen=True)
class Mmrm:
    """A fit by REML. Where that fails, earlier visits are left out until it succeeds.

    The one that the fewest attended goes first. With none left it is the analysis of covariance of
    the last visit, and if even that has no residual variance there is no estimate.
    """

    data: RepeatedMeasures  # without the visits that were left out
    covariance: Floats  # (trials, visits, visits)
    uses: Mask  # (trials, visits); none of them, where there is no fit

    @classmethod
    def fit(cls, data: RepeatedMeasures) -> Self:
        uses, sums = np.asarray(data.attended.any(axis=1)), data.sums()
        covariance, going = identity(sums), np.arange(len(uses))
        while len(going):
            with np.errstate(all="ignore"):  # a fit that overflows does not converge
                start = starting_covariance(sums)
                found, has_converged = maximize(sums, start)
            is_constant = uses[going] & ~(start.diagonal(0, 1, 2) > 0)
            has_converged &= uses[going, -1] & ~is_constant.any(axis=1)
            covariance[going[has_converged]] = found[has_converged]
            counts = sums.pair_counts.diagonal(0, 1, 2)
            uses[going] &= has_converged[:, None] | _fewer(uses[going], counts, is_constant)
            going = going[~has_converged & uses[going, -1]]
            if len(going):
                sums = data.take(going).only(uses[going, None]).sums()
        return cls(data.only(uses[:, None]), covariance, uses)

    @cached_property
    def gls(self) -> Gls:
        return Gls(self.data.sums(), self.covariance)

    def estimates(self, contrasts: Floats, kenward_roger: bool = True) -> Estimates:
        """Of some (targets, coefficients). The degrees of freedom are the same by either method."""
        gls = self.gls
        variance = gls.kenward_roger_variance if kenward_roger else gls.variance
        found = np.vecdot(contrasts @ variance, contrasts), gls.satterthwaite_df(contrasts)
        return self._where_estimable(gls, contrasts, *found)

    def weighted(self, weights: Floats) -> Gls:
        """With a weight for each participant, and the covariance of the unweighted fit."""
        return Gls(self.data.sums(weights), self.covariance)

    def robust_estimates(
        self, contrasts: Floats, weights: Floats, factors: Floats, kenward_roger: bool = True
    ) -> Estimates:
        """By weighted generalized least squares, with a sandwich variance.

        Each arm's part of that is multiplied by its (trials, arms) factor. Kenward and Roger's
        adjustment raises it in the same ratio as the unweighted fit's variance.
        """
        gls, own = self.weighted(weights), self.estimates(contrasts, kenward_roger)
        factors = np.take_along_axis(factors, self.data.arm, axis=1)
        each = [self._sandwich(gls, contrast, weights, factors) for contrast in contrasts]
        variance, df = np.stack(each, axis=2)
        inflation = ratio(own.variance.T, np.vecdot(contrasts @ self.gls.variance, contrasts))
        return self._where_estimable(gls, contrasts, variance * inflation, np.minimum(df, own.df.T))

    def _sandwich(
        self, gls: Gls, contrast: Floats, weights: Floats, factors: Floats
    ) -> tuple[Floats, Floats]:
        """Each participant's squared influence is raised for their leverage on this contrast.

        The degrees of freedom are Satterthwaite's, for a sum of such squares.
        """
        (loadings, column), pattern = self.data.layout, self.data.patterns[1]
        x = self.data.columns[..., column]
        direction = x @ ((gls.variance @ contrast)[..., None] * loadings.T)
        precisions = gls.precisions[np.arange(len(x))[:, None], pattern]
        lever = np.einsum("tnjk,tnk->tnj", precisions, direction)
        expected, pull = np.vecdot(lever, direction), x * (lever @ loadings)
        leverage = weights * np.vecdot(pull @ gls.variance, pull) / np.maximum(expected, 1e-300)
        influence = weights * np.vecdot(lever, self.data.centered - self.fitted(gls))
        left = 1 - np.minimum(leverage, MOST_LEVERAGE)
        parts = factors * weights**2 * expected
        df = ratio(parts.sum(axis=1) ** 2, (parts**2 / left).sum(axis=1))
        return (factors * influence**2 / left).sum(axis=1), df

    def mean_variances(self, arm: int, weights: Floats) -> Floats:
        """(2, trials): of an arm's weighted last mean, from that visit alone and from all of them.

        The slopes and the covariance are taken as known.
        """
        (attended, pattern), own = self.data.patterns, weights * (self.data.arm == arm)
        cell = pattern + len(attended) * np.arange(len(own))[:, None]
        sums = (
            np.bincount(cell.ravel(), x.ravel(), len(own) * len(attended)) for x in (own, own**2)
        )
        total, squares = (each.reshape(len(own), -1) for each in sums)
        bread, meat = (np.einsum("tp,tpjk->tjk", x, self.gls.precisions) for x in (total, squares))
        last, is_complete = sweep(bread).inverse[:, -1], attended[:, -1]
        alone = self.covariance[:, -1, -1] * ratio(
            squares @ is_complete, (total @ is_complete) ** 2
        )
        return np.array([alone, np.einsum("tj,tjk,tk->t", last, meat, last)])

    def fitted(self, gls: Gls) -> Floats:
        """(trials, participants, visits), about the data's `center`."""
        loadings, column = self.data.layout
        return self.data.columns[..., column] @ (gls.coefficients[..., None] * loadings.T)

    def predictions(self, gls: Gls) -> Floats:
        """(trials, participants): the last visit's conditional mean, given the attended ones."""
        fitted, pattern = self.fitted(gls), self.data.patterns[1]
        slopes = (self.covariance[:, None, -1:] @ gls.precisions)[:, :, 0]
        own = np.take_along_axis(slopes, pattern[..., None], axis=1)
        return (
            self.data.center[:, -1:] + fitted[..., -1] + np.vecdot(own, self.data.centered - fitted)
        )

    def residual_sums(self) -> Floats:
        """(2, trials, arms): the count at the last visit, and its squares about each arm's mean."""
        residuals = self.data.centered[..., -1] - self.fitted(self.gls)[..., -1]
        on_arm = self.data.columns[..., : self.data.arms] * self.data.attended[..., -1:]
        count, total, squares = (np.einsum("tn,tnk->tk", residuals**p, on_arm) for p in range(3))
        return np.array([count, squares - total**2 / np.maximum(count, 1)])

    def covariate_effects(self, gls: Gls) -> Floats:
        """(trials, participants): what each one's covariates add at the last visit."""
        (loadings, column), arms = self.data.layout, self.data.arms
        slopes = (gls.coefficients * loadings[-1])[:, (column >= arms) & (loadings[-1] > 0)]
        return np.vecdot(self.data.covariates, slopes[:, None])

    def _where_estimable(
        self, gls: Gls, contrasts: Floats, variance: Floats, df: Floats
    ) -> Estimates:
        value = gls.coefficients @ contrasts.T
        cells = self.data.arms * self.data.visits
        value += np.tile(self.data.center, self.data.arms) @ contrasts[:, :cells].T
        lacks_one = ~gls.is_estimated @ (contrasts.T != 0)
        return Estimates(*np.where(lacks_one, np.nan, [value, variance, df]).mT)


def _fewer(uses: Mask, counts: Floats, is_constant: Mask) -> Mask:
    """The visits to try next. Those with no residual variance go at once."""
    sparsest = np.where(uses, counts, np.inf)[:, :-1].argmin(axis=1)
    without = np.arange(uses.shape[1]) != sparsest[:, None]
    has_constant = is_constant.any(axis=1, keepdims=True)
    can_go_on = uses[:, -1] & ~is_constant[:, -1] & uses[:, :-1].any(axis=1)
    return np.where(has_constant, ~is_constant, without) & can_go_on[:, None]
