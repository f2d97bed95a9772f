"""Repeated p-values and confidence intervals from the stages of a combination test.

A value is tested as the null hypothesis was, from the same stages with the same weights and bounds.
So the results agree with the decision, and hold whatever was selected, re-estimated or overruled.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from adaptrial.base.arrays import Floats, Integers, Mask
from adaptrial.base.roots import solve_falling
from adaptrial.decisions.combination import CombinationPlan
from adaptrial.decisions.stages import Stages
from adaptrial.engine.estimation.combination_levels import Levels, sequential_plan
from adaptrial.engine.estimation.selection_bias import corrected_for_stages
from adaptrial.engine.stages import Stage
from adaptrial.estimators.cohorts import Pair
from adaptrial.estimators.estimator import Adjusted, Fit, StageTests
from adaptrial.estimators.intervals.boundary import Kind
from adaptrial.models.frequentist.closed_test import ClosedTest
from adaptrial.models.outcome.measure import ModelMeasure
from adaptrial.models.scales import WIDEST_LOG_RATIO, is_ratio, relink, unlink
from adaptrial.protocol import Protocol

REACH = 12.0  # standard errors of all the data, beyond the bound, within which a limit is sought
FARTHEST_DIFFERENCE = 1e3  # in multiples of the larger limit at one standard error


@dataclass(frozen=True)
class CombinedStages(StageTests):
    """Of some trials of a batch, each as far as it went."""

    conducted: Sequence[Stage]
    trials: Integers  # their numbers, in rising order

    @classmethod
    def of(cls, conducted: Sequence[Stage], trials: Integers) -> Self | None:
        return cls(conducted, trials) if conducted else None

    @property
    def protocol(self) -> Protocol:
        return self.conducted[-1].protocol

    @property
    def plan(self) -> CombinationPlan:
        return self.conducted[-1].plan

    def serves(self, pairs: Sequence[Pair], scale: str) -> bool:
        """A restricted mean has no independent increments."""
        is_additive = isinstance(self.protocol.outcome.measure(scale), ModelMeasure)
        is_own = list(pairs) == self.protocol.contrasts
        return is_own and scale != "mean" and (is_additive or not self.plan.is_cumulative)

    def inference(self, fit: Adjusted, scale: str, is_familywise: bool) -> Fit:
        if is_familywise and len(self.plan.arms) > 1:
            return _Simultaneous(fit, self, scale)
        return _Repeated(fit, self, scale)

    def corrected(self, fit: Fit, pooled: Fit, pairs: Sequence[Pair], scale: str) -> Fit:
        return corrected_for_stages(fit, pooled, self, scale if self.serves(pairs, scale) else None)

    @cached_property
    def record(self) -> Stages:
        found = Stages.none(len(self.trials), len(self.protocol.arms), self.conducted[-1].look + 1)
        for stage, own, rows in self._places:
            for whole, part in zip(
                found.by_field().values(), stage.record.by_field().values(), strict=True
            ):
                whole[own, stage.look] = part[rows, 0]
        return replace(found, fractions=np.maximum.accumulate(found.fractions, axis=1))

    @cached_property
    def levels(self) -> Levels:
        return Levels.of(sequential_plan(self.protocol), self.record.fractions)

    @cached_property
    def is_tested(self) -> Mask:
        """(looks, trials, hypotheses): whether a look set the arm's z beside a bound."""
        has_data = np.isfinite(self.record.deviates(self.plan.is_cumulative))[..., self.plan.arms]
        is_whole = np.logical_and.accumulate(has_data | ~self.took_place[..., None], axis=1)
        return (has_data & is_whole).swapaxes(0, 1) & np.isfinite(self.levels.own_bounds)[..., None]

    @cached_property
    def is_judged(self) -> Mask:
        """The same for an open arm, whose intersections may be rejected by other arms' data."""
        found = np.zeros(self.is_tested.shape, bool)
        for stage, own, rows in self._places:
            found[stage.look, own] = (stage.family & stage.is_open)[rows[:, None], self.plan.arms]
        return found & np.isfinite(self.levels.own_bounds)[..., None]

    def at(self, scale: str, values: Floats) -> Stages:
        """Testing that the contrasts are above these values, which are (trials, hypotheses)."""
        z, arms = np.zeros(self.record.z.shape), list(self.plan.arms)
        for stage, own, rows in self._places:
            wanted = np.full(stage.family.shape, unlink(np.zeros(()), scale))
            wanted[rows[:, None], arms] = values[own]
            z[own, stage.look] = np.nan_to_num(stage.deviates(scale, wanted)[rows])
        return replace(self.record, z=z)

    @property
    def took_place(self) -> Mask:
        """(trials, looks)."""
        return np.diff(self.record.fractions, axis=1, prepend=0) > 0

    @cached_property
    def _places(self) -> list[tuple[Stage, Integers, Integers]]:
        """Each stage that some of these trials had, with their rows here and in the stage.

        One that a look revised comes again, and takes the place of the earlier reading.
        """
        stages = [each for stage in self.conducted for each in (*stage.revised, stage)]
        shared = (np.intersect1d(self.trials, each.trials, return_indices=True) for each in stages)
        found = [(stage, own, rows) for stage, (_, own, rows) in zip(stages, shared, strict=True)]
        return [each for each in found if len(each[1])]


