"""Everything that a final analysis is computed from."""

from dataclasses import dataclass, replace

import numpy as np

from adaptrial.analysis.as_run import design_as_run, seed_of
from adaptrial.analysis.departures import implausible_arms
from adaptrial.analysis.held import ActualLooks
from adaptrial.analysis.placing import is_nearly_full
from adaptrial.analysis.replay import Replay, as_resized, replay
from adaptrial.analysis.weighting import Weighting
from adaptrial.data.participants import Participants
from adaptrial.estimators.cohorts import Cohorts
from adaptrial.estimators.estimator import Design
from adaptrial.protocol import Protocol

SORTED_RUN = 5  # rows in a row with one arm


@dataclass(frozen=True)
class Evidence:
    replay: Replay
    weighting: Weighting
    design: Design

    @classmethod
    def of(cls, run: Replay) -> "Evidence":
        weighting, design = Weighting(run), design_as_run(run)
        is_credible = design.credible and not weighting.lacks_positivity
        return cls(run, weighting, replace(design, credible=is_credible))

    @property
    def cohorts(self) -> Cohorts:
        """Of the measure that gives each arm's mean."""
        return self.weighting.cohorts(self.design.measure)


def final_replay(
    protocol: Protocol,
    looks: ActualLooks,
    final: bool,
    approximation: str | None,
    people: Participants,
) -> Replay:
    protocol = as_resized(protocol, people, looks, approximation)
    final = final or is_nearly_full(protocol, people)
    run = replay(protocol, people, looks, final, approximation)
    # A fixed trial's file is often sorted by arm. Any order will do there, if it is random.
    is_plain = len(protocol.schedule.looks) == 1 and not (
        protocol.allocation.adaptive or protocol.outcome.periods
    )
    if is_plain and people.enrolled is None and _is_sorted(people) and implausible_arms(run):
        order = np.random.default_rng(seed_of(run)).permutation(len(people))
        again = replay(protocol, people.take(order), looks, final, approximation)
        if not implausible_arms(again):
            remark = (
                "The rows look sorted, and not in order of enrollment, so they were analyzed in a "
                "random order. That holds only if the arms were open at the same time."
            )
            return replace(again, remarks=(remark,))
    return run


def _is_sorted(people: Participants) -> bool:
    """By outcome, or by arm, perhaps within sites. Shares that shift leave many short runs."""
    runs = np.diff(np.flatnonzero(np.r_[True, np.diff(people.arm) != 0, True]))
    steps = np.diff(people.outcome[people.has_outcome])
    return bool(np.quantile(runs, 0.25) >= SORTED_RUN or (steps >= 0).all() or (steps <= 0).all())
