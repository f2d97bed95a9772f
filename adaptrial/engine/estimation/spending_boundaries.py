"""A spending test's own repeated intervals and multiplicity, which agree with its decisions."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from adaptrial.base.arrays import Floats, Integers, Mask, ratio
from adaptrial.base.roots import solve_falling
from adaptrial.decisions.sequential.dunnett import Family
from adaptrial.decisions.sequential.plan import SequentialPlan
from adaptrial.decisions.sequential.solver import Bounds
from adaptrial.engine.estimation.stopping_record import StoppingRecord, spending_test, suspends
from adaptrial.estimators.intervals.boundary import Boundary
from adaptrial.estimators.intervals.deviates import critical_deviate
from adaptrial.estimators.intervals.repeated import Symmetric
from adaptrial.models.by_endpoint import PRIMARY_ENDPOINT
from adaptrial.models.frequentist.armitage import FARTHEST, upper_tail

SMALLEST = 7.0  # the deviate of the smallest error at which bounds are sought


@dataclass(frozen=True, eq=False)
class PlanComparisons(Symmetric):
    """Dunnett's method or Bonferroni's, as the test's bounds use it."""

    plan: SequentialPlan

    def crossing(self, z: Floats) -> Floats:
        return 2 * self.plan.familywise(upper_tail(z))

    def critical(self, alpha: Floats) -> Floats:
        return critical_deviate(2 * self.plan.level_at(alpha / 2))


@dataclass(frozen=True, eq=False)
class Spent(Symmetric):
    """The bound of each comparison's latest look, as the test would set it at any level."""

    plan: SequentialPlan
    # (looks, sequences). Comparisons that had the same information share a sequence.
    fractions: Floats
    information: Floats
    is_last: Mask
    sequence: Integers  # (targets, trials)

    @classmethod
    def of(
        cls, plan: SequentialPlan, fractions: Floats, information: Floats, is_last: Mask
    ) -> "Spent":
        """From arrays that end in (targets, trials), with 0 at a look that did not test one."""
        columns = np.concatenate([fractions, information, is_last[None]]).reshape(-1, is_last.size)
        distinct, sequence = np.unique(columns, axis=1, return_inverse=True)
        own, is_final = np.split(distinct[:-1], 2), distinct[-1] > 0
        return cls(plan, own[0], own[1], is_final, sequence.reshape(is_last.shape))

    @cached_property
    def applied(self) -> Bounds:
        """Those of the test itself, as (looks, targets, trials)."""
        bounds = self.plan.bounds(self.fractions, self.is_last, information=self.information)
        return Bounds(*(each[:, self.sequence] for each in bounds))

    @property
    def has_bound(self) -> Mask:
        """Whether the latest look tested for efficacy."""
        latest = self._latest[self.sequence][None]
        return np.isfinite(np.take_along_axis(self.applied.efficacy, latest, axis=0)[0])

    def take(self, targets: Integers) -> Boundary:
        return self if len(self.sequence) == 1 else replace(self, sequence=self.sequence[targets])

    def critical(self, alpha: Floats) -> Floats:
        levels, which = np.unique(alpha, return_inverse=True)
        errors = np.minimum(self.plan.familywise(levels / 2), 0.5)
        table = self._bound(*np.meshgrid(errors, np.arange(len(self.is_last)), indexing="ij"))
        return table[which.reshape(np.shape(alpha)), self.sequence]

    def crossing(self, z: Floats) -> Floats:
        def excess(deviate: Floats, z: Floats, sequence: Floats) -> Floats:
            return z - self._bound(upper_tail(deviate), sequence.astype(int))

        z, sequence = np.broadcast_arrays(z, self.sequence)
        deviate = solve_falling(excess, 0 * z, 0 * z + SMALLEST, z, sequence)
        return np.where(deviate > 0, 2 * self.plan.level_at(upper_tail(deviate)), 1)

    @cached_property
    def _latest(self) -> Integers:
        return len(self.fractions) - 1 - np.argmax(self.fractions[::-1] > 0, axis=0)

    def _bound(self, error: Floats, sequence: Integers) -> Floats:
        """At these one-sided familywise errors."""
        own = sequence.ravel()
        bounds = self.plan.bounds(
            self.fractions[:, own],
            self.is_last[own],
            np.ravel(error),
            information=self.information[:, own],
        )
        latest = bounds.efficacy[self._latest[own], np.arange(len(own))]
        return np.clip(latest, 0, FARTHEST).reshape(sequence.shape)


def spent_on(record: StoppingRecord, endpoint: str) -> Spent | None:
    """The bounds of an endpoint's own test, if it has one.

    Not where enrollment can stop, as the information of the last test then follows the results.
    """
    protocol = record.protocol
    if protocol.decisions.expected_success:
        return None
    if endpoint not in protocol.tests or endpoint not in record.tested:
        return _untested(record, endpoint)
    plan, (fractions, information) = protocol.tests[endpoint].plan, record.spending_of(endpoint)
    is_last = record.reached_last
    if (last := plan.tested_looks[-1]) < protocol.schedule.last_look:
        is_last = (fractions[last] > 0) & (fractions[last + 1] == 0)
    return Spent.of(plan, fractions, information, is_last)


def _untested(record: StoppingRecord, endpoint: str) -> Spent | None:
    """It spends its error as the trial's test does, at its own information.

    Not a safety endpoint, whose interval would then be widest after an early stop for harm. Nor
    where a contrast can end without being tested, as there would be no error to spend there.
    """
    protocol, test = record.protocol, spending_test(record.protocol)
    if test is None or protocol.roles[endpoint] == "safety" or suspends(protocol):
        return None
    untested = (k for k in range(protocol.schedule.last_look) if not test.is_on(k))
    if any(rule.is_on(look) for look in untested for rule in protocol.decisions.rules):
        return None
    plan = replace(test.plan, futility=None, is_binding=False, family=Family())
    share = ratio(record.counts_of(endpoint), record.counts_of(PRIMARY_ENDPOINT))
    fractions, information = record.spending_of(PRIMARY_ENDPOINT)
    information = information * np.nan_to_num(share)[:, None]
    return Spent.of(plan, fractions, information, record.reached_last)
