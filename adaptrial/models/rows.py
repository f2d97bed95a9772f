"""Participants one by one, for the models that sums cannot serve."""

import hashlib
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from adaptrial.base.arrays import Batch, Floats, Integers, Mask
from adaptrial.models.statistics import Moments, Statistics


class Variable(NamedTuple):
    """A covariate. A categorical one's values are places in `levels`."""

    name: str
    levels: tuple[str, ...] | None = None

    def describe(self) -> str:
        """How it was read."""
        if not self.levels:
            return f"{self.name} as a number"
        count = len(self.levels)
        return f"{self.name} as {count} {'category' if count == 1 else 'categories'}"


@dataclass(frozen=True)
class Rows(Batch):
    """Arrays are (trials, rows), in order of enrollment unless they were merged."""

    arm: Integers
    outcome: Floats  # 0 where it is not known; for a time to event, 1 if the event was seen
    exposure: Floats  # a count's exposure or the time followed; 0 where the outcome is not known
    weight: Floats  # how many known outcomes the row stands for
    size: Floats  # how many participants it stands for; 0 for one who has not yet entered
    covariates: Floats  # (trials, variables, rows), NaN where missing
    variables: tuple[Variable, ...]
    arms: int
    period: Integers | None = None  # of entry, from 0, if periods follow the changes of allocation

    def changed(self, change: Callable[[Any], Any]) -> Self:
        """With each array passed through a function."""
        names = ("arm", "outcome", "exposure", "weight", "size", "covariates")
        period = None if self.period is None else change(self.period)
        return replace(self, period=period, **{name: change(getattr(self, name)) for name in names})

    def take(self, rows: Integers) -> Self:
        return self.changed(lambda part: part[rows])

    @property
    def trials(self) -> int:
        return len(self.arm)

    @cached_property
    def _cell(self) -> Integers:
        return self.arm + self.arms * np.arange(self.trials)[:, None]

    @cached_property
    def count(self) -> Floats:
        """Known outcomes, by (trial, arm)."""
        return self.total(1.0)

    def total(self, values: Floats | float) -> Floats:
        """The weighted sum on each (trial, arm)."""
        cells, weighted = self.trials * self.arms, (self.weight * values).ravel()
        return np.bincount(self._cell.ravel(), weighted, cells).reshape(-1, self.arms) + 0.0

    def average(self, values: Floats) -> Floats:
        """The weighted mean on each (trial, arm); 0 where there is nothing to average."""
        return self.total(values) / np.where(self.count > 0, self.count, 1)

    def own(self, by_arm: Floats) -> Floats:
        """A (trial, arm) value, for each row."""
        return np.ravel(by_arm)[self._cell]

    def summed(self, values: Floats) -> Moments:
        seen, shape = self.weight > 0, (self.trials, self.arms)
        return Moments.of(values[seen], self._cell[seen], shape, self.weight[seen])

    def scaled(self, weight: Floats | float) -> Self:
        """With each outcome counted so many times."""
        return replace(self, weight=self.weight * weight)

    def totals(self) -> Floats:
        """The sum of each arm's outcomes."""
        return self.total(self.outcome)

    def weighted_by(self, weights: Floats) -> Self:
        """Scaled so that each arm keeps its count of the rows that have any weight."""
        raw, kept = self.scaled(weights), self.total((weights > 0) * 1.0)
        return raw.scaled(self.own(kept / np.where(raw.count > 0, raw.count, 1)))

    def of_arms(self, arms: Integers) -> Self:
        """With these arms alone, in this order. The other rows stay, and stand for nobody."""
        places = np.full(self.arms, -1)
        places[arms] = np.arange(len(arms))
        arm = places[self.arm]
        kept = (arm >= 0) & (self.size > 0)
        return replace(self.only(kept), arm=arm * kept, arms=len(arms))

    def only(self, kept: Mask) -> Self:
        """The other rows stay, and stand for nobody."""
        parts = {n: getattr(self, n) * kept for n in ("outcome", "exposure", "weight", "size")}
        return replace(self, **parts)

    def with_periods(self, period: Integers) -> Self:
        """With one more covariate: each row's period of entry, counted from 0."""
        names = tuple(str(number + 1) for number in range(period.max(initial=0) + 1))
        column = np.broadcast_to(period, self.arm.shape)[:, None]
        return replace(
            self,
            covariates=np.concatenate([self.covariates, column], axis=1),
            variables=(*self.variables, Variable("period", names)),
            period=None,
        )

    def merged(self) -> Self:
        """With alike rows as one, where whole-number outcomes and categories make them few."""
        rows = self.arm.shape[1]
        if not rows or any(variable.levels is None for variable in self.variables):
            return self
        low, exposure = self.outcome.min(), self.exposure.max()
        categories = [len(variable.levels or ()) + 1 for variable in self.variables]
        shape = (self.arms, int(min(self.outcome.max() - low, rows)) + 1, *categories)
        cells = math.prod(shape)
        if 2 * cells > rows or not self._is_discrete(low, exposure):
            return self
        cell = self._cell * shape[1] + (self.outcome - low).astype(int)
        for index, count in enumerate(categories):  # the last category is "missing"
            category = np.nan_to_num(self.covariates[:, index], nan=count - 1).astype(int)
            cell = cell * count + category
        weight, size = (
            np.bincount(cell.ravel(), part.ravel(), self.trials * cells).reshape(-1, cells)
            for part in (self.weight, self.size)
        )
        used = np.flatnonzero(size.any(axis=0))
        arm, outcome, *codes = np.unravel_index(used, shape)
        covariates = np.array(codes, dtype=float).reshape(len(codes), len(used))
        covariates[covariates == np.array(categories)[:, None] - 1] = np.nan

        def every(values: Any) -> Any:
            return np.broadcast_to(values, (self.trials, *values.shape))

        return replace(
            self,
            arm=every(arm),
            outcome=every(outcome + low),
            exposure=every(np.full(len(used), exposure)),
            weight=weight[:, used],
            size=size[:, used],
            covariates=every(covariates),
            period=None,
        )

    def _is_discrete(self, low: float, exposure: float) -> bool:
        shifted, seen = self.outcome - low, self.weight > 0
        return bool((shifted == np.rint(shifted)).all() and (self.exposure[seen] == exposure).all())

    def single(self, trial: int) -> Self:
        """One trial, without those who have not yet entered. The others keep their places."""
        kept = np.arange(np.flatnonzero(self.size[trial]).max(initial=-1) + 1)
        return self.changed(lambda part: part[trial : trial + 1, ..., kept])

    @cached_property
    def seed(self) -> int:
        """From the data, so that a fit repeats and nobody picks its seed."""
        digest = hashlib.sha256()
        for part in (self.arm, self.outcome, self.exposure.round(6), self.weight):
            digest.update(np.ascontiguousarray(part + 0.0, "<f8").data)
        return int.from_bytes(digest.digest()[:6])


ObservedData = Statistics | Rows
