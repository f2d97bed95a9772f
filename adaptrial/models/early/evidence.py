"""What the pending participants' early outcomes add to each arm, and the equivalent sample."""

from collections.abc import Collection
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from adaptrial.base.arrays import Floats, Integers, Mask
from adaptrial.models.early.links import (
    PendingEvents,
    Prediction,
    Regression,
    by_dirichlet,
    by_regressions,
)
from adaptrial.models.early.rows import InformedRows, scores_of
from adaptrial.models.regression.columns import Standardization
from adaptrial.models.rows import Rows

if TYPE_CHECKING:
    from adaptrial.models.outcome import Outcome

# An arm needs so many with both outcomes, and one more for each further predictor. With fewer, the
# residual variance is too uncertain for a mean and a variance to describe the posterior.
FEWEST_COMPLETERS = 10
ROUNDING = 1e-12  # of a sum of squares


class EarlyEvidence:
    """Its results are (trials, arms).

    A completer who has no early outcome says nothing of the link, and counts as they always do.
    The others are called linked. Where one lacks some early outcomes, the arm's mean stands in.
    """

    def __init__(self, outcome: "Outcome", rows: InformedRows, covariates: Collection[str]) -> None:
        self.outcome, self.rows, self.score = outcome, rows, scores_of(outcome, rows)
        self.covariates = Standardization.fit(rows, covariates)[1]
        is_complete = rows.weight > 0
        is_usable = self._usable()
        self.is_linked = is_complete & is_usable.any(axis=1)
        # Group 0 has the other completers, and the last the linked ones. Between are the pending.
        latest = (is_usable * np.arange(1, is_usable.shape[1] + 1)[:, None]).max(axis=1)
        group = np.where(self.is_linked, is_usable.shape[1] + 1, latest)
        weight = np.where(is_complete, rows.weight, rows.pending_weight * (latest > 0))
        self.unlinked, *self.pending, self.linked = self._grams(is_usable, group, weight)
        self.linked_count = self.linked[..., 0, 0]
        self.alone = Regression.of(self.linked, 1 + self.covariates.shape[1])
        have_varied = self.alone.squares > ROUNDING * self.linked[..., -1, -1]
        # The pending participants whose early outcomes are used.
        self.contributors = sum(gram[..., 0, 0] for gram in self.pending) * have_varied

    def _usable(self) -> Mask:
        """(trials, early endpoints, rows): known, and on an arm that can learn its link."""
        rows, columns = self.rows, self.covariates.any(axis=2).sum(axis=1, keepdims=True)
        is_usable = ~np.isnan(rows.early) & (rows.size > 0)[:, None]
        for index, is_known in enumerate(is_usable.swapaxes(0, 1)):
            is_known &= rows.own(rows.total(is_known) >= FEWEST_COMPLETERS + columns + index)
        return is_usable

    def _grams(self, is_usable: Mask, group: Integers, weight: Floats) -> Floats:
        """(groups, trials, arms, columns, columns), as `links.py` describes them."""
        from adaptrial.models.early.kernels import add_products

        rows, groups = self.rows, is_usable.shape[1] + 2
        early = np.where(is_usable, rows.early, 0.0)
        if early.shape[1] > 1:  # only then can a participant who is used have a gap
            for index, is_known in enumerate(is_usable.swapaxes(0, 1)):
                mean = replace(rows, weight=weight * is_known).average(early[:, index])
                early[:, index] += ~is_known * rows.own(mean)
        final = self.score * (rows.weight > 0)
        values = np.concatenate([self.covariates, early, final[:, None]], axis=1)
        size, cell = values.shape[1] + 1, group * rows.arms + rows.arm
        sums = np.zeros((rows.trials, groups * rows.arms, size, size))
        add_products(values, np.ascontiguousarray(weight), np.ascontiguousarray(cell), sums)
        sums += np.tril(sums, -1).mT
        return sums.reshape(-1, groups, rows.arms, size, size).swapaxes(0, 1)

    @property
    def is_two_by_two(self) -> bool:
        """Whether one binary early outcome informs a binary final one, with no covariates."""
        outcomes = [self.outcome, *(each.outcome for each in self.rows.early_endpoints)]
        are_binary = len(outcomes) == 2 and all(each.is_indicator for each in outcomes)
        return are_binary and not self.covariates.shape[1]

    @property
    def pending_events(self) -> PendingEvents:
        """If it `is_two_by_two`."""
        is_shared = self.rows.early_endpoints[0].shares_link
        return PendingEvents.of(self.linked, self.pending[0], is_shared)

    @cached_property
    def _prediction(self) -> Prediction:
        """For the linked completers. Where nobody contributes, it is what they are."""
        endpoints, count = self.rows.early_endpoints, self.linked_count
        if self.is_two_by_two:
            found = by_dirichlet(self.pending_events)
        else:
            found = by_regressions(self.linked, self.pending, [e.shares_link for e in endpoints])
            one_df = count - self.alone.df + 1  # the smallest sample that has a variance
            found = found._replace(size=np.maximum(found.size, one_df))
        as_they_are = Prediction(0 * count, count, self.alone.variance)
        return Prediction(*np.where(self.contributors > 0, np.array(found), np.array(as_they_are)))

    @property
    def added(self) -> Floats:
        """How many outcomes the pending are worth. A poor early outcome can make it negative."""
        return self._prediction.size - self.linked_count

    def of_whole_arms(self) -> Prediction:
        """With the completers who are not linked."""
        fit = Regression.of(self.linked + self.unlinked, 1 + self.covariates.shape[1])
        own, count = self._prediction, self.rows.count + self.added
        mean_residual = _per(self.linked[..., 0, -1] - fit.total(self.linked), self.linked_count)
        shift = _per(own.size * own.shift + self.added * mean_residual, count)
        return Prediction(shift, count, fit.variance)

    def equivalent_sample(self) -> Rows:
        """The completers, with the linked ones changed to have the predicted count and moments."""
        rows = self.rows.without_early
        if not self.contributors.any():
            return rows
        is_changed = self.is_linked & rows.own(self.contributors > 0)
        change = self._tilted if self.outcome.is_discrete else self._moved
        sample = change(replace(rows, weight=rows.weight * is_changed))
        weight = sample.weight * rows.own(_per(self._prediction.size, sample.count))
        return replace(
            rows,
            outcome=np.where(is_changed, sample.outcome, rows.outcome),
            weight=np.where(is_changed, weight, rows.weight),
        )

    def _residuals(self) -> Floats:
        """About the covariates, whose slopes a change along these therefore leaves as they are."""
        intercept, *slopes = map(self.rows.own, np.moveaxis(self.alone.coefficients, 2, 0))
        columns = self.covariates.swapaxes(0, 1)
        return self.score - intercept - sum(b * x for b, x in zip(slopes, columns, strict=True))

    def _tilted(self, rows: Rows) -> Rows:
        """Categories cannot be moved, so their weights are."""
        slope = _per(self._prediction.shift * self.linked_count, self.alone.squares)
        return rows.scaled(np.maximum(1 + rows.own(slope) * self._residuals(), 0))

    def _moved(self, rows: Rows) -> Rows:
        shift, count, variance = self._prediction
        squares = variance * (self.alone.df + self.added)
        stretch = np.sqrt(_per(squares * self.linked_count, self.alone.squares * count))
        moves = rows.own(shift) + rows.own(stretch - 1) * self._residuals()
        return replace(rows, outcome=rows.outcome + moves)


def _per(total: Floats, count: Floats) -> Floats:
    return total / np.where(count > 0, count, 1)
