"""Everything that a final analysis is computed from."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, cached_property

import numpy as np

from adaptrial.analysis.estimation.assumptions import objections_to
from adaptrial.analysis.estimation.realized_design import realized_design, seed_of, stopping_record
from adaptrial.analysis.estimation.weighting import Weighting
from adaptrial.analysis.replay.actual_looks import ActualLooks
from adaptrial.analysis.replay.enrollment_stop import lacks_only_lost_outcomes
from adaptrial.analysis.replay.from_file import as_resized, replay
from adaptrial.analysis.replay.overrun import check_no_overrun
from adaptrial.analysis.replay.planned_end import incomplete_follow_up, is_nearly_full
from adaptrial.analysis.replay.protocol_deviations import implausible_arms
from adaptrial.analysis.replay.trial import Replay
from adaptrial.base.arrays import Floats
from adaptrial.data.participants import Participants
from adaptrial.engine.estimation.combination_inference import CombinedStages
from adaptrial.engine.estimation.further_endpoints import further_design
from adaptrial.engine.estimation.participant_groups import ParticipantGroups
from adaptrial.engine.estimation.primary_boundary import primary_boundary
from adaptrial.engine.estimation.realized_schedule import RealizedSchedule
from adaptrial.engine.estimation.stopping_record import Hypothesis, StoppingRecord
from adaptrial.estimators.cohorts import Cohorts
from adaptrial.estimators.estimator import Design
from adaptrial.models.by_endpoint import PRIMARY_ENDPOINT
from adaptrial.models.terms import PeriodEffects
from adaptrial.protocol import Protocol

MOST_ALONE = 1 / 3  # of the runs of one arm, those of one row. By chance it is a half or more


@dataclass(frozen=True)
class AnalysisInputs:
    replay: Replay
    weighting: Weighting
    groups: ParticipantGroups
    design: Design
    schedule: RealizedSchedule
    record: StoppingRecord
    primary: "AnalysisInputs | None" = None  # those of the primary endpoint, for a further one

    @classmethod
    def of(cls, run: Replay) -> "AnalysisInputs":
        weighting, (design, schedule) = Weighting(run), realized_design(run)
        is_plausible = design.has_plausible_propensities and not weighting.lacks_positivity
        design = replace(
            design, has_plausible_propensities=is_plausible, objections=objections_to(run)
        )
        groups, record = weighting.groups(design.is_per_participant), stopping_record(run, schedule)
        boundary = primary_boundary([schedule], record, groups.cohorts, design)
        design = replace(design, boundary=boundary, stages=combined_stages(run))
        return cls(run, weighting, groups, design, schedule, record)

    def for_endpoint(self, name: str) -> "AnalysisInputs":
        """From those of the primary endpoint."""
        return self if name == PRIMARY_ENDPOINT else self._further(name)

    @cached_property
    def _further(self) -> Callable[[str], "AnalysisInputs"]:
        return cache(self._of_further)

    def _of_further(self, name: str) -> "AnalysisInputs":
        run = self.replay.for_endpoint(name)
        weighting, primary = Weighting(run), (self.groups, self.design)
        groups = weighting.groups(self.design.is_per_participant)
        design = further_design([self.schedule], self.record, primary, name, groups, run.inference)
        design = replace(design, objections=objections_to(run))
        return AnalysisInputs(run, weighting, groups, design, self.schedule, self.record, self)

    @cached_property
    def at_decision(self) -> "AnalysisInputs | None":
        """With only what the look that ended the trial saw. None if nothing came later."""
        if self.primary is not None:
            then = self.primary.at_decision
            return then and then.for_endpoint(self.replay.endpoint)
        run = self.replay.at_decision()
        return AnalysisInputs.of(run) if run and run.participants.has_outcome.any() else None

    @property
    def hypothesis(self) -> Hypothesis:
        """That of the superiority rule on this endpoint, or of its own test."""
        return Hypothesis.of(self.record.protocol, self.replay.endpoint)

    @property
    def cohorts(self) -> Cohorts:
        """Of the measure that gives each arm's mean."""
        return self.groups.cohorts(self.design.measure)


def combined_stages(run: Replay) -> CombinedStages | None:
    """A test that decides stays valid off plan, and a ledger lets no amendment change it."""
    stages = [step.stage for step in run.looks if step.stage]
    is_sound = run.protocol.decisions.closed_test or not run.is_off_plan
    if not (is_sound and len(stages) == len(run.looks)):
        return None
    return CombinedStages.of(stages, np.zeros(1, int))


def final_replay(
    protocol: Protocol,
    looks: ActualLooks,
    final: bool,
    approximation: str | None,
    participants: Participants,
) -> Replay:
    protocol = as_resized(protocol, participants, looks, approximation)
    is_full = is_nearly_full(protocol, participants)
    is_over = is_full and not incomplete_follow_up(protocol, participants)
    run = _in_order(protocol, participants, looks, final or is_over, approximation)
    if run.enrollment_stop and not run.ended and lacks_only_lost_outcomes(run):
        run = _in_order(protocol, participants, looks, True, approximation)
    is_last = run.ended is not None and run.ended.event.look == protocol.schedule.last_look
    if not final:
        return run
    despite = run.shortfall if is_last else None
    return replace(run, is_declared_final=True, declared_final_despite=despite)


def _in_order(
    protocol: Protocol,
    participants: Participants,
    looks: ActualLooks,
    final: bool,
    approximation: str | None,
) -> Replay:
    run = replay(protocol, participants, looks, final, approximation)
    check_no_overrun(run, looks)
    # A fixed trial's file is often sorted by arm. Any order will do there, if it is random.
    is_plain = len(protocol.schedule.looks) == 1 and not (
        protocol.allocation.adaptive or protocol.model.term(PeriodEffects)
    )
    if is_plain and is_sorted(participants) and implausible_arms(run):
        order = np.random.default_rng(seed_of(run)).permutation(len(participants))
        order = order[np.argsort(participants.entry[order], kind="stable")]  # within each date
        again = replay(protocol, participants.take(order), looks, final, approximation)
        if not implausible_arms(again):
            remark = (
                "The rows look sorted, and not in order of enrollment, so they were analyzed in a "
                "random order. Under this protocol, the order does not affect the primary analysis."
            )
            return replace(again, remarks=(remark,))
    return run


def is_sorted(participants: Participants) -> bool:
    """By arm, perhaps within sites, or by outcome or time. Shares that shift are neither."""
    runs = np.diff(np.flatnonzero(np.r_[True, np.diff(participants.arm) != 0, True]))
    columns = [
        x[participants.has_outcome]
        for x in (participants.outcome, participants.exposure)
        if x is not None
    ]

    def is_in_order(values: Floats) -> bool:
        steps, distinct = np.diff(values), len(np.unique(values))
        is_grouped = np.count_nonzero(steps) < distinct <= len(values) / 10  # as words sort
        return distinct > 1 and bool(is_grouped or (steps >= 0).all() or (steps <= 0).all())

    return bool((runs == 1).mean() < MOST_ALONE) or any(map(is_in_order, columns))