class _Repeated(Adjusted):
    """Each contrast's own combination, at the latest look that tested it.

    One that no look has tested for efficacy keeps its anytime-valid inference.
    """

    def __init__(self, fit: Adjusted, stages: CombinedStages, scale: str) -> None:
        super().__init__(fit)
        self.stages, self.scale, self.pooled = stages, scale, fit.fit
        self.exists = stages.is_tested.any(axis=0)  # (trials, hypotheses)

    def kinds(self) -> NDArray[Any]:
        return np.where(self.exists.T, Kind.REPEATED, self.fit.kinds())

    def deviate(self, value: Floats | float | None = None) -> Floats:
        null = unlink(np.zeros(()), self.scale) if value is None else value
        stages = self.stages.at(self.scale, np.broadcast_to(null, self.estimate.shape).T)
        above, below = (self._level(replace(stages, z=sign * stages.z)) for sign in (1, -1))
        found = np.where(above >= below, above, -below).T
        return (
            found
            if self.exists.all()
            else np.where(self.exists.T, found, self._deviate_if_untested(value))
        )

    def limit(self, z: Floats) -> Floats:
        z = np.broadcast_to(z, np.broadcast_shapes(np.shape(z), self.estimate.shape))
        each = [self._limit(own.T).T for own in z.reshape(-1, *self.estimate.shape)]
        found = np.reshape(each, z.shape)
        return (
            found
            if self.exists.all()
            else np.where(self.exists.T, found, self._limit_if_untested(z))
        )

    def _deviate_if_untested(self, value: Floats | float | None) -> Floats:
        return self.fit.deviate(value)

    def _limit_if_untested(self, z: Floats) -> Floats:
        return self.fit.limit(z)

    def _level(self, stages: Stages) -> Floats:
        """The deviate of the one-sided repeated p-value, or 0 if that is above ½."""
        each = enumerate(self._combined(stages.closed_test(self.stages.plan)))
        levels = np.array([self.stages.levels.level_of(look, z) for look, z in each])
        return _at_latest(levels, self.stages.is_tested)

    def _combined(self, test: ClosedTest) -> Floats:
        return test.elementary()

    def _limit(self, z: Floats) -> Floats:
        """For (trials, hypotheses)."""
        stages, sign = self.stages, np.where(z < 0, -1.0, 1.0)
        bound = _at_latest(stages.levels.bounds(np.abs(np.nan_to_num(z))), stages.is_tested)
        is_wanted = self.exists & np.isfinite(z + bound)
        bound = np.where(is_wanted, bound, 0)
        low, high = self._range(bound)
        values, is_wanted = (low + high) / 2, is_wanted & (low < high)

        def excess(candidates: Floats, cells: Floats) -> Floats:
            index = cells.astype(int)
            values.flat[index] = candidates
            tested = stages.at(self.scale, unlink(values, self.scale))
            tested.z[..., stages.plan.arms] *= sign[:, None]
            found = _at_latest(self._combined(tested.closed_test(stages.plan)), stages.is_tested)
            return (sign * (found.clip(-40, 40) - bound)).flat[index]

        found = np.full(z.shape, np.nan)
        if is_wanted.any():
            cells = np.flatnonzero(is_wanted) * 1.0
            found[is_wanted] = solve_falling(excess, low[is_wanted], high[is_wanted], cells)
        found = np.where(found <= low, -self._widest, np.where(found >= high, self._widest, found))
        return unlink(found, self.scale)

    @property
    def _widest(self) -> float:
        """Of any contrast, on the linked axis."""
        bounds = self.stages.protocol.outcome.measure(self.scale).bounds
        return np.inf if is_ratio(self.scale) else float(np.ptp(bounds))

    def _range(self, bound: Floats) -> tuple[Floats, Floats]:
        """Where to seek a limit, on the linked axis."""
        sides = np.array([1.0, -1.0])[:, None, None]
        with np.errstate(divide="ignore"):
            near = np.nan_to_num(relink(self.pooled.limit((bound.T + REACH) * sides), self.scale))
        edge: Floats | float = self._widest * (1 - 1e-12)
        if is_ratio(self.scale):
            edge = WIDEST_LOG_RATIO
        elif np.isinf(edge):  # a difference of rates may have no limit that far out
            usual = np.abs(self.pooled.limit(sides))
            edge = FARTHEST_DIFFERENCE * usual.max(axis=0, where=np.isfinite(usual), initial=0)
        near = near.clip(-edge, edge)
        return near[0].T.copy(), near[1].T.copy()


class _Simultaneous(_Repeated):
    """The closed test's p-values, and single-step intervals (Posch and others, 2005).

    An interval that leaves out a value implies the closed test's rejection. With several arms
    kept, the closed test may also reject where the interval does not, as Holm's does. All of alpha
    is the closed test's, so nothing is claimed of a contrast that no look has tested.
    """

    def _deviate_if_untested(self, value: Floats | float | None) -> Floats:
        return np.zeros(self.estimate.shape)

    def _limit_if_untested(self, z: Floats) -> Floats:
        return unlink(np.where(z < 0, self._widest, -self._widest), self.scale)

    def _level(self, stages: Stages) -> Floats:
        levels = stages.closed_test(self.stages.plan).least_evidence(self.stages.levels.level_of)
        return _at_latest(levels, self.stages.is_judged)

    def _combined(self, test: ClosedTest) -> Floats:
        return test.single_step()


def _at_latest(by_look: Floats, among: Mask) -> Floats:
    """Both have a first axis of looks."""
    latest = len(among) - 1 - among[::-1].argmax(axis=0)
    return np.take_along_axis(by_look, latest[None], axis=0)[0]
