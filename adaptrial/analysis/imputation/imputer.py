"""An endpoint's earlier outcomes and the endpoint itself, imputed one after another.

A gap is a missing value that has a known one after it. Gaps are filled first, as missing at random,
by chained equations. What is then missing is monotone, so each value is drawn given those before
it, and only there does the assumption enter.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from adaptrial.analysis.imputation.missing import Missing
from adaptrial.analysis.imputation.regression import Regression, combined
from adaptrial.base.arrays import Floats, Integers, Mask
from adaptrial.models import Outcome
from adaptrial.models.regression.columns import usable_sd
from adaptrial.models.rows import Rows, Variable

MOST_CYCLES = 20
REMAINDER = 0.01  # of the starting values' influence, once the chained equations have run


@dataclass(frozen=True)
class Series:
    """One variable, with a value for each participant."""

    name: str
    outcome: Outcome  # whose model imputes it
    rows: Rows

    @property
    def is_known(self) -> Mask:
        return self.rows.weight[0] > 0

    def on_axis(self, values: Floats) -> Floats:
        return np.log(values) if self.outcome.measures[0].is_log else values

    def standardized(self, values: Floats) -> Floats:
        """Of values on its axis, as a predictor of the others."""
        center, sd = self._moments
        return (values - center) / sd

    @cached_property
    def _moments(self) -> tuple[Floats, Floats]:
        known = self.on_axis(self.rows.outcome[0, self.is_known])
        return known.mean(), usable_sd(known.std(), known.mean())


class Departure(NamedTuple):
    """From missing at random, for those who were lost."""

    reference: int | None  # the arm whose model serves them
    jumps: bool  # their earlier outcomes count only as far as they differ from their arm's mean
    delta: Floats  # by arm


@dataclass(frozen=True)
class Imputer:
    """Each series' values are (draws or 1, participants)."""

    series: Sequence[Series]  # the endpoint is the last
    baseline: Floats  # (columns, participants)
    missing: Missing
    by_arm: bool

    @property
    def _rows(self) -> Rows:
        return self.series[-1].rows

    @cached_property
    def is_analyzed(self) -> Mask:
        return self.series[-1].is_known | self.missing.imputed

    @cached_property
    def _attended(self) -> Mask:
        """(series, participants): whether this value or a later one is known."""
        known = np.array([each.is_known for each in self.series]) & self.is_analyzed
        return np.logical_or.accumulate(known[::-1])[::-1]

    def without_gaps(self, rng: np.random.Generator, draws: int) -> list[Floats]:
        known = np.array([each.is_known for each in self.series])
        values = [each.rows.outcome for each in self.series]
        if not (self._attended & ~known).any():
            return values
        # The chain forgets its start at about the rate at which values are missing.
        incomplete = min(1 - known[:, self.is_analyzed].all(axis=0).mean(), 0.99)
        cycles = min(math.ceil(math.log(REMAINDER) / math.log(incomplete)), MOST_CYCLES)
        lacking, arm = ~known & self.is_analyzed, self._rows.arm[0]
        for cycle in range(cycles + 1):
            for k in np.flatnonzero(lacking.any(axis=1)).tolist():
                others = [j for j in range(len(values) if cycle else k) if j != k]
                step = _Step(self, k, values, others, known[k] & self.is_analyzed, lacking[k])
                values[k] = step.run(rng, draws, arm)[0]
        return values

    def completed(
        self, rng: np.random.Generator, draws: int, start: Sequence[Floats], departure: Departure
    ) -> list[Floats]:
        """From values that have no gaps. For a time to an event, the imputed values are times."""
        values, own, lost = list(start), self._rows.arm[0], self.missing.lost
        served = own if departure.reference is None else np.where(lost, departure.reference, own)
        means: list[list[Floats]] = [[], []]  # of each series so far, on those two arms
        shifts: list[Floats] = []
        for k, series in enumerate(self.series):
            is_last, is_fitted = k == len(values) - 1, self._attended[k]
            lacking = self.missing.imputed & (is_last | ~is_fitted)
            step = _Step(self, k, values, range(k), is_fitted, lacking)
            delta = departure.delta[own] * lost if is_last else None
            values[k], coefficients = step.run(rng, draws, served, shifts, delta)
            if departure.jumps and not is_last:
                for arm, so_far in zip((own, served), means, strict=True):
                    so_far.append(series.standardized(self._mean(coefficients, arm, so_far)))
                shifts.append((means[1][-1] - means[0][-1]) * is_fitted)
        return values

    def _mean(self, coefficients: Floats, arm: Integers, earlier: Sequence[Floats]) -> Floats:
        """A linear model's, given only the baseline, if each participant were on this arm."""
        found = np.empty((coefficients.shape[1], len(arm)))
        for k in np.unique(arm):
            predictors = self.predictors([each[:, arm == k] for each in earlier], arm == k)
            level, slopes = np.split(coefficients[k], [1], axis=1)
            found[:, arm == k] = level + combined(slopes, predictors)
        return found

    def predictors(self, others: Sequence[Floats], among: Mask | Integers) -> Floats:
        """(draws or 1, columns, some participants), given their standardized other series."""
        baseline, draws = self.baseline[:, among], max(map(len, others), default=1)
        parts = [baseline[None], *(each[:, None] for each in others)]
        return np.concatenate([np.broadcast_to(x, (draws, *x.shape[1:])) for x in parts], axis=1)

    @property
    def arm_groups(self) -> list[Integers]:
        """The arms that share a model."""
        arms = np.flatnonzero(self._rows.count[0])
        return list(arms[:, None]) if self.by_arm else [arms]


