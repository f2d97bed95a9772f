"""A real trial's allocation probabilities, from its log or its replay, and so its cohorts."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from adaptrial.analysis.replay.partial_log import offered_to
from adaptrial.analysis.replay.protocol_deviations import IMPOSSIBLE, has_partial_log
from adaptrial.analysis.replay.trial import Replay
from adaptrial.base.arrays import Floats, Integers, Mask
from adaptrial.engine.estimation.cohort_builder import CohortAllocation
from adaptrial.engine.estimation.participant_groups import ParticipantGroups, batch_starts, changes
from adaptrial.estimators.estimator import Propensities
from adaptrial.protocol.endpoints.visits import visit_endpoints


@dataclass(frozen=True)
class Weighting:
    """Logged propensities come first. The replay supplies those that were not logged."""

    replay: Replay

    @cached_property
    def known(self) -> Propensities:
        return Propensities.ASSIGNED if has_partial_log(self.replay) else Propensities.EVERY_ARM

    @cached_property
    def source(self) -> str:
        log = self.replay.participants.log
        if log is None:
            return "replayed"
        first = "logged" if log.every_arm is not None else "logged for the assigned arm"
        has_later = self.replay.protocol.model.structure.later_variables
        lacks_later = has_later and self.replay.participants.later_log is None
        return (
            f"{first} at the first stage, and replayed at the later ones" if lacks_later else first
        )

    @cached_property
    def lacks_positivity(self) -> bool:
        """Whether a rule with no floor shut arms out, or any rule left most with no choice."""
        protocol, probabilities = self.replay.protocol, self._probabilities
        if probabilities is None or protocol.is_per_participant:
            return protocol.lacks_positivity
        has_no_choice = ((probabilities > 0).sum(axis=1) == 1)[self._cohort].mean() > 0.5
        return bool(has_no_choice or (protocol.lacks_positivity and not probabilities.all()))

    @cached_property
    def assigned(self) -> Floats:
        """Each participant's propensity for the arm that they got; 0 where it is not known.

        In a SMART it is that of the whole path, over the later treatments' under equal allocation.
        """
        rows, logged = self.replay.rows, self.replay.participants.later_log
        later = self.replay.allocation.later_stages if logged is None else logged[None]
        structure = self.replay.protocol.model.structure
        return self._first * structure.path_ratios(rows.arm, rows.covariates, later)[0]

    @cached_property
    def _first(self) -> Floats:
        log, arm = self.replay.participants.log, self.replay.participants.arm
        if log and (log.every_arm is not None or self.known == Propensities.ASSIGNED):
            return log.assigned
        replayed = self._offered(np.arange(len(arm)), arm)
        return (log.assigned if log else replayed) * (replayed >= IMPOSSIBLE)

    def groups(self, is_per_participant: bool) -> ParticipantGroups:
        replay, batch = self.replay, np.cumsum(self._new_batch)[None, self._starts] - 1
        if self._probabilities is None:
            arms = range(len(replay.protocol.arms))
            is_open = np.transpose([self._seems_open(arm)[self._starts] for arm in arms])
            allocation = CohortAllocation(batch, None, is_open[None])
        else:
            allocation = CohortAllocation.of(self._probabilities[None], batch)
        whole, visits = (
            replay.whole or replay,
            visit_endpoints(replay.endpoint, replay.protocol.outcome),
        )
        return ParticipantGroups(
            protocol=replay.protocol,
            rows=replay.rows,
            keeps_rows=replay.inference.reads_rows,
            cohort=self._cohort[None],
            allocation=allocation,
            assigned=self.assigned[None],
            known_from=self._known_from()[None],
            is_per_participant=is_per_participant,
            visits=[whole.for_endpoint(name).rows for name in visits],
        )

    def _known_from(self) -> Integers:
        outcome_order = self.replay.timeline.outcome_order.of_records()
        known_from = np.full(outcome_order.randomized, outcome_order.randomized + 1, np.int32)
        known_from[outcome_order.order] = outcome_order.entered
        return known_from

    def _seems_open(self, arm: int) -> Mask:
        """For each participant, by a log of the assigned arm alone."""
        return offered_to(self.replay.participants.arm == arm, self._first)

    def offered(self, arm: int) -> Floats:
        """The propensities that an arm is known to have had while open."""
        own = self._first[self.replay.participants.arm == arm]
        probabilities = own if self._probabilities is None else self._probabilities[:, arm]
        return probabilities[probabilities > 0]

    def _offered(self, rows: Integers, arms: Integers | slice) -> Floats:
        record = replace(self.replay.allocation, by_period=self._allocations[None, :, None])
        return record.probabilities(0, rows, 0, arms)

    @cached_property
    def _allocations(self) -> Floats:
        """By period. A fixed allocation is known even for those who came after the end."""
        allocations = self.replay.allocations.copy()
        if self.replay.ended and not self.replay.protocol.allocation.adaptive:
            allocations[-1] = allocations[-2]
        return allocations

    @cached_property
    def _probabilities(self) -> Floats | None:
        """(cohorts, arms). An arm that got someone against all odds counts as closed there."""
        log, arm = self.replay.participants.full_log, self.replay.participants.arm
        if self.known == Propensities.ASSIGNED:
            return None
        if log is not None:
            return log[self._starts]
        probabilities, impossible = self._offered(self._starts, slice(None)), self._first == 0
        probabilities[self._cohort[impossible], arm[impossible]] = 0
        return probabilities

    @cached_property
    def _new_batch(self) -> Mask:
        replay = self.replay
        is_new = changes(replay.period)
        # A ledger logs updates during the burn-in too, although they change nothing.
        burn_in = np.arange(len(is_new))[1 : replay.protocol.allocation.burn_in]
        is_new[burn_in] &= np.isin(burn_in, [step.event.in_effect_from for step in replay.looks])
        return batch_starts(np.cumsum(is_new), replay.participants.full_log)

    @cached_property
    def _starts(self) -> Integers:
        """Each cohort's first row."""
        is_new = self._new_batch | self.replay.protocol.is_per_participant
        if self.known == Propensities.ASSIGNED:  # the updates are unknown, so predict now and then
            is_new[np.geomspace(1, len(is_new), 50).astype(int) - 1] = True
            for arm in range(len(self.replay.protocol.arms)):
                is_new |= changes(self._seems_open(arm))
        return np.flatnonzero(is_new)

    @cached_property
    def _cohort(self) -> Integers:
        return np.searchsorted(self._starts, np.arange(len(self._new_batch)), side="right") - 1
