"""The predictive probability of meeting the superiority rule, on whichever endpoints it reads."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from adaptrial.base.arrays import Floats, Mask, some
from adaptrial.decisions import Superiority
from adaptrial.decisions.criteria import assess
from adaptrial.decisions.look import Evidence
from adaptrial.decisions.rule import ArmComparison, Prediction
from adaptrial.decisions.scores import Scores
from adaptrial.engine.events import Event
from adaptrial.engine.projection.predictive_probability import predictive
from adaptrial.engine.state import State
from adaptrial.models.by_endpoint import ByEndpoint
from adaptrial.protocol import Protocol


class FrechetBounds(NamedTuple):
    """On the probability of both of two events, or of either, whatever their dependence."""

    lower: Floats
    upper: Floats

    def __and__(self, other: "FrechetBounds") -> "FrechetBounds":
        lower = np.maximum(self.lower + other.lower - 1, 0)
        return FrechetBounds(lower, np.minimum(self.upper, other.upper))

    def __or__(self, other: "FrechetBounds") -> "FrechetBounds":
        upper = np.minimum(self.upper + other.upper, 1)
        return FrechetBounds(np.maximum(self.lower, other.lower), upper)


@dataclass(frozen=True)
class FinalSuccess(Prediction):
    """At one interim analysis. Of several endpoints, each rule reads the bound that acts last."""

    protocol: Protocol
    state: State
    event: Event
    evidence: ByEndpoint[Evidence]
    scores: Mapping[str, Scores | None]  # by endpoint

    @property
    def has_room(self) -> Mask:
        schedule, state = self.protocol.as_planned.schedule, self.state
        size = schedule.size if state.size is None or schedule.is_uneven else state.size
        return np.less(state.by_decision.sum(axis=1).round(6), size)

    def at_last_look(self, comparison: ArmComparison) -> Floats:
        return self._bounds(self.state, comparison).upper

    def with_those_enrolled(self, comparison: ArmComparison) -> Floats:
        status = self.state.trial_status
        stopped = status.with_enrollment_stopped(
            np.ones(len(status.reason), bool), self.event.number
        )
        return self._bounds(replace(self.state, trial_status=stopped), comparison).lower

    def _bounds(self, state: State, comparison: ArmComparison) -> FrechetBounds:
        def of_part(rule: Superiority) -> FrechetBounds:
            found = self._of_part(rule, state, comparison)
            return FrechetBounds(found, found)

        criterion = self.protocol.decisions.criterion(Superiority)
        assert criterion is not None
        return assess(criterion, of_part)

    def _of_part(self, rule: Superiority, state: State, comparison: ArmComparison) -> Floats:
        """NaN in a trial that has no posterior yet on the part's endpoint, so that no rule acts."""
        if not rule.is_on(self.protocol.schedule.last_look):
            return np.zeros(comparison.active.shape)
        outcome, posterior, observed = self.evidence[rule.reads_endpoint]
        is_unready = some(comparison.active & ~posterior.ready)[:, None]
        own = replace(
            comparison,
            outcome=outcome,
            posterior=posterior,
            observed=observed,
            active=comparison.active & ~is_unready,
            scores=self.scores.get(rule.reads_endpoint),
        )
        found = predictive(self.protocol, state, self.event, own, rule)
        if own.scores and own.scores.verdict:
            found = np.where(own.scores.verdict.stands, 1.0, found)
        return np.where(is_unready, np.nan, found)
