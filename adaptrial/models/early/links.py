"""The link from early outcomes to the final one, and what it says of the pending participants.

A Gram matrix here is a group's sums of products, as (trials, arms, columns, columns). Its columns
are the constant, the covariates, the early outcomes in time order, and last the final outcome.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from adaptrial.base.arrays import Floats


class Prediction(NamedTuple):
    """An arm's completers and pending participants together, as one sample of final outcomes."""

    shift: Floats  # of its mean, from what the completers alone would give
    size: Floats  # the complete outcomes that would be as precise
    variance: Floats  # of one of those, given the covariates


class Regression(NamedTuple):
    """Of the final outcome on the first few columns.

    Each slope's prior is worth one participant in whom that column says nothing. So a column that
    has not yet varied does no harm, and a perfect fit to few participants is not taken as certain.
    """

    coefficients: Floats
    inverse: Floats  # times the variance, their posterior covariance
    squares: Floats  # of the residuals
    df: Floats  # over which the squares give the variance's posterior mean

    @classmethod
    def of(cls, gram: Floats, columns: int) -> Self:
        design, response, count = (
            gram[..., :columns, :columns],
            gram[..., :columns, -1],
            _count(gram),
        )
        precision = design + np.eye(columns)
        precision[..., 0, 0] = np.where(count > 0, count, 1)
        inverse = np.linalg.inv(precision)
        coefficients = np.vecdot(inverse, response[..., None, :])
        squares = np.maximum(gram[..., -1, -1] - np.vecdot(coefficients, response), 0)
        fitted_df = (inverse * design).sum(axis=(-2, -1))
        return cls(coefficients, inverse, squares, np.maximum(count - fitted_df - 2, 1))

    @property
    def variance(self) -> Floats:
        return self.squares / self.df

    def total(self, gram: Floats) -> Floats:
        """The sum of a group's fitted values."""
        return np.vecdot(self.coefficients, self._sums(gram))

    def leverage(self, gram: Floats) -> Floats:
        """The variance of that sum, in units of the residual variance."""
        sums = self._sums(gram)
        return np.vecdot(sums, np.vecdot(self.inverse, sums[..., None, :]))

    def completed(self, gram: Floats) -> Floats:
        """The expectation of a pending group's matrix, once its final outcomes are known."""
        columns, found = self.coefficients.shape[-1], gram.copy()
        products = np.vecdot(gram[..., :columns], self.coefficients[..., None, :])
        found[..., -1, :] = found[..., :, -1] = products
        explained = np.vecdot(products[..., :columns], self.coefficients)
        found[..., -1, -1] = explained + _count(gram) * self.variance
        return found

    def _sums(self, gram: Floats) -> Floats:
        return gram[..., 0, : self.coefficients.shape[-1]]


def _count(gram: Floats) -> Floats:
    return gram[..., 0, 0]


def _for_link(gram: Floats, is_shared: bool) -> Floats:
    return gram.sum(axis=1, keepdims=True) if is_shared else gram


def by_regressions(
    completers: Floats, pending: Sequence[Floats], are_shared: Sequence[bool]
) -> Prediction:
    """From the Gram matrix of those who are `pending` after each early outcome.

    Going back in time, each group is predicted by the regression in all who are further on, as the
    likelihood of monotone data factors. The mean's variance is what it would be with every outcome
    known, plus that of the predictions' average error.
    """
    baseline_columns = completers.shape[-1] - len(pending) - 1
    known, error = completers, np.zeros(completers.shape[:2])
    for index, group in reversed(list(enumerate(pending))):
        link = Regression.of(_for_link(known, are_shared[index]), baseline_columns + index + 1)
        error *= (1 + _count(group) / np.maximum(_count(known), 1)) ** 2  # it is in this fit's data
        error += link.variance * (_count(group) + link.leverage(group))
        known = known + link.completed(group)
    everyone, variance = (
        np.maximum(_count(known), 1),
        Regression.of(known, baseline_columns).variance,
    )
    alone = Regression.of(completers, baseline_columns)
    # The model itself allows for the error of the covariates' slopes, so that is taken out.
    extrapolation = _count(completers) * alone.leverage(known) / everyone**2
    missing_information = error / (everyone * np.where(variance > 0, variance, 1))
    count = np.minimum(extrapolation / (1 + missing_information), 1) * everyone
    return Prediction((known[..., 0, -1] - alone.total(known)) / everyone, count, variance)


class PendingEvents(NamedTuple):
    """They are beta-binomial given a binary early outcome, whose values are the first axis."""

    awaited: Floats  # participants
    rate: Floats  # the mean of their rate's Beta posterior
    size: Floats  # and the sum of its shapes
    seen: Floats  # an arm's completers, which like the rest is (trials, arms)
    events: Floats  # among those
    everyone: Floats  # with the pending, and the two that a uniform prior is worth

    @classmethod
    def of(cls, completers: Floats, pending: Floats, is_shared: bool) -> Self:
        def by_early(gram: Floats, column: int) -> Floats:
            return (gram[..., 0, column] + np.multiply.outer([-1, 1], gram[..., 1, column])) / 2

        link, seen = _for_link(completers, is_shared), _count(completers)
        size = by_early(link, 0) + 1
        rate, everyone = (by_early(link, -1) + 0.5) / size, seen + _count(pending) + 2
        return cls(by_early(pending, 0), rate, size, seen, completers[..., 0, -1], everyone)


def by_dirichlet(pending: PendingEvents) -> Prediction:
    """For one binary early outcome, a binary final one and no covariates.

    A Dirichlet(1/2) prior on the four cells makes the final rate uniform, and independent of the
    early outcome's rates given the final one. The sample is that whose Beta posterior has the exact
    mean and variance, so any other prior on the rate can then take the uniform one's place.
    """
    awaited, rate, size, seen, events, everyone = pending
    mean = (events + 1 + (awaited * rate).sum(axis=0)) / everyone
    beta_binomial = awaited * rate * (1 - rate) * (size + awaited) / (size + 1)
    spread, between = mean * (1 - mean), beta_binomial.sum(axis=0) / everyone**2
    variance = (spread - between) / (everyone + 1) + between
    count = np.maximum(spread / variance - 3, 1)
    shift = (mean * (count + 2) - 1) / count - events / np.where(seen > 0, seen, 1)
    return Prediction(shift, count, spread)
