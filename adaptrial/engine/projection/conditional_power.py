"""What a combination test can expect of the stage to come, at an interim analysis."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from adaptrial.base.arrays import Floats, Integers, ratio
from adaptrial.decisions.stages import CombinationScores
from adaptrial.engine.projection.information import expected_retention
from adaptrial.engine.state import State
from adaptrial.models.frequentist.armitage import upper_tail
from adaptrial.models.frequentist.intersections import Deviates, single_step_deviates
from adaptrial.protocol import Protocol

REACH = 6.0  # of the deviates at which the adjustment for several arms is evaluated


@dataclass(frozen=True)
class Prospects:
    """Of the arms that are active in `state`, if all that is to come were one stage.

    Arrays are (trials, arms). A size is in participants or, if those set the looks, in events.
    """

    protocol: Protocol  # as planned
    state: State
    scores: CombinationScores

    def conditional_score(self, size: Floats | Integers | int) -> Floats:
        """Φ of it is the conditional power under the trend so far."""
        return self.scores.pooled_z() * np.sqrt(self._growth(size)) - self._needed

    def predictive_probability(self, size: Integers | int) -> Floats:
        """The conditional power, averaged over the posterior from a flat prior."""
        return upper_tail(-self.conditional_score(size) / np.sqrt(1 + self._growth(size)))

    @cached_property
    def _needed(self) -> Floats:
        """The stage's deviate at which an arm is rejected, whatever the other arms show."""
        scores, bound = self.scores, self.scores.bounds.planned.efficacy[-1]
        fraction = scores.stages.fractions[:, -1:]
        needed = (bound - scores.z_for_efficacy() * np.sqrt(fraction)) / np.sqrt(1 - fraction)
        family = self.state.trial_status.active & ~self.protocol.is_control
        if (family.sum(axis=1) < 2).all():
            return needed
        # The adjusted deviate is nearly linear in the arm's own, so one secant finds it.
        loading = np.sqrt(
            np.nan_to_num(
                ratio(self._allocation, self._allocation + self._control(self._allocation))
            )
        )
        start = np.clip(needed, -REACH, REACH)
        first = start + 0.5 if scores.plan.intersection == "dunnett" else np.maximum(start, 1) + 0.5
        low, high = (
            single_step_deviates(scores.plan.intersection, Deviates(z, family, loading)).clip(
                -4 * REACH
            )
            for z in (first, first + 0.5)
        )
        own = first + 0.5 * np.nan_to_num(ratio(start - low, high - low))
        return needed + np.maximum(own - start, 0)

    def _growth(self, size: Floats | Integers | int) -> Floats:
        """The information of the stage to come, over that so far."""
        protocol, state, size = self.protocol, self.state, np.reshape(size, (-1, 1))
        randomized, events = state.by_decision.sum(axis=1, keepdims=True), self._events
        if events is None:
            seen, retention = state.observed.count, expected_retention(protocol, state)[:, None]
            pending = np.maximum(retention * state.by_decision - seen, 0)
            later = pending + retention * np.maximum(size - randomized, 0) * self._allocation
        else:  # those who have had no event, and those to come, share the events that are left
            seen, entrants = events, np.maximum(protocol.schedule.size - randomized, 0)
            at_risk = state.by_decision - seen + entrants * self._allocation
            left = np.maximum(size - seen.sum(axis=1, keepdims=True), 0)
            later = left * ratio(at_risk, at_risk.sum(axis=1, keepdims=True))
        return np.nan_to_num(ratio(self._information(later), self._information(seen)))

    @cached_property
    def _events(self) -> Floats | None:
        return self.protocol.outcome.follow_up.events(self.state.observed)

    @cached_property
    def _allocation(self) -> Floats:
        status = self.state.trial_status
        size = self.protocol.schedule.size
        return self.protocol.allocator.without_data(status.open, status.control, size)

    def _information(self, counts: Floats) -> Floats:
        return ratio(counts * self._control(counts), counts + self._control(counts))

    def _control(self, values: Floats) -> Floats:
        return values[:, self.protocol.is_control]
