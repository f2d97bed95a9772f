"""A look's multiple test: each endpoint's score in, and the rejections and verdicts out."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from adaptrial.base.arrays import Floats, Mask
from adaptrial.decisions import GroupSequential, Superiority
from adaptrial.decisions.criteria import is_on
from adaptrial.decisions.multiplicity.hypotheses import (
    HypothesisStatus,
    MultipleTest,
    SequentialSignificance,
)
from adaptrial.decisions.multiplicity.procedures import Rejections
from adaptrial.decisions.multiplicity.repeated_tests import RepeatedTest
from adaptrial.decisions.scores import Verdict
from adaptrial.engine.scores import EndpointScores
from adaptrial.engine.state import State
from adaptrial.models.by_endpoint import ByEndpoint
from adaptrial.protocol import Protocol


def significance_of(
    protocol: Protocol, state: State, status: HypothesisStatus
) -> SequentialSignificance:
    """With the information that `state` has of each look."""
    assert protocol.multiple_test is not None
    tests = {}
    for name, z in status.z.items():
        looks = state.looks_of(name)
        assert looks is not None
        for arm, _ in protocol.contrasts:
            columns = (each[:, :, arm].T for each in (z, looks.fractions, looks.information))
            tests[name, arm] = RepeatedTest(protocol.tests[name].plan, *columns)
    return SequentialSignificance(protocol.multiple_test, tests, status)


@dataclass(frozen=True)
class LookTest:
    """A spending test gives its verdicts to the rules. A posterior claim is taken from them."""

    protocol: Protocol
    test: MultipleTest
    state: State  # with this look's information
    scores: ByEndpoint[EndpointScores]
    closed: Mask | None = None  # (trials, hypotheses): of arms that an earlier rule has closed

    @property
    def look(self) -> int:
        return self.scores.primary.look

    def with_verdicts(self) -> ByEndpoint[EndpointScores]:
        """The scores, for the rules."""
        if not isinstance(self.protocol.decisions.superiority, GroupSequential):
            return self.scores
        names = next(each for each in self.test.hypotheses if each.is_claim).endpoints
        own = {name: self.scores[name].with_verdict(self._verdict(name)) for name in names}
        return ByEndpoint({**self.scores, **own})

    def without_closed(self, superior: Mask) -> "LookTest | None":
        """The test to make instead, if an arm that it could not declare has passed alpha on."""
        if len(self.protocol.contrasts) == 1 or not self.test.procedure.graph.transitions.any():
            return None
        closed = self._closed(superior)
        return replace(self, closed=closed) if closed.any() else None

    def _closed(self, superior: Mask) -> Mask:
        """A rule that comes first, such as that for harm, may have closed an arm that passed."""
        if not isinstance(self.protocol.decisions.superiority, GroupSequential):
            return np.zeros_like(self._status.is_open)
        is_undeclared = self._rejections.rejected & ~superior[:, self.test.arms]
        return self._by_arm(is_undeclared)[:, self.test.arms] > 0

    def status_after(self, superior: Mask) -> HypothesisStatus:
        """`superior` marks the arms that the rules have declared so, at this look or before."""
        test, before = self.test, self._status
        is_declared = superior[:, test.arms]
        if test.claims_by_posterior:
            rejected, levels = self._tested(before.rejected | is_declared & test.is_claim)
        else:
            rejected, levels = self._rejections
        is_open = before.is_open & ~self._closed(superior)
        is_new = rejected & ~before.rejected & (is_open | is_declared)
        rejected_at = before.rejected_at + is_new * np.int16(self.look + 1)
        return replace(before, rejected_at=rejected_at, levels=levels, is_open=is_open)

    @cached_property
    def _status(self) -> HypothesisStatus:
        """With this look's z, and the earlier rejections."""
        test, arms = self.test, self.state.trial_status
        earlier = self.state.hypotheses or HypothesisStatus.start(len(arms.reason), len(test.arms))
        z = {name: self._z(name, earlier.z.get(name)) for name in self.protocol.tests}
        is_open = (self.scores.primary.tested | arms.superior)[:, test.arms]
        claim = self.protocol.decisions.criterion(Superiority)
        if claim and not is_on(claim, self.look):
            is_open = is_open & ~test.is_claim
        if self.closed is not None:
            is_open = is_open & ~self.closed
        return replace(earlier, z=z, is_open=is_open)

    def _z(self, endpoint: str, earlier: Floats | None) -> Floats:
        rule, scores = self.protocol.tests[endpoint], self.scores[endpoint]
        trials, arms = scores.tested.shape
        z = np.full((trials, self.look + 1, arms), -np.inf, order="F")
        if earlier is not None:
            z[:, : earlier.shape[1]] = earlier
        if rule.is_on(self.look):
            is_tested = scores.tested & (scores.looks.information[:, -1] > 0)
            z[:, -1] = np.where(is_tested, scores.z(rule.benefit(scores.protocol.outcome)), -np.inf)
        return z

    @cached_property
    def _data(self) -> SequentialSignificance:
        return significance_of(self.protocol, self.state, self._status)

    def _tested(self, rejected: Mask) -> Rejections:
        return self.test.procedure.test(self._data, Rejections(rejected, self._status.levels))

    @cached_property
    def _rejections(self) -> Rejections:
        return self._tested(self._status.rejected)

    def _verdict(self, endpoint: str) -> Verdict:
        """One of several co-primary endpoints may pass by itself, which decides nothing."""
        rejected, levels = self._rejections
        met, level = self._by_arm(rejected) > 0, self._by_arm(levels)
        stands = np.zeros_like(met)
        for each in self.test.hypotheses:
            if each.is_claim and len(each.endpoints) > 1:
                own = self._data.tests[endpoint, each.arm]
                met[:, each.arm] |= own.crosses(self.look, level[:, each.arm])
                stands[:, each.arm] = self._data.stands(own, level[:, each.arm])
        return Verdict(met, level, stands)

    def _by_arm(self, values: Floats | Mask) -> Floats:
        """Those of the claims, as (trials, arms)."""
        found, is_claim = np.zeros(self.scores.primary.tested.shape, order="F"), self.test.is_claim
        found[:, np.array(self.test.arms)[is_claim]] = values[:, is_claim]
        return found
