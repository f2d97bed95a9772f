"""The hypotheses that a trial tests, and what its looks have found of them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from adaptrial.base.arrays import Batch, Floats, Integers, Mask
from adaptrial.decisions.multiplicity.procedures import Procedure, Significance
from adaptrial.decisions.multiplicity.repeated_tests import RepeatedTest


class Hypothesis(NamedTuple):
    """That an arm does not lead the control by the margin, on one of these endpoints at least."""

    endpoints: tuple[str, ...]  # several if they are co-primary
    arm: int
    is_claim: bool  # whether to reject it is to declare the arm superior


@dataclass(frozen=True)
class MultipleTest:
    hypotheses: Sequence[Hypothesis]
    procedure: Procedure
    # Whether a posterior threshold decides the claims, and so takes the place of their tests.
    claims_by_posterior: bool = False
    at_any_look: bool = False  # whether co-primary endpoints may pass at different looks

    @property
    def arms(self) -> list[int]:
        """Of each hypothesis."""
        return [each.arm for each in self.hypotheses]

    @property
    def is_claim(self) -> Mask:
        return np.array([each.is_claim for each in self.hypotheses])

    def has_p_value(self, hypothesis: Hypothesis) -> bool:
        return not (hypothesis.is_claim and self.claims_by_posterior)


@dataclass(frozen=True)
class HypothesisStatus(Batch):
    """Arrays are (trials, hypotheses)."""

    z: dict[str, Floats]  # by endpoint, as (trials, looks so far, arms); −∞ where it was not tested
    rejected_at: Integers  # the look, counted from 1, or 0
    levels: Floats  # as in `Rejections`
    is_open: Mask  # whether the latest look could reject it

    @classmethod
    def start(cls, trials: int, hypotheses: int) -> Self:
        shape = trials, hypotheses
        return cls({}, np.zeros(shape, np.int16), np.zeros(shape), np.ones(shape, bool))

    @property
    def rejected(self) -> Mask:
        return self.rejected_at > 0


@dataclass(frozen=True)
class SequentialSignificance(Significance):
    """A hypothesis is significant at a level once any look so far has crossed its bound there.

    Co-primary endpoints are an intersection-union test: each must cross, at the whole level. One
    whose planned information is complete has no error left to spend, so its crossing then stands.
    """

    test: MultipleTest
    tests: Mapping[tuple[str, int], RepeatedTest]  # by endpoint and arm
    status: HypothesisStatus

    def is_significant(self, hypothesis: int, level: Floats) -> Mask:
        level = level * self.status.is_open[:, hypothesis]
        if not (level.any() and (tests := self._tests_of(hypothesis))):
            return np.zeros(len(level), bool)
        misses = [[~each.crosses(look, level) for look in range(len(each.z))] for each in tests]
        return ~self._joined(tests, np.array(misses))

    def p_values(self) -> Floats:
        """A hypothesis that can no longer be rejected has 1, and a posterior claim has 0 or 1."""
        status = self.status
        found = np.where(status.rejected, 0.0, 1.0)
        for place in range(found.shape[1]):
            if tests := self._tests_of(place):
                repeated = np.array([each.repeated_p_values for each in tests])
                found[:, place] = self._joined(tests, repeated)
        return np.where(status.is_open | status.rejected, found, 1.0)

    def stands(self, test: RepeatedTest, level: Floats) -> Mask:
        """(trials,): whether one co-primary endpoint has a crossing that counts at later looks."""
        levels = level * (self.test.at_any_look | test.is_complete)
        return np.any([test.crosses(look, own) for look, own in enumerate(levels)], axis=0)

    def _tests_of(self, place: int) -> list[RepeatedTest]:
        hypothesis = self.test.hypotheses[place]
        if not self.test.has_p_value(hypothesis):
            return []
        return [self.tests[name, hypothesis.arm] for name in hypothesis.endpoints]

    def _joined(self, tests: Sequence[RepeatedTest], values: Floats) -> Floats:
        """The worst endpoint at the best look, of (endpoints, looks, trials). 1 is the worst."""
        if self.test.at_any_look or len(tests) == 1:
            return values.min(axis=1).max(axis=0)
        is_partial = np.array([~each.is_complete for each in tests])
        standing = np.minimum.accumulate(np.maximum(values, is_partial), axis=1)
        found: Floats = np.minimum(values, standing).max(axis=0).min(axis=0)
        return found