@dataclass(frozen=True)
class _Step:
    """One series' regression on the baseline and on some others."""

    imputer: Imputer
    index: int
    values: Sequence[Floats]
    others: Sequence[int]
    is_fitted: Mask
    lacking: Mask

    def run(
        self,
        rng: np.random.Generator,
        draws: int,
        served: Integers,
        shifts: Sequence[Floats] = (),
        delta: Floats | None = None,
    ) -> tuple[Floats, Floats]:
        """Its values, and each arm's intercept and slopes, as (arms, draws, 1 + columns).

        `served` is the arm whose model imputes each participant, and `shifts` are added to their
        other series as it does so.
        """
        series, values = self.imputer.series[self.index], self.values[self.index]
        values = np.broadcast_to(values, (draws, len(served))).copy()
        width = 1 + len(self.imputer.baseline) + len(self.others)
        coefficients = np.zeros((series.rows.arms, draws, width))
        for arms in self.imputer.arm_groups:
            targets = np.flatnonzero(self.lacking & np.isin(served, arms))
            rows = self._rows(arms, targets, served[targets])
            model = Regression.fit(rng, series.outcome, rows, draws)
            levels, slopes = np.split(model.coefficients, [len(arms)], axis=1)
            coefficients[arms, :, 0], coefficients[arms, :, 1:] = levels.T, slopes
            others = self._others(targets)
            if shifts:
                others = [x + shift[:, targets] for x, shift in zip(others, shifts, strict=True)]
            eta = combined(slopes, self.imputer.predictors(others, targets))
            eta += coefficients[served[targets], :, 0].T
            values[:, targets] = model.draw(rng, eta if delta is None else eta + delta[targets])
        return values, coefficients

    def _others(self, among: Integers) -> list[Floats]:
        each = ((self.imputer.series[j], self.values[j][:, among]) for j in self.others)
        return [series.standardized(series.on_axis(_once(values))) for series, values in each]

    def _rows(self, arms: Integers, targets: Integers, served: Integers) -> Rows:
        """Those that the model is fitted to, and then the targets with no weight."""
        series = self.imputer.series[self.index]
        arm = series.rows.arm[0]
        fitted = np.flatnonzero(self.is_fitted & np.isin(arm, arms))
        outcome = _once(self.values[self.index][:, fitted])
        columns = self.imputer.predictors(self._others(fitted), fitted)
        trials, after = max(len(outcome), len(columns)), (0, len(targets))

        def every(part: Floats) -> Floats:
            return np.broadcast_to(part, (trials, *part.shape[1:]))

        weight = every(np.pad(np.ones((1, len(fitted))), ((0, 0), after)))
        return Rows(
            arm=every(np.searchsorted(arms, np.concatenate([arm[fitted], served]))[None]),
            outcome=every(np.pad(outcome, ((0, 0), after))),
            exposure=every(self.imputer.missing.exposure[None, np.r_[fitted, targets]]),
            weight=weight,
            size=weight,
            covariates=every(np.pad(columns, ((0, 0), (0, 0), after))),
            variables=tuple(Variable(str(k)) for k in range(columns.shape[1])),
            arms=len(arms),
        )


def _once(values: Floats) -> Floats:
    """Values that are the same in every draw need only one fit."""
    return values[:1] if (values == values[:1]).all() else values
