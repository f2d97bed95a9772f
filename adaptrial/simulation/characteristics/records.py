"""What is kept of each simulated trial."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np

from adaptrial.base.arrays import Batch, Floats, Integers, Mask, largest, some
from adaptrial.decisions import Equivalence, Superiority
from adaptrial.decisions.criteria import assess
from adaptrial.decisions.selection import selected_arms
from adaptrial.decisions.status import ArmStatus, Reason
from adaptrial.engine.driver import Period
from adaptrial.engine.sampling.setup import SimulationSetup
from adaptrial.engine.source import Source
from adaptrial.engine.step import Step
from adaptrial.models.by_endpoint import ByEndpoint
from adaptrial.models.truth.scenario import Truth
from adaptrial.protocol import Protocol
from adaptrial.simulation.characteristics.claims import (
    TrueSuperiority,
    truly_apart,
    truly_superior,
)
from adaptrial.simulation.characteristics.hypotheses import false_hypotheses

MOST_RECORDS = 400_000_000  # trials × scenarios × arms × endpoints, which take about 7 GB


@dataclass(frozen=True)
class TrialRecords(Batch):
    """One row for each trial."""

    reason: Integers
    look: Integers  # the one that ended the trial, counted from 1
    false_superiority: Mask
    undecided: Mask  # some look had too few data to decide on
    failed: Mask  # some fit did not converge, and so that look or update did nothing
    limits_relaxed: Integers  # the limits that ever did, as `RelaxedLimit` flags
    duration: Floats  # in calendar time; otherwise 0
    # With a column for each arm:
    size: Integers
    total: Floats  # the sum of the outcomes
    status: Integers
    superior: Mask
    winner: Mask
    selected: Mask
    deserving: Mask  # truly superior
    # With a column for each arm on each further endpoint in turn:
    further_total: Floats
    further_count: Floats  # of those who have an outcome
    # The look that stopped enrollment for expected success, or 0. No column without that rule.
    enrollment_stop: Integers
    # With a column for each hypothesis of a multiple test:
    rejected_at: Integers  # the look, counted from 1, or 0
    is_true_null: Mask

    @classmethod
    def blank(cls, trials: int, protocol: Protocol) -> Self:
        arms, further = len(protocol.arms), len(protocol.further_views)
        hypotheses = len(protocol.multiple_test.hypotheses) if protocol.multiple_test else 0
        whole = (np.int8, np.int16, bool, bool, bool, np.int8, np.float32)
        by_arm = (np.int32, float, np.int8, bool, bool, bool, bool)
        parts: list[Any] = [
            *(np.zeros(trials, kind) for kind in whole),
            *(np.zeros((trials, arms), kind, order="F") for kind in by_arm),
            *(np.zeros((trials, arms * further), order="F") for _ in range(2)),
            np.zeros((trials, int(bool(protocol.decisions.expected_success))), np.int16),
            *(np.zeros((trials, hypotheses), kind, order="F") for kind in (np.int16, bool)),
        ]
        return cls(*parts)

    def with_room(self, trials: int) -> Self:
        """A copy with so many rows."""
        found = self.mapped(lambda part: np.zeros((trials, *part.shape[1:]), part.dtype, order="F"))
        found.place(0, self)
        return found

    def by_further_endpoint(self, protocol: Protocol) -> Iterator[tuple[str, Floats, Floats]]:
        """Each one's name, with each arm's sum of outcomes and their number."""
        arms = len(protocol.arms)
        for place, name in enumerate(protocol.further_views):
            own = slice(place * arms, (place + 1) * arms)
            yield name, self.further_total[:, own], self.further_count[:, own]

    def place(self, start: int, other: Self) -> None:
        """Copy in other records from row `start`, as far as there is room."""
        for name, target in self.by_field().items():
            source = getattr(other, name)
            target[start : start + len(source)] = source[: len(target) - start]


def equivalence_claims(
    setup: SimulationSetup, records: TrialRecords
) -> tuple[Mask, Mask | None] | None:
    """The trials that claim it falsely and, if some arms truly are equivalent, rightly."""
    protocol, claim = setup.protocol, setup.protocol.decisions.criterion(Equivalence)
    is_drawn = any(each.priors for each in setup.by_endpoint.values())
    if claim is None or is_drawn or protocol.decisions.on_superiority == "replace_control":
        return None
    apart = partial(truly_apart, protocol, truths_of(setup))
    if protocol.against_control:
        claims = records.status == ArmStatus.EQUIVALENT
        right = assess(claim, lambda rule: ~apart(rule)[protocol.is_control][0])
        is_possible = (right & ~protocol.is_control).any()
        return some(claims & ~right), some(claims & right) if is_possible else None
    left, claims = records.status == ArmStatus.ACTIVE, records.reason == Reason.EQUIVALENCE
    right = assess(claim, lambda rule: ~some((left @ apart(rule)) & left))
    return claims & ~right, claims if assess(claim, lambda rule: not apart(rule).any()) else None


def truths_of(setup: SimulationSetup) -> ByEndpoint[Truth]:
    return setup.by_endpoint.map(lambda each: each.truth)


class TrialRecorder:
    """Follows a batch's periods and fills in its records."""

    def __init__(self, setup: SimulationSetup, source: Source, rng: np.random.Generator) -> None:
        protocol, truths = setup.protocol, truths_of(setup)
        self.records = TrialRecords.blank(source.trials, protocol)
        self.rng, self.source = rng, source
        self.truly = TrueSuperiority.of(protocol, truths)
        self.records.deserving[:] = truly_superior(protocol, truths)
        if protocol.multiple_test:
            self.records.is_true_null[:] = ~false_hypotheses(protocol, truths)
        self.against_control = protocol.against_control
        self.has_rules = bool(protocol.decisions.rules)

    def add(self, period: Period) -> None:
        step, records = period.step, self.records
        trials = step.after.trials
        if step.limits_relaxed.any():
            records.limits_relaxed[trials] |= step.limits_relaxed
        for posterior in step.posteriors.values():
            if posterior.failed is not None:
                records.failed[trials] |= posterior.failed
        if step.event.look is None:
            return
        for name in step.protocol.decisions.endpoints_read(step.event.look):
            if self.has_rules and not (ready := step.posteriors[name].ready).all():
                records.undecided[trials] |= some(step.before.trial_status.active & ~ready)
        self._judge_claims(step)
        if period.ended is not None:
            done, trial_status = period.ended.trials, period.ended.trial_status
            records.reason[done], records.look[done] = trial_status.reason, step.event.look + 1
            records.size[done] = period.ended.randomized
            records.total[done] = period.ended.observed.totals()
            records.status[done], records.superior[done] = trial_status.arms, trial_status.superior
            records.duration[done] = self.source.duration(done)
            records.winner[done] = trial_status.winner
            records.selected[done] = self._select(step)
            if trial_status.enrollment_stop is not None:
                records.enrollment_stop[done, 0] = trial_status.enrollment_stop
            if period.ended.hypotheses:
                records.rejected_at[done] = period.ended.hypotheses.rejected_at
            if further := [period.ended.endpoints[name] for name in step.protocol.further_views]:
                records.further_total[done] = np.hstack([each.totals() for each in further])
                records.further_count[done] = np.hstack([each.count for each in further])

    def _judge_claims(self, step: Step) -> None:
        """A claim is false unless the arm truly leads what it was compared with at the time.

        Among all arms, that is every other but those that were closed as harmful.
        """
        trials, wrong = step.after.trials, self.records.false_superiority
        for rule_result in step.rule_results:
            if isinstance(rule_result.rule, Superiority) and rule_result.control is not None:
                rows = np.flatnonzero(some(rule_result.met))
                deserving = self.truly.over_arm(
                    rule_result.control[rows].argmax(axis=1), trials[rows]
                )
                wrong[trials[rows]] |= some(rule_result.met[rows] & ~deserving)
        if not self.against_control:
            status = step.after.trial_status
            rows = np.flatnonzero(some(status.superior))
            claims, is_rival = status.superior[rows], status.arms[rows] != ArmStatus.HARMFUL
            if not is_rival.all():
                self.records.deserving[trials[rows]] |= claims & self.truly.over(
                    is_rival, trials[rows]
                )
            wrong[trials[rows]] |= some(claims & ~self.records.deserving[trials[rows]])

    def _select(self, step: Step) -> Mask:
        """In each trial that just ended. Ties are settled by lot."""
        trial_status = step.after.trial_status
        ended = trial_status.reason > 0
        if some(trial_status.winner)[ended].all():
            return trial_status.winner[ended]
        tie_breakers = self.rng.random(trial_status.winner.shape)
        # A design that reads the posterior already has P(best) for every trial.
        wanted = ended if step.protocol.is_frequentist else None
        return largest(tie_breakers, selected_arms(trial_status, step.posterior, wanted))[ended]
